//! Serde objects, point to point.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use crate::Result;
use crate::p2p::{Request, Source, Status, Tag};

/// # Objects
///
/// These carry any serde type that bincode supports: all but untagged and internally tagged enums,
/// and flattened or conditionally skipped fields. Only under `--check` does a message name its Rust
/// type. Bytes that do not decode as the receiver's type, or are left over, are
/// [`Error::InvalidData`](crate::Error::InvalidData), and the message is consumed.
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
        self.endpoint().send_object(to.into(), tag, object)
    }

    /// Receives an object. The null peer has none to give, so it is an error here.
    #[track_caller]
    pub fn recv_object<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        self.endpoint().receive_object(from.into(), tag.into())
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
        self.endpoint().start_send_object(to.into(), tag, object)
    }

    /// Starts receiving an object, which is decoded by the thread that takes the request's result.
    #[track_caller]
    pub fn irecv_object<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<(T, Status)>> {
        self.endpoint().start_receive_object(from.into(), tag.into())
    }
}
