//! Parts and views of resident data, and what makes all three buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, RangeBounds};

use rmpi::offload_support::{Lasting, Readable, Region, RegionMut, Writable, shape_of};
use rmpi::{Layout, Result};

use crate::message::{Incoming, Outgoing};
use crate::walk::Selection;
use crate::{Plain, Resident, Slice};

/// A range of resident data, which serves wherever the whole does.
#[derive(Debug)]
pub struct Part<'a, T>(Resident<T>, PhantomData<&'a Resident<T>>);

/// The same, to be written. It cannot be made to outlive its borrow:
///
/// ```compile_fail,E0277
/// fn escape(one: &mut rmpi_offload::Resident<u8>, other: &mut rmpi_offload::Resident<u8>) {
///     std::mem::swap(&mut *one.part_mut(..).unwrap(), &mut **other);
/// }
/// ```
#[derive(Debug)]
pub struct PartMut<'a, T>(Resident<T>, PhantomData<&'a mut Resident<T>>);

/// A [`Layout`] on resident data: a [`Buffer`](rmpi::Buffer), which one kernel packs.
pub struct View<'a, T>(Selection, PhantomData<&'a Resident<T>>);

/// The same, to be received into.
pub struct ViewMut<'a, T>(Selection, PhantomData<&'a mut Resident<T>>);

impl<T: Plain> Slice<T> {
    /// The elements in `range`, unless that reaches outside.
    pub fn part(&self, range: impl RangeBounds<usize>) -> Result<Part<'_, T>> {
        Ok(Part(self.cut(range)?, PhantomData))
    }

    /// The same, to be written.
    pub fn part_mut(&mut self, range: impl RangeBounds<usize>) -> Result<PartMut<'_, T>> {
        Ok(PartMut(self.cut(range)?, PhantomData))
    }

    /// The elements that `layout` picks, to send. It fails as [`Layout::view`] does.
    pub fn view(&self, layout: &Layout<T>) -> Result<View<'_, T>> {
        let shape = shape_of(layout, self.len(), false)?;
        Ok(View(Selection::shaped(&self.device, &self.span, 0, &shape)?, PhantomData))
    }

    /// The same, to receive into. It fails as [`Layout::view_mut`] does.
    pub fn view_mut(&mut self, layout: &Layout<T>) -> Result<ViewMut<'_, T>> {
        let shape = shape_of(layout, self.len(), true)?;
        Ok(ViewMut(Selection::shaped(&self.device, &self.span, 0, &shape)?, PhantomData))
    }
}

impl<T> Deref for Part<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl<T> Deref for PartMut<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl<T> DerefMut for PartMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        &mut self.0
    }
}

pub(crate) fn outgoing<T: Plain>(selection: Selection) -> Region<'static> {
    let bytes = selection.bytes;
    Region::foreign::<T>(Outgoing::open(selection), bytes)
}

pub(crate) fn incoming<T: Plain>(selection: Selection) -> RegionMut<'static> {
    let bytes = selection.bytes;
    RegionMut::foreign::<T>(Incoming::open(selection, false), bytes)
}

macro_rules! buffers {
    ($trait:ident, $method:ident, $self:ty, $region:ident, $open:ident: $($buffer:ty, |$it:ident| $selection:expr;)*) => {$(
        impl<T: Plain> $trait for $buffer {
            fn $method(self: $self) -> $region<'_> {
                let $it = &*self;
                $open::<T>($selection)
            }
        }
    )*};
}

buffers! { Readable, region, &Self, Region, outgoing:
    Resident<T>, |it| it.selection();
    Slice<T>, |it| it.selection();
    Part<'_, T>, |it| it.selection();
    PartMut<'_, T>, |it| it.selection();
    View<'_, T>, |it| it.0.clone();
    ViewMut<'_, T>, |it| it.0.clone();
}

buffers! { Writable, region_mut, &mut Self, RegionMut, incoming:
    Resident<T>, |it| it.selection();
    Slice<T>, |it| it.selection();
    PartMut<'_, T>, |it| it.selection();
    ViewMut<'_, T>, |it| it.0.clone();
}

macro_rules! typed {
    ($($buffer:ty),*) => {$(
        impl<T: Plain> rmpi::BufferOf<T> for $buffer {}
    )*};
}

typed!(Resident<T>, Slice<T>, Part<'_, T>, PartMut<'_, T>, View<'_, T>, ViewMut<'_, T>);

impl<T: Plain> Lasting for Resident<T> {}
impl<T: Plain> Lasting for PartMut<'_, T> {}
impl<T: Plain> Lasting for ViewMut<'_, T> {}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a view of {} bytes on {}", self.0.bytes, self.0.device.traits().name)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a view of {} bytes on {}", self.0.bytes, self.0.device.traits().name)
    }
}
