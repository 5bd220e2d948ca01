//! One binary of the whole library, under every launcher and on awkward networks.

use std::process::Command;

use crate::hosts::{on_rig, over_ssh, shell, slurm};
use crate::pmi::hydra;
use crate::support::{RMPIRUN, Run, program};

/// Runs two ranks on each host.
fn works(mut launcher: Command) {
    let job = launcher.arg(program("rank-probe")).run().succeeds();
    assert_eq!(job.column("name"), "h1 h1 h2 h2");
    assert_eq!((job.column("neighbors"), job.column("sum")), ("2 2 2 2".into(), "6 6 6 6".into()));
}

/// Gives each host a bridge that leads nowhere. In `address`, `$i` is the host's number.
fn add_bridge(name: &str, address: &str) {
    shell(&format!(
        "for i in 1 2; do ip -n h$i link add {name} type bridge
         ip -n h$i addr add {address} dev {name}; ip -n h$i link set {name} up; done"
    ));
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn the_same_binary_runs_under_every_launcher() {
    on_rig("both", || {
        works(over_ssh("-H h1:2,h2:2"));
        works(over_ssh("-H h1:2,h2:2 --fabrics tcp --ssh-fanout 1"));
        works(slurm("srun --mpi=pmi2 -N2 --ntasks-per-node=2"));
        works(hydra("-hosts h1,h2 -ppn 2"));
        crate::pmix::launchers().into_iter().for_each(works);
        let mut allocated = slurm("salloc --quiet -N2 --ntasks-per-node=2");
        allocated.arg(RMPIRUN);
        works(allocated);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_death_on_another_host_is_blamed_on_the_dead() {
    on_rig("ssh", || {
        for _ in 0..3 {
            let job = over_ssh("-H h1:2,h2:2").arg(program("rank-probe")).arg("die").run();
            assert_eq!(job.fails(3, &[]).stderr, "rmpirun: rank 3 (h2): exited with code 3\n");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn the_same_bridge_address_on_every_host_needs_no_flag() {
    on_rig("ssh", || {
        add_bridge("docker0", "172.17.0.1/16");
        add_bridge("unheard0", "192.168.49.1/24");
        works(over_ssh("-H h1:2,h2:2"));
        // With the same ports on both hosts, the wrong address leads to a rank of the same job.
        works(over_ssh("-H h1:2,h2:2 --interface unheard0,eth0 --port-range 7100-7101"));
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn with_no_working_address_those_tried_are_listed() {
    on_rig("ssh", || {
        add_bridge("docker0", "172.17.0.1/16");
        add_bridge("island0", "10.88.0.$i/24");
        let mut job = over_ssh("-H h1,h2 --interface docker0,island0 --timeout 60");
        job.arg(program("rank-probe")).run().fails(1, &["172.17.0.1:", "10.88.0."]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn ipv6_alone_is_enough() {
    on_rig("ssh", || {
        shell("for i in 1 2; do ip -n h$i addr add fd77::$i/64 dev eth0 nodad; done");
        works(over_ssh("-H h1:2,h2:2 --interface fd77::/64"));

        shell("ip addr add fd77::fe/64 dev br0 nodad");
        let alias = "printf 'Host fd77::*\\n HostKeyAlias h1\\n'; sed 1d \"$RIG_SSH_CONFIG\"";
        shell(&format!("more=$({alias}); echo \"$more\" >> \"$RIG_SSH_CONFIG\""));
        works(over_ssh("-H [fd77::1]:2,root@[fd77::2]:2"));
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn nothing_listens_outside_the_port_range() {
    on_rig("ssh", || {
        let mut job = over_ssh("-H head:2,h1:2 --port-range 7100-7101");
        let mut job = job.arg(program("rank-probe")).arg("wait").start();
        (0..4).for_each(|_| assert!(job.line().contains("sum=6")));
        for on in ["", "ip netns exec h1"] {
            let listening = shell(&format!("{on} ss -Hltn 'sport != :22'")).stdout;
            let addresses = listening.lines().filter_map(|line| line.split_whitespace().nth(3));
            let mut ports: Vec<_> = addresses.filter_map(|at| at.rsplit(':').next()).collect();
            ports.sort_unstable();
            assert_eq!(ports, ["7100", "7101"]);
        }
    });
}
