//! `--report` and `--trace`, on real jobs.

mod format;
mod report;
#[path = "../support/mod.rs"]
mod support;
mod trace;

use std::process::Command;

/// `rmpirun OPTIONS`, to which `more` may add, running a scene of `scenes.rs`.
fn scene(options: &str, more: impl FnOnce(&mut Command) -> &mut Command, name: &str) -> Command {
    let mut job = support::rmpirun(options);
    more(&mut job).arg(support::program("profile-scenes")).arg(name);
    job
}

/// Where `scenes.rs` has `text`.
fn site_of(text: &str) -> String {
    let line = include_str!("scenes.rs").lines().position(|line| line.contains(text));
    format!("crates/testkit/../../tests/profile/scenes.rs:{}", line.unwrap() + 1)
}
