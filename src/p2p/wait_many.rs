//! Waiting for several requests.

use std::panic::Location;
use std::sync::Arc;

use super::borrow::Operation;
use super::{Request, Site};
use crate::engine::{Engine, Need, Wait};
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
    let Some(index) = wait_for_first("wait_any", requests)? else { return Ok(None) };
    Ok(Some((index, requests[index].0.collect().expect("it is done")?)))
}

/// Waits until at least one of `requests` is done, and gives the index and result of all that are.
///
/// That spends them, as with [`wait_any`]; the vector is empty only if all were spent before. Each
/// has a result of its own, so that one failure loses no other message.
#[track_caller]
pub fn wait_some<T>(requests: &mut [Request<T>]) -> Result<Vec<(usize, Result<T>)>> {
    if let Some(operation) = requests.iter().find_map(|request| request.0.operation()) {
        operation.runtime().enter().drain_before_scan(requests.len());
    }
    wait_for_first("wait_some", requests)?;
    let unspent = requests.iter_mut().enumerate().filter(|(_, request)| !request.0.is_spent());
    Ok(unspent.filter_map(|(index, request)| Some((index, request.0.collect()?))).collect())
}

/// The index of a request that is done. `None` if all are spent.
#[track_caller]
fn wait_for_first<T>(call: &'static str, requests: &[Request<T>]) -> Result<Option<usize>> {
    let mut operations = Vec::new();
    for (index, Request(flight)) in requests.iter().enumerate() {
        match flight.operation() {
            Some(operation) => operations.push((index, operation)),
            None if flight.is_spent() => {}
            None => return Ok(Some(index)),
        }
    }
    wait_for_operations(call, &operations, Location::caller())
}

fn wait_for_operations(
    call: &'static str,
    operations: &[(usize, &Operation)],
    site: Site,
) -> Result<Option<usize>> {
    let Some(runtime) = operations.first().map(|(_, first)| first.runtime()) else {
        return Ok(None);
    };
    if !operations.iter().all(|(_, other)| Arc::ptr_eq(runtime, other.runtime())) {
        return Err(Error::Argument("these requests belong to different ranks".into()));
    }
    let first_done = |engine: &mut Engine| {
        operations.iter().find(|(_, it)| engine.is_done(it.id())).map(|&(index, _)| index)
    };
    let needs = || operations.iter().map(|(_, operation)| Need::Operation(operation.id()));
    runtime.enter().wait_for(|| Wait::any(call, needs()).at(site), first_done).map(Some)
}
