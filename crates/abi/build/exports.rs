//! The exported symbols. Each function takes one line, so a call site's line number names it.

use crate::c_types;
use crate::definition::{Body, Function};
use crate::parse::{Kind, Parameter};

/// A failure goes to the error handler of the first parameter of one of these types.
const WITH_HANDLERS: [&str; 4] = ["Comm", "Session", "Win", "File"];

/// `shortcuts` names the functions of `src/shortcut.rs`.
pub fn source(functions: &[Function], shortcuts: &[String]) -> String {
    functions.iter().enumerate().map(|(index, function)| line(index, function, shortcuts)).collect()
}

/// An array of the names, by line.
pub fn names(functions: &[Function]) -> String {
    let names: Vec<_> = functions.iter().map(|function| format!("MPI_{}", function.name)).collect();
    format!("{names:?}")
}

fn line(index: usize, function: &Function, shortcuts: &[String]) -> String {
    let Function { name, chapter, definition, is_large, .. } = function;
    let (mut declared, mut passed) = (String::new(), String::new());
    if !matches!(function.body, Body::Unsupported) {
        for Parameter { name, kind } in function.c_parameters() {
            declared += &format!("{name}: {}, ", c_types::exported(kind, *is_large));
            passed += &format!("{name}, ");
        }
    }
    let call =
        format!("api::{chapter}::{definition}({})", arguments(&function.parameters, function));
    let checked = |call: &str| {
        let blamed = function.parameters.iter().find(|parameter| has_handler(&parameter.kind));
        let blamed = blamed.map_or("()", |parameter| &parameter.name);
        format!(
            "match {call} {{ Ok(()) => 0, Err(error) => error.raise(NAMES[{index}], &{blamed}) }}"
        )
    };
    let (result, body) = match &function.body {
        Body::Value(kind) => (kind.name.as_str(), call),
        Body::Checked => ("i32", checked(&call)),
        Body::Method(method) => {
            let extras = arguments(&function.extras, function);
            let then = format!("Ok(ref mut it) => it.{method}({extras}), Err(error) => Err(error)");
            ("i32", checked(&format!("(match {call} {{ {then} }})")))
        }
        Body::Unsupported => ("i32", format!("api::{chapter}::refuse(NAMES[{index}])")),
    };
    // A profiler that replaces one name must not be entered through the other.
    let signature = format!("({declared}) -> {result}");
    let (mut entry, mut roomy) = (format!("{name}({passed})"), String::new());
    if matches!(function.body, Body::Checked | Body::Method(_)) {
        roomy = format!(
            "if stack::is_small() {{ stack::on_its_own(&mut || {entry}) }} else {{ {entry} }}"
        );
        entry = format!("if stack::may_be_small() {{ roomy_{entry} }} else {{ {entry} }}");
    }
    let exports = ["MPI", "PMPI"].map(|prefix| {
        format!(
            "#[unsafe(no_mangle)] extern \"C-unwind\" fn {prefix}_{name}{signature} {{ {entry} }}"
        )
    });
    let define = |name: &str, body: &str| {
        format!("#[inline(never)] extern \"C-unwind\" fn {name}{signature} {{ {body} }}")
    };
    let short = name.trim_end_matches("_c").to_lowercase();
    let body = stopping_panics(&body);
    let definitions = if shortcuts.contains(&short) {
        let all = arguments(&[&function.parameters[..], &function.extras].concat(), function);
        let (done, general) = (checked("done"), format!("general_{name}"));
        let tried = stopping_panics(&format!("shortcut::{short}({all})"));
        let tried =
            format!("match {tried} {{ Some(done) => {done}, None => {general}({passed}) }}");
        define(name, &tried) + &define(&general, &body)
    } else {
        define(name, &body)
    };
    if !roomy.is_empty() {
        roomy = define(&format!("roomy_{name}"), &roomy);
    }
    format!("{definitions}{roomy} {}\n", exports.join(" "))
}

/// A macro would give the call the line of its own definition.
fn stopping_panics(call: &str) -> String {
    format!("{{ let stop = StopPanic; let it = {call}; std::mem::forget(stop); it }}")
}

fn has_handler(kind: &Kind) -> bool {
    let target = if let ("InOut", Some(target)) = kind.split() { target } else { kind };
    WITH_HANDLERS.contains(&target.name.as_str())
}

fn arguments(parameters: &[Parameter], function: &Function) -> String {
    let argument = |Parameter { name, kind }: &Parameter| match kind.name.as_str() {
        "Form" if function.is_large => "Form::Large, ".to_owned(),
        "Form" => "Form::Plain, ".to_owned(),
        _ if c_types::widens(kind) => format!("{name}.into(), "),
        _ => format!("{name}, "),
    };
    parameters.iter().map(argument).collect()
}
