//! A C program's buffers.
//!
//! Rule: whoever makes a [`Memory`] or a [`Run`] promises what MPI asks of its caller. The bytes stay valid
//! until every operation that was given them is done, and meanwhile nobody writes those that are
//! sent, or uses those that are received into.
#![allow(unsafe_code)]

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use crate::data::{Element, ElementType, Region, RegionMut, Shape, Transfer};

/// The element type that a message announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub(crate) ElementType);

impl Label {
    /// Matches every type.
    pub const BYTES: Self = Self(ElementType::BYTES);

    /// The 80-bit floats that are `long double` on x86-64.
    pub const X87: Self = Self(ElementType::X87);
    /// IEEE's 128-bit floats, which are `long double` on aarch64.
    pub const QUAD: Self = Self(ElementType::QUAD);
    /// Mixed values with some of [`X87`](Self::X87).
    pub const WITH_X87: Self = Self(ElementType::WITH_X87);
    /// Mixed values with some of [`QUAD`](Self::QUAD).
    pub const WITH_QUAD: Self = Self(ElementType::WITH_QUAD);

    /// The label of a Rust buffer of `T`.
    pub fn of<T: Element>() -> Self {
        Self(ElementType::of::<T>())
    }
}

/// Where a buffer's bytes lie, relative to its address: a [`Shape`] that messages share.
#[derive(Clone, Debug)]
pub struct Layout(pub Arc<Shape>);

impl From<Shape> for Layout {
    fn from(shape: Shape) -> Self {
        Self(Arc::new(shape))
    }
}

/// What a message leaves from or arrives in: a [`Memory`] or a [`Run`].
pub trait Data {
    /// For sending.
    fn outgoing(&self) -> Region<'static>;
    /// For receiving.
    fn incoming(&self) -> RegionMut<'static>;
}

/// A contiguous [`Memory`]. It has nothing to drop, so it can live in registers.
#[derive(Clone, Copy)]
pub struct Run {
    /// Not null.
    start: *mut u8,
    pub(crate) bytes: usize,
    pub(crate) label: Label,
}

impl Run {
    /// `bytes` in a row.
    ///
    /// # Safety
    /// The module's rule, for those bytes.
    #[inline]
    pub unsafe fn new(start: *mut u8, bytes: usize, label: Label) -> Self {
        Self { start: if bytes == 0 { std::ptr::dangling_mut() } else { start }, bytes, label }
    }

    /// The input and output of one blocking call, unless they overlap.
    #[inline(always)]
    pub(crate) fn slices<'call>(
        input: Option<Self>,
        output: Self,
    ) -> Option<(Option<&'call [u8]>, &'call mut [u8])> {
        let end = |run: Self| run.start.wrapping_add(run.bytes);
        if input.is_some_and(|input| input.start < end(output) && output.start < end(input)) {
            return None;
        }
        // SAFETY: the rule, and they are apart.
        unsafe {
            let input = input.map(|input| std::slice::from_raw_parts(input.start, input.bytes));
            Some((input, std::slice::from_raw_parts_mut(output.start, output.bytes)))
        }
    }
}

impl Data for Run {
    #[inline]
    fn outgoing(&self) -> Region<'static> {
        // SAFETY: the rule.
        let bytes = unsafe { std::slice::from_raw_parts(self.start, self.bytes) };
        Region::of(bytes).labelled(self.label.0)
    }

    #[inline]
    fn incoming(&self) -> RegionMut<'static> {
        // SAFETY: the rule.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) };
        RegionMut::of(bytes).labelled(self.label.0)
    }
}

impl Data for Memory {
    #[inline]
    fn outgoing(&self) -> Region<'static> {
        self.source()
    }

    #[inline]
    fn incoming(&self) -> RegionMut<'static> {
        self.sink()
    }
}

impl From<Run> for Memory {
    #[inline]
    fn from(Run { start, bytes, label }: Run) -> Self {
        Self { base: start, bytes, scatter: None, label }
    }
}

/// Opens foreign memory for one operation, which writes it if the argument is true. Dropping the
/// transfer must finish it, and must not let a failure pass that nobody has been told of.
pub type Opener = Box<dyn Fn(bool) -> Box<dyn Transfer> + Send + Sync>;

#[derive(Clone)]
enum Scatter {
    Shape(Arc<Shape>),
    Foreign(Arc<Opener>),
}

/// A buffer that no borrow protects.
#[derive(Clone)]
pub struct Memory {
    base: *mut u8,
    bytes: usize,
    /// `None`: `bytes` in a row from `base`, which is not null.
    scatter: Option<Scatter>,
    label: Label,
}

// SAFETY: the rule does not depend on the thread.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    /// No bytes.
    pub const EMPTY: Self =
        Self { base: std::ptr::dangling_mut(), bytes: 0, scatter: None, label: Label::BYTES };

    /// `bytes` in a row.
    ///
    /// # Safety
    /// The module's rule, for those bytes.
    #[inline]
    pub unsafe fn contiguous(start: *mut u8, bytes: usize, label: Label) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Run::new(start, bytes, label) }.into()
    }

    /// The bytes that `layout` picks around `base`.
    ///
    /// # Safety
    /// The module's rule, for those bytes.
    #[inline(always)]
    pub unsafe fn laid_out(base: *mut u8, Layout(shape): Layout, label: Label) -> Self {
        if !shape.is_contiguous() {
            return Self {
                base,
                bytes: shape.bytes(),
                scatter: Some(Scatter::Shape(shape)),
                label,
            };
        }
        // SAFETY: the caller's promise.
        unsafe { Self::contiguous(base.wrapping_offset(shape.span().start), shape.bytes(), label) }
    }

    /// So many `bytes` of a device's, and at least one.
    pub fn foreign(open: Opener, bytes: usize, label: Label) -> Self {
        Self { bytes, scatter: Some(Scatter::Foreign(Arc::new(open))), label, ..Self::EMPTY }
    }

    /// The length of the packed form.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Copies the packed form to `packed`, which has its length.
    pub fn pack_into(&self, packed: &mut [u8]) {
        assert_eq!(packed.len(), self.bytes);
        self.source().pack_into(0, packed);
    }

    /// Overwrites the start of the packed form with that of `from`, as much as both have. The two
    /// must share no byte.
    pub fn copy_from(&self, from: &Self) {
        self.sink().copy_from(&from.source());
    }

    /// The packed form.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut packed = Vec::new();
        self.source().pack(0..self.bytes, &mut packed);
        packed
    }

    /// Overwrites the start of the packed form with `packed`.
    pub fn unpack(&self, packed: &[u8]) {
        self.sink().unpack(0, packed);
    }

    /// Visits the addresses of its bytes, unless they are a device's.
    pub fn for_each_run(&self, mut visit: impl FnMut(Range<usize>)) {
        let mut visit = |offset: isize, bytes: usize| {
            let start = self.base.addr().wrapping_add_signed(offset);
            visit(start..start + bytes);
        };
        match &self.scatter {
            _ if self.bytes == 0 => {}
            None => visit(0, self.bytes),
            Some(Scatter::Shape(shape)) => shape.for_each_run(0..self.bytes, visit),
            Some(Scatter::Foreign(_)) => {}
        }
    }

    /// Feeds the packed form to `hasher`, unless it is a device's.
    pub fn hash_contents(&self, hasher: &mut impl Hasher) {
        const PIECE_BYTES: usize = 64 << 10;
        if matches!(self.scatter, Some(Scatter::Foreign(_))) {
            return;
        }
        let (source, mut piece) = (self.source(), Vec::new());
        for start in (0..self.bytes).step_by(PIECE_BYTES) {
            piece.clear();
            source.pack(start..self.bytes.min(start + PIECE_BYTES), &mut piece);
            hasher.write(&piece);
        }
    }

    #[inline]
    pub(crate) fn label(&self) -> Label {
        self.label
    }

    /// Its first byte, if it is contiguous.
    #[inline]
    pub(crate) fn start(&self) -> Option<*mut u8> {
        self.scatter.is_none().then_some(self.base)
    }

    #[inline(always)]
    pub(crate) fn source(&self) -> Region<'static> {
        // SAFETY: the rule.
        let region = unsafe {
            match &self.scatter {
                None => Region::of(std::slice::from_raw_parts(self.base, self.bytes)),
                Some(Scatter::Shape(shape)) => Region::from_raw(self.base, shape),
                Some(Scatter::Foreign(open)) => Region::foreign::<u8>(open(false), self.bytes),
            }
        };
        region.labelled(self.label.0)
    }

    #[inline(always)]
    pub(crate) fn sink(&self) -> RegionMut<'static> {
        // SAFETY: the rule.
        let region = unsafe {
            match &self.scatter {
                None => RegionMut::of(std::slice::from_raw_parts_mut(self.base, self.bytes)),
                Some(Scatter::Shape(shape)) => RegionMut::from_raw(self.base, shape),
                Some(Scatter::Foreign(open)) => RegionMut::foreign::<u8>(open(true), self.bytes),
            }
        };
        region.labelled(self.label.0)
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { base, bytes, label, .. } = self;
        write!(f, "{bytes} bytes of {label:?} at {base:?}")
    }
}
