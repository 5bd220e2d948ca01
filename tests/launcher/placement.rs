//! Maps, as `--dry-run` prints them, and bindings, as ranks find them.

use crate::support::{Outcome, RMPIRUN, Run, Scratch, command, rmpirun, rmpirun_sh};

fn dry(options: &str) -> Outcome {
    rmpirun(&format!("--dry-run {options}")).run()
}

/// Each rank's host.
fn hosts(outcome: Outcome) -> String {
    let map = outcome.succeeds().stdout;
    map.lines().map(|line| line.split(['(', ')']).nth(1).unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn ranks_go_where_they_are_told() {
    for (options, expected) in [
        ("-H a,b,c,d -n 4 -npernode 1 x", "a b c d"),
        ("-H a,b -n 3 -npernode 36 x", "a a a"),
        ("-H a,b -ppn 2 x", "a a b b"),
        ("-H a,b --map-by ppr:2:node x", "a a b b"),
        ("-H a:2,b:1 x", "a a b"),
        ("-H a,b,a x", "a a b"),
        ("-H a:2,b:4 -n 3 x", "a a b"),
        ("-H a:1,b:3 -n 4 --map-by node x", "a b b b"),
        ("-H a,b -n 5 x", "a a a b b"),
        ("-H a:1,b -n 4 x", "a b b b"),
        ("-H a:0,b:1 -n 2 --oversubscribe x", "b b"),
        ("-H a:2,b:2 -n 6 --oversubscribe x", "a a a b b b"),
        ("-H a:4,b:4 --map-by slot:PE=2 --bind-to none x", "a a b b"),
        ("-H a:2,b:2 -n 1 x : -n 3 y", "a a b b"),
        ("-H a -n 2 x : -H b -n 1 y : -n 1 z", "a a b a"),
    ] {
        assert_eq!(hosts(dry(options)), expected, "{options}");
    }
}

#[test]
fn more_than_the_hosts_can_take_is_an_error() {
    dry("-H a,b,c,d -n 5 -npernode 1 x").fails(2, &["5 ranks", "4 hosts"]);
    dry("-H a:2,b:2 -npernode 3 x").fails(2, &["3 ranks", "2 slots of a"]);
    dry("-H a:2 -n 1 x : -n 2 y").fails(2, &["3 ranks", "2 slots"]);
}

#[test]
fn a_hostfile_reads_as_people_save_it() {
    let scratch = Scratch::new();
    let with = |text: &str, options: &str| {
        rmpirun("--dry-run --hostfile")
            .arg(scratch.file("hosts", text))
            .args(options.split(' '))
            .run()
    };
    let text = "\u{feff}n.one slots=2\r\n# spare\r\n\r\nme@n.two:1\r\n\t[fd00::1]:1\rn.one:1";
    assert_eq!(hosts(with(text, "x")), "n.one n.one n.one n.two fd00::1");
    assert_eq!(hosts(with("a:1\nb:2\n", "-H b x")), "b b");
    with("a\r\nb slots=x\r\n", "x").fails(2, &["hosts:2:", "`x`"]);
    with("# nobody\n", "x").fails(2, &["names no host"]);
    with("a\0\n\0", "x").fails(2, &["UTF-16"]);
    with("a slots=1 max_slots=2", "-n 3 --oversubscribe x")
        .fails(2, &["3 ranks", "2 slots", "max_slots"]);
}

#[test]
fn a_batch_system_gives_the_hosts() {
    let slurm = [
        ("SLURM_JOB_ID", "1"),
        ("SLURM_JOB_NODELIST", "n[09-11]"),
        ("SLURM_TASKS_PER_NODE", "1(x2),2"),
    ];
    assert_eq!(hosts(rmpirun("--dry-run x").envs(slurm).run()), "n09 n10 n11 n11");
    assert_eq!(hosts(rmpirun("--dry-run -H n11 x").envs(slurm).run()), "n11 n11");
    let scratch = Scratch::new();
    let pbs = [("PBS_NODEFILE", scratch.file("nodes", "a\na\nb\n"))];
    assert_eq!(hosts(rmpirun("--dry-run x").envs(pbs.clone()).run()), "a a b");
    rmpirun("--dry-run -n 4 x").envs(pbs).run().fails(2, &["4 ranks", "3 slots"]);
}

#[test]
fn binding_flags_choose_the_cpus() {
    // Two sockets of two cores of two threads.
    let scratch = Scratch::new();
    let rows: Vec<_> =
        (0..8).map(|cpu| format!("{cpu},{},{1},{1},,0", cpu % 4, cpu % 4 / 2)).collect();
    let topology =
        scratch.file("lscpu", format!("# CPU,Core,Socket,Node,,L1d\n{}", rows.join("\n")));
    for (options, expected) in [
        ("--bind-to core", "0,4 1,5 2,6"),
        ("--bind-to hwthread", "0 1 2"),
        ("--bind-to socket", "0-1,4-5 2-3,6-7 0-1,4-5"),
        ("--map-by socket --bind-to core", "0,4 2,6 1,5"),
        ("--map-by core --bind-to numa", "0-1,4-5 0-1,4-5 2-3,6-7"),
        ("--map-by numa", "0-1,4-5 2-3,6-7 0-1,4-5"),
        ("--map-by slot:PE=2", "0-1,4-5 2-3,6-7 0-1,4-5"),
        ("--map-by socket --bind-to none", ""),
        ("--affinity granularity=fine,compact", "0 4 1"),
    ] {
        let map =
            rmpirun(&format!("--dry-run -n 3 {options} --topology")).arg(&topology).arg("x").run();
        let map = map.succeeds().stdout;
        let cpus = map.lines().filter_map(|line| line.split_once("CPUs ")?.1.split(' ').next());
        assert_eq!(cpus.collect::<Vec<_>>().join(" "), expected, "{options}");
    }
}

const MASK: &str = "grep Cpus_allowed_list /proc/self/status | cut -f2";

#[test]
fn only_allowed_cpus_are_used_and_unbound_ranks_keep_the_mask() {
    let all = command("sh").args(["-c", MASK]).run().succeeds().stdout;
    assert_eq!(rmpirun_sh("-n 2", MASK).run().succeeds().lines(), [all.trim(); 2]);

    let last = all.trim().rsplit([',', '-']).next().unwrap();
    let confined = |options: &str| {
        let mut job = command("taskset");
        job.args(["-c", last, RMPIRUN, "-n", "3"])
            .args(options.split(' '))
            .args(["sh", "-c", MASK])
            .run()
    };
    for options in ["--bind-to none", "--bind-to core", "--bind-to socket", "--affinity scatter"] {
        assert_eq!(confined(options).succeeds().lines(), [last; 3], "{options}");
    }
    confined("--affinity explicit:60000").fails(126, &["CPU 60000 is not among those allowed"]);
    confined("--map-by slot:PE=2").fails(126, &["PE=2"]);
}

#[test]
fn ranks_run_where_the_report_says() {
    let job =
        rmpirun_sh("-n 4 -N 2 -l --bind-to hwthread --report-bindings", MASK).run().succeeds();
    assert_eq!(job.lines().len(), 4);
    for (rank, line) in job.lines().iter().enumerate() {
        let report =
            job.stderr.lines().find(|line| line.contains(&format!("rank {rank} ("))).unwrap();
        assert!(
            report.contains(&format!("bound to CPUs {} (", &line[4..])),
            "{report}, but {line}"
        );
    }
}
