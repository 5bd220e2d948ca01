//! How a rank reaches *foreign peers*: the processes of other jobs.
//!
//! They have a tcp fabric of their own, made when the first is met. The key between two jobs is
//! derived from both their passes, so it is the same whoever introduced them, and in whatever order.
//!
//! A foreign peer is forgotten, and its number used again, once no communicator or group has it and
//! it has either exited or been disconnected before any connection was made. An open connection is
//! never closed, so two processes that meet again agree on whether they have one.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use hmac_sha256::HMAC;
use rmpi_launch::rank::Job;
use tokio::runtime::Handle;

use super::address::{Address, Pass};
use super::directory::{Directory, ForeignPeer, Hold};
use crate::engine::{ContextId, Runtime};
use crate::fabric::tcp::{Contact, Identity, Keyring, Tcp};
use crate::fabric::{Fabric, Inbox, Peer};
use crate::locked::MutexExt;
use crate::sys::poll::task;
use crate::{Error, Result};

/// How long a receive may wait for a foreign peer that has died before it ever connected.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// One rank's way to its foreign peers.
pub(crate) struct ForeignNetwork {
    runtime: Arc<Runtime>,
    job: Arc<Job>,
    directory: Arc<Directory>,
    helper: Option<Handle>,
    /// `None` until the rank first meets another job.
    connections: Mutex<Option<Connections>>,
}

struct Connections {
    tcp: Arc<Mutex<Tcp>>,
    /// The fabric's index in the router.
    network: usize,
    keys: Keyring,
    is_across_hosts: bool,
    is_watched: bool,
    /// By job, then by rank.
    peers: HashMap<u64, HashMap<u32, Peer>>,
}

impl ForeignNetwork {
    pub(super) fn new(
        runtime: Arc<Runtime>,
        job: Arc<Job>,
        directory: Arc<Directory>,
        helper: Option<Handle>,
    ) -> Self {
        Self { runtime, job, directory, helper, connections: Mutex::default() }
    }

    pub(super) fn helper(&self) -> io::Result<&Handle> {
        self.helper.as_ref().ok_or_else(|| io::Error::other("this rank has no helper thread"))
    }

    /// Whether this rank has, or has had, a peer on another host.
    pub(crate) fn is_across_hosts(&self) -> bool {
        !self.job.network.loopback_only
            || self
                .connections
                .locked()
                .as_ref()
                .is_some_and(|connections| connections.is_across_hosts)
    }

    /// A listener for other jobs, on this host's loopback or for all hosts.
    pub(crate) fn listen(
        &self,
        across_hosts: bool,
    ) -> io::Result<(std::net::TcpListener, Vec<std::net::SocketAddr>)> {
        let mut network = self.job.network.clone();
        network.loopback_only = !across_hosts;
        network.listen()
    }

    /// This process's address. For other jobs, which are `across_hosts` or not, it names a listener.
    pub(crate) fn address(
        &self,
        context_id: ContextId,
        across_hosts: Option<bool>,
    ) -> Result<Address> {
        let (process, host) =
            (self.directory.process(Peer::new(self.job.rank)), self.job.processor_name.clone());
        let mut address = Address {
            process,
            context_id,
            host,
            is_expendable: self.job.survives,
            pass: Vec::new(),
            tcp: Vec::new(),
        };
        if let Some(across_hosts) = across_hosts {
            address.pass = self.pass().into();
            address.tcp = self.tcp_address(across_hosts).map_err(|cause| {
                let me = self.directory.describe(Peer::new(self.job.rank));
                Error::Connect(format!("{me} cannot listen for other jobs: {cause}"))
            })?;
        }
        Ok(address)
    }

    fn pass(&self) -> Pass {
        HMAC::mac(b"rmpi pass", self.job.secret)
    }

    fn tcp_address(&self, across_hosts: bool) -> io::Result<Vec<u8>> {
        let helper = self.helper()?;
        match &mut *self.connections.locked() {
            Some(connections) => {
                if across_hosts && !connections.is_across_hosts {
                    let (listener, addresses) = self.listen(true)?;
                    connections.tcp.locked().listen_too(listener, &addresses, helper)?;
                    connections.is_across_hosts = true;
                }
                Ok(connections.tcp.locked().address())
            }
            absent => {
                let me = Identity { job: self.job.id, rank: self.job.rank as u32 };
                let (keys, (listener, addresses)) =
                    (Keyring::new(me.job, self.job.secret), self.listen(across_hosts)?);
                let tcp = Tcp::new(me, keys.clone(), listener, addresses, helper)?;
                let (address, descriptor) = (tcp.address(), tcp.descriptor().try_clone_to_owned()?);
                let tcp = Arc::new(Mutex::new(tcp));
                let fabric = Box::new(SharedTcp { tcp: tcp.clone(), descriptor });
                let network = self.runtime.enter().router().add_network(fabric);
                *absent = Some(Connections {
                    tcp,
                    network,
                    keys,
                    is_across_hosts: across_hosts,
                    is_watched: false,
                    peers: HashMap::default(),
                });
                Ok(address)
            }
        }
    }

    /// The peers behind `addresses`, some of which may be new.
    pub(crate) fn admit(self: &Arc<Self>, addresses: &[Address]) -> Result<(Arc<[Peer]>, Hold)> {
        let (mut connections, mut hold, mut lowest_vacant) =
            (self.connections.locked(), Hold::default(), 0);
        connections.iter_mut().for_each(|connections| connections.sweep(self));
        let admit = |address: &Address| {
            let (rank, invalid) =
                (address.process.rank as usize, || io::Error::from(io::ErrorKind::InvalidData));
            if address.process.job == self.job.id {
                return (rank < self.job.size).then(|| Peer::new(rank)).ok_or_else(invalid);
            }
            let peer = connections.as_mut().ok_or_else(invalid)?.admit(
                self,
                address,
                &mut lowest_vacant,
            )?;
            hold.0.extend(self.directory.foreign(peer));
            Ok(peer)
        };
        let peers = addresses.iter().map(admit).collect::<io::Result<_>>();
        let peers = peers.map_err(|cause| {
            Error::Connect(format!("cannot use the other side's address: {cause}"))
        })?;
        hold.0.iter().for_each(|foreign| foreign.has_left.store(false, Ordering::Relaxed));
        if let Some(connections) = &mut *connections
            && !std::mem::replace(&mut connections.is_watched, true)
        {
            self.helper()?.spawn(task(watch(Arc::downgrade(self))));
        }
        Ok((peers, hold))
    }

    /// Lets go of foreign peers after a `disconnect`.
    pub(crate) fn dismiss(&self, hold: Hold) {
        hold.0.into_iter().for_each(|foreign| foreign.has_left.store(true, Ordering::Relaxed));
        self.connections.locked().iter_mut().for_each(|connections| connections.sweep(self));
    }
}

/// No launcher reports the death of another launcher's job, and only a connection shows it. So while
/// there are foreign peers without one, this dials those that the rank is waiting for.
async fn watch(owner: Weak<ForeignNetwork>) {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(owner) = owner.upgrade() else { return };
        if !owner
            .connections
            .locked()
            .as_mut()
            .is_some_and(|connections| connections.dial_awaited(&owner))
        {
            return;
        }
    }
}

impl Connections {
    /// Returns whether any foreign peer is still untried.
    fn dial_awaited(&mut self, owner: &ForeignNetwork) -> bool {
        let awaited: HashSet<Peer> = owner.runtime.enter().awaited_peers().collect();
        let mut tcp = self.tcp.locked();
        awaited.into_iter().for_each(|peer| tcp.reach(peer));
        let mut peers = self.peers.values().flat_map(HashMap::values);
        self.is_watched = peers.any(|&peer| tcp.is_untried(peer));
        self.is_watched
    }

    fn admit(
        &mut self,
        owner: &ForeignNetwork,
        address: &Address,
        lowest_vacant: &mut usize,
    ) -> io::Result<Peer> {
        let Address { process, host, pass, tcp, .. } = address;
        if let Some(&peer) = self.peers.get(&process.job).and_then(|ranks| ranks.get(&process.rank))
        {
            return Ok(peer);
        }
        let foreign = ForeignPeer {
            process: *process,
            host: host.clone(),
            is_expendable: address.is_expendable,
            has_left: false.into(),
        };
        let peer = owner.directory.add(Arc::new(foreign), lowest_vacant);
        let added = owner.runtime.enter().router().add_peer(peer, self.network, tcp);
        added.inspect_err(|_| owner.directory.remove(peer))?;

        let ours = owner.pass();
        let (low, high) = (ours.as_slice().min(pass), ours.as_slice().max(pass));
        self.keys.trust(process.job, HMAC::mac(low, high));
        self.peers.entry(process.job).or_default().insert(process.rank, peer);
        Ok(peer)
    }

    fn sweep(&mut self, owner: &ForeignNetwork) {
        // A rank that has made no call lately has not seen who has exited.
        owner.runtime.progress();
        for (peer, foreign) in owner.directory.unheld_foreign_peers() {
            let mut engine = owner.runtime.enter();
            let is_gone = match self.tcp.locked().contact(peer) {
                Contact::Untried => foreign.has_left.load(Ordering::Relaxed),
                Contact::Live => false,
                Contact::Lost => true,
            };
            if !is_gone || !engine.forget_peer(peer) {
                continue;
            }
            let (job, rank) = (foreign.process.job, foreign.process.rank);
            self.tcp.locked().forget(Identity { job, rank });
            drop(engine);
            owner.directory.remove(peer);
            let ranks = self.peers.get_mut(&job).expect("it was admitted");
            ranks.remove(&rank);
            if ranks.is_empty() {
                self.peers.remove(&job);
                self.keys.distrust(job);
            }
        }
    }
}

/// The router's handle on the foreign peers' fabric.
struct SharedTcp {
    tcp: Arc<Mutex<Tcp>>,
    descriptor: OwnedFd,
}

impl Fabric for SharedTcp {
    fn name(&self) -> &'static str {
        "tcp"
    }

    fn address(&self) -> Vec<u8> {
        self.tcp.locked().address()
    }

    fn add_peer(&mut self, peer: Peer, address: &[u8]) -> io::Result<()> {
        self.tcp.locked().add_peer(peer, address)
    }

    fn send(&mut self, peer: Peer, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.tcp.locked().send(peer, parts)
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> bool {
        self.tcp.locked().poll(inbox)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    fn prepare_to_park(&mut self) -> bool {
        self.tcp.locked().prepare_to_park()
    }

    fn unpark(&mut self) {
        self.tcp.locked().unpark();
    }
}
