//! A rank's news of deaths and revocations, and what they mean for each of its communicators.
//!
//! This state's lock is taken under the engine's, and never the other way round.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashSet;
use rmpi_launch::survival::{News, Request};

use super::extension::Extension;
use super::{Context, Members, RankState};
use crate::engine::{Engine, Fault};
use crate::fabric::Peer;
use crate::locked::MutexExt;
use crate::{Error, Result};

/// What a communicator keeps for failures.
#[derive(Default)]
pub(super) struct Standing {
    /// See [`Context::common_name`].
    name: OnceLock<u64>,
    /// The names of the communicators that it was made from, in a job that survives.
    pub(super) ancestors: Vec<u64>,
    /// For a plan's own communicator, the name of the program's.
    owner: OnceLock<u64>,
    /// How many of its members' deaths the program has acknowledged. The engine's lock guards it.
    acknowledged: AtomicUsize,
    /// In a replacement's world, what it has joined.
    arrival: Extension,
}

impl RankState {
    /// Has the engine leave broken connections to the launcher, and pass revocations on.
    pub(super) fn take_fault_reports(self: &Arc<Self>) {
        let (directory, supervisor) = (self.directory.clone(), Arc::downgrade(self.supervisor()));
        let referred = Mutex::new(HashSet::default());
        let referee = move |peer, cause: &std::io::Error| {
            let (Some(process), Some(supervisor)) =
                (directory.expendable(peer), supervisor.upgrade())
            else {
                return false;
            };
            let mut referred = referred.locked();
            let suspect = || Request::Suspect { process, cause: cause.to_string() };
            referred.contains(&process) || supervisor.ask(suspect()) && referred.insert(process)
        };
        let this = Arc::downgrade(self);
        let revoker = move |communicator, is_deep| {
            this.upgrade().inspect(|it| it.hear(News::Revocation { communicator, is_deep }));
        };
        self.runtime().enter().report_faults_to(Arc::new(referee), Arc::new(revoker));
    }

    /// Asks the launcher for news, once.
    pub(crate) fn watch_for_deaths(&self) {
        if !std::mem::replace(&mut self.hearsay.locked().is_watching, true) {
            self.supervisor().ask(Request::Watch);
        }
    }

    pub(crate) fn hear(&self, news: News) {
        let mut engine = self.runtime().enter();
        // What the dead have sent is as good as anybody's.
        engine.drain(|_| false);
        let mut hearsay = self.hearsay.locked();
        match news {
            News::Death { process, cause } => hearsay.deaths.push((process, cause)),
            News::Revocation { communicator, is_deep } => {
                *hearsay.revocations.entry(communicator).or_default() |= is_deep;
            }
            News::Dismissal { process, cause } => {
                drop(hearsay);
                return self.directory.find(process).map_or((), |peer| engine.lose(peer, &cause));
            }
            News::Roster { repair, .. } | News::Repaired { repair, .. } => {
                hearsay.repairs.entry(repair).and_modify(|heard| heard.push(news));
                drop((hearsay, engine));
                return self.runtime().wake_waiters();
            }
        }
        drop(hearsay);
        // A communicator that is registered later looks for itself.
        engine.expect_faults();
        let contexts = self.contexts();
        self.bury_the_dead(&mut engine);
        contexts.iter().for_each(|context| context.assess(&mut engine));
        engine.flush();
        drop(engine);
        // The other group has made it from another communicator.
        let orphans = contexts.iter().filter(|it| it.is_inter() && it.has_revoked_ancestor());
        orphans.for_each(|context| context.revoke(true));
    }

    fn bury_the_dead(&self, engine: &mut Engine) {
        for (process, cause) in &self.hearsay.locked().deaths {
            self.directory.find(*process).into_iter().for_each(|peer| engine.bury(peer, cause));
        }
    }

    /// Has [`next_of_repair`](Self::next_of_repair) give the news of `repair`, or no more.
    pub(crate) fn follow_repair(&self, repair: u64, follows: bool) {
        let repairs = &mut self.hearsay.locked().repairs;
        drop(if follows { repairs.insert(repair, Vec::new()) } else { repairs.remove(&repair) });
    }

    pub(crate) fn next_of_repair(&self, repair: u64) -> Option<News> {
        let mut hearsay = self.hearsay.locked();
        hearsay.repairs.get_mut(&repair).filter(|heard| !heard.is_empty()).map(|it| it.remove(0))
    }
}

impl Context {
    /// Its groups, in an order that all members share.
    pub(crate) fn groups(&self) -> impl Iterator<Item = &Members> + Clone {
        let key = |group: &Members| {
            let first = self.rank_state.directory().process(group.peers()[0]);
            (first.job, first.rank)
        };
        match self.remote() {
            Some(remote) if key(remote) < key(self.local()) => [Some(remote), Some(self.local())],
            remote => [Some(self.local()), remote],
        }
        .into_iter()
        .flatten()
    }

    /// What all its members call it, and no other communicator.
    pub(crate) fn common_name(&self) -> u64 {
        *self.standing.name.get_or_init(|| {
            let group = self.groups().next().expect("it has one");
            let first = self.rank_state.directory().process(group.peers()[0]);
            let words = [first.job, first.rank.into(), group.ids()[0].bits()];
            bytemuck::pod_read_unaligned(&hmac_sha256::Hash::hash(bytemuck::bytes_of(&words))[..8])
        })
    }

    pub(crate) fn arrival(&self) -> &Extension {
        &self.standing.arrival
    }

    /// Notes that it was made from `parent`.
    #[inline]
    pub(crate) fn made_from(mut self, parent: &Self) -> Self {
        if self.rank_state.job().survives || parent.has_mortal_foreigner() {
            self.standing.ancestors =
                [&parent.standing.ancestors[..], &[parent.common_name()]].concat();
        }
        self
    }

    #[inline]
    fn has_mortal_foreigner(&self) -> bool {
        self.foreign_peers.0.iter().any(|foreign| foreign.is_expendable)
    }

    /// Whether the job of `peer` goes on if it dies.
    pub(crate) fn is_mortal(&self, peer: Peer) -> bool {
        self.rank_state.directory.expendable(peer).is_some()
    }

    fn has_revoked_ancestor(&self) -> bool {
        let revocations = &self.rank_state.hearsay.locked().revocations;
        self.standing.ancestors.iter().any(|name| revocations.get(name) == Some(&true))
    }

    /// Makes it a fresh start, which no revocation of another reaches.
    pub(crate) fn without_ancestors(mut self) -> Self {
        self.standing.ancestors.clear();
        self
    }

    /// Makes it a plan's own, which the program cannot revoke. So it is revoked with `owner`, and all its
    /// calls fail once any member has died.
    pub(crate) fn serve(&self, owner: &Self) {
        self.standing.owner.get_or_init(|| owner.common_name());
        self.catch_up();
    }

    /// Applies the news so far to a communicator that is new.
    #[inline]
    pub(super) fn catch_up(&self) {
        if self.has_mortal_foreigner() {
            self.rank_state.watch_for_deaths();
        }
        if self.runtime.has_faults() {
            let mut engine = self.runtime.enter();
            self.rank_state.bury_the_dead(&mut engine);
            self.assess(&mut engine);
        }
    }

    /// Its dead members, in the order in which this rank heard of them.
    pub(crate) fn dead_members(&self, engine: &Engine) -> Vec<Peer> {
        let is_member = |&peer: &Peer| self.groups().any(|group| group.position(peer).is_some());
        engine.deaths().iter().copied().filter(is_member).collect()
    }

    fn assess(&self, engine: &mut Engine) {
        let Standing { owner, acknowledged, .. } = &self.standing;
        let is_named = |name| self.rank_state.hearsay.locked().revocations.contains_key(&name);
        let is_revoked = is_named(self.common_name())
            || owner.get().copied().is_some_and(is_named)
            || self.has_revoked_ancestor();
        let dead = self.dead_members(engine);
        let death = |index: usize| engine.obstacle(Some(*dead.get(index)?));
        let fault = Fault {
            all: is_revoked.then_some(Error::Revoked).or_else(|| owner.get().and(death(0))),
            collectives: death(0),
            wildcards: death(acknowledged.load(Relaxed)),
        };
        if is_revoked || !dead.is_empty() {
            engine.set_fault(self.id.unmarked(), fault);
        }
    }

    /// Acknowledges up to `count` deaths in all, and returns how many now are.
    pub(crate) fn acknowledge(&self, count: usize) -> usize {
        let mut engine = self.runtime.enter();
        let count = count.min(self.dead_members(&engine).len());
        let before = self.standing.acknowledged.fetch_max(count, Relaxed);
        if count > before {
            self.assess(&mut engine);
        }
        count.max(before)
    }

    /// Revokes it on all its members, and if that `is_deep`, all that was made from it.
    pub(crate) fn revoke(&self, is_deep: bool) {
        let (rank_state, communicator) = (&self.rank_state, self.common_name());
        let known = rank_state.hearsay.locked().revocations.get(&communicator).copied();
        if known.is_some_and(|was_deep| was_deep || !is_deep) {
            return;
        }
        // The launcher reaches all of its own, even if this rank dies. Where that ends the job, frames will do.
        let job = rank_state.job();
        let has_asked =
            job.survives && rank_state.supervisor().ask(Request::Revoke { communicator, is_deep });
        let peers = self.groups().flat_map(|group| group.peers().iter().copied());
        let rest =
            peers.filter(|it| it.index() != job.rank && !(has_asked && it.index() < job.size));
        self.runtime.enter().announce_revocation(rest, communicator, is_deep);
        rank_state.hear(News::Revocation { communicator, is_deep });
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.runtime.progress();
        let engine = self.runtime.enter();
        engine.fault(self.id).is_some_and(|fault| matches!(fault.all, Some(Error::Revoked)))
    }

    #[inline]
    pub(crate) fn require_unrevoked(&self) -> Result<()> {
        if self.runtime.has_faults() && self.is_revoked() { Err(Error::Revoked) } else { Ok(()) }
    }

    /// Fails if its collectives do.
    #[cold]
    pub(crate) fn require_whole(&self) -> Result<()> {
        let engine = self.runtime.enter();
        engine
            .hindrance_of_collectives(self.id)
            .cloned()
            .or_else(|| engine.obstacle(None))
            .map_or(Ok(()), Err)
    }
}
