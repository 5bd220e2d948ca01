//! Maps, as `--dry-run` prints them, and bindings, as ranks find them.

use std::ffi::OsStr;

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
        ("-H a:3,b:3 -n 5 --rank-by node x", "a b a b a"),
        ("-H a:3,b:3 -n 5 --map-by node --rank-by slot x", "a a a b b"),
        ("-H a:2,b:2 --bynode x", "a b a b"),
        ("-H a:2,b:2 --pernode x", "a b"),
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
    with("a\0\n\0", "x").fails(2, &["hosts:1:", "`a\\0` is no host name"]);
    for encode in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter(text.encode_utf16().flat_map(encode));
        let map = rmpirun("--dry-run -f").arg(scratch.file("wide", bytes)).arg("x").run();
        assert_eq!(hosts(map), "n.one n.one n.one n.two fd00::1");
    }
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
fn grid_engine_lsf_and_each_part_of_a_slurm_job_give_their_hosts() {
    let scratch = Scratch::new();
    let with = |name, value: &OsStr| rmpirun("--dry-run x").env(name, value).run();
    let queues = scratch.file("pe", "a 1 one.q@a UNDEFINED\nb 2 one.q@b <NULL>\na 1 two.q@a 0,1\n");
    assert_eq!(hosts(with("PE_HOSTFILE", queues.as_ref())), "a a b b");
    with("PE_HOSTFILE", scratch.file("bad", "a 1\nb\n").as_ref())
        .fails(2, &["PE_HOSTFILE", "bad:2"]);
    assert_eq!(
        hosts(with("LSB_DJOB_HOSTFILE", scratch.file("lsf", "a\nb\nb\n").as_ref())),
        "a b b"
    );
    assert_eq!(hosts(with("LSB_MCPU_HOSTS", "a 2 b 1 ".as_ref())), "a a b");
    let parts = [
        ("SLURM_JOB_ID", "1"),
        ("SLURM_JOB_NODELIST", "a"),
        ("SLURM_HET_SIZE", "2"),
        ("SLURM_JOB_NODELIST_HET_GROUP_0", "a"),
        ("SLURM_TASKS_PER_NODE_HET_GROUP_0", "1"),
        ("SLURM_JOB_NODELIST_HET_GROUP_1", "b[1-2]"),
        ("SLURM_TASKS_PER_NODE_HET_GROUP_1", "2(x2)"),
    ];
    assert_eq!(hosts(rmpirun("--dry-run x").envs(parts).run()), "a b1 b1 b2 b2");
}

#[test]
fn ranks_may_use_all_the_nodes_or_cpus_that_were_allocated() {
    let slurm = [
        ("SLURM_JOB_ID", "1"),
        ("SLURM_JOB_NODELIST", "a,b"),
        ("SLURM_TASKS_PER_NODE", "2(x2)"),
        ("SLURM_JOB_CPUS_PER_NODE", "4(x2)"),
    ];
    let within = |options| rmpirun(&format!("--dry-run {options} x")).envs(slurm).run();
    assert_eq!(hosts(within("--map-by slot:PE=2 --bind-to none")), "a a b b");
    assert_eq!(hosts(within("-n 6")), "a a a b b b");
    assert_eq!(hosts(within("-ppn 4 -n 5")), "a a a a b");
    within("-n 9").fails(2, &["9 ranks", "8 slots"]);
    within("-n 5 --map-by :PE=2").fails(2, &["5 ranks of 2 slots each", "8 slots"]);
    let scratch = Scratch::new();
    let nodes =
        rmpirun("--dry-run -n 4 -ppn 2 x").env("PBS_NODEFILE", scratch.file("n", "a\nb\n")).run();
    assert_eq!(hosts(nodes), "a a b b");
}

/// Two sockets, each with two caches of two cores of two threads.
fn hybrid(options: &str) -> Outcome {
    let scratch = Scratch::new();
    let row = |cpu| format!("{cpu},{0},{1},{1},,{0},{2}\n", cpu % 8, cpu % 8 / 4, cpu % 8 / 2);
    let rows = String::from_iter((0..16).map(row));
    scratch.file("lscpu", format!("# CPU,Core,Socket,Node,,L2,L3\n{rows}"));
    scratch.file(
        "ranks",
        "rank 1=+n0 slot=1:0-1\r\nrank 0 = b slot=2,0 # first\nrank 2=a slot=0:*;1:3",
    );
    rmpirun(&format!("--dry-run --topology lscpu {options} x")).current_dir(&scratch.0).run()
}

#[test]
fn hybrid_jobs_are_placed_as_other_launchers_place_them() {
    for (options, expected) in [
        ("-H a,b --map-by ppr:1:socket", "a:0-3,8-11 a:4-7,12-15 b:0-3,8-11 b:4-7,12-15"),
        ("-H a --map-by ppr:2:socket --bind-to core", "a:0,8 a:1,9 a:4,12 a:5,13"),
        ("-H a --map-by ppr:2:numa --bind-to core -n 3", "a:0,8 a:1,9 a:4,12"),
        ("-H a --map-by ppr:1:socket:PE=3", "a:0-2,8-10 a:4-6,12-14"),
        ("-H a --map-by ppr:1:l3cache -n 3", "a:0-1,8-9 a:2-3,10-11 a:4-5,12-13"),
        ("-H a --npersocket 2 --bind-to core --rank-by socket", "a:0,8 a:4,12 a:1,9 a:5,13"),
        ("-H a:4 --map-by socket --bind-to core --rank-by fill", "a:0,8 a:1,9 a:4,12 a:5,13"),
        ("-H a:4,b:4 -n 4 --map-by socket:span --bind-to core", "a:0,8 a:4,12 b:0,8 b:4,12"),
        (
            "-H a:4,b:2 --map-by socket --bind-to core --rank-by span",
            "a:0,8 a:4,12 b:0,8 b:4,12 a:1,9 a:5,13",
        ),
        ("-H a -n 2 --map-by slot:PE=4 --use-hwthread-cpus", "a:0-1,8-9 a:2-3,10-11"),
        ("-H a:2 -bind-to core:2", "a:0-1,8-9 a:2-3,10-11"),
        ("-H a:2 -bind-to user:3+5,0", "a:3,5 a:0"),
        ("-H a,b --rankfile ranks", "b:0,2,8,10 a:4-5,12-13 a:0-3,7-11,15"),
        ("-H a,b --map-by rankfile:FILE=ranks -n 1", "b:0,2,8,10"),
        ("-H a:2 -genv I_MPI_PIN_DOMAIN omp -genv OMP_NUM_THREADS 4", "a:0-1,8-9 a:4-5,12-13"),
        ("-H a:4 -genv I_MPI_PIN_DOMAIN auto", "a:0-1,8-9 a:2-3,10-11 a:4-5,12-13 a:6-7,14-15"),
        ("-H a:3 -genv I_MPI_PIN_DOMAIN socket", "a:0-3,8-11 a:0-3,8-11 a:4-7,12-15"),
        ("-H a:2 -genv I_MPI_PIN_PROCESSOR_LIST=5,1", "a:5 a:1"),
        ("-H a:2 -genv I_MPI_PIN_DOMAIN socket --bind-to hwthread", "a:0 a:1"),
    ] {
        let map = hybrid(options).succeeds().stdout;
        let place = |line: &str| {
            let cpus = line.split_once("CPUs ").unwrap().1.split(' ').next().unwrap();
            format!("{}:{cpus}", line.split(['(', ')']).nth(1).unwrap())
        };
        assert_eq!(Vec::from_iter(map.lines().map(place)).join(" "), expected, "{options}");
    }
    hybrid("-H a --map-by ppr:1:socket -n 3").fails(2, &["3 ranks", "room for 2"]);
    hybrid("-H a,b --rankfile ranks -n 4").fails(2, &["no line for rank 3"]);
    hybrid("--rankfile ranks").fails(2, &["ranks:1:", "`+n0`"]);
    hybrid("-n 1 -genv I_MPI_PIN_DOMAIN [55,aa]").fails(0, &["ignoring I_MPI_PIN_DOMAIN"]);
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

/// Quadratic work would be far beyond the deadline.
#[test]
fn a_long_app_file_meets_a_long_hostfile() {
    const LINES: usize = 100_000;
    let scratch = Scratch::new();
    let hostfile =
        scratch.file("hosts", String::from_iter((0..LINES).map(|host| format!("h{host}\n"))));
    let app_file = scratch.file("apps", "-n 2 x\n".repeat(LINES));
    let mut job = rmpirun("--dry-run --oversubscribe --hostfile");
    let placed = hosts(job.arg(hostfile).arg("--app").arg(app_file).run());
    assert!(placed.split(' ').eq((0..2 * LINES).map(|rank| format!("h{}", rank % LINES))));
}
