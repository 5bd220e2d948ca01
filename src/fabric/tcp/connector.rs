//! The helper thread's side of the fabric, which settles on one connection for each pair of ranks.
//!
//! A pair may have several proven connections at once: both ranks dialed, or a rank has two
//! addresses. The *senior* rank, the one with the lower identity, writes [`KEEP`] on the first and
//! closes the others. No data travels before that byte, so closing a connection loses nothing.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};

use super::handshake::Nonce;
use super::keyring::{Identity, Keyring};
use super::mailbox::Mailbox;
use super::silence;
use crate::locked::MutexExt;
use crate::sys::limits::{self, Limit};
use crate::sys::random::random;
use crate::sys::tcp;

const KEEP: u8 = b'k';

/// A request to connect to a rank at one of its addresses. With none, the book has them.
pub(super) type DialRequest = (Identity, Vec<SocketAddr>);

/// Where the addresses of this job's ranks are looked up. The helper thread asks, and may block.
pub(crate) trait AddressBook: Send + Sync {
    /// What the fabric of `rank` gives as its address.
    fn address(&self, rank: u32) -> io::Result<Vec<u8>>;

    /// Hears that `rank` has called.
    fn meet(&self, rank: u32);
}

/// How far a pair of ranks has come.
#[derive(Default)]
pub(super) struct PairState {
    /// The pair's connection has gone to the mailbox. There is never a second.
    pub connected: bool,
    /// Proven connections that may yet be kept.
    pub candidates: usize,
}

pub(super) struct Connector {
    pub me: Identity,
    pub keys: Keyring,
    pub mailbox: Arc<Mailbox>,
    /// How long a connection may take to come about.
    pub patience: Duration,
    /// How long a connection's other host may leave it unanswered.
    pub silence: Duration,
    pub pairs: Mutex<HashMap<Identity, watch::Sender<PairState>>>,
    pub book: OnceLock<Arc<dyn AddressBook>>,
    /// Takes side connections in the mailbox's place.
    pub side_callers: OnceLock<mpsc::UnboundedSender<std::net::TcpStream>>,
}

impl Connector {
    pub(super) fn book_for(&self, peer: Identity) -> Option<&dyn AddressBook> {
        self.book.get().filter(|_| peer.job == self.me.job).map(Arc::as_ref)
    }

    pub(super) fn pair(&self, peer: Identity) -> watch::Sender<PairState> {
        let mut pairs = self.pairs.locked();
        pairs.entry(peer).or_default().clone()
    }

    /// Hands a proven connection to the fabric, if it is the one that the senior rank keeps.
    pub(super) async fn settle(&self, peer: Identity, mut stream: TcpStream) -> io::Result<()> {
        let candidate = Candidate::enter(self.pair(peer));
        let senior = self.me < peer;
        if !senior && stream.read_u8().await? != KEEP {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let stream = stream.into_std()?;
        // This fails only on a broken connection, whose last bytes must still be read.
        let _ = silence::watch(&stream, peer, self.silence, &self.mailbox);
        let mut outcome = Ok(());
        candidate.0.send_modify(|pair| {
            if pair.connected {
                return;
            }
            if senior && let sent @ (Ok(0) | Err(_)) = tcp::send(stream.as_fd(), &[KEEP]) {
                outcome = sent.and(Err(io::ErrorKind::WouldBlock.into()));
                return;
            }
            pair.connected = true;
            if peer.is_aside() {
                let _ = self.side_callers.get().map(|callers| callers.send(stream));
            } else {
                self.mailbox.post((peer, Ok(stream.into())));
            }
        });
        outcome
    }
}

/// Counts a connection among its pair's candidates for as long as it lives.
struct Candidate(watch::Sender<PairState>);

impl Candidate {
    fn enter(pair: watch::Sender<PairState>) -> Self {
        pair.send_modify(|pair| pair.candidates += 1);
        Self(pair)
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.0.send_modify(|pair| pair.candidates -= 1);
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
