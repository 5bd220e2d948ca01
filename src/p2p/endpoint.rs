//! From ranks, tags and wildcards to the engine's addresses.

use std::panic::Location;
use std::sync::Arc;

use super::Site;
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::{ANY, Envelope, Key, Mode, Origin, Runtime, Send};
use crate::fabric::Peer;
use crate::{Error, Result};

/// The wildcard for a receive's source or tag: MPI's `MPI_ANY_SOURCE` and `MPI_ANY_TAG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Whom to receive from. It is made from a rank, from [`Any`], or from an `Option<usize>` whose
/// `None` is the null peer (`MPI_PROC_NULL`): a receive from that ends at once, with nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Sender);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sender {
    Rank(usize),
    Any,
    Null,
}

impl Source {
    /// Those of `size` ranks that it stands for.
    pub(crate) fn ranks(self, size: usize) -> Result<std::ops::Range<usize>> {
        match self.0 {
            Sender::Rank(rank) if rank >= size => Err(Error::no_such_rank(rank, size)),
            Sender::Rank(rank) => Ok(rank..rank + 1),
            Sender::Any => Ok(0..size),
            Sender::Null => Ok(0..0),
        }
    }
}

impl From<usize> for Source {
    fn from(rank: usize) -> Self {
        Self(Sender::Rank(rank))
    }
}

impl From<Option<usize>> for Source {
    #[inline]
    fn from(rank: Option<usize>) -> Self {
        Self(rank.map_or(Sender::Null, Sender::Rank))
    }
}

impl From<Any> for Source {
    fn from(Any: Any) -> Self {
        Self(Sender::Any)
    }
}

/// Which tag to receive. It is made from a `u32` or from [`Any`]. Every `u32` but the greatest is a
/// tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<u32>);

impl From<u32> for Tag {
    fn from(tag: u32) -> Self {
        Self(Some(tag))
    }
}

impl From<Any> for Tag {
    fn from(Any: Any) -> Self {
        Self(None)
    }
}

/// Where a nonblocking send goes.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    /// `None` for the null peer.
    pub(crate) rank: Option<usize>,
    pub(crate) tag: u32,
    pub(crate) mode: Mode,
}

/// What a receive or probe looks for.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    pub(crate) origin: Origin,
    /// `None` for any source.
    pub(crate) peer: Option<Peer>,
}

#[inline]
fn checked_tag(tag: u32, site: Site) -> Result<u32> {
    #[cold]
    fn reserved(site: Site) -> Error {
        Error::Argument(format!("tag {ANY} is out of range: the greatest is {}", ANY - 1)).at(site)
    }
    if tag == ANY { Err(reserved(site)) } else { Ok(tag) }
}

/// A communicator, for one point-to-point call.
#[derive(Clone, Copy)]
pub(crate) struct Endpoint<'c> {
    context: &'c Context,
    site: Site,
}

impl<'c> Endpoint<'c> {
    #[track_caller]
    #[inline]
    pub(crate) fn new(context: &'c Context) -> Self {
        Self { context, site: Location::caller() }
    }

    #[inline]
    pub(super) fn context(self) -> &'c Context {
        self.context
    }

    #[inline]
    pub(super) fn runtime(self) -> &'c Arc<Runtime> {
        self.context.runtime()
    }

    #[inline]
    pub(super) fn site(self) -> Site {
        self.site
    }

    /// `None` for the null peer.
    #[inline(always)]
    pub(crate) fn address(
        self,
        to: Option<usize>,
        tag: u32,
        element: ElementType,
        mode: Mode,
    ) -> Result<Option<Send>> {
        let site = self.site;
        let tag = checked_tag(tag, site)?;
        let Some(to) = to else { return self.context.require_unrevoked().map(|()| None) };
        let (peer, context) = self.context.addressed().get(to).map_err(|error| error.at(site))?;
        self.context.count_call();
        tracing::trace!(to, tag, %site, "send");
        let envelope = Envelope {
            key: Key { context, source: self.context.rank() as u32, tag },
            element,
            stamp: 0,
        };
        let origin =
            Origin { site, key: Key { context: self.context.id(), source: to as u32, tag } };
        let mode = if self.context.is_checked() { Mode::Synchronous } else { mode };
        Ok(Some(Send { peer, envelope, mode, origin }))
    }

    /// `None` for the null peer.
    #[inline(always)]
    pub(crate) fn pattern(self, from: Source, Tag(tag): Tag) -> Result<Option<Pattern>> {
        let site = self.site;
        let wanted_tag = if let Some(tag) = tag { checked_tag(tag, site)? } else { ANY };
        let (source, peer) = match from.0 {
            Sender::Rank(rank) => {
                let (peer, _) =
                    self.context.addressed().get(rank).map_err(|error| error.at(site))?;
                (rank as u32, Some(peer))
            }
            Sender::Any => (ANY, None),
            Sender::Null => return self.context.require_unrevoked().map(|()| None),
        };
        self.context.count_call();
        tracing::trace!(from = ?from.0, ?tag, %site, "receive");
        Ok(Some(Pattern {
            origin: Origin {
                site,
                key: Key { context: self.context.id(), source, tag: wanted_tag },
            },
            peer,
        }))
    }
}
