//! Daemons started over ssh.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use rustix::process::Signal;

use crate::hosts::{kill, nothing_is_left, on_rig, over_ssh, processes_with, shell, ssh_command};
use crate::support::{RMPIRUN, Run, Running, Scratch, command, probe};

const WHERE: [&str; 3] = ["sh", "-c", "echo $RMPI_RANK@$(hostname)"];

/// Two ranks on each host, each with a child, once all are running.
fn waiting(options: &str) -> Running {
    let mut job = over_ssh(&format!("-H h1:2,h2:2 {options}"));
    let mut job =
        job.args(["sh", "-c", "trap 'echo got it; exit' TERM; sleep 600 & echo up; wait"]).start();
    (0..4).for_each(|_| assert_eq!(job.line(), "up"));
    job
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn hosts_come_from_a_list_a_hostfile_or_pbs() {
    on_rig("ssh", || {
        let scratch = Scratch::new();
        let hostfile =
            scratch.file("hosts", "h1 slots=1\r\n# and\r\n\r\nroot@h2:2\r\nhead\r\nh1:1");
        let job = over_ssh("-f").arg(hostfile).args(WHERE).run().succeeds();
        assert_eq!(
            (job.lines(), &*job.stderr),
            (vec!["0@h1", "1@h1", "2@h2", "3@h2", "4@head"], "")
        );
        let job = over_ssh("-H h2,h1,localhost -n 3 -npernode 1").args(WHERE).run().succeeds();
        assert_eq!(job.lines(), ["0@h2", "1@h1", "2@head"]);
        let job =
            over_ssh("").env("PBS_NODEFILE", scratch.file("pbs", "h2\nh2\nh1\n")).args(WHERE).run();
        assert_eq!(job.succeeds().lines(), ["0@h2", "1@h2", "2@h1"]);
        let job = over_ssh("-n 1 -H h1 hostname : -n 1 -H h2").args(WHERE).run();
        assert_eq!(job.succeeds().lines(), ["1@h2", "h1"]);
        nothing_is_left();
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn daemons_start_each_other_as_a_tree() {
    on_rig("ssh", || {
        let script = "echo $(hostname) from ${SSH_CLIENT%% *}";
        let job = over_ssh("-H h1,h2 --ssh-fanout 1 sh -c").arg(script).run().succeeds();
        assert_eq!(job.lines(), ["h1 from 10.77.0.254", "h2 from 10.77.0.1"]);
        let job =
            over_ssh("-H h1:2,h2:2 --ssh-fanout 1").arg(probe()).arg("describe").run().succeeds();
        assert_eq!(job.column("memory"), "0+1 0+1 2+3 2+3");
        assert_eq!(job.column("name"), "h1 h1 h2 h2");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn arguments_variables_and_directory_arrive_intact() {
    on_rig("ssh", || {
        let scratch = Scratch::new();
        let installed = scratch.program("it's my $bin/rmpirun", RMPIRUN);
        shell("echo 'echo Welcome; printf chatter' > /run/home/.bashrc");
        let args: [&[u8]; 7] = [b"", b"a b", b"'\"", b"$HOME", b"x\ny", b"\xff\xfe", b":"];
        let mut expected = args.map(|arg| [b"<", arg, b">"].concat()).concat();
        expected.extend(format!("|a b|$v|{}|", scratch.0.display()).bytes());
        for (options, rest) in [("-H localhost", "c"), ("-H h1", ""), ("-H h1 -genvall", "c")] {
            let mut job = command(&installed);
            job.args(["--ssh", &ssh_command(), "-x", "A", "-x", "B=$v"]).args(options.split(' '));
            job.args(["--", "sh", "-c", r#"printf '<%s>' "$@"; printf %s "|$A|$B|$PWD|$C""#, "sh"]);
            job.args(args.map(OsStr::from_bytes))
                .envs([("A", "a b"), ("C", "c")])
                .current_dir(&scratch.0);
            assert_eq!(
                job.run().succeeds().stdout_bytes,
                [&expected, rest.as_bytes()].concat(),
                "{options}"
            );
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn stdin_and_output_cross_the_tree_unchanged() {
    on_rig("ssh", || {
        let scratch = Scratch::new();
        let data: Vec<u8> =
            (0..8_000_000_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let input = || File::open(scratch.file("data", &data)).unwrap();
        let job = over_ssh("-H h1,h2 --ssh-fanout 1 --stdin 1 cat").stdin(input()).run();
        assert!(job.succeeds().stdout_bytes == data);
        assert_eq!(
            over_ssh("-H h1 head -c 5").stdin(input()).run().succeeds().stdout_bytes,
            data[..5]
        );
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_host_that_cannot_be_used_fails_the_launch_by_name() {
    on_rig("ssh", || {
        let fails = |options: &str, code, phrases: &[&str]| {
            let job = over_ssh(options).args(["sh", "-c", "echo ran; sleep 600"]).run();
            assert_eq!(job.fails(code, phrases).stdout, "");
            nothing_is_left();
        };
        fails("-H head,h1,h9", 1, &["on h9", "Could not resolve hostname h9"]);
        fails("-H h1,h9 --ssh-fanout 1", 1, &["on h9", "Could not resolve hostname h9"]);
        fails("-H h1,10.77.0.9", 1, &["on 10.77.0.9", "ssh: connect to host 10.77.0.9"]);
        fails(
            "-H h2 --remote-rmpirun /absent/rmpirun",
            1,
            &["/absent/rmpirun on h2", "No such file"],
        );
        fails("-H h2 --ssh /absent/ssh", 1, &["cannot run ssh to reach h2"]);
        fails("-H h1,h2 --interface ib7", 126, &["`ib7`", "eth0 10.77.0."]);
        let scratch = Scratch::new();
        let mute = scratch.program("mute", scratch.file("script", "#!/bin/sh\ncat >/dev/null"));
        fails(
            &format!("-H h1 --launch-timeout 2 --remote-rmpirun {}", mute.display()),
            1,
            &["on h1"],
        );
        over_ssh("-H h2 /absent/program").run().fails(127, &["rank 0 (h2)", "/absent/program"]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn no_rank_outlives_the_launcher_its_ssh_or_its_daemon() {
    on_rig("ssh", || {
        let job = waiting("--ssh-fanout 1");
        job.signal(Signal::TERM);
        assert_eq!(job.finish().fails(143, &[]).lines(), ["got it"; 4]);
        nothing_is_left();

        waiting("--ssh-fanout 1").signal(Signal::KILL);
        nothing_is_left();

        let job = waiting("");
        kill(&processes_with("h2 exec ")[0]);
        job.finish().fails(1, &["lost the daemon on h2", "SIGKILL"]);
        nothing_is_left();

        let script = "[ $RMPI_RANK = 1 ] && kill -KILL $PPID; sleep 600";
        over_ssh("-H h1,h2 sh -c").arg(script).run().fails(1, &["lost the daemon on h2"]);
        nothing_is_left();
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_remote_failure_names_its_rank_and_host() {
    on_rig("ssh", || {
        let job = over_ssh("-H h1:2,h2:2").arg(probe()).args(["leave", "3", "abort"]).run();
        assert_eq!(job.fails(7, &["rank 3 (h2): gave up"]).stdout, "last words");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn preload_serves_hosts_that_have_neither_program_nor_rmpirun() {
    on_rig("ssh", || {
        let scratch = Scratch::new();
        let rmpirun = scratch.program("rmpirun", RMPIRUN);
        scratch.program("probe", probe());
        scratch.program("script", scratch.file("text", "#!/bin/sh\nhostname"));
        let (ssh, hidden) = (ssh_command(), scratch.0.display());
        shell(&format!("for h in h1 h2; do {ssh} $h mount -t tmpfs none {hidden}; done"));
        let job = |words: &str| {
            let mut job = command(&rmpirun);
            job.args(["--ssh", &ssh, "--ssh-fanout", "1", "-H", "h1,h2"]).args(words.split(' '));
            job.current_dir(&scratch.0).run()
        };
        job("./script").fails(1, &["rmpirun on h1"]);
        assert_eq!(job("--preload ./script").succeeds().lines(), ["h1", "h2"]);
        assert_eq!(job("--preload ./probe describe").succeeds().column("name"), "h1 h2");
        assert_eq!(
            job("--preload -n 1 ./probe spawn 1 - 1 self describe").succeeds().column("name"),
            "h2"
        );
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn interface_and_port_range_govern_every_listener() {
    on_rig("ssh", || {
        shell("for i in 1 2; do ip -n h$i addr add fd77::$i/64 dev eth0 nodad; done");
        let listens = |options: &str| {
            let mut job = over_ssh(&format!("-H h1,h2 --port-range 7100-7100 {options}"));
            job.arg(probe()).arg("describe").run().succeeds().column("listens")
        };
        assert_eq!(listens(""), "10.77.0.1:7100,[fd77::1]:7100 10.77.0.2:7100,[fd77::2]:7100");
        assert_eq!(listens("--interface fd77::/64"), "[fd77::1]:7100 [fd77::2]:7100");
        assert_eq!(listens("--interface 10.77.0.0/24"), "10.77.0.1:7100 10.77.0.2:7100");
        let crowded = over_ssh("-H h1:2,h2 --port-range 7100").arg(probe()).arg("describe").run();
        crowded.fails(9, &["widen --port-range"]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_hosts_own_name_need_not_resolve() {
    on_rig("ssh", || {
        shell(&format!("hostname nameless; {} h1 hostname unknown", ssh_command()));
        let job = over_ssh("-H nameless,h1").arg(probe()).arg("describe").run().succeeds();
        assert_eq!(job.column("name"), "nameless unknown");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn spawn_crosses_hosts_with_and_without_a_launcher() {
    on_rig("ssh", || {
        let spawn = |hosts| ["spawn", "1", hosts, "2", "self", "describe"];
        let free_slots = over_ssh("-H h1:2,h2:2 -n 1").arg(probe()).args(spawn("-")).run();
        assert_eq!(free_slots.succeeds().column("name"), "h1 h2");
        let elsewhere = over_ssh("-n 1").arg(probe()).args(spawn("h2")).run().succeeds();
        assert!(elsewhere.column("listens").starts_with("10.77.0.2:"), "{elsewhere:?}");
        let alone = command(probe()).env("RMPI_SSH", ssh_command()).args(spawn("h1,h2")).run();
        assert_eq!(alone.succeeds().column("name"), "h1 h2");
        let refused = over_ssh("-n 1").arg(probe()).args(spawn("h1,h9")).run().succeeds();
        assert!(refused.stdout.contains("Could not resolve hostname h9"), "{refused:?}");
        nothing_is_left();
    });
}
