//! PageRank on a graph whose pages the ranks share. A ghost plan brings each rank the scores of the
//! pages that link to its own.
//!
//!     rmpirun -n 8 --example pagerank

use std::process::ExitCode;

use rmpi::op::{Located, MaxLoc, Sum};
use rmpi::{Comm, Partition, Result};

const PAGES: usize = 20_000;
const DAMPING: f64 = 0.85;

/// The pages that link to `page`. The first keeps every page from being a dead end.
fn linking_to(page: usize) -> impl Iterator<Item = usize> {
    let others =
        (1..=page * 7919 % 11).map(move |link| (page * link * 31 + link * link * 977) % PAGES);
    others.chain([(page + 1) % PAGES])
}

/// The best page, with its score.
fn pagerank(world: &Comm) -> Result<Located<f64>> {
    let partition = Partition::even(0..PAGES, world.size())?;
    let own = partition.range(world.rank());
    let mut ghosts = world.ghosts::<f64>(&partition, own.clone().flat_map(linking_to))?;

    // Each link as local indices, to and from. Those from this rank's own pages need no ghost.
    let local = |page| ghosts.local_index(page).expect("the plan has it");
    let links = own.clone().flat_map(|to| linking_to(to).map(move |from| (local(to), local(from))));
    let (inner, outer): (Vec<_>, Vec<_>) = links.partition(|&(_, from)| from < own.len());

    // A page's owner learns how many links leave it.
    let mut degrees = vec![0.0; ghosts.local_len()];
    inner.iter().chain(&outer).for_each(|&(_, from)| degrees[from] += 1.0);
    ghosts.accumulate(&mut degrees, Sum)?;

    let (mut scores, mut shares) = (vec![1.0 / PAGES as f64; own.len()], degrees.clone());
    loop {
        (0..own.len()).for_each(|page| shares[page] = DAMPING * scores[page] / degrees[page]);
        let mut next = vec![(1.0 - DAMPING) / PAGES as f64; own.len()];
        let flight = ghosts.start(&shares)?;
        inner.iter().for_each(|&(to, from)| next[to] += shares[from]);
        flight.finish(&mut shares)?;
        outer.iter().for_each(|&(to, from)| next[to] += shares[from]);

        let change: f64 = next.iter().zip(&scores).map(|(new, old)| (new - old).abs()).sum();
        scores = next;
        if world.allreduce(change, Sum)? < 1e-12 {
            break;
        }
    }
    assert!((world.exact_sum::<f64>(&scores)? - 1.0).abs() < 1e-9, "the scores do not add up to 1");
    let best = scores.iter().zip(own).max_by(|one, other| one.0.total_cmp(other.0));
    world.allreduce(
        best.map_or(Located::new(0.0, 0), |(&score, page)| Located::new(score, page)),
        MaxLoc,
    )
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let best = pagerank(&world)?;
        if world.rank() == 0 {
            let alone = pagerank(&world.self_comm())?;
            assert!(alone.index() == best.index() && (alone.value() - best.value()).abs() < 1e-12);
            println!(
                "page {} of {PAGES} comes first, with {:.3e}, as on one rank",
                best.index(),
                best.value()
            );
        }
        Ok(())
    })
}
