//! The blocking sends and receives, on regions of any type.

use super::borrow::{BorrowGuard, Target, Wanted, transfer};
use super::endpoint::{Endpoint, Pattern, Source, Tag};
use super::status::{Status, into_vec};
use crate::Result;
use crate::data::{Allocated, Datatype, ElementType, Region, RegionMut};
use crate::engine::{Completion, Mode, Runtime, Send};

#[inline]
fn status_of(completion: Option<Completion>, element_bytes: usize) -> Result<Status> {
    match completion {
        Some(Completion { error: Some(error), .. }) => Err(*error),
        Some(completion) => Ok(Status::of(&completion, element_bytes)),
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

/// Keeps the engine's wait out of [`receive_vec`], which programs compile for each type.
fn receive_and_wait(
    runtime: &Runtime,
    wanted: Option<Wanted>,
    target: Target<'_>,
) -> Result<Option<Completion>> {
    wanted.map_or(Ok(None), |wanted| transfer(runtime, None, Some((wanted, target))))
}

/// Receives into a new vector, and expects a message of `element`s.
pub(super) fn receive_vec<T: Datatype>(
    runtime: &Runtime,
    wanted: Option<Wanted>,
    element: ElementType,
) -> Result<(Vec<T>, Status)> {
    let completion = receive_and_wait(runtime, wanted, Target::Vec(element, Allocated::vec::<T>))?;
    completion.map_or(Ok(Default::default()), into_vec)
}

impl Endpoint<'_> {
    pub(crate) fn send(
        self,
        to: Option<usize>,
        tag: u32,
        region: Region<'_>,
        mode: Mode,
    ) -> Result<()> {
        let Some(send) = self.address(to, tag, region.element(), mode)? else { return Ok(()) };
        if let Some(payload) = region.as_slice()
            && self.runtime().enter().try_send_short(&send, payload)
        {
            return Ok(());
        }
        send_and_wait(self.runtime(), send, region)
    }

    pub(crate) fn buffered_send(
        self,
        to: Option<usize>,
        tag: u32,
        region: Region<'_>,
    ) -> Result<()> {
        let Some(send) = self.address(to, tag, region.element(), Mode::Blocking)? else {
            return Ok(());
        };
        // A device is waited for here, and not under the engine's lock.
        let mut fetched = Vec::new();
        let region = match region.transfer() {
            Some(_) => region.copy_into(&mut fetched)?,
            None => region,
        };
        // `--check` does not make it synchronous. If it is not done at once, revoking it moves it
        // to the heap.
        let send = Send { mode: Mode::Blocking, ..send };
        BorrowGuard::send(self.runtime(), send, region, false).map(drop)
    }

    pub(crate) fn receive_into(
        self,
        from: Source,
        tag: Tag,
        mut region: RegionMut<'_>,
    ) -> Result<Status> {
        let pattern = self.pattern(from, tag)?;
        let (element, element_bytes) = (region.element(), region.element_bytes());
        if let (Some(Pattern { origin, peer: Some(peer) }), Some(buffer)) =
            (pattern, region.as_plain_bytes())
            && let Some((envelope, bytes)) =
                self.runtime().enter().try_receive_short(peer, origin.key, element, buffer)
        {
            return Ok(Status::new(envelope, bytes, element_bytes));
        }
        receive_into(self.runtime(), pattern.map(Wanted::Next), region)
    }

    /// Receives into a new vector, and expects a message of `element`s.
    pub(crate) fn receive_vec<T: Datatype>(
        self,
        from: Source,
        tag: Tag,
        element: ElementType,
    ) -> Result<(Vec<T>, Status)> {
        receive_vec(self.runtime(), self.wanted(from, tag)?, element)
    }

    /// Keeps [`pattern`](Self::pattern) out of generic callers.
    fn wanted(self, from: Source, tag: Tag) -> Result<Option<Wanted>> {
        Ok(self.pattern(from, tag)?.map(Wanted::Next))
    }

    /// [`send_and_receive`](Self::send_and_receive) into a new vector.
    pub(crate) fn send_and_receive_vec<T: Datatype>(
        self,
        out: (Option<usize>, u32, Region<'_>),
        (from, tag): (Source, Tag),
    ) -> Result<(Vec<T>, Status)> {
        let target = Target::Vec(ElementType::of::<T>(), Allocated::vec::<T>);
        self.exchange(out, (from, tag, target))?.map_or(Ok(Default::default()), into_vec)
    }

    pub(crate) fn send_and_receive(
        self,
        out: (Option<usize>, u32, Region<'_>),
        (from, tag, into): (Source, Tag, RegionMut<'_>),
    ) -> Result<Status> {
        let element_bytes = into.element_bytes();
        status_of(self.exchange(out, (from, tag, Target::Buffer(into)))?, element_bytes)
    }

    #[inline(always)]
    fn exchange(
        self,
        (to, send_tag, out): (Option<usize>, u32, Region<'_>),
        (from, receive_tag, target): (Source, Tag, Target<'_>),
    ) -> Result<Option<Completion>> {
        let send = self.address(to, send_tag, out.element(), Mode::Blocking)?;
        let receive = self.pattern(from, receive_tag)?.map(|it| (Wanted::Next(it), target));
        transfer(self.runtime(), send.map(|send| (send, out)), receive)
    }
}
