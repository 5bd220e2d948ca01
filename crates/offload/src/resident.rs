//! Data that stays on a target.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;
use rmpi::offload_support::OnHeap;
use rmpi::{Element, Error, Result};

use crate::Signal;
use crate::memory::Device;
use crate::meter::Label;
use crate::queue::{Span, Turn};
use crate::walk::Selection;

/// An element of a target's memory: a number, an array of them, or a struct that derives
/// [`bytemuck::Pod`]. A kernel may write any bytes, so `bool` and `char` are none.
pub trait Plain: Element + Pod {}

impl<T: Element + Pod> Plain for T {}

/// Elements that stay on a target between launches, and move only when they are told to.
/// [`Target::resident`](crate::Target::resident) makes them.
///
/// They are a [`Buffer`](rmpi::Buffer) for any send, receive or file, and so are their
/// [parts](Slice::part) and [views](Slice::view). Whatever uses them comes after what was queued on them
/// before. The methods are those of [`Slice`].
pub struct Resident<T>(Slice<T, [(); 0]>);

/// What [`Resident`] data and its parts dereference to, as a vector does to a slice.
// It has no size, so that a part cannot be swapped out of its borrow.
pub struct Slice<T, Tail: ?Sized = [()]> {
    pub(crate) span: Span,
    pub(crate) device: Arc<Device>,
    element: PhantomData<T>,
    _tail: Tail,
}

// SAFETY: the elements are on the target.
unsafe impl<T> OnHeap for Resident<T> {}

impl<T> Resident<T> {
    pub(crate) fn new(device: &Arc<Device>, span: Span) -> Self {
        Self(Slice { span, device: device.clone(), element: PhantomData, _tail: [] })
    }
}

impl<T> Deref for Resident<T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl<T> DerefMut for Resident<T> {
    fn deref_mut(&mut self) -> &mut Slice<T> {
        &mut self.0
    }
}

impl<T: Plain> Slice<T> {
    /// How many elements there are.
    pub fn len(&self) -> usize {
        self.span.bytes / size_of::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.span.bytes == 0
    }

    pub(crate) fn selection(&self) -> Selection {
        Selection::run(&self.device, self.span.clone())
    }

    /// Another handle on some of the elements.
    pub(crate) fn cut(&self, range: impl RangeBounds<usize>) -> Result<Resident<T>> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        if start > end || end > self.len() {
            return Err(
                self.refuse(format_args!("{start}..{end} is no part of {} elements", self.len()))
            );
        }
        Ok(Resident::new(
            &self.device,
            self.span.cut(start * size_of::<T>(), (end - start) * size_of::<T>()),
        ))
    }

    pub(crate) fn refuse(&self, cause: fmt::Arguments<'_>) -> Error {
        Error::Argument(self.device.blame(cause))
    }

    pub(crate) fn check_length(&self, other: usize) -> Result<()> {
        match self.len() {
            length if length == other => Ok(()),
            length => {
                Err(self.refuse(format_args!("{length} resident elements do not match {other}")))
            }
        }
    }

    /// Overwrites the elements with as many `values`, and waits for that.
    #[track_caller]
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        self.check_length(values.len())?;
        self.device.upload(bytemuck::cast_slice(values), &self.span, Label::here("write"))
    }

    /// Copies the elements to as many `values`, and waits for that.
    #[track_caller]
    pub fn read(&self, values: &mut [T]) -> Result<()> {
        self.check_length(values.len())?;
        self.device.download(&self.span, bytemuck::cast_slice_mut(values), Label::here("read"))
    }

    /// [`read`](Self::read)s them into a new vector.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let no_room =
            |()| self.device.error(format_args!("no host memory for {} bytes", self.span.bytes));
        let mut values = bytemuck::try_zeroed_vec(self.len()).map_err(no_room)?;
        self.read(&mut values).map(|()| values)
    }

    /// Starts a [`write`](Self::write), from a copy of `values`.
    #[track_caller]
    pub fn start_write(&mut self, values: &[T]) -> Result<Signal<'static>> {
        self.check_length(values.len())?;
        let mut stage = self.device.stage_in_turn(self.span.bytes)?;
        stage.bytes()?.copy_from_slice(bytemuck::cast_slice(values));
        let mark = stage.upload(&self.span, Label::here("write"))?;
        self.device.progress();
        Ok(Signal::new(&self.device, mark))
    }

    /// Starts a [`read`](Self::read) of the elements as the work so far will leave them.
    #[track_caller]
    pub fn start_read<'a>(&self, values: &'a mut [T]) -> Result<Signal<'a>> {
        self.check_length(values.len())?;
        let mut signal = Signal::done(&self.device);
        signal.add_download(&self.span, bytemuck::cast_slice_mut(values), Label::here("read"))?;
        self.device.progress();
        Ok(signal)
    }

    /// Starts overwriting the elements with as many of the same target's.
    #[track_caller]
    pub fn start_copy_from(&mut self, other: &Self) -> Result<Signal<'static>> {
        self.check_length(other.len())?;
        self.check_apart(other)?;
        let mark = self.device.copy(&other.span, &self.span, Label::here("copy"))?;
        self.device.progress();
        Ok(Signal::new(&self.device, mark))
    }

    /// Fails unless `other` is another allocation of the same target's.
    pub(crate) fn check_apart(&self, other: &Self) -> Result<()> {
        if Arc::ptr_eq(&self.device, &other.device)
            && !Arc::ptr_eq(&self.span.block, &other.span.block)
        {
            return Ok(());
        }
        Err(self.refuse(format_args!("{other:?} must be other data of the same target")))
    }

    /// Brings the elements to pinned memory of the host's, runs `work` on them, and starts taking them
    /// back. That serves any call that takes a slice.
    #[track_caller]
    pub fn on_host<R>(&mut self, work: impl FnOnce(&mut [T]) -> Result<R>) -> Result<R> {
        let (label, mut stage) =
            (Label::here("on_host"), self.device.stage_in_turn(self.span.bytes)?);
        self.device.wait(&stage.download(&self.span, Turn::Following, label)?)?;
        let result = work(bytemuck::cast_slice_mut(stage.bytes()?))?;
        stage.upload(&self.span, label)?;
        self.device.progress();
        Ok(result)
    }
}

impl<T> fmt::Debug for Resident<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T> fmt::Debug for Slice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {}", self.span.bytes, self.device.traits().name)
    }
}
