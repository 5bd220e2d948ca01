//! A fabric of your own, through the public trait alone: ranks on one machine talk over Unix
//! sockets.
//!
//! `cargo run --release -- -n 4 --fabrics tcp --example custom_fabric`
//!
//! Each direction of a pair has its own connection, so two ranks never contend for one. The sender
//! makes it on first use, and opens it with its own name.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use rmpi::fabric::{Fabric, Inbox, Peer};
use rmpi::op::Sum;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

/// A rank's socket in Linux's abstract namespace, which leaves no file behind.
type Name = [u8; 8];

/// Shows at the end that the messages came this way.
static BYTES_CARRIED: AtomicUsize = AtomicUsize::new(0);

struct UnixFabric {
    name: Name,
    listener: UnixListener,
    /// Watches the listener, every incoming stream, and the outgoing ones that are full.
    epoll: OwnedFd,
    names: HashMap<Peer, Name>,
    outgoing: HashMap<Peer, Outgoing>,
    /// Accepted streams, each with as much of its sender's name as has come.
    nameless: Vec<(UnixStream, Vec<u8>)>,
    incoming: Vec<(UnixStream, Peer)>,
    buffer: Vec<u8>,
}

struct Outgoing {
    stream: UnixStream,
    full: bool,
}

impl UnixFabric {
    fn new() -> io::Result<Self> {
        let name = RandomState::new().hash_one(std::process::id()).to_ne_bytes();
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        watch(&epoll, &listener, EventFlags::IN)?;
        Ok(Self {
            name,
            listener,
            epoll,
            names: HashMap::new(),
            outgoing: HashMap::new(),
            nameless: Vec::new(),
            incoming: Vec::new(),
            buffer: vec![0; 64 << 10],
        })
    }

    fn connect(&self, peer: Peer) -> io::Result<Outgoing> {
        let address = SocketAddr::from_abstract_name(self.names[&peer])?;
        let mut stream = UnixStream::connect_addr(&address)?;
        stream.write_all(&self.name)?;
        stream.set_nonblocking(true)?;
        Ok(Outgoing { stream, full: false })
    }

    fn accept(&mut self) -> io::Result<()> {
        let (stream, _) = self.listener.accept()?;
        // Anyone on the machine can reach an abstract socket.
        if rustix::net::sockopt::socket_peercred(&stream)?.uid == rustix::process::geteuid() {
            stream.set_nonblocking(true)?;
            watch(&self.epoll, &stream, EventFlags::IN)?;
            self.nameless.push((stream, Vec::new()));
        }
        Ok(())
    }

    /// Moves the streams that have named a peer to `incoming`, and drops those that never will.
    fn read_names(&mut self) {
        for (stream, mut name) in std::mem::take(&mut self.nameless) {
            let missing = size_of::<Name>() - name.len();
            let read = (&stream).take(missing as u64).read_to_end(&mut name);
            if read.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) {
                self.nameless.push((stream, name));
            } else if let Some((&peer, _)) = self.names.iter().find(|(_, known)| name == **known) {
                self.incoming.push((stream, peer));
            }
        }
    }
}

fn watch(epoll: &OwnedFd, socket: impl AsFd, events: EventFlags) -> io::Result<()> {
    Ok(epoll::add(epoll, socket, EventData::new_u64(0), events)?)
}

impl Fabric for UnixFabric {
    fn name(&self) -> &'static str {
        "unix"
    }

    fn address(&self) -> Vec<u8> {
        self.name.to_vec()
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        self.names.insert(peer, address.try_into().map_err(io::Error::other)?);
        Ok(())
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        if !self.outgoing.contains_key(&peer) {
            self.outgoing.insert(peer, self.connect(peer)?);
        }
        let link = self.outgoing.get_mut(&peer).expect("it was just connected");
        // The kernel looks at only so many parts, and they must not all be empty.
        let first = parts.iter().position(|part| !part.is_empty()).unwrap_or(0);
        let sent = match link.stream.write_vectored(&parts[first..]) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => 0,
            sent => sent?,
        };
        // After a short count the descriptor must signal room, and at no other time.
        let full = sent < parts.iter().map(|part| part.len()).sum();
        match (link.full, full) {
            (false, true) => watch(&self.epoll, &link.stream, EventFlags::OUT)?,
            (true, false) => epoll::delete(&self.epoll, &link.stream)?,
            _ => {}
        }
        link.full = full;
        BYTES_CARRIED.fetch_add(sent, Ordering::Relaxed);
        Ok(sent)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        while self.accept().is_ok() {}
        self.read_names();
        let mut news = false;
        self.incoming.retain_mut(|(stream, peer)| {
            // A payload under way is read straight to where it belongs.
            let read = match inbox.lend(*peer) {
                [] => stream
                    .read(&mut self.buffer)
                    .inspect(|&count| inbox.deliver(*peer, &self.buffer[..count])),
                loan => stream.read(loan).inspect(|&count| inbox.filled(*peer, count)),
            };
            let cause = match read {
                Ok(0) => ErrorKind::UnexpectedEof.into(),
                Ok(_) => {
                    news = true;
                    return true;
                }
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return true,
                Err(cause) => cause,
            };
            inbox.lost(*peer, cause);
            false
        });
        news
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

fn main() -> ExitCode {
    // The fabric serves wherever the job would use tcp.
    rmpi::Options::new().network(UnixFabric::new).run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);

        // Far more than a socket holds, so that sends fall short and wait for room.
        let values_of = |rank: usize| (0..1_000_000).map(move |i| (i * size + rank) as u64);
        let request = world.isend(next, 0, values_of(rank).collect::<Vec<_>>())?;
        let (values, _) = world.recv::<u64>(previous, 0)?;
        request.wait()?;
        assert!(values.into_iter().eq(values_of(previous)), "the message arrived damaged");

        // Collectives need nothing more of a fabric.
        assert_eq!(world.allreduce(rank, Sum)?, size * (size - 1) / 2);
        let carried = world.allreduce(BYTES_CARRIED.load(Ordering::Relaxed), Sum)?;
        if carried < 8_000_000 {
            return Err("no message left its node: start several ranks with --fabrics tcp".into());
        }
        if rank == 0 {
            println!("{size} ranks passed {carried} bytes over Unix sockets, all intact");
        }
        Ok(())
    })
}

/// `cargo test --example custom_fabric`
#[test]
fn the_fabric_keeps_its_promises() {
    rmpi::fabric::conformance::check(UnixFabric::new);
}
