//! A transport between nodes, of either kind. One type for both keeps the router's `match` short.

use std::io::{self, IoSlice};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rmpi_launch::diagnosis::Flow;

use super::adapter::Adapter;
use super::ofi::Ofi;
use super::peer::Peer;
use super::rdma::Rdma;
use super::transport::{Capabilities, Handle, Receiver, Transport};

pub(super) enum Network {
    Stream(Adapter),
    Ofi(Ofi),
}

macro_rules! on_either {
    ($network:ident.$method:ident($($argument:expr),*)) => {
        match $network {
            Self::Stream(transport) => transport.$method($($argument),*),
            Self::Ofi(transport) => transport.$method($($argument),*),
        }
    };
}

impl Transport for Network {
    fn name(&self) -> &'static str {
        on_either!(self.name())
    }

    fn capabilities(&self) -> Capabilities {
        on_either!(self.capabilities())
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<Handle> {
        on_either!(self.add_peer(peer, address))
    }

    fn send(&mut self, to: Handle, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        on_either!(self.send(to, parts))
    }

    #[inline(never)]
    fn poll(&mut self, receiver: &mut impl Receiver) -> bool {
        on_either!(self.poll(receiver))
    }

    fn rdma(&self) -> Option<Arc<dyn Rdma>> {
        on_either!(self.rdma())
    }

    fn traffic(&self, with: Handle) -> Flow {
        on_either!(self.traffic(with))
    }

    fn abandon(&mut self, dead: Handle) {
        on_either!(self.abandon(dead))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        on_either!(self.descriptor())
    }

    fn prepare_to_park(&mut self) -> bool {
        on_either!(self.prepare_to_park())
    }

    fn unpark(&mut self) {
        on_either!(self.unpark())
    }

    fn shut_down(&mut self) {
        on_either!(self.shut_down())
    }
}
