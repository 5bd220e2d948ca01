//! Sends, receives and probes.

use super::Comm;
use crate::Result;
use crate::data::{Buffer, BufferMut, Datatype, ElementType, OwnedBuffer};
use crate::engine::Mode;
use crate::p2p::{Endpoint, Message, Request, Scope, Source, Status, Tag};

/// # Point to point
///
/// A destination is a rank, or an `Option<usize>` whose `None` is the null peer: a send to that does
/// nothing. A [`Source`] may also be [`Any`](crate::Any), and so may a receive's [`Tag`]. Messages
/// from one sender that fit the same receive arrive in the order they were sent.
///
/// A message must have its receive's element type, and fit its buffer. `u8` matches every type.
impl Comm {
    /// Sends `buffer`, and returns once it may be reused. A long message waits for its receive, so
    /// two ranks that send to each other need [`sendrecv`](Self::sendrecv), [`isend`](Self::isend)
    /// or [`bsend`](Self::bsend).
    ///
    /// ```
    /// use rmpi::Any;
    ///
    /// rmpi::local(2, |world| {
    ///     if world.rank() == 0 {
    ///         return world.send(1, 7, &[1.5, 2.5]);
    ///     }
    ///     let (values, status) = world.recv::<f64>(Any, Any)?;
    ///     assert_eq!((values, status.source, status.tag), (vec![1.5, 2.5], Some(0), 7));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), rmpi::Error>(())
    /// ```
    #[track_caller]
    #[inline]
    pub fn send(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &(impl Buffer + ?Sized),
    ) -> Result<()> {
        self.endpoint().send(to.into(), tag, buffer.region(), Mode::Blocking)
    }

    /// A synchronous send: returns only once a receive has matched it.
    #[track_caller]
    pub fn ssend(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &(impl Buffer + ?Sized),
    ) -> Result<()> {
        self.endpoint().send(to.into(), tag, buffer.region(), Mode::Synchronous)
    }

    /// A buffered send: never waits for the receiver, and copies `buffer` to the heap if it would
    /// have to. There is no buffer to attach, and no limit but memory.
    #[track_caller]
    pub fn bsend(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: &(impl Buffer + ?Sized),
    ) -> Result<()> {
        self.endpoint().buffered_send(to.into(), tag, buffer.region())
    }

    /// Receives a message of any length into a new vector.
    #[track_caller]
    pub fn recv<T: Datatype>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        self.endpoint().receive_vec(from.into(), tag.into(), ElementType::of::<T>())
    }

    /// Receives into `buffer`, which may be longer than the message.
    #[track_caller]
    #[inline]
    pub fn recv_into(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: &mut (impl BufferMut + ?Sized),
    ) -> Result<Status> {
        self.endpoint().receive_into(from.into(), tag.into(), buffer.region_mut())
    }

    /// Sends `out` while it receives into `into`, so that a ring or a pair of ranks cannot deadlock.
    ///
    /// ```
    /// let heard = rmpi::local(3, |world| {
    ///     let (next, previous) = ((world.rank() + 1) % 3, (world.rank() + 2) % 3);
    ///     let mut heard = 0_usize;
    ///     world.sendrecv(next, 0, &world.rank(), previous, 0, &mut heard)?;
    ///     Ok(heard)
    /// })?;
    /// assert_eq!(heard, [2, 0, 1]);
    /// # Ok::<(), rmpi::Error>(())
    /// ```
    #[track_caller]
    #[inline]
    pub fn sendrecv(
        &self,
        to: impl Into<Option<usize>>,
        send_tag: u32,
        out: &(impl Buffer + ?Sized),
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
        into: &mut (impl BufferMut + ?Sized),
    ) -> Result<Status> {
        let (send, receive) = (
            (to.into(), send_tag, out.region()),
            (from.into(), recv_tag.into(), into.region_mut()),
        );
        self.endpoint().send_and_receive(send, receive)
    }

    /// As [`sendrecv`](Self::sendrecv), for a message of any length, which comes in a new vector.
    #[track_caller]
    pub fn sendrecv_vec<T: Datatype>(
        &self,
        to: impl Into<Option<usize>>,
        send_tag: u32,
        out: &(impl Buffer + ?Sized),
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let (send, receive) = ((to.into(), send_tag, out.region()), (from.into(), recv_tag.into()));
        self.endpoint().send_and_receive_vec(send, receive)
    }

    /// As [`sendrecv`](Self::sendrecv), with one buffer for both: `MPI_Sendrecv_replace`.
    #[track_caller]
    pub fn sendrecv_in_place(
        &self,
        to: impl Into<Option<usize>>,
        send_tag: u32,
        from: impl Into<Source>,
        recv_tag: impl Into<Tag>,
        buffer: &mut (impl Buffer + BufferMut + ?Sized),
    ) -> Result<Status> {
        let mut copy = Vec::new();
        let out = buffer.region().copy_into(&mut copy)?;
        let (send, receive) =
            ((to.into(), send_tag, out), (from.into(), recv_tag.into(), buffer.region_mut()));
        self.endpoint().send_and_receive(send, receive)
    }

    /// Waits for a message that a receive with these arguments would get, and describes it.
    #[track_caller]
    pub fn probe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        Ok(self.endpoint().probe(from.into(), tag.into(), true)?.expect("it blocked"))
    }

    /// As [`probe`](Self::probe), but gives `None` where that would wait.
    #[track_caller]
    pub fn iprobe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        self.endpoint().probe(from.into(), tag.into(), false)
    }

    /// A matched probe: waits for a message and sets it aside, where no other thread can receive it.
    #[track_caller]
    pub fn mprobe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message> {
        Ok(self.endpoint().matched_probe(from.into(), tag.into(), true)?.expect("it blocked"))
    }

    /// As [`mprobe`](Self::mprobe), but gives `None` where that would wait.
    #[track_caller]
    pub fn improbe(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Message>> {
        self.endpoint().matched_probe(from.into(), tag.into(), false)
    }

    /// Starts sending `buffer`, which the request hands back. For a borrowed one, see
    /// [`scope`](Self::scope).
    #[track_caller]
    pub fn isend<B: Buffer + OwnedBuffer>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: B,
    ) -> Result<Request<B>> {
        self.endpoint().start_send(to.into(), tag, buffer, Mode::Nonblocking)
    }

    /// Starts a synchronous send, which is done only once a receive has matched it.
    #[track_caller]
    pub fn issend<B: Buffer + OwnedBuffer>(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        buffer: B,
    ) -> Result<Request<B>> {
        self.endpoint().start_send(to.into(), tag, buffer, Mode::Synchronous)
    }

    /// Starts receiving into `buffer`, which the request hands back at its full length, with the
    /// status that says how much of it was filled.
    #[track_caller]
    pub fn irecv<B: BufferMut + OwnedBuffer>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
        buffer: B,
    ) -> Result<Request<(B, Status)>> {
        self.endpoint().start_receive(from.into(), tag.into(), buffer)
    }

    /// Runs `body`, in which nonblocking operations may borrow buffers, then waits for them all.
    ///
    /// If `body` fails or panics, the scope ends without waiting for any peer: unfinished sends go
    /// on from a copy, and unfinished receives are cancelled or discard their message. Either way
    /// nothing touches the buffers afterwards.
    ///
    /// ```
    /// rmpi::local(2, |world| {
    ///     let other = 1 - world.rank();
    ///     let (edge, mut ghost) = ([world.rank() as f64; 4], [0.0; 4]);
    ///     world.scope(|scope| {
    ///         scope.irecv(other, 0, &mut ghost)?;
    ///         scope.isend(other, 0, &edge)?;
    ///         // Compute here, while the rows travel.
    ///         Ok(())
    ///     })?;
    ///     assert_eq!(ghost, [other as f64; 4]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), rmpi::Error>(())
    /// ```
    #[track_caller]
    #[inline]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        Scope::run(&self.context, body)
    }
}

impl Comm {
    #[track_caller]
    #[inline]
    pub(super) fn endpoint(&self) -> Endpoint<'_> {
        Endpoint::new(&self.context)
    }
}
