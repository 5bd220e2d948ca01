//! Answers connections, on the helper thread.
//!
//! Until its hello has been checked, a caller is a *stranger*. Strangers share a fixed number of
//! descriptors, and the oldest makes way for the newest. A rank that is turned out so dials again.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use super::connector::{Connector, fresh_nonce};
use super::handshake::{self, HELLO_BYTES, Handshake, Preamble, Refusal, Seal, WELCOME};
use super::keyring::Identity;
use crate::sys::limits::Limit;
use crate::sys::poll::{task, wait_readable};
use crate::sys::tcp;

/// More would spare a burst of slow ranks their second try, and leave the program fewer files.
pub(super) const STRANGERS_MAX: usize = 64;
/// Keeps a listener whose `accept` fails from spinning.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

pub(super) async fn serve(connector: Arc<Connector>, listener: TcpListener) {
    let mut tasks = JoinSet::new();
    // Dropping a stranger's entry turns it out; the entry closes when it is a stranger no more.
    let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
    // Given up when descriptors run out, so that a caller can still be told why it is refused.
    let reserve = || listener.as_fd().try_clone_to_owned().ok();
    let has_caller = || wait_readable(&[listener.as_fd()], Some(Duration::ZERO)).unwrap_or(true);
    let mut spare = reserve();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(cause) => {
                let full = matches!(
                    Limit::behind(&cause),
                    Some(Limit::ProcessDescriptors | Limit::HostDescriptors)
                );
                // `accept` finds the table full even if nobody is calling.
                if !full || !has_caller() || spare.take().is_none() {
                    tracing::debug!(%cause, "cannot accept a connection");
                    sleep(PAUSE_AFTER_ERROR).await;
                }
                continue;
            }
        };
        while tasks.try_join_next().is_some() {}
        strangers.retain(|stranger| !stranger.is_closed());
        spare = spare.or_else(reserve);
        if spare.is_none() && strangers.is_empty() {
            refuse(&stream, Refusal::OutOfDescriptors);
            drop(stream);
            spare = reserve();
            continue;
        }
        if spare.is_none() || strangers.len() == STRANGERS_MAX {
            strangers.pop_front();
        }
        let (stranger, turned_out) = oneshot::channel();
        strangers.push_back(stranger);
        tasks.spawn(task(answer(connector.clone(), stream, turned_out)));
        // A hello that is here already is read before a flood can push its caller out.
        yield_now().await;
    }
}

async fn answer(
    connector: Arc<Connector>,
    mut stream: TcpStream,
    turned_out: oneshot::Receiver<()>,
) {
    let caller = stream.peer_addr().ok();
    let answered = async {
        let peer =
            timeout(connector.patience, identify(&connector, &mut stream, turned_out)).await??;
        if let Some(book) = connector.book_for(peer) {
            book.meet(peer.rank);
        }
        connector.settle(peer, stream).await
    };
    if let Err(cause) = answered.await {
        tracing::debug!(?caller, %cause, "dropped a connection");
    }
}

/// The listener's half of the handshake.
async fn identify(
    connector: &Connector,
    stream: &mut TcpStream,
    turned_out: oneshot::Receiver<()>,
) -> io::Result<Identity> {
    let handshake = tokio::select! {
        biased;
        hello = hear_hello(connector, stream) => hello?,
        _ = turned_out => return Err(io::Error::other("too many strangers are waiting")),
    };
    super::transfer::tune(stream, stream.peer_addr()?)?;
    let nonce = fresh_nonce()?;
    stream.write_all(&handshake.challenge(&nonce)).await?;
    let mut proof = Seal::default();
    stream.read_exact(&mut proof).await?;
    handshake.check_proof(&nonce, &proof).map_err(io::Error::other)?;
    stream.write_u8(WELCOME).await?;
    Ok(handshake.dialer)
}

async fn hear_hello(connector: &Connector, stream: &mut TcpStream) -> io::Result<Handshake> {
    let mut preamble = Preamble::default();
    stream.read_exact(&mut preamble).await?;
    handshake::check_preamble(&preamble).map_err(|refusal| refuse(stream, refusal))?;
    let mut hello = [0; HELLO_BYTES];
    stream.read_exact(&mut hello).await?;
    Handshake::from_hello(&hello, connector.me, &connector.keys)
        .map_err(|refusal| refuse(stream, refusal))
}

/// Tells the caller why it is dropped, unless it is no rank at all.
fn refuse(stream: &TcpStream, refusal: Refusal) -> io::Error {
    if refusal != Refusal::Gibberish {
        // A caller that has gone needs no reason.
        let _ = tcp::send(stream.as_fd(), &refusal.encode());
    }
    io::Error::other(format!("refused: {refusal:?}"))
}
