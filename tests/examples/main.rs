//! The examples, under the real launcher. Each checks its own answer, and fails if it is wrong.

mod sor;
#[path = "../support/mod.rs"]
mod support;

use support::{Run, program, rmpirun};

const JOBS: [&str; 5] =
    ["-n 1", "-n 2 --fabrics tcp", "-n 3 --fabrics shm", "-n 6 -npernode 4", "-n 8 -npernode 2"];

/// What `name` prints in each of the jobs.
fn outputs_of(name: &str) -> [String; 5] {
    JOBS.map(|job| {
        let mut launch = rmpirun(job);
        launch.arg(program(name)).env("RAYON_NUM_THREADS", "3").run().succeeds().stdout
    })
}

#[test]
fn sample_sort_shares_the_keys_evenly() {
    for (output, ranks) in outputs_of("sample_sort").iter().zip([1, 2, 3, 6, 8]) {
        let opening = format!("sorted 2000000 keys on {ranks} ranks; the longest run has ");
        let longest: usize = output.strip_prefix(&opening).expect(output).trim().parse().unwrap();
        assert!(longest < 2_400_000 / ranks, "{output}");
    }
}

#[test]
fn task_farm_answers_every_task_once() {
    for output in outputs_of("task_farm") {
        assert_eq!(output, "70 tasks found 78498 primes below a million and 420 words\n");
    }
}

#[test]
fn task_farm_does_so_when_workers_die() {
    // Before a task, before its answer, two of three, and all.
    for (job, kills) in
        JOBS[1..].iter().flat_map(|job| ["1@1", "1@2", "1@3,2@2", "1@2,2@1"].map(|it| (job, it)))
    {
        let mut launch = rmpirun(&format!("--survive {job}"));
        let outcome = launch.arg(program("task_farm")).env("RMPI_KILL", kills).run();
        let output = outcome.fails(0, &["rank 1 (", "SIGKILL"]).stdout;
        assert_eq!(output, "70 tasks found 78498 primes below a million and 420 words\n");
    }
}

#[test]
fn conjugate_gradient_gives_the_same_bits_in_every_job() {
    let outputs = outputs_of("conjugate_gradient");
    assert!(outputs[0].starts_with("converged after") && outputs[0].contains("checksum"));
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
}

#[test]
fn hybrid_gives_the_same_pi_in_every_job() {
    let outputs = outputs_of("hybrid");
    let (pi, _) = outputs[0].split_once(',').unwrap();
    assert!(pi.starts_with("pi is 3.1415926535"), "{pi}");
    for (output, ranks) in outputs.iter().zip([1, 2, 3, 6, 8]) {
        assert_eq!(*output, format!("{pi}, by {} threads on {ranks} ranks\n", 3 * ranks));
    }
}

#[test]
fn shared_table_is_held_once_a_node() {
    for (output, copies) in outputs_of("shared_table").iter().zip([1, 1, 1, 2, 4]) {
        let opening = "664579 primes below 10000000, looked up in a table of 10 MB; copies held:";
        assert_eq!(*output, format!("{opening} {copies}\n"));
    }
}

#[test]
fn work_stealing_does_every_task_once() {
    for output in outputs_of("work_stealing") {
        assert_eq!(output, "1000 tasks, each done once: 837799 takes the most steps, 524\n");
    }
}

#[test]
fn hello_finds_each_ranks_place() {
    let outcome = rmpirun("-n 5 -npernode 2").arg(program("hello")).run().succeeds();
    assert_eq!(outcome.lines().len(), 5);
    for (rank, line) in outcome.lines().into_iter().enumerate() {
        let opening = format!("Hello from rank {rank} of 5: node {} of 3 (", rank / 2);
        let ending = format!("), local rank {} of {}", rank % 2, if rank < 4 { 2 } else { 1 });
        assert!(line.starts_with(&opening) && line.ends_with(&ending), "{line}");
    }
}

#[test]
fn custom_fabric_carries_the_jobs_messages() {
    for job in ["-n 4 --fabrics tcp", "-n 4 -npernode 2"] {
        let stdout = rmpirun(job).arg(program("custom_fabric")).run().succeeds().stdout;
        assert!(stdout.starts_with("4 ranks passed ") && stdout.ends_with("intact\n"), "{stdout}");
    }
}

#[test]
fn particles_survive_as_on_one_rank() {
    let outputs = outputs_of("particles");
    let (verdict, migrants) = outputs[0].split_once("; ").unwrap();
    assert!(verdict.ends_with("as on one rank") && !verdict.starts_with("1500"), "{verdict}");
    assert_eq!(migrants, "0 have migrated\n");
    for output in &outputs[1..] {
        assert!(output.starts_with(verdict) && !output.contains("; 0 have"), "{output}");
    }
}

#[test]
fn fft_finds_the_one_peak() {
    for output in outputs_of("fft") {
        assert_eq!(output, "the spectrum of 50^3 points has one peak, at [3, 41, 7]\n");
    }
}

#[test]
fn pagerank_finds_the_same_page_in_every_job() {
    let outputs = outputs_of("pagerank");
    assert!(outputs[0].ends_with("as on one rank\n"), "{outputs:#?}");
    assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:#?}");
}

#[test]
fn train_fits_the_model_in_every_job() {
    for output in outputs_of("train") {
        assert!(output.ends_with(" to 0.0000, and all ranks have one model\n"), "{output}");
    }
}
