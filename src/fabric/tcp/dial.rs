//! Connects to a peer, on the helper thread.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connector::{Connector, fresh_nonce, with_advice};
use super::handshake::{self, CHALLENGE_BYTES, Handshake, Preamble, Refusal};
use super::keyring::Identity;
use crate::locked::MutexExt;
use crate::sys::poll::task;

/// How long an address has before the next is tried beside it. Longer favours the first address,
/// which is the preferred network; shorter gets past a dead one sooner.
const HEAD_START: Duration = Duration::from_millis(25);
const RETRY_PAUSE_MIN: Duration = Duration::from_millis(5);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(1);

/// Ends once `peer` is connected, whoever dialed, or the mailbox has been told why it is not.
pub(super) async fn reach(connector: Arc<Connector>, peer: Identity, addresses: Vec<SocketAddr>) {
    let addresses = match complete(&connector, peer, addresses) {
        Ok(addresses) => addresses,
        Err(cause) => {
            let cause = io::Error::other(format!("cannot fetch the address of {peer}: {cause}"));
            return connector.mailbox.post((peer, Err(cause)));
        }
    };
    let silence = format!("no answer in {:?}", connector.patience);
    let routes: Vec<_> = addresses
        .into_iter()
        .map(|address| Arc::new(Route { address, trouble: Mutex::new(silence.clone()) }))
        .collect();
    let pair = connector.pair(peer);
    let try_everything = async {
        let mut attempts = JoinSet::new();
        for route in &routes {
            attempts.spawn(task(route.clone().persist(connector.clone(), peer)));
            let _ = timeout(HEAD_START, attempts.join_next()).await;
            if pair.borrow().connected {
                return;
            }
        }
        while attempts.join_next().await.is_some() {}
        // A peer that no longer listens may have left its last bytes on a connection of its own.
        let _ = pair.subscribe().wait_for(|pair| pair.candidates == 0).await;
    };
    let mut changes = pair.subscribe();
    tokio::select! {
        biased;
        _ = changes.wait_for(|pair| pair.connected) => {}
        _ = timeout(connector.patience, try_everything) => {}
    }
    if !pair.borrow().connected {
        let tried: Vec<_> = routes
            .iter()
            .map(|route| format!("{} ({})", route.address, route.trouble.locked()))
            .collect();
        let message = format!("cannot connect to {peer} over tcp; tried {}", tried.join(", "));
        connector.mailbox.post((peer, Err(io::Error::new(ErrorKind::NotConnected, message))));
    }
}

/// The `known` addresses, or if there are none, the book's.
fn complete(
    connector: &Connector,
    peer: Identity,
    known: Vec<SocketAddr>,
) -> io::Result<Vec<SocketAddr>> {
    let Some(book) = connector.book_for(peer).filter(|_| known.is_empty()) else {
        return Ok(known);
    };
    match super::decode_address(&book.address(peer.rank)?) {
        Some((owner, addresses)) if owner == peer && !addresses.is_empty() => Ok(addresses),
        _ => Err(io::Error::other("it gave no valid tcp address")),
    }
}

/// One of a peer's addresses.
struct Route {
    address: SocketAddr,
    /// The latest thing that went wrong there.
    trouble: Mutex<String>,
}

impl Route {
    /// Dials until the pair is connected or the address proves useless.
    async fn persist(self: Arc<Self>, connector: Arc<Connector>, peer: Identity) {
        let mut pause = RETRY_PAUSE_MIN;
        while let Err(cause) = connect(&connector, peer, self.address).await {
            tracing::debug!(%peer, address = %self.address, %cause, "a dial failed");
            let again = may_pass(&cause);
            *self.trouble.locked() = match cause.kind() {
                ErrorKind::UnexpectedEof => "it hung up during the handshake".into(),
                _ => with_advice(cause).to_string(),
            };
            if !again {
                return;
            }
            sleep(pause).await;
            pause = RETRY_PAUSE_MAX.min(pause * 2);
        }
    }
}

/// A listener hangs up when strangers crowd it, and may learn of this job a moment after this
/// rank learnt of it. A link that is down for a while leaves no route to it.
fn may_pass(cause: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
        || matches!(cause.kind(), ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable)
        || cause.get_ref().and_then(|inner| inner.downcast_ref()) == Some(&Refusal::UnknownJob)
}

/// The dialer's half of the handshake.
async fn connect(connector: &Connector, peer: Identity, address: SocketAddr) -> io::Result<()> {
    let key =
        connector.keys.key(peer.job).ok_or_else(|| io::Error::other("its job is not trusted"))?;
    let handshake =
        Handshake { key, dialer: connector.me, listener: peer, dialer_nonce: fresh_nonce()? };
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    super::transfer::tune(&socket, address)?;
    let mut stream = socket.connect(address).await?;
    stream.write_all(&handshake.hello()).await?;

    let mut preamble = Preamble::default();
    stream.read_exact(&mut preamble).await?;
    handshake::check_preamble(&preamble).map_err(io::Error::other)?;
    handshake::check_welcome(stream.read_u8().await?).map_err(io::Error::other)?;
    let mut challenge = [0; CHALLENGE_BYTES];
    stream.read_exact(&mut challenge).await?;
    stream.write_all(&handshake.prove(&challenge).map_err(io::Error::other)?).await?;
    handshake::check_welcome(stream.read_u8().await?).map_err(io::Error::other)?;
    connector.settle(peer, stream).await
}
