//! Waiting for several requests of one type, and taking their results.

use std::panic::Location;

use super::Request;
use super::failed::{Failed, dropping_buffer};
use super::group::Group;
use crate::Result;

const DONE: &str = "it is done";

/// Waits for all of `requests`, and gives their results in the same order.
///
/// The first error ends the wait and drops the remaining requests. With a [`Wait`](crate::Wait) they
/// stay yours.
#[track_caller]
pub fn wait_all<T>(requests: impl IntoIterator<Item = Request<T>>) -> Result<Vec<T>> {
    // A lazy iterator must post all its operations before the first wait.
    let requests: Vec<_> = requests.into_iter().collect();
    let mut results = Vec::with_capacity(requests.len());
    for request in requests {
        results.push(request.wait()?);
    }
    Ok(results)
}

/// Waits for one of `requests`, and gives its index and result.
///
/// That spends the request: later calls pass over it, until it is replaced. `None` means that all
/// are spent. A request that failed is spent too.
///
/// ```
/// rmpi::local(3, |world| {
///     if world.rank() > 0 {
///         return world.send(0, 0, &[world.rank()]);
///     }
///     let mut requests = [world.irecv(1, 0, vec![0_usize])?, world.irecv(2, 0, vec![0_usize])?];
///     while let Some((index, (values, _))) = rmpi::wait_any(&mut requests)? {
///         assert_eq!(values, [index + 1]);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), rmpi::Error>(())
/// ```
#[track_caller]
pub fn wait_any<T>(requests: &mut [Request<T>]) -> Result<Option<(usize, T)>> {
    let index = Group::of(requests)?.wait_for_any("wait_any", None, Location::caller())?;
    let Some(index) = index else { return Ok(None) };
    Ok(Some((index, dropping_buffer(requests[index].0.collect().expect(DONE))?)))
}

/// Waits until at least one of `requests` is done, and gives the index and result of all that are.
///
/// That spends them, as with [`wait_any`]; the vector is empty only if all were spent before. Each
/// has a result of its own, so that one failure loses no other message.
#[track_caller]
pub fn wait_some<T>(requests: &mut [Request<T>]) -> Result<Vec<(usize, Result<T>)>> {
    let group = Group::of(requests)?;
    if let Some(runtime) = group.runtime() {
        runtime.enter().drain_before_scan(requests.len());
    }
    group.wait_for_any("wait_some", None, Location::caller())?;
    drop(group);
    let unspent = requests.iter_mut().enumerate().filter(|(_, request)| !request.0.is_spent());
    let take = |(index, request): (_, &mut Request<T>)| {
        Some((index, dropping_buffer(request.0.collect()?)))
    };
    Ok(unspent.filter_map(take).collect())
}

/// As [`wait_any`], but gives `None` where that would wait. A failure says whose it is, and hands its
/// buffer back.
pub fn test_any<T>(requests: &mut [Request<T>]) -> Result<Option<(usize, T)>, Failed<T>> {
    let Some(index) = group_of(requests)?.test_any() else { return Ok(None) };
    Ok(Some((index, requests[index].0.collect().expect(DONE).map_err(Failed::at(index))?)))
}

/// Gives the results of all `requests` that are not spent, if all are done, and else takes none.
///
/// One that has failed is taken at once, alone. Only an object that does not decode fails later than
/// that, and loses the results before it.
pub fn test_all<T>(requests: &mut [Request<T>]) -> Result<Option<Vec<T>>, Failed<T>> {
    let Some(outcome) = group_of(requests)?.test_all() else { return Ok(None) };
    let taken =
        outcome.map_or_else(|failed| failed.index..failed.index + 1, |()| 0..requests.len());
    let unspent = taken.clone().zip(&mut requests[taken]).filter(|(_, it)| !it.0.is_spent());
    unspent
        .map(|(index, it)| it.0.collect().expect(DONE).map_err(Failed::at(index)))
        .collect::<Result<_, _>>()
        .map(Some)
}

fn group_of<T>(requests: &[Request<T>]) -> Result<Group<'_>, Failed<T>> {
    Group::of(requests).map_err(|error| Failed { index: 0, error, buffer: None })
}
