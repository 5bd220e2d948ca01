//! The payload of a [`Frame::Note`](crate::engine::Frame::Note), which bypasses matching and credit.

use crate::engine::context_id::ContextId;

/// What some members have said in one agreement. Members are numbered as in its electorate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    /// For each group, the bits that all its members have set.
    pub(crate) flags: [u32; 2],
    /// The fewest deaths that any has acknowledged.
    pub(crate) acknowledged: usize,
    /// Ascending. None of these has a say.
    pub(crate) dead: Vec<usize>,
    /// Each one's id for a new communicator, if one is being made.
    pub(crate) ids: Vec<(usize, ContextId)>,
}

impl Tally {
    pub(super) fn add(&mut self, other: &Self) {
        self.flags = [0, 1].map(|group| self.flags[group] & other.flags[group]);
        self.acknowledged = self.acknowledged.min(other.acknowledged);
        self.ids.extend(&other.ids);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::engine) enum Note {
    /// In the agreement of that `number`, on the communicator that the receiver knows as `context`.
    Tally { context: ContextId, number: u64, is_decision: bool, tally: Tally },
    /// With the name that all members have for the communicator.
    Revocation { communicator: u64, is_deep: bool },
}

const VOTE: u64 = 0;
const DECISION: u64 = 1;
const REVOCATION: u64 = 2;

impl Note {
    pub(in crate::engine) fn encode(&self) -> Vec<u8> {
        let words = match self {
            &Self::Revocation { communicator, is_deep } => {
                vec![REVOCATION, communicator, is_deep.into()]
            }
            Self::Tally { context, number, is_decision, tally } => {
                let kind = if *is_decision { DECISION } else { VOTE };
                let ([one, other], dead) = (tally.flags.map(u64::from), tally.dead.len() as u64);
                let mut words = vec![
                    kind,
                    context.bits(),
                    *number,
                    one,
                    other,
                    tally.acknowledged as u64,
                    dead,
                ];
                words.extend(tally.dead.iter().map(|&member| member as u64));
                words.extend(tally.ids.iter().flat_map(|&(member, id)| [member as u64, id.bits()]));
                words
            }
        };
        bytemuck::cast_slice(&words).to_vec()
    }

    /// `bytes` may be anything.
    pub(in crate::engine) fn decode(bytes: &[u8]) -> Option<Self> {
        let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        match words[..] {
            [REVOCATION, communicator, depth] => {
                Some(Self::Revocation { communicator, is_deep: depth > 0 })
            }
            [
                kind @ (VOTE | DECISION),
                context,
                number,
                one,
                other,
                acknowledged,
                dead,
                ref rest @ ..,
            ] => {
                let (dead, ids) = rest.split_at_checked(dead as usize)?;
                let id = |&[member, id]: &[u64; 2]| (member as usize, ContextId::from_bits(id));
                let tally = Tally {
                    flags: [one as u32, other as u32],
                    acknowledged: acknowledged as usize,
                    dead: dead.iter().map(|&member| member as usize).collect(),
                    ids: ids.as_chunks().0.iter().map(id).collect(),
                };
                let (context, is_decision) = (ContextId::from_bits(context), kind == DECISION);
                Some(Self::Tally { context, number, is_decision, tally })
            }
            _ => None,
        }
    }
}
