//! Jobs that start each other, or meet through a port.

mod ports;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

use support::{Run, command, program, rmpirun};

/// A part of `actor.rs`, under `rmpirun` with `options`, or with no launcher if there are none.
fn actor(options: &str, part: &str) -> Command {
    let actor = program("spawn-actor");
    let mut job = if options.is_empty() { command(&actor) } else { rmpirun(options) };
    job.args((!options.is_empty()).then_some(actor)).args(part.split(' '));
    job
}

const LAUNCHES: [&str; 4] = ["", "-n 2", "-n 3 -npernode 2", "-n 2 --fabrics shm"];

#[test]
fn commands_share_a_world_and_keep_their_settings() {
    for options in LAUNCHES {
        actor(options, "several").run().succeeds();
    }
}

#[test]
fn a_spawn_that_fails_is_an_error_on_every_caller_and_harms_nobody() {
    for (options, callers) in [("", 1), ("-n 3", 3)] {
        assert_eq!(actor(options, "missing").run().succeeds().lines().len(), 5 * callers);
    }
}

#[test]
fn three_generations_merge_and_all_reach_each_other() {
    assert_eq!(actor("", "generations - -").run().succeeds().column("node"), "1 2 2 2 2");
    let job = actor("-n 3 -npernode 2", "generations - -").run().succeeds();
    assert_eq!(job.column("rank"), "0 1 2 3 4 5 6");
}

#[test]
fn a_thousand_rounds_leave_no_descriptor_memory_or_zombie() {
    for (options, rounds) in [("", "rounds 1000"), ("-n 2", "rounds 300")] {
        let mut job = actor(options, rounds).start();
        // The deadline is for each round.
        while !job.line().starts_with("grew=") {}
        job.finish().succeeds();
    }
}

#[test]
fn children_outlive_a_parent_that_has_disconnected() {
    for options in ["", "-n 2"] {
        assert_eq!(actor(options, "leave-first").run().succeeds().column("sum"), "2 2");
    }
}

#[test]
fn a_child_that_fails_ends_both_jobs() {
    for options in ["", "-n 2"] {
        actor(options, "doomed").run().fails(1, &["rank 1", "the child gave up"]);
    }
}

#[test]
fn a_job_of_threads_is_told_that_it_cannot_spawn() {
    let spawn = |world: rmpi::Comm| Ok(world.spawn(0, &rmpi::Command::new("true", 1)).unwrap_err());
    for complaint in rmpi::local(2, spawn).unwrap() {
        assert!(complaint.to_string().contains("a job of threads cannot spawn"), "{complaint}");
    }
}

#[test]
fn the_examples_check_their_answers() {
    let coupled = program("coupled");
    let job = rmpirun("-npernode 5 -n 6").arg(&coupled).args([":", "-n", "4"]).arg(&coupled).run();
    assert!(job.succeeds().stdout.contains("ocean (6 ranks) and air (4 ranks) agree"));
    rmpirun("-n 2").arg(coupled).run().fails(1, &["as two programs"]);

    for mut job in [command(program("spawn")), rmpirun("-n 2")] {
        job.args((job.get_program() == support::RMPIRUN).then(|| program("spawn")));
        assert!(job.run().succeeds().stdout.contains("found 3.14159265"));
    }
}

#[test]
fn threads_are_pinned_to_their_places() {
    let places = rmpi::ThreadPlaces::new("granularity=fine,compact", 3).unwrap();
    for thread in 0..3 {
        let places = places.clone();
        let pinned = std::thread::spawn(move || {
            places.pin(thread).unwrap();
            let mask = rustix::thread::sched_getaffinity(None).unwrap();
            assert!(mask.count() == 1 && mask.is_set(places.cpus(thread).unwrap()[0]));
        });
        pinned.join().unwrap();
    }
    assert!(places.pin(3).unwrap_err().to_string().contains("no place 3"));
    assert!(rmpi::ThreadPlaces::new("tight", 1).unwrap_err().to_string().contains("`tight`"));
}
