//! The text of PMI-1: lines of `key=value` fields.

use std::fmt::Write;

use crate::node_map::Block;

/// One line from the launcher. Its fields may come in any order.
pub(super) struct Reply(pub(super) String);

impl Reply {
    pub(super) fn field(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    /// Hydra leaves `rc` out of some successful replies.
    pub(super) fn succeeded(&self) -> bool {
        self.field("rc").is_none_or(|code| code == "0")
    }
}

/// Reads `(vector,(first node,nodes,ranks on each),...)`, which repeats until all ranks are placed.
pub(super) fn parse_mapping(text: &str, size: usize) -> Option<Vec<u32>> {
    let inside = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
    let block = |text: &str| {
        let numbers: Option<Vec<u32>> = text.split(',').map(|part| part.parse().ok()).collect();
        let [first_node, nodes, per_node] = numbers?.try_into().ok()?;
        Some(Block { first_node, nodes, per_node, rounds: 1 }).filter(Block::is_sound)
    };
    let blocks: Vec<Block> = inside.split("),(").map(block).collect::<Option<_>>()?;
    Some(blocks.iter().flat_map(|block| block.ranks()).cycle().take(size).collect())
}

/// Values may hold neither spaces nor `=`.
pub(super) fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

pub(super) fn from_hex(hex: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8);
    hex.as_bytes().chunks(2).map(byte).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn mappings_of_slurm_and_hydra() {
        assert_eq!(parse_mapping("(vector,(0,2,2))", 4).unwrap(), [0, 0, 1, 1]);
        assert_eq!(parse_mapping("(vector,(0,1,3),(1,1,1))", 4).unwrap(), [0, 0, 0, 1]);
        assert_eq!(parse_mapping("(vector,(0,2,1))", 5).unwrap(), [0, 1, 0, 1, 0]);
        for bad in ["", "(vector,())", "(vector,(0,0,1))", "(vector,(0,1))", "(vector,(0,1,-1))"] {
            assert_eq!(parse_mapping(bad, 4), None, "{bad}");
        }
    }

    #[test]
    fn only_a_nonzero_rc_is_a_failure() {
        assert!(Reply("cmd=barrier_out".into()).succeeded());
        assert!(Reply("rc=0 cmd=put_result".into()).succeeded());
        assert!(!Reply("cmd=get_result rc=-1 msg=key_not_found value=unknown".into()).succeeded());
    }

    proptest! {
        #[test]
        fn fields_are_found_in_any_order(
            fields in prop::collection::btree_map("[a-c_]{1,3}", "[!-~]{0,8}", 1..6)
                .prop_map(Vec::from_iter).prop_shuffle(),
            gap in " {1,3}",
        ) {
            let words: Vec<_> = fields.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let reply = Reply(words.join(&gap));
            for (key, value) in &fields {
                prop_assert_eq!(reply.field(key), Some(value.as_str()));
            }
            prop_assert_eq!(reply.field("d"), None);
        }

        #[test]
        fn a_mapping_places_every_rank_or_is_refused(
            text in r"\(vector(,\([0-9]{0,10},[0-9]{1,10},[0-9-]{1,10}\)){0,3}\)|\PC*",
            size in 1..50_usize,
        ) {
            prop_assert!(parse_mapping(&text, size).is_none_or(|nodes| nodes.len() == size));
        }

        #[test]
        fn hex_survives(bytes: Vec<u8>, noise in r"\PC*") {
            prop_assert_eq!(from_hex(&to_hex(&bytes)), Some(bytes));
            prop_assert!(from_hex(&noise).is_none_or(|bytes| to_hex(&bytes) == noise.to_lowercase()));
        }
    }
}
