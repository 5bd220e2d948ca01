//! The policies on machines unlike the one that runs the tests.

use super::Level::{Core, Hwthread, Numa, Socket};
use super::topology::{format_list, parse_list};
use super::*;

const ALTERNATING: &str = include_str!("topologies/alternating-sockets");
const FOUR_NUMA: &str = include_str!("topologies/four-numa-nodes");
const SMT4: &str = include_str!("topologies/smt4");
const HYBRID: &str = include_str!("topologies/hybrid");
const EPYC: &str = include_str!("topologies/epyc-7451");
const XEON: &str = include_str!("topologies/xeon-x7550");

fn machine(lscpu: &str, cpuset: &str) -> Topology {
    let mut topology = Topology::from_lscpu(lscpu).unwrap();
    topology.cpus.retain(|cpu| parse_list(cpuset).unwrap().contains(&cpu.number));
    topology
}

fn shown(binding: &Binding, topology: &Topology, count: usize) -> String {
    let places = binding.assign(topology, &vec![0; count]).unwrap().into_iter();
    places.map(|cpus| format_list(cpus.into_iter())).collect::<Vec<_>>().join(" ")
}

#[test]
fn objects() {
    for (lscpu, cpuset, map, bind, width, expected) in [
        (ALTERNATING, "0-15", Core, Core, 1, "0,8 2,10 4,12 6,14 1,9"),
        (ALTERNATING, "0-15", Socket, Core, 1, "0,8 1,9 2,10"),
        (ALTERNATING, "0-15", Socket, Core, 2, "0,2,8,10 1,3,9,11 4,6,12,14"),
        (ALTERNATING, "0-15", Hwthread, Hwthread, 1, "0 8 2"),
        (ALTERNATING, "0-2,4,8", Socket, Core, 1, "0,8 1 2 4 0,8"),
        (ALTERNATING, "0-2,4,8", Socket, Socket, 1, "0,2,4,8 1"),
        (FOUR_NUMA, "0-15", Numa, Numa, 1, "0-3 4-7 8-11 12-15 0-3"),
        (FOUR_NUMA, "0-15", Numa, Core, 3, "0-2 4-6 8-10 12-14"),
        (FOUR_NUMA, "2-9", Numa, Socket, 1, "2-7 2-7 8-9"),
        (SMT4, "0-15", Numa, Core, 1, "0-3 8-11 4-7 12-15"),
        (SMT4, "0-15", Core, Hwthread, 1, "0 4 8 12 1"),
        (SMT4, "0-15", Core, Hwthread, 2, "0-1 2-3 4-5"),
        (HYBRID, "0-7", Core, Core, 1, "0-1 2-3 4 5"),
        (EPYC, "0-95", Socket, Core, 1, "0,48 24,72 1,49"),
        (EPYC, "0-95", Numa, Numa, 1, "0-5,48-53 6-11,54-59"),
        (EPYC, "22-25,70-71", Core, Core, 1, "22,70 23,71 24 25"),
        (XEON, "0-63", Core, Core, 1, "0,32 4,36 8,40"),
        (XEON, "0-63", Socket, Core, 1, "0,32 1,33 2,34 3,35 4,36"),
    ] {
        let binding = Binding::Objects { objects: Objects::new(map, bind, width) };
        let count = expected.split(' ').count();
        assert_eq!(shown(&binding, &machine(lscpu, cpuset), count), expected, "{binding:?}");
    }
    let too_wide = Objects::new(Numa, Core, 5);
    assert!(too_wide.assign(&machine(FOUR_NUMA, "0-15"), 1).unwrap_err().contains("than the 4"));
}

#[test]
fn affinities() {
    for (lscpu, cpuset, text, expected) in [
        (ALTERNATING, "0-15", "granularity=fine,compact", "0 8 2 10"),
        (ALTERNATING, "0-15", "compact", "0,8 0,8 2,10"),
        (ALTERNATING, "0-15", "granularity=thread,scatter", "0 1 2 3 4 5 6 7 8"),
        (ALTERNATING, "0-15", "granularity=fine,compact,1,0", "0 2 4 6 1 3 5 7 8"),
        (ALTERNATING, "0-15", "granularity=fine,compact,0,3", "10 4"),
        (ALTERNATING, "1,3,4,9", "scatter,granularity=fine", "4 1 3 9 4"),
        (EPYC, "0-95", "granularity=fine,compact", "0 48 1 49"),
        (XEON, "0-63", "granularity=fine,scatter", "0 1 2 3 4"),
        (SMT4, "0-7", "granularity=fine,balanced", "0 4"),
        (SMT4, "0-7", "granularity=fine,balanced", "0 1 2 4 5"),
        (SMT4, "0-15", "balanced", "0-3 0-3 4-7 8-11 8-11 12-15"),
        (HYBRID, "0-7", "granularity=fine,balanced", "0 1 2 4 5 6 7"),
        (SMT4, "0-15", "explicit:9,0-4:4,{1,2},granularity=fine", "9 0 4 1-2 9"),
        (SMT4, "0-15", "proclist=[5, 0],explicit", "4-7 0-3"),
    ] {
        let binding = Binding::Affinity { affinity: text.parse().unwrap() };
        let count = expected.split(' ').count();
        assert_eq!(shown(&binding, &machine(lscpu, cpuset), count), expected, "{text}");
    }
    for bad in [
        "",
        "dense",
        "explicit",
        "explicit:",
        "explicit:3-1",
        "compact,scatter",
        "granularity=x,compact",
    ] {
        assert!(bad.parse::<Affinity>().is_err(), "{bad}");
    }
}

#[test]
fn sysfs_is_read_as_lscpu_reads_it() {
    let whole = machine(ALTERNATING, "0-15");
    let root = std::env::temp_dir().join(format!("rmpi-sysfs-{}", std::process::id()));
    let write = |path: String, text: String| {
        std::fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), text + "\n").unwrap();
    };
    write("node/online".into(), "0-1".into());
    for cpu in &whole.cpus {
        let list = |level| format_list(whole.widen(&[*cpu], level).into_iter());
        write(format!("cpu/cpu{}/topology/thread_siblings_list", cpu.number), list(Core));
        write(
            format!("cpu/cpu{}/topology/physical_package_id", cpu.number),
            cpu.socket.to_string(),
        );
        write(format!("node/node{}/cpulist", cpu.numa), list(Numa));
    }
    let read = Topology::from_sysfs(&root, &[1, 2, 9, 12]);
    std::fs::remove_dir_all(&root).unwrap();
    assert_eq!(read, machine(ALTERNATING, "1,2,9,12"));
}

#[test]
fn a_thread_is_pinned_and_its_starter_is_not() {
    let before = crate::sys::allowed_cpus().unwrap();
    let places = ThreadPlaces::new(&"granularity=fine,scatter".parse().unwrap(), 3).unwrap();
    for thread in 0..3 {
        let pinned = || places.pin(thread).and_then(|()| crate::sys::allowed_cpus()).unwrap();
        let cpus = std::thread::scope(|scope| scope.spawn(pinned).join().unwrap());
        assert!(cpus.len() == 1 && before.contains(&cpus[0]));
        assert_eq!(places.cpus(thread), Some(&cpus[..]));
    }
    assert!(places.pin(3).is_err());
    assert_eq!(crate::sys::allowed_cpus().unwrap(), before);
}
