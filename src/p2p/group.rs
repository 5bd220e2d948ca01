//! Waiting for requests of any types, without taking their results.

use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Site;
use super::borrow::{Flight, Operation};
use super::failed::Failed;
use crate::engine::recycle::List;
use crate::engine::{self, Engine, Need, Runtime};
use crate::{Error, Result};

/// What a [`Wait`] takes: a [`Request`](crate::Request) or a [`Plan`](crate::call::Plan), or any nest
/// of references, slices, arrays, vectors, options and tuples of them.
#[expect(private_bounds, reason = "only rmpi makes requests")]
pub trait Requests: Visit {}

impl<R: Visit + ?Sized> Requests for R {}

/// The working half of [`Requests`].
pub(super) trait Visit {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(Standing<'a>));
}

#[derive(Clone, Copy)]
pub(super) enum Standing<'a> {
    Spent,
    Ready,
    Flying(&'a Operation),
}

impl<'a> Standing<'a> {
    pub(super) fn of<T>(flight: &'a Flight<T>) -> Self {
        let idle = if flight.is_spent() { Self::Spent } else { Self::Ready };
        flight.operation().map_or(idle, Self::Flying)
    }
}

macro_rules! nests {
    ($([$($generics:tt)*] $nest:ty, |$it:ident| $members:expr;)*) => {$(
        impl<$($generics)*> Visit for $nest {
            fn visit<'a>(&'a self, visit: &mut dyn FnMut(Standing<'a>)) {
                let $it = self;
                $members.into_iter().for_each(|member| Visit::visit(member, visit));
            }
        }
    )*};
}

nests! {
    [R: Visit + ?Sized] &R, |it| [&**it];
    [R: Visit + ?Sized] &mut R, |it| [&**it];
    [R: Visit] [R], |it| it;
    [R: Visit, const N: usize] [R; N], |it| it;
    [R: Visit] Vec<R>, |it| it;
    [A: Visit, B: Visit] (A, B), |it| [&it.0 as &dyn Visit, &it.1];
    [A: Visit, B: Visit, C: Visit] (A, B, C), |it| [&it.0 as &dyn Visit, &it.1, &it.2];
    [A: Visit, B: Visit, C: Visit, D: Visit] (A, B, C, D), |it| [&it.0 as &dyn Visit, &it.1, &it.2, &it.3];
}

/// `None` keeps its place, as a spent request does.
impl<R: Visit> Visit for Option<R> {
    fn visit<'a>(&'a self, visit: &mut dyn FnMut(Standing<'a>)) {
        match self {
            Some(requests) => requests.visit(visit),
            None => visit(Standing::Spent),
        }
    }
}

/// A wait for sends, receives, collectives and plans together, with a time limit if you like.
///
/// It takes no result: a request that is done then gives its own at once. An index counts through all
/// the requests, in the order given.
///
/// ```
/// use rmpi::Wait;
///
/// rmpi::local(2, |world| {
///     let other = 1 - world.rank();
///     let sends = vec![world.isend(other, 0, vec![1.5])?, world.isend(other, 1, vec![2.5])?];
///     let mut receives = [world.irecv(other, 0, vec![0.0])?, world.irecv(other, 1, vec![0.0])?];
///     Wait::on((&sends, &receives)).timeout(std::time::Duration::from_secs(60)).all()?;
///     assert_eq!(receives[1].wait_or_reclaim()?.0, [2.5]);
///     Ok(())
/// })?;
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "`any` or `all` waits"]
pub struct Wait<R> {
    requests: R,
    limit: Option<Duration>,
}

impl<R: Requests> Wait<R> {
    /// For `requests`, which it borrows or owns.
    pub fn on(requests: R) -> Self {
        Self { requests, limit: None }
    }

    /// Has it fail with [`Error::Timeout`] after `limit`. The requests go on.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Gives the index of a request that is done or has failed, or `None` if all are spent.
    #[track_caller]
    pub fn any(&self) -> Result<Option<usize>> {
        Group::of(&self.requests)?.wait_for_any("wait_any", self.limit, Location::caller())
    }

    /// Returns once all are done, or one has failed. That one still has its buffer, for
    /// [`wait_or_reclaim`](crate::Request::wait_or_reclaim). After a timeout the index is that of the
    /// first unfinished one.
    #[track_caller]
    pub fn all(&self) -> Result<(), Failed<()>> {
        let group = Group::of(&self.requests).map_err(|error| failed(0, error))?;
        group.wait_for_all(self.limit, Location::caller())
    }
}

fn failed(index: usize, error: Error) -> Failed<()> {
    Failed { index, error, buffer: None }
}

/// The requests of one wait.
pub(super) struct Group<'a> {
    /// The first that has needed no operation.
    ready: Option<usize>,
    flying: List<(usize, &'a Operation)>,
}

impl<'a> Group<'a> {
    pub(super) fn of(requests: &'a (impl Visit + ?Sized)) -> Result<Self> {
        let mut count = 0;
        requests.visit(&mut |_| count += 1);
        let (mut group, mut index) = (Self { ready: None, flying: List::with_capacity(count) }, 0);
        requests.visit(&mut |standing| {
            match standing {
                Standing::Spent => {}
                Standing::Ready => _ = group.ready.get_or_insert(index),
                Standing::Flying(operation) => group.flying.push((index, operation)),
            }
            index += 1;
        });
        let are_of_one_rank =
            |[one, other]: &[(_, &Operation); 2]| Arc::ptr_eq(one.1.runtime(), other.1.runtime());
        match group.flying.array_windows().all(are_of_one_rank) {
            true => Ok(group),
            false => Err(Error::Argument("these requests belong to different ranks".into())),
        }
    }

    pub(super) fn runtime(&self) -> Option<&'a Arc<Runtime>> {
        self.flying.first().map(|(_, operation)| operation.runtime())
    }

    fn needs(&self) -> impl Iterator<Item = Need> {
        self.flying.iter().map(|(_, operation)| Need::Operation(operation.id()))
    }

    fn first_done(&self, engine: &Engine) -> Option<usize> {
        self.flying.iter().find(|(_, it)| engine.is_done(it.id())).map(|&(index, _)| index)
    }

    /// `None` while some are under way and none has failed. `done` counts those at the front that are.
    fn outcome(&self, engine: &Engine, done: &mut usize) -> Option<Result<(), Failed<()>>> {
        for (place, &(index, operation)) in self.flying.iter().enumerate().skip(*done) {
            if let Some(error) = engine.peek(operation.id()).and_then(|it| it.error.as_deref()) {
                return Some(Err(failed(index, error.clone())));
            }
            *done += usize::from(place == *done && engine.is_done(operation.id()));
        }
        (*done == self.flying.len()).then_some(Ok(()))
    }

    pub(super) fn test_any(&self) -> Option<usize> {
        self.ready.or_else(|| self.runtime()?.enter().test(|engine| self.first_done(engine)))
    }

    pub(super) fn test_all(&self) -> Option<Result<(), Failed<()>>> {
        let (Some(runtime), mut done) = (self.runtime(), 0) else { return Some(Ok(())) };
        runtime.enter().test(|engine| self.outcome(engine, &mut done))
    }

    pub(super) fn wait_for_any(
        &self,
        call: &'static str,
        limit: Option<Duration>,
        site: Site,
    ) -> Result<Option<usize>> {
        let (None, Some(runtime)) = (self.ready, self.runtime()) else { return Ok(self.ready) };
        let (mut engine, describe) =
            (runtime.enter(), || engine::Wait::any(call, self.needs()).at(site));
        match engine.wait_before(deadline(limit), describe, |engine| self.first_done(engine))? {
            None => Err(self.timeout(&engine, limit).error),
            index => Ok(index),
        }
    }

    fn wait_for_all(&self, limit: Option<Duration>, site: Site) -> Result<(), Failed<()>> {
        let (Some(runtime), mut done) = (self.runtime(), 0) else { return Ok(()) };
        let (mut engine, describe) =
            (runtime.enter(), || engine::Wait::all("wait", self.needs()).at(site));
        match engine
            .wait_before(deadline(limit), describe, |engine| self.outcome(engine, &mut done))
        {
            Ok(outcome) => outcome.unwrap_or_else(|| Err(self.timeout(&engine, limit))),
            Err(error) => Err(failed(self.flying[done].0, error)),
        }
    }

    #[cold]
    fn timeout(&self, engine: &Engine, limit: Option<Duration>) -> Failed<()> {
        let mut unfinished = self.flying.iter().filter(|(_, it)| !engine.is_done(it.id()));
        let &(index, first) = unfinished.next().expect("the wait was not over");
        let (limit, what) = (limit.unwrap_or_default(), engine.describe(first.id()));
        let more = match unfinished.count() {
            0 => String::new(),
            more => format!(", and {more} more"),
        };
        failed(
            index,
            Error::Timeout(format!("timed out after {limit:?}, waiting for {what}{more}")),
        )
    }
}

/// A limit that no clock reaches is none.
fn deadline(limit: Option<Duration>) -> Option<Instant> {
    limit.and_then(|limit| Instant::now().checked_add(limit))
}
