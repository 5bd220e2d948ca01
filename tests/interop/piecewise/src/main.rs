//! An rsmpi program that has moved in part to rmpi's own API. It needs two ranks or more.

use std::ffi::c_void;

use mpi::topology::Color;
use mpi::traits::*;
use mpi_abi::{CComm, comm_from_raw};
use rmpi::op::Sum;

#[track_caller]
fn assert_refused(handle: *mut c_void, words: &str) {
    let message = comm_from_raw(handle).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

fn main() -> rmpi::Result<()> {
    assert_refused(mpi::ffi::MPI_COMM_WORLD.0, "MPI_Init has not been called");
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, size) = (world.rank(), world.size());

    let old = world.split_by_color_with_key(Color::with_value(0), -rank).unwrap();
    let handle = old.as_raw().0;
    let new = comm_from_raw(handle)?;
    assert_eq!(new.rank() as i32, size - 1 - rank);
    match old.rank() {
        0 => {
            old.process_at_rank(1).send_with_tag(&[1.5, 2.5][..], 3);
            assert_eq!(old.process_at_rank(1).receive_with_tag::<f64>(4).0, 4.0);
        }
        1 => new.send(0, 4, &[new.recv::<f64>(0, 3)?.0.iter().sum::<f64>()])?,
        _ => {}
    }
    // One collective call may be made through either API.
    let mut count = 0;
    if rank == 0 {
        old.all_reduce_into(&1, &mut count, mpi::collective::SystemOperation::sum());
    } else {
        count = new.allreduce(1, Sum)?;
    }
    assert_eq!(count, size);

    drop(old);
    assert_refused(handle, "was freed");
    assert_eq!(new.allreduce(1, Sum)?, size);

    let lent = CComm::new(new.clone())?;
    let handle = lent.as_raw();
    assert_eq!(comm_from_raw(handle)?.rank(), new.rank());
    drop(lent);
    assert_refused(handle, "was freed");

    drop(universe);
    assert_refused(world.as_raw().0, "has finished");
    assert!(matches!(new.barrier(), Err(rmpi::Error::Finished)));
    if rank == 0 {
        println!("ok");
    }
    Ok(())
}
