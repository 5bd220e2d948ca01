//! Starting, cancelling and freeing requests, and those that are partitioned or generalised.

use crate::object::request::Generalized;
use crate::prelude::*;

const PARTITIONED: &str = "partitioned";

#[track_caller]
pub fn start(request: InOut<Request>) -> Result<()> {
    let request = request.get()?.get()?;
    request.persistent("persistent")?.start().map_err(|error| request.with_handler(error))
}

#[track_caller]
pub fn startall(count: i32, array_of_requests: ArrayMut<Request>) -> Result<()> {
    for index in 0..length(count)? {
        start(array_of_requests.at(index))?;
    }
    Ok(())
}

pub fn cancel(request: InOut<Request>) -> Result<()> {
    let request = request.get()?.get()?;
    request.cancel().map_err(|error| request.with_handler(error))
}

pub fn request_free(request: InOut<Request>) -> Result<()> {
    Operation::abandon(request)
}

#[track_caller]
pub fn pready(partition: i32, request: Request) -> Result<()> {
    let request = request.get()?;
    request
        .persistent(PARTITIONED)?
        .mark_ready(partition)
        .map_err(|error| request.with_handler(error))
}

pub fn pready_range(partition_low: i32, partition_high: i32, request: Request) -> Result<()> {
    (partition_low..=partition_high).try_for_each(|partition| pready(partition, request))
}

pub fn pready_list(count: i32, array_of_partitions: Array<i32>, request: Request) -> Result<()> {
    array_of_partitions
        .slice(length(count)?)?
        .iter()
        .try_for_each(|&partition| pready(partition, request))
}

pub fn parrived(request: Request, partition: i32, flag: Out<i32>) -> Result<()> {
    let Some(request) = request.optional()? else { return flag.set(1) };
    let arrived = request.persistent(PARTITIONED)?.has_arrived(partition);
    flag.set(arrived.map_err(|error| request.with_handler(error))?.into())
}

pub fn grequest_start(
    query_fn: GrequestQueryFunction,
    free_fn: GrequestFreeFunction,
    cancel_fn: GrequestCancelFunction,
    extra_state: Address,
    request: Out<Request>,
) -> Result<()> {
    let functions =
        RequestFunctions { query: query_fn, free: free_fn, cancel: cancel_fn, state: extra_state };
    request.set(Operation::request(None, Generalized::new(functions)))
}

pub fn grequest_complete(request: Request) -> Result<()> {
    request.get()?.share().activity::<Generalized>("generalised")?.complete()
}
