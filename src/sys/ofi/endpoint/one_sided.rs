//! Writes, reads and atomics on a peer's registered memory.

use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use super::{Address, Endpoint, Registration, Work};
use crate::sys::ofi::buffer::Buffer;
use crate::sys::ofi::types::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum AtomicOp {
    Min = FI_MIN,
    Max = FI_MAX,
    Sum = FI_SUM,
    Product = FI_PROD,
    LogicalOr = FI_LOR,
    LogicalAnd = FI_LAND,
    LogicalXor = FI_LXOR,
    BitwiseOr = FI_BOR,
    BitwiseAnd = FI_BAND,
    BitwiseXor = FI_BXOR,
    Read = FI_ATOMIC_READ,
    Write = FI_ATOMIC_WRITE,
    /// Of one number. Its operands are the new value and then the expected one.
    Swap = FI_CSWAP,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub(crate) enum Number {
    I8 = FI_INT8,
    U8 = FI_UINT8,
    I16 = FI_INT16,
    U16 = FI_UINT16,
    I32 = FI_INT32,
    U32 = FI_UINT32,
    I64 = FI_INT64,
    U64 = FI_UINT64,
    F32 = FI_FLOAT,
    F64 = FI_DOUBLE,
}

impl Number {
    pub(crate) const UNSIGNED: [Self; 4] = [Self::U8, Self::U16, Self::U32, Self::U64];

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Atomic {
    pub(crate) op: AtomicOp,
    pub(crate) number: Number,
    /// The earlier values come back. A read and a swap must ask for them.
    pub(crate) fetches: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    /// A write whose bytes arrive before any packet that is sent after its completion.
    Stream,
    /// A write whose bytes have arrived at its completion, if the endpoint
    /// [confirms that](Endpoint::confirms_delivery).
    Write,
    Read,
    Atomic(Atomic),
}

impl Motion {
    /// Whether this rank's memory has the data or the operands.
    pub(crate) fn gives(self) -> bool {
        self != Self::Read
    }

    /// Where in its bounce buffer the answer lies, if it has one.
    pub(crate) fn answer_in(self, buffer: &Buffer) -> Option<&[u8]> {
        match self {
            Self::Read => Some(buffer),
            Self::Atomic(Atomic { fetches: true, .. }) => {
                Some(&buffer[operand_room(buffer.len())..])
            }
            _ => None,
        }
    }
}

/// Operands fill at most half of a buffer, and the earlier values come to the rest.
fn operand_room(buffer_bytes: usize) -> usize {
    buffer_bytes / 16 * 8
}

/// A part of one of the caller's transfers.
pub(crate) struct Chunk {
    pub(crate) transfer: u64,
    pub(crate) range: Range<usize>,
}

/// This rank's side of a chunk.
pub(crate) enum Local<'a> {
    /// With what [`Endpoint::register_local`] gave for it.
    InPlace(*mut u8, Option<&'a Registration>),
    /// The front of the last buffer, which is taken if the provider has room.
    Staged(&'a mut Vec<Buffer>),
}

impl Endpoint {
    /// If not, a read that follows a write does.
    pub(crate) fn confirms_delivery(&self) -> bool {
        self.terms.confirms_delivery
    }

    /// How long a chunk may be. Zero for an atomic that the provider lacks.
    pub(crate) fn chunk_bytes_max(&mut self, motion: Motion, is_staged: bool) -> usize {
        let Atomic { op, number, fetches } = match motion {
            Motion::Atomic(atomic) if self.terms.has_atomics => atomic,
            Motion::Atomic(_) => return 0,
            _ if is_staged => return self.sizes.buffer_bytes,
            _ => return self.terms.message_bytes_max,
        };
        let (endpoint, mut count) = (self.endpoint().get(), 0);
        // SAFETY: rule 1; an endpoint that has atomics has their table.
        let outcome = unsafe {
            let calls = (*endpoint).atomic;
            let is_valid = match (op, fetches) {
                (AtomicOp::Swap, _) => (*calls).compwritevalid,
                (_, true) => (*calls).readwritevalid,
                (_, false) => (*calls).writevalid,
            };
            is_valid(endpoint, number as c_int, op as c_int, &mut count)
        };
        let count = match op {
            _ if outcome != 0 || count == 0 => 0,
            AtomicOp::Swap => 2,
            _ => count.min(operand_room(self.sizes.buffer_bytes) / number.bytes()),
        };
        count * number.bytes()
    }

    /// Starts `motion` at an address under a key of a peer's. Returns whether the provider had room.
    ///
    /// # Safety
    /// Rule 3. The chunk is no longer than [`chunk_bytes_max`](Self::chunk_bytes_max), and an atomic
    /// is staged.
    pub(crate) unsafe fn post_chunk(
        &mut self,
        to: (Address, u64, u64),
        motion: Motion,
        local: Local<'_>,
        chunk: Chunk,
    ) -> io::Result<bool> {
        let (start, descriptor) = match &local {
            Local::InPlace(start, registration) => {
                (*start, registration.map_or(null_mut(), |it| self.descriptor_of(it)))
            }
            Local::Staged(buffers) => match buffers.last() {
                Some(buffer) => (buffer.start(), self.pool_descriptor),
                None => return Ok(false),
            },
        };
        let is_ordered = motion == Motion::Stream && self.terms.sends_follow_writes;
        let (answer, bytes) = (operand_room(self.sizes.buffer_bytes), chunk.range.len());
        let entry = self.post("a one-sided operation", |endpoint, context| {
            let posting = Posting { endpoint, context, to, start, bytes, descriptor };
            // SAFETY: the caller's promise; a buffer moves into the context's entry.
            unsafe {
                match motion {
                    Motion::Atomic(atomic) => posting.apply(atomic, start.add(answer)),
                    Motion::Read => posting.copy((*(*endpoint).rma).readmsg, 0),
                    _ if is_ordered => posting.copy((*(*endpoint).rma).writemsg, 0),
                    _ => posting.copy((*(*endpoint).rma).writemsg, FI_DELIVERY_COMPLETE),
                }
            }
        })?;
        let Some(entry) = entry else { return Ok(false) };
        let buffer = if let Local::Staged(buffers) = local { buffers.pop() } else { None };
        *entry = Some(Work::Chunk(chunk, buffer));
        Ok(true)
    }
}

/// Without `FI_ASYNC_IOV` the lists that are made of this need not outlast the call.
struct Posting {
    endpoint: *mut Ep,
    context: Opaque,
    to: (Address, u64, u64),
    start: *mut u8,
    bytes: usize,
    descriptor: Opaque,
}

impl Posting {
    /// # Safety
    /// As for [`Endpoint::post_chunk`].
    unsafe fn copy(
        mut self,
        call: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
        flags: u64,
    ) -> isize {
        let (Address(peer), address, key) = self.to;
        let message = RmaMessage {
            msg_iov: &libc::iovec { iov_base: self.start.cast(), iov_len: self.bytes },
            desc: &mut self.descriptor,
            iov_count: 1,
            addr: peer,
            rma_iov: &RmaIov { addr: address, len: self.bytes, key },
            rma_iov_count: 1,
            context: self.context,
            data: 0,
        };
        // SAFETY: the caller's promise.
        unsafe { call(self.endpoint, &message, FI_COMPLETION | flags) }
    }

    /// # Safety
    /// Likewise, and `answer` lies in the same buffer.
    unsafe fn apply(mut self, Atomic { op, number, fetches }: Atomic, answer: *mut u8) -> isize {
        let (Address(peer), address, key) = self.to;
        let count = if op == AtomicOp::Swap { 1 } else { self.bytes / number.bytes() };
        let (endpoint, descriptor) = (self.endpoint, &raw mut self.descriptor);
        let message = AtomicMessage {
            msg_iov: &Ioc { addr: self.start, count },
            desc: descriptor,
            iov_count: 1,
            addr: peer,
            rma_iov: &RmaIoc { addr: address, count, key },
            rma_iov_count: 1,
            datatype: number as c_int,
            op: op as c_int,
            context: self.context,
            data: 0,
        };
        let expected = Ioc { addr: self.start.wrapping_add(number.bytes()), count };
        let (old, flags) = (&mut Ioc { addr: answer, count }, FI_COMPLETION | FI_DELIVERY_COMPLETE);
        // SAFETY: the caller's promise.
        unsafe {
            let calls = (*endpoint).atomic;
            match (op, fetches) {
                (AtomicOp::Swap, _) => ((*calls).compwritemsg)(
                    endpoint, &message, &expected, descriptor, 1, old, descriptor, 1, flags,
                ),
                (_, true) => ((*calls).readwritemsg)(endpoint, &message, old, descriptor, 1, flags),
                (_, false) => ((*calls).writemsg)(endpoint, &message, flags),
            }
        }
    }
}
