//! Replacing the dead members of a communicator.
//!
//! The launcher holds the meeting, since it must start the replacements anyway and does not die. Each
//! member gives it an address and gets the roster. None goes on before all have admitted that, so that
//! nobody dials a rank that does not expect it.

use std::sync::{Arc, Mutex};

use rmpi_launch::survival::{News, ProcessId, Request, Slot};

use crate::context::{Address, Context, Members, RankState};
use crate::engine::{Need, Wait};
use crate::locked::MutexExt;
use crate::{Comm, Error, Result};

/// The outcome of [`Comm::repair`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// It has the same size, and every survivor the same rank.
    pub comm: Comm,
    /// The ranks that are new processes, ascending.
    pub replaced: Vec<usize>,
}

impl Repaired {
    /// Whether this process replaces a dead one, and so has none of its data.
    pub fn is_new(&self) -> bool {
        self.replaced.contains(&self.comm.rank())
    }
}

/// What a replacement has joined, until its program asks.
#[derive(Default)]
struct Joined(Mutex<Option<Repaired>>);

impl Comm {
    /// Gives a communicator like this one, in which new processes have the ranks of the dead. All living
    /// ranks make the call, and it succeeds whoever else dies meanwhile. It counts as an
    /// [`agree`](Self::agree).
    ///
    /// A new process runs the same program from its start, in a world of its own. There its first `repair`
    /// gives the communicator that it joins. So a program begins with one.
    ///
    /// Once a member has died, the call revokes this communicator and all that was made from it, which
    /// frees the ranks that still wait there.
    ///
    /// `docs/survival.md` has the loop around it, with a [`Checkpoint`](crate::Checkpoint).
    ///
    /// ```
    /// let sizes = rmpi::Options::new().kill(2, 1).local(4, |world| {
    ///     let repaired = world.repair()?;
    ///     assert_eq!(repaired.replaced, [2]);
    ///     repaired.comm.allreduce(1, rmpi::op::Sum)
    /// });
    /// assert_eq!(sizes.unwrap(), [4; 4]);
    /// ```
    #[track_caller]
    pub fn repair(&self) -> Result<Repaired> {
        self.require_intra("repair")?;
        if let Some(joined) = self.take_joined() {
            return Ok(joined);
        }
        if !self.dead_members().is_empty() {
            self.context.revoke(true);
        }
        let survivors = self.shrink()?;
        if survivors.size() == self.size() {
            return Ok(Repaired { comm: survivors, replaced: Vec::new() });
        }
        self.context.revoke(true);
        let (rank_state, slot) = (
            self.context.rank_state(),
            Slot { repair: survivors.context.common_name(), rank: self.rank() },
        );
        let members =
            Vec::from_iter(rank_state.processes(self.context.local().peers()).map(|it| it.id()));
        meet(&self.context, slot, ProcessId::runs(&members))
    }

    /// Called on the world of a job that has just started.
    pub(super) fn join_repair(&self) -> Result<()> {
        let Some(slot) = self.context.rank_state().job().slot else { return Ok(()) };
        let repaired = meet(&self.context, slot, Vec::new())?;
        *self.joined().0.locked() = Some(repaired);
        Ok(())
    }

    fn joined(&self) -> &Joined {
        self.context.arrival().get_or_init(Joined::default)
    }

    fn take_joined(&self) -> Option<Repaired> {
        self.joined().0.locked().take()
    }
}

fn meet(old: &Context, slot: Slot, members: Vec<(ProcessId, usize)>) -> Result<Repaired> {
    let rank_state = old.rank_state();
    rank_state.follow_repair(slot.repair, true);
    let outcome = attend(old, slot, members);
    rank_state.follow_repair(slot.repair, false);
    outcome
}

fn attend(old: &Context, slot: Slot, members: Vec<(ProcessId, usize)>) -> Result<Repaired> {
    let (rank_state, garbled) =
        (old.rank_state(), || Error::other("a repair's roster arrived damaged"));
    let (network, id) = (rank_state.foreign_network(), rank_state.fresh_context_id());
    let address = network.address(id, Some(network.is_across_hosts()))?.encode();
    old.count_call();
    let arrival = Request::Arrive { slot, members, address };
    let News::Roster { addresses, replaced, .. } = ask(rank_state, slot, arrival)? else {
        return Err(garbled());
    };
    let addresses: Option<Vec<_>> = addresses.iter().map(|it| Address::decode(it)).collect();
    let addresses = addresses.ok_or_else(garbled)?;
    let (peers, _foreign_peers) = network.admit(&addresses)?;
    let group = Members::new(peers, addresses.iter().map(|address| address.context_id).collect());
    let comm = Comm::new(old.gathered(id, group, None)?.without_ancestors());
    old.count_call();
    ask(rank_state, slot, Request::Admit { slot })?;
    Ok(Repaired { comm, replaced })
}

fn ask(rank_state: &Arc<RankState>, slot: Slot, request: Request) -> Result<News> {
    let cannot = |why: &str| Error::Connect(format!("cannot repair the communicator: {why}"));
    if !rank_state.supervisor().ask(request) {
        return Err(cannot("only rmpirun can start a replacement"));
    }
    let describe = || Wait::single("repair", Need::Outside);
    match rank_state
        .runtime()
        .enter()
        .wait_for(describe, |_| rank_state.next_of_repair(slot.repair))?
    {
        News::Repaired { error: Some(why), .. } => Err(cannot(&why)),
        news => Ok(news),
    }
}
