//! The locked engine, as a window uses it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::registry::{Keeper, Link, Registration, Service, Windows};
use crate::engine::{Engine, Entered, Runtime};
use crate::fabric::{Peer, RemoteKey, RemoteMemory};
use crate::rma::holds::HeldLock;
use crate::rma::span::Span;

pub(crate) struct WindowEngine<'r>(Entered<'r>);

pub(super) fn service(engine: &mut Engine) -> Service<'_> {
    let (windows, transfers) = engine.handler_mut();
    Service::new(windows, transfers)
}

/// The locks that this rank holds. Looking wakes nobody.
pub(crate) fn held_locks(runtime: &Runtime) -> Vec<HeldLock> {
    runtime.inspect(|engine| {
        let windows = engine.handler::<Windows>().into_iter().flat_map(|all| all.by_id.values());
        let mut held: Vec<_> =
            windows.flat_map(|window| window.of.holds.list(&window.of.members)).collect();
        held.sort_by_key(|lock| (lock.members.ids[0], lock.target));
        held
    })
}

impl<'r> WindowEngine<'r> {
    pub(crate) fn enter(runtime: &'r Runtime) -> Self {
        Self(runtime.enter())
    }

    pub(super) fn service(&mut self) -> Service<'_> {
        service(self)
    }

    /// Has the engine take the frames of windows. A member may leave one whose making has failed here.
    pub(crate) fn expect_window(&mut self) {
        self.service();
    }

    /// Serves `part` from now on. No member may use the window before all have done this.
    pub(crate) fn open_window(&mut self, of: Registration, part: Option<(Span, Keeper)>) {
        self.service().open(of, part);
    }

    pub(crate) fn set_window_dormant(&mut self, id: u64, is_dormant: bool) {
        self.service().set_dormant(id, is_dormant);
    }

    /// For a window that no member will use again.
    pub(crate) fn close_window(&mut self, id: u64) {
        self.service().close(id);
    }

    /// This rank is done with the window. Its part is served until all are.
    pub(crate) fn leave_window(&mut self, id: u64) {
        self.service().leave(id);
    }

    /// Lets origins in without a lock, or ends one such opening.
    pub(crate) fn set_window_open(&mut self, id: u64, is_open: bool) {
        let mut service = self.service();
        service.window(id).count_opening(is_open);
        if !is_open {
            service.copy_answers(id, None);
        }
    }

    /// Adds memory to a dynamic window, unless it overlaps some that is there.
    pub(crate) fn attach(&mut self, id: u64, offset: usize, span: Span, keeper: &Keeper) -> bool {
        self.service().window(id).attach(offset, span, keeper)
    }

    /// Answers on their way out may still share what this returns.
    pub(crate) fn detach(&mut self, id: u64, offset: usize) -> Option<Keeper> {
        self.service().window(id).detach(offset)
    }

    /// The way to `rank`'s part for a single copy, unless its owner is polling or that would overtake an
    /// access by frames.
    pub(crate) fn unattended_part(
        &mut self,
        id: u64,
        rank: usize,
    ) -> Option<(Arc<dyn RemoteMemory>, Peer, RemoteKey)> {
        let mut service = self.service();
        let members = &service.window(id).of.members;
        let (peer, name) = (members.peers[rank], members.ids[rank]);
        let remote = self
            .remote_memory(peer)
            .filter(|remote| !remote.is_attended(peer) && self.obstacle(Some(peer)).is_none());
        let (remote, mut service) = (remote?.clone(), self.service());
        let link = service.link(id, rank);
        let key = (*link.key.get_or_insert_with(|| remote.find(peer, name)))?;
        self.has_no_frames_under_way(id, rank).then_some((remote, peer, key))
    }

    /// Whether all accesses by frames to `rank`'s part are known to be done.
    pub(super) fn has_no_frames_under_way(&mut self, id: u64, rank: usize) -> bool {
        let mut service = self.service();
        let &mut Link { is_dirty, last_answered, .. } = service.link(id, rank);
        !is_dirty && last_answered.is_none_or(|last| self.is_done(last))
    }

    /// This rank's own attached memory, which stays while the engine is locked.
    pub(crate) fn attached(&self, id: u64, offset: usize, bytes: usize) -> Option<Span> {
        Some(self.handler::<Windows>()?.by_id.get(&id)?.find(offset, bytes)?.0)
    }
}

impl<'r> Deref for WindowEngine<'r> {
    type Target = Entered<'r>;

    fn deref(&self) -> &Entered<'r> {
        &self.0
    }
}

impl DerefMut for WindowEngine<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
