//! Cost: the messages themselves, their acknowledgements, and one barrier.
//!
//! Hoefler, Siebert and Lumsdaine's nonblocking consensus. A member enters the barrier once all its
//! messages are matched, and receives until the barrier ends, when everybody's are.

use std::pin::{Pin, pin};
use std::task::Poll;

use crate::Result;
use crate::collective::algorithm::barrier;
use crate::p2p::round::Round;

/// Apart from the barrier's messages, which a receive from any source would take too.
const DATA_LANE: u8 = 1;

/// Returns what arrived, by sender and then in the order sent.
pub(crate) async fn run(
    round: Round<'_>,
    messages: &[(usize, &[u8])],
) -> Result<Vec<(usize, Vec<u8>)>> {
    let (round, data) = (round.racing(), round.racing().lane(DATA_LANE));
    let mut sends = Vec::with_capacity(messages.len());
    for &(to, bytes) in messages {
        sends.push(data.post_sync_send(to, bytes)?);
    }
    let mut all_matched = pin!(async {
        for send in sends {
            send.await?;
        }
        // Messages only: a wait on the node's shared memory would not let the receives go on.
        barrier::flat(round).await
    });

    let mut arrived = Vec::new();
    let mut next = data.post_recv_any()?;
    std::future::poll_fn(|context| {
        while let Poll::Ready(message) = Pin::new(&mut next).poll(context) {
            arrived.push(message?);
            next = data.post_recv_any()?;
        }
        all_matched.as_mut().poll(context)
    })
    .await?;
    arrived.extend(next.cancel().await?);
    arrived.sort_by_key(|&(from, _)| from);
    Ok(arrived)
}
