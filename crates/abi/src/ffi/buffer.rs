//! Buffers, which a count and a datatype turn into the core's [`Memory`].

use std::ops::Range;

use rmpi::abi_support::{Label, Layout, Memory, Run, Shape};

use crate::object::datatype::too_large;
use crate::prelude::*;

/// A `void *` to data.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Buffer(*mut u8);

/// A `const void *` to data.
pub type SendBuffer = Buffer;

impl Buffer {
    #[inline]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == abi::IN_PLACE
    }

    /// Whether it is neither null nor `MPI_IN_PLACE`.
    #[inline(always)]
    fn is_address(self) -> bool {
        !self.0.is_null() && !self.is_in_place()
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }

    /// As the place of one `T`.
    pub fn value<T>(self) -> InOut<T> {
        super::pointer::Out(std::ptr::NonNull::new(self.0.cast()))
    }

    pub fn is_on_device(self) -> bool {
        cuda::home_of(self.0.addr()).is_some()
    }

    /// For handing back to the program.
    pub fn exposed(self) -> Address {
        Address(self.0.expose_provenance())
    }

    /// `count` elements of `datatype`. No elements need no datatype.
    #[inline(always)]
    pub fn memory(self, count: Count, datatype: Datatype) -> Result<Memory> {
        match datatype.find() {
            Some(datatype) => self.memory_at(0, count, datatype),
            None if count == 0 && datatype.is_null() => Ok(Memory::EMPTY),
            None => Err(datatype.invalid_handle()),
        }
    }

    /// The same for a message to or from `rank`. That of the null peer needs no buffer.
    #[inline]
    pub fn message(self, count: Count, datatype: Datatype, rank: i32) -> Result<Memory> {
        self.memory(if rank == PROC_NULL { count.min(0) } else { count }, datatype)
    }

    /// `count` elements of `datatype`, from `offset` bytes on.
    #[inline(always)]
    pub fn memory_at(self, offset: Aint, count: Count, datatype: &Type) -> Result<Memory> {
        if let Some(run) = self.plain_at(offset, count, datatype) {
            return Ok(run.into());
        }
        // It is put together here: one that a call returned would have to go through the stack.
        let Some(layout) = self.layout_at(offset, count, datatype)? else {
            return Ok(Memory::EMPTY);
        };
        let origin = self.0.addr().wrapping_add_signed(offset as isize);
        let Range { start, end } = layout.0.span();
        match [start, end - 1].map(|by| cuda::home_of(origin.wrapping_add_signed(by))) {
            [None, None] => {}
            [Some(home), Some(same)] if home == same => {
                return cuda::memory(home, origin, layout, datatype.label());
            }
            _ => {
                return fail!(
                    ERR_BUFFER,
                    "only a part of the buffer is in one CUDA device's memory"
                );
            }
        }
        let base = std::ptr::with_exposed_provenance_mut::<u8>(self.0.expose_provenance());
        // SAFETY: rule 1.
        Ok(unsafe {
            Memory::laid_out(base.wrapping_offset(offset as isize), layout, datatype.label())
        })
    }

    /// `count` elements of `datatype`, if they plainly lie in one run of the host's memory.
    #[inline]
    pub fn plain(self, count: Count, datatype: &Type) -> Option<Run> {
        self.plain_at(0, count, datatype)
    }

    #[inline(always)]
    fn plain_at(self, offset: Aint, count: Count, datatype: &Type) -> Option<Run> {
        // A count below 2^31 cannot overflow with a type that has `dense_bytes`.
        if !(0..1 << 31).contains(&count) || (!self.is_address() && count > 0) {
            return None;
        }
        let (start, each) = (self.0.wrapping_offset(offset as isize), datatype.dense_bytes()?);
        if cuda::home_of(start.addr()).is_some() {
            return None;
        }
        // SAFETY: rule 1.
        Some(unsafe { Run::new(start, each * count as usize, datatype.label()) })
    }

    /// `None` if there are no bytes.
    #[inline(never)]
    fn layout_at(self, offset: Aint, count: Count, datatype: &Type) -> Result<Option<Layout>> {
        if datatype.bytes_of(count)? == 0 {
            return Ok(None);
        }
        if self.is_in_place() {
            return fail!(ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
        }
        // With `MPI_BOTTOM` the datatype holds addresses, and none of those is zero.
        if self.0.is_null() && offset.wrapping_add(datatype.map.data().start) == 0 {
            return fail!(ERR_BUFFER, "the buffer is null, but the count is {count}");
        }
        datatype.layout(count).map(Some)
    }

    /// `length` bytes from `offset` on, for the length of the call.
    pub fn with_bytes<R>(
        self,
        offset: usize,
        length: usize,
        work: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R> {
        match (length, self.is_address()) {
            (0, _) => Ok(work(&mut [])),
            (_, true) if let Some(home) = cuda::home_of(self.0.addr()) => {
                let run = Shape::run(offset as isize, length).ok_or_else(too_large)?;
                let memory = cuda::memory(home, self.0.addr(), run.into(), Label::BYTES)?;
                let before = memory.to_vec();
                let mut bytes = before.clone();
                let result = work(&mut bytes);
                if bytes != before {
                    memory.unpack(&bytes);
                }
                Ok(result)
            }
            (_, true) => {
                // SAFETY: rule 1.
                Ok(work(unsafe { std::slice::from_raw_parts_mut(self.0.add(offset), length) }))
            }
            (_, false) => fail!(ERR_BUFFER, "the buffer is null"),
        }
    }
}

impl Address {
    /// The memory that a program gives to a window.
    pub fn memory(self, bytes: usize) -> Result<Memory> {
        if self.0 == 0 && bytes > 0 {
            return fail!(ERR_BASE, "the base is null, but the size is {bytes}");
        }
        if bytes > 0 && cuda::home_of(self.0).is_some() {
            return fail!(ERR_BASE, "a window cannot lie in a CUDA device's memory");
        }
        // SAFETY: rule 1.
        Ok(unsafe { Memory::contiguous(self.pointer().cast(), bytes, Label::BYTES) })
    }
}

/// Zeroed room for elements of a datatype in their own layout, as a user's operator expects them.
pub struct Unpacked {
    memory: Memory,
    base: *mut u8,
    _room: Vec<u128>,
}

impl Unpacked {
    /// The elements whose packed form is `packed`.
    pub fn new(datatype: &Type, count: Count, packed: &[u8]) -> Result<Self> {
        // Whole extents too, since an operator may well copy whole structs.
        let all = datatype.map.repeated(count, datatype.map.extent())?;
        let reach = [all.data().start, all.data().end, all.bounds.start, all.bounds.end];
        let [low, high] = [i64::min, i64::max].map(|pick| reach.into_iter().fold(reach[0], pick));
        let low = low - low.rem_euclid(size_of::<u128>() as i64);
        let mut room = vec![0_u128; (high - low) as usize / size_of::<u128>() + 1];
        let base = room.as_mut_ptr().cast::<u8>().wrapping_offset(-low as isize);
        // SAFETY: every element lies within `room`, which lives as long as the memory is used.
        let memory = unsafe { Memory::laid_out(base, datatype.layout(count)?, Label::BYTES) };
        memory.unpack(packed);
        Ok(Self { memory, base, _room: room })
    }

    pub fn pack_into(&self, packed: &mut [u8]) {
        self.memory.pack_into(packed);
    }

    pub fn buffer(&self) -> Buffer {
        Buffer(self.base)
    }
}

impl UserOperator {
    /// `accumulator = left ∘ accumulator` on packed elements of `datatype`.
    pub fn apply_packed(&self, datatype: &Object<Type>, left: &[u8], accumulator: &mut [u8]) {
        let count = (left.len() / datatype.map.bytes as usize) as i64;
        let is_aligned =
            |bytes: &[u8]| bytes.as_ptr().addr().is_multiple_of(datatype.map.alignment);
        if datatype.dense_bytes().is_some() && is_aligned(left) && is_aligned(accumulator) {
            let (left, accumulator) = (left.as_ptr().cast_mut(), accumulator.as_mut_ptr());
            return self.apply(Buffer(left), Buffer(accumulator), count, datatype);
        }
        let [left, result] = [left, accumulator].map(|packed| {
            Unpacked::new(datatype, count, packed).expect("the call's buffers held as many")
        });
        self.apply(left.buffer(), result.buffer(), count, datatype);
        result.pack_into(accumulator);
    }

    /// `accumulator = left ∘ accumulator` on `count` elements in their own layout.
    pub fn apply(&self, left: Buffer, accumulator: Buffer, count: Count, datatype: &Object<Type>) {
        // So that every length fits the `int` of the plain form.
        for first in (0..count).step_by(i32::MAX as usize) {
            let offset = (first * datatype.map.extent()) as isize;
            let at = |buffer: Buffer| Buffer(buffer.0.wrapping_offset(offset));
            let length = (count - first).min(i32::MAX.into());
            (self.0)(at(left), at(accumulator), length, datatype.handle());
        }
    }
}
