//! Steps of a collective that are under way, as futures.

use std::pin::Pin;
use std::task::{self, Poll};

use super::Round;
use crate::Result;
use crate::engine::{Completion, Envelope};
use crate::p2p::borrow::BorrowGuard;
use crate::p2p::status::{checked, take_output};

/// A step that is under way. Dropping it revokes it; it must never be forgotten.
#[must_use]
pub(crate) struct Posted<'b> {
    pub(super) guard: BorrowGuard<'b>,
    pub(super) round: Round<'b>,
    pub(super) expected_bytes: Option<usize>,
}

impl Future for Posted<'_> {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        let Self { guard, round, expected_bytes } = self.get_mut();
        round.poll(guard, context).map(|completion| round.conclude(completion?, *expected_bytes))
    }
}

/// A receive of unknown length that is under way. It gives the sending member and the bytes.
#[must_use]
pub(crate) struct PostedAny<'c> {
    pub(super) guard: BorrowGuard<'c>,
    pub(super) round: Round<'c>,
}

impl PostedAny<'_> {
    /// Withdraws the receive, or finishes it if it has its match.
    pub(crate) async fn cancel(mut self) -> Result<Option<(usize, Vec<u8>)>> {
        if self.guard.withdraw() { Ok(None) } else { self.await.map(Some) }
    }
}

impl Future for PostedAny<'_> {
    type Output = Result<(usize, Vec<u8>)>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        let Self { guard, round } = self.get_mut();
        let completion = task::ready!(round.poll(guard, context))?;
        let mut completion = checked(completion.expect("it is polled to its end once"))?;
        let Envelope { key, element, stamp } = completion.envelope;
        round.check(key.source as usize, stamp, element, [completion.bytes; 2])?;
        let member =
            round.members.and_then(|members| members.iter().position(|&rank| rank == key.source));
        Poll::Ready(Ok((member.unwrap_or(key.source as usize), take_output(&mut completion))))
    }
}

impl Round<'_> {
    #[inline]
    fn poll(
        &self,
        guard: &mut BorrowGuard<'_>,
        context: &task::Context<'_>,
    ) -> Poll<Result<Option<Completion>>> {
        match self {
            Self { waits_in_place: true, .. } => Poll::Ready(guard.wait()),
            _ => guard.poll(context).map(Ok),
        }
    }
}
