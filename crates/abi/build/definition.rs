//! From the one definition of a function to all its forms. `src/api/mod.rs` has the conventions.

use crate::c_types;
use crate::parse::{Kind, Parameter, Signature};

#[derive(Clone)]
pub enum Body {
    /// It returns this type, and cannot fail.
    Value(Kind),
    /// It returns an error class.
    Checked,
    /// As `Checked`, after this method has been called on the definition's result.
    Method(&'static str),
    Unsupported,
}

/// One function of the C interface.
#[derive(Clone)]
pub struct Function {
    /// `MPI`, or `MPIX` for an extension, or `MPII` for what MPICH's bindings use.
    pub prefix: &'static str,
    /// Without the prefix.
    pub name: String,
    pub chapter: String,
    pub definition: String,
    pub parameters: Vec<Parameter>,
    /// Those that follow the definition's, and go to the method.
    pub extras: Vec<Parameter>,
    pub body: Body,
    pub is_large: bool,
}

impl Function {
    pub fn symbol(&self) -> String {
        format!("{}_{}", self.prefix, self.name)
    }

    /// Its symbol, and that of the profiling interface if it has one.
    pub fn symbols(&self) -> impl Iterator<Item = String> {
        let profiled = (self.prefix != "MPII").then(|| format!("P{}", self.symbol()));
        [self.symbol()].into_iter().chain(profiled)
    }

    /// Those that a C caller passes.
    pub fn c_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().chain(&self.extras).filter(|parameter| parameter.kind.name != "Form")
    }

    fn form(&self, name: String, method: &'static str, extras: &[Parameter]) -> Self {
        let (name, extras) = (capitalised(&name), extras.to_vec());
        Self { name, extras, body: Body::Method(method), ..self.clone() }
    }

    /// Blocking, nonblocking and persistent.
    fn three_forms(&self, of_blocking: &[Parameter], of_persistent: &[Parameter]) -> Vec<Self> {
        let name = split_prefix(&self.definition).1;
        vec![
            self.form(name.into(), "run", of_blocking),
            self.form(format!("i{name}"), "start", &[request()]),
            self.form(format!("{name}_init"), "persist", &[of_persistent, &[request()]].concat()),
        ]
    }

    /// Blocking; nonblocking unless it is ordered; and split if it is collective.
    fn file_forms(&self) -> Vec<Self> {
        let name = &self.definition;
        let mut forms = vec![self.form(name.clone(), "run", &[status()])];
        if !name.ends_with("_ordered") {
            forms.push(self.form(name.replacen('_', "_i", 1), "start", &[request()]));
        }
        if name.ends_with("_ordered") || name.ends_with("_all") {
            forms.push(self.form(format!("{name}_begin"), "begin", &[]));
        }
        forms
    }

    /// MPICH's ABI has symbols for the conversions that are macros in the standard one.
    fn with_fortran_name(self) -> impl Iterator<Item = Self> {
        let name = self.name.replace("_toint", "_c2f").replace("_fromint", "_f2c");
        let other = (crate::IS_MPICH && name != self.name).then(|| Self { name, ..self.clone() });
        [self].into_iter().chain(other)
    }

    fn with_large_form(self) -> impl Iterator<Item = Self> {
        let has_one = self.parameters.iter().any(|parameter| c_types::widens(&parameter.kind));
        let large = Self { name: format!("{}_c", self.name), is_large: true, ..self.clone() };
        [self].into_iter().chain(has_one.then_some(large))
    }
}

/// Every C function that one definition in `chapter` stands for.
pub fn forms(chapter: &str, signature: Signature) -> impl Iterator<Item = Function> {
    let (prefix, name) = split_prefix(&signature.name);
    let function = Function {
        prefix,
        name: capitalised(name),
        chapter: chapter.to_owned(),
        definition: signature.name,
        parameters: signature.parameters,
        extras: Vec::new(),
        body: Body::Checked,
        is_large: false,
    };
    let forms = match signature.result {
        None => vec![Function { body: Body::Unsupported, ..function }],
        Some(result) => match result.split() {
            ("Result", Some(value)) => match value.name.as_str() {
                "()" => vec![function],
                "Sending" => function.three_forms(&[], &[]),
                "Receiving" => function.three_forms(&[status()], &[]),
                "Plan" => function.three_forms(&[], &[info()]),
                "FileAccess" => function.file_forms(),
                _ => panic!("`{}` returns `{result}`, which has no C form", function.definition),
            },
            _ => vec![Function { body: Body::Value(result), ..function }],
        },
    };
    forms.into_iter().flat_map(Function::with_large_form).flat_map(Function::with_fortran_name)
}

fn split_prefix(definition: &str) -> (&'static str, &str) {
    match definition.split_once('_') {
        Some(("x", name)) => ("MPIX", name),
        Some(("ii", name)) => ("MPII", name),
        _ => ("MPI", definition),
    }
}

fn request() -> Parameter {
    Parameter { name: "request".into(), kind: Kind::plain("Request").wrapped_in("Out") }
}

fn status() -> Parameter {
    Parameter { name: "status".into(), kind: Kind::plain("StatusOut") }
}

fn info() -> Parameter {
    Parameter { name: "info".into(), kind: Kind::plain("Info") }
}

fn capitalised(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..]
}
