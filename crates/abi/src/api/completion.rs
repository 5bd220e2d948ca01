//! Waiting for requests, testing them, and asking about them.

use std::task::Poll;

use rmpi::abi_support::{Locked, Tickets};

use crate::object::request::{Completion, CompletionMode};
use crate::prelude::*;
use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CallKind {
    Wait,
    Test,
    GetStatus,
}

/// The requests of one call.
#[derive(Clone, Copy)]
struct Batch {
    requests: ArrayMut<Request>,
    count: usize,
    kind: CallKind,
}

/// Those of a call's requests that failed, by the place of their status.
type Failures = Vec<(usize, Error)>;

impl Batch {
    #[inline]
    fn new(count: i32, requests: ArrayMut<Request>, kind: CallKind) -> Result<Self> {
        let count = length(count)?;
        for index in 0..count {
            requests.at(index).get()?.optional()?;
        }
        Ok(Self { requests, count, kind })
    }

    #[inline]
    fn active(self, index: usize) -> Option<&'static Object<Operation>> {
        self.requests.at(index).get().ok()?.find().filter(|request| request.is_active())
    }

    fn is_done(self, index: usize, tickets: &Tickets<'_>) -> bool {
        self.active(index).is_some_and(|request| request.is_done(tickets))
    }

    fn is_idle(self) -> bool {
        (0..self.count).all(|index| self.active(index).is_none())
    }

    /// Gives the engine, still locked, if `is_over`: a wait blocks for that, and the others do not.
    #[track_caller]
    #[inline(always)]
    fn drive(
        self,
        mut is_over: impl FnMut(&Tickets<'_>) -> bool,
    ) -> Result<Option<Locked<'static>>> {
        let mut engine = process::get()?.driver.lock();
        if self.kind == CallKind::Wait {
            engine.wait(is_over)?;
        } else if !engine.test(&mut is_over) {
            return Ok(None);
        }
        Ok(Some(engine))
    }

    /// Reports on requests that are done or inactive, and retires them. `places` are those of each
    /// one's status and handle.
    #[inline(always)]
    fn conclude(
        self,
        mut engine: Locked<'_>,
        places: impl Iterator<Item = (usize, usize)> + Clone,
        statuses: Statuses,
    ) -> Result<Failures> {
        let mode = if self.kind == CallKind::GetStatus {
            CompletionMode::Peek
        } else {
            CompletionMode::Complete
        };
        let mut failures = Failures::new();
        let record = |failures: &mut Failures, place: usize, request: &Operation, completion| {
            let Some(Completion { status, error }) = completion else { return };
            statuses.at(place).report(status);
            if let Some(error) = error {
                failures.push((place, request.with_handler(error)));
            }
        };
        for (place, index) in places.clone() {
            match self.active(index) {
                Some(request) => record(
                    &mut failures,
                    place,
                    request,
                    request.conclude_locked(&mut engine, mode),
                ),
                None => statuses.at(place).update(|status| *status = Status::EMPTY),
            }
        }
        // What follows may run the program's callbacks, or drop a communicator.
        drop(engine);
        for (place, index) in places {
            let Some(request) = self.active(index) else { continue };
            record(&mut failures, place, request, request.conclude_unlocked(mode));
            let stays = |failure: &(usize, Error)| failure.0 == place && is_pending(failure);
            if mode == CompletionMode::Complete && !failures.iter().any(stays) {
                request.retire(self.requests.at(index))?;
            }
        }
        Ok(failures)
    }

    /// Waits for all. It retires the commonest requests as they end, in order, and leaves the rest
    /// to [`all_from`](Self::all_from) once one fails or is of another kind.
    #[track_caller]
    #[inline(always)]
    fn wait_all(self, statuses: Statuses) -> Result<Failures> {
        let (mut next, mut kept) = (0, None);
        process::get()?.driver.lock().wait_collecting(
            #[inline(always)]
            |engine| {
                while next < self.count {
                    let Some(request) = self.active(next) else {
                        statuses.at(next).update(|status| *status = Status::EMPTY);
                        next += 1;
                        continue;
                    };
                    match request.plain_flight(&mut kept).map(|flight| flight.collect(engine)) {
                        Some(Poll::Ready(Some(status))) => statuses.at(next).report(status),
                        Some(Poll::Pending) => return false,
                        _ => break,
                    }
                    request.retire(self.requests.at(next)).expect("the handle was just read");
                    next += 1;
                }
                true
            },
        )?;
        if next == self.count {
            return Ok(Failures::new());
        }
        Ok(self.all_from(next, statuses)?.unwrap_or_default())
    }

    /// `None` if some are not done.
    #[track_caller]
    fn all_from(self, first: usize, statuses: Statuses) -> Result<Option<Failures>> {
        let mut next = first;
        let engine = self.drive(|tickets| {
            while next < self.count
                && self.active(next).is_none_or(|request| request.is_done(tickets))
            {
                next += 1;
            }
            next == self.count
        })?;
        let places = (first..self.count).map(|index| (index, index));
        engine.map(|engine| self.conclude(engine, places, statuses)).transpose()
    }

    fn all_flagged(self, flag: Out<i32>, statuses: Statuses) -> Result<Failures> {
        flag.check()?;
        let failures = self.all_from(0, statuses)?;
        flag.set(failures.as_ref().is_some_and(|it| !it.iter().any(is_pending)).into())?;
        Ok(failures.unwrap_or_default())
    }

    #[track_caller]
    fn any(self, index: Out<i32>, flag: Option<Out<i32>>, status: StatusOut) -> Result<()> {
        let flag = |is_set: bool| flag.map_or(Ok(()), |flag| flag.set(is_set.into()));
        index.set(UNDEFINED)?;
        if self.is_idle() {
            status.update(|status| *status = Status::EMPTY);
            return flag(true);
        }
        let mut found = None;
        let engine = self.drive(|tickets| {
            found = (0..self.count).find(|&index| self.is_done(index, tickets));
            found.is_some()
        })?;
        flag(engine.is_some())?;
        let Some((engine, found)) = engine.zip(found) else { return Ok(()) };
        index.set(found as i32)?;
        let failures = self.conclude(engine, [(0, found)].into_iter(), status.as_array())?;
        flag(!failures.iter().any(is_pending))?;
        as_error(failures)
    }

    #[track_caller]
    fn some(self, outcount: Out<i32>, indices: ArrayMut<i32>, statuses: Statuses) -> Result<()> {
        if self.is_idle() {
            return outcount.set(UNDEFINED);
        }
        // A request that is done at every call must not keep the others from being done.
        process::get()?.driver.lock().progress(self.count);
        let engine =
            self.drive(|tickets| (0..self.count).any(|index| self.is_done(index, tickets)))?;
        let Some(engine) = engine else { return outcount.set(0) };
        let done: Vec<_> =
            (0..self.count).filter(|&index| self.is_done(index, &engine.tickets())).collect();
        outcount.set(done.len() as i32)?;
        indices.fill(done.iter().map(|&index| index as i32))?;
        in_statuses(
            self.conclude(engine, done.iter().copied().enumerate(), statuses)?,
            statuses,
            done.len(),
        )
    }
}

/// Whether the request goes on, and has only been stalled by a death.
fn is_pending((_, error): &(usize, Error)) -> bool {
    error.code() == X_ERR_PROC_FAILED_PENDING
}

/// For a call that completes one request.
#[inline]
fn as_error(mut failures: Failures) -> Result<()> {
    failures.pop().map_or(Ok(()), |(_, error)| Err(error))
}

/// For a call that has filled `count` statuses.
#[inline(always)]
fn in_statuses(failures: Failures, statuses: Statuses, count: usize) -> Result<()> {
    #[cold]
    fn report(mut failures: Failures, statuses: Statuses, count: usize) -> Error {
        (0..count).for_each(|place| statuses.at(place).update(|status| status.error = SUCCESS));
        for (place, error) in &failures {
            statuses.at(*place).update(|status| status.error = error.code());
        }
        failures.swap_remove(0).1.in_status()
    }
    if failures.is_empty() { Ok(()) } else { Err(report(failures, statuses, count)) }
}

#[track_caller]
pub fn wait(request: InOut<Request>, status: StatusOut) -> Result<()> {
    let batch = Batch::new(1, request.as_array(), CallKind::Wait)?;
    as_error(batch.wait_all(status.as_array())?)
}

pub fn test(request: InOut<Request>, flag: Out<i32>, status: StatusOut) -> Result<()> {
    as_error(
        Batch::new(1, request.as_array(), CallKind::Test)?.all_flagged(flag, status.as_array())?,
    )
}

pub fn request_get_status(request: Request, flag: Out<i32>, status: StatusOut) -> Result<()> {
    ArrayMut::with_one(request, |requests| {
        as_error(
            Batch::new(1, requests, CallKind::GetStatus)?.all_flagged(flag, status.as_array())?,
        )
    })
}

#[track_caller]
pub fn waitall(
    count: i32,
    array_of_requests: ArrayMut<Request>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let batch = Batch::new(count, array_of_requests, CallKind::Wait)?;
    in_statuses(batch.wait_all(array_of_statuses)?, array_of_statuses, batch.count)
}

pub fn testall(
    count: i32,
    array_of_requests: ArrayMut<Request>,
    flag: Out<i32>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let batch = Batch::new(count, array_of_requests, CallKind::Test)?;
    in_statuses(batch.all_flagged(flag, array_of_statuses)?, array_of_statuses, batch.count)
}

pub fn request_get_status_all(
    count: i32,
    array_of_requests: Array<Request>,
    flag: Out<i32>,
    array_of_statuses: Statuses,
) -> Result<()> {
    let batch = Batch::new(count, array_of_requests.unwritten(), CallKind::GetStatus)?;
    in_statuses(batch.all_flagged(flag, array_of_statuses)?, array_of_statuses, batch.count)
}

#[track_caller]
pub fn waitany(
    count: i32,
    array_of_requests: ArrayMut<Request>,
    indx: Out<i32>,
    status: StatusOut,
) -> Result<()> {
    Batch::new(count, array_of_requests, CallKind::Wait)?.any(indx, None, status)
}

pub fn testany(
    count: i32,
    array_of_requests: ArrayMut<Request>,
    indx: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
) -> Result<()> {
    Batch::new(count, array_of_requests, CallKind::Test)?.any(indx, Some(flag), status)
}

pub fn request_get_status_any(
    count: i32,
    array_of_requests: Array<Request>,
    indx: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
) -> Result<()> {
    Batch::new(count, array_of_requests.unwritten(), CallKind::GetStatus)?.any(
        indx,
        Some(flag),
        status,
    )
}

#[track_caller]
pub fn waitsome(
    incount: i32,
    array_of_requests: ArrayMut<Request>,
    outcount: Out<i32>,
    array_of_indices: ArrayMut<i32>,
    array_of_statuses: Statuses,
) -> Result<()> {
    Batch::new(incount, array_of_requests, CallKind::Wait)?.some(
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn testsome(
    incount: i32,
    array_of_requests: ArrayMut<Request>,
    outcount: Out<i32>,
    array_of_indices: ArrayMut<i32>,
    array_of_statuses: Statuses,
) -> Result<()> {
    Batch::new(incount, array_of_requests, CallKind::Test)?.some(
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn request_get_status_some(
    incount: i32,
    array_of_requests: Array<Request>,
    outcount: Out<i32>,
    array_of_indices: ArrayMut<i32>,
    array_of_statuses: Statuses,
) -> Result<()> {
    Batch::new(incount, array_of_requests.unwritten(), CallKind::GetStatus)?.some(
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}
