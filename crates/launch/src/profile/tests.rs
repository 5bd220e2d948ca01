use super::*;

const SECOND: u64 = 1_000_000_000;

fn trip(asked: u64, length: u64, told: u64) -> RoundTrip {
    RoundTrip { asked, told, answered: asked + length }
}

/// A rank on `clock` that sends (`true`) or receives at each time, to or from each peer.
fn run(clock: usize, messages: &[(u64, bool, u32)]) -> Run {
    let event = |&(time, is_send, peer): &(u64, bool, u32)| {
        let passage = Passage { peer, context: 0, tag: 0, is_collective: false, bytes: 0 };
        match is_send {
            true => Event::Send { time, thread: 0, label: 0, passage },
            false => Event::Match { time, thread: 0, label: 0, passage },
        }
    };
    let mut run = Run { clock, ..Run::default() };
    run.extend(Records {
        labels: vec![Label::default()],
        threads: vec![String::new()],
        events: messages.iter().map(event).collect(),
        ..Records::default()
    });
    run
}

fn two_clocks() -> Clocks {
    let mut clocks = Clocks::new(Some("head".into()));
    assert_eq!(["far", "head", "far"].map(|name| clocks.enrol(Some(name.into()))), [1, 0, 1]);
    clocks
}

#[test]
fn a_drifting_clock_is_followed_by_its_quickest_round_trips() {
    // An hour ahead, and gaining 100 us a second.
    let at_head = |time: u64| time - 3600 * SECOND - time / 10_000;
    let mut clocks = two_clocks();
    for second in 4000..14_000 {
        let asked = second * SECOND;
        // The slow ones were held up on the way back.
        let length = if second % 7 == 0 { 20_000 } else { 5_000_000 };
        clocks.learn(1, &[trip(asked, length, at_head(asked + 10_000))]);
    }
    let alignment = clocks.alignment(1);
    assert_eq!(alignment.error_ns(), 10_000);
    for time in [4100, 7777, 13_900].map(|second| second * SECOND) {
        assert!(alignment.at_head(time).abs_diff(at_head(time)) < 10, "at {time}");
    }
}

#[test]
fn the_heads_own_clock_needs_no_round_trips() {
    let mut clocks = two_clocks();
    clocks.learn(0, &[trip(100, 50, 110)]);
    assert_eq!((clocks.alignment(0).at_head(777), clocks.alignment(0).error_ns()), (777, 0));
}

#[test]
fn a_clock_that_receives_early_moves_as_a_whole() {
    let runs = [
        run(0, &[(1000, true, 1), (3000, false, 1)]),
        run(1, &[(100, true, 9), (700, false, 0), (1500, true, 0)]),
    ];
    let timeline = Timeline::new(&runs, &two_clocks(), 0);
    assert_eq!(timeline.times[0][..2], [1000, 3000]);
    assert_eq!(timeline.times[1][..3], [400, 1004, 1800]);
}

#[test]
fn receives_follow_their_sends_where_no_shift_would_do() {
    let runs = [
        run(0, &[(1000, true, 1), (1100, false, 1), (9000, true, 9)]),
        run(1, &[(500, false, 0), (2000, true, 0)]),
    ];
    let timeline = Timeline::new(&runs, &two_clocks(), 0);
    assert_eq!(timeline.times[0][..3], [1000, 2004, 9000]);
    assert_eq!(timeline.times[1][..2], [1004, 2000]);
}

#[test]
fn impossible_records_end_in_a_timeline() {
    let circle = |peer| run(0, &[(u64::MAX, false, peer), (0, true, peer)]);
    let runs = [circle(1), circle(0), Run::default()];
    assert_eq!(Timeline::new(&runs, &two_clocks(), 0).arrows.len(), 2);
}

#[test]
fn a_report_adds_up() {
    let rank = |waiting_ns, is_finished| {
        let label = Label { name: "recv".into(), site: "a.rs:7".into(), is_span: false };
        let totals = Totals {
            until: 4 * SECOND,
            is_finished,
            waiting_ns,
            sent: vec![("tcp".into(), Traffic { messages: 2, bytes: 1536 })],
            sites: vec![SiteTotals { label, timing: Timing::once(waiting_ns) }],
            ..Totals::default()
        };
        Run { totals: Some(totals), ..Run::default() }
    };
    let expected = "report on a run of 4.00 s
  rank  computing      waiting  sent by tcp  received  collectives  in shared memory
     0     3.00 s  1.00 s  25%  2 (1.5 KiB)         0            0                 0
     1     1.00 s  3.00 s  75%  2 (1.5 KiB)         0            0                 0
  ranks 1-2 did not finish: the last moments may be missing
  load imbalance 50%: rank 0 computed for 3.00 s, the mean is 2.00 s, rank 1 for 1.00 s
  waiting by call site, over all ranks:
  waited  waits  longest  most on  call
  4.00 s      2   3.00 s   rank 1  recv at a.rs:7";
    assert_eq!(report(&[rank(SECOND, true), rank(3 * SECOND, false), Run::default()]), expected);
}
