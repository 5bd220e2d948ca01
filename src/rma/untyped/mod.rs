//! Windows of a C program: bytes, with epochs that are opened and closed by calls.

mod epochs;

use std::panic::Location;

use self::epochs::Epochs;
use super::create;
use super::memory::Exposed;
use super::raw::RawWindow;
use super::transfer::SHORT_BYTES_MAX;
use crate::data::copy_bytes;
use crate::data::op::atomic::{Change, Kernels};
use crate::data::raw::{Data, Layout, Memory, Run};
use crate::p2p::Ticket;
use crate::rma::place::Place;
use crate::rma::remote::{Access, Until};
use crate::rma::span::Span;
use crate::{Comm, Result};

/// Where a rank's part comes from.
pub enum Storage {
    /// New memory.
    Allocated {
        /// Its length.
        bytes: usize,
        /// A power of two, or 1 to have it follow the part before with no gap.
        alignment: usize,
        /// Whether every member must be able to map it.
        is_shared: bool,
    },
    /// The program's, which is contiguous and lasts until the window is freed.
    Program(Memory),
    /// What is attached later.
    Dynamic,
}

/// The target's side of an access.
pub struct Target {
    /// The rank whose part is accessed.
    pub rank: usize,
    /// In that part's units.
    pub displacement: i64,
    /// How many bytes are moved.
    pub bytes: usize,
    /// Where they lie, if not in a row. It has at least as many.
    pub layout: Option<Layout>,
}

/// One member's part, as this rank sees it.
pub struct Part {
    /// `None` unless this rank has mapped it.
    pub address: Option<usize>,
    /// Its length.
    pub bytes: usize,
    /// The bytes that a displacement counts in.
    pub unit: usize,
}

/// `MPI_Win`.
pub struct Window {
    raw: RawWindow,
    epochs: Epochs,
}

impl Window {
    /// A collective call.
    ///
    /// # Safety
    /// Its epochs need not take a part's lock. So if another member makes the window through the typed
    /// API, the caller accesses that member's part only while that member holds no reference into it,
    /// and that member keeps to MPI's rules on accesses that meet an accumulate.
    #[track_caller]
    #[allow(unsafe_code)]
    pub unsafe fn new(
        comm: &Comm,
        storage: Storage,
        unit: usize,
        kernels: Kernels,
    ) -> Result<Self> {
        let (storage, alignment) = match storage {
            Storage::Allocated { bytes, alignment, is_shared: true } => {
                (create::Storage::Shared(bytes), alignment)
            }
            Storage::Allocated { bytes, alignment, .. } => {
                (create::Storage::Allocated(bytes), alignment)
            }
            Storage::Program(memory) => (create::Storage::Program(Exposed::untyped(&memory)), 1),
            Storage::Dynamic => (create::Storage::Dynamic, 1),
        };
        let plan = create::Plan { storage, unit, alignment, element: None, kernels };
        Ok(Self { raw: RawWindow::new(comm, plan)?, epochs: Epochs::new(comm.size()) })
    }

    /// The window's own communicator.
    pub fn comm(&self) -> &Comm {
        &self.raw.comm
    }

    /// Fails for a rank that it does not have.
    pub fn part(&self, rank: usize) -> Result<Part> {
        let member = self.raw.member(rank)?;
        let address = member.local_rank.map(|_| member.span.start().expose_provenance());
        Ok(Part { address, bytes: member.bytes, unit: member.unit })
    }

    /// Adds contiguous memory at its own `address`, unless it overlaps some that is attached.
    pub fn attach(&self, address: usize, memory: &Memory) -> bool {
        self.raw.attach(address, &Exposed::untyped(memory))
    }

    /// Returns whether memory was attached there.
    pub fn detach(&self, address: usize) -> bool {
        self.raw.engine().detach(self.raw.id(), address).is_some()
    }

    /// The offset of `to` in its part, once an epoch admits the access.
    #[track_caller]
    #[inline(always)]
    fn admit(&self, to: &Target) -> Result<usize> {
        if !self.epochs.targets.is_ready(to.rank) {
            self.prepare(to.rank)?;
        }
        Ok(to.displacement.saturating_mul(self.raw.members[to.rank].unit as i64) as usize)
    }

    #[inline(always)]
    fn mapped(&self, to: &Target, offset: usize) -> Option<Span> {
        self.raw.mapped(to.rank, offset, to.bytes).filter(|_| to.layout.is_none())
    }

    #[track_caller]
    #[inline(never)]
    fn access(
        &self,
        (to, offset): (&Target, usize),
        mut access: Access,
        until: Until,
    ) -> Result<Option<Ticket>> {
        let place = match to.layout.as_ref().map(|layout| &*layout.0) {
            Some(row) if row.is_contiguous() => {
                let offset = offset.wrapping_add_signed(row.span().start);
                Place { offset, bytes: to.bytes, shape: None }
            }
            shape => Place { offset, bytes: to.bytes, shape },
        };
        let start = (to.rank, place.offset);
        let is_done = match &mut access {
            _ if place.shape.is_some() || !self.epochs.is_passive() => false,
            Access::Put(data) => {
                data.as_slice().is_some_and(|data| self.raw.put_singly(start, &data[..to.bytes]))
            }
            Access::Get(sink) => {
                sink.slice_mut(0..to.bytes).is_some_and(|into| self.raw.get_singly(start, into))
            }
            Access::Update(..) => false,
        };
        if is_done {
            return Ok(None);
        }
        Ok(self.raw.access((to.rank, &place), access, until, Location::caller())?.map(Ticket))
    }

    /// `data` has `to.bytes`. A ticket comes only for [`Until::Collected`], and only if needed.
    #[track_caller]
    #[inline(always)]
    pub fn put(&self, to: &Target, data: &Memory, until: Until) -> Result<Option<Ticket>> {
        let offset = self.admit(to)?;
        if let (Some(span), Some(_)) = (self.mapped(to, offset), data.start()) {
            span.write(data.source().as_slice().expect("it is contiguous"));
            return Ok(None);
        }
        self.access((to, offset), Access::Put(data.source()), until)
    }

    /// `into` has at least `to.bytes`.
    #[track_caller]
    #[inline(always)]
    pub fn get(&self, to: &Target, into: &Memory, until: Until) -> Result<Option<Ticket>> {
        let offset = self.admit(to)?;
        if let (Some(span), Some(_)) = (self.mapped(to, offset), into.start()) {
            span.read(into.sink().slice_mut(0..to.bytes).expect("it is contiguous"));
            return Ok(None);
        }
        self.access((to, offset), Access::Get(into.sink()), until)
    }

    /// `operands` has `to.bytes` unless the change needs none, and `old` at least as many.
    #[track_caller]
    #[inline(always)]
    pub fn update(
        &self,
        to: &Target,
        (change, operands): (Change, &Memory),
        old: Option<&Memory>,
        until: Until,
    ) -> Result<Option<Ticket>> {
        let offset = self.admit(to)?;
        let mut values = [0; SHORT_BYTES_MAX];
        if let (Some(operands), None) = (operands.source().as_slice(), &to.layout)
            && self.try_update((to, offset), change, operands, &mut values)
        {
            // Only now, since `old` may be the operands' memory.
            old.inspect(|old| store(old, &values[..to.bytes]));
            return Ok(None);
        }
        let access = Access::Update(change, operands.source(), old.map(Memory::sink));
        self.access((to, offset), access, until)
    }

    /// An update of one word in place, if an epoch plainly admits it. `operand` and `old` have its
    /// length, and may be the same. Returns whether it was made.
    #[inline(always)]
    pub fn try_fetch(
        &self,
        (rank, displacement): (usize, usize),
        change: Change,
        [operand, old]: [Run; 2],
    ) -> bool {
        if !self.epochs.targets.is_ready(rank) {
            return false;
        }
        let place = (rank, displacement.saturating_mul(self.raw.members[rank].unit));
        match old.bytes {
            8 => self.fetch_word::<8>(place, change, [operand, old]),
            4 => self.fetch_word::<4>(place, change, [operand, old]),
            _ => false,
        }
    }

    #[inline(always)]
    fn fetch_word<const BYTES: usize>(
        &self,
        place: (usize, usize),
        change: Change,
        [operand, old]: [Run; 2],
    ) -> bool {
        let (mut given, mut before) = ([0; BYTES], [0; BYTES]);
        given.copy_from_slice(operand.outgoing().as_slice().expect("it is contiguous"));
        let is_made = self.raw.try_update(place, change, &given, &mut before);
        if is_made {
            old.incoming().slice_mut(0..BYTES).expect("it is contiguous").copy_from_slice(&before);
        }
        is_made
    }

    /// The three buffers are contiguous and have `to.bytes`, which is one number. `old` may be one of the
    /// others.
    #[track_caller]
    pub fn compare_and_swap(&self, to: &Target, [new, expected, old]: [&Memory; 3]) -> Result<()> {
        let (offset, change) = (self.admit(to)?, Change::swap(to.bytes));
        let operands = &mut [0; 2 * SHORT_BYTES_MAX][..2 * to.bytes];
        new.pack_into(&mut operands[..to.bytes]);
        expected.pack_into(&mut operands[to.bytes..]);
        let mut values = [0; SHORT_BYTES_MAX];
        if self.try_update((to, offset), change, operands, &mut values) {
            store(old, &values[..to.bytes]);
            return Ok(());
        }
        let place = Place { offset, bytes: to.bytes, shape: None };
        self.raw.fetch_by_flush(
            (to.rank, &place),
            (change, operands),
            old.sink(),
            Location::caller(),
        )
    }

    /// An update in place of a few bytes, whose earlier values go to the start of `old`.
    #[inline(always)]
    fn try_update(
        &self,
        (to, offset): (&Target, usize),
        change: Change,
        operands: &[u8],
        old: &mut [u8; SHORT_BYTES_MAX],
    ) -> bool {
        let place = (to.rank, offset);
        // The commonest lengths are constants, which makes their copies single moves.
        match to.bytes {
            8 => self.raw.try_update(place, change, operands, &mut old[..8]),
            4 => self.raw.try_update(place, change, operands, &mut old[..4]),
            ..=SHORT_BYTES_MAX => {
                self.raw.try_update(place, change, operands, &mut old[..to.bytes])
            }
            _ => false,
        }
    }
}

/// Writes `values` to the start of `memory`.
#[inline(always)]
fn store(memory: &Memory, values: &[u8]) {
    let mut sink = memory.sink();
    match sink.slice_mut(0..values.len()) {
        Some(row) => copy_bytes(row, values),
        None => sink.unpack(0, values),
    }
}
