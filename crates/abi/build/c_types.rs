//! What each Rust parameter type is in C.

use crate::parse::Kind;

/// A type that differs in the large-count form: in C, and as the exported function takes it.
struct Widening {
    kind: &'static str,
    c: [&'static str; 2],
    rust: [&'static str; 2],
}

const fn widening(kind: &'static str, c: [&'static str; 2], rust: [&'static str; 2]) -> Widening {
    Widening { kind, c, rust }
}

/// `@` is where the parameter's name goes.
const WIDENINGS: [Widening; 11] = [
    widening("Count", ["int @", "MPI_Count @"], ["i32", "i64"]),
    widening("CountOut", ["int *@", "MPI_Count *@"], ["Out<i32>", "Out<i64>"]),
    widening("Counts", ["const int @[]", "const MPI_Count @[]"], ["Array<i32>", "Array<i64>"]),
    widening("Displs", ["const int @[]", "const MPI_Aint @[]"], ["Array<i32>", "Array<i64>"]),
    widening("ByteCount", ["MPI_Aint @", "MPI_Count @"], ["i64"; 2]),
    widening("ByteCountOut", ["MPI_Aint *@", "MPI_Count *@"], ["Out<i64>"; 2]),
    widening("ByteCounts", ["const MPI_Aint @[]", "const MPI_Count @[]"], ["Array<i64>"; 2]),
    widening("DispUnit", ["int @", "MPI_Aint @"], ["i32", "i64"]),
    widening("DispUnitOut", ["int *@", "MPI_Aint *@"], ["Out<i32>", "Out<i64>"]),
    widening(
        "UserFunction",
        ["MPI_User_function *@", "MPI_User_function_c *@"],
        ["UserFunction"; 2],
    ),
    widening(
        "ConversionFunction",
        ["MPI_Datarep_conversion_function *@", "MPI_Datarep_conversion_function_c *@"],
        ["ConversionFunction"; 2],
    ),
];

const FIXED: [(&str, &str); 18] = [
    ("i32", "int @"),
    ("f64", "double @"),
    ("LargeCount", "MPI_Count @"),
    ("SendBuffer", "const void *@"),
    ("Buffer", "void *@"),
    ("Address", "void *@"),
    ("AddressOut", "void *@"),
    ("Text", "const char *@"),
    ("TextOut", "char *@"),
    ("Texts", "char *@[]"),
    ("TextLists", "char **@[]"),
    ("ArgvInOut", "char ***@"),
    ("StatusIn", "const MPI_Status *@"),
    ("StatusOut", "MPI_Status *@"),
    ("Statuses", "MPI_Status *@"),
    ("Ranges", "int @[][3]"),
    ("Weights", "const int *@"),
    ("WeightsOut", "int *@"),
];

fn widening_of(kind: &Kind) -> Option<&'static Widening> {
    WIDENINGS.iter().find(|widening| widening.kind == kind.name)
}

pub fn widens(kind: &Kind) -> bool {
    widening_of(kind).is_some()
}

/// The type that the exported function takes. It converts into `kind`.
pub fn exported(kind: &Kind, is_large: bool) -> String {
    widening_of(kind)
        .map_or(kind.to_string(), |widening| widening.rust[usize::from(is_large)].into())
}

/// The type that MPICH's ABI has for `kind`, if that must be converted first.
pub fn translated(kind: &Kind) -> Option<&'static str> {
    match kind.to_string().as_str() {
        _ if !crate::IS_MPICH => None,
        "StatusIn" | "StatusOut" | "Statuses" => Some("abi::StatusPointer"),
        "File" => Some("abi::WideFile"),
        "Out<File>" | "InOut<File>" => Some("Out<abi::WideFile>"),
        _ => None,
    }
}

/// The C declaration of `name`.
pub fn declaration(kind: &Kind, name: &str, is_large: bool) -> String {
    if let Some(widening) = widening_of(kind) {
        return widening.c[usize::from(is_large)].replace('@', name);
    }
    if let Some((_, pattern)) = FIXED.iter().find(|(fixed, _)| *fixed == kind.name) {
        return pattern.replace('@', name);
    }
    match kind.split() {
        ("Out" | "InOut", Some(target)) => declaration(target, &format!("*{name}"), is_large),
        ("Array", Some(element)) => {
            format!("const {}", declaration(element, &format!("{name}[]"), is_large))
        }
        ("ArrayMut", Some(element)) => declaration(element, &format!("{name}[]"), is_large),
        (_, Some(_)) => panic!("the type `{kind}` has no C form"),
        (kind, None) => {
            let pointer = if kind.ends_with("Function") { "*" } else { "" };
            format!("{} {pointer}{name}", standard_name(kind))
        }
    }
}

/// `CommErrhandlerFunction` is `MPI_Comm_errhandler_function`.
fn standard_name(kind: &str) -> String {
    let mut name = format!("MPI_{}", &kind[..1]);
    for letter in kind[1..].chars() {
        if letter.is_uppercase() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
