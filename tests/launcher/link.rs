//! What a rank learns through its link, and what happens when it leaves without finishing.

use crate::support::{Outcome, Run, command, probe, program, rmpirun, rmpirun_sh};

fn probing(options: &str, args: &str) -> Outcome {
    rmpirun(options).arg(probe()).args(args.split(' ')).run()
}

/// The script finds the probe in `$0`.
fn wrapped(options: &str, script: &str) -> Outcome {
    rmpirun_sh(options, script).arg(probe()).run()
}

#[test]
fn virtual_nodes_have_their_own_names_and_memory() {
    let job = probing("-n 5 -npernode 2", "describe").succeeds();
    assert_eq!(job.column("node"), "0 0 1 1 2");
    assert_eq!(job.column("memory"), "0+1 0+1 2+3 2+3 4");
    assert_eq!(job.column("crowd"), "5 5 5 5 5");
    let names = job.column("name");
    assert_eq!(std::collections::HashSet::<&str>::from_iter(names.split(' ')).len(), 3);
    let cyclic = probing("-n 4 -N 2 --map-by node", "describe").succeeds();
    assert_eq!(cyclic.column("memory"), "0+2 1+3 0+2 1+3");
}

#[test]
fn tcp_alone_shares_no_memory() {
    assert_eq!(probing("-n 2 --fabrics tcp", "describe").succeeds().column("memory"), "none none");
}

#[test]
fn a_single_host_job_listens_on_loopback() {
    let listens = probing("-n 4 -N 2", "describe").succeeds().column("listens");
    assert_eq!(
        listens.split([' ', ',']).filter(|address| address.starts_with("127.0.0.1:")).count(),
        4
    );
}

#[test]
fn cores_are_counted_before_binding() {
    let cores = std::thread::available_parallelism().unwrap();
    assert_eq!(
        probing("-n 1 --bind-to hwthread", "describe").succeeds().column("cores"),
        cores.to_string()
    );
}

#[test]
fn cards_larger_than_a_sockets_buffer_reach_every_rank() {
    assert_eq!(probing("-n 150 -N 8", "describe").succeeds().lines().len(), 150);
}

#[test]
fn leaving_unfinished_ends_the_job() {
    probing("-n 3", "leave 1 0").fails(1, &["rank 1 (", "code 0 without finishing"]);
    probing("-n 3", "leave 2 4").fails(4, &["rank 2 (", "exited with code 4"]);
    probing("-n 3", "leave 0 drop").fails(1, &["rank 0 (", "without finishing"]);
    wrapped("-n 2", "\"$0\" leave 1 4; sleep 600").fails(1, &["rank 1 (", "without finishing"]);
}

#[test]
fn an_abort_gets_through_while_another_thread_holds_stdout() {
    probing("-n 2", "leave 1 abort-locked").fails(1, &["rank 1 (", "gave up"]);
}

#[test]
fn a_rank_that_only_lost_a_peer_is_not_blamed() {
    let stderr = probing("-n 4", "leave 2 slowly").fails(3, &["rank 2 ("]).stderr;
    assert!(!stderr.contains("lost a peer"), "{stderr}");
    probing("-n 2", "leave 9 slowly").fails(1, &["lost a peer"]);
}

#[test]
fn a_failure_after_the_closing_barrier_kills_nobody() {
    assert_eq!(probing("-n 3", "leave 1 afterwards").fails(5, &["rank 1 ("]).lines(), ["saved"; 2]);
}

#[test]
fn a_rank_that_never_joins_ends_a_job_that_waits_for_it() {
    for (absentee, others) in [("exit", "sleep 0.2"), ("{ sleep 0.2; exit; }", "true")] {
        let script = format!("[ $RMPI_RANK = 1 ] && {absentee}; {others}; exec \"$0\" describe");
        wrapped("-n 3", &script).fails(1, &["rank 1 (", "without joining"]);
    }
}

#[test]
fn a_wrappers_child_is_the_rank_but_a_ranks_child_is_not() {
    assert_eq!(wrapped("-n 2", "\"$0\" describe; true").succeeds().column("size"), "2 2");
    assert_eq!(probing("-n 2", "child").succeeds().column("size"), "1 1");
    wrapped("-n 1", "\"$0\" describe; \"$0\" describe").fails(9, &["already claimed"]);
}

#[test]
fn a_closed_link_is_fetched_again_or_else_is_an_error_and_no_world_of_one() {
    let closing =
        |script| rmpirun("-n 2 bash -c").arg(format!("exec 50>&-; {script}")).arg(probe()).run();
    for script in [r#"exec "$0" describe"#, r#"("$0" describe); true"#] {
        assert_eq!(closing(script).succeeds().column("size"), "2 2");
    }
    closing(r#""$0" describe; "$0" describe"#).fails(9, &["close_fds"]);
    closing(r#"RMPI_LINK_SPARE=${RMPI_LINK_SPARE%%:*}:0:0 "$0" describe"#).fails(9, &["close_fds"]);
}

#[test]
fn garbage_on_the_link_is_an_error() {
    let script = r"printf '\377\377\377\377' >&50; sleep 600";
    rmpirun("-n 1 bash -c").arg(script).run().fails(1, &["rank 0 (", "absurd length"]);
}

#[test]
fn several_tasks_of_a_launcher_without_pmi_are_refused() {
    let under = |name, value| command(probe()).arg("describe").env(name, value).run();
    under("SLURM_STEP_NUM_TASKS", "4").fails(9, &["--mpi=pmi2"]);
    under("OMPI_COMM_WORLD_SIZE", "4").fails(9, &["use rmpirun"]);
    under("PALS_RANKID", "1").fails(9, &["PALS_RANKID", "use rmpirun"]);
    assert_eq!(under("SLURM_STEP_NUM_TASKS", "1").succeeds().column("size"), "1");
}

#[test]
fn a_death_in_the_midst_of_traffic_is_blamed_on_the_dead_every_time() {
    for options in ["-n 4", "-n 4 -N 2", "-n 4 --fabrics tcp"].repeat(5) {
        let job = rmpirun(options).arg(program("rank-probe")).arg("die").run();
        let stderr = job.fails(3, &["rank 3 ("]).stderr;
        assert_eq!(stderr.matches("rank ").count(), 1, "{stderr}");
    }
}
