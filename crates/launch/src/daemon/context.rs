//! What a daemon's ranks and branches share: readiness, timers, and messages for the head.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use super::strays::Mark;
use crate::protocol::spare::{Spare, network_namespace};
use crate::protocol::tree::{Stream, Up};
use crate::sys::poller::{Poller, Watched};
use crate::sys::{self, socket};

/// The most output that may be in flight to the head; beyond it the ranks' pipes are not read.
/// Control messages share the tree's links with output, so they never wait behind more than this.
const UNWRITTEN_BYTES_MAX: usize = 1 << 20;

/// Names a ready descriptor or a due timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Token {
    /// For the loop that owns the daemon: its uplink or its mailbox.
    Owner,
    Signals,
    /// Some rank has printed.
    Outputs,
    /// Some process asks for a rank's link.
    Spare,
    Rank(u64, Event),
    Branch(u64, Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    Link,
    Exit,
    Pulse,
    Stdin,
    Stdout,
    Stderr,
    /// A timer: the time to start or to end is up.
    Overdue,
    /// A timer: the link closed a while ago.
    Unlinked,
    /// A timer: a line has been left unfinished for a while.
    Prompt,
    /// A timer: a heartbeat is due.
    Beat,
    /// A timer: a login that was turned away is tried again.
    Retry,
    /// A timer: a rank that has not joined may have loaded another MPI.
    Look,
}

impl Event {
    /// The sources that a descriptor can stand for, in the order of their declaration.
    const WATCHED: [Self; 6] =
        [Self::Link, Self::Exit, Self::Pulse, Self::Stdin, Self::Stdout, Self::Stderr];
}

impl From<Token> for u64 {
    fn from(token: Token) -> u64 {
        match token {
            Token::Owner => 0,
            Token::Signals => 1,
            Token::Outputs => 2,
            Token::Spare => 5,
            Token::Rank(key, event) => key << 16 | (event as u64) << 8 | 3,
            Token::Branch(key, event) => key << 16 | (event as u64) << 8 | 4,
        }
    }
}

impl From<u64> for Token {
    fn from(bits: u64) -> Token {
        let (key, event) = (bits >> 16, Event::WATCHED[usize::from((bits >> 8) as u8)]);
        match bits as u8 {
            0 => Token::Owner,
            1 => Token::Signals,
            2 => Token::Outputs,
            5 => Token::Spare,
            3 => Token::Rank(key, event),
            _ => Token::Branch(key, event),
        }
    }
}

pub(super) struct Context {
    pub(super) host: usize,
    pub(super) news: VecDeque<Up>,
    /// Scratch space for reads.
    pub(super) buffer: Vec<u8>,
    pub(super) mark: Mark,
    pub(super) spare: Spare,
    pub(super) spare_socket: Watched<OwnedFd>,
    poller: Poller,
    /// The ranks' pipes have a poller of their own, so that one call pauses them all.
    outputs: Watched<Poller>,
    unwritten_bytes: usize,
    timers: BinaryHeap<Reverse<(Instant, Token)>>,
    keys: u64,
}

impl Context {
    pub(super) fn new(host: usize, poller: &Poller) -> io::Result<Self> {
        let [name, secret] = [sys::random()?, sys::random()?].map(u64::from_ne_bytes);
        let (spare, spare_socket) =
            (Spare { name, secret, network: network_namespace() }, socket::datagram()?);
        rustix::net::bind(&spare_socket, &spare.address()?)?;
        Ok(Self {
            spare,
            spare_socket: poller.watch(spare_socket, Token::Spare.into())?,
            host,
            news: VecDeque::new(),
            buffer: vec![0; 64 << 10],
            mark: Mark::new()?,
            poller: poller.clone(),
            outputs: poller.watch(Poller::new()?, Token::Outputs.into())?,
            unwritten_bytes: 0,
            timers: BinaryHeap::new(),
            keys: 0,
        })
    }

    pub(super) fn new_key(&mut self) -> u64 {
        self.keys += 1;
        self.keys
    }

    pub(super) fn watch<T: AsFd>(&self, source: T, token: Token) -> io::Result<Watched<T>> {
        let is_output = matches!(token, Token::Rank(_, Event::Stdout | Event::Stderr));
        if is_output { &self.outputs.source } else { &self.poller }.watch(source, token.into())
    }

    pub(super) fn ready_outputs(&self) -> Vec<Token> {
        let ready = self.outputs.source.wait(Some(Instant::now()));
        ready.into_iter().flatten().map(Token::from).collect()
    }

    pub(super) fn output_is_paused(&self) -> bool {
        self.unwritten_bytes >= UNWRITTEN_BYTES_MAX
    }

    pub(super) fn output(&mut self, job: usize, rank: usize, stream: Stream, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.unwritten_bytes += bytes.len();
            self.outputs.want(!self.output_is_paused(), false);
            self.news.push_back(Up::Output { host: self.host, job, rank, stream, bytes });
        }
    }

    pub(super) fn written(&mut self, bytes: usize) {
        self.unwritten_bytes = self.unwritten_bytes.saturating_sub(bytes);
        self.outputs.want(!self.output_is_paused(), false);
    }

    pub(super) fn set_timer(&mut self, delay: Duration, token: Token) {
        self.timers.push(Reverse((Instant::now() + delay, token)));
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.peek().map(|Reverse((due, _))| *due)
    }

    pub(super) fn take_due_timer(&mut self) -> Option<Token> {
        self.next_timer().filter(|&due| due <= Instant::now())?;
        self.timers.pop().map(|Reverse((_, token))| token)
    }
}
