//! The engine's paths for a rank that is recorded. Others pay one branch for a send, and one for a
//! wait. Every shortcut past those must close itself with `recording_mask`.

use std::panic::Location;
use std::sync::Arc;

use rmpi_launch::profile::Passage;

use super::observation::{Need, Wait, function_at};
use super::observer::{Name, Observer};
use super::protocol::Protocol;
use super::runtime::{Entered, Runtime};
use super::{Engine, Key, Mode, OpId, Send};
use crate::Result;
use crate::data::Region;
use crate::fabric::Peer;

/// `text` at `site`, or the MPI function of a C caller, which has no site of its own.
pub(crate) fn name_call(text: &'static str, site: Option<&'static Location<'static>>) -> Name {
    let place = site.map(|site| (site.file(), site.line(), site.column()));
    site.and_then(function_at).map_or(Name { text, place, is_span: false }, Name::unplaced)
}

/// `key` is the envelope's, which both ends see alike.
fn passage(peer: Peer, Key { context, tag, .. }: Key, bytes: usize) -> Passage {
    let is_collective = context.is_collective();
    Passage {
        peer: peer.index() as u32,
        context: context.bits(),
        tag,
        is_collective,
        bytes: bytes as u64,
    }
}

impl Runtime {
    /// It must come before the rank has communicators.
    pub(crate) fn record_with(&self, recorder: Arc<dyn Observer>) {
        let protocol = &mut self.enter().protocol;
        (protocol.recorder, protocol.recording_mask) = (Some(recorder.clone()), usize::MAX);
        self.recorder.get_or_init(|| recorder);
    }

    pub(crate) fn recorder(&self) -> Option<&dyn Observer> {
        self.recorder.get().map(Arc::as_ref)
    }
}

impl Protocol {
    /// For a receive that has just been given its match.
    pub(super) fn record_match(&self, id: OpId) {
        let op = &self.operations[id];
        if let (Some(recorder), Some(peer)) = (&self.recorder, op.peer) {
            // This thread may be in any call, so a binding's name for that would mislead.
            let place = name_call("", Some(op.origin.site)).place;
            let name = Name { place, ..Name::unplaced("match") };
            recorder.matched(name, passage(peer, op.completion.envelope.key, op.completion.bytes));
        }
    }
}

impl Engine {
    #[cold]
    #[inline(never)]
    pub(super) fn post_recorded_send(
        &mut self,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        let recorder = self.protocol.recorder.clone().expect("the rank is recorded");
        let verb = if send.mode == Mode::Nonblocking { "isend" } else { "send" };
        let _timed = recorder.begin_send(
            name_call(verb, Some(send.origin.site)),
            self.router.fabric_name(send.peer).unwrap_or("self"),
            passage(send.peer, send.envelope.key, region.bytes()),
        );
        self.protocol.post_send(&mut self.router, self.polls, send, region)
    }

    fn name_wait(&self, wait: &Wait) -> Name {
        let site_of = |need: &Need| match *need {
            Need::Operation(id) => Some(self.protocol.operations.get(id)?.origin.site),
            Need::Unposted(origin, _) | Need::Steps(origin) => Some(origin.site),
            Need::List(_) | Need::Unlisted | Need::Peer(_) | Need::Lock(..) | Need::Outside => None,
        };
        name_call(wait.call, wait.site.or_else(|| wait.needs.iter().find_map(site_of)))
    }
}

impl Entered<'_> {
    #[cold]
    #[inline(never)]
    pub(super) fn wait_recorded<T>(
        &mut self,
        describe: impl Fn() -> Wait,
        mut outcome: impl FnMut(&mut Engine) -> Option<T>,
    ) -> Result<T> {
        let mut found = None;
        self.time_wait(&describe, &mut |engine| outcome(engine).map(|value| found = Some(value)))?;
        Ok(found.expect("the wait is over"))
    }

    /// Not generic, so that the program holds one more copy of the wait function and no more.
    #[inline(never)]
    fn time_wait(
        &mut self,
        describe: &dyn Fn() -> Wait,
        outcome: &mut dyn FnMut(&mut Engine) -> Option<()>,
    ) -> Result<()> {
        let recorder = self.runtime.recorder();
        let _timed =
            recorder.and_then(|recorder| recorder.begin_wait(&|| self.name_wait(&describe())));
        self.wait_unrecorded(describe, outcome)
    }
}
