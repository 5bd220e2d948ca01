//! An rsmpi program that knows nothing of rmpi, and checks its own results on any number of ranks.

use std::mem::MaybeUninit;

use mpi::collective::{SystemOperation, UserOperation};
use mpi::datatype::PartitionMut;
use mpi::ffi;
use mpi::topology::{Color, CommunicatorRelation, SimpleCommunicator};
use mpi::traits::*;
use num_complex::Complex;

fn main() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    assert!(mpi::environment::library_version().unwrap().starts_with("rmpi "));
    point_to_point(&world);
    requests(&world);
    collectives(&world);
    derived_types(&world);
    user_operations(&world);
    splits(&world);
    grids(&world);
    attributes(&world);
    raw_calls(&world);
    let nodes = sum(&world, i32::from(world.split_shared(0).rank() == 0));
    if world.rank() == 0 {
        println!("ranks {}, nodes {nodes}", world.size());
    }
}

/// The ranks before and after this one, in a ring.
fn neighbors(comm: &impl Communicator) -> (i32, i32) {
    ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size())
}

fn sum<T: Equivalence + Default>(comm: &impl Communicator, value: T) -> T {
    let mut total = T::default();
    comm.all_reduce_into(&value, &mut total, SystemOperation::sum());
    total
}

fn point_to_point(world: &SimpleCommunicator) {
    let (previous, next) = neighbors(world);
    let (to, from) = (world.process_at_rank(next), world.process_at_rank(previous));
    let (got, status) = mpi::point_to_point::send_receive::<i32, _, _, _>(&next, &to, &from);
    assert_eq!((got, status.source_rank()), (world.rank(), previous));

    // It is long enough to wait for its receive, which learns its length from a probe.
    let long = vec![f64::from(world.rank()); 300_000];
    mpi::request::scope(|scope| {
        let sending = to.immediate_send_with_tag(scope, &long[..], 7);
        let (got, status) = world.any_process().receive_vec::<f64>();
        assert_eq!((status.source_rank(), status.tag()), (previous, 7));
        assert!(got == vec![f64::from(previous); long.len()]);
        sending.wait();
    });
    world.barrier();
}

fn requests(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let mut got = vec![-1; size as usize];
    mpi::request::multiple_scope(2 * size as usize, |scope, requests| {
        for (other, slot) in (0..).zip(&mut got) {
            requests.add(world.process_at_rank(other).immediate_receive_into(scope, slot));
            requests.add(world.process_at_rank(other).immediate_send(scope, &rank));
        }
        let mut done = Vec::new();
        requests.wait_all(&mut done);
        assert_eq!(done.len(), 2 * size as usize);
    });
    assert_eq!(got, Vec::from_iter(0..size));

    let mut highest = -1;
    mpi::request::scope(|scope| {
        world.immediate_all_reduce_into(scope, &rank, &mut highest, SystemOperation::max()).wait();
    });
    assert_eq!(highest, size - 1);
}

fn collectives(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let mut word = [rank as u8; 3];
    world.process_at_rank(size - 1).broadcast_into(&mut word[..]);
    assert_eq!(word, [size as u8 - 1; 3]);

    let mut before = 0;
    world.scan_into(&1, &mut before, SystemOperation::sum());
    assert_eq!(before, rank + 1);

    let (row, mut column) =
        (Vec::from_iter((0..size).map(|to| 10 * rank + to)), vec![0; size as _]);
    world.all_to_all_into(&row[..], &mut column[..]);
    assert_eq!(column, Vec::from_iter((0..size).map(|from| 10 * from + rank)));

    let expected = Vec::from_iter((0..size).flat_map(|from| vec![from; from as usize]));
    let starts = Vec::from_iter((0..size).map(|from| from * (from - 1) / 2));
    let mut all = vec![-1; expected.len()];
    let mut blocks = PartitionMut::new(&mut all[..], Vec::from_iter(0..size), starts);
    world.all_gather_varcount_into(&vec![rank; rank as usize][..], &mut blocks);
    assert_eq!(all, expected);

    assert_eq!(sum(world, Complex::new(1.0, -2.0)), Complex::new(1.0, -2.0) * f64::from(size));
    assert_eq!(sum(world, Complex::new(1.0, -2.0)), Complex::new(1.0, -2.0) * size as f32);
}

#[derive(Equivalence, Clone, Debug, Default, PartialEq)]
struct Particle {
    is_charged: bool,
    position: [f64; 3],
    id: u16,
}

fn derived_types(world: &SimpleCommunicator) {
    let of = |rank: i32| Particle {
        is_charged: rank % 2 == 0,
        position: [rank.into(), 0.5, -1.0],
        id: rank as u16,
    };
    let mut all = vec![Particle::default(); world.size() as usize];
    world.all_gather_into(&of(world.rank()), &mut all[..]);
    assert_eq!(all, Vec::from_iter((0..world.size()).map(of)));
}

fn user_operations(world: &SimpleCommunicator) {
    let append_digits = UserOperation::associative(|left, right| {
        let (left, right) = (left.downcast::<u64>().unwrap(), right.downcast::<u64>().unwrap());
        for (left, right) in left.iter().zip(right) {
            *right += left * 10_u64.pow(right.ilog10() + 1);
        }
    });
    let mut digits = 0_u64;
    world.all_reduce_into(&(world.rank() as u64 + 1), &mut digits, &append_digits);
    assert_eq!(digits, (1..=world.size() as u64).fold(0, |number, digit| 10 * number + digit));
}

fn splits(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let half = world.split_by_color_with_key(Color::with_value(rank % 2), -rank).unwrap();
    assert_eq!(half.rank(), (size - 1 - rank) / 2);
    assert_eq!(sum(&half, rank), (rank % 2..size).step_by(2).sum());
    assert!(world.split_by_color(Color::undefined()).is_none());
    assert_eq!(world.split_by_subgroup(&world.group().include(&[0])).is_some(), rank == 0);
    assert_eq!(world.compare(&world.duplicate()), CommunicatorRelation::Congruent);
}

fn grids(world: &SimpleCommunicator) {
    let grid = world.create_cartesian_communicator(&[world.size(), 1], &[true, false], false);
    let (grid, (previous, next)) = (grid.unwrap(), neighbors(world));
    assert_eq!(grid.rank_to_coordinates(world.rank()), [world.rank(), 0]);
    assert_eq!(grid.shift(0, 1), (Some(previous), Some(next)));
    assert_eq!(grid.shift(1, 1), (None, None));
    assert_eq!(grid.subgroup(&[false, true]).size(), 1);
}

fn attributes(world: &SimpleCommunicator) {
    #[derive(Clone)]
    struct Label(i32);
    impl CommAttribute for Label {
        const CLONE_ON_DUP: bool = true;
    }
    let mut labelled = world.duplicate();
    labelled.set_attr(Label(5));
    assert_eq!(labelled.duplicate().get_attr::<Label>().map(|label| label.0), Some(5));
}

/// What rsmpi does not wrap, programs call through `mpi::ffi`.
fn raw_calls(world: &SimpleCommunicator) {
    let (mut group, mut ranges, mut members) =
        (MaybeUninit::uninit(), [[0, world.size() - 1, 2]], 0);
    // SAFETY: the arguments are what the standard asks for, and the first call sets the group.
    unsafe {
        let all = world.group();
        let code =
            ffi::MPI_Group_range_incl(all.as_raw(), 1, ranges.as_mut_ptr(), group.as_mut_ptr());
        assert_eq!(code as u32, ffi::MPI_SUCCESS);
        ffi::MPI_Group_size(group.assume_init(), &mut members);
        ffi::MPI_Group_free(group.as_mut_ptr());
        assert_eq!(group.assume_init(), ffi::RSMPI_GROUP_NULL);
        let number: ffi::RSMPI_Fint = ffi::RSMPI_Comm_c2f(world.as_raw());
        assert_eq!(ffi::RSMPI_Comm_f2c(number), ffi::RSMPI_COMM_WORLD);
    }
    assert_eq!(members, (world.size() + 1) / 2);
}
