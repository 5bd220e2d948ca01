//! Probes, and the message that a matched probe sets aside.

use std::fmt;
use std::sync::Arc;

use super::Status;
use super::blocking::{receive_into, receive_vec};
use super::borrow::Wanted;
use super::endpoint::{Endpoint, Pattern, Source, Tag};
use crate::Result;
use crate::context::{Context, Hold, RankState};
use crate::data::{BufferMut, Datatype, ElementType};
use crate::engine::{self, Engine, Memory, Need, Origin, Wait};

/// A message that only its holder can receive, so that no other thread takes it between the probe
/// and the receive. [`Comm::mprobe`](crate::Comm::mprobe) gives one. Dropping it discards the message.
#[must_use = "dropping a message discards it"]
pub struct Message {
    /// The deadlock detector counts a rank as able to act while anything shares its state.
    rank_state: Arc<RankState>,
    status: Status,
    /// `None` from the null peer, and once received.
    wanted: Option<Wanted>,
    /// Keeps a sender of another job from being forgotten, and its number from going to another.
    _foreign_peers: Hold,
}

impl Message {
    fn new(context: &Context, found: Option<(Origin, engine::Message)>) -> Self {
        let status =
            found.as_ref().map_or_else(Status::default, |(_, message)| Status::of_probed(message));
        let wanted = found.map(|(origin, message)| Wanted::This(origin, Box::new(message)));
        Self {
            rank_state: context.rank_state().clone(),
            status,
            wanted,
            _foreign_peers: context.foreign_peers().clone(),
        }
    }

    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it into a new vector.
    pub fn recv<T: Datatype>(self) -> Result<Vec<T>> {
        self.receive_vec(ElementType::of::<T>())
    }

    /// Receives it into `buffer`, which may be longer.
    pub fn recv_into(mut self, buffer: &mut (impl BufferMut + ?Sized)) -> Result<Status> {
        receive_into(self.rank_state.runtime(), self.wanted.take(), buffer.region_mut())
    }

    /// `None` if it is from the null peer.
    pub(crate) fn into_wanted(mut self) -> Option<Wanted> {
        self.wanted.take()
    }

    pub(super) fn receive_vec<T: Datatype>(mut self, element: ElementType) -> Result<Vec<T>> {
        Ok(receive_vec(self.rank_state.runtime(), self.wanted.take(), element)?.0)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if let Some(wanted) = self.wanted.take() {
            let mut engine = self.rank_state.runtime().enter();
            let id = wanted.post(&mut engine, Memory::Nothing);
            engine.revoke(id);
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.status).finish()
    }
}

/// Both probes give `None` only if they may not `block`.
impl Endpoint<'_> {
    pub(crate) fn probe(self, from: Source, tag: Tag, block: bool) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(from, tag)? else { return Ok(Some(Status::default())) };
        self.look_for(pattern, block, |engine| {
            engine.peek_message(pattern.origin.key, pattern.peer).map(Status::of_probed)
        })
    }

    pub(crate) fn matched_probe(
        self,
        from: Source,
        tag: Tag,
        block: bool,
    ) -> Result<Option<Message>> {
        let Some(pattern) = self.pattern(from, tag)? else {
            return Ok(Some(Message::new(self.context(), None)));
        };
        let message = self.look_for(pattern, block, |engine| {
            engine.take_message(pattern.origin.key, pattern.peer)
        })?;
        Ok(message.map(|message| Message::new(self.context(), Some((pattern.origin, message)))))
    }

    fn look_for<T>(
        self,
        pattern: Pattern,
        block: bool,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut outcome = |engine: &mut Engine| {
            if let Some(error) = engine.forbids_probe(pattern.origin.key, pattern.peer) {
                return Some(Err(error));
            }
            look(engine).map(Ok).or_else(|| engine.obstacle(pattern.peer).map(Err))
        };
        let mut engine = self.runtime().enter();
        let describe = || Wait::single("probe", Need::Unposted(pattern.origin, pattern.peer));
        if block {
            engine.wait_for(describe, outcome)?.map(Some)
        } else {
            engine.test(&mut outcome).transpose()
        }
    }
}
