//! The bootstrap through PMI-1, as under `srun --mpi=pmi2` and Hydra.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFlags};

use super::bootstrap::{Bootstrap, Place, pause_while};
use super::text::{Reply, from_hex, parse_mapping, to_hex};
use crate::node_map::RANKS_MAX;
use crate::protocol::link::ADDRESS_BYTES_MAX;
use crate::rank::channel::lock;
use crate::rank::{LinkError, setting};
use crate::sys::{peer, socket};

/// Slurm reads a whole request into 1,024 bytes, whatever longest value it announces.
const PIECE_BYTES_MAX: usize = 512;
const LINE_BYTES_MAX: usize = 1 << 20;
/// Ends the last piece of a value.
const END: char = '.';
/// How long a request waits for the launcher to read the one before it.
const TURN_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Pmi1 {
    socket: OwnedFd,
    /// Rings if a request may have taken the last fence's answer out of the socket.
    bell: OwnedFd,
    /// Held from a request until its answer.
    inbox: Mutex<Inbox>,
    place: Place,
    store: String,
    key_bytes_max: usize,
    piece_bytes_max: usize,
}

#[derive(Default)]
struct Inbox {
    unread: Vec<u8>,
    is_in_last_fence: bool,
    last_fence_is_over: bool,
}

impl Inbox {
    /// Returns whether `reply` is the end of the last fence.
    fn takes(&mut self, reply: &Reply) -> bool {
        let ends =
            self.is_in_last_fence && reply.field("cmd") == Some("barrier_out") && reply.succeeded();
        self.last_fence_is_over |= ends;
        ends
    }
}

impl Pmi1 {
    pub(super) fn connect(socket: OwnedFd) -> Result<Self, LinkError> {
        let number = |name| {
            setting(name, str::parse::<usize>)?
                .ok_or_else(|| LinkError::Setup(format!("PMI_FD is set, but {name} is not")))
        };
        let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
        if rank >= size || size > RANKS_MAX {
            return Err(LinkError::Setup(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        // The process that made the socket pair started all the node's ranks.
        let daemon_pid = peer::credentials(&socket).ok().and_then(|maker| maker.pid);
        let bell = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let mut pmi = Self {
            socket,
            bell: bell.map_err(std::io::Error::from)?,
            inbox: Mutex::default(),
            place: Place { rank, size, app: 0, daemon_pid },
            store: String::new(),
            key_bytes_max: 0,
            piece_bytes_max: 0,
        };
        pmi.demand("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let maxes = pmi.demand("cmd=get_maxes", "maxes")?;
        // Both limits count C's closing zero.
        let limit = |key| {
            let limit = maxes.field(key).and_then(|limit| limit.parse::<usize>().ok());
            limit.filter(|&limit| limit > 1).map(|limit| limit - 1).ok_or_else(|| odd(&maxes))
        };
        pmi.key_bytes_max = limit("keylen_max")?;
        pmi.piece_bytes_max = limit("vallen_max")?.min(PIECE_BYTES_MAX);
        let reply = pmi.demand("cmd=get_my_kvsname", "my_kvsname")?;
        pmi.store = reply.field("kvsname").ok_or_else(|| odd(&reply))?.to_owned();
        // Slurm answers -1, which is the only program there is.
        let reply = pmi.demand("cmd=get_appnum", "appnum")?;
        pmi.place.app = reply.field("appnum").and_then(|number| number.parse().ok()).unwrap_or(0);
        Ok(pmi)
    }

    fn get_text(&self, key: &str) -> Result<Option<String>, LinkError> {
        let reply = self.ask(&format!("cmd=get kvsname={} key={key}", self.store), "get_result")?;
        Ok(reply.field("value").filter(|_| reply.succeeded()).map(str::to_owned))
    }

    fn key(&self, name: &str, piece: usize) -> Result<String, LinkError> {
        let key = format!("rmpi-{name}-{piece}");
        if key.len() > self.key_bytes_max {
            let limit = self.key_bytes_max;
            return Err(LinkError::Protocol(format!("PMI's keys of {limit} bytes are too short")));
        }
        Ok(key)
    }

    fn demand(&self, request: &str, answer: &str) -> Result<Reply, LinkError> {
        let reply = self.ask(request, answer)?;
        if reply.succeeded() { Ok(reply) } else { Err(odd(&reply)) }
    }

    fn ask(&self, request: &str, answer: &str) -> Result<Reply, LinkError> {
        let mut inbox = lock(&self.inbox);
        self.send(request)?;
        let reply = loop {
            match self.try_reply(&mut inbox.unread)? {
                Some(reply) if inbox.takes(&reply) => {}
                Some(reply) => break reply,
                None => socket::wait(&self.socket, PollFlags::IN)?,
            }
        };
        if inbox.is_in_last_fence {
            let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
        }
        if reply.field("cmd") == Some(answer) { Ok(reply) } else { Err(odd(&reply)) }
    }

    /// Slurm takes each read for one request, so this is one write, and follows no unread one.
    fn send(&self, request: &str) -> Result<(), LinkError> {
        pause_while(TURN_PATIENCE, || peer::has_unread(&self.socket));
        Ok(socket::send_all(&self.socket, format!("{request}\n").as_bytes(), None)?)
    }

    fn try_reply(&self, unread: &mut Vec<u8>) -> Result<Option<Reply>, LinkError> {
        let mut buffer = [0; 2048];
        while unread.len() < LINE_BYTES_MAX {
            if let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                let line = String::from_utf8_lossy(&unread[..end]).into_owned();
                unread.drain(..=end);
                return Ok(Some(Reply(line)));
            }
            match socket::receive(&self.socket, &mut buffer, &mut None)? {
                0 => return Ok(None),
                count => unread.extend_from_slice(&buffer[..count]),
            }
        }
        Err(LinkError::Protocol("PMI sent a line without an end".into()))
    }
}

impl Bootstrap for Pmi1 {
    fn place(&self) -> Place {
        self.place
    }

    fn node_map(&self) -> Result<Option<Vec<u32>>, LinkError> {
        let mapping = self.get_text("PMI_process_mapping")?;
        Ok(mapping.and_then(|mapping| parse_mapping(&mapping, self.place.size)))
    }

    /// In as many pieces as the launcher's limits need.
    fn put(&self, name: &str, value: &[u8]) -> Result<(), LinkError> {
        let text = format!("{}{END}", to_hex(value));
        for (index, piece) in text.as_bytes().chunks(self.piece_bytes_max).enumerate() {
            let (key, piece) = (self.key(name, index)?, String::from_utf8_lossy(piece));
            let request = format!("cmd=put kvsname={} key={key} value={piece}", self.store);
            self.demand(&request, "put_result")?;
        }
        Ok(())
    }

    fn get(&self, _owner: usize, name: &str) -> Result<Vec<u8>, LinkError> {
        let lost = || LinkError::Protocol(format!("PMI lost the value of `{name}`"));
        let mut text = String::new();
        for index in 0..=2 * ADDRESS_BYTES_MAX {
            text += &self.get_text(&self.key(name, index)?)?.ok_or_else(lost)?;
            if let Some(hex) = text.strip_suffix(END) {
                return from_hex(hex).ok_or_else(lost);
            }
        }
        Err(lost())
    }

    fn fence(&self) -> Result<(), LinkError> {
        self.demand("cmd=barrier_in", "barrier_out").map(drop)
    }

    fn begin_last_fence(&self) -> Result<(), LinkError> {
        let mut inbox = lock(&self.inbox);
        inbox.is_in_last_fence = true;
        self.send("cmd=barrier_in")
    }

    fn last_fence_is_over(&self) -> Result<bool, LinkError> {
        let mut inbox = lock(&self.inbox);
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        if !inbox.last_fence_is_over
            && let Some(reply) = self.try_reply(&mut inbox.unread)?
            && !inbox.takes(&reply)
        {
            return Err(odd(&reply));
        }
        Ok(std::mem::take(&mut inbox.last_fence_is_over))
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.as_fd(), self.bell.as_fd()]
    }

    fn kill_job(&self, code: i32) {
        let _ = self.send(&format!("cmd=abort exitcode={code}"));
    }

    fn finalize(&self) {
        let _ = self.ask("cmd=finalize", "finalize_ack");
    }
}

fn odd(reply: &Reply) -> LinkError {
    LinkError::Protocol(format!("PMI answered `{}`", reply.0))
}
