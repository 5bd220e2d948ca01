//! Builds the targets of `--example` and `--bin`.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use super::options::Program;

/// Replaces each target's name by the path of what cargo built.
pub(super) fn build_targets(programs: &mut [Program]) -> Result<(), String> {
    for program in programs {
        if let Some(kind) = program.cargo_kind.take() {
            program.name = build(kind, &program.name, &program.cargo_args)?;
        }
    }
    Ok(())
}

fn build(kind: &str, name: &OsString, args: &[OsString]) -> Result<OsString, String> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--message-format=json-render-diagnostics"]).args(args);
    if !args.iter().step_by(2).any(|flag| flag == "--profile") {
        cargo.arg("--profile").arg(profile());
    }
    cargo.arg(format!("--{kind}")).arg(name).stdin(Stdio::null()).stderr(Stdio::inherit());
    let target = format!("the {kind} `{}`", name.display());
    let output =
        cargo.output().map_err(|error| format!("cannot run cargo to build {target}: {error}"))?;
    if !output.status.success() {
        return Err(format!("cargo could not build {target}"));
    }
    // The target that was asked for is built last.
    let built = String::from_utf8_lossy(&output.stdout).lines().rev().find_map(executable);
    built.map(OsString::from).ok_or(format!("{target} is no program"))
}

/// Under `cargo run`, the profile that rmpirun itself was built in, so that nothing is built twice.
fn profile() -> OsString {
    let own = std::env::var_os("CARGO").and_then(|_| std::env::current_exe().ok());
    let directory =
        own.as_ref().and_then(|own| own.parent()).filter(|built| built.join("deps").is_dir());
    match directory.and_then(|directory| directory.file_name()) {
        Some(name) if name == "debug" => "dev".into(),
        Some(name) => name.into(),
        None => "release".into(),
    }
}

/// The `executable` of one of cargo's JSON messages. One string is not worth a JSON crate in every
/// program that links the library.
fn executable(message: &str) -> Option<String> {
    let mut rest = message.split_once(r#""executable":""#)?.1.chars();
    let mut path = String::new();
    loop {
        path.push(match rest.next()? {
            '"' => return Some(path),
            '\\' => match rest.next()? {
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'u' => {
                    let digits: String = rest.by_ref().take(4).collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                literal => literal,
            },
            plain => plain,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::executable;

    #[test]
    fn the_path_is_unescaped() {
        let message = r#"{"filenames":[],"executable":"/a \"b\"\\\u0001é","fresh":true}"#;
        assert_eq!(executable(message).unwrap(), "/a \"b\"\\\u{1}é");
        assert_eq!(executable(r#"{"executable":null,"fresh":true}"#), None);
    }
}
