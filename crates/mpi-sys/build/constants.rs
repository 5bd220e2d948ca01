//! The header's macros, and the `RSMPI_` names through which rsmpi reads them.

use crate::c_type;
use crate::declarations::is_wrapped;

/// `macros` has the name and the value of each.
pub fn translate<'a>(macros: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    macros.filter_map(|(name, value)| definition(name, value)).map(|it| it + "\n").collect()
}

fn definition(name: &str, value: &str) -> Option<String> {
    // `None` is the null callback, and Rust has no function at the address that the others have.
    if name.contains("_FN") {
        return None;
    }
    if value.starts_with("MPI_") {
        return Some(alias(name, value));
    }
    let value = value.trim_matches(['(', ')']);
    let Some((c, number)) = value.split_once(')') else { return Some(integer(name, value)) };
    let rust = c_type::translate(c);
    let pointer = format!("std::ptr::without_provenance_mut({number})");
    let value = if number.starts_with("0x") && is_wrapped(c) {
        format!("{rust}({pointer})")
    } else if c == "MPI_Offset" {
        number.to_owned()
    } else {
        pointer
    };
    Some(format!("pub const {name}: {rust} = {value}; {}", shim(name, &rust, name)))
}

fn alias(name: &str, original: &str) -> String {
    let is_function = name.ends_with("_c2f") || name.ends_with("_f2c");
    let shim = if is_function { original.to_owned() } else { shim_name(original).expect("a shim") };
    format!("pub use self::{{{original} as {name}, {shim} as RS{name}}};")
}

/// It is unsigned unless it is negative, because programs cast from the type that bindgen gives it.
fn integer(name: &str, value: &str) -> String {
    let (rust, value, int) = match value.strip_prefix('-') {
        None => ("u32", value.to_owned(), format!("{name} as c_int")),
        Some(other) if other.starts_with("MPI_") => {
            ("i32", format!("-({other} as i32)"), name.into())
        }
        Some(_) => ("i32", value.to_owned(), name.into()),
    };
    format!("pub const {name}: {rust} = {value}; {}", shim(name, "c_int", &int))
}

/// A foreign static, as in rsmpi: with a constant, a program's `unsafe` around it would be a warning.
fn shim(name: &str, rust: &str, value: &str) -> String {
    let Some(name) = shim_name(name) else { return String::new() };
    // The definition is `mut` only because a pointer is not `Sync`. Nothing can name it to write it.
    format!(
        "const _: () = {{ #[unsafe(no_mangle)] static mut {name}: {rust} = {value}; }}; \
         unsafe extern \"C\" {{ pub static {name}: {rust}; }}"
    )
}

fn shim_name(name: &str) -> Option<String> {
    match name {
        // rsmpi's complex types are C's, although MPI gives one of these names to Fortran's.
        "MPI_C_FLOAT_COMPLEX" | "MPI_C_DOUBLE_COMPLEX" => Some(name.replace("MPI_C_", "RSMPI_")),
        "MPI_DOUBLE_COMPLEX" => None,
        // Its shim is a function.
        "MPI_UNWEIGHTED" => None,
        _ => Some(format!("RS{name}")),
    }
}
