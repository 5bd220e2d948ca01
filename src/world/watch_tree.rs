//! Carries the deadlock watch between ranks, under launchers that have none.
//!
//! Rank 0 runs the detector, and is the root of a tree. A rank's parent is its node's first rank,
//! over the socket from the node's meeting. That rank's parent is another node's first rank, over a
//! side connection of tcp. Inquiries go down the tree and reports up, all on helper threads.
//!
//! A broken branch is no error: its ranks stop answering, so nothing is ever proved.

use std::io;
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use rmpi_launch::diagnosis::{Inquiry, Report};
use rmpi_launch::rank::{Job, Neighbors, Relayed};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::addresses::leaders;
use crate::fabric::tcp::SideDialer;
use crate::sys::poll::task;

/// The most nodes below one. More would shorten the tree, and cost its inner ranks descriptors.
const FANOUT: usize = 32;

/// A rank's side connections: its dialer, and the calls to it.
pub(super) type Side = (SideDialer, UnboundedReceiver<TcpStream>);

/// One rank's place in the tree.
pub(super) struct Relay {
    /// The rank to dial, for the first rank of any node but the first.
    remote_parent: Option<usize>,
    neighbors: Neighbors,
    side: Option<Side>,
    /// Whatever comes to this rank, from itself too.
    inbox: UnboundedSender<Relayed>,
    heard: UnboundedReceiver<Relayed>,
}

impl Relay {
    pub(super) fn new(job: &Job, neighbors: Neighbors, side: Option<Side>) -> Self {
        let node = job.node_of_rank[job.rank] as usize;
        let is_leader = neighbors.leader.is_none();
        let remote_parent = (is_leader && node > 0).then(|| leaders(job)[(node - 1) / FANOUT]);
        let (inbox, heard) = unbounded_channel();
        Self { remote_parent, neighbors, side, inbox, heard }
    }

    /// Takes this rank's reports, and at the root the detector's inquiries.
    pub(super) fn inbox(&self) -> UnboundedSender<Relayed> {
        self.inbox.clone()
    }

    /// Runs on the helper thread, until that ends. Only the root has a `detector` to hear reports.
    pub(super) async fn run(
        self,
        snapshotter: UnboundedSender<Inquiry>,
        detector: Option<impl Fn(usize, Report)>,
    ) {
        let Self { remote_parent, neighbors, side, inbox, mut heard } = self;
        let (dialer, mut callers) = match side {
            Some((dialer, callers)) => (Some(dialer), callers),
            None => (None, unbounded_channel().1),
        };
        let over_unix = |stream: UnixStream| {
            branch(inbox.clone(), async move {
                stream.set_nonblocking(true)?;
                tokio::net::UnixStream::from_std(stream)
            })
        };
        let parent = match remote_parent.zip(dialer) {
            Some((rank, dialer)) => Some(branch(inbox.clone(), async move {
                tokio::net::TcpStream::from_std(dialer.dial(rank as u32).await?)
            })),
            None => neighbors.leader.map(over_unix),
        };
        let mut children: Vec<_> = neighbors.followers.into_iter().map(over_unix).collect();
        loop {
            tokio::select! {
                Some(stream) = callers.recv() => {
                    let opening = async move { tokio::net::TcpStream::from_std(stream) };
                    children.push(branch(inbox.clone(), opening));
                }
                Some(message) = heard.recv() => match (message, &detector) {
                    (message @ Relayed::Inquiry { inquiry }, _) => {
                        children.retain(|child| child.send(message.clone()).is_ok());
                        let _ = snapshotter.send(inquiry);
                    }
                    (Relayed::Report { rank, report }, Some(detector)) => detector(rank, report),
                    (report, None) => _ = parent.as_ref().map(|parent| parent.send(report)),
                },
            }
        }
    }
}

/// Serves the connection that `opening` gives, and returns where to put messages for it.
fn branch<S: AsyncRead + AsyncWrite + Send>(
    inbox: UnboundedSender<Relayed>,
    opening: impl Future<Output = io::Result<S>> + Send + 'static,
) -> UnboundedSender<Relayed> {
    let (outbox, mut outgoing) = unbounded_channel::<Relayed>();
    let serve = async move {
        let (reader, mut writer) = tokio::io::split(opening.await?);
        let write = async {
            while let Some(message) = outgoing.recv().await {
                writer.write_all(&message.to_bytes()).await?;
            }
            Ok(())
        };
        tokio::select! {
            outcome = read(reader, inbox) => outcome,
            outcome = write => outcome,
        }
    };
    tokio::spawn(task(async move {
        if let Err(cause) = serve.await {
            tracing::debug!(%cause, "a branch of the deadlock watch has ended");
        }
    }));
    outbox
}

async fn read(
    mut stream: impl AsyncRead + Unpin,
    inbox: UnboundedSender<Relayed>,
) -> io::Result<()> {
    loop {
        let (length, mut body) = (u64::from(stream.read_u32_le().await?), Vec::new());
        // Memory grows as bytes arrive, so a false length is cheap.
        if (&mut stream).take(length).read_to_end(&mut body).await? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if let Some(message) = Relayed::parse(&body).map_err(io::Error::other)? {
            let _ = inbox.send(message);
        }
    }
}
