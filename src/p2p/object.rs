//! Serde objects as messages.

use std::panic::Location;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Site;
use super::borrow::Flight;
use super::endpoint::{Destination, Endpoint, Source, Tag};
use super::message::Message;
use super::request::Request;
use super::status::{Status, into_vec};
use crate::data::{Allocated, ElementType, Labelled, Region, object};
use crate::engine::{Memory, Mode, OpId};
use crate::{Error, Result};

impl Endpoint<'_> {
    fn encode(self, object: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
        object::encode(object, self.context().is_checked().then_some(self.site()))
            .map_err(|error| error.at(self.site()))
    }

    pub(crate) fn send_object(
        self,
        to: Option<usize>,
        tag: u32,
        object: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        let bytes = self.encode(object)?;
        self.send(to, tag, Region::of(&bytes).labelled(ElementType::OBJECT), Mode::Blocking)
    }

    pub(crate) fn receive_object<T: DeserializeOwned>(
        self,
        from: Source,
        tag: Tag,
    ) -> Result<(T, Status)> {
        decode(self.receive_vec(from, tag, ElementType::OBJECT)?, self.site())
    }

    pub(crate) fn start_send_object(
        self,
        rank: Option<usize>,
        tag: u32,
        object: &(impl Serialize + ?Sized),
    ) -> Result<Request<()>> {
        let bytes = Labelled(self.encode(object)?, ElementType::OBJECT);
        let to = Destination { rank, tag, mode: Mode::Nonblocking };
        Flight::send_encoded(self, to, bytes).map(Request)
    }

    /// The thread that asks for the result decodes it.
    pub(crate) fn start_receive_object<T: DeserializeOwned>(
        self,
        from: Source,
        tag: Tag,
    ) -> Result<Request<(T, Status)>> {
        let id = self.post_object_receive(from, tag)?;
        let build = |done, site| decode(into_vec(done)?, site);
        Ok(Request(Flight::of_unsized_receive(self.runtime(), id, self.site(), build)))
    }

    fn post_object_receive(self, from: Source, tag: Tag) -> Result<OpId> {
        let pattern = self.pattern(from, tag)?.ok_or_else(from_null_peer)?;
        let memory = Memory::Unsized(ElementType::OBJECT, Allocated::vec::<u8>);
        Ok(self.runtime().enter().post_receive(pattern.origin, pattern.peer, memory))
    }
}

impl Message {
    /// Receives it as an object, as [`Comm::recv_object`](crate::Comm::recv_object) does.
    #[track_caller]
    pub fn recv_object<T: DeserializeOwned>(self) -> Result<T> {
        let status = self.status();
        Ok(decode((self.receive_vec(ElementType::OBJECT)?, status), Location::caller())?.0)
    }
}

fn decode<T: DeserializeOwned>(
    (bytes, status): (Vec<u8>, Status),
    site: Site,
) -> Result<(T, Status)> {
    let (object, bytes) = object::decode(&bytes, status.source.ok_or_else(from_null_peer)?, site)?;
    Ok((object, Status { count: bytes, bytes, ..status }))
}

fn from_null_peer() -> Error {
    Error::Argument("cannot receive an object from the null peer, which sends none".into())
}
