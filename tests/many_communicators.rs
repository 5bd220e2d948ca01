//! Communicators by the hundred thousand. This is a program of its own, since it measures memory.

use rmpi::op::Sum;

fn resident_bytes() -> usize {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    statm.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * rustix::param::page_size()
}

#[test]
fn a_million_come_and_go_in_flat_memory_and_a_hundred_thousand_live_at_once() {
    std::thread::spawn(|| {
        std::thread::sleep(std::time::Duration::from_secs(600));
        eprintln!("the test hung");
        std::process::exit(1)
    });
    rmpi::local(2, |world| {
        let other = 1 - world.rank();
        let mut settled = 0;
        for made in 0..1_000_000 {
            let comm = if made % 2 == 0 { world.dup()? } else { world.split(0, 0)? };
            // Used enough to lease shared memory, if any is to be had.
            for _ in 0..if made % 100 == 0 { 8 } else { 0 } {
                assert_eq!(comm.allreduce(made, Sum)?, 2 * made);
                comm.sendrecv_in_place(other, 0, other, 0, &mut [made])?;
            }
            if made == 50_000 {
                settled = resident_bytes();
            }
        }
        let growth = resident_bytes().saturating_sub(settled);
        assert!(growth < 1 << 20, "memory grew by {growth} bytes");
        world.barrier()?;

        let live: Vec<_> = (0..100_000).map(|_| world.dup()).collect::<Result<_, _>>()?;
        for (index, comm) in live.iter().enumerate() {
            comm.bsend(other, 0, &[index])?;
        }
        for (index, comm) in live.iter().enumerate().rev() {
            assert_eq!(comm.recv::<usize>(other, 0)?.0, [index]);
            assert_eq!(comm.allreduce(index, Sum)?, 2 * index);
        }
        Ok(())
    })
    .unwrap();
}
