//! Counts and times what a rank does.
//!
//! Its lock may be taken under the engine's, and nothing runs under it but this module.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::ThreadId;

use foldhash::HashMap;
use rmpi_launch::profile::{Event, Passage, Records, SiteTotals, Timing, Totals, Traffic, now_ns};

use super::awaits::Awaits;
use super::journal::{Journal, Track, label_of};
use crate::engine::{Name, Observer, OpId, Timed};
use crate::locked::MutexExt;

/// The slice that spans a rank's whole run.
const RUN: Name = Name::unplaced("run");

pub(crate) struct Recorder(Mutex<State>);

struct State {
    /// Its `sites` stay empty, and it leaves out the waits that are under way.
    totals: Totals,
    sites: Sites,
    /// At most one for each thread: a wait within a collective counts as part of that call.
    waits: Vec<OpenWait>,
    /// Since when `waits` has not been empty.
    waiting_since: u64,
    awaits: Awaits,
    journal: Journal,
}

#[derive(Clone, Copy)]
struct OpenWait {
    thread: ThreadId,
    name: Name,
    began: u64,
    /// It is only the posting of a send, for which the same call may wait next.
    is_post: bool,
}

/// Keyed by place alone where there is one, so that a call's post and its wait share an entry.
#[derive(Clone, Default)]
struct Sites(HashMap<Name, Site>);

#[derive(Clone, Copy)]
struct Site {
    name: Name,
    posts: Timing,
    waits: Timing,
}

impl Sites {
    fn add(&mut self, OpenWait { name, began, is_post, .. }: OpenWait, now: u64) {
        let key = if name.place.is_some() { Name { text: "", ..name } } else { name };
        let blank = Site { name, posts: Timing::default(), waits: Timing::default() };
        let site = self.0.entry(key).or_insert(blank);
        if is_post {
            site.posts.add(Timing::once(now - began));
        } else {
            site.name = name;
            site.waits.add(Timing::once(now - began));
        }
    }
}

impl Site {
    fn totals(mut self) -> SiteTotals {
        let count = self.posts.count.max(self.waits.count);
        self.waits.add(self.posts);
        SiteTotals { label: label_of(self.name), timing: Timing { count, ..self.waits } }
    }
}

impl State {
    fn is_waiting(&self, thread: ThreadId) -> bool {
        self.waits.iter().any(|wait| wait.thread == thread)
    }

    fn open_wait(&mut self, wait: OpenWait) {
        if self.waits.is_empty() {
            self.waiting_since = wait.began;
        }
        self.waits.push(wait);
    }

    /// Returns how long it took.
    fn close_wait(&mut self, thread: ThreadId, now: u64) -> u64 {
        let index = self.waits.iter().position(|wait| wait.thread == thread);
        let wait = self.waits.swap_remove(index.expect("this thread opened one"));
        self.sites.add(wait, now);
        if self.waits.is_empty() {
            self.totals.waiting_ns += now - self.waiting_since;
        }
        now - wait.began
    }

    fn begin(&mut self, name: Name, fields: &str) -> u64 {
        let time = now_ns();
        let event = |thread, label| Event::Begin { time, thread, label, fields: fields.into() };
        self.journal.note(name, event);
        time
    }

    fn end(&mut self, name: Name) -> u64 {
        let time = now_ns();
        self.journal.note(name, |thread, label| Event::End { time, thread, label });
        time
    }
}

impl Recorder {
    /// `events_max` is `None` if only totals are wanted. The calling thread is the rank's first.
    pub(crate) fn start(events_max: Option<usize>) -> Arc<Self> {
        let mut state = State {
            totals: Totals::default(),
            sites: Sites::default(),
            waits: Vec::new(),
            waiting_since: 0,
            awaits: Awaits::default(),
            journal: Journal::new(events_max),
        };
        state.totals.began = state.begin(RUN, "");
        Arc::new(Self(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.locked()
    }

    pub(super) fn enter_span(&self, name: Name, fields: &str) {
        self.state().begin(name, fields);
    }

    pub(super) fn exit_span(&self, name: Name) {
        self.state().end(name);
    }

    /// The totals up to now, and the events since the last call.
    pub(super) fn take(&self, is_finished: bool) -> Records {
        let mut state = self.state();
        let until = if is_finished { state.end(RUN) } else { now_ns() };
        let (records, events_dropped) = state.journal.take();
        let mut totals = Totals { until, is_finished, events_dropped, ..state.totals.clone() };
        let mut sites = state.sites.clone();
        state.waits.iter().for_each(|&wait| sites.add(wait, until));
        if !state.waits.is_empty() {
            totals.waiting_ns += until - state.waiting_since;
        }
        drop(state);
        totals.sites = sites.0.into_values().map(Site::totals).collect();
        Records { totals, ..records }
    }
}

fn one_message(passage: Passage) -> Traffic {
    Traffic { messages: 1, bytes: passage.bytes }
}

impl Observer for Recorder {
    fn begin_wait(&self, name: &dyn Fn() -> Name) -> Option<Timed<'_>> {
        let thread = std::thread::current().id();
        if self.state().is_waiting(thread) {
            return None;
        }
        let name = name();
        let mut state = self.state();
        let began = state.begin(name, "");
        state.open_wait(OpenWait { thread, name, began, is_post: false });
        Some(Timed { observer: self, name, waiter: Some(thread), is_in_shared_memory: false })
    }

    fn begin_send(&self, name: Name, fabric: &str, passage: Passage) -> Timed<'_> {
        let (thread, mut state) = (std::thread::current().id(), self.state());
        let (sent, message) = (&mut state.totals.sent, one_message(passage));
        match sent.iter_mut().find(|(name, _)| name == fabric) {
            Some((_, traffic)) => traffic.add(message),
            None => sent.push((fabric.into(), message)),
        }
        let time = now_ns();
        state.journal.note(name, |thread, label| Event::Send { time, thread, label, passage });
        // The steps of a nonblocking collective are posted beside the program, by any thread.
        let waiter = (!passage.is_collective && !state.is_waiting(thread)).then_some(thread);
        if waiter.is_some() {
            state.open_wait(OpenWait { thread, name, began: time, is_post: true });
        }
        Timed { observer: self, name, waiter, is_in_shared_memory: false }
    }

    fn polled(&self, operation: OpId, name: Name, began: u64, is_done: bool) {
        let State { totals, sites, waits, awaits, .. } = &mut *self.state();
        // Another thread's wait counts already.
        let (now, mut uncounted) = (now_ns(), totals.waiting_ns);
        let waiting_ns = if waits.is_empty() { &mut totals.waiting_ns } else { &mut uncounted };
        if let Some(ns) = awaits.add((operation, is_done), [began, now], waiting_ns) {
            let thread = std::thread::current().id();
            sites.add(OpenWait { thread, name, began: 0, is_post: false }, ns);
        }
    }

    fn matched(&self, name: Name, passage: Passage) {
        let mut state = self.state();
        state.totals.received.add(one_message(passage));
        let time = now_ns();
        state.journal.note(name, |thread, label| Event::Match { time, thread, label, passage });
    }

    fn count_collective(&self) {
        self.state().totals.collectives += 1;
    }

    fn totals(&self) -> Totals {
        self.state().totals.clone()
    }

    fn keeps_events(&self) -> bool {
        self.state().journal.has_room()
    }

    fn add_slice(&self, track: &str, name: Name, fields: String, Range { start, end }: Range<u64>) {
        let (journal, track) = (&mut self.state().journal, Track::Device(track.into()));
        let begin = |thread, label| Event::Begin { time: start, thread, label, fields };
        journal.note_on(track.clone(), name, begin);
        journal.note_on(track, name, |thread, label| Event::End { time: end, thread, label });
    }

    fn end(&self, timed: &Timed<'_>) {
        let mut state = self.state();
        let now = state.end(timed.name);
        let Some(thread) = timed.waiter else { return };
        let ns = state.close_wait(thread, now);
        if timed.is_in_shared_memory {
            state.totals.on_boards.add(Timing::once(ns));
        }
    }
}
