//! Chooses a grid's shape.

use crate::{Error, Result};

/// Fills each 0 in `dims` so that the grid has `ranks` points and is as near to a cube as can be.
/// The lengths that it chooses come in descending order.
///
/// ```
/// assert_eq!(rmpi::dims_create(12, [0, 0])?, [4, 3]);
/// assert_eq!(rmpi::dims_create(12, [0, 3, 0])?, [2, 3, 2]);
/// assert_eq!(rmpi::dims_create(5040, [0; 3])?, [21, 16, 15]);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[track_caller]
pub fn dims_create<const D: usize>(ranks: usize, mut dims: [usize; D]) -> Result<[usize; D]> {
    fill_dims(ranks, &mut dims)?;
    Ok(dims)
}

/// [`dims_create`] for any number of axes.
#[track_caller]
pub(crate) fn fill_dims(ranks: usize, dims: &mut [usize]) -> Result<()> {
    let open_axes = dims.iter().filter(|&&length| length == 0).count();
    let given =
        dims.iter().try_fold(1_usize, |product, &length| product.checked_mul(length.max(1)));
    let rest = match given {
        Some(given) if given == ranks || (open_axes > 0 && ranks.is_multiple_of(given)) => {
            ranks / given
        }
        _ => 0,
    };
    if rest == 0 || u32::try_from(ranks).is_err() {
        return Err(Error::argument(format!("{ranks} ranks cannot form a grid of {dims:?}")));
    }
    let mut divisors: Vec<usize> = (1..=rest.isqrt())
        .filter(|&low| rest.is_multiple_of(low))
        .flat_map(|low| [low, rest / low])
        .collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut best = Vec::new();
    search(rest, open_axes, &divisors, &mut Vec::new(), &mut best);
    for (length, chosen) in dims.iter_mut().filter(|length| **length == 0).zip(best) {
        *length = chosen;
    }
    Ok(())
}

/// Tries every way to extend `chosen` by `axes` descending lengths whose product is `rest`. The best
/// has the least gap between its longest and shortest, then the least sum, and then the longest
/// shortest.
fn search(
    rest: usize,
    axes: usize,
    divisors: &[usize],
    chosen: &mut Vec<usize>,
    best: &mut Vec<usize>,
) {
    if rest == 1 {
        let lengths = [chosen, &vec![1; axes][..]].concat();
        let cost = |lengths: &[usize]| {
            (
                lengths.first().zip(lengths.last()).map(|(long, short)| long - short),
                lengths.iter().sum::<usize>(),
                std::cmp::Reverse(lengths.last().copied()),
            )
        };
        if best.is_empty() || cost(&lengths) < cost(best) {
            *best = lengths;
        }
        return;
    }
    for (at, &length) in divisors.iter().enumerate() {
        if rest.is_multiple_of(length) && length.saturating_pow(axes as u32) >= rest {
            chosen.push(length);
            search(rest / length, axes - 1, &divisors[..=at], chosen, best);
            chosen.pop();
        }
    }
}
