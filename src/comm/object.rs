//! Serde objects, point to point.

use std::panic::Location;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use crate::data::{ElementType, Labelled, object};
use crate::p2p::{FromMessage, Message, Request, Source, Status, Tag};
use crate::{Error, Result};

/// # Objects
///
/// These carry any serde type that bincode supports: all but untagged and internally tagged enums,
/// and flattened or conditionally skipped fields. A message does not name its Rust type. Bytes that
/// do not decode as the receiver's type, or are left over, are [`Error::InvalidData`], and the
/// message is consumed.
///
/// Decoding trusts no length in a message. It also refuses an object that nests so deeply (thousands
/// of levels) as to need over 1 MiB of stack, or has over 2²⁰ items that take no bytes, such as `()`.
impl Comm {
    /// Sends `object`, as [`send`](Self::send) does a buffer.
    ///
    /// ```
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// struct Job {
    ///     name: String,
    ///     steps: Option<u32>,
    /// }
    ///
    /// rmpi::local(2, |world| {
    ///     let job = Job { name: "warm up".into(), steps: Some(100) };
    ///     if world.rank() == 0 {
    ///         return world.send_object(1, 0, &job);
    ///     }
    ///     assert_eq!(world.recv_object::<Job>(0, 0)?.0, job);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), rmpi::Error>(())
    /// ```
    #[track_caller]
    pub fn send_object(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        object: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        let bytes = Labelled(object::encode(object)?, ElementType::OBJECT);
        self.send(to, tag, &bytes)
    }

    /// Receives an object. The null peer has none to give, so it is an error here.
    #[track_caller]
    pub fn recv_object<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.context.receive_vec(
            from.into(),
            tag.into(),
            ElementType::OBJECT,
            Location::caller(),
        )?;
        Decoded::build(bytes, status)
    }

    /// Starts sending `object`. It is serialized before this returns, and so is free to change.
    ///
    /// ```
    /// rmpi::local(2, |world| {
    ///     let other = 1 - world.rank();
    ///     let incoming = world.irecv_object::<String>(other, 0)?;
    ///     world.isend_object(other, 0, &format!("to rank {other}"))?.wait()?;
    ///     assert_eq!(incoming.wait()?.0, format!("to rank {}", world.rank()));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), rmpi::Error>(())
    /// ```
    #[track_caller]
    pub fn isend_object(
        &self,
        to: impl Into<Option<usize>>,
        tag: u32,
        object: &(impl Serialize + ?Sized),
    ) -> Result<Request<()>> {
        let bytes = Labelled(object::encode(object)?, ElementType::OBJECT);
        self.context.start_send_bytes(to.into(), tag, bytes, Location::caller())
    }

    /// Starts receiving an object, which is decoded by the thread that takes the request's result.
    #[track_caller]
    pub fn irecv_object<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<(T, Status)>> {
        let request = self.context.start_receive_bytes::<_, Decoded>(
            from.into(),
            tag.into(),
            ElementType::OBJECT,
            Location::caller(),
        )?;
        request.ok_or_else(from_null_peer)
    }
}

impl Message {
    /// Receives it as an object, as [`Comm::recv_object`] does.
    pub fn recv_object<T: DeserializeOwned>(self) -> Result<T> {
        let status = self.status();
        Ok(Decoded::build(self.receive_vec(ElementType::OBJECT)?, status)?.0)
    }
}

struct Decoded;

impl<T: DeserializeOwned> FromMessage<(T, Status)> for Decoded {
    fn build(bytes: Vec<u8>, status: Status) -> Result<(T, Status)> {
        Ok((object::decode(&bytes, status.source.ok_or_else(from_null_peer)?)?, status))
    }
}

fn from_null_peer() -> Error {
    Error::Argument("cannot receive an object from the null peer, which sends none".into())
}
