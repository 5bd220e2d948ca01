//! Collectives, sends and receives as values, on any buffer.
//!
//! A value says what to do and holds its buffers. There are three ways to make the call:
//!
//! | form | made by | matches on other ranks |
//! |---|---|---|
//! | blocking | [`Comm::call`] | the same, or the `_into` or `_in_place` method |
//! | nonblocking, on borrowed memory | [`Scope::start`](crate::Scope::start) | the same, or a plan |
//! | persistent | [`Comm::plan`] | the same, or a scope's |
//!
//! ```
//! use rmpi::call::{Allreduce, Broadcast};
//! use rmpi::op::Sum;
//!
//! # rmpi::local(3, |world| {
//! let mut steps = if world.rank() == 0 { 100 } else { 0 };
//! world.call(Broadcast::new(0, &mut steps))?;
//!
//! let mut gradients = vec![1.0_f32; 1000];
//! world.scope(|scope| {
//!     for bucket in gradients.chunks_mut(300) {
//!         scope.start(Allreduce::in_place(bucket, Sum))?;
//!     }
//!     Ok(())
//! })?;
//! assert_eq!((steps, gradients[999]), (100, 3.0));
//! # Ok(()) }).unwrap();
//! ```
//!
//! An input is any [`Buffer`](crate::Buffer), or a reference to one. An output is a `&mut` to a
//! [`BufferMut`](crate::BufferMut), a mutable view, or an owned vector or array.
//!
//! A side with a block for each rank is one of three. A plain buffer is cut evenly. [`Ranges`] gives
//! MPI's `v` form, and [`Blocks`] its `w` form. Those two match each other and not the first, so ranks
//! that do not use a side still give it that kind of type.
//!
//! Memory that is not contiguous is packed into a buffer that the thread reuses. On an
//! [`Intercomm`](crate::Intercomm) a root is a [`Root`](crate::Root), and there are no scans and no
//! in-place forms.

use super::Comm;
pub use super::collective::value::*;
use crate::Result;
pub use crate::p2p::{Call, Plan, RecvFrom, SendTo};

/// # Calls as values
impl Comm {
    /// Makes a [call](crate::call), to its end, and hands it back.
    #[track_caller]
    #[inline]
    pub fn call<C: Call>(&self, mut call: C) -> Result<C> {
        call.run(&self.context).map(|()| call)
    }

    /// Checks a [call](crate::call), and keeps it for being made many times. It sends nothing.
    #[track_caller]
    pub fn plan<C: Call + Send>(&self, call: C) -> Result<Plan<C>> {
        Plan::new(&self.context, call)
    }
}
