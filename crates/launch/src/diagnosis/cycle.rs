//! Finds ranks that wait for each other in a circle.

use super::Snapshot;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    OnPath,
    Cleared,
}

/// Each rank waits for the next, and the last for the first, which is the lowest. Empty if there is
/// no such circle.
pub(super) fn find(ranks: &[Option<&Snapshot>]) -> Vec<usize> {
    let awaited_by = |rank: usize| {
        let parked = ranks[rank].filter(|snapshot| snapshot.still && !snapshot.finished);
        let needs = parked.into_iter().flat_map(Snapshot::needs);
        needs.flat_map(|need| need.ranks.iter().copied()).filter(|&other| other < ranks.len())
    };
    let mut marks = vec![Mark::Unseen; ranks.len()];
    for start in 0..ranks.len() {
        if marks[start] != Mark::Unseen {
            continue;
        }
        marks[start] = Mark::OnPath;
        let mut path = vec![(start, awaited_by(start))];
        while let Some((rank, awaited)) = path.last_mut() {
            match awaited.next() {
                None => {
                    marks[*rank] = Mark::Cleared;
                    path.pop();
                }
                Some(next) if marks[next] == Mark::OnPath => {
                    let path = path.iter().map(|(rank, _)| *rank);
                    let mut cycle: Vec<usize> = path.skip_while(|&rank| rank != next).collect();
                    let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at]).unwrap_or(0);
                    cycle.rotate_left(lowest);
                    return cycle;
                }
                Some(next) if marks[next] == Mark::Unseen => {
                    marks[next] = Mark::OnPath;
                    path.push((next, awaited_by(next)));
                }
                Some(_) => {}
            }
        }
    }
    Vec::new()
}
