//! Under `--check`: collectives that are alike, but that two ranks make in different orders.
//!
//! Such calls match and give wrong results, so each rank tells the next where its call was made and
//! by whom. A correct program can look the same, so this only warns.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::context::{Context, place_in_series};
use crate::engine::function_at;
use crate::p2p::round::{Kind, Round, describe_call};
use crate::sys::cpu::kernel_thread_id;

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

/// One communicator's.
#[derive(Default)]
struct History {
    last_starter: Option<Starter>,
    /// The signatures and sites of the calls that the two ranks made in different places: this
    /// rank's, and the other's.
    ours: HashSet<(String, String)>,
    theirs: HashSet<(String, String)>,
    has_warned: bool,
}

fn history(context: &Context) -> MutexGuard<'_, History> {
    let history: &Mutex<History> = context.checks().get_or_init(Mutex::default);
    history.lock().unwrap_or_else(PoisonError::into_inner)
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

    let call = describe_call(signature.stamp(), signature.element);
    let (ours, theirs) = ((call.clone(), site.clone()), (call.clone(), their_site.clone()));
    let mut history = history(context);
    let mistake = if trend.is_ne() && their_trend == trend.reverse() as u8 {
        "tasks or threads race to start nonblocking collectives on one communicator, so ranks \
         start them in different orders; give each its own, from dup"
    } else if ours == theirs {
        return Ok(());
    } else if history.ours.contains(&theirs) || history.theirs.contains(&ours) {
        "ranks seem to make like collectives in different orders, since each makes a call that \
         the other has at another turn"
    } else {
        history.ours.insert(ours);
        history.theirs.insert(theirs);
        return Ok(());
    };
    if !std::mem::replace(&mut history.has_warned, true) {
        let (rank, number) = (round.rank(), place_in_series(round.sequence()) + 1);
        let text = format!(
            "rmpi: warning: {mistake}\n  call {number} on the communicator is {call}\n  \
             its rank {rank} is at {site}\n  its rank {other} is at {their_site}\n"
        );
        eprint!("{text}");
    }
    Ok(())
}
