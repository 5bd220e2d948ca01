//! Reads a trace, and holds it to the rules of Chrome's trace event format that viewers rely on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Slice {
    /// The name of its process.
    pub rank: String,
    pub tid: u64,
    pub name: String,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub args: Value,
}

pub struct Trace {
    pub ranks: Vec<String>,
    pub slices: Vec<Slice>,
    /// The slices to which the two ends of each flow bind.
    pub arrows: Vec<[Slice; 2]>,
    pub instants: Vec<String>,
}

fn ns(micros: &Value) -> u64 {
    let micros = micros.as_f64().unwrap();
    assert!(micros >= 0.0);
    (micros * 1000.0).round() as u64
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl Trace {
    pub fn read(path: &Path) -> Self {
        let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let events = file["traceEvents"].as_array().unwrap();
        let of_phase = |phase| events.iter().filter(move |event| event["ph"] == phase);
        assert_eq!(["M", "X", "i", "s", "f"].into_iter().flat_map(of_phase).count(), events.len());
        let number = |event: &Value, key: &str| event[key].as_u64().filter(|&id| id > 0).unwrap();

        let named = |what| of_phase("M").filter(move |event| event["name"] == what);
        let ranks: BTreeMap<_, _> = named("process_name")
            .map(|event| (number(event, "pid"), text(&event["args"]["name"])))
            .collect();
        let mut pid_of = BTreeMap::new();
        for event in named("thread_name") {
            assert_eq!(pid_of.insert(number(event, "tid"), number(event, "pid")), None);
        }
        for event in events.iter().filter(|event| event["ph"] != "M") {
            assert_eq!(pid_of[&number(event, "tid")], number(event, "pid"));
        }

        let slice = |event: &Value| Slice {
            rank: ranks[&number(event, "pid")].clone(),
            tid: number(event, "tid"),
            name: text(&event["name"]),
            begin_ns: ns(&event["ts"]),
            end_ns: ns(&event["ts"]) + ns(&event["dur"]),
            args: event["args"].clone(),
        };
        let mut slices: Vec<Slice> = of_phase("X").map(slice).collect();
        slices.sort_by_key(|slice| (slice.tid, slice.begin_ns));
        assert_nested(&slices);

        let innermost = |event: &Value| {
            let (tid, time) = (number(event, "tid"), ns(&event["ts"]));
            let begun = slices.partition_point(|slice| (slice.tid, slice.begin_ns) <= (tid, time));
            let encloses = |slice: &&Slice| slice.tid == tid && time < slice.end_ns;
            slices[..begun].iter().rfind(encloses).expect("a flow has a slice").clone()
        };
        let mut ends: BTreeMap<_, _> = of_phase("f").map(|end| (number(end, "id"), end)).collect();
        assert_eq!(of_phase("s").count(), of_phase("f").count());
        let arrow = |start: &Value| {
            let end = ends.remove(&number(start, "id")).expect("a flow has one end");
            assert!(end["bp"] == "e" && end["name"] == start["name"] && end["cat"] == start["cat"]);
            assert!(ns(&start["ts"]) < ns(&end["ts"]), "{start} {end}");
            [start, end].map(innermost)
        };
        let arrows: Vec<_> = of_phase("s").map(arrow).collect();
        let bound: BTreeSet<_> =
            arrows.iter().flatten().map(|slice| (slice.tid, slice.begin_ns)).collect();
        assert_eq!(bound.len(), 2 * arrows.len());

        let instants = of_phase("i").map(|event| text(&event["name"])).collect();
        Self { ranks: ranks.into_values().collect(), slices, arrows, instants }
    }

    pub fn named(&self, name: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.name == name).collect()
    }
}

/// Slices of one thread are apart, or one is within the other. `slices` are sorted.
fn assert_nested(slices: &[Slice]) {
    let mut open: Vec<&Slice> = Vec::new();
    for slice in slices {
        open.retain(|outer| outer.tid == slice.tid && outer.end_ns > slice.begin_ns);
        let is_within =
            |outer: &&Slice| outer.begin_ns < slice.begin_ns && slice.end_ns <= outer.end_ns;
        assert!(slice.end_ns > slice.begin_ns && open.iter().all(is_within), "{slice:?} {open:?}");
        open.push(slice);
    }
}
