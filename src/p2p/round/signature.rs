//! What all members of a collective call must agree on. Every message of the call carries it.

use crate::data::ElementType;
use crate::data::op::{NO_OPERATOR, operator_name};

macro_rules! kinds {
    ($($kind:ident = $code:literal $name:literal $($rooted:ident)?,)*) => {
        /// Which collective. Codes travel between programs, so they never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $(#[doc = $name] $kind = $code,)*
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
    BroadcastVec = 9 "broadcast_vec" rooted,
    Gatherv = 10 "gatherv" rooted,
    GathervInto = 11 "gatherv_into" rooted,
    ScatterInto = 12 "scatter_into" rooted,
    Scatterv = 13 "scatterv" rooted,
    ScattervInto = 14 "scatterv_into" rooted,
    Allgatherv = 15 "allgatherv",
    AllgathervInto = 16 "allgatherv_into",
    Alltoallv = 17 "alltoallv",
    AlltoallvInto = 18 "alltoallv_into",
    AlltoallSparse = 19 "alltoall_sparse",
    ReduceScatter = 20 "reduce_scatter",
    ReduceScatterv = 21 "reduce_scatterv",
    Scan = 22 "scan",
    Exscan = 23 "exscan",
    ExactSum = 24 "exact_sum",
    OnDevices = 32 "a collective on devices",
    BroadcastObject = 40 "broadcast_object" rooted,
    GatherObject = 41 "gather_object" rooted,
    ScatterObject = 42 "scatter_object" rooted,
    ReduceObject = 43 "reduce_object" rooted,
    AllgatherObject = 44 "allgather_object",
    AlltoallObject = 45 "alltoall_object",
    Window = 56 "making a window",
    Fence = 57 "fence",
    Freeze = 58 "freeze",
    FreeWindow = 59 "freeing a window",
    FenceEnd = 60 "the end of a fence",
    Dup = 64 "dup",
    Split = 65 "split",
    Cart = 66 "cart",
    Create = 67 "create",
    CreateGroup = 68 "create_group",
    Graph = 69 "graph",
    Intercomm = 70 "intercomm",
    Merge = 71 "merge",
    Disconnect = 72 "disconnect",
    NeighborAllgather = 73 "neighbor_allgather",
    NeighborAlltoall = 74 "neighbor_alltoall",
    FileOpen = 128 "open_file",
    FileReplace = 129 "replace_file",
    FileClose = 130 "file close",
    FileSync = 131 "file sync",
    FileResize = 132 "file set_size",
    FileSetAtomic = 133 "file set_atomic",
    FileSeek = 134 "file seek",
    FileRead = 135 "file read_all",
    FileWrite = 136 "file write_all",
    FileReadOrdered = 137 "file read_all at the shared pointer",
    FileWriteOrdered = 138 "file write_all at the shared pointer",
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        describe_kind(self as u8).0
    }

    pub(crate) fn has_root(self) -> bool {
        describe_kind(self as u8).1
    }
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

    /// All of it, as a communicator remembers it.
    #[inline]
    pub(super) fn word(self) -> u64 {
        self.stamp() | u64::from(self.element.code()) << LENGTH_SHIFT
    }

    /// All but the element type, as one word.
    #[inline]
    pub(crate) fn stamp(self) -> u64 {
        self.kind as u64
            | u64::from(self.operator) << OPERATOR_SHIFT
            | u64::from(self.root & ROOT_MASK) << ROOT_SHIFT
    }
}

// A stamp holds, from its lowest bit: the kind, the operator, the root and a length code.
const OPERATOR_SHIFT: u32 = 8;
const ROOT_SHIFT: u32 = 13;
pub(super) const LENGTH_SHIFT: u32 = 34;
const OPERATOR_MASK: u8 = (1 << (ROOT_SHIFT - OPERATOR_SHIFT)) - 1;
const ROOT_MASK: u32 = (1 << (LENGTH_SHIFT - ROOT_SHIFT)) - 1;
/// A length code's top bit: the length does not fit, and the code holds its remainder by a prime,
/// which tells apart lengths that differ by a few bytes or by whole pieces.
const TOO_LONG: u32 = 1 << (u64::BITS - LENGTH_SHIFT - 1);
const LENGTH_PRIME: usize = TOO_LONG as usize - 3;

/// Never zero, which is the code of a call that states no length.
#[inline]
pub(super) fn length_code(bytes: usize) -> u32 {
    let code = bytes + 1;
    if code < TOO_LONG as usize { code as u32 } else { TOO_LONG | (bytes % LENGTH_PRIME) as u32 }
}

fn describe_length(code: u32, element: ElementType) -> String {
    match (code.checked_sub(1), element) {
        (None, _) => String::new(),
        _ if code >= TOO_LONG => format!(" with {} MiB or more", TOO_LONG >> 20),
        (Some(bytes), ElementType::BYTES) => format!(" with {bytes} bytes"),
        (Some(bytes), _) => format!(" with {} elements", bytes as usize / element.bytes()),
    }
}

/// A call in words, such as `reduce (root 2, Sum, f64) with 10 elements`.
pub(crate) fn describe_call(stamp: u64, element: ElementType) -> String {
    let ((name, rooted), operator) =
        (describe_kind(stamp as u8), (stamp >> OPERATOR_SHIFT) as u8 & OPERATOR_MASK);
    let details = [
        rooted.then(|| format!("root {}", (stamp >> ROOT_SHIFT) as u32 & ROOT_MASK)),
        (operator != NO_OPERATOR).then(|| operator_name(operator).to_owned()),
        (element != ElementType::BYTES).then(|| element.to_string()),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    let length = describe_length((stamp >> LENGTH_SHIFT) as u32, element);
    if details.is_empty() {
        format!("{name}{length}")
    } else {
        format!("{name} ({}){length}", details.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_beyond_the_code_still_differ_by_a_few_bytes_or_by_whole_pieces() {
        let lengths = [0, 16, 256 << 10, 512 << 20, 4 << 30].map(|more| (512 << 20) + more);
        let codes = std::collections::HashSet::from(lengths.map(length_code));
        assert_eq!(codes.len(), lengths.len());
        for code in codes {
            assert_eq!(describe_length(code, ElementType::BYTES), " with 512 MiB or more");
        }
    }
}
