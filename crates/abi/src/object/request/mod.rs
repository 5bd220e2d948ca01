//! Requests.
//!
//! The common ones are a [`Flight`], whose state lies in the engine, so they need no lock and their
//! memory is pooled. A [`Persistent`] one is a flight while it is active. All others implement
//! [`Activity`].

mod agreeing;
mod flight;
mod generalized;
mod pair;
mod partitioned;
mod persistent;
mod watched;

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rmpi::abi_support::{Locked, Tickets};

pub use self::agreeing::Agreeing;
pub use self::flight::{Completion, Flight};
pub use self::generalized::Generalized;
pub use self::pair::Pair;
pub use self::partitioned::Partitions;
pub use self::persistent::{Persistent, Work};
pub use self::watched::{Claim, open_requests};
use crate::prelude::*;
use crate::process;

/// Enough for deep windows of requests, in well under a megabyte a thread.
const POOLED_MAX: usize = 8192;

/// Whether a call completes a request, or only asks about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CompletionMode {
    Complete,
    Peek,
}

/// A request that is more than one operation in the engine.
pub trait Activity: Any + Send + Sync {
    /// It is asked under the engine's lock. Whoever makes it true outside the engine must wake the
    /// waiters.
    fn is_done(&self, tickets: &Tickets<'_>) -> bool;

    /// How it ended, once it is done.
    fn conclude(&self, mode: CompletionMode) -> Completion;

    fn cancel(&self) -> Result<()>;

    /// The program gives up `request`, which holds this, whether or not it is done.
    fn abandon(&self, request: Ref<Operation>) -> Result<()>;
}

pub struct Operation {
    /// The communicator whose error handler it uses.
    comm: Option<Ref<Communicator>>,
    body: Body,
}

enum Body {
    /// With whether a cancelled send has let go of its buffer.
    Flight(Flight, AtomicBool),
    Persistent(Box<Persistent>),
    Activity(Box<dyn Activity>),
}

/// Shared by all operations that were done as soon as they were posted.
static DONE: Object<Operation> = Operation::constant(Operation::DONE, Flight::Done);
static FROM_NULL_PEER: Object<Operation> =
    Operation::constant(Operation::FROM_NULL_PEER, Flight::FromNullPeer);

thread_local! {
    static POOL: RefCell<Vec<Spare<Operation>>> = const { RefCell::new(Vec::new()) };
}

impl Kind for Operation {
    const NULL: Request = REQUEST_NULL;
    const NOUN: &str = "request";
    const CLASS: i32 = ERR_REQUEST;

    #[inline]
    fn predefined(handle: Request) -> Option<&'static Object<Self>> {
        match handle {
            _ if handle == Self::DONE => Some(&DONE),
            _ => (handle == Self::FROM_NULL_PEER).then_some(&FROM_NULL_PEER),
        }
    }
}

impl Operation {
    /// A request that is done already.
    pub const DONE: Request = Handle::constant(REQUEST_NULL.word() + 1);
    const FROM_NULL_PEER: Request = Handle::constant(REQUEST_NULL.word() + 2);

    const fn constant(handle: Request, flight: Flight) -> Object<Self> {
        let body = Body::Flight(flight, AtomicBool::new(false));
        Object::predefined(handle, Self { comm: None, body })
    }

    #[inline(always)]
    pub fn flying(comm: &'static Object<Communicator>, flight: Flight) -> Request {
        match flight {
            Flight::Done => Self::DONE,
            Flight::FromNullPeer => Self::FROM_NULL_PEER,
            _ => {
                let pooled = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
                let body = Body::Flight(flight, AtomicBool::new(false));
                let operation = Self { comm: Some(comm.share()), body };
                pooled.unwrap_or_else(Spare::new).fill(operation).into_handle()
            }
        }
    }

    pub fn request(
        comm: Option<&'static Object<Communicator>>,
        activity: impl Activity,
    ) -> Request {
        Handle::new(Self {
            comm: comm.map(Object::share),
            body: Body::Activity(Box::new(activity)),
        })
    }

    /// The request as an `A`, which messages call `noun`.
    pub fn activity<A: Activity>(&self, noun: &str) -> Result<&A> {
        let Body::Activity(activity) = &self.body else { return Err(self.is_not(noun)) };
        (&**activity as &dyn Any).downcast_ref().ok_or_else(|| self.is_not(noun))
    }

    /// The same for a persistent one.
    #[inline]
    pub fn persistent(&self, noun: &str) -> Result<&Persistent> {
        let Body::Persistent(persistent) = &self.body else { return Err(self.is_not(noun)) };
        Ok(persistent)
    }

    #[cold]
    fn is_not(&self, noun: &str) -> Error {
        self.with_handler(Error::new(ERR_REQUEST, format_args!("the request is not {noun}")))
    }

    /// Sends `error` to this request's error handler.
    #[cold]
    pub fn with_handler(&self, error: Error) -> Error {
        match &self.comm {
            Some(comm) => error.through(&comm.handle()),
            None => error,
        }
    }

    /// False for a persistent request that has not been started.
    #[inline]
    pub fn is_active(&self) -> bool {
        !matches!(&self.body, Body::Persistent(persistent) if !persistent.is_active())
    }

    #[inline]
    pub fn is_done(&self, tickets: &Tickets<'_>) -> bool {
        match &self.body {
            Body::Flight(flight, is_released) => {
                flight.is_done(tickets) || is_released.load(Acquire)
            }
            Body::Persistent(persistent) => persistent.is_done(tickets),
            Body::Activity(activity) => activity.is_done(tickets),
        }
    }

    /// How it ended, unless it is an [`Activity`].
    #[inline]
    pub fn conclude_locked(
        &self,
        engine: &mut Locked<'_>,
        mode: CompletionMode,
    ) -> Option<Completion> {
        let flight = match &self.body {
            Body::Flight(flight, _) => *flight,
            Body::Persistent(persistent) => persistent.flight().unwrap_or(Flight::Done),
            Body::Activity(_) => return None,
        };
        Some(flight.conclude(engine, mode))
    }

    /// How it ended, if it is an [`Activity`]. That may run the program's callbacks.
    #[inline]
    pub fn conclude_unlocked(&self, mode: CompletionMode) -> Option<Completion> {
        if let Body::Activity(activity) = &self.body { Some(activity.conclude(mode)) } else { None }
    }

    /// Its flight, if it is nothing more and can be retired under the engine's lock. A communicator
    /// must not end there, so the caller has one `kept` until it has released the lock.
    #[inline]
    pub fn plain_flight(&self, kept: &mut Option<Ref<Communicator>>) -> Option<Flight> {
        match &self.body {
            Body::Flight(flight, is_released) => {
                let is_kept = self.comm.as_ref().is_none_or(|comm| {
                    comm.is_predefined()
                        || kept.get_or_insert_with(|| comm.clone()).handle() == comm.handle()
                });
                (is_kept && !is_released.load(Acquire)).then_some(*flight)
            }
            Body::Persistent(persistent) => persistent.flight(),
            Body::Activity(_) => None,
        }
    }

    /// Frees a request that has been completed, or makes a persistent one inactive.
    #[inline(always)]
    pub fn retire(&self, request: InOut<Request>) -> Result<()> {
        if let Body::Persistent(persistent) = &self.body {
            persistent.deactivate();
        } else if let Some(spare) = request.take()?.into_spare() {
            let _ = POOL.try_with(
                #[inline(always)]
                |pool| {
                    let mut pool = pool.borrow_mut();
                    if pool.len() < POOLED_MAX {
                        pool.push(spare);
                    }
                },
            );
        }
        Ok(())
    }

    pub fn cancel(&self) -> Result<()> {
        match &self.body {
            Body::Flight(flight, is_released) => {
                if flight.cancel()? {
                    is_released.store(true, Release);
                    process::get()?.driver.wake_waiters();
                }
                Ok(())
            }
            Body::Persistent(persistent) => persistent.cancel(),
            Body::Activity(activity) => activity.cancel(),
        }
    }

    pub fn abandon(request: InOut<Request>) -> Result<()> {
        let this = request.take()?;
        let outcome = match &this.body {
            Body::Flight(flight, _) => flight.abandon(),
            Body::Persistent(persistent) => persistent.flight().map_or(Ok(()), Flight::abandon),
            Body::Activity(activity) => activity.abandon(this.clone()),
        };
        outcome.map_err(|error| this.with_handler(error))
    }
}
