//! Windows on the program's own vectors, which the engine keeps for as long as it serves them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::typed::Flavor;
use super::{OwnPart, Storage, Window};
use crate::engine::Wait;
use crate::engine::window::{Keeper, Span};
use crate::p2p::round::Kind;
use crate::{Comm, Element, Error, Result};

/// The memory of an attached vector, which no `Vec` claims while others write to it.
struct Attached<T> {
    span: Span,
    capacity: usize,
    element: PhantomData<T>,
}

impl<T> Attached<T> {
    fn new(values: Vec<T>) -> Self {
        let (start, len, capacity) = values.into_raw_parts();
        // SAFETY: the memory is this value's until it is dropped.
        let span = unsafe { Span::new(start.cast(), len * size_of::<T>()) };
        Self { span, capacity, element: PhantomData }
    }

    fn take(&mut self) -> Vec<T> {
        let Self { span, capacity, .. } = *self;
        (self.span, self.capacity) = (Span::EMPTY, 0);
        if capacity == 0 {
            return Vec::new();
        }
        // SAFETY: these are the parts of a vector whose elements take any bytes, and are taken once.
        unsafe { Vec::from_raw_parts(span.start().cast(), span.bytes() / size_of::<T>(), capacity) }
    }
}

impl<T> Drop for Attached<T> {
    fn drop(&mut self) {
        self.take();
    }
}

impl Comm {
    /// A window in which this rank's part is `values`, with no copy: `MPI_Win_create`. It is a
    /// collective call. [`Window::into_vec`] gives them back.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let window = world.window_from(vec![0.0; 3])?;
    /// window.lock(1 - world.rank())?.put(1 - world.rank(), 1, &[2.5])?;
    /// assert_eq!(window.into_vec()?, [0.0, 2.5, 0.0]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn window_from<T: Pod + Element>(&self, values: Vec<T>) -> Result<Window<T>> {
        let attached = Attached::new(values);
        Window::new(self, Storage::Program(attached.span), Some(Arc::new(attached)))
    }

    /// A window whose parts are the vectors that each rank [attaches](Window::attach) as it goes:
    /// `MPI_Win_create_dynamic`. It is a collective call.
    #[track_caller]
    pub fn dynamic_window<T: Pod + Element>(&self) -> Result<Window<T>> {
        Window::new(self, Storage::Dynamic, None)
    }
}

impl<T: Pod + Element> Window<T> {
    /// Ends a window from [`window_from`](Comm::window_from), and gives this rank's vector back. It
    /// is a collective call.
    #[track_caller]
    pub fn into_vec(self) -> Result<Vec<T>> {
        if self.flavor != Flavor::Vector {
            return Err(Error::Argument("only a window from window_from holds one vector".into()));
        }
        self.raw.barrier(Kind::FreeWindow)?;
        Ok(self.take_back(0)?.expect("it has been there since the window was made"))
    }

    /// Adds `values` to this rank's part of a [dynamic window](Comm::dynamic_window), and returns
    /// the index of the first. The first vector gets 0, and no index is given twice. One access
    /// must stay within one vector.
    pub fn attach(&self, values: Vec<T>) -> Result<usize> {
        if !self.raw.is_dynamic {
            return Err(Error::Argument("only a window from dynamic_window can attach".into()));
        }
        let index = self.attached_end.fetch_add(values.len().max(1), Relaxed);
        let attached = Attached::new(values);
        let (span, keeper): (Span, Keeper) = (attached.span, Arc::new(attached));
        let attach = |offset| self.raw.engine().attach(self.raw.id(), offset, span, &keeper);
        match index.checked_mul(size_of::<T>()).is_some_and(attach) {
            true => Ok(index),
            false => Err(Error::Argument("the window has no more indices to give".into())),
        }
    }

    /// Takes back the vector that was [attached](Self::attach) at `index`, once no epoch has this
    /// rank's part.
    #[track_caller]
    pub fn detach(&self, index: usize) -> Result<Vec<T>> {
        let offset = index.checked_mul(size_of::<T>()).filter(|_| self.raw.is_dynamic);
        let values = match offset {
            Some(offset) => self.take_back(offset)?,
            None => None,
        };
        values.ok_or_else(|| Error::Argument(format!("no vector is attached at index {index}")))
    }

    /// The engine refuses accesses to it from now on. Unless the window is dynamic, this rank must
    /// not use it again.
    #[track_caller]
    fn take_back(&self, offset: usize) -> Result<Option<Vec<T>>> {
        let site = Location::caller();
        let _alone = OwnPart::<T>::lock(&self.raw, site)?;
        let mut engine = self.raw.engine();
        let Some(keeper) = engine.detach(self.raw.id(), offset) else { return Ok(None) };
        // The answer to a get may have been written, and not yet dropped.
        let is_alone = |_: &mut _| (Arc::strong_count(&keeper) == 1).then_some(());
        engine.wait_for(|| Wait::vague("detach").at(site), is_alone)?;
        let attached = keeper.downcast::<Attached<T>>().ok().and_then(Arc::into_inner);
        Ok(Some(attached.expect("it is this window's, and nobody shares it").take()))
    }
}
