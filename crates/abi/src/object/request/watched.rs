//! Under `--check`: the requests that the program has yet to complete, and the buffers that they
//! hold meanwhile.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use rmpi::abi_support::{Locked, Memory, Ticket};

use super::{Completion, CompletionMode, Flight};
use crate::check;
use crate::prelude::*;

/// The buffers of a call that is about to start.
pub struct Claim {
    function: &'static str,
    sent: Vec<Memory>,
    digest: u64,
    /// The addresses that it writes, in order and apart.
    written: Vec<Range<usize>>,
}

struct Ledger {
    /// By the bits of their tickets.
    requests: BTreeMap<u64, (Flight, Claim)>,
    /// By where each run that they write starts: its end, and the function.
    written: BTreeMap<usize, (usize, &'static str)>,
}

static LEDGER: Guarded<Ledger> =
    Guarded::new(Ledger { requests: BTreeMap::new(), written: BTreeMap::new() });

fn digest_of(buffers: &[Memory]) -> u64 {
    let mut hasher = DefaultHasher::new();
    buffers.iter().for_each(|buffer| buffer.hash_contents(&mut hasher));
    hasher.finish()
}

fn runs_of(buffers: &[Memory]) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    buffers.iter().for_each(|buffer| buffer.for_each_run(|run| runs.push(run)));
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let touches = next.start <= run.end;
        run.end = if touches { run.end.max(next.end) } else { run.end };
        touches
    });
    runs
}

impl Claim {
    /// Fails if an open request writes any byte of `received`.
    #[cold]
    #[track_caller]
    pub fn new(sent: &[Memory], received: &[Memory]) -> Result<Self> {
        let written = runs_of(received);
        for run in &written {
            if let Some((&start, &(end, other))) =
                LEDGER.lock().written.range(..run.end).next_back()
                && run.start < end
            {
                let at = start.max(run.start);
                return fail!(
                    ERR_BUFFER,
                    "the receive buffer overlaps that of a pending {other}, at {at:#x}"
                );
            }
        }
        // A collective may overwrite its own input.
        let is_written = |run: &Range<usize>| {
            let next = written.partition_point(|it| it.end <= run.start);
            written.get(next).is_some_and(|it| it.start < run.end)
        };
        let sent = if runs_of(sent).iter().any(is_written) { &[] } else { sent };
        let (function, digest) = (check::calling_function(), digest_of(sent));
        Ok(Self { function, sent: sent.to_vec(), digest, written })
    }

    /// The call has started, as `flight`.
    #[cold]
    pub fn watch(self, flight: Flight) -> Flight {
        let Some(ticket) = flight.ticket() else { return flight };
        let mut ledger = LEDGER.lock();
        ledger.written.extend(self.written.iter().map(|run| (run.start, (run.end, self.function))));
        ledger.requests.insert(ticket.to_bits(), (flight, self));
        Flight::Watched(ticket)
    }
}

/// The flight behind a watched one. Only a cancelled send is asked about after its [`release`].
pub(super) fn flight(ticket: Ticket) -> Flight {
    LEDGER
        .lock()
        .requests
        .get(&ticket.to_bits())
        .map_or(Flight::Send(ticket), |&(flight, _)| flight)
}

/// The program has its buffers back.
pub(super) fn release(ticket: Ticket) -> Option<Claim> {
    let mut ledger = LEDGER.lock();
    let (_, claim) = ledger.requests.remove(&ticket.to_bits())?;
    claim.written.iter().for_each(|run| _ = ledger.written.remove(&run.start));
    Some(claim)
}

/// As [`Flight::conclude`].
#[cold]
#[inline(never)]
pub(super) fn conclude(
    ticket: Ticket,
    engine: &mut Locked<'_>,
    mode: CompletionMode,
) -> Completion {
    let flight = flight(ticket);
    let Completion { status, error } = flight.conclude(engine, mode);
    let stays = error.as_ref().is_some_and(|error| error.code() == X_ERR_PROC_FAILED_PENDING);
    let Some(Claim { function, sent, digest, .. }) = (!stays).then(|| release(ticket)).flatten()
    else {
        return Completion { status, error };
    };
    if mode == CompletionMode::Peek {
        // The buffers are free from here on, but the request is still open.
        Claim { function, sent: Vec::new(), digest: digest_of(&[]), written: Vec::new() }
            .watch(flight);
    }
    let changed = (digest_of(&sent) != digest).then(|| {
        error!(ERR_BUFFER, "the send buffer of {function} was changed before its request completed")
    });
    let forbidden = check::thread(|| engine.has_waiters()).err();
    Completion { status, error: error.or(changed).or(forbidden) }
}

/// The function that started each.
pub fn open_requests() -> Vec<&'static str> {
    LEDGER.lock().requests.values().map(|(_, claim)| claim.function).collect()
}
