//! Keeps the rules of docs/architecture.md true, by parsing `src/`.

mod modules;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::modules::{Crate, Mention, Segments, Target};

/// Lowest first.
const LAYERS: [&str; 19] = [
    "locked",
    "error",
    "sys",
    "tuning",
    "data",
    "fabric",
    "engine",
    "context",
    "p2p",
    "collective",
    "comm",
    "topology",
    "rma",
    "file",
    "observe",
    "world",
    "abi_support",
    "offload_support",
    "derive_support",
];
/// The crates that make system calls, which only `sys` may name.
const SYSTEM_CRATES: [&str; 2] = ["libc", "rustix"];

fn describe(mention: &Mention<'_>) -> String {
    format!("{} names {}", mention.from.join("::"), mention.path.join("::"))
}

fn upward_imports(code: &Crate) -> Vec<String> {
    let height = |module: &Segments| {
        LAYERS.iter().position(|layer| module.first().is_some_and(|top| top == layer))
    };
    let unlisted = code.modules().filter(|module| module.len() == 1 && height(module).is_none());
    let is_upward = |mention: &Mention<'_>| match (height(mention.from), &mention.to) {
        (Some(own), Target::Module(to)) => height(to).is_some_and(|other| other > own),
        _ => false,
    };
    let upward = code.mentions().filter(is_upward).map(|mention| describe(&mention));
    unlisted.map(|module| format!("{} is no layer", module[0])).chain(upward).collect()
}

/// Every step of every cycle below the layers. A step within a module counts for that module.
fn cycles(code: &Crate) -> Vec<String> {
    let mut steps = BTreeMap::<Segments, BTreeMap<Segments, String>>::new();
    for mention in code.mentions() {
        let Target::Module(to) = &mention.to else { continue };
        let shared = mention.from.iter().zip(to).take_while(|(one, other)| one == other).count();
        if let (1.., Some(from), Some(to)) =
            (shared, mention.from.get(..=shared), to.get(..=shared))
        {
            steps.entry(from.into()).or_default().entry(to.into()).or_insert(describe(&mention));
        }
    }
    let reaches = |start: &Segments, goal: &Segments| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            let next = steps.get(module).into_iter().flat_map(BTreeMap::keys);
            pending.extend(next.filter(|&next| seen.insert(next)));
        }
        seen.contains(goal)
    };
    let all = steps.iter().flat_map(|(from, steps)| steps.iter().map(move |step| (from, step)));
    all.filter(|(from, (to, _))| reaches(to, from)).map(|(_, (_, text))| text.clone()).collect()
}

fn stray_system_calls(code: &Crate) -> Vec<String> {
    let is_stray = |mention: &Mention<'_>| {
        let is_in_sys = mention.from.first().is_some_and(|layer| layer == "sys");
        !is_in_sys
            && matches!(&mention.to, Target::Outside(name) if SYSTEM_CRATES.contains(&&name[..]))
    };
    code.mentions().filter(is_stray).map(|mention| describe(&mention)).collect()
}

#[track_caller]
fn assert_none(find: fn(&Crate) -> Vec<String>) {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../src");
    let violations = find(&Crate::parse(&|file| std::fs::read_to_string(src.join(file)).ok()));
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn no_layer_imports_a_higher_one() {
    assert_none(upward_imports);
}

#[test]
fn sibling_modules_form_no_cycle() {
    assert_none(cycles);
}

#[test]
fn only_sys_makes_system_calls() {
    assert_none(stray_system_calls);
}

#[test]
fn each_rule_finds_its_violations_and_spares_test_code() {
    let text = r#"
        pub use self::comm::Comm;
        mod extra {}
        mod sys { use rustix::io; pub use libc::getpid; }
        mod comm {
            pub use self::inner::*;
            mod inner { pub struct Comm; }
        }
        mod data {
            use crate::Comm;
            fn call() { assert!(libc::close(0) == crate::sys::getpid()); }
            #[cfg(test)]
            mod tests { use rustix::fs; use crate::comm; }
        }
        mod engine {
            pub use self::a::A;
            mod a { pub struct A(super::b::deep::B); }
            mod b { pub mod deep { pub struct B(crate::engine::A); } }
            mod c { use super::A; pub struct C; }
            mod d { impl super::A { #[cfg(test)] fn c() -> libc::c_int {} } }
        }
    "#;
    let code = Crate::parse(&|_| Some(text.into()));
    assert_eq!(upward_imports(&code), ["extra is no layer", "data names crate::Comm"]);
    let cycle = ["engine::a names super::b::deep::B", "engine::b::deep names crate::engine::A"];
    assert_eq!(cycles(&code), cycle);
    let calls = ["data names crate::sys::getpid", "data names libc::close"];
    assert_eq!(stray_system_calls(&code), calls);
}
