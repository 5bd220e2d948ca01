//! The messages of one collective call.
//!
//! They match on the communicator's second context and on the call's sequence number, so they meet
//! neither the program's messages nor another call's.

pub(crate) mod calls;
mod posted;
mod signature;

pub(crate) use self::posted::{Posted, PostedAny};
pub use self::signature::Kind;
use self::signature::{LENGTH_SHIFT, length_code};
pub(crate) use self::signature::{Signature, describe_call};
use super::Site;
use super::borrow::{BorrowGuard, Target, Wanted, transfer};
use super::endpoint::Pattern;
use crate::context::{Context, Members, Series};
use crate::data::{Allocated, ElementType, Region, RegionMut};
use crate::engine::{ANY, Completion, Envelope, Key, Mode, Origin, Send, leniency};
use crate::{Error, Result};

/// A tag is the sequence number, then whether it crosses between two groups, then the lane.
const LANES: u8 = 4;
const REMOTE: u8 = LANES;
const SEQUENCE_SHIFT: u32 = 3;

/// An exchange checks what it received before it waits for a longer send than this, which a member
/// that disagrees may never match.
const JOINT_WAIT_BYTES_MAX: usize = 16 << 10;

/// How a call stands to the others on its communicator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    /// Nonblocking, and run after the queued calls before it.
    Queued,
    /// Nonblocking, and run beside any others.
    Free,
}

/// What a collective call is, and where it stands in its communicator's sequence.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    signature: Signature,
    sequence: u32,
    site: Site,
    form: Form,
}

impl Header {
    /// Takes the next turn in `series`.
    #[inline(always)]
    pub(crate) fn begin(
        context: &Context,
        site: Site,
        series: Series,
        signature: Signature,
        form: Form,
    ) -> Self {
        tracing::trace!(kind = ?signature.kind, %site, "collective");
        let sequence = context.calls().begin(series, signature.word());
        Self { signature, sequence, site, form }
    }
}

/// How reports refer to the communicator's next collective call.
pub(crate) fn origin_of_next(context: &Context, site: Site) -> Origin {
    let tag = tag_of(context.calls().next(), 0);
    Origin { site, key: Key { context: context.id().for_collectives(), source: ANY, tag } }
}

/// It lacks the top bit, so it is never the wildcard.
#[inline]
fn tag_of(sequence: u32, channel: u8) -> u32 {
    (sequence << SEQUENCE_SHIFT | u32::from(channel)) & (u32::MAX >> 1)
}

/// One collective call among some members of a communicator.
#[derive(Clone, Copy)]
pub(crate) struct Round<'c> {
    context: &'c Context,
    header: &'c Header,
    /// The members' ranks in the group, unless they are all of it.
    members: Option<&'c [u32]>,
    rank: u32,
    length_code: u32,
    /// The tag's low bits.
    channel: u8,
    waits_in_place: bool,
}

impl<'c> Round<'c> {
    #[inline]
    pub(crate) fn new(context: &'c Context, header: &'c Header) -> Self {
        Self {
            context,
            header,
            members: None,
            rank: context.rank() as u32,
            length_code: 0,
            channel: 0,
            waits_in_place: header.form == Form::Blocking,
        }
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.rank as usize
    }

    /// How many members can be addressed.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.members.map_or(self.group().peers().len(), <[u32]>::len)
    }

    #[inline]
    pub(crate) fn context(&self) -> &'c Context {
        self.context
    }

    #[inline]
    pub(crate) fn is_blocking(&self) -> bool {
        self.header.form == Form::Blocking
    }

    /// Whether all members run it and the calls of its form one at a time, in one order.
    #[inline]
    pub(crate) fn keeps_order(&self) -> bool {
        self.header.form != Form::Free
    }

    #[inline]
    pub(crate) fn signature(&self) -> Signature {
        self.header.signature
    }

    /// Whether its futures block the thread, and so are never pending.
    #[inline]
    pub(crate) fn waits_in_place(&self) -> bool {
        self.waits_in_place
    }

    pub(crate) fn site(&self) -> Site {
        self.header.site
    }

    /// The call's number on its communicator.
    #[inline]
    pub(crate) fn sequence(&self) -> u32 {
        self.header.sequence
    }

    /// The same call, renumbered over these ranks of the communicator.
    #[inline]
    pub(crate) fn among(&self, members: &'c [u32], my_index: usize) -> Self {
        Self { members: Some(members), rank: my_index as u32, ..*self }
    }

    /// The same call, whose messages also state a length that all members must give alike. Without
    /// it, members that differ could pick different algorithms, or agree on all pieces but the last.
    #[inline]
    pub(crate) fn sized(&self, bytes: usize) -> Self {
        Self { length_code: length_code(bytes), ..*self }
    }

    /// What this call's messages say about it, for [`check`](Self::check).
    #[inline]
    pub(crate) fn stamp(&self) -> u64 {
        self.header.signature.stamp() | u64::from(self.length_code) << LENGTH_SHIFT
    }

    /// The same call, addressing the other group of an intercommunicator.
    pub(crate) fn remote(&self) -> Self {
        Self {
            members: None,
            rank: self.context.rank() as u32,
            channel: self.channel | REMOTE,
            ..*self
        }
    }

    /// The same call, matching apart from its other lanes. Within one, a pair's messages match in
    /// order.
    pub(crate) fn lane(&self, lane: u8) -> Self {
        assert!(lane < LANES);
        Self { channel: self.channel & REMOTE | lane, ..*self }
    }

    /// The call's header for messages that hold none of its elements.
    pub(crate) fn header_of_bytes(&self) -> Header {
        let signature = Signature { element: ElementType::BYTES, ..self.header.signature };
        Header { signature, ..*self.header }
    }

    pub(crate) fn under(&self, header: &'c Header) -> Self {
        Self { header, ..*self }
    }

    /// The same call, whose futures are pending where they would block, so that several can race.
    pub(crate) fn racing(&self) -> Self {
        Self { waits_in_place: false, ..*self }
    }

    pub(crate) async fn send(&self, to: usize, bytes: &[u8]) -> Result<()> {
        if self.waits_in_place {
            self.transfer(Some((to, bytes)), None)
        } else {
            self.post_send(to, bytes)?.await
        }
    }

    /// Another length, signature or element type is an error.
    pub(crate) async fn recv(&self, from: usize, bytes: &mut [u8]) -> Result<()> {
        if self.waits_in_place {
            self.transfer(None, Some((from, bytes)))
        } else {
            self.post_recv(from, bytes)?.await
        }
    }

    pub(crate) async fn exchange(
        &self,
        to: usize,
        out: &[u8],
        from: usize,
        into: &mut [u8],
    ) -> Result<()> {
        if self.waits_in_place && out.len() <= JOINT_WAIT_BYTES_MAX {
            return self.transfer(Some((to, out)), Some((from, into)));
        }
        let receive = self.post_recv(from, into)?;
        let send = self.post_send(to, out)?;
        receive.await?;
        send.await
    }

    /// Makes all these sends and receives at once, on regions of any kind, and waits for them.
    pub(crate) fn exchange_regions<'b>(
        &self,
        sends: impl IntoIterator<Item = (usize, Region<'b>)>,
        receives: impl IntoIterator<Item = (usize, RegionMut<'b>)>,
    ) -> Result<()>
    where
        'c: 'b,
    {
        let (runtime, mut steps) = (self.context.runtime(), Vec::new());
        for (from, region) in receives {
            let (bytes, wanted) = (Some(region.bytes()), self.wanted(Some(from))?);
            steps.push((BorrowGuard::receive(runtime, wanted, Target::Buffer(region)), bytes));
        }
        for (to, region) in sends {
            let (send, _) = self.outgoing(Mode::Blocking, to, &[])?;
            steps.push((BorrowGuard::send(runtime, send, region, true)?, None));
        }
        steps.iter_mut().try_for_each(|(guard, bytes)| self.conclude(guard.wait()?, *bytes))
    }

    /// Receives a message of any length.
    pub(crate) async fn recv_vec(&self, from: usize) -> Result<Vec<u8>> {
        Ok(self.post_recv_vec(Some(from))?.await?.1)
    }

    pub(crate) fn post_send<'b>(&self, to: usize, bytes: &'b [u8]) -> Result<Posted<'b>>
    where
        'c: 'b,
    {
        self.post_send_as(Mode::Blocking, to, bytes)
    }

    /// It is done only once it is matched.
    pub(crate) fn post_sync_send<'b>(&self, to: usize, bytes: &'b [u8]) -> Result<Posted<'b>>
    where
        'c: 'b,
    {
        self.post_send_as(Mode::Synchronous, to, bytes)
    }

    fn post_send_as<'b>(&self, mode: Mode, to: usize, bytes: &'b [u8]) -> Result<Posted<'b>>
    where
        'c: 'b,
    {
        let (send, region) = self.outgoing(mode, to, bytes)?;
        Ok(Posted {
            guard: BorrowGuard::send(self.context.runtime(), send, region, self.is_blocking())?,
            round: *self,
            expected_bytes: None,
        })
    }

    pub(crate) fn post_recv<'b>(&self, from: usize, bytes: &'b mut [u8]) -> Result<Posted<'b>>
    where
        'c: 'b,
    {
        let expected_bytes = Some(bytes.len());
        let (wanted, target) = self.incoming(from, bytes)?;
        Ok(Posted {
            guard: BorrowGuard::receive(self.context.runtime(), wanted, target),
            round: *self,
            expected_bytes,
        })
    }

    /// Receives a message of any length from any member.
    pub(crate) fn post_recv_any(&self) -> Result<PostedAny<'c>> {
        self.post_recv_vec(None)
    }

    fn post_recv_vec(&self, from: Option<usize>) -> Result<PostedAny<'c>> {
        let target = Target::Vec(ElementType::BYTES, Allocated::vec::<u8>);
        Ok(PostedAny {
            guard: BorrowGuard::receive(self.context.runtime(), self.wanted(from)?, target),
            round: *self,
        })
    }

    /// Fails unless a message or flag from `other`, a rank of the communicator, belongs to this very
    /// call. `bytes` are its length and the length that this rank expects.
    #[inline]
    pub(crate) fn check(
        &self,
        other: usize,
        stamp: u64,
        element: ElementType,
        bytes: [usize; 2],
    ) -> Result<()> {
        let ours = self.header.signature;
        if stamp == self.stamp()
            && bytes[0] == bytes[1]
            && (element.agrees_with(ours.element) || bytes[0] == 0)
        {
            return Ok(());
        }
        self.check_leniently(other, stamp, element, bytes)
    }

    #[cold]
    fn check_leniently(
        &self,
        other: usize,
        stamp: u64,
        element: ElementType,
        [sent, expected]: [usize; 2],
    ) -> Result<()> {
        let Header { signature, site, .. } = *self.header;
        // Each block of these is one message, so a short one leaves the others as they are.
        let may_be_short = matches!(signature.kind, Kind::GathervInto | Kind::ScattervInto);
        if stamp == self.stamp()
            && (sent == expected || (sent < expected && may_be_short && leniency::forgives(site)))
            && (sent == 0 || leniency::takes_elements(site, element, signature.element))
        {
            return Ok(());
        }
        let (mut ours, mut theirs) =
            (describe_call(self.stamp(), signature.element), describe_call(stamp, element));
        if stamp == self.stamp() && sent != expected {
            ours += &format!(" expecting {expected} bytes");
            theirs += &format!(" sending {sent} bytes");
        }
        Err(Error::disagreement(self.context.rank(), ours, other, theirs))
    }

    #[inline]
    fn group(&self) -> &'c Members {
        if self.channel & REMOTE == 0 { self.context.local() } else { self.context.addressed() }
    }

    /// The key under which this rank sees messages to or from `member`, or from anybody.
    #[inline]
    pub(crate) fn origin(&self, member: Option<usize>) -> Origin {
        let source = member
            .map_or(ANY, |member| self.members.map_or(member as u32, |members| members[member]));
        let tag = tag_of(self.header.sequence, self.channel);
        Origin {
            site: self.header.site,
            key: Key { context: self.context.id().for_collectives(), source, tag },
        }
    }

    #[inline]
    fn outgoing<'b>(&self, mode: Mode, to: usize, bytes: &'b [u8]) -> Result<(Send, Region<'b>)> {
        let (origin, signature) = (self.origin(Some(to)), self.header.signature);
        let (peer, id) = self.group().get(origin.key.source as usize)?;
        let key = Key {
            context: id.for_collectives(),
            source: self.context.rank() as u32,
            tag: origin.key.tag,
        };
        let envelope = Envelope { key, element: signature.element, stamp: self.stamp() };
        Ok((Send { peer, envelope, mode, origin }, Region::of(bytes)))
    }

    #[inline]
    fn wanted(&self, from: Option<usize>) -> Result<Wanted> {
        let origin = self.origin(from);
        let peer = from.map(|_| self.group().get(origin.key.source as usize)).transpose()?;
        Ok(Wanted::Next(Pattern { origin, peer: peer.map(|(peer, _)| peer) }))
    }

    #[inline]
    fn incoming<'b>(&self, from: usize, bytes: &'b mut [u8]) -> Result<(Wanted, Target<'b>)> {
        Ok((
            self.wanted(Some(from))?,
            Target::Buffer(RegionMut::of(bytes).labelled(self.header.signature.element)),
        ))
    }

    fn transfer(
        &self,
        send: Option<(usize, &[u8])>,
        receive: Option<(usize, &mut [u8])>,
    ) -> Result<()> {
        let expected_bytes = receive.as_ref().map(|(_, bytes)| bytes.len());
        let send = send.map(|(to, bytes)| self.outgoing(Mode::Blocking, to, bytes)).transpose()?;
        let receive = receive.map(|(from, bytes)| self.incoming(from, bytes)).transpose()?;
        self.conclude(transfer(self.context.runtime(), send, receive)?, expected_bytes)
    }

    /// `expected_bytes` is `None` for a send.
    #[inline]
    fn conclude(
        &self,
        completion: Option<Completion>,
        expected_bytes: Option<usize>,
    ) -> Result<()> {
        let Some(Completion { envelope, bytes, error, .. }) = completion else { return Ok(()) };
        let was_matched = matches!(
            error.as_deref(),
            None | Some(Error::Truncated { .. } | Error::ElementType { .. })
        );
        if let (Some(expected_bytes), true) = (expected_bytes, was_matched) {
            self.check(
                envelope.key.source as usize,
                envelope.stamp,
                envelope.element,
                [bytes, expected_bytes],
            )?;
        }
        error.map_or(Ok(()), |error| Err(*error))
    }
}
