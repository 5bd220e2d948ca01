//! What needs a host with no card, or one that is not emulated.

use crate::support::{Run, command};
use crate::{ON_OFI, ON_TCP, job, ring, said, unlike_hosts};

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn ranks_that_wait_ten_seconds_use_almost_no_cpu_with_or_without_a_wait_descriptor() {
    let start = |provider| {
        let mut job = job("-n 3 --fabrics ofi", "job-scenes", "idle receive");
        (provider, job.env("FI_PROVIDER", provider).start())
    };
    for (provider, running) in ["tcp", "shm"].map(start) {
        let times = running.finish().succeeds().column("cpu_ms");
        let low = times.split(' ').filter(|time| time.parse::<u32>().unwrap() < 300);
        assert_eq!(low.count(), 3, "{provider}: {times} ms");
    }
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_job_on_one_host_stays_on_loopback() {
    let outcome = ring("-n 2 --fabrics ofi", 8).env("FI_PROVIDER", "tcp").run().succeeds();
    assert_eq!(said(&outcome, ON_OFI).iter().filter(|it| it.ends_with(" on lo")).count(), 2);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_provider_on_sockets_opens_only_on_the_jobs_interface() {
    let make = r#"ip link add v0 type veth peer name v1
        for end in 0 1; do ip address add 10.89.$end.1/24 dev v$end; ip link set v$end up; done
        ip link set lo up; exec "$@""#;
    let (job, mut apart) =
        (ring("--interface v1 -H one,two -n 2 --fabrics ofi", 8), command("unshare"));
    apart.args(["--net", "sh", "-ec", make, "sh"]).arg(job.get_program()).args(job.get_args());
    apart.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
    apart.env("FI_PROVIDER", "tcp").env("FI_TCP_IFACE", "v0");
    apart.run().fails(1, &["none of the job's addresses", "10.89.1.1", "--interface"]);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn by_default_hosts_with_no_card_use_tcp_and_say_nothing() {
    let outcome = ring("--interface lo -H one,two -n 2", 8).run().succeeds();
    assert!(said(&outcome, ON_OFI).is_empty() && said(&outcome, ON_TCP).is_empty(), "{outcome:?}");
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn a_missing_provider_or_unlike_ones_are_errors_with_the_cure() {
    let mut job = ring("-n 2 --fabrics ofi", 8);
    job.env("FI_PROVIDER", "absent").run().fails(1, &["no ofi on ", "FI_PROVIDER", "`absent`"]);
    let mut job = unlike_hosts("--interface lo --fabrics ofi", "FI_PROVIDER shm");
    job.env("FI_PROVIDER", "tcp").run().fails(1, &["shm with", "the same FI_PROVIDER"]);
}

#[test]
#[ignore = "needs libfabric: tests/ofi/run"]
fn ranks_that_may_fall_back_agree_and_one_says_why() {
    for (setting, reason) in [
        ("FI_PROVIDER tcp", None),
        ("FI_PROVIDER absent", Some("`absent`")),
        ("FI_PROVIDER shm", Some("the same FI_PROVIDER")),
    ] {
        let mut job = unlike_hosts("--interface lo", setting);
        let outcome =
            job.env("I_MPI_FABRICS", "shm:ofi").env("FI_PROVIDER", "tcp").run().succeeds();
        match (reason, said(&outcome, ON_OFI).len(), &said(&outcome, ON_TCP)[..]) {
            (None, 2, []) => {}
            (Some(reason), 0, [why]) if why.contains(reason) => {}
            _ => panic!("{setting}: {outcome:?}"),
        }
    }
}
