//! A file that is replaced is the old one or the new one, whatever happens.

use std::fs::{self, Permissions};
use std::io::ErrorKind::*;
use std::os::unix::fs::{PermissionsExt, symlink};

use rmpi::Pointer;
use rustix::fs::{FlockOperation, fcntl_lock};

use crate::job;
use crate::scenes::{counting, fails};
use crate::support::{RMPIRUN, Run, Scratch, command, program, rmpirun};

fn names_in(directory: &Scratch) -> Vec<String> {
    let names = fs::read_dir(&directory.0).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn a_full_disk_fails_every_rank_and_keeps_the_old_file() {
    let script = r#"mount -t tmpfs -o size=2m none "$1" && exec "$2" $3 "$4" full "$1""#;
    for job in ["-n 1", "-n 3", "-n 4 -npernode 2"] {
        let (directory, mut contained) = (Scratch::new(), command("unshare"));
        contained.args(["-Urm", "sh", "-c", script, "sh"]).arg(&directory.0).args([RMPIRUN, job]);
        contained.arg(program("file-ranks")).run().succeeds();
    }
}

#[test]
fn a_killed_job_keeps_the_old_file_and_the_next_clears_up() {
    let directory = Scratch::new();
    let state = directory.file("state", "precious");
    // On one node, since a rank that loses a connection fails in good order and clears up.
    let run = |plot| rmpirun("-n 4").arg(program("file-ranks")).arg(plot).arg(&directory.0).run();
    run("killed").fails(137, &["rank 0"]);
    assert_eq!(fs::read(&state).unwrap(), b"precious");
    assert_eq!(names_in(&directory), [".state.partial", "state"]);
    run("replace").succeeds();
    assert_eq!(fs::read(&state).unwrap(), counting(81));
    assert_eq!(names_in(&directory), ["state"]);
}

#[test]
fn one_ranks_failure_keeps_the_old_file() {
    let directory = Scratch::new();
    let state = directory.file("state", "precious");
    job(3, &directory, |world, directory| {
        let state = directory.join("state");
        let outcome = world.replace_file(&state, |file| {
            file.write_all(Pointer::Shared, b"new")?;
            if world.rank() == 1 { Err("no more".into()) } else { Ok(()) }
        });
        match world.rank() {
            1 => assert_eq!(outcome.unwrap_err().to_string(), "no more"),
            _ => assert_eq!(fails(outcome, Other, "gave up: no more"), 1),
        }
        let outcome = world.replace_file(&state, |file| {
            let _ignored = file.write(if world.rank() == 2 { u64::MAX } else { 0 }, b"new");
            Ok(())
        });
        assert_eq!(fails(outcome, Other, "an earlier call failed"), 2);
        Ok(())
    });
    assert_eq!(fs::read(state).unwrap(), b"precious");
    assert_eq!(names_in(&directory), ["state"]);
}

#[test]
fn giving_up_meets_whatever_call_the_others_are_in() {
    type Call = fn(&rmpi::File) -> rmpi::Result<()>;
    let calls: [Call; 7] = [
        |file| file.write_all(0, b"new"),
        |file| file.read_all(Pointer::Shared, &mut [0_u8]),
        |file| file.iwrite_all(Pointer::Shared, vec![0_u8])?.wait().map(drop),
        |file| file.seek(Pointer::Shared, 1),
        |file| file.set_size(1),
        |file| file.set_atomic(true),
        |file| file.sync(),
    ];
    let directory = Scratch::new();
    job(3, &directory, move |world, directory| {
        for (call, quitter) in calls.into_iter().zip((0..3).cycle()) {
            let outcome = world.replace_file(directory.join("state"), |file| {
                drop(file.iwrite_all(0, vec![0_u8])?);
                if world.rank() == quitter {
                    file.write(u64::MAX, b"new")?;
                }
                for _ in 0..2 {
                    assert_eq!(fails(call(file), InvalidInput, "outside the offsets"), quitter);
                }
                Ok(())
            });
            assert_eq!(fails(outcome, InvalidInput, "outside the offsets"), quitter);
            world.barrier()?;
        }
        Ok(())
    });
    assert_eq!(names_in(&directory), [""; 0]);
}

#[test]
fn a_failed_sync_is_not_forgotten() {
    let directory = Scratch::new();
    let state = directory.file("state", "precious");
    rmpirun("-n 3")
        .arg(program("file-ranks"))
        .arg("failed-sync")
        .arg(&directory.0)
        .run()
        .succeeds();
    assert_eq!(fs::read(state).unwrap(), b"precious");
}

#[test]
fn another_file_under_the_drafts_name_is_not_written() {
    for stale in ["", "an earlier draft"] {
        let directory = Scratch::new();
        ["0", "1"].iter().for_each(|rank| fs::create_dir(directory.0.join(rank)).unwrap());
        let state = directory.file("0/state", "precious");
        let other = directory.file("1/.state.partial", stale);
        let mut launch = rmpirun("-n 2 -npernode 1");
        let outcome = launch.arg(program("file-ranks")).arg("apart").arg(&directory.0).run();
        outcome.fails(1, &["rank 1 cannot open state: its .state.partial is not the one"]);
        assert_eq!(fs::read(state).unwrap(), b"precious");
        assert_eq!(fs::read(other).unwrap(), stale.as_bytes());
    }
}

#[test]
fn a_draft_that_cannot_be_written_goes_only_if_it_is_known_to_be_stale() {
    let directory = Scratch::new();
    let (state, draft) = (directory.file("state", "precious"), directory.0.join(".state.partial"));
    let rival = fs::File::create(&draft).unwrap();
    fcntl_lock(&rival, FlockOperation::LockExclusive).unwrap();
    let replace = |mode| {
        fs::set_permissions(&draft, Permissions::from_mode(mode)).unwrap();
        // There, even root must heed permissions.
        let mut contained = command("unshare");
        contained.arg("-U").arg(program("file-ranks")).arg("replace").arg(&directory.0).run()
    };
    replace(0o440).fails(1, &["somebody else is replacing it"]);
    replace(0o000).fails(1, &[".state.partial is in the way, and may be in use"]);
    assert_eq!(fs::read(&state).unwrap(), b"precious");
    drop(rival);
    replace(0o440).succeeds();
    assert_eq!(names_in(&directory), ["state"]);
}

#[test]
fn another_jobs_draft_is_not_renamed() {
    let directory = Scratch::new();
    let state = directory.file("state", "precious");
    let outcome = rmpirun("-n 1").arg(program("file-ranks")).arg("usurped").arg(&directory.0).run();
    outcome.fails(1, &["somebody else is replacing it"]);
    assert_eq!(fs::read(state).unwrap(), b"precious");
}

#[test]
fn the_new_file_starts_empty() {
    let directory = Scratch::new();
    let sizes = job(3, &directory, |world, directory| {
        world.replace_file(directory.join("state"), |file| file.size())
    });
    assert_eq!((sizes, fs::read(directory.0.join("state")).unwrap()), (vec![0; 3], vec![]));
}

#[test]
fn links_and_permissions_stay_and_a_second_writer_is_refused() {
    let directory = Scratch::new();
    let state = directory.file("state", "old");
    fs::set_permissions(&state, Permissions::from_mode(0o440)).unwrap();
    symlink("state", directory.0.join("link")).unwrap();
    job(2, &directory, |world, directory| {
        world.replace_file(directory.join("link"), |file| {
            let second = world.replace_file(directory.join("state"), |_| Ok(()));
            fails(second, ResourceBusy, "somebody else is replacing it");
            file.write_all(Pointer::Shared, b"new")
        })?;
        fails(world.replace_file(directory, |_| Ok(())), IsADirectory, "Is a directory");
        Ok(())
    });
    assert_eq!(fs::read(&state).unwrap(), b"newnew");
    assert_eq!(state.metadata().unwrap().permissions().mode() & 0o777, 0o440);
    assert!(directory.0.join("link").is_symlink());
    assert_eq!(names_in(&directory), ["link", "state"]);
}
