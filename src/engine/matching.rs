//! The queues of posted receives and of unexpected messages: oldest match first, in amortised
//! constant time at any depth.
//!
//! Entries are linked in arrival order, and most matches are among the first few. Only a search
//! that gets past those, in a long queue, builds a hash index, from where the last such search left off, so each
//! entry is indexed at most once for each kind of wildcard.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::context_id::ContextId;
use crate::data::ElementType;

/// In a pattern: any source, or any tag.
pub(crate) const ANY: u32 = u32::MAX;
const SCANNED_MAX: usize = 6;
/// Scanning all of a queue this short costs less than indexing it.
const SHORT_QUEUE_MAX: usize = 32;
const NONE: u32 = u32::MAX;
/// Chains 0 to 3 link entries with equal keys under each combination of wildcards.
const ARRIVAL: usize = 4;

/// A message's address, or with [`ANY`] a pattern of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) context: ContextId,
    pub(crate) source: u32,
    pub(crate) tag: u32,
}

impl Key {
    #[inline]
    pub(super) fn admits(self, message: Key) -> bool {
        self.context == message.context
            && (self.tag == message.tag || self.tag == ANY)
            && (self.source == message.source || self.source == ANY)
    }

    fn wildcards(self) -> usize {
        usize::from(self.source == ANY) | usize::from(self.tag == ANY) << 1
    }

    fn with_wildcards(self, wildcards: usize) -> Key {
        let source = if wildcards & 1 == 0 { self.source } else { ANY };
        Key { source, tag: if wildcards & 2 == 0 { self.tag } else { ANY }, ..self }
    }
}

/// What a message says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) key: Key,
    pub(crate) element: ElementType,
    /// Carried unread: collectives describe their call in it.
    pub(crate) stamp: u64,
}

/// An entry's place, until it is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place(u32);

/// A node's neighbors, or a chain's last and first.
#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

const UNLINKED: Link = Link { previous: NONE, next: NONE };

struct Node<T> {
    key: Key,
    age: u64,
    links: [Link; 5],
    indexed_chains: u8,
    value: Option<T>,
}

pub(super) struct Queue<T> {
    nodes: Vec<Node<T>>,
    vacant: Vec<u32>,
    arrival: Link,
    pushed: u64,
    index: HashMap<Key, Link>,
    /// For each chain, the newest entry that is in the index; all older ones are too.
    newest_indexed: [u32; 4],
    /// How many indexed entries have wildcards in their own key.
    indexed_patterns: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            vacant: Vec::new(),
            arrival: UNLINKED,
            pushed: 0,
            index: HashMap::default(),
            newest_indexed: [NONE; 4],
            indexed_patterns: 0,
        }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub(super) fn push(&mut self, key: Key, value: T) -> Place {
        let node = Node {
            key,
            age: self.pushed,
            links: [UNLINKED; 5],
            indexed_chains: 0,
            value: Some(value),
        };
        self.pushed += 1;
        let at = match self.vacant.pop() {
            Some(at) => {
                self.nodes[at as usize] = node;
                at
            }
            None => {
                self.nodes.push(node);
                self.nodes.len() as u32 - 1
            }
        };
        append(&mut self.nodes, ARRIVAL, &mut self.arrival, at);
        Place(at)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.arrival.next == NONE
    }

    pub(super) fn get(&self, place: Place) -> &T {
        self.nodes[place.0 as usize].value.as_ref().expect("the entry is queued")
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, Place(at): Place) -> T {
        if self.nodes[at as usize].indexed_chains != 0 {
            self.remove_from_index(at);
        }
        unlink(&mut self.nodes, ARRIVAL, &mut self.arrival, at);
        self.vacant.push(at);
        self.nodes[at as usize].value.take().expect("the entry is queued")
    }

    /// Oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        let known = |at: u32| self.nodes.get(at as usize);
        std::iter::successors(known(self.arrival.next), move |node| known(node.links[ARRIVAL].next))
            .filter_map(|node| node.value.as_ref())
    }

    /// How many entries there have ever been.
    pub(super) fn pushed(&self) -> u64 {
        self.pushed
    }

    /// Those that came after the first so many were `pushed`, newest first.
    pub(super) fn since(&self, pushed: u64) -> impl Iterator<Item = Place> {
        let known = move |at: u32| {
            self.nodes.get(at as usize).filter(|node| node.age >= pushed).map(|_| Place(at))
        };
        std::iter::successors(known(self.arrival.previous), move |&Place(at)| {
            known(self.nodes[at as usize].links[ARRIVAL].previous)
        })
    }

    /// In a queue of messages: the oldest that `pattern` admits.
    #[inline(always)]
    pub(super) fn find_message(&mut self, pattern: Key) -> Option<Place> {
        self.scan(|message| pattern.admits(message))
            .unwrap_or_else(|| self.look_up_message(pattern))
    }

    /// In a queue of patterns: the oldest that admits `message`.
    #[inline(always)]
    pub(super) fn find_pattern(&mut self, message: Key) -> Option<Place> {
        self.scan(|pattern| pattern.admits(message))
            .unwrap_or_else(|| self.look_up_pattern(message))
    }

    /// `None` if the first few entries do not settle it.
    #[inline(always)]
    fn scan(&self, matches: impl Fn(Key) -> bool) -> Option<Option<Place>> {
        let mut at = self.arrival.next;
        let is_short = self.nodes.len() - self.vacant.len() <= SHORT_QUEUE_MAX;
        for _ in 0..if is_short { SHORT_QUEUE_MAX + 1 } else { SCANNED_MAX } {
            let Some(node) = self.nodes.get(at as usize) else { return Some(None) };
            if matches(node.key) {
                return Some(Some(Place(at)));
            }
            at = node.links[ARRIVAL].next;
        }
        None
    }

    #[inline(never)]
    fn look_up_message(&mut self, pattern: Key) -> Option<Place> {
        self.extend_index(pattern.wildcards());
        self.index.get(&pattern).map(|chain| Place(chain.next))
    }

    #[inline(never)]
    fn look_up_pattern(&mut self, message: Key) -> Option<Place> {
        self.extend_index(0);
        let combinations = if self.indexed_patterns == 0 { 1 } else { 4 };
        let chains = (0..combinations)
            .filter_map(|wildcards| self.index.get(&message.with_wildcards(wildcards)));
        chains.map(|chain| chain.next).min_by_key(|&at| self.nodes[at as usize].age).map(Place)
    }

    fn extend_index(&mut self, chain: usize) {
        let newest = self.nodes.get(self.newest_indexed[chain] as usize);
        let mut at = newest.map_or(self.arrival.next, |node| node.links[ARRIVAL].next);
        while let Some(node) = self.nodes.get_mut(at as usize) {
            let (key, next) = (node.key, node.links[ARRIVAL].next);
            node.indexed_chains |= 1 << chain;
            self.indexed_patterns += usize::from(key.wildcards() != 0);
            append(
                &mut self.nodes,
                chain,
                self.index.entry(key.with_wildcards(chain)).or_insert(UNLINKED),
                at,
            );
            (self.newest_indexed[chain], at) = (at, next);
        }
    }

    #[inline(never)]
    fn remove_from_index(&mut self, at: u32) {
        let Node { key, indexed_chains, links, .. } = self.nodes[at as usize];
        for chain in (0..4).filter(|chain| indexed_chains & 1 << chain != 0) {
            let Entry::Occupied(mut ends) = self.index.entry(key.with_wildcards(chain)) else {
                unreachable!("an indexed entry has a chain");
            };
            unlink(&mut self.nodes, chain, ends.get_mut(), at);
            if ends.get().next == NONE {
                ends.remove();
            }
            self.indexed_patterns -= usize::from(key.wildcards() != 0);
            if self.newest_indexed[chain] == at {
                self.newest_indexed[chain] = links[ARRIVAL].previous;
            }
        }
    }
}

#[inline]
fn append<T>(nodes: &mut [Node<T>], chain: usize, ends: &mut Link, at: u32) {
    nodes[at as usize].links[chain] = Link { previous: ends.previous, next: NONE };
    match nodes.get_mut(ends.previous as usize) {
        Some(last) => last.links[chain].next = at,
        None => ends.next = at,
    }
    ends.previous = at;
}

#[inline]
fn unlink<T>(nodes: &mut [Node<T>], chain: usize, ends: &mut Link, at: u32) {
    let Link { previous, next } = nodes[at as usize].links[chain];
    nodes.get_mut(previous as usize).map_or(&mut *ends, |node| &mut node.links[chain]).next = next;
    nodes.get_mut(next as usize).map_or(ends, |node| &mut node.links[chain]).previous = previous;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Arrive(Key),
        Post(Key),
        Probe(Key),
        Cancel(prop::sample::Index),
    }

    fn step(arrivals_in_ten: u32) -> impl Strategy<Value = Step> {
        let message = || {
            (0..3_u64, 0..4_u32, 0..6_u32).prop_map(|(context, source, tag)| Key {
                context: ContextId::from_bits(context),
                source,
                tag,
            })
        };
        let pattern = || {
            (message(), 0..8_usize)
                .prop_map(|(key, wildcards)| key.with_wildcards(wildcards.saturating_sub(4)))
        };
        prop_oneof![
            arrivals_in_ten => message().prop_map(Step::Arrive),
            10 - arrivals_in_ten => pattern().prop_map(Step::Post),
            1 => pattern().prop_map(Step::Probe),
            1 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        ]
    }

    /// Phases that favour arrivals or receives make both queues deep, and drain them again.
    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let phase =
            (1..10_u32).prop_flat_map(|arrivals| prop::collection::vec(step(arrivals), 0..120));
        prop::collection::vec(phase, 1..6).prop_map(|phases| phases.concat())
    }

    fn admits(pattern: Key, message: Key) -> bool {
        pattern.context == message.context
            && [ANY, message.source].contains(&pattern.source)
            && [ANY, message.tag].contains(&pattern.tag)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0x726d_7069), ..ProptestConfig::with_cases(600) })]

        #[test]
        fn matches_as_plain_lists_do(steps in steps()) {
            let (mut posted, mut unexpected) = (Queue::default(), Queue::default());
            let (mut posted_list, mut unexpected_list) = (Vec::<(Key, usize, Place)>::new(), Vec::<(Key, usize)>::new());
            for (id, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Arrive(key) => {
                        let expected = posted_list.iter().position(|entry| admits(entry.0, key)).map(|at| posted_list.remove(at).1);
                        prop_assert_eq!(posted.find_pattern(key).map(|place| posted.remove(place)), expected);
                        if expected.is_none() {
                            unexpected.push(key, id);
                            unexpected_list.push((key, id));
                        }
                    }
                    Step::Post(key) => {
                        let expected = unexpected_list.iter().position(|entry| admits(key, entry.0)).map(|at| unexpected_list.remove(at).1);
                        prop_assert_eq!(unexpected.find_message(key).map(|place| unexpected.remove(place)), expected);
                        if expected.is_none() {
                            posted_list.push((key, id, posted.push(key, id)));
                        }
                    }
                    Step::Probe(key) => {
                        let expected = unexpected_list.iter().find(|entry| admits(key, entry.0)).map(|entry| entry.1);
                        prop_assert_eq!(unexpected.find_message(key).map(|place| *unexpected.get(place)), expected);
                    }
                    Step::Cancel(choice) if !posted_list.is_empty() => {
                        let (_, id, place) = posted_list.remove(choice.index(posted_list.len()));
                        prop_assert_eq!(posted.remove(place), id);
                    }
                    Step::Cancel(_) => {}
                }
            }
            prop_assert!(posted.iter().eq(posted_list.iter().map(|entry| &entry.1)));
            prop_assert!(unexpected.iter().eq(unexpected_list.iter().map(|entry| &entry.1)));
        }
    }
}
