//! Puts the engine's unmet needs into the terms of a snapshot.

use std::collections::{BTreeSet, HashMap};

use rmpi_launch::diagnosis::{Need, NeedKind, Wait};

use super::communicators::Communicators;
use crate::context::place_in_series;
use crate::engine::{ANY, ContextId, Form, Key, Observation, Origin, Sleeper, Unmet};
use crate::fabric::Peer;
use crate::p2p::round::calls::{is_agreement, is_collective, name_own_call, sequence_of};

const NEEDS_SHOWN_MAX: usize = 6;

/// A collective call's context and sequence number.
type CallId = (ContextId, u32);
/// The names of a send and of a receive.
type CallNames<'a> = [&'a str; 2];
const NONBLOCKING: CallNames<'static> = ["isend", "irecv"];

pub(super) struct Describer<'a> {
    communicators: &'a Communicators,
    /// Whom the unfinished steps of each collective call are with.
    steps: HashMap<CallId, Vec<Option<Peer>>>,
    is_checked: bool,
}

fn call_of(key: Key) -> CallId {
    (key.context, sequence_of(key))
}

fn origin_of(unmet: Unmet) -> Option<Origin> {
    match unmet {
        Unmet::Send(origin, _) | Unmet::Receive(origin, _) | Unmet::Steps(origin) => Some(origin),
        Unmet::Peer(_) | Unmet::Lock(..) | Unmet::Outside => None,
    }
}

/// The collective call that `unmet` belongs to.
fn collective_of(unmet: Unmet) -> Option<CallId> {
    origin_of(unmet).map(|origin| origin.key).filter(|&key| is_collective(key)).map(call_of)
}

/// Whether `unmet` is a message within a collective, which the program knows nothing of.
pub(super) fn is_step(unmet: Unmet) -> bool {
    collective_of(unmet).is_some() && !matches!(unmet, Unmet::Steps(_))
}

impl<'a> Describer<'a> {
    pub(super) fn new(
        seen: &Observation,
        communicators: &'a Communicators,
        is_checked: bool,
    ) -> Self {
        let mut steps: HashMap<_, Vec<_>> = HashMap::new();
        for &(unmet, _) in &seen.operations {
            if let (Unmet::Send(_, peer) | Unmet::Receive(_, peer), Some(call)) =
                (unmet, collective_of(unmet))
            {
                steps.entry(call).or_default().push(peer);
            }
        }
        for [queued, first] in &seen.queued {
            if let Some(peers) = steps.get(&call_of(first.key)) {
                steps.insert(call_of(queued.key), peers.clone());
            }
        }
        Self { communicators, steps, is_checked }
    }

    /// The peers of whom one must act to meet it. `None` stands for anybody.
    fn peers(&self, unmet: Unmet) -> Vec<Option<Peer>> {
        match unmet {
            Unmet::Send(_, peer) | Unmet::Receive(_, peer) => vec![peer],
            Unmet::Steps(origin) => {
                self.steps.get(&call_of(origin.key)).cloned().unwrap_or(vec![None])
            }
            Unmet::Peer(peer) => vec![Some(peer)],
            Unmet::Lock(..) | Unmet::Outside => vec![None],
        }
    }

    /// Whether something outside the job could meet it.
    pub(super) fn is_open_ended(&self, unmet: Unmet) -> bool {
        if let Unmet::Lock(window, ..) = unmet {
            return self.communicators.spans_jobs(Key {
                context: ContextId::from_bits(window),
                source: ANY,
                tag: ANY,
            });
        }
        self.peers(unmet).into_iter().any(|peer| match peer {
            Some(peer) => self.communicators.world_rank(peer).is_none(),
            None => origin_of(unmet).is_none_or(|origin| self.communicators.spans_jobs(origin.key)),
        })
    }

    /// The wait cannot end unless, from each list, one rank acts.
    pub(super) fn lifelines(&self, sleeper: &Sleeper<Unmet>) -> Vec<Vec<usize>> {
        let ranks = |needs: &[Unmet]| {
            let peers = needs.iter().flat_map(|&unmet| self.peers(unmet));
            let ranks: Option<BTreeSet<_>> =
                peers.map(|peer| self.communicators.world_rank(peer?)).collect();
            ranks.map(Vec::from_iter)
        };
        let needs = &sleeper.wait.needs;
        let together = match sleeper.wait.form {
            Form::Single | Form::All => 1,
            Form::Any => needs.len().max(1),
            Form::Vague => return Vec::new(),
        };
        Vec::from_iter(needs.chunks(together).filter_map(ranks).collect::<BTreeSet<_>>())
    }

    pub(super) fn describe_sleeper(&self, sleeper: &Sleeper<Unmet>) -> Wait {
        let crate::engine::Wait { call, site, form, ref needs, .. } = sleeper.wait;
        if let [Unmet::Lock(window, target, exclusion)] = needs[..] {
            return self.communicators.describe_awaited_lock(window, (target, exclusion), site);
        }
        // Under `--check` every send is synchronous, whatever the program called it.
        let call = if self.is_checked && call == "ssend" { "send" } else { call };
        let names = match (form, site) {
            (Form::Single, _) => [call; 2],
            (Form::All, None) => ["send", "recv"],
            _ => NONBLOCKING,
        };
        let mut wait = self.list(needs.iter().copied(), names);
        let place = site.map(name_site);
        let says_all = form == Form::Single
            || (site.is_none() && needs.iter().all(|need| collective_of(*need).is_some()));

        if needs.iter().all(|need| origin_of(*need).is_none()) {
            // Only the wait's own name says what its peers have to do.
            let peers = needs.iter().flat_map(|&unmet| self.peers(unmet)).flatten();
            let ranks = peers.filter_map(|peer| self.communicators.world_rank(peer)).collect();
            let need = Need {
                name: call.into(),
                ranks,
                site: place.unwrap_or_default(),
                ..Need::default()
            };
            return Wait { needs: vec![need], ..Wait::default() };
        }
        if !says_all {
            let quantity = match (wait.needs.len(), form) {
                (1, _) => "",
                (_, Form::Any) => " any of",
                (_, Form::Vague) => " some of",
                _ => " all of",
            };
            let place = place.map_or(String::new(), |place| format!(" at {place}"));
            wait.lead = format!("{call}{place}, for{quantity}");
        }
        wait
    }

    /// Requests that no thread is blocked on.
    pub(super) fn describe_requests(
        &self,
        lead: &str,
        requests: impl Iterator<Item = Unmet>,
    ) -> Wait {
        Wait { lead: lead.into(), ..self.list(requests, NONBLOCKING) }
    }

    /// The steps of one collective call become one need.
    fn list(&self, needs: impl Iterator<Item = Unmet>, names: CallNames<'_>) -> Wait {
        let (mut wait, mut last_call) = (Wait::default(), None);
        for unmet in needs {
            let is_same_call = collective_of(unmet).is_some() && collective_of(unmet) == last_call;
            last_call = collective_of(unmet);
            if !is_same_call && wait.needs.len() == NEEDS_SHOWN_MAX {
                wait.more += 1;
            } else if !is_same_call {
                wait.needs.push(self.describe(unmet, names));
            }
            if let (Some(need), 0) = (wait.needs.last_mut(), wait.more) {
                let peers = self.peers(unmet).into_iter().flatten();
                need.ranks.extend(peers.filter_map(|peer| self.communicators.world_rank(peer)));
            }
        }
        for need in &mut wait.needs {
            need.ranks.sort_unstable();
            need.ranks.dedup();
        }
        wait
    }

    /// Leaves the ranks for the caller to fill in.
    fn describe(&self, unmet: Unmet, [send, receive]: CallNames<'_>) -> Need {
        let Some(Origin { site, key }) = origin_of(unmet) else {
            return Need { name: "an answer".into(), ..Need::default() };
        };
        let tag = Some(key.tag).filter(|&tag| tag != ANY);
        let (kind, name, number) = match unmet {
            _ if is_agreement(key) => {
                (NeedKind::Collective, "agree, shrink or repair".into(), None)
            }
            _ if is_collective(key) && key.context.is_aside() => {
                (NeedKind::Collective, "making a communicator".into(), None)
            }
            _ if is_collective(key) => {
                let name =
                    self.communicators.get(key).and_then(|context| name_own_call(context, key));
                (
                    NeedKind::Collective,
                    name.unwrap_or("a collective".into()),
                    Some(place_in_series(sequence_of(key)) + 1),
                )
            }
            Unmet::Send(..) => (NeedKind::Send, send.into(), tag),
            _ => (NeedKind::Receive, receive.into(), tag),
        };
        let communicator = self.communicators.name(key);
        Need { kind, name, ranks: Vec::new(), number, communicator, site: name_site(site) }
    }
}

pub(super) fn name_site(site: &std::panic::Location<'_>) -> String {
    let function = crate::error::function_at(site);
    function.map_or_else(|| format!("{}:{}", site.file(), site.line()), str::to_owned)
}
