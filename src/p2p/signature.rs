//! What all members of a collective call must agree on. Every message of the call carries it.

use crate::data::ElementType;
use crate::data::op::{NO_OPERATOR, operator_name};

macro_rules! kinds {
    ($($kind:ident = $code:literal $name:literal $($rooted:ident)?,)*) => {
        /// Which collective. Codes travel between programs, so they never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Kind {
            $($kind = $code,)*
        }

        /// Its name, and whether it has a root.
        fn describe_kind(code: u8) -> (&'static str, bool) {
            match code {
                $($code => ($name, !stringify!($($rooted)?).is_empty()),)*
                _ => ("an unknown collective", false),
            }
        }
    };
}

kinds! {
    Barrier = 1 "barrier",
    Broadcast = 2 "broadcast" rooted,
    Reduce = 3 "reduce" rooted,
    Allreduce = 4 "allreduce",
    Gather = 5 "gather" rooted,
    Scatter = 6 "scatter" rooted,
    Allgather = 7 "allgather",
    Alltoall = 8 "alltoall",
    Dup = 64 "dup",
    Split = 65 "split",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pub(crate) kind: Kind,
    pub(crate) root: u32,
    pub(crate) operator: u8,
    pub(crate) element: ElementType,
}

impl Signature {
    /// Of a call with no root and no operator, on plain bytes.
    pub(crate) fn plain(kind: Kind) -> Self {
        Self { kind, root: 0, operator: NO_OPERATOR, element: ElementType::BYTES }
    }

    /// All but the element type, as one word.
    #[inline(always)]
    pub(crate) fn stamp(self) -> u64 {
        self.kind as u64 | u64::from(self.operator) << 8 | u64::from(self.root) << 32
    }
}

/// A call in words, such as `reduce (root 2, Sum, f64)`.
pub(crate) fn describe_call(stamp: u64, element: ElementType) -> String {
    let ((name, rooted), operator) = (describe_kind(stamp as u8), (stamp >> 8) as u8);
    let details = [
        rooted.then(|| format!("root {}", stamp >> 32)),
        (operator != NO_OPERATOR).then(|| operator_name(operator).to_owned()),
        (element != ElementType::BYTES).then(|| element.to_string()),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    if details.is_empty() { name.to_owned() } else { format!("{name} ({})", details.join(", ")) }
}
