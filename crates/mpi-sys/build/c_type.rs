//! What each C type is in Rust.

/// Whether it is a callback. Rust's type stands for the pointer to one.
pub fn is_callback(name: &str) -> bool {
    ["_function", "_function_c", "_fn"].iter().any(|end| name.ends_with(end))
}

/// A type with no name in it, such as `const void *`.
pub fn translate(c: &str) -> String {
    let (is_const, c) = c.trim().strip_prefix("const ").map_or((false, c), |rest| (true, rest));
    let base = c.trim_matches([' ', '*']);
    let pointers = c.matches('*').count().saturating_sub(is_callback(base).into());
    let base = match base {
        "void" if pointers == 0 => "()",
        "void" => "c_void",
        "char" => "c_char",
        "int" => "c_int",
        "double" => "f64",
        "int64_t" => "i64",
        "intptr_t" => "isize",
        _ if base.starts_with("MPI_") && !base.contains(' ') => base,
        _ => panic!("the C type `{c}` has no Rust form"),
    };
    (0..pointers).fold(base.to_owned(), |target, depth| {
        format!("*{} {target}", if is_const && depth == 0 { "const" } else { "mut" })
    })
}

/// Splits `char *name` into its type and its name.
pub fn split_name(declaration: &str) -> (&str, &str) {
    let declaration = declaration.trim();
    let end =
        declaration.rfind([' ', '*']).unwrap_or_else(|| panic!("`{declaration}` has no name"));
    declaration.split_at(end + 1)
}

/// A parameter of a prototype, as `name: Type`.
pub fn parameter(declaration: &str) -> String {
    let (named, rust) = match declaration.split_once("[]") {
        None => (declaration, translate(split_name(declaration).0)),
        Some((named, "")) => (named, translate(&format!("{}*", split_name(named).0))),
        Some((named, row)) => {
            let (element, length) = (translate(split_name(named).0), row.trim_matches(['[', ']']));
            (named, format!("*mut [{element}; {length}]"))
        }
    };
    format!("{}: {rust}", split_name(named).1)
}
