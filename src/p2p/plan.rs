//! Persistent calls.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::Arc;

use super::Status;
use super::borrow::{Flight, Scope};
use super::call::{Call, Make, Work};
use super::group::{Standing, Visit};
use crate::context::Context;
use crate::{Error, Result};

/// A [`Call`] that is made again and again: MPI's persistent request. [`Comm::plan`](crate::Comm::plan)
/// makes one.
///
/// Between runs it dereferences to the call, whose buffers are then yours. While it is under way,
/// dereferencing panics. A run counts as a nonblocking call, however it is made, and allocates nothing.
/// Dropping a plan that is under way is like dropping a [`Request`](crate::Request).
///
/// ```
/// use rmpi::call::Allreduce;
///
/// # rmpi::local(3, |world| {
/// let mut norm = world.plan(Allreduce::new(0.0, vec![0.0], rmpi::op::Sum))?;
/// for step in 1..4 {
///     norm.input = f64::from(step);
///     norm.start()?;
///     // Compute here.
///     norm.wait()?;
///     assert_eq!(norm.output, [3.0 * norm.input]);
/// }
/// # Ok(()) }).unwrap();
/// ```
pub struct Plan<C> {
    context: Arc<Context>,
    /// `None` while the flight has it.
    call: Option<C>,
    flight: Flight<C>,
}

const UNDER_WAY: &str = "the plan is under way: wait for it first";

impl<C: Call + Send> Plan<C> {
    #[track_caller]
    pub(crate) fn new(context: &Arc<Context>, call: C) -> Result<Self> {
        call.check(context)?;
        Ok(Self { context: context.clone(), call: Some(call), flight: Flight::spent() })
    }

    /// Starts it, and waits for it.
    #[track_caller]
    pub fn run(&mut self) -> Result<()> {
        let Some(call) = &mut self.call else { return Err(Error::argument(UNDER_WAY)) };
        Scope::run_one(&self.context, call)
    }

    /// Starts it. A plan that borrows its buffers starts in a scope instead: `scope.start(&mut plan)`.
    #[track_caller]
    pub fn start(&mut self) -> Result<()>
    where
        C: 'static,
    {
        let Some(call) = self.call.take() else { return Err(Error::argument(UNDER_WAY)) };
        let flight = Flight::of_owned_call(&self.context, call);
        self.flight = flight.map_err(|failure| self.take_back(failure))?;
        Ok(())
    }

    /// Waits for it, if it is under way. The call comes back even if it has failed.
    #[track_caller]
    pub fn wait(&mut self) -> Result<()> {
        if self.call.is_none() {
            let ended = self.flight.wait(Location::caller());
            self.call = Some(ended.map_err(|failure| self.take_back(failure))?);
        }
        Ok(())
    }

    /// As [`wait`](Self::wait), but gives `false` where that would block.
    pub fn test(&mut self) -> Result<bool> {
        if let Some(ended) = self.call.is_none().then(|| self.flight.test()).flatten() {
            self.call = Some(ended.map_err(|failure| self.take_back(failure))?);
        }
        Ok(self.call.is_some())
    }

    fn take_back(&mut self, (error, call): (Box<Error>, Option<C>)) -> Error {
        self.call = call;
        *error
    }

    #[track_caller]
    fn idle_on(&mut self, context: &Arc<Context>) -> Result<&mut C> {
        match &mut self.call {
            _ if !Arc::ptr_eq(&self.context, context) => {
                Err(Error::argument("the plan was made on another communicator"))
            }
            Some(call) => Ok(call),
            None => Err(Error::argument(UNDER_WAY)),
        }
    }
}

impl<C: Call + Send> Make for Plan<C> {
    fn check(&self, _: &Arc<Context>) -> Result<()> {
        Err(Error::argument("this is a plan already"))
    }

    fn run(&mut self, context: &Arc<Context>) -> Result<()> {
        Scope::run_one(context, self.idle_on(context)?)
    }

    fn begin<'c>(&mut self, context: &'c Arc<Context>) -> Result<Work<'_, 'c>> {
        self.idle_on(context)?.begin(context)
    }

    fn set_status(&mut self, status: Status) {
        self.call.iter_mut().for_each(|call| call.set_status(status));
    }
}

impl<C> Visit for Plan<C> {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(Standing<'a>)) {
        visit(Standing::of(&self.flight));
    }
}

impl<C> Deref for Plan<C> {
    type Target = C;

    #[track_caller]
    fn deref(&self) -> &C {
        self.call.as_ref().expect(UNDER_WAY)
    }
}

impl<C> DerefMut for Plan<C> {
    #[track_caller]
    fn deref_mut(&mut self) -> &mut C {
        self.call.as_mut().expect(UNDER_WAY)
    }
}

impl<C> fmt::Debug for Plan<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("is_under_way", &self.call.is_none()).finish_non_exhaustive()
    }
}
