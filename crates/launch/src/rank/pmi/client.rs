//! The requests of PMI-1.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::FileType;

use super::text::{Reply, from_hex, to_hex};
use crate::protocol::link::ADDRESS_BYTES_MAX;
use crate::rank::LinkError;
use crate::rank::channel::lock;
use crate::sys::socket;

/// Slurm reads a whole request into 1,024 bytes, whatever longest value it announces.
const PIECE_BYTES_MAX: usize = 512;
const LINE_BYTES_MAX: usize = 1 << 20;
/// Ends the last piece of a value.
const END: char = '.';
/// How long an abort waits for the launcher to read the rank's remaining output.
const DRAIN_PATIENCE: Duration = Duration::from_millis(300);

pub(in crate::rank) struct Pmi {
    socket: OwnedFd,
    unread: Mutex<Vec<u8>>,
    rank: usize,
    size: usize,
    store: String,
    key_bytes_max: usize,
    piece_bytes_max: usize,
}

impl Pmi {
    pub(super) fn connect(socket: OwnedFd, rank: usize, size: usize) -> Result<Self, LinkError> {
        let (unread, store) = Default::default();
        let mut pmi =
            Pmi { socket, unread, rank, size, store, key_bytes_max: 0, piece_bytes_max: 0 };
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
        Ok(pmi)
    }

    /// Slurm answers -1, which is the only program there is.
    pub(super) fn app_number(&self) -> Result<usize, LinkError> {
        let reply = self.demand("cmd=get_appnum", "appnum")?;
        Ok(reply.field("appnum").and_then(|number| number.parse().ok()).unwrap_or(0))
    }

    /// Publishes `value`, in as many pieces as the launcher's limits need, from the next barrier.
    pub(super) fn put(&self, name: &str, value: &[u8]) -> Result<(), LinkError> {
        let text = format!("{}{END}", to_hex(value));
        for (index, piece) in text.as_bytes().chunks(self.piece_bytes_max).enumerate() {
            let (key, piece) = (self.key(name, index)?, String::from_utf8_lossy(piece));
            let request = format!("cmd=put kvsname={} key={key} value={piece}", self.store);
            self.demand(&request, "put_result")?;
        }
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Result<Vec<u8>, LinkError> {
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

    pub(super) fn get_text(&self, key: &str) -> Result<Option<String>, LinkError> {
        let reply = self.ask(&format!("cmd=get kvsname={} key={key}", self.store), "get_result")?;
        Ok(reply.field("value").filter(|_| reply.succeeded()).map(str::to_owned))
    }

    pub(in crate::rank) fn allgather(
        &self,
        name: &str,
        mine: &[u8],
    ) -> Result<Vec<Vec<u8>>, LinkError> {
        self.put(&format!("{name}{}", self.rank), mine)?;
        self.barrier()?;
        (0..self.size).map(|rank| self.get(&format!("{name}{rank}"))).collect()
    }

    pub(super) fn barrier(&self) -> Result<(), LinkError> {
        self.demand("cmd=barrier_in", "barrier_out").map(drop)
    }

    pub(in crate::rank) fn enter_barrier(&self) -> Result<(), LinkError> {
        self.send("cmd=barrier_in")
    }

    /// Never blocks.
    pub(in crate::rank) fn barrier_is_over(&self) -> Result<bool, LinkError> {
        match self.try_reply(&mut lock(&self.unread))? {
            None => Ok(false),
            Some(reply) if reply.field("cmd") == Some("barrier_out") && reply.succeeded() => {
                Ok(true)
            }
            Some(reply) => Err(odd(&reply)),
        }
    }

    pub(in crate::rank) fn finalize(&self) {
        // The job's work is done, so a launcher that has already left is no failure.
        let _ = self.ask("cmd=finalize", "finalize_ack");
    }

    pub(in crate::rank) fn abort(&self, code: i32) {
        // The launcher kills the job without reading what is left in its pipes.
        let unread = |stream: BorrowedFd<'_>| {
            let kind = rustix::fs::fstat(stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
            kind == Ok(FileType::Fifo) && rustix::io::ioctl_fionread(stream).is_ok_and(|n| n > 0)
        };
        let began = Instant::now();
        while (unread(std::io::stdout().as_fd()) || unread(std::io::stderr().as_fd()))
            && began.elapsed() < DRAIN_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        let _ = self.send(&format!("cmd=abort exitcode={code}"));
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
        let mut unread = lock(&self.unread);
        self.send(request)?;
        loop {
            match self.try_reply(&mut unread)? {
                Some(reply) if reply.field("cmd") == Some(answer) => return Ok(reply),
                Some(reply) => return Err(odd(&reply)),
                None => socket::wait(&self.socket, PollFlags::IN)?,
            }
        }
    }

    /// In one write: Slurm takes each read for one request.
    fn send(&self, request: &str) -> Result<(), LinkError> {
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

impl AsFd for Pmi {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn odd(reply: &Reply) -> LinkError {
    LinkError::Protocol(format!("PMI answered `{}`", reply.0))
}
