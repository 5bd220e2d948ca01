//! `mpi.h`: a frame of types, filled with the constants and the prototypes.

use crate::c_types::declaration;
use crate::definition::{Body, Function};
use crate::parse::Kind;

macro_rules! constants {
    ($($kind:ty { $($name:ident = $value:expr,)* })*) => {
        const CONSTANTS: &[(&str, &[(&str, i64)])] =
            &[$((stringify!($kind), &[$((stringify!($name), $value),)*]),)*];
    };
}

include!("../src/constants.rs");

pub fn text(frame: &str, functions: &[Function]) -> String {
    let prototypes = ["MPI", "PMPI"].map(|prefix| {
        functions.iter().map(|function| prototype(prefix, function)).collect::<String>()
    });
    frame.replace("@CONSTANTS@\n", &constants()).replace("@FUNCTIONS@\n", &prototypes.join("\n"))
}

fn constants() -> String {
    let groups = CONSTANTS.iter().map(|&(kind, group)| {
        let definition = |&(name, value): &(&str, i64)| {
            let value = match kind {
                "i32" if value < 0 => format!("({value})"),
                "i32" => value.to_string(),
                handle => format!("((MPI_{handle}){value:#x})"),
            };
            format!("#define MPI_{} {value}\n", name.replace("TWO_", "2"))
        };
        group.iter().map(definition).collect::<String>()
    });
    groups.collect::<Vec<_>>().join("\n")
}

fn prototype(prefix: &str, function: &Function) -> String {
    let mut parameters: Vec<_> = function
        .c_parameters()
        .map(|parameter| declaration(&parameter.kind, &parameter.name, function.is_large))
        .collect();
    if function.name == "Pcontrol" {
        parameters.push("...".into());
    } else if parameters.is_empty() {
        parameters.push("void".into());
    }
    let result = if let Body::Value(kind) = &function.body { kind } else { &Kind::plain("i32") };
    let name = format!("{prefix}_{}({})", function.name, parameters.join(", "));
    declaration(result, &name, false) + ";\n"
}
