//! From the key of a collective's message back to the call, for reports.

use super::SEQUENCE_SHIFT;
use super::signature::{LENGTH_SHIFT, describe_call};
use crate::Error;
use crate::context::{Context, Recollection, is_apart};
use crate::data::ElementType;
use crate::engine::{ANY, Envelope, Key};

/// The bits of a stamp that a signature sets.
const SIGNATURE_MASK: u64 = (1 << LENGTH_SHIFT) - 1;

pub(crate) fn is_collective(key: Key) -> bool {
    key.context.is_collective()
}

/// The key of an agreement, which is outside the sequence: the members may have failed in different calls.
pub(crate) fn key_of_agreement(context: &Context) -> Key {
    Key { context: context.id().for_collectives(), source: ANY, tag: ANY }
}

pub(crate) fn is_agreement(key: Key) -> bool {
    is_collective(key) && key.tag == ANY
}

pub(crate) fn sequence_of(key: Key) -> u32 {
    key.tag >> SEQUENCE_SHIFT
}

/// Whether it belongs to a nonblocking call of C's, which a program may leave open at its end.
pub(crate) fn may_stay_open(key: Key) -> bool {
    is_collective(key) && is_apart(sequence_of(key))
}

fn recall(context: &Context, key: Key) -> Recollection {
    context.calls().recall(sequence_of(key))
}

/// This rank's call under `key`, if it was among its last few.
pub(crate) fn name_own_call(context: &Context, key: Key) -> Option<String> {
    let Recollection::Call(word) = recall(context, key) else { return None };
    Some(describe_call(
        word & SIGNATURE_MASK,
        ElementType::from_code((word >> LENGTH_SHIFT) as u32),
    ))
}

pub(crate) fn describe_their_call(Envelope { stamp, element, .. }: Envelope) -> String {
    describe_call(stamp, element)
}

/// Whether this rank is known to have made another call than the sender of `envelope`.
pub(crate) fn differs_from_own_call(context: &Context, envelope: Envelope) -> bool {
    let differs = |word: u64| (word ^ envelope.stamp) & SIGNATURE_MASK != 0;
    !context.is_inter()
        && matches!(recall(context, envelope.key), Recollection::Call(word) if differs(word))
}

/// For a message that no call of this rank's has consumed.
pub(crate) fn disagreement(context: &Context, envelope: Envelope) -> Error {
    let ours = name_own_call(context, envelope.key).unwrap_or_else(|| {
        match recall(context, envelope.key) {
            Recollection::NotMade => "no such call".into(),
            _ => "another call, long past (--check shows which)".into(),
        }
    });
    let (rank, other) = (context.rank(), envelope.key.source as usize);
    Error::disagreement(rank, ours, other, describe_their_call(envelope))
}
