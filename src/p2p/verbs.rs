//! The blocking calls, on regions of any type.

use super::address::Pattern;
use super::borrowed::{Lent, Target, Wanted, transfer};
use super::{Message, Site, Source, Status, Tag};
use crate::Result;
use crate::context::Context;
use crate::data::{Element, ElementType, Region, RegionMut};
use crate::engine::{Completion, Engine, Mode, Need, Runtime, Send, Wait};

impl Completion {
    #[inline(always)]
    pub(super) fn checked(mut self) -> Result<Self> {
        self.error.take().map_or(Ok(self), |error| Err(*error))
    }

    #[inline(always)]
    pub(super) fn status(&self, element_bytes: usize) -> Status {
        Status::new(self.envelope, self.bytes, element_bytes)
    }

    /// The vector of a receive into [`Target::Vec`], or a nonblocking collective's result.
    pub(super) fn take_output<T: 'static>(&mut self) -> T {
        *self
            .output
            .take()
            .and_then(|output| output.downcast().ok())
            .expect("the operation was posted for this type")
    }

    pub(super) fn into_vec<T: Element>(self) -> Result<(Vec<T>, Status)> {
        let mut completion = self.checked()?;
        Ok((completion.take_output(), completion.status(size_of::<T>())))
    }
}

#[inline(always)]
fn status_of(completion: Option<Completion>, element_bytes: usize) -> Result<Status> {
    match completion {
        Some(Completion { error: Some(error), .. }) => Err(*error),
        Some(completion) => Ok(completion.status(element_bytes)),
        None => Ok(Status::default()),
    }
}

#[inline(never)]
fn send_and_wait(runtime: &Runtime, send: Send, region: Region<'_>) -> Result<()> {
    transfer(runtime, Some((send, region)), None).map(drop)
}

/// `wanted` is `None` for the null peer.
#[inline(never)]
pub(super) fn receive_into(
    runtime: &Runtime,
    wanted: Option<Wanted>,
    region: RegionMut<'_>,
) -> Result<Status> {
    let (Some(wanted), element_bytes) = (wanted, region.element_bytes()) else {
        return Ok(Status::default());
    };
    status_of(transfer(runtime, None, Some((wanted, Target::Buffer(region))))?, element_bytes)
}

/// Receives into a new vector, and expects a message of `element`s.
pub(super) fn receive_vec<T: Element>(
    runtime: &Runtime,
    wanted: Option<Wanted>,
    element: ElementType,
) -> Result<(Vec<T>, Status)> {
    let target = Target::Vec(element, crate::data::Allocated::vec::<T>);
    let completion = transfer(runtime, None, wanted.map(|wanted| (wanted, target)))?;
    completion.map_or(Ok(Default::default()), Completion::into_vec)
}

impl Context {
    pub(crate) fn send(
        &self,
        to: Option<usize>,
        tag: u32,
        region: Region<'_>,
        mode: Mode,
        site: Site,
    ) -> Result<()> {
        let Some(send) = self.address(to, tag, region.element(), mode, site)? else {
            return Ok(());
        };
        if let Some(payload) = region.as_slice()
            && self.runtime().enter().try_send_short(&send, payload)
        {
            return Ok(());
        }
        send_and_wait(&self.runtime(), send, region)
    }

    pub(crate) fn buffered_send(
        &self,
        to: Option<usize>,
        tag: u32,
        region: Region<'_>,
        site: Site,
    ) -> Result<()> {
        let Some(send) = self.address(to, tag, region.element(), Mode::Blocking, site)? else {
            return Ok(());
        };
        // Revoking a send that is not done moves it to the heap.
        Lent::send(&self.runtime(), Send { mode: Mode::Blocking, ..send }, region, false).map(drop)
    }

    pub(crate) fn receive_into(
        &self,
        from: Source,
        tag: Tag,
        mut region: RegionMut<'_>,
        site: Site,
    ) -> Result<Status> {
        let pattern = self.pattern(from, tag, site)?;
        let (element, element_bytes) = (region.element(), region.element_bytes());
        if let (Some(Pattern { origin, peer: Some(peer) }), Some(buffer)) =
            (pattern, region.as_plain_bytes())
            && let Some((envelope, bytes)) =
                self.runtime().enter().try_receive_short(peer, origin.key, element, buffer)
        {
            return Ok(Status::new(envelope, bytes, element_bytes));
        }
        receive_into(&self.runtime(), pattern.map(Wanted::Next), region)
    }

    /// Receives into a new vector, and expects a message of `element`s.
    pub(crate) fn receive_vec<T: Element>(
        &self,
        from: Source,
        tag: Tag,
        element: ElementType,
        site: Site,
    ) -> Result<(Vec<T>, Status)> {
        receive_vec(&self.runtime(), self.pattern(from, tag, site)?.map(Wanted::Next), element)
    }

    pub(crate) fn send_and_receive(
        &self,
        (to, send_tag, out): (Option<usize>, u32, Region<'_>),
        (from, receive_tag, into): (Source, Tag, RegionMut<'_>),
        site: Site,
    ) -> Result<Status> {
        let send = self
            .address(to, send_tag, out.element(), Mode::Blocking, site)?
            .map(|send| (send, out));
        let element_bytes = into.element_bytes();
        let receive = self
            .pattern(from, receive_tag, site)?
            .map(|pattern| (Wanted::Next(pattern), Target::Buffer(into)));
        status_of(transfer(&self.runtime(), send, receive)?, element_bytes)
    }

    /// `None` only if it may not `block`.
    pub(crate) fn probe(
        &self,
        from: Source,
        tag: Tag,
        block: bool,
        site: Site,
    ) -> Result<Option<Status>> {
        let Some(pattern) = self.pattern(from, tag, site)? else {
            return Ok(Some(Status::default()));
        };
        self.look_for(pattern, block, |engine| {
            engine.peek_message(pattern.origin.key).map(Status::of_probed)
        })
    }

    /// `None` only if it may not `block`.
    pub(crate) fn matched_probe(
        &self,
        from: Source,
        tag: Tag,
        block: bool,
        site: Site,
    ) -> Result<Option<Message>> {
        let Some(pattern) = self.pattern(from, tag, site)? else {
            return Ok(Some(Message::new(self, None)));
        };
        let message =
            self.look_for(pattern, block, |engine| engine.take_message(pattern.origin.key))?;
        Ok(message.map(|message| Message::new(self, Some((pattern.origin, message)))))
    }

    fn look_for<T>(
        &self,
        pattern: Pattern,
        block: bool,
        mut look: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut outcome = |engine: &mut Engine| {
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
