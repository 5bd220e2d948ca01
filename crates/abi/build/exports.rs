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
    let names: Vec<_> = functions.iter().map(Function::symbol).collect();
    format!("{names:?}")
}

fn line(index: usize, function: &Function, shortcuts: &[String]) -> String {
    let Function { chapter, definition, is_large, .. } = function;
    let name = &function.symbol().to_lowercase();
    let [mut declared, mut passed, mut exported, mut converted] = [const { String::new() }; 4];
    for Parameter { name, kind } in function.c_parameters() {
        let (ours, theirs) = (c_types::exported(kind, *is_large), c_types::translated(kind));
        declared += &format!("{name}: {ours}, ");
        passed += &format!("{name}, ");
        exported += &format!("{name}: {}, ", theirs.unwrap_or(&ours));
        converted.extend(theirs.map(|_| format!("let {name}: {ours} = {name}.into(); ")));
    }
    let call =
        format!("api::{chapter}::{definition}({})", arguments(&function.parameters, function));
    let checked = |call: &str| {
        let blamed = function.parameters.iter().find(|parameter| has_handler(&parameter.kind));
        let blamed = blamed.map_or("()", |parameter| &parameter.name);
        let failed = match chapter.as_str() {
            "tool" => format!("tool::code_of(error, NAMES[{index}])"),
            _ => format!("error.raise(NAMES[{index}], &{blamed})"),
        };
        format!("match {call} {{ Ok(()) => 0, Err(error) => {failed} }}")
    };
    let (result, body) = match &function.body {
        Body::Value(kind) => (kind.name.as_str(), call),
        Body::Checked => ("i32", checked(&call)),
        Body::Method(method) => {
            let extras = arguments(&function.extras, function);
            let then = format!("Ok(ref mut it) => it.{method}({extras}), Err(error) => Err(error)");
            ("i32", checked(&format!("(match {call} {{ {then} }})")))
        }
        Body::Unsupported => ("i32", checked(&format!("api::{chapter}::refuse()"))),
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
    let returned = c_types::translated(&Kind::plain(result));
    let entry = if returned.is_some() { format!("{entry}.into()") } else { entry };
    let rest = format!("({exported}) -> {} {{ {converted}{entry} }}", returned.unwrap_or(result));
    let export = |symbol| format!(" #[unsafe(no_mangle)] extern \"C-unwind\" fn {symbol}{rest}");
    let exports: String = function.symbols().map(export).collect();
    let define = |name: &str, body: &str| {
        format!("#[inline(never)] extern \"C-unwind\" fn {name}{signature} {{ {body} }}")
    };
    let short = name.trim_start_matches("mpi_").trim_end_matches("_c").to_owned();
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
    format!("{definitions}{roomy}{exports}\n")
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
