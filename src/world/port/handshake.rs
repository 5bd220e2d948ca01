//! A port's listener, and the handshake with a caller. All of this runs on the helper thread.
//!
//! Both ends prove that they know the port's token, which never travels:
//!
//! ```text
//! caller                        listener
//!   nonce                   ->
//!                           <-  nonce, MAC
//!   MAC                    ->
//!                           <-  READY, once the port's owner accepts
//!   READY                   ->
//! ```

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, io};

use hmac_sha256::HMAC;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use crate::fabric::tcp::{Nonce, PATIENCE, fresh_nonce, preamble};
use crate::sys::poll::task;

const READY: u8 = b'r';
/// Callers that have yet to prove themselves. The oldest makes way for the newest.
const UNPROVEN_MAX: usize = 64;
/// Keeps a listener whose `accept` fails from spinning.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

/// A port's name: all that a caller needs to connect.
#[derive(Clone)]
pub(super) struct Name {
    pub(super) token: Nonce,
    pub(super) addresses: Vec<SocketAddr>,
}

impl Name {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let (token, addresses) = text.strip_prefix("rmpi:")?.split_once('@')?;
        let token = u128::from_str_radix(token, 16).ok()?.to_be_bytes();
        let addresses = addresses.split(',').map(|address| address.parse().ok());
        Some(Self { token, addresses: addresses.collect::<Option<_>>()? })
    }

    pub(super) fn is_across_hosts(&self) -> bool {
        self.addresses.iter().any(|address| !address.ip().is_loopback())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(SocketAddr::to_string).collect();
        write!(f, "rmpi:{:032x}@{}", u128::from_be_bytes(self.token), addresses.join(","))
    }
}

/// What the MAC of `role` covers. The preamble keeps apart versions and byte orders.
///
/// The roles' names are part of the protocol.
fn signed_text(role: &str, nonces: [Nonce; 2]) -> Vec<u8> {
    [role.as_bytes(), &preamble(), nonces.as_flattened()].concat()
}

async fn check_mac(stream: &mut TcpStream, text: Vec<u8>, token: Nonce) -> io::Result<()> {
    let mut mac = [0; 32];
    stream.read_exact(&mut mac).await?;
    HMAC::verify(text, token, &mac).then_some(()).ok_or_else(|| {
        io::Error::other("it knows no such name, or was built with another version of rmpi")
    })
}

/// Queues the callers that know `token`.
pub(super) async fn serve(
    listener: TcpListener,
    token: Nonce,
    queue: mpsc::UnboundedSender<TcpStream>,
) {
    let (mut tasks, mut unproven) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        unproven.retain(|caller| !caller.is_finished());
        if unproven.len() == UNPROVEN_MAX {
            unproven.pop_front().iter().for_each(AbortHandle::abort);
        }
        let queue = queue.clone();
        unproven.push_back(tasks.spawn(task(async move {
            if let Ok(Ok(stream)) = timeout(PATIENCE, answer(stream, token)).await {
                // The port may have closed meanwhile.
                let _ = queue.send(stream);
            }
        })));
        yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, token: Nonce) -> io::Result<TcpStream> {
    let mut nonces = [Nonce::default(), fresh_nonce()?];
    stream.set_nodelay(true)?;
    stream.read_exact(&mut nonces[0]).await?;
    stream
        .write_all(&[&nonces[1][..], &HMAC::mac(signed_text("door", nonces), token)].concat())
        .await?;
    check_mac(&mut stream, signed_text("caller", nonces), token).await?;
    Ok(stream)
}

/// The oldest caller in the queue that is still there.
pub(super) async fn accept_next(
    queue: &mut mpsc::UnboundedReceiver<TcpStream>,
) -> io::Result<TcpStream> {
    while let Some(mut stream) = queue.recv().await {
        if stream.write_u8(READY).await.is_ok() && stream.read_u8().await.is_ok() {
            return Ok(stream);
        }
    }
    Err(io::Error::other("the rank that opened it has finished"))
}

/// Tries all of a port's addresses at once, and waits for its owner to accept.
pub(super) async fn call(name: Name) -> io::Result<TcpStream> {
    let (mut attempts, mut troubles) = (JoinSet::new(), Vec::new());
    for &address in &name.addresses {
        attempts.spawn(task(async move {
            let outcome = timeout(PATIENCE, authenticate(address, name.token)).await;
            let outcome = outcome
                .unwrap_or_else(|_| Err(io::Error::other(format!("no answer in {PATIENCE:?}"))));
            outcome.map_err(|cause| match cause.kind() {
                // A listener with too many unproven callers hangs up.
                io::ErrorKind::UnexpectedEof => format!("{address} (it hung up)"),
                _ => format!("{address} ({cause})"),
            })
        }));
    }
    while let Some(attempt) = attempts.join_next().await {
        match attempt? {
            Ok(mut stream) => {
                drop(attempts);
                let accepted = stream.read_u8().await;
                accepted
                    .map_err(|_| io::Error::other("it was closed before it accepted this call"))?;
                return stream.write_u8(READY).await.map(|()| stream);
            }
            Err(trouble) => troubles.push(trouble),
        }
    }
    Err(io::Error::other(format!("tried {}", troubles.join(", "))))
}

async fn authenticate(address: SocketAddr, token: Nonce) -> io::Result<TcpStream> {
    let mut nonces = [fresh_nonce()?, Nonce::default()];
    let mut stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    stream.write_all(&nonces[0]).await?;
    stream.read_exact(&mut nonces[1]).await?;
    check_mac(&mut stream, signed_text("door", nonces), token).await?;
    stream.write_all(&HMAC::mac(signed_text("caller", nonces), token)).await?;
    Ok(stream)
}

/// Gives `ours` to the other end, for its own.
pub(super) async fn swap(stream: &mut TcpStream, ours: Vec<u8>) -> io::Result<Vec<u8>> {
    let (mut reader, mut writer) = stream.split();
    let message = [&(ours.len() as u64).to_le_bytes()[..], &ours].concat();
    let read = async {
        let (length, mut theirs) = (reader.read_u64_le().await?, Vec::new());
        match reader.take(length).read_to_end(&mut theirs).await? as u64 {
            read if read == length => Ok(theirs),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    };
    Ok(tokio::try_join!(read, writer.write_all(&message))?.0)
}
