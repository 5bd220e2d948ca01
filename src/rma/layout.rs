//! What each member says about its part of a new window, and where the parts of a node then lie.

use bytemuck::{Pod, Zeroable, bytes_of};
use hmac_sha256::Hash;

use super::memory::controls_end;
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::ContextId;
use crate::sys::cpu::PAGE_BYTES;
use crate::sys::handover::{Address, Digest};
use crate::{Error, Result};

/// Short parts share a page, but no pair of cache lines.
const SHORT_PART_ALIGNMENT: usize = 128;

/// MPI's flavors of window. A counter's is apart, since it is accessed without a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavor {
    Allocated,
    Shared,
    Program,
    Dynamic,
    Counter,
}

const FLAVOR_NAMES: [&str; 5] = [
    "a window",
    "a shared window",
    "a window of its own memory",
    "a dynamic window",
    "a file's shared pointer",
];

/// Another member's comes through the fabric, and may be anything.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PartInfo {
    pub(super) id: ContextId,
    pub(super) bytes: usize,
    pub(super) unit: usize,
    pub(super) alignment: usize,
    /// The code of its [`ElementType`].
    pub(super) element: u64,
    /// A [`Flavor`].
    pub(super) flavor: usize,
    /// Where the member awaits its node's file. Zero if it needs none.
    pub(super) address: Address,
}

impl PartInfo {
    pub(super) fn awaits_file(&self) -> bool {
        self.address != Address::default()
    }

    fn element(&self) -> ElementType {
        ElementType::from_code(self.element as u32)
    }

    /// Whether it has `own`'s elements, and leaves the parts that follow it aligned for them.
    fn has_elements_of(&self, own: &Self) -> bool {
        self.unit == own.unit
            && self.element().agrees_with(own.element())
            && match own.alignment {
                1 => self.bytes.is_multiple_of(own.unit),
                _ => self.alignment != 1,
            }
    }

    fn describe(&self) -> String {
        let flavor = FLAVOR_NAMES.get(self.flavor).unwrap_or(&FLAVOR_NAMES[0]);
        format!("making {flavor} of {}, with units of {} bytes", self.element(), self.unit)
    }
}

/// Fails unless all members make the same kind of window as `rank`.
pub(super) fn check_alike(parts: &[PartInfo], rank: usize, is_typed: bool) -> Result<()> {
    let own = &parts[rank];
    let differs =
        |part: &PartInfo| part.flavor != own.flavor || (is_typed && !part.has_elements_of(own));
    let Some(other) = parts.iter().position(differs) else { return Ok(()) };
    Err(Error::disagreement(rank, own.describe(), other, parts[other].describe()))
}

/// Of one node's mapping.
pub(super) struct Layout {
    /// Of each local rank's part.
    pub(super) starts: Vec<usize>,
    pub(super) end: usize,
}

impl Layout {
    /// For a part that lies elsewhere.
    pub(super) fn control_only() -> Self {
        Self { starts: vec![0], end: controls_end(1) }
    }

    /// `None` if the `neighbors`' parts are too long for any memory.
    pub(super) fn of(parts: &[PartInfo], neighbors: &[u32]) -> Option<Self> {
        let parts = || neighbors.iter().map(|&rank| parts[rank as usize]);
        let is_contiguous = parts().any(|part| part.alignment == 1);
        let mut end = controls_end(neighbors.len());
        let place = |part: PartInfo| {
            let alignment = match part.bytes.max(part.alignment) {
                _ if is_contiguous => 1,
                ..PAGE_BYTES => part.alignment.max(SHORT_PART_ALIGNMENT),
                _ => PAGE_BYTES,
            };
            let start = end.checked_next_multiple_of(alignment)?;
            end = start.checked_add(part.bytes).filter(|&end| end <= isize::MAX as usize / 2)?;
            Some(start)
        };
        let starts = parts().map(place).collect::<Option<_>>()?;
        Some(Self { starts, end })
    }

    /// Stands for all that the ranks which map one file must agree on: which processes they are, in
    /// which order, for which window of theirs, and where their parts lie. A cryptographic hash,
    /// since a fabric chooses much of its input.
    pub(super) fn digest(&self, parent: &Context, parts: &[PartInfo], neighbors: &[u32]) -> Digest {
        let mut hash = Hash::new();
        hash.update(bytes_of(&[parent.rank_state().job().id, self.end as u64]));
        for (&rank, &start) in neighbors.iter().zip(&self.starts) {
            hash.update(bytes_of(&[parent.local().peers()[rank as usize].index(), start]));
            hash.update(bytes_of(&parts[rank as usize]));
        }
        hash.finalize()
    }
}
