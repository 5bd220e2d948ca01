//! `mpi.h` and `mpi-ext.h`: each a frame, filled with the constants and the prototypes.

use crate::IS_MPICH;
use crate::c_types::declaration;
use crate::definition::{Body, Function};
use crate::parse::Kind;

/// The chapter that `mpi-ext.h` declares.
const EXTENSIONS: &str = "failures";

/// A name, its value in the standard ABI, and then MPICH's if that differs.
type Constant = (&'static str, &'static [i64]);

macro_rules! constants {
    ($($kind:ty { $($name:ident = $standard:expr $(=> $mpich:expr)?,)* })*) => {
        const CONSTANTS: &[(&str, &[Constant])] =
            &[$((stringify!($kind), &[$((stringify!($name), &[$standard $(, $mpich)?]),)*]),)*];
    };
}

include!("../src/constants.rs");

/// A line of `frame` that begins with `@standard ` or `@mpich ` is for that ABI alone.
pub fn text(frame: &str, functions: &[Function]) -> String {
    let [ours, other] =
        if IS_MPICH { ["@mpich ", "@standard "] } else { ["@standard ", "@mpich "] };
    let lines = frame.split_inclusive('\n').filter(|line| !line.starts_with(other));
    let frame: String = lines.map(|line| line.trim_start_matches(ours)).collect();
    // What only MPICH has is for binaries that were built with its header.
    let prototypes = prototypes(functions, |chapter| !["mpich", EXTENSIONS].contains(&chapter));
    frame.replace("@CONSTANTS@\n", &constants(false)).replace("@FUNCTIONS@\n", &prototypes)
}

/// `mpi-ext.h`.
pub fn extensions(frame: &str, functions: &[Function]) -> String {
    let prototypes = prototypes(functions, |chapter| chapter == EXTENSIONS);
    frame.replace("@CONSTANTS@\n", &constants(true)).replace("@FUNCTIONS@\n", &prototypes)
}

fn prototypes(functions: &[Function], has_chapter: impl Fn(&str) -> bool) -> String {
    let declared = functions.iter().filter(|function| has_chapter(&function.chapter));
    let of = |prefix| declared.clone().map(|it| prototype(prefix, it)).collect::<String>();
    ["", "P"].map(of).join("\n")
}

fn constants(are_extensions: bool) -> String {
    let groups = CONSTANTS.iter().filter(|it| it.1[0].0.starts_with("X_ERR_") == are_extensions);
    let groups = groups.map(|&(kind, group)| {
        let definition = |&(name, values): &Constant| {
            let value = values[if IS_MPICH { values.len() - 1 } else { 0 }];
            let value = match kind {
                "i32" if value < 0 => format!("({value})"),
                "i32" => value.to_string(),
                handle => format!("((MPI_{handle}){value:#x})"),
            };
            format!("#define {} {value}\n", c_name(name))
        };
        // A program that found this name would not run on another library of the standard ABI.
        let is_declared = |(name, _): &&Constant| IS_MPICH || *name != "X_C_FLOAT16";
        group.iter().filter(is_declared).map(definition).collect::<String>()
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
    let name = format!("{prefix}{}({})", function.symbol(), parameters.join(", "));
    declaration(result, &name, false) + ";\n"
}
