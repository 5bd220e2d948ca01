//! Under `--check`: collectives that are alike, but that two ranks make in different orders.
//!
//! Such calls match and give wrong results, so each rank tells the next where its call was made and
//! by whom. A correct program can look the same, so this only warns.

use std::cmp::Ordering;
use std::sync::{Mutex, MutexGuard};

use crate::Result;
use crate::context::Context;
use crate::error::function_at;
use crate::locked::MutexExt;
use crate::p2p::round::{Kind, Round, describe_call};
use crate::sys::cpu::kernel_thread_id;

const RACE: &str = "tasks or threads race to start nonblocking collectives on one communicator, so \
                    ranks start them in different orders: give each its own, from dup";
const SWAP: &str = "two ranks may be making like collectives in different orders";

/// Who starts a nonblocking call. The ranks' numbers differ, but they rise alike on ranks that make
/// their tasks or threads in one order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Starter {
    Thread(u32),
    Task(tokio::task::Id),
}

/// How a call's starter compares with that of the nonblocking call before it.
#[derive(Clone, Copy)]
pub(super) struct Trend(Ordering);

/// A call, and where this rank and the one before it made it.
#[derive(Clone, PartialEq)]
struct Placed {
    name: String,
    sites: [String; 2],
}

/// One communicator's.
#[derive(Default)]
struct History {
    last_starter: Option<Starter>,
    /// The calls that the two ranks made in different places, each once.
    apart: Vec<Placed>,
    /// The latest call, if it is one of those.
    latest: Option<Placed>,
    has_warned: bool,
}

impl History {
    /// Records `call`, and gives the earlier one that it seems to have changed places with.
    fn swapped_with(&mut self, call: &Placed, kind: Kind) -> Option<Placed> {
        let [ours, theirs] = &call.sites;
        let latest = std::mem::replace(&mut self.latest, (ours != theirs).then(|| call.clone()));
        if ours == theirs {
            return None;
        }
        let is_alike = |earlier: &&Placed| earlier.name == call.name;
        let is_crossed = |it: &&Placed| it.sites[0] == *theirs || it.sites[1] == *ours;
        // Each rank has its own branch with two calls in a row. A root usually has, so it is spared.
        let is_pair =
            |it: &&Placed| !kind.has_root() && it.sites[0] != *ours && it.sites[1] != *theirs;
        let earlier = self.apart.iter().filter(is_alike).find(is_crossed);
        let earlier = earlier.or(latest.as_ref().filter(is_alike).filter(is_pair)).cloned();
        if !self.has_warned && !self.apart.contains(call) {
            self.apart.push(call.clone());
        }
        earlier
    }
}

fn history(context: &Context) -> MutexGuard<'_, History> {
    let history: &Mutex<History> = context.checks().get_or_init(Mutex::default);
    history.locked()
}

impl Trend {
    pub(super) const NONE: Self = Self(Ordering::Equal);

    /// Of a nonblocking call that this thread starts now.
    pub(super) fn of_start(context: &Context) -> Self {
        let starter = tokio::task::try_id()
            .map_or_else(|| Starter::Thread(kernel_thread_id()), Starter::Task);
        let last = history(context).last_starter.replace(starter);
        last.map_or(Self::NONE, |last| Self(starter.cmp(&last)))
    }
}

/// The members have agreed on the call's signature.
pub(super) async fn compare_origins(round: Round<'_>, Trend(trend): Trend) -> Result<()> {
    let (context, signature, size) = (round.context(), round.signature(), round.size());
    if size == 1 || signature.kind == Kind::Barrier {
        return Ok(());
    }
    let site = function_at(round.site()).map_or_else(|| round.site().to_string(), str::to_owned);
    let note = [&[trend as u8], site.as_bytes()].concat();
    let (header, other) = (round.header_of_bytes(), (round.rank() + size - 1) % size);
    let notes = round.under(&header);
    let sending = notes.post_send((round.rank() + 1) % size, &note)?;
    let note = notes.recv_vec(other).await?;
    sending.await?;
    let Some((&their_trend, their_site)) = note.split_first() else { return Ok(()) };
    let their_site = String::from_utf8_lossy(their_site).into_owned();

    let name = describe_call(signature.stamp(), signature.element);
    let call = Placed { name, sites: [site, their_site] };
    let mut history = history(context);
    let (mistake, earlier) = if trend.is_ne() && their_trend == trend.reverse() as u8 {
        (RACE, None)
    } else if let Some(earlier) = history.swapped_with(&call, signature.kind) {
        (SWAP, Some(earlier))
    } else {
        return Ok(());
    };
    if !std::mem::replace(&mut history.has_warned, true) {
        let mut text = format!("rmpi: warning: {mistake}\n");
        for Placed { name, sites: [ours, theirs] } in earlier.iter().chain([&call]) {
            let rank = round.rank();
            text += &format!("  {name}: rank {rank} at {ours}, with rank {other} at {theirs}\n");
        }
        eprint!("{text}");
    }
    Ok(())
}
