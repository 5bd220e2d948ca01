//! Seeded noise in place of a handshake, at the ports of a running job.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};

use crate::job::Job;
use crate::random::Random;
use crate::support::{DEADLINE, rmpirun};

/// The port on which the process listens.
fn port_of(pid: &str) -> u16 {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let files = Vec::from_iter(descriptors.filter_map(|entry| entry.path().read_link().ok()));
    let is_its = |inode| files.contains(&format!("socket:[{inode}]").into());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let mut rows = table.lines().map(|row| Vec::from_iter(row.split_whitespace()));
    let listener = rows.find(|row| row[3] == "0A" && is_its(row[9])).unwrap();
    u16::from_str_radix(listener[1].split_once(':').unwrap().1, 16).unwrap()
}

#[test]
fn noise_is_never_welcomed_and_harms_no_job() {
    let job = Job::traffic(rmpirun("-n 2 --fabrics tcp"), 2, 1).under_way();
    let port = port_of(&job.ranks[0]);
    let answer_to = |bytes: &[u8]| {
        let (mut call, mut answer) =
            (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), vec![]);
        call.set_read_timeout(Some(DEADLINE)).unwrap();
        // The rank may hang up at any point.
        let _ = call.write_all(bytes).and_then(|()| call.shutdown(Shutdown::Write));
        let ended = call.read_to_end(&mut answer);
        assert!(ended.is_ok() || ended.is_err_and(|e| e.kind() != std::io::ErrorKind::WouldBlock));
        answer
    };
    // A caller of another version is told the right preamble.
    let preamble = answer_to(b"rmpi\xff\xff\0\0")[..8].to_vec();
    for seed in crate::seeds(300) {
        let mut random = Random(seed);
        let (kept, length) = (random.below(16).min(8), random.scaled(10));
        let answer = answer_to(&[&preamble[..kept], &random.bytes(length)].concat());
        assert!(matches!(answer[..], [] | [_, _, _, _, _, _, _, _, 1..=255]), "{seed}: {answer:?}");
    }
    job.finishes_unharmed();
}
