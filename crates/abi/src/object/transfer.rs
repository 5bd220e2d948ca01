//! A send or a receive whose arguments have been checked, in its three forms.

use std::slice;

use rmpi::abi_support::{Endpoint, Memory, SendMode};
use rmpi::{Any, Source, Tag};

use super::request::{Claim, Flight, Persistent, Work};
use crate::prelude::*;

#[cold]
fn bad_rank(rank: i32) -> Error {
    Error::new(
        ERR_RANK,
        format_args!("rank {rank} is negative, and no constant that is allowed here"),
    )
}

#[cold]
fn bad_tag(tag: i32) -> Error {
    Error::new(ERR_TAG, format_args!("tag {tag} is negative, and no constant that is allowed here"))
}

#[inline]
fn destination_of(rank: i32) -> Result<Option<usize>> {
    match rank {
        0.. => Ok(Some(rank as usize)),
        PROC_NULL => Ok(None),
        _ => Err(bad_rank(rank)),
    }
}

#[inline]
pub fn source_of(rank: i32) -> Result<Source> {
    if rank == ANY_SOURCE { Ok(Any.into()) } else { destination_of(rank).map(Source::from) }
}

#[inline]
pub fn tag_of(tag: i32) -> Result<Tag> {
    match tag {
        0.. => Ok((tag as u32).into()),
        ANY_TAG => Ok(Any.into()),
        _ => Err(bad_tag(tag)),
    }
}

#[derive(Clone)]
pub struct Sending {
    pub comm: &'static Object<Communicator>,
    pub endpoint: Endpoint<'static>,
    pub memory: Memory,
    pub to: Option<usize>,
    pub tag: u32,
    pub mode: SendMode,
}

impl Sending {
    #[inline]
    pub fn new(mode: SendMode, memory: Memory, to: i32, tag: i32, comm: Comm) -> Result<Self> {
        let (comm, to) = (comm.get()?, destination_of(to)?);
        let tag = u32::try_from(tag).map_err(|_| bad_tag(tag))?;
        Ok(Self { comm, endpoint: comm.endpoint()?, memory, to, tag, mode })
    }

    #[inline]
    fn check_buffer(&self) -> Result<()> {
        if self.mode == SendMode::Buffered && self.to.is_some() {
            self.comm.check_buffer(self.memory.bytes())?;
        }
        Ok(())
    }

    #[track_caller]
    #[inline]
    pub fn run(&self) -> Result<()> {
        self.check_buffer()?;
        Ok(self.endpoint.send(self.to, self.tag, &self.memory, self.mode)?)
    }

    #[track_caller]
    #[inline]
    pub fn post(&self) -> Result<Flight> {
        if self.comm.core.is_checked() {
            return Ok(
                Claim::new(slice::from_ref(&self.memory), &[])?.watch(self.post_unwatched()?)
            );
        }
        self.post_unwatched()
    }

    #[track_caller]
    #[inline]
    fn post_unwatched(&self) -> Result<Flight> {
        self.check_buffer()?;
        let ticket = self.endpoint.start_send(self.to, self.tag, &self.memory, self.mode)?;
        Ok(match (ticket, self.mode) {
            (None, _) => Flight::Done,
            (Some(ticket), SendMode::Synchronous) => Flight::SynchronousSend(ticket),
            (Some(ticket), _) => Flight::Send(ticket),
        })
    }

    #[track_caller]
    #[inline]
    pub fn start(&self, request: Out<Request>) -> Result<()> {
        request.check()?;
        request.set(Operation::flying(self.comm, self.post()?))
    }

    pub fn persist(&self, request: Out<Request>) -> Result<()> {
        self.endpoint.check_rank(self.to.into())?;
        request.set(Persistent::request(self.comm, Work::Send(self.clone())))
    }
}

#[derive(Clone)]
pub struct Receiving {
    pub comm: &'static Object<Communicator>,
    pub endpoint: Endpoint<'static>,
    pub memory: Memory,
    pub from: Source,
    pub tag: Tag,
}

impl Receiving {
    #[inline]
    pub fn new(memory: Memory, from: i32, tag: i32, comm: Comm) -> Result<Self> {
        let comm = comm.get()?;
        Ok(Self {
            comm,
            endpoint: comm.endpoint()?,
            memory,
            from: source_of(from)?,
            tag: tag_of(tag)?,
        })
    }

    /// Under `--check`, fails if an open request receives into the same bytes.
    #[inline]
    pub fn check_overlap(&self) -> Result<()> {
        if self.comm.core.is_checked() {
            Claim::new(&[], slice::from_ref(&self.memory))?;
        }
        Ok(())
    }

    #[track_caller]
    #[inline]
    pub fn run(&self, status: StatusOut) -> Result<()> {
        self.check_overlap()?;
        status.conclude(self.endpoint.receive(self.from, self.tag, &self.memory))
    }

    #[track_caller]
    #[inline]
    pub fn post(&self) -> Result<Flight> {
        if self.comm.core.is_checked() {
            return Ok(
                Claim::new(&[], slice::from_ref(&self.memory))?.watch(self.post_unwatched()?)
            );
        }
        self.post_unwatched()
    }

    #[track_caller]
    #[inline]
    fn post_unwatched(&self) -> Result<Flight> {
        let ticket = self.endpoint.start_receive(self.from, self.tag, &self.memory)?;
        Ok(ticket.map_or(Flight::FromNullPeer, Flight::Receive))
    }

    #[track_caller]
    #[inline]
    pub fn start(&self, request: Out<Request>) -> Result<()> {
        request.check()?;
        request.set(Operation::flying(self.comm, self.post()?))
    }

    pub fn persist(&self, request: Out<Request>) -> Result<()> {
        self.endpoint.check_rank(self.from)?;
        request.set(Persistent::request(self.comm, Work::Receive(self.clone())))
    }
}
