//! Groups.

use rmpi::Comparison;

use crate::prelude::*;

pub(super) fn comparison_code(comparison: Comparison) -> i32 {
    match comparison {
        Comparison::Identical => IDENT,
        Comparison::Congruent => CONGRUENT,
        Comparison::Similar => SIMILAR,
        Comparison::Unequal => UNEQUAL,
    }
}

fn rank_code(rank: Option<usize>) -> i32 {
    rank.map_or(UNDEFINED, |rank| rank as i32)
}

fn as_rank_error(error: rmpi::Error) -> Error {
    Error::from(error).classed(ERR_RANK)
}

fn index_of(rank: i64) -> Result<usize> {
    usize::try_from(rank).map_err(|_| error!(ERR_RANK, "rank {rank} is negative"))
}

fn listed(n: i32, ranks: Array<i32>) -> Result<Vec<usize>> {
    ranks.slice(length(n)?)?.iter().map(|&rank| index_of(rank.into())).collect()
}

fn ranged(group: Group, n: i32, ranges: Ranges) -> Result<Vec<usize>> {
    let (size, mut ranks) = (group.get()?.core()?.size(), Vec::new());
    for range in ranges.slice(length(n)?)? {
        let [first, last, stride] = range.map(i64::from);
        if stride == 0 || (last - first).signum() == -stride.signum() {
            return fail!(ERR_ARG, "steps of {stride} do not lead from {first} to {last}");
        }
        // One more than the group has is enough for the error.
        for step in (0..=(last - first) / stride).take(size + 1) {
            ranks.push(index_of(first + step * stride)?);
        }
    }
    Ok(ranks)
}

fn pick(group: Group, ranks: Vec<usize>, are_kept: bool, newgroup: Out<Group>) -> Result<()> {
    let (members, core) = (group.get()?, group.get()?.core()?);
    let picked = if are_kept { core.include(ranks) } else { core.exclude(ranks) };
    newgroup.set(Members::handle_of(picked.map_err(as_rank_error)?, members.session.clone()))
}

fn combine(
    groups: [Group; 2],
    how: fn(&rmpi::Group, &rmpi::Group) -> rmpi::Group,
    newgroup: Out<Group>,
) -> Result<()> {
    let (first, second) = (groups[0].get()?, groups[1].get()?);
    let session = first.session.clone().or_else(|| second.session.clone());
    newgroup.set(Members::handle_of(how(&first.core()?, &second.core()?), session))
}

pub fn group_size(group: Group, size: Out<i32>) -> Result<()> {
    size.set(group.get()?.core()?.size() as i32)
}

pub fn group_rank(group: Group, rank: Out<i32>) -> Result<()> {
    rank.set(rank_code(group.get()?.core()?.rank()))
}

pub fn group_translate_ranks(
    group1: Group,
    n: i32,
    ranks1: Array<i32>,
    group2: Group,
    ranks2: ArrayMut<i32>,
) -> Result<()> {
    let (from, to) = (group1.get()?.core()?, group2.get()?.core()?);
    let translate = |&rank: &i32| match rank {
        PROC_NULL => Ok(PROC_NULL),
        _ => from.translate(index_of(rank.into())?, &to).map(rank_code).map_err(as_rank_error),
    };
    ranks2.fill(ranks1.slice(length(n)?)?.iter().map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn group_compare(group1: Group, group2: Group, result: Out<i32>) -> Result<()> {
    result.set(comparison_code(group1.get()?.core()?.compare(&group2.get()?.core()?)))
}

pub fn group_union(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    combine([group1, group2], rmpi::Group::union, newgroup)
}

pub fn group_intersection(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    combine([group1, group2], rmpi::Group::intersection, newgroup)
}

pub fn group_difference(group1: Group, group2: Group, newgroup: Out<Group>) -> Result<()> {
    combine([group1, group2], rmpi::Group::difference, newgroup)
}

pub fn group_incl(group: Group, n: i32, ranks: Array<i32>, newgroup: Out<Group>) -> Result<()> {
    pick(group, listed(n, ranks)?, true, newgroup)
}

pub fn group_excl(group: Group, n: i32, ranks: Array<i32>, newgroup: Out<Group>) -> Result<()> {
    pick(group, listed(n, ranks)?, false, newgroup)
}

pub fn group_range_incl(group: Group, n: i32, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    pick(group, ranged(group, n, ranges)?, true, newgroup)
}

pub fn group_range_excl(group: Group, n: i32, ranges: Ranges, newgroup: Out<Group>) -> Result<()> {
    pick(group, ranged(group, n, ranges)?, false, newgroup)
}

/// It takes `MPI_GROUP_EMPTY`, since any constructor may give that.
pub fn group_free(group: InOut<Group>) -> Result<()> {
    group.take().map(drop)
}
