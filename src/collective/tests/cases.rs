//! One call of each collective, checked on the calling rank against a serial answer.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::Result;
use crate::collective::algorithm::scan::Prefix;
use crate::collective::call::entry as collective;
use crate::collective::layout::{BlocksMut, Input, Places};
use crate::collective::select;
use crate::data::op::{Commutative, Elementwise, Reducer};
use crate::p2p::round::Round;

/// Twelve bytes, so that no piece or share is whole by luck.
type Value = [u32; 3];
pub(super) const VALUE_BYTES: usize = size_of::<Value>();
const UNWRITTEN: Value = [0xdead; 3];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Collective {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Sparse,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    pub(super) collective: Collective,
    pub(super) root: usize,
    /// Elements in the buffer or in each block; for unequal blocks, their scale.
    pub(super) count: usize,
    pub(super) in_place: bool,
    /// Whether a reduction uses [`scramble`] and expects the bracketing, or [`compose`] and rank
    /// order.
    pub(super) checks_bracketing: bool,
}

impl Case {
    pub(super) fn new(collective: Collective, count: usize) -> Self {
        Self { collective, root: 0, count, in_place: false, checks_bracketing: false }
    }

    /// Every collective with every root, at no length, one element, and several pieces.
    pub(super) fn all(ranks: usize) -> Vec<Self> {
        use Collective::*;
        let mut cases = vec![Self::new(Barrier, 0)];
        for count in [0, 1, 19] {
            for root in if count == 0 { ranks - 1..ranks } else { 0..ranks } {
                let (in_place, checks_bracketing) = ((root + count / 2) % 2 == 1, count > 1);
                let case =
                    |collective| Self { collective, root, count, in_place, checks_bracketing };
                cases.extend([Broadcast, Reduce, Gather, Gatherv, Scatter, Scatterv].map(case));
            }
            for (in_place, checks_bracketing) in [(false, count == 1), (true, count != 1)] {
                let case =
                    |collective| Self { collective, root: 0, count, in_place, checks_bracketing };
                cases.extend(
                    [Allreduce, ReduceScatter, Scan, Exscan, Allgather, Allgatherv].map(case),
                );
                cases.extend([Alltoall, Alltoallv].map(case));
            }
            cases.push(Self::new(Sparse, count));
        }
        cases
    }

    pub(super) async fn check(self, round: Round<'_>) -> Result<()> {
        use Collective::*;
        match self.collective {
            Barrier => collective::barrier(round).await,
            Broadcast => self.broadcast(round).await,
            Reduce | Allreduce | Scan | Exscan => self.reduce(round).await,
            ReduceScatter => self.reduce_scatter(round).await,
            Gather | Gatherv | Allgather | Allgatherv => self.gather(round).await,
            Scatter | Scatterv => self.scatter(round).await,
            Alltoall | Alltoallv => self.alltoall(round).await,
            Sparse => self.sparse(round).await,
        }
    }

    #[track_caller]
    fn expect<T: PartialEq + std::fmt::Debug + ?Sized>(
        self,
        round: Round<'_>,
        found: &T,
        expected: &T,
    ) -> Result<()> {
        assert_eq!(found, expected, "on rank {} of {} in {self:?}", round.rank(), round.size());
        Ok(())
    }

    /// The length of the block between two ranks, the same either way. Unequal ones include empty
    /// ones.
    fn length(self, one: usize, other: usize) -> usize {
        use Collective::*;
        match self.collective {
            Gatherv | Scatterv | Allgatherv | Alltoallv | Sparse | ReduceScatter => {
                (one + other + 1) % 3 * self.count
            }
            _ => self.count,
        }
    }

    fn block(self, from: usize, to: usize) -> Vec<Value> {
        (0..self.length(from, to)).map(|at| value(from, to, at)).collect()
    }

    /// A buffer with `block(member)` for each member, and their places in its bytes. Odd ranks hold
    /// unequal blocks backwards and with gaps.
    fn lay_out(
        self,
        round: Round<'_>,
        block: impl Fn(usize) -> Vec<Value>,
    ) -> (Vec<Value>, Vec<Range<usize>>) {
        use Collective::*;
        let is_strewn = matches!(self.collective, Gatherv | Scatterv | Allgatherv | Alltoallv)
            && round.rank() % 2 == 1;
        let (mut buffer, mut places) = (Vec::new(), vec![0..0; round.size()]);
        for at in 0..round.size() {
            let (member, start) =
                (if is_strewn { round.size() - 1 - at } else { at }, buffer.len());
            buffer.extend(block(member));
            places[member] = start * VALUE_BYTES..buffer.len() * VALUE_BYTES;
            buffer.extend(is_strewn.then_some(UNWRITTEN));
        }
        (buffer, places)
    }

    async fn broadcast(self, round: Round<'_>) -> Result<()> {
        let mut buffer = self.block(round.rank(), 0);
        collective::broadcast(round, self.root, cast_slice_mut(&mut buffer)).await?;
        self.expect(round, &buffer, &self.block(self.root, 0))
    }

    async fn gather(self, round: Round<'_>) -> Result<()> {
        let (rank, root) = (round.rank(), self.root);
        let receives = rank == root
            || matches!(self.collective, Collective::Allgather | Collective::Allgatherv);
        let (expected, places) =
            if receives { self.lay_out(round, |from| self.block(from, 0)) } else { <_>::default() };
        let (own, mut output) = (self.block(rank, 0), vec![UNWRITTEN; expected.len()]);
        let (mut input, bytes) = (Some(cast_slice(&own)), cast_slice_mut(&mut output));
        if let Some(own) = input.take_if(|_| self.in_place && receives) {
            bytes[places[rank].clone()].copy_from_slice(own);
        }
        let places = Places::Ranges(&places, 1);
        match self.collective {
            Collective::Gather => collective::gather(round, root, input, bytes).await?,
            Collective::Gatherv => {
                collective::gatherv(round, root, input, BlocksMut::Placed(bytes, places)).await?
            }
            Collective::Allgather => collective::allgather(round, input, bytes).await?,
            _ => collective::allgatherv(round, input, BlocksMut::Placed(bytes, places)).await?,
        }
        self.expect(round, &output, &expected)
    }

    async fn scatter(self, round: Round<'_>) -> Result<()> {
        let (rank, root) = (round.rank(), self.root);
        let (input, places) = if rank == root {
            self.lay_out(round, |to| self.block(root, to))
        } else {
            <_>::default()
        };
        let (input, expected) = (cast_slice::<_, u8>(&input), self.block(root, rank));
        let mut output = (rank != root || !self.in_place).then(|| vec![UNWRITTEN; expected.len()]);
        let bytes = output.as_deref_mut().map(cast_slice_mut);
        match self.collective {
            Collective::Scatter => collective::scatter(round, root, input, bytes).await?,
            _ => {
                collective::scatterv(
                    round,
                    root,
                    Input::Placed(input, Places::Ranges(&places, 1)),
                    bytes,
                )
                .await?
            }
        }
        output.map_or(Ok(()), |output| self.expect(round, &output, &expected))
    }

    async fn alltoall(self, round: Round<'_>) -> Result<()> {
        let rank = round.rank();
        let (input, places) = self.lay_out(round, |to| self.block(rank, to));
        // Ranks may mix the two forms.
        let in_place = self.in_place && rank % 3 != 2;
        let mut output = if in_place { input.clone() } else { vec![UNWRITTEN; input.len()] };
        let (input, bytes) = (cast_slice::<_, u8>(&input), cast_slice_mut(&mut output));
        let places = Places::Ranges(&places, 1);
        match self.collective {
            Collective::Alltoall => {
                collective::alltoall(round, (!in_place).then_some(input), bytes).await?
            }
            _ if in_place => {
                collective::alltoallv(round, Input::InPlace, BlocksMut::Placed(bytes, places))
                    .await?
            }
            _ => {
                collective::alltoallv(
                    round,
                    Input::Placed(input, places),
                    BlocksMut::Placed(bytes, places),
                )
                .await?
            }
        }
        self.expect(round, &output, &self.lay_out(round, |from| self.block(from, rank)).0)
    }

    /// Some ranks send nothing, some to themselves, and some twice to one rank.
    async fn sparse(self, round: Round<'_>) -> Result<()> {
        let mail = |from: usize| -> Vec<(usize, Vec<u8>)> {
            let message = |nth: usize| {
                ((from * 5 + nth / 2) % round.size(), cast_slice(&self.block(from, nth)).to_vec())
            };
            (0..(from + 1) % 4).map(message).collect()
        };
        let outgoing = mail(round.rank());
        let outgoing: Vec<_> = outgoing.iter().map(|(to, bytes)| (*to, bytes.as_slice())).collect();
        let arrived = collective::alltoall_sparse(round, &outgoing).await?;
        let mut expected = Vec::new();
        for from in 0..round.size() {
            expected.extend(
                mail(from)
                    .into_iter()
                    .filter(|(to, _)| *to == round.rank())
                    .map(|(_, bytes)| (from, bytes)),
            );
        }
        self.expect(round, &arrived, &expected)
    }

    fn reducer(self) -> Box<dyn Reducer + Send> {
        match self.collective {
            Collective::Scan | Collective::Exscan => Box::new(Elementwise::new(compose)),
            _ if self.checks_bracketing => Box::new(Elementwise::new(Commutative(scramble))),
            _ => Box::new(Elementwise::new(compose)),
        }
    }

    /// Element `at` of the first `ranks` ranks' buffers, combined on one rank.
    fn serial(self, round: Round<'_>, ranks: usize, at: usize) -> Value {
        let map = round.context().nodes();
        if !self.reducer().is_commutative() {
            (0..ranks)
                .map(|rank| value(rank, 0, at))
                .reduce(compose)
                .expect("some rank has a value")
        } else if select::uses_nodes() {
            let of_node = |node| {
                bracketed(
                    map.members(node).iter().map(|&rank| value(rank as usize, 0, at)).collect(),
                )
            };
            bracketed((0..map.count()).map(of_node).collect())
        } else {
            bracketed((0..ranks).map(|rank| value(rank, 0, at)).collect())
        }
    }

    async fn reduce(self, round: Round<'_>) -> Result<()> {
        let (rank, size, reducer) = (round.rank(), round.size(), self.reducer());
        let own = self.block(rank, 0);
        let before = if self.in_place { own.clone() } else { vec![UNWRITTEN; self.count] };
        let mut output = before.clone();
        let (input, bytes) =
            ((!self.in_place).then_some(cast_slice(&own)), cast_slice_mut(&mut output));
        let ranks = match self.collective {
            Collective::Reduce => {
                collective::reduce(round, self.root, input, bytes, &*reducer).await?;
                if rank == self.root { size } else { 0 }
            }
            Collective::Allreduce => {
                collective::allreduce(round, input, bytes, &*reducer).await.and(Ok(size))?
            }
            Collective::Scan => collective::scan(round, Prefix::Inclusive, input, bytes, &*reducer)
                .await
                .and(Ok(rank + 1))?,
            _ => collective::scan(round, Prefix::Exclusive, input, bytes, &*reducer)
                .await
                .and(Ok(rank))?,
        };
        let expected = if ranks == 0 {
            before
        } else {
            (0..self.count).map(|at| self.serial(round, ranks, at)).collect()
        };
        self.expect(round, &output, &expected)
    }

    async fn reduce_scatter(self, round: Round<'_>) -> Result<()> {
        let (rank, size) = (round.rank(), round.size());
        let mut starts = vec![0];
        for member in 0..size {
            starts.push(starts[member] + self.length(member, 0));
        }
        let input: Vec<_> = (0..starts[size]).map(|at| value(rank, 0, at)).collect();
        let mut output = vec![UNWRITTEN; self.length(rank, 0)];
        let (bytes, places) = (cast_slice_mut(&mut output), Places::Starts(&starts, VALUE_BYTES));
        collective::reduce_scatter(round, cast_slice(&input), places, bytes, &*self.reducer())
            .await?;
        self.expect(
            round,
            &output,
            &(starts[rank]..starts[rank + 1]).map(|at| self.serial(round, size, at)).collect(),
        )
    }
}

/// Its first word is odd, so that no product of them forgets a factor.
fn value(from: usize, to: usize, at: usize) -> Value {
    let [from, to, at] = [from, to, at].map(|number| number as u32);
    [2 * (from + at) + 3, (from + 1).wrapping_mul(0x9e37_79b9) ^ at, to << 16 | from]
}

/// Associative but not commutative: the first two words are a map `x → ax + b`.
fn compose([a, b, sum]: Value, [c, d, term]: Value) -> Value {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d), sum.wrapping_add(term)]
}

/// Neither associative nor commutative, so its result shows every bracket and side.
fn scramble(left: Value, right: Value) -> Value {
    std::array::from_fn(|at| {
        (left[at].rotate_left(7) ^ 0x5bd1)
            .wrapping_mul(0x85eb_ca6b)
            .wrapping_add(right[at].rotate_left(3))
    })
}

/// The bracketing as `pattern::bracket` words it.
fn bracketed(values: Vec<Value>) -> Value {
    let pairs = match values.len() {
        1 => return values[0],
        count if count.is_power_of_two() => count / 2,
        count => count - count.next_power_of_two() / 2,
    };
    let (paired, single) = values.split_at(2 * pairs);
    bracketed(
        paired
            .chunks(2)
            .map(|pair| scramble(pair[0], pair[1]))
            .chain(single.iter().copied())
            .collect(),
    )
}
