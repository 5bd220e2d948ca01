//! Under `--check`: the note behind an object's bytes, which names its type and where it was sent.
//!
//! It is the type, a line break, the site, the length of those three, and a mark. A receiver looks
//! for one only when decoding has left bytes over or failed, so other objects cost nothing.

use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::Mutex;

use crate::locked::MutexExt;

const MARK: &[u8] = b"\xffrmpi-check\xff";

/// Wrappers that serde writes as their contents.
const TRANSPARENT: [&str; 14] = [
    "mut",
    "Box",
    "Rc",
    "Arc",
    "Cow",
    "Cell",
    "RefCell",
    "Mutex",
    "RwLock",
    "Wrapping",
    "Reverse",
    "NonZero",
    "Global",
    "RandomState",
];

pub(super) struct Note<'a> {
    type_name: &'a str,
    site: &'a str,
}

pub(super) fn append(bytes: &mut Vec<u8>, type_name: &str, site: &Location<'_>) {
    let text = format!("{type_name}\n{site}");
    bytes.extend([text.as_bytes(), &(text.len() as u32).to_le_bytes(), MARK].concat());
}

/// The object's own bytes and its note, if it has one.
pub(super) fn split(bytes: &[u8]) -> Option<(&[u8], Note<'_>)> {
    let (rest, &length) = bytes.strip_suffix(MARK)?.split_last_chunk()?;
    let (own, text) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(length) as usize)?);
    let (type_name, site) = str::from_utf8(text).ok()?.split_once('\n')?;
    Some((own, Note { type_name, site }))
}

impl Note<'_> {
    /// Warns once of each pair of types and sites. Serde lets a program decode into a like type on
    /// purpose, so this is no error.
    pub(super) fn compare(&self, from: usize, received_as: &str, received_at: &Location<'_>) {
        static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let Self { type_name, site } = self;
        if outline(type_name) == outline(received_as) {
            return;
        }
        let ends = format!(
            "  sent as {type_name} at {site}\n  received as {received_as} at {received_at}\n"
        );
        let text = format!(
            "rmpi: warning: an object from rank {from} is received as another type\n{ends}"
        );
        if SHOWN.locked().insert(ends) {
            eprint!("{text}");
        }
    }
}

/// The words of a type's name, without what its bytes do not show: modules, references, and which
/// collection it is.
fn outline(type_name: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), type_name);
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_:'{}".contains(letter);
    while let Some(start) = rest.find(|letter| letter == '[' || is_in_path(letter)) {
        rest = &rest[start..];
        let end = rest.find(|letter| !is_in_path(letter)).unwrap_or(rest.len()).max(1);
        let word = rest[..end].rsplit("::").next().unwrap_or_default();
        rest = &rest[end..];
        words.push(match word {
            _ if word.starts_with('\'') || TRANSPARENT.contains(&word) => continue,
            "Vec" | "VecDeque" | "LinkedList" | "BinaryHeap" | "HashSet" | "BTreeSet" => "[",
            "String" | "Path" | "PathBuf" => "str",
            "BTreeMap" => "HashMap",
            "usize" => "u64",
            "isize" => "i64",
            _ => word,
        });
    }
    words
}

#[cfg(test)]
mod tests {
    use std::any::type_name;
    use std::borrow::Cow;
    use std::collections::{BTreeMap, HashMap};

    use super::*;

    fn are_alike<A: ?Sized, B>() -> bool {
        outline(type_name::<A>()) == outline(type_name::<B>())
    }

    #[test]
    fn borrowed_and_owned_forms_are_alike_and_other_types_are_not() {
        assert!(are_alike::<str, String>() && are_alike::<&Cow<'_, str>, String>());
        assert!(are_alike::<[(&str, usize)], Vec<(String, Box<u64>)>>());
        assert!(are_alike::<HashMap<u8, &[f32]>, BTreeMap<u8, Vec<f32>>>());
        assert!(!are_alike::<f64, u64>() && !are_alike::<(u32, u32), u64>());
        assert!(!are_alike::<Vec<u8>, String>() && !are_alike::<[u8; 8], Vec<u8>>());
    }
}
