//! The memory behind a buffer, with its element type and without its Rust type. Data moves in and
//! out by position in the packed form, so a transfer can stop and resume anywhere.
//!
//! Rules:
//! 1. For `'a`, every run of the region is initialised and readable; for a [`RegionMut`] it is also
//!    writable, and nobody else uses it.
//! 2. Whoever writes to a [`RegionMut`] calls [`RegionMut::repair`] before its elements are used.
//!
//! A region of foreign memory has no runs. It is never contiguous, and its [`Transfer`] moves the data.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::bytes::BytesMut;
use super::copy::copy_bytes;
use super::datatype::{Datatype, Form, packed_bytes, try_blank_vec};
use super::element::{Element, ElementType};
use super::foreign::Transfer;
use super::shape::{Loop, Shape};
use super::{kernel, strides};
use crate::Result;

/// How a region that is not one run lies.
#[derive(Clone)]
enum Scatter {
    Shape(Arc<Shape>),
    /// Boxed twice, which keeps every region a word shorter.
    Foreign(Arc<Box<dyn Transfer>>),
}

#[derive(Clone)]
struct Runs {
    base: *mut u8,
    bytes: usize,
    /// `None`: `bytes` in a row from `base`.
    scatter: Option<Scatter>,
    element: ElementType,
}

// SAFETY: by rule 1 it stands for a borrow of elements, which are `Send + Sync`.
unsafe impl Send for Runs {}
// SAFETY: as above.
unsafe impl Sync for Runs {}

impl Runs {
    /// Of `count` values in a row.
    #[inline(always)]
    fn of<T: Datatype>(base: *mut T, count: usize) -> Self {
        let (base, element) = (base.cast(), ElementType::of::<T>());
        if T::FORM.is_dense {
            return Self { base, bytes: count * size_of::<T>(), scatter: None, element };
        }
        let row = Loop { count, stride: size_of::<T>() as isize };
        let shape = strides::shape_of(T::FORM, &[row], strides::Spacing::Together);
        Self::shaped(base, &shape.expect("a slice fits in memory"), element)
    }

    fn shaped(base: *mut u8, shape: &Arc<Shape>, element: ElementType) -> Self {
        let bytes = shape.bytes();
        match shape.is_contiguous() {
            true if bytes == 0 => {
                Self { base: std::ptr::dangling_mut(), bytes, scatter: None, element }
            }
            true => Self {
                base: base.wrapping_offset(shape.span().start),
                bytes,
                scatter: None,
                element,
            },
            false => Self { base, bytes, scatter: Some(Scatter::Shape(shape.clone())), element },
        }
    }

    fn foreign(transfer: Box<dyn Transfer>, bytes: usize, element: ElementType) -> Self {
        let scatter = (bytes > 0).then(|| Scatter::Foreign(Arc::new(transfer)));
        Self { base: std::ptr::dangling_mut(), bytes, scatter, element }
    }

    #[inline]
    fn transfer(&self) -> Option<&dyn Transfer> {
        if let Some(Scatter::Foreign(transfer)) = &self.scatter { Some(&***transfer) } else { None }
    }

    /// The start of `packed`, if the region is contiguous.
    #[inline]
    fn start_of(&self, packed: &Range<usize>) -> Option<*mut u8> {
        assert!(packed.start <= packed.end && packed.end <= self.bytes);
        self.scatter.is_none().then(|| self.base.wrapping_add(packed.start))
    }
}

const NO_SHAPE: &str = "a region that is not scattered is contiguous";
/// A copy between a foreign region and a scattered one passes through so much of the host's memory.
const DETOUR_BYTES_MAX: usize = 64 << 10;

/// Memory to send from.
#[derive(Clone)]
pub struct Region<'a> {
    runs: Runs,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Region<'a> {
    /// All of `values`.
    #[inline]
    pub fn of<T: Datatype>(values: &'a [T]) -> Self {
        Self { runs: Runs::of(values.as_ptr().cast_mut(), values.len()), borrow: PhantomData }
    }

    /// The part of `bytes` that `shape` picks, unless it reaches outside.
    #[cfg(test)]
    pub(crate) fn shaped(bytes: &'a [u8], shape: &Arc<Shape>) -> Option<Self> {
        // SAFETY: every run lies within `bytes`.
        shape.lies_within(bytes.len()).then(|| unsafe { Self::from_raw(bytes.as_ptr(), shape) })
    }

    /// # Safety
    /// Rule 1, for the runs of `shape` from `base`.
    pub(crate) unsafe fn from_raw<T: Datatype>(base: *const T, shape: &Arc<Shape>) -> Self {
        Self {
            runs: Runs::shaped(base.cast_mut().cast(), shape, ElementType::of::<T>()),
            borrow: PhantomData,
        }
    }

    /// The `bytes` of elements that `transfer` reads.
    pub fn foreign<T: Element>(transfer: Box<dyn Transfer>, bytes: usize) -> Self {
        Self { runs: Runs::foreign(transfer, bytes, ElementType::of::<T>()), borrow: PhantomData }
    }

    /// `None` for the host's own memory.
    #[inline]
    pub(crate) fn transfer(&self) -> Option<&dyn Transfer> {
        self.runs.transfer()
    }

    /// Fails if something could not be read from foreign memory.
    pub(crate) fn finish(&self) -> Result<()> {
        self.transfer().map_or(Ok(()), Transfer::finish)
    }

    /// The same bytes, announced as another type.
    #[inline]
    pub(crate) fn labelled(mut self, element: ElementType) -> Self {
        self.runs.element = element;
        self
    }

    /// # Safety
    /// The result must be dropped before the memory is written or freed.
    #[inline]
    pub(crate) unsafe fn unbind(self) -> Region<'static> {
        Region { runs: self.runs, borrow: PhantomData }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.runs.bytes
    }

    #[inline]
    pub(crate) fn element(&self) -> ElementType {
        self.runs.element
    }

    /// All of it, if it is contiguous.
    #[inline]
    pub(crate) fn as_slice(&self) -> Option<&[u8]> {
        // SAFETY: rule 1.
        self.runs
            .scatter
            .is_none()
            .then(|| unsafe { std::slice::from_raw_parts(self.runs.base, self.runs.bytes) })
    }

    /// Fills `into` with the packed form from `offset` on.
    #[inline]
    pub(crate) fn pack_into(&self, offset: usize, into: &mut [u8]) {
        match &self.runs.scatter {
            None => copy_bytes(into, &self.as_slice().expect(NO_SHAPE)[offset..][..into.len()]),
            // SAFETY: rule 1.
            Some(Scatter::Shape(shape)) => unsafe {
                kernel::pack(shape, self.runs.base, offset, into)
            },
            Some(Scatter::Foreign(transfer)) => transfer.read(offset, into),
        }
    }

    /// The same message, from `copy`.
    pub(crate) fn copy_into(self, copy: &mut Vec<u8>) -> Result<Region<'_>> {
        self.pack(0..self.bytes(), copy);
        self.finish().map(|()| Region::of(copy).labelled(self.element()))
    }

    /// Appends `packed` to `to`.
    pub(crate) fn pack(&self, packed: Range<usize>, to: &mut Vec<u8>) {
        if let Some(all) = self.as_slice() {
            return to.extend_from_slice(&all[packed]);
        }
        let start = to.len();
        to.resize(start + packed.len(), 0);
        self.pack_into(packed.start, &mut to[start..]);
    }
}

/// Memory to receive into.
pub struct RegionMut<'a> {
    runs: Runs,
    element_bytes: usize,
    /// `None` if any bytes are valid in it.
    checked: Option<&'static Form>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> RegionMut<'a> {
    /// All of `values`.
    #[inline]
    pub fn of<T: Datatype>(values: &'a mut [T]) -> Self {
        Self::holding::<T>(Runs::of(values.as_mut_ptr(), values.len()))
    }

    /// The part of `values` that `shape` picks, unless it reaches outside. It must pick whole values,
    /// without their padding.
    pub(crate) fn shaped<T: Datatype>(values: &'a mut [T], shape: &Arc<Shape>) -> Option<Self> {
        // SAFETY: every run lies within `values`.
        shape
            .lies_within(size_of_val(values))
            .then(|| unsafe { Self::from_raw(values.as_mut_ptr(), shape) })
    }

    /// # Safety
    /// Rule 1, for the runs of `shape` from `base`, which are whole values without their padding.
    pub(crate) unsafe fn from_raw<T: Datatype>(base: *mut T, shape: &Arc<Shape>) -> Self {
        Self::holding::<T>(Runs::shaped(base.cast(), shape, ElementType::of::<T>()))
    }

    /// The `bytes` of elements that `transfer` writes.
    pub fn foreign<T: Element + bytemuck::Pod>(transfer: Box<dyn Transfer>, bytes: usize) -> Self {
        let runs = Runs::foreign(transfer, bytes, ElementType::of::<T>());
        Self { checked: None, ..Self::holding::<T>(runs) }
    }

    /// `None` for the host's own memory.
    #[inline]
    pub(crate) fn transfer(&self) -> Option<&dyn Transfer> {
        self.runs.transfer()
    }

    /// Passes on what was written for foreign memory, and fails if that cannot be done.
    pub(crate) fn finish(&self) -> Result<()> {
        self.transfer().map_or(Ok(()), Transfer::finish)
    }

    #[inline]
    fn holding<T: Datatype>(runs: Runs) -> Self {
        let checked = T::traits().1.then_some(T::FORM);
        Self { runs, element_bytes: packed_bytes::<T>(), checked, borrow: PhantomData }
    }

    /// The same bytes, expecting another type.
    #[inline]
    pub(crate) fn labelled(mut self, element: ElementType) -> Self {
        self.runs.element = element;
        self
    }

    /// # Safety
    /// The result must be dropped before the memory is used or freed.
    #[inline]
    pub(crate) unsafe fn unbind(self) -> RegionMut<'static> {
        RegionMut {
            runs: self.runs,
            element_bytes: self.element_bytes,
            checked: self.checked,
            borrow: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.runs.bytes
    }

    #[inline]
    pub(crate) fn element(&self) -> ElementType {
        self.runs.element
    }

    #[inline]
    pub(crate) fn element_bytes(&self) -> usize {
        self.element_bytes
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.runs.scatter.is_none()
    }

    /// All of it, if it is contiguous and any bytes are valid in it.
    #[inline]
    pub(crate) fn as_plain_bytes(&mut self) -> Option<&mut [u8]> {
        if self.checked.is_some() { None } else { self.slice_mut(0..self.bytes()) }
    }

    /// Whether [`as_plain_bytes`](Self::as_plain_bytes) gives them.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.is_contiguous() && self.checked.is_none()
    }

    /// Whether [`as_bytes`](Self::as_bytes) gives them.
    #[inline]
    pub(crate) fn is_dense(&self) -> bool {
        self.is_contiguous() && self.checked.is_none_or(|form| form.is_dense)
    }

    /// All of it, under a guard that keeps rule 2.
    #[inline]
    pub(crate) fn as_bytes(&mut self) -> Option<BytesMut<'_>> {
        let (checked, element) = (self.checked, self.element());
        let bytes = self.is_dense().then(|| self.slice_mut(0..self.bytes()))??;
        // SAFETY: a region holds whole values.
        Some(unsafe { BytesMut::new(bytes, checked, element) })
    }

    /// Only its first `bytes`, which are whole elements.
    pub(crate) fn shortened(mut self, bytes: usize) -> Self {
        assert!(bytes <= self.bytes() && bytes.is_multiple_of(self.element_bytes));
        self.runs.bytes = bytes;
        self
    }

    /// What it holds now. It must be the host's memory.
    #[inline]
    pub(crate) fn contents(&self) -> Region<'_> {
        debug_assert!(self.transfer().is_none());
        Region { runs: self.runs.clone(), borrow: PhantomData }
    }

    /// `packed`, if the region is contiguous.
    #[inline]
    pub(crate) fn slice_mut(&mut self, packed: Range<usize>) -> Option<&mut [u8]> {
        // SAFETY: rules 1 and 2.
        self.runs
            .start_of(&packed)
            .map(|start| unsafe { std::slice::from_raw_parts_mut(start, packed.len()) })
    }

    /// Writes `from` at `position` of the packed form.
    #[inline]
    pub(crate) fn unpack(&mut self, position: usize, from: &[u8]) {
        match &self.runs.scatter {
            None => {
                copy_bytes(self.slice_mut(position..position + from.len()).expect(NO_SHAPE), from)
            }
            // SAFETY: rules 1 and 2.
            Some(Scatter::Shape(shape)) => unsafe {
                kernel::unpack(shape, self.runs.base, position, from)
            },
            Some(Scatter::Foreign(transfer)) => transfer.write(position, from),
        }
    }

    /// Overwrites the start of the packed form with that of `from`, as much as both have.
    pub(crate) fn copy_from(&mut self, from: &Region<'_>) {
        let bytes = from.bytes().min(self.bytes());
        match (&self.runs.scatter, &from.runs.scatter) {
            (_, None) => self.unpack(0, &from.as_slice().expect(NO_SHAPE)[..bytes]),
            (None, _) => from.pack_into(0, self.slice_mut(0..bytes).expect(NO_SHAPE)),
            // SAFETY: rules 1 and 2.
            (Some(Scatter::Shape(ours)), Some(Scatter::Shape(theirs))) => unsafe {
                kernel::copy(ours, self.runs.base, theirs, from.runs.base)
            },
            _ => self.copy_through_host(from, bytes),
        }
    }

    #[cold]
    fn copy_through_host(&mut self, from: &Region<'_>, bytes: usize) {
        let mut detour = vec![0; bytes.min(DETOUR_BYTES_MAX)];
        for start in (0..bytes).step_by(DETOUR_BYTES_MAX) {
            let piece = &mut detour[..DETOUR_BYTES_MAX.min(bytes - start)];
            from.pack_into(start, piece);
            self.unpack(start, piece);
        }
    }

    /// Blanks invalid elements among the first `bytes`, and returns whether there were none.
    #[inline]
    pub(crate) fn repair(&mut self, bytes: usize) -> bool {
        self.checked.is_none_or(|form| self.repair_values(form, bytes))
    }

    fn repair_values(&mut self, form: &Form, bytes: usize) -> bool {
        let (Runs { base, scatter, .. }, mut all_valid) = (&self.runs, true);
        let (each, lead) = (form.packed_bytes, form.first_offset() as isize);
        let bytes = bytes.next_multiple_of(each).min(self.bytes());
        // It takes the offset of a value's first packed byte.
        let mut repair = |offset: isize, count: usize, stride: isize| {
            // SAFETY: by rule 1, since the region holds whole values.
            all_valid &= unsafe { form.repair(base.wrapping_offset(offset - lead), count, stride) };
        };
        match scatter {
            Some(Scatter::Shape(shape)) if form.is_dense => {
                shape.for_each_run(0..bytes, |at, bytes| repair(at, bytes / each, each as isize))
            }
            Some(Scatter::Shape(shape)) => shape.for_each_start(bytes, each, repair),
            Some(Scatter::Foreign(_)) => unreachable!("any bytes are valid in foreign memory"),
            // A value with padding is alone here, since its runs cannot abut the next one's.
            None => repair(0, bytes / each, each as isize),
        }
        all_valid
    }
}

/// Memory that the engine allocates once it knows a message's length.
pub(crate) struct Allocated {
    /// Points into `vector`.
    region: RegionMut<'static>,
    vector: Box<dyn std::any::Any + Send>,
}

impl Allocated {
    /// A blank `Vec<T>` for a message of `bytes`, rounded down to whole elements.
    pub(crate) fn vec<T: Datatype>(bytes: usize) -> Option<Self> {
        let mut vector = try_blank_vec::<T>(bytes / packed_bytes::<T>())?;
        // SAFETY: a vector's elements stay in place when it moves, and only `into_vec` frees it of the region.
        let region = unsafe { RegionMut::of(&mut vector).unbind() };
        Some(Self { region, vector: Box::new(vector) })
    }

    pub(crate) fn region(&mut self) -> &mut RegionMut<'static> {
        &mut self.region
    }

    pub(crate) fn into_vec(self) -> Box<dyn std::any::Any + Send> {
        self.vector
    }
}
