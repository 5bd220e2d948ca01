use std::io::Write;
use std::net::TcpStream;
use std::sync::{Barrier, OnceLock};
use std::thread;

use rmpi::op::Sum;
use rmpi::{Comm, Reach, Result};
use rustix::process::Signal;

use crate::actor;
use crate::support::{Run, eventually};

/// Runs jobs of threads side by side. Each has its size, and gets its index.
fn side_by_side(
    sizes: &'static [usize],
    main: impl Fn(usize, Comm) -> Result<()> + Send + Sync + 'static,
) {
    let jobs = thread::spawn(move || {
        thread::scope(|scope| {
            for (job, &size) in sizes.iter().enumerate() {
                let main = &main;
                scope.spawn(move || rmpi::local(size, |world| main(job, world)).unwrap());
            }
        })
    });
    eventually("all jobs end", || jobs.is_finished());
    jobs.join().unwrap();
}

#[test]
fn separate_launches_meet() {
    let mut server = actor("-n 3 -npernode 2", "serve this").start();
    let name = server.line();
    let caller = actor("-n 2", "call").arg(format!("{name}\r\n")).run().succeeds();
    assert_eq!((caller.column("rank"), caller.column("of")), ("3 4".into(), "5 5".into()));
    assert_eq!(server.finish().succeeds().column("node"), "2 2 1");
}

#[test]
fn the_death_of_a_job_that_never_sent_is_an_error_that_names_rank_and_host() {
    let mut server = actor("", "listen").start();
    let mut caller = actor("", "mute").arg(server.line()).start();
    assert_eq!(caller.line(), "connected");
    caller.signal(Signal::KILL);
    let (complaint, system) = (server.finish().succeeds().stdout, rustix::system::uname());
    let host = format!("({})", system.nodename().to_string_lossy());
    assert!(
        complaint.contains("lost contact with rank 0 of job") && complaint.contains(&host),
        "{complaint}"
    );
}

#[test]
fn jobs_join_one_after_another_and_all_reach_each_other() {
    let names = [OnceLock::new(), OnceLock::new(), OnceLock::new()];
    side_by_side(&[2, 1, 3, 2], move |job, world| {
        let mut all = match job {
            0 => world,
            _ => world.connect(0, names[job - 1].wait() as &String)?.merge(true)?,
        };
        for name in &names[job..] {
            let root = all.size() - 1;
            let port = (all.rank() == root).then(|| all.open_port(Reach::ThisHost)).transpose()?;
            port.iter().for_each(|port| name.set(port.name().to_owned()).unwrap());
            all = all.accept(root, port.as_ref())?.merge(false)?;
        }
        assert_eq!(all.alltoallv(vec![[all.rank()]; 8])?.values(), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(all.allgather(&[job])?, [0, 0, 1, 2, 2, 2, 3, 3]);
        all.disconnect()
    });
}

#[test]
fn jobs_meet_again_whatever_each_remembers() {
    let name = OnceLock::new();
    side_by_side(&[2, 3], move |job, world| {
        let port = world.open_port(Reach::ThisHost)?;
        if (job, world.rank()) == (0, 0) {
            name.set(port.name().to_owned()).unwrap();
        }
        let mut kept = Vec::new();
        for round in 0..6 {
            let inter =
                if job == 0 { world.accept(0, &port)? } else { world.connect(0, name.wait())? };
            kept.extend((job == 0 && round == 1).then(|| inter.remote_group()));
            if round >= 3 {
                assert_eq!(
                    inter.alltoall(&vec![round; inter.remote_size()])?,
                    vec![round; inter.remote_size()]
                );
            }
            assert!(
                kept.iter().all(
                    |group| group.compare(&inter.remote_group()) == rmpi::Comparison::Identical
                )
            );
            inter.disconnect()?;
        }
        Ok(())
    });
}

#[test]
fn disconnect_finishes_sends_that_nobody_waits_for() {
    let name = OnceLock::new();
    side_by_side(&[1, 1], move |job, world| {
        if job == 0 {
            let port = world.open_port(Reach::ThisHost)?;
            name.set(port.name().to_owned()).unwrap();
            let inter = world.accept(0, &port)?;
            drop(inter.isend(0, 0, vec![7_u8; 20 << 20])?);
            return inter.disconnect();
        }
        let inter = world.connect(0, name.wait())?;
        let request = inter.irecv(0, 0, vec![0_u8; 20 << 20])?;
        inter.disconnect()?;
        assert!(request.wait()?.0.iter().all(|&byte| byte == 7));
        Ok(())
    });
}

#[test]
fn only_the_right_name_of_an_open_port_gets_in() {
    let (name, refused) = (OnceLock::new(), Barrier::new(3));
    side_by_side(&[1, 2], move |job, world| {
        if job == 0 {
            let port = world.open_port(Reach::ThisHost)?;
            assert!(!format!("{port:?}").contains("rmpi:"));
            name.set(port.name().to_owned()).unwrap();
            assert_eq!(world.accept(0, &port)?.allreduce(0, Sum)?, 2);
            refused.wait();
            // Time for the next call to be waiting when the port closes.
            thread::sleep(std::time::Duration::from_millis(300));
            return Ok(());
        }
        let complaint = |name: &str| world.connect(0, name).unwrap_err().to_string();
        let (_, address) = name.wait().split_once('@').unwrap();
        let (_silent, mut noisy) = (TcpStream::connect(address)?, TcpStream::connect(address)?);
        noisy.write_all(&[b'?'; 100])?;
        assert!(complaint("localhost:80").contains("a port's name looks like"));
        assert!(complaint(&format!("rmpi:1234@{address}")).contains("knows no such name"));
        world.connect(0, name.wait())?.allreduce(1, Sum)?;
        refused.wait();
        assert!(complaint(name.wait()).contains("cannot connect to the port"));
        Ok(())
    });
}

#[test]
fn a_failure_ends_a_wait_for_callers() {
    let job = thread::spawn(|| {
        rmpi::local(2, |world| match world.rank() {
            0 => world.self_comm().accept(0, &world.open_port(Reach::ThisHost)?).map(drop),
            _ => Err("no input".into()),
        })
    });
    eventually("the job ends", || job.is_finished());
    assert!(job.join().unwrap().unwrap_err().to_string().contains("no input"));
}
