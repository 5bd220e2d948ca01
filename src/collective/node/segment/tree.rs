//! The shape of the combining tree, through which many members meet in a step.
//!
//! The lowest *groups* hold consecutive members, and higher ones consecutive groups, cut so that the
//! tree is the one bracketing of reductions. Launchers place consecutive ranks under one cache, so
//! few lines leave it. A group's flags lie in the segment of its *host*, which is one of its members.
//! With 40 members, the lowest groups are 0..16, 16..24, 24..32 and 32..40, and the top one has those.

use crate::collective::algorithm::pattern::bracket::Bracket;

/// Up to here all read each other's flags, whose lines travel at once. A tree's travel in turn.
pub(crate) const FLAT_MEMBERS_MAX: usize = 16;
/// Each arrival at a group waits for the one before; each level costs two more journeys of a line.
const FAN_IN: usize = 8;

pub(super) struct Group {
    pub(super) host: usize,
    /// Members in the lowest group, and else the hosts of the groups below.
    pub(super) children: Box<[usize]>,
}

/// The groups that hold `member`, from the lowest to the top. None if the members are few.
pub(super) fn path(members: usize, member: usize) -> Vec<Group> {
    if members <= FLAT_MEMBERS_MAX {
        return Vec::new();
    }
    let bracket = Bracket::new(members, 0);
    let (mut path, mut child_leaves) = (Vec::new(), 1);
    while child_leaves < bracket.leaves {
        let (level, leaves) = (path.len(), bracket.leaves.min(child_leaves * FAN_IN));
        let first = bracket.leaf_of(member) / leaves * leaves;
        // A group's first members each host one of the groups that begin with it.
        let host = |leaf, level| bracket.holder(leaf) + level;
        let children = match level.checked_sub(1) {
            None => (bracket.holder(first)..bracket.holder(first + leaves)).collect(),
            Some(below) => (first..first + leaves)
                .step_by(child_leaves)
                .map(|leaf| host(leaf, below))
                .collect(),
        };
        path.push(Group { host: host(first, level), children });
        child_leaves = leaves;
    }
    path
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn members_agree_on_every_group_and_no_two_share_a_host() {
        for members in (FLAT_MEMBERS_MAX + 1..140).chain([511, 512, 1025]) {
            let (mut groups, top) = (HashMap::new(), path(members, 0).pop().unwrap().host);
            for member in 0..members {
                let mut child = member;
                for (level, Group { host, children }) in (0..).zip(path(members, member)) {
                    assert!(children.contains(&child) && children.len() <= 2 * FAN_IN);
                    let group = (level, children);
                    assert_eq!(*groups.entry(host).or_insert(group.clone()), group);
                    child = host;
                }
                assert_eq!(child, top);
            }
        }
    }
}
