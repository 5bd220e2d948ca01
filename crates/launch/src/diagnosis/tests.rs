//! The detector on made-up ranks and a made-up clock.

use std::time::{Duration, Instant};

use super::*;

/// Still, in a blocking call on `peer`.
fn waiting(kind: NeedKind, name: &str, peer: usize) -> Snapshot {
    let need = Need {
        kind,
        name: name.into(),
        ranks: vec![peer],
        number: Some(7),
        communicator: "world".into(),
        site: "main.rs:9".into(),
    };
    let waits = vec![Wait { needs: vec![need], ..Wait::default() }];
    Snapshot {
        parked: true,
        still: true,
        lifelines: vec![vec![peer]],
        waits,
        ..Snapshot::default()
    }
}

fn receiving(peer: usize) -> Snapshot {
    waiting(NeedKind::Receive, "recv", peer)
}

fn finished() -> Snapshot {
    Snapshot { parked: true, still: true, finished: true, sealed: true, ..Snapshot::default() }
}

/// What a minute finds, with the second in which it does. `ranks` gets the inquiry's number.
fn findings(ranks: impl Fn(u64) -> Vec<Snapshot>) -> Vec<(u64, Finding)> {
    findings_at(0..600, ranks)
}

/// The same, with a look in each of these `tenths` of a second.
fn findings_at(
    tenths: impl Iterator<Item = u64>,
    ranks: impl Fn(u64) -> Vec<Snapshot>,
) -> Vec<(u64, Finding)> {
    let (mut detector, mut findings) = (DeadlockDetector::new(ranks(0).len()), Vec::new());
    let start = Instant::now();
    for (rank, snapshot) in ranks(0).iter().enumerate().filter(|(_, rank)| rank.parked) {
        detector.hear(rank, Report::Parked { finished: snapshot.finished });
    }
    for elapsed in tenths.map(|tenths| Duration::from_millis(100 * tenths)) {
        while let Some(finding) = detector.poll(start + elapsed) {
            let Finding::Ask(Inquiry { number, .. }) = finding else {
                findings.push((elapsed.as_secs(), finding));
                continue;
            };
            for (rank, snapshot) in ranks(number).into_iter().enumerate() {
                detector.hear(rank, Report::Answer { inquiry: number, snapshot: snapshot.into() });
            }
        }
        if matches!(findings.last(), Some((_, Finding::Deadlock(_)))) {
            break;
        }
    }
    findings
}

fn report_of(ranks: &[Snapshot]) -> String {
    match &findings(|_| ranks.to_vec())[..] {
        [(0, Finding::Deadlock(report))] => report.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_cycle_comes_first_and_like_ranks_share_a_line() {
    let barrier = |peer| waiting(NeedKind::Collective, "barrier", peer);
    let ranks = [barrier(1), barrier(4), finished(), receiving(4), receiving(3), barrier(0)];
    assert_eq!(
        report_of(&ranks),
        "deadlock: no rank can ever proceed
  cycle: rank 3 -> 4 -> 3
  rank 3: recv from rank 4, tag 7, on world, at main.rs:9
  rank 4: recv from rank 3, tag 7, on world, at main.rs:9
  ranks 0-1, 5: barrier, call 7 on world, waiting for rank 4, at main.rs:9
  rank 2: finished
  hint: each rank of the cycle receives before it sends: use sendrecv or irecv, or let one send first"
    );
}

#[test]
fn threads_outside_rmpi_part_no_ranks() {
    let barrier = |peer| waiting(NeedKind::Collective, "barrier", peer);
    let report = report_of(&[Snapshot { other_threads: 2, ..barrier(2) }, barrier(0), finished()]);
    let lines = "ranks 0-1: barrier, call 7 on world, waiting for rank 2, at main.rs:9
    and threads outside rmpi in rank 0
  rank 2: finished";
    assert!(report.contains(lines), "{report}");
}

#[test]
fn a_ring_of_any_size_is_one_line() {
    let ring: Vec<_> =
        (0..10_000).map(|rank| waiting(NeedKind::Send, "send", (rank + 1) % 10_000)).collect();
    let report = report_of(&ring);
    let lines: Vec<_> = report.lines().collect();
    assert_eq!(lines[1], "  cycle: rank 0 -> 1 -> 2 -> 3 -> ... -> 9999 -> 0");
    assert_eq!(lines[2], "  ranks 0-9999: send to rank r+1, tag 7, on world, at main.rs:9");
    assert_eq!(lines.len(), 4);
}

#[test]
fn ranks_that_all_differ_are_cut_short() {
    let ranks: Vec<_> =
        (0..100).map(|rank| waiting(NeedKind::Receive, &format!("recv{rank}"), 0)).collect();
    assert!(report_of(&ranks).contains("not shown: ranks 24-99"));
}

#[test]
fn nothing_is_found_while_anything_could_happen() {
    let flow = Flow { sent: 32, received: 0 };
    let doubts: [&dyn Fn(u64) -> Snapshot; 5] = [
        &|_| Snapshot::default(),
        &|_| Snapshot { still: false, ..receiving(0) },
        &|_| Snapshot { open_ended: true, ..receiving(0) },
        &|_| Snapshot { traffic: flow, ..receiving(0) },
        &|inquiry| Snapshot { activity: inquiry, ..receiving(0) },
    ];
    for doubt in doubts {
        assert_eq!(findings(|inquiry| vec![receiving(1), doubt(inquiry)]), []);
    }
    assert_eq!(findings(|_| vec![finished(), finished()]), []);
}

#[test]
fn other_threads_make_it_probable_once() {
    let found = findings(|_| vec![receiving(1), Snapshot { other_threads: 2, ..receiving(0) }]);
    let [(10, Finding::Probable(report))] = &found[..] else { panic!("{found:?}") };
    assert!(report.starts_with("probable deadlock") && report.contains("2 threads outside rmpi"));
}

#[test]
fn a_timer_or_polling_makes_it_only_probable() {
    let timed = Snapshot { has_timer: Some(true), ..receiving(0) };
    let polling = Snapshot { parked: true, polling: Some(5), ..Snapshot::default() };
    for (rank, doubt) in [(timed, "a timer of rank 1"), (polling, "the polling of rank 1")] {
        for other in [receiving(1), finished()] {
            let found = findings(|_| vec![other.clone(), rank.clone()]);
            let [(10, Finding::Probable(report))] = &found[..] else { panic!("{found:?}") };
            assert!(report.contains(doubt), "{report}");
        }
    }
    let talking = |number| Snapshot { parked: true, polling: Some(number), ..Snapshot::default() };
    assert_eq!(findings(|number| vec![receiving(1), talking(number)]), []);
}

#[test]
fn the_time_for_which_a_job_was_suspended_is_no_standstill() {
    let ranks = |_| vec![receiving(1), Snapshot { other_threads: 2, ..receiving(0) }];
    let found = findings_at((0..10).chain(600..900), ranks);
    assert!(matches!(found[..], [(67, Finding::Probable(_))]), "{found:?}");
}

#[test]
fn waiting_for_a_finished_rank_is_hopeless_whatever_the_others_do() {
    let (waiter, computing) = (Snapshot { other_threads: 4, ..receiving(1) }, Snapshot::default());
    let report = report_of(&[waiter.clone(), finished(), computing.clone()]);
    assert!(report.starts_with("deadlock: rank 0 can never proceed"), "{report}");

    let has_sent = Snapshot { flows: vec![(0, Flow { sent: 32, received: 0 })], ..finished() };
    for hope in [has_sent, Snapshot { sealed: false, ..finished() }] {
        assert_eq!(findings(|_| vec![waiter.clone(), hope.clone(), computing.clone()]), []);
    }
}

#[test]
fn bytes_on_a_lost_link_are_not_waited_for() {
    let traffic = Flow { sent: 40, received: 0 };
    let loss = Some("rank 0 lost contact with rank 1".into());
    let waits_for_any = Snapshot { lifelines: Vec::new(), ..receiving(0) };
    let report = report_of(&[Snapshot { traffic, loss, ..finished() }, waits_for_any]);
    assert!(report.starts_with("rank 0 lost contact with rank 1, and all ranks wait"), "{report}");
}

#[test]
fn an_unanswered_inquiry_is_repeated() {
    let (mut detector, start) = (DeadlockDetector::new(1), Instant::now());
    detector.hear(0, Report::Parked { finished: false });
    let first = detector.poll(start + Duration::from_secs(1));
    assert!(matches!(first, Some(Finding::Ask(_))));
    assert_eq!(detector.poll(start + Duration::from_millis(1100)), None);
    assert_eq!(detector.poll(detector.deadline().unwrap()), first);
}
