//! The helper thread's side of the fabric, which settles on one connection for each pair of ranks.
//!
//! A pair may have several proven connections at once: both ranks dialed, or a rank has two
//! addresses. The *senior* rank, the one with the lower identity, writes [`KEEP`] on the first and
//! closes the others. No data travels before that byte, so closing a connection loses nothing.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::handshake::Nonce;
use super::keyring::{Identity, Keyring};
use super::mailbox::Mailbox;
use super::{accept, dial, silence};
use crate::sys::limits::{self, Limit};
use crate::sys::random::random;
use crate::sys::tcp;

const KEEP: u8 = b'k';

/// A request to connect to a rank at one of its addresses.
pub(super) type Call = (Identity, Vec<SocketAddr>);

/// How far a pair of ranks has come.
#[derive(Default)]
pub(super) struct Standing {
    /// The pair's connection has gone to the mailbox. There is never a second.
    pub connected: bool,
    /// Proven connections that may yet be kept.
    pub candidates: usize,
}

pub(super) struct Switchboard {
    pub me: Identity,
    pub keys: Keyring,
    pub mailbox: Arc<Mailbox>,
    /// How long a connection may take to come about.
    pub patience: Duration,
    /// How long a connection's other host may leave it unanswered.
    pub silence: Duration,
    pub standings: Mutex<HashMap<Identity, watch::Sender<Standing>>>,
}

impl Switchboard {
    /// Accepts and dials until the fabric drops its end of `calls`.
    pub(super) async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        mut calls: mpsc::UnboundedReceiver<Call>,
    ) {
        let mut tasks = JoinSet::new();
        tasks.spawn(accept::serve(self.clone(), listener));
        while let Some((peer, addresses)) = calls.recv().await {
            while tasks.try_join_next().is_some() {}
            tasks.spawn(dial::reach(self.clone(), peer, addresses));
        }
    }

    pub(super) fn standing(&self, peer: Identity) -> watch::Sender<Standing> {
        let mut standings = self.standings.lock().unwrap_or_else(PoisonError::into_inner);
        standings.entry(peer).or_default().clone()
    }

    /// Hands a proven connection to the fabric, if it is the one that the senior rank keeps.
    pub(super) async fn settle(&self, peer: Identity, mut stream: TcpStream) -> io::Result<()> {
        let candidate = Candidate::enter(self.standing(peer));
        let senior = self.me < peer;
        if !senior && stream.read_u8().await? != KEEP {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let stream = stream.into_std()?;
        // This fails only on a broken connection, whose last bytes must still be read.
        let _ = silence::watch(&stream, peer, self.silence, &self.mailbox);
        let mut outcome = Ok(());
        candidate.0.send_modify(|standing| {
            if standing.connected {
                return;
            }
            if senior && let sent @ (Ok(0) | Err(_)) = tcp::send(stream.as_fd(), &[KEEP]) {
                outcome = sent.and(Err(io::ErrorKind::WouldBlock.into()));
                return;
            }
            standing.connected = true;
            self.mailbox.post((peer, Ok(stream.into())));
        });
        outcome
    }
}

/// Counts a connection among its pair's candidates for as long as it lives.
struct Candidate(watch::Sender<Standing>);

impl Candidate {
    fn enter(standing: watch::Sender<Standing>) -> Self {
        standing.send_modify(|standing| standing.candidates += 1);
        Self(standing)
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.0.send_modify(|standing| standing.candidates -= 1);
    }
}

pub(crate) fn fresh_nonce() -> io::Result<Nonce> {
    random()
}

/// Adds the limit to raise, if `cause` comes from one.
pub(super) fn with_advice(cause: io::Error) -> io::Error {
    let advice = match Limit::behind(&cause) {
        Some(Limit::ProcessDescriptors) => {
            let limit = limits::descriptors_max();
            format!("each tcp peer takes a descriptor, so raise `ulimit -n`, which is {limit}")
        }
        Some(Limit::HostDescriptors) => "raise the sysctl fs.file-max".into(),
        Some(Limit::Ports) => {
            "if this host is out of ports, widen the sysctl net.ipv4.ip_local_port_range".into()
        }
        Some(Limit::EpollWatches) => "raise the sysctl fs.epoll.max_user_watches".into(),
        None => return cause,
    };
    io::Error::new(cause.kind(), format!("{cause}: {advice}"))
}
