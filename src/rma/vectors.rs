//! Windows on the program's own vectors, which the engine keeps for as long as it serves them.

use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::Window;
use super::create::Storage;
use super::layout::Flavor;
use super::memory::{Exposed, into_vector};
use crate::{Comm, Element, Error, Result};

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
        Window::new(self, Storage::Program(Exposed::vector(values)))
    }

    /// A window whose parts are the vectors that each rank [attaches](Window::attach) as it goes:
    /// `MPI_Win_create_dynamic`. It is a collective call.
    #[track_caller]
    pub fn dynamic_window<T: Pod + Element>(&self) -> Result<Window<T>> {
        Window::new(self, Storage::Dynamic)
    }
}

impl<T: Pod + Element> Window<T> {
    /// Ends a window from [`window_from`](Comm::window_from), and gives this rank's vector back. It
    /// is a collective call.
    #[track_caller]
    pub fn into_vec(self) -> Result<Vec<T>> {
        if self.flavor != Flavor::Program {
            return Err(Error::Argument("only a window from window_from holds one vector".into()));
        }
        self.raw.into_keeper().map(into_vector)
    }

    /// Adds `values` to this rank's part of a [dynamic window](Comm::dynamic_window), and returns
    /// the index of the first. The first vector gets 0, and no index is given twice. One access
    /// must stay within one vector.
    pub fn attach(&self, values: Vec<T>) -> Result<usize> {
        if !self.raw.is_dynamic {
            return Err(Error::Argument("only a window from dynamic_window can attach".into()));
        }
        let index = self.attached_end.fetch_add(values.len().max(1), Relaxed);
        let exposed = Exposed::vector(values);
        let attach = |offset| self.raw.attach(offset, &exposed);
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
        let keeper = match offset {
            Some(offset) => self.raw.take_back(offset, Location::caller())?,
            None => None,
        };
        keeper
            .map(into_vector)
            .ok_or_else(|| Error::Argument(format!("no vector is attached at index {index}")))
    }
}
