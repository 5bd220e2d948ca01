//! The segments against messages, and what becomes of members that disagree.

use std::sync::mpsc;
use std::time::Duration;

use super::lease::LEASE_LANE;
use super::segment::Lease;
use super::state::leases;
use crate::context::Members;
use crate::engine::ContextId;
use crate::fabric::Peer;
use crate::op::Sum;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Error, Fabrics, Options, Result};

fn job<T: Send + 'static>(
    nodes: &[usize],
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    job_over(Fabrics::ShmTcp, nodes, main)
}

fn job_over<T: Send + 'static>(
    fabrics: Fabrics,
    nodes: &[usize],
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    job_with(Options::new().fabrics(fabrics).nodes(nodes.to_vec()), nodes.len(), main)
}

fn job_with<T: Send + 'static>(
    options: Options,
    ranks: usize,
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || done.send(options.local(ranks, main)));
    outcome.recv_timeout(Duration::from_secs(120)).expect("the job hung")
}

/// Sums of these round differently under different bracketings.
fn terms(rank: usize, count: usize) -> Vec<f64> {
    (0..count)
        .map(|at| ((at * 31 + rank * 17) % 101) as f64 / 7.0 * 10_f64.powi((rank % 5) as i32))
        .collect()
}

/// Inline, in a small slot, in a buffer, sliced, and in several pieces with a ragged last one.
const COUNTS: [usize; 9] = [0, 1, 4, 5, 48, 49, 700, 4_099, 70_001];

/// This rank's results of every kind of reduction, which its blocking and nonblocking forms share.
fn reductions(comm: &Comm, counts: &[usize]) -> Result<Vec<Vec<f64>>> {
    let (rank, size, mut results) = (comm.rank(), comm.size(), Vec::new());
    for &count in counts {
        let own = terms(rank, count);
        let counts = Vec::from_iter((0..size).map(|to| (count + to * 7 % size) / size));
        let blocks = terms(rank, counts.iter().sum());
        let under_way = (
            comm.iallreduce(own.clone(), Sum)?,
            comm.iscan(own.clone(), Sum)?,
            comm.iexscan(own.clone(), Sum)?,
            comm.ireduce_scatterv(blocks.clone(), &counts, Sum)?,
        );
        let [mut total, mut prefix, mut before] = [(); 3].map(|()| vec![0.0; count]);
        let mut block = vec![0.0; counts[rank]];
        comm.allreduce_into(&own, &mut total, Sum)?;
        comm.scan_into(&own, &mut prefix, Sum)?;
        comm.exscan_into(&own, &mut before, Sum)?;
        comm.reduce_scatterv_into(&blocks, &counts, &mut block, Sum)?;
        assert!(under_way.3.wait()? == block, "reduce_scatterv of {count}");
        assert!(under_way.2.wait()?.is_none_or(|it| it == before), "exscan of {count}");
        assert!(under_way.1.wait()? == prefix, "scan of {count}");
        assert!(under_way.0.wait()? == total, "allreduce of {count}");
        results.extend([total, prefix, block].into_iter().chain((rank > 0).then_some(before)));
    }
    Ok(results)
}

fn compare_forms(comm: &Comm, counts: &[usize]) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    for (turn, &count) in counts.iter().enumerate() {
        let (root, own) = ((turn + size - 1) % size, terms(rank, count));
        let total = comm.iallreduce(own.clone(), Sum)?.wait()?;
        let (mut into, mut in_place) = (vec![0.0; count], own.clone());
        comm.allreduce_into(&own, &mut into, Sum)?;
        comm.allreduce_in_place(&mut in_place, Sum)?;
        assert!(into == total && in_place == total, "allreduce of {count}");

        let (mut into, mut in_place) = (vec![0.0; count], own.clone());
        comm.reduce_into(root, &own, &mut into, Sum)?;
        comm.reduce_in_place(root, &mut in_place, Sum)?;
        assert!(rank != root || (into == total && in_place == total), "reduce of {count}");

        let mut shared = own.clone();
        comm.broadcast(root, &mut shared)?;
        assert!(shared == terms(root, count), "broadcast of {count}");

        let all: Vec<f64> = (0..size).flat_map(|rank| terms(rank, count)).collect();
        let mut gathered = vec![0.0; all.len()];
        comm.gather_into(root, &own, &mut gathered)?;
        assert!(rank != root || gathered == all, "gather of {count}");
        comm.allgather_into(&own, &mut gathered)?;
        assert!(gathered == all, "allgather of {count}");
        assert!(comm.iallgather(own.clone())?.wait()? == all, "iallgather of {count}");
        // Of three lengths, from the last rank's to the first's.
        let places = (0..size)
            .map(|of| (size - 1 - of) * count..(size - 1 - of) * count + count * (of % 3) / 2);
        let places = Vec::from_iter(places);
        comm.allgatherv_into(&own[..places[rank].len()], &mut gathered, &places)?;
        for (of, place) in places.into_iter().enumerate() {
            assert!(gathered[place.clone()] == terms(of, place.len()), "allgatherv of {count}");
        }
        comm.scatter_into(root, &all, &mut into)?;
        assert!(into == own, "scatter of {count}");

        let mut blocks: Vec<f64> =
            (0..size).flat_map(|to| terms(rank * size + to, count)).collect();
        let transposed: Vec<f64> =
            (0..size).flat_map(|from| terms(from * size + rank, count)).collect();
        comm.alltoall_into(&blocks, &mut gathered)?;
        comm.alltoall_in_place(&mut blocks)?;
        assert!(gathered == transposed && blocks == transposed, "alltoall of {count}");
        let blocks: Vec<f64> = (0..size).flat_map(|to| terms(rank * size + to, count)).collect();
        gathered.clone_from(&blocks);
        if rank == root {
            comm.alltoall_in_place(&mut gathered)?
        } else {
            comm.alltoall_into(&blocks, &mut gathered)?
        }
        assert!(gathered == transposed, "alltoall of {count}, in place on one rank");
        comm.barrier()?;
    }
    Ok(())
}

#[test]
fn segments_give_the_bits_that_messages_do() {
    for nodes in [&[0; 2][..], &[0; 3], &[0; 5], &[0; 6], &[0; 11], &[0, 1, 0, 0, 1, 2, 0, 0]] {
        agree_with_messages(nodes, &COUNTS);
    }
}

#[test]
fn a_tree_gives_the_bits_that_messages_do() {
    agree_with_messages(&[0; 17], &COUNTS[..8]);
    agree_with_messages(&[0; 40], &COUNTS[..7]);
    agree_with_messages(&[[0; 19], [1; 19]].concat(), &COUNTS[..7]);
}

fn agree_with_messages(nodes: &[usize], counts: &'static [usize]) {
    job(nodes, |world| compare_forms(&world, counts)).unwrap();
    let [segments, messages] = [Fabrics::ShmTcp, Fabrics::Tcp]
        .map(|fabrics| job_over(fabrics, nodes, |world| reductions(&world, counts)).unwrap());
    assert!(segments == messages, "on nodes {nodes:?}");
}

#[test]
fn nonblocking_calls_run_in_segments_while_their_rank_waits_for_something_else() {
    job(&[0; 3], |world| {
        for turn in 0..200 {
            let calls = (0..5).map(|call| world.iallreduce(vec![turn + call], Sum));
            let calls = calls.collect::<Result<Vec<_>>>()?;
            // Rank 0 only receives this once its calls have ended on rank 1.
            let mut totals = Vec::new();
            if world.rank() == 0 {
                world.recv_into(1, 0, &mut [0_u8; 0])?;
            }
            for call in calls.into_iter().rev() {
                totals.extend(call.wait()?);
            }
            if world.rank() == 1 {
                world.send(0, 0, &[0_u8; 0])?;
            }
            assert!(totals.into_iter().eq((0..5).rev().map(|call| 3 * (turn + call))));
        }
        assert_eq!(leases(&world.context), [true; 2]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_root_that_runs_ahead_overwrites_nothing_unread() {
    // In flags, small slots and buffers, with runs of each that are longer than a lap.
    let counts =
        [1, 1, 1, 96, 1, 97, 2048].into_iter().chain([9; 70]).chain([97; 12]).chain([2048; 12]);
    for (members, calls_per_root) in [(2, 1), (2, 500), (3, 1), (3, 500), (7, 2)] {
        let counts = counts.clone();
        job(&vec![0; members], move |world| {
            for (call, count) in (0..3_000_u32).zip(counts.clone().cycle()) {
                let root = call as usize / calls_per_root % members;
                let mut values = vec![if world.rank() == root { call } else { 0 }; count];
                world.broadcast(root, &mut values)?;
                assert_eq!(values, vec![call; count]);
            }
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn segments_run_out_and_come_back() {
    fn is_leased_by_use(comm: &Comm, count: usize) -> Result<bool> {
        for call in 0..5 {
            let mut values = vec![call; count];
            comm.allreduce_in_place(&mut values, Sum)?;
            assert_eq!(values, vec![call * comm.size(); count]);
        }
        Ok(leases(&comm.context)[0])
    }
    job(&[0; 3], |world| {
        // Few segments have room for long payloads, and the world holds one of those.
        for (count, segments) in [(1, 240), (100, 15)].repeat(2) {
            let comms: Vec<Comm> = (0..segments + 5).map(|_| world.dup()).collect::<Result<_>>()?;
            let leased = comms.iter().map(|comm| is_leased_by_use(comm, count));
            let leased: Vec<bool> = leased.collect::<Result<_>>()?;
            assert_eq!(leased, [vec![true; segments], vec![false; 5]].concat());
            drop(comms);
            world.barrier()?;
        }
        Ok(())
    })
    .unwrap();
}

/// An alltoallv in which `from` sends `to` so many numbers, and `to` expects `expected`.
fn exchange_unevenly(
    comm: &Comm,
    sent: impl Fn(usize, usize) -> usize,
    expected: impl Fn(usize, usize) -> usize,
) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let end_to_end = |count: &dyn Fn(usize) -> usize| {
        let place = |end: &mut usize, peer| Some(std::mem::replace(end, *end + count(peer))..*end);
        Vec::from_iter((0..size).scan(0, place))
    };
    let input = Vec::from_iter((0..size).flat_map(|to| terms(rank * size + to, sent(rank, to))));
    let all = (0..size).flat_map(|from| terms(from * size + rank, expected(from, rank)));
    let (all, from) = (Vec::from_iter(all), end_to_end(&|to| sent(rank, to)));
    let mut output = vec![0.0; all.len()];
    comm.alltoallv_into(&input, &from, &mut output, &end_to_end(&|from| expected(from, rank)))?;
    assert!(output == all);
    Ok(())
}

#[test]
fn an_alltoallv_mixes_empty_posted_and_long_blocks() {
    for members in [2, 3, 8, 33] {
        job(&vec![0; members], move |world| {
            let longest_posted = super::uneven::short_bytes_max(members) / size_of::<f64>();
            let counts = [0, 1, longest_posted, 0, 0, longest_posted + 1, 40];
            for call in 0..2 * counts.len() {
                let mixed = |from, to| counts[(call + 3 * from + to) % counts.len()];
                let ring = |from, to| if to == (from + 1) % members { mixed(0, 0) } else { 0 };
                exchange_unevenly(&world, mixed, mixed)?;
                exchange_unevenly(&world, ring, ring)?;
                exchange_unevenly(&world, |_, _| longest_posted, |_, _| longest_posted)?;
            }
            assert_eq!(super::steps_posted(&world.context), 6 * counts.len() as u64);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn an_alltoallv_names_a_pair_that_disagrees_on_a_length() {
    for (sent, expected) in [(2, 3), (0, 3), (2, 5_000), (5_000, 3)] {
        let of_pair = |count| move |from, to| if (from, to) == (2, 0) { count } else { 1 };
        let error =
            job(&[0; 3], move |it| exchange_unevenly(&it, of_pair(sent), of_pair(expected)));
        let error = error.unwrap_err().to_string();
        let lengths = [format!("sending {}", 8 * sent), format!("expecting {}", 8 * expected)];
        assert!(lengths.iter().all(|length| error.contains(length)), "{error}");
    }
}

#[test]
fn pairs_that_exchange_nothing_need_not_agree_on_a_type() {
    fn within_pair<T: crate::Element + PartialEq>(comm: &Comm, value: T) -> Result<()> {
        let places = Vec::from_iter((0..4).map(|peer| 0..usize::from(peer == comm.rank() ^ 1)));
        // The fourth call leases segments.
        for _ in 0..6 {
            let mut output = [T::zeroed()];
            comm.alltoallv_into(&[value], &places, &mut output, &places)?;
            assert!(output == [value]);
        }
        Ok(())
    }
    for is_checked in [false, true] {
        let main = |world: Comm| {
            let comm = world.dup()?;
            if comm.rank() < 2 { within_pair(&comm, 7_i32) } else { within_pair(&comm, 0.5_f64) }
        };
        job_with(Options::new().check(is_checked), 4, main).unwrap();
    }
}

#[test]
fn a_reduce_scatter_whose_counts_differ_but_add_up_alike_is_an_error() {
    let error = job(&[0; 2], |world| {
        let counts = [[3_000, 1_000], [1_000, 3_000]][world.rank()];
        world.reduce_scatterv(&[1_i32; 4_000], &counts, Sum)
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("other counts"), "{error}");
}

#[test]
fn two_roots_that_read_nothing_still_fail_the_job() {
    let at_the_end = job(&[0; 2], |world| world.broadcast(world.rank(), &mut [0]));
    let at_the_next_call = job(&[0; 2], |world| {
        world.broadcast(world.rank(), &mut [0])?;
        world.barrier()?;
        Err::<(), _>(Error::other("the barrier passed"))
    });
    for error in [at_the_end, at_the_next_call].map(|outcome| outcome.unwrap_err().to_string()) {
        assert!(error.contains("root 0") && error.contains("root 1"), "{error}");
    }
}

#[test]
fn a_broadcast_whose_lengths_lie_on_both_sides_of_the_segment_limit_is_an_error() {
    let long_root =
        job(&[0; 2], |world| world.broadcast(0, &mut vec![0_u8; [200_000, 100][world.rank()]]));
    let short_root =
        job(&[0; 2], |world| world.broadcast(1, &mut vec![0_u8; [200_000, 100][world.rank()]]));
    for error in [long_root, short_root].map(|outcome| outcome.unwrap_err().to_string()) {
        assert!(error.contains("200000 bytes") && error.contains("100 bytes"), "{error}");
    }
}

#[test]
fn a_broadcast_across_nodes_goes_in_pieces_that_hide_no_mismatch() {
    let nodes = [0, 0, 1, 1, 1];
    job(&nodes, |world| {
        for root in [0, 3] {
            let mut values = terms(world.rank(), 300_001);
            world.broadcast(root, &mut values)?;
            assert!(values == terms(root, 300_001));
        }
        Ok(())
    })
    .unwrap();
    // Two pieces against three of the same length.
    let unequal = job(&nodes, |world| {
        world.broadcast(0, &mut vec![0_u8; if world.rank() < 2 { 3 << 20 } else { 2 << 20 }])
    });
    let error = unequal.unwrap_err().to_string();
    assert!(error.contains("3145728") && error.contains("2097152"), "{error}");
}

#[test]
fn two_roots_share_no_buffer() {
    let error = job(&[0; 3], |world| {
        let (root, mut values) = (world.rank().min(1), vec![world.rank() as u8; 100_000]);
        world.barrier()?;
        world.broadcast(root, &mut values)?;
        assert!(values == [root as u8; 100_000]);
        Ok(())
    });
    let error = error.unwrap_err().to_string();
    assert!(error.contains("root 0") && error.contains("root 1"), "{error}");
}

#[test]
fn outputs_longer_than_the_cache_are_whole() {
    job(&[0; 4], |world| {
        let (rank, count) = (world.rank(), (1 << 17) + 3);
        let blocks: Vec<f64> = (0..4).flat_map(|to| terms(rank * 4 + to, count)).collect();
        let mut output = vec![0.0; blocks.len()];
        world.alltoall_into(&blocks, &mut output)?;
        let blocks_for = |to| (0..4).flat_map(move |from| terms(from * 4 + to, count));
        assert!(output.iter().copied().eq(blocks_for(rank)));
        world.broadcast(1, &mut output)?;
        assert!(output.iter().copied().eq(blocks_for(1)));
        world.allgather_into(&blocks[2 * count..3 * count], &mut output)?;
        assert!(output.into_iter().eq(blocks_for(2)));
        let mut total = blocks.clone();
        world.allreduce_in_place(&mut total, Sum)?;
        assert!(total == world.iallreduce(blocks, Sum)?.wait()?);
        let term = |of: usize, at: usize| terms(of * 4, at + 1)[at];
        for at in [0, 77, count - 1] {
            assert_eq!(total[at], (term(0, at) + term(1, at)) + (term(2, at) + term(3, at)));
        }
        Ok(())
    })
    .unwrap();
}

/// Each of an element's `WORDS` is a run of ranks, and joining two shows any gap or swap.
fn reduce_runs<const WORDS: usize>(world: &Comm, count: usize) -> Result<()> {
    let join = |left: [[u16; 3]; WORDS], right: [[u16; 3]; WORDS]| {
        std::array::from_fn(|word| {
            let ([first, end, faults], [next, last_end, more_faults]) = (left[word], right[word]);
            [first, last_end, faults + more_faults + u16::from(end != next)]
        })
    };
    let runs = |first: usize, end: usize| {
        Vec::from_iter((0..count).map(|at| [[(at + first) as u16, (at + end) as u16, 0]; WORDS]))
    };
    let (mut own, all) = (runs(world.rank(), world.rank() + 1), runs(0, world.size()));
    let mut total = runs(0, 0);
    world.allreduce_into(&own, &mut total, join)?;
    world.allreduce_in_place(&mut own, join)?;
    assert!(total == all && own == all, "{count} elements of {} bytes", 6 * WORDS);
    Ok(())
}

#[test]
fn long_reductions_cut_no_element_of_any_size_and_keep_rank_order() {
    for members in [3, 5, 11, 19] {
        job(&vec![0; members], |world| {
            [750, 2_001, 40_001, 300_001]
                .into_iter()
                .try_for_each(|count| reduce_runs::<1>(&world, count))?;
            reduce_runs::<16>(&world, 4_001)?;
            reduce_runs::<1024>(&world, 61)?;
            reduce_runs::<2048>(&world, 2)?;
            reduce_runs::<2048>(&world, 41)
        })
        .unwrap();
    }
}

#[test]
fn a_swap_that_a_member_missed_is_the_last() {
    let errors = job(&[0; 3], |world| {
        let mut blocks = [0_u8; 3 << 12];
        let first = match world.rank() {
            0 => world.barrier(),
            _ => world.alltoall_in_place(&mut blocks),
        };
        assert!(matches!(first, Err(Error::Collective { .. })), "{first:?}");
        let second = world.alltoall_in_place(&mut blocks).unwrap_err().to_string();
        assert!(second.contains("disagree"), "{second}");
        Ok(())
    });
    let error = errors.unwrap_err().to_string();
    assert!(error.contains("while finishing") && error.contains("disagree"), "{error}");
}

#[test]
fn wide_elements_are_reduced_where_a_rank_is_alone_on_its_node() {
    for nodes in [&[0][..], &[0, 0, 1]] {
        job(nodes, |world| {
            let add = crate::op::Commutative(|a: [usize; 9], b: [usize; 9]| [a[0] + b[0]; 9]);
            assert_eq!(world.allreduce([1; 9], add)?, [world.size(); 9]);
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn a_crowd_stays_unbound() {
    let allowed = || rustix::thread::sched_getaffinity(None).unwrap();
    job(&vec![0; allowed().count() as usize + 1], |world| {
        let before = rustix::thread::sched_getaffinity(None).unwrap();
        (0..100).try_for_each(|_| world.barrier())?;
        assert!(rustix::thread::sched_getaffinity(None).unwrap() == before);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_lease_that_its_owner_never_gave_is_refused() {
    // Rank 0's own, the world's, one that nobody holds, an expired one, and one beyond the node.
    for (local_rank, segment, generation) in
        [(0, 16, 1), (1, 0, 1), (1, 2, 1), (1, 16, 0), (7, 16, 1)]
    {
        let forged = Lease::new(local_rank, segment, generation).0;
        let outcome = job(&[0; 2], move |world| {
            let comm = world.dup()?;
            (0..3).try_for_each(|_| comm.barrier())?;
            if comm.rank() == 0 {
                (0..2).try_for_each(|_| comm.barrier())?;
                return Err(Error::other("rank 0 passed a barrier alone"));
            }
            let signature = Signature::plain(Kind::Barrier);
            crate::collective::blocking(&comm.context, signature, async |round| {
                let lane = round.lane(LEASE_LANE);
                lane.exchange(0, bytemuck::bytes_of(&forged), 0, &mut [0; 8]).await?;
                lane.send(0, &[]).await?;
                round.send(0, &[]).await
            })
        });
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains("disagree on who its members are"), "{forged:?}: {error}");
    }
}

#[test]
fn a_damaged_list_of_members_makes_no_communicator() {
    job(&[0; 2], |world| {
        let (context, id) = (&world.context, world.context.rank_state().fresh_context_id());
        let (me, other) = (Peer::new(world.rank()), Peer::new(1 - world.rank()));
        let is_made = |peers: [Peer; 2], ids: [ContextId; 2]| {
            context.gathered(id, Members::new(peers.into(), ids.into()), None).is_ok()
        };
        assert!(is_made([me, other], [id, id]));
        assert!(!is_made([other, other], [id, id]));
        assert!(!is_made([me, other], [ContextId::numbered(9), id]));
        for theirs in [ContextId::WORLD, id.for_collectives(), id.aside(0)] {
            assert!(!is_made([me, other], [id, theirs]));
        }
        Ok(())
    })
    .unwrap();
}
