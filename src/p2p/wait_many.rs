//! Waiting for several requests.

use std::sync::Arc;

use super::Request;
use crate::engine::{Completion, Engine, Need, Wait};
use crate::{Error, Result};

/// Waits for all of `requests`, and gives their results in the same order.
///
/// The first error ends the wait and drops the remaining requests.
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
    let ready =
        requests.iter().position(|request| request.flight().is_none() && !request.is_spent());
    let found = match ready {
        Some(index) => Some((index, None)),
        None => wait_for_flying("wait_any", requests)?
            .map(|(index, completion)| (index, Some(completion))),
    };
    found.map(|(index, completion)| Ok((index, requests[index].finish(completion)?))).transpose()
}

/// Waits until at least one of `requests` is done, and gives the index and result of all that are.
///
/// That spends them, as with [`wait_any`]; the vector is empty only if all were spent before. Each
/// has a result of its own, so that one failure loses no other message.
#[track_caller]
pub fn wait_some<T>(requests: &mut [Request<T>]) -> Result<Vec<(usize, Result<T>)>> {
    let any_ready =
        requests.iter().any(|request| request.flight().is_none() && !request.is_spent());
    let mut first = if any_ready { None } else { wait_for_flying("wait_some", requests)? };
    let mut done = Vec::new();
    for (index, request) in
        requests.iter_mut().enumerate().filter(|(_, request)| !request.is_spent())
    {
        let awaited = first.take_if(|(first, _)| *first == index).map(|(_, completion)| completion);
        let completion = awaited
            .or_else(|| request.flight().and_then(|(runtime, id)| runtime.enter().collect(id)));
        if completion.is_some() || request.flight().is_none() {
            done.push((index, request.finish(completion)));
        }
    }
    Ok(done)
}

/// Collects the first request that is done. `None` if none is under way.
#[track_caller]
fn wait_for_flying<T>(
    call: &'static str,
    requests: &[Request<T>],
) -> Result<Option<(usize, Completion)>> {
    let flights = || {
        requests.iter().enumerate().filter_map(|(index, request)| Some((index, request.flight()?)))
    };
    let Some((_, (runtime, _))) = flights().next() else { return Ok(None) };
    if !flights().all(|(_, (other, _))| Arc::ptr_eq(runtime, other)) {
        return Err(Error::Argument("these requests belong to different ranks".into()));
    }
    let flights: Vec<_> = flights().map(|(index, (_, id))| (index, id)).collect();
    let first_done = |engine: &mut Engine| {
        flights.iter().find_map(|&(index, id)| Some((index, engine.collect(id)?)))
    };
    let site = std::panic::Location::caller();
    let describe = || Wait::any(call, flights.iter().map(|&(_, id)| Need::Operation(id))).at(site);
    runtime.enter().wait_for(describe, first_done).map(Some)
}
