use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, future, iter, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::accept::STRANGERS_MAX;
use super::handshake::{Handshake, Refusal};
use super::*;
use crate::fabric::conformance::{self, DEADLINE, Rank, exchange, introduce};

const JOB: u64 = 0xA;
const SECRET: [u8; 32] = [1; 32];

conformance::suite!(job);

/// Two helper threads, so that the two ends of a handshake really race.
static HELPERS: LazyLock<[Handle; 2]> = LazyLock::new(|| {
    [(); 2].map(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(future::pending::<()>()));
        handle
    })
});

fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A port that refuses connections, and that no other test can take while the socket lives.
fn closed_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn start(job: u64, rank: u32, keys: Keyring, patience: Duration) -> Tcp {
    let (listener, address) = listen();
    let helper = &HELPERS[rank as usize % 2];
    let silence = rmpi_launch::rank::silence_timeout().unwrap();
    Tcp::with_patience(
        Identity { job, rank },
        keys,
        listener,
        &[address],
        helper,
        patience,
        silence,
    )
    .unwrap()
}

fn job(size: usize) -> Vec<Tcp> {
    let member = |rank| {
        let (listener, address) = listen();
        let (me, keys) = (Identity { job: JOB, rank: rank as u32 }, Keyring::new(JOB, SECRET));
        Tcp::new(me, keys, listener, vec![address], &HELPERS[rank % 2]).unwrap()
    };
    (0..size).map(member).collect()
}

fn port_of(fabric: &Tcp) -> SocketAddr {
    decode_address(&fabric.address).unwrap().1[0]
}

fn advertise(fabric: &mut Tcp, addresses: &[SocketAddr]) {
    fabric.address = encode_address(decode_address(&fabric.address).unwrap().0, addresses);
}

fn call(address: SocketAddr, says: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(says).unwrap();
    stream
}

/// What a caller is told before it is dropped.
fn last_words(mut stream: TcpStream) -> Vec<u8> {
    let mut words = Vec::new();
    if let Err(cause) = stream.read_to_end(&mut words) {
        assert_eq!(cause.kind(), ErrorKind::ConnectionReset);
    }
    words
}

/// Sends to `peer`, which must fail, and returns the error.
fn failure(rank: &mut Rank<Tcp>, peer: usize) -> String {
    assert!(!rank.offer(peer, &[1]).unwrap());
    rank.run_until(|rank| !rank.inbox.lost.is_empty());
    let (lost, cause) = rank.inbox.lost.pop().unwrap();
    assert_eq!(lost, peer);
    assert_eq!(rank.offer(peer, &[1]).unwrap_err().to_string(), cause.to_string());
    assert!(!rank.poll() && !rank.park(Duration::ZERO), "a loss is reported once");
    cause.to_string()
}

/// Whether this is a process of its own for `test`. If not, runs the test in one.
fn alone(test: &str) -> bool {
    const MARK: &str = "RMPI_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let name = format!("fabric::tcp::tests::{test}");
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", &name]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    false
}

fn open_descriptors() -> usize {
    std::fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn both_ends_of_a_loopback_connection_have_reno_and_no_delay() {
    let mut ranks = introduce(job(2));
    exchange(&mut ranks, |_, _| 1);
    for (rank, peer) in ranks.iter().zip([1, 0]) {
        let Link::Open { socket, .. } = &rank.fabric.links[peer] else { panic!("no connection") };
        let socket = socket2::SockRef::from(socket);
        assert!(socket.tcp_nodelay().unwrap());
        assert!(socket.tcp_congestion().unwrap().starts_with(b"reno"));
    }
}

#[test]
fn ranks_that_dial_each_other_at_once_keep_one_connection() {
    let ends = |rank: &Rank<Tcp>, peer: usize| match &rank.fabric.links[peer] {
        Link::Open { socket, .. } => {
            let socket = socket2::SockRef::from(socket);
            assert!(socket.tcp_nodelay().unwrap());
            (socket.local_addr().unwrap(), socket.peer_addr().unwrap())
        }
        _ => panic!("no connection"),
    };
    for round in 0..200 {
        let mut ranks = introduce(job(2));
        for me in [round % 2, 1 - round % 2] {
            ranks[me].offer(1 - me, &[10]).unwrap();
        }
        exchange(&mut ranks, |_, _| 5000);
        let (near, far) = ends(&ranks[0], 1);
        assert_eq!((far, near), ends(&ranks[1], 0));
    }
}

#[test]
fn a_rank_that_sends_and_leaves_is_heard_by_one_that_dials_it() {
    for round in 0..200 {
        let mut ranks = introduce(job(2));
        let (leaver, stayer) = (round % 2, 1 - round % 2);
        let mut rank = ranks.remove(leaver);
        rank.transfer(&[(stayer, 100)], &[]);
        drop(rank);
        let _may_fail = ranks[0].offer(leaver, &[1]);
        ranks[0].run_until(|rank| !rank.inbox.lost.is_empty());
        assert_eq!(ranks[0].inbox.received[leaver], 100);
    }
}

#[test]
fn strangers_are_dropped_and_harm_nobody() {
    let mut ranks = introduce(job(2));
    let port = port_of(&ranks[1].fabric);
    let hello = |job, key| {
        let (dialer, listener) = (Identity { job, rank: 0 }, Identity { job: JOB, rank: 1 });
        Handshake { key, dialer, listener, dialer_nonce: [0; 16] }.hello()
    };
    drop(call(port, b""));
    let _silent = [call(port, b""), call(port, &hello(JOB, SECRET)[..20])];
    assert_eq!(last_words(call(port, b"GET / HTTP/1.1\r\n\r\n")), b"");
    assert_eq!(last_words(call(port, b"rmpi\xff\xff\0\0")), Refusal::Version.encode());
    assert_eq!(last_words(call(port, &hello(JOB + 1, SECRET))), Refusal::UnknownJob.encode());
    assert_eq!(last_words(call(port, &hello(JOB, [2; 32]))), Refusal::WrongKey.encode());
    // A recorded hello earns a challenge, but no welcome.
    let replay = [hello(JOB, SECRET), vec![0; 32]].concat();
    assert_eq!(last_words(call(port, &replay)).len(), 9 + handshake::CHALLENGE_BYTES);
    exchange(&mut ranks, |from, _| if from == 0 { 100_000 } else { 0 });
}

#[test]
fn silent_callers_hold_few_descriptors_and_delay_nobody() {
    let forever = 2 * DEADLINE;
    let mut ranks = introduce(
        (0..2).map(|rank| start(JOB, rank, Keyring::new(JOB, SECRET), forever)).collect(),
    );
    let port = port_of(&ranks[1].fabric);
    let mut silent: Vec<_> = (0..2 * STRANGERS_MAX).map(|_| call(port, b"")).collect();
    for oldest in silent.drain(..STRANGERS_MAX) {
        assert_eq!(last_words(oldest), b"");
    }
    exchange(&mut ranks, |from, _| if from == 0 { 100_000 } else { 0 });
}

#[test]
fn a_silent_caller_is_dropped_in_time() {
    let fabric = start(JOB, 0, Keyring::new(JOB, SECRET), Duration::from_millis(50));
    assert_eq!(last_words(call(port_of(&fabric), b"rm")), b"");
}

#[test]
fn the_working_address_is_found_among_others() {
    let other_job = start(JOB + 1, 1, Keyring::new(JOB + 1, SECRET), PATIENCE);
    let ((_silent, silent), (_closed, closed)) = (listen(), closed_port());
    for dialer in 0..2 {
        let mut fabrics = job(3);
        let [own, real, wrong_rank] = [dialer, 1 - dialer, 2].map(|rank| port_of(&fabrics[rank]));
        let addresses = [silent, closed, own, wrong_rank, port_of(&other_job), real, real];
        advertise(&mut fabrics[1 - dialer], &addresses);
        let mut ranks = introduce(fabrics);
        exchange(&mut ranks, |from, to| if (from, to) == (dialer, 1 - dialer) { 1000 } else { 0 });
        assert!(!ranks[2].poll() && ranks[2].fabric.open.is_empty());
    }
}

#[test]
fn with_no_working_address_the_error_lists_those_tried() {
    let keys = |secret| Keyring::new(JOB, secret);
    let me = start(JOB, 0, keys(SECRET), Duration::from_secs(3));
    let mut impostor = start(JOB, 1, keys([2; 32]), PATIENCE);
    let ((_silent, silent), (_closed, closed)) = (listen(), closed_port());
    let (own, wrong_key) = (port_of(&me), port_of(&impostor));
    advertise(&mut impostor, &[silent, closed, own, wrong_key]);
    let mut ranks = introduce(vec![me, impostor]);
    let error = failure(&mut ranks[0], 1);
    for expected in [
        "cannot connect to rank 1 of job a".into(),
        format!("{silent} (no answer in 3s)"),
        format!("{closed} (Connection refused"),
        format!("{own} (another rank or job answers there)"),
        format!("{wrong_key} (it does not share this job's secret)"),
    ] {
        assert!(error.contains(&expected), "{error}");
    }
}

#[test]
fn a_trusted_job_waits_to_be_introduced() {
    let keys = [Keyring::new(1, [1; 32]), Keyring::new(2, [2; 32])];
    let [mut early, mut late] = [0, 1]
        .map(|side| Rank::new(start(side as u64 + 1, 0, keys[side].clone(), PATIENCE), side, 2));
    keys[0].trust(2, [3; 32]);
    early.fabric.add_peer(Peer::new(1), &late.fabric.address()).unwrap();
    assert!(!early.offer(1, &[1]).unwrap());
    assert!(!early.park(Duration::from_millis(50)), "connected without trust");
    keys[1].trust(1, [3; 32]);
    early.transfer(&[(1, 1000)], &[]);

    while late.fabric.held.is_empty() {
        assert!(late.park(DEADLINE) && !late.poll());
    }
    assert!(!late.park(Duration::ZERO), "a held connection keeps the rank awake");
    late.fabric.add_peer(Peer::new(0), &early.fabric.address()).unwrap();
    exchange(&mut [early, late], |_, _| 2000);
}

#[test]
fn a_peer_that_leaves_is_lost_once_after_its_last_byte() {
    for size in [2, 5] {
        let mut ranks = introduce(job(size));
        exchange(&mut ranks, |_, _| 1);
        ranks[1].transfer(&[(0, 10_000)], &[]);
        drop(ranks.remove(1));
        let rank = &mut ranks[0];
        rank.run_until(|rank| !rank.inbox.lost.is_empty());
        assert!(rank.offer(1, &[1]).is_err());
        assert!(!rank.poll() && !rank.park(Duration::ZERO));
        assert_eq!((rank.inbox.received[1], rank.inbox.lost.len()), (10_000, 1));
        assert_eq!(rank.fabric.open.len(), size - 2);
    }
}

#[test]
fn a_send_to_a_closed_connection_raises_no_signal() {
    let mut ranks = introduce(job(2));
    exchange(&mut ranks, |_, _| 1);
    let Link::Open { socket, .. } = &ranks[0].fabric.links[1] else { panic!("no connection") };
    rustix::net::shutdown(socket, rustix::net::Shutdown::Write).unwrap();
    // Rust programs ignore SIGPIPE, but a blocked signal stays pending, where it can be seen.
    block_sigpipe();
    for lengths in [&[1][..], &[1, 1], &[1, 100_000]] {
        assert_eq!(ranks[0].offer(1, lengths).unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    assert!(status.contains("SigPnd:\t0000000000000000"), "{status}");
}

#[allow(unsafe_code)]
fn block_sigpipe() {
    // SAFETY: all zeros is an empty `sigset_t`, and both calls get valid pointers or a null one.
    unsafe {
        let mut signals = mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}

#[test]
fn large_payloads_go_straight_to_their_place() {
    let mut ranks = introduce(job(2));
    ranks[1].inbox.payload_bytes = 1 << 20;
    exchange(&mut ranks, |from, _| if from == 0 { 8 << 20 } else { 0 });
    assert!(ranks[1].inbox.filled_bytes > 7 << 20);
}

#[test]
fn bad_introductions_are_errors() {
    let mut fabrics = job(3);
    let [one, two] = [1, 2].map(|rank| fabrics[rank].address());
    let fabric = &mut fabrics[0];
    for address in [&b""[..], &one[..12], &one[..15], &[0xFF; 40]] {
        assert!(fabric.add_peer(Peer::new(1), address).is_err());
    }
    assert!(fabric.send(Peer::new(1), &[IoSlice::new(b"x")]).is_err());
    fabric.add_peer(Peer::new(1), &one).unwrap();
    fabric.add_peer(Peer::new(1), &one).unwrap();
    assert!(fabric.add_peer(Peer::new(2), &one).is_err());
    assert!(fabric.add_peer(Peer::new(1), &two).is_err());
}

#[test]
fn a_dropped_fabric_leaves_no_descriptor() {
    if !alone("a_dropped_fabric_leaves_no_descriptor") {
        return;
    }
    LazyLock::force(&HELPERS);
    let before = open_descriptors();
    for _ in 0..20 {
        exchange(&mut introduce(job(4)), |_, _| 1);
    }
    let deadline = std::time::Instant::now() + DEADLINE;
    while open_descriptors() > before {
        assert!(std::time::Instant::now() < deadline, "descriptors leak");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn running_out_of_descriptors_says_what_to_raise() {
    if !alone("running_out_of_descriptors_says_what_to_raise") {
        return;
    }
    let mut ranks = introduce(job(4));
    // Once they have answered, the listeners hold all that they ever set aside.
    for rank in &ranks {
        last_words(call(port_of(&rank.fabric), b"not a rank"));
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(100), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let mut hoard: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();

    let error = failure(&mut ranks[0], 1);
    assert!(error.contains("raise `ulimit -n`, which is 100"), "{error}");
    hoard.pop();
    let error = failure(&mut ranks[0], 2);
    assert!(error.contains("raise `ulimit -n` on its host"), "{error}");
    hoard.clear();
    ranks[3].transfer(&[(2, 10)], &[]);
    ranks[2].transfer(&[], &[(3, 10)]);
}
