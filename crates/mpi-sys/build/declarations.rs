//! The header's types and prototypes.

use crate::c_type::{self, split_name};

/// `code` is the header without its comments and directives.
pub fn translate(code: &str) -> String {
    let mut depth = 0;
    let ends_declaration = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ';' && depth == 0
    };
    let declarations = code.split(ends_declaration).map(str::trim).filter(|it| !it.is_empty());
    declarations.map(|it| declaration(it) + "\n").collect()
}

/// Whether the handle is a struct around its pointer, as rsmpi has those that it wraps.
pub fn is_wrapped(handle: &str) -> bool {
    handle != "MPI_File" && !handle.starts_with("MPI_T_")
}

fn declaration(c: &str) -> String {
    if let Some(kind) = c.strip_prefix("RMPI_HANDLE(") {
        return handle(&format!("MPI_{}", kind.trim_end_matches(')')));
    }
    let Some(defined) = c.strip_prefix("typedef ") else {
        let (name, signature) = function(c, c_type::parameter);
        return format!("unsafe extern \"C\" {{ pub fn {name}{signature}; }}");
    };
    if let Some((head, rest)) = defined.split_once('{') {
        let (body, name) = rest.split_once('}').expect("a brace closes");
        let translate = if head.starts_with("enum") { enumeration } else { structure };
        translate(name.trim(), body)
    } else if defined.contains('(') {
        let (name, signature) = function(defined, c_type::translate);
        format!("pub type {name} = Option<unsafe extern \"C\" fn{signature}>;")
    } else {
        let (original, name) = split_name(defined);
        format!("pub type {name} = {};", c_type::translate(original))
    }
}

fn handle(name: &str) -> String {
    if !is_wrapped(name) {
        return format!("pub type {name} = *mut c_void;");
    }
    format!(
        "#[repr(transparent)] #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)] \
         pub struct {name}(pub *mut c_void);"
    )
}

/// Its name, and its parameters and result in Rust.
fn function(c: &str, parameter: fn(&str) -> String) -> (&str, String) {
    let (head, list) = c.split_once('(').unwrap_or_else(|| panic!("`{c}` is no function"));
    let list = list.trim_end_matches(')').split(',').map(str::trim).filter(|&it| it != "void");
    let list: Vec<_> = list.map(|it| if it == "..." { it.into() } else { parameter(it) }).collect();
    let (result, name) = split_name(head);
    let result = match c_type::translate(result).as_str() {
        "()" => String::new(),
        result => format!(" -> {result}"),
    };
    (name, format!("({}){result}", list.join(", ")))
}

fn enumeration(name: &str, body: &str) -> String {
    let variant = |c: &str| format!("pub const {};", c.replace('=', &format!(": {name} =")));
    format!("pub type {name} = c_uint; {}", body.split(',').map(variant).collect::<String>())
}

fn structure(name: &str, body: &str) -> String {
    let mut fields = String::new();
    for (c, names) in body.split(';').filter_map(|line| line.trim().split_once(' ')) {
        let rust = c_type::translate(c);
        for field in names.split(',') {
            fields += &match field.split_once('[') {
                Some((field, length)) => format!("pub {field}: [{rust}; {length},"),
                None => format!("pub {field}: {rust},"),
            };
        }
    }
    format!(
        "#[repr(C)] #[derive(Clone, Copy, Debug, PartialEq, Eq)] pub struct {name} {{{fields}}}"
    )
}
