//! A collective call as a value, which can be run, started, and started again.

use std::sync::Arc;

use super::stage::Stage;
use super::{Label, Memory, Operator, Ticket, inter};
use crate::collective::{self, Prefix};
use crate::context::Series;
use crate::data::op::NO_OPERATOR;
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Result, Root};

/// One buffer for each rank.
pub type Blocks = Vec<Memory>;

/// Messages straight to and from given ranks, in the order in which they match.
pub struct Exchange {
    /// To whom, and what.
    pub sends: Vec<(usize, Memory)>,
    /// From whom, and where.
    pub receives: Vec<(usize, Memory)>,
}

/// Which collective, with the arguments that only it has.
pub enum Verb {
    /// It has no buffers.
    Barrier,
    /// Of the output.
    Broadcast,
    /// From the input to the output.
    Gather,
    /// From the input to these blocks.
    Gatherv(Blocks),
    /// From the output, which holds all blocks, to the input. The root may have no input.
    Scatter,
    /// From these blocks to the input. The root may have no input.
    Scatterv(Blocks),
    /// From the input to the output.
    Allgather,
    /// From the input to these blocks.
    Allgatherv(Blocks),
    /// From the input to the output.
    Alltoall,
    /// From the first blocks, unless in place, to the second.
    Alltoallv(Option<Blocks>, Blocks),
    /// From the input to the output.
    Reduce(Operator),
    /// From the input to the output.
    Allreduce(Operator),
    /// With where each rank's block starts in the packed input, and where the last ends.
    ReduceScatter(Operator, Vec<usize>),
    /// From the input to the output.
    Scan(Operator),
    /// Rank 0 needs no output.
    Exscan(Operator),
    /// It has no other buffers.
    NeighborAllgather(Exchange),
    /// It has no other buffers.
    NeighborAlltoall(Exchange),
}

/// A collective call whose arguments have been checked against each other.
pub struct Collective {
    /// Which one.
    pub verb: Verb,
    /// `Remote` on an ordinary communicator, and `Remote(0)` if the call has none.
    pub root: Root,
    /// `None` is `MPI_IN_PLACE`.
    pub input: Option<Memory>,
    /// Empty where it has no meaning.
    pub output: Memory,
}

impl Verb {
    #[inline(always)]
    fn kind_and_operator(&self) -> (Kind, u8) {
        match self {
            Self::Barrier => (Kind::Barrier, NO_OPERATOR),
            Self::Broadcast => (Kind::Broadcast, NO_OPERATOR),
            Self::Gather => (Kind::Gather, NO_OPERATOR),
            Self::Gatherv(_) => (Kind::GathervInto, NO_OPERATOR),
            Self::Scatter => (Kind::ScatterInto, NO_OPERATOR),
            Self::Scatterv(_) => (Kind::ScattervInto, NO_OPERATOR),
            Self::Allgather => (Kind::Allgather, NO_OPERATOR),
            Self::Allgatherv(_) => (Kind::AllgathervInto, NO_OPERATOR),
            Self::Alltoall => (Kind::Alltoall, NO_OPERATOR),
            Self::Alltoallv(..) => (Kind::AlltoallvInto, NO_OPERATOR),
            Self::Reduce(operator) => (Kind::Reduce, operator.code),
            Self::Allreduce(operator) => (Kind::Allreduce, operator.code),
            Self::ReduceScatter(operator, _) => (Kind::ReduceScatterv, operator.code),
            Self::Scan(operator) => (Kind::Scan, operator.code),
            Self::Exscan(operator) => (Kind::Exscan, operator.code),
            Self::NeighborAllgather(_) => (Kind::NeighborAllgather, NO_OPERATOR),
            Self::NeighborAlltoall(_) => (Kind::NeighborAlltoall, NO_OPERATOR),
        }
    }
}

/// The label that all of `buffers` have, if any. Empty ones say nothing.
#[inline(always)]
fn common_label<'m>(buffers: impl Iterator<Item = &'m Memory>) -> Label {
    let mut labels = buffers.filter(|memory| memory.bytes() > 0).map(Memory::label);
    labels.next().filter(|&first| labels.all(|label| label == first)).unwrap_or(Label::BYTES)
}

impl Collective {
    /// Runs it to its end.
    #[track_caller]
    pub fn run(&self, comm: &Comm) -> Result<()> {
        crate::collective::blocking(&comm.context, self.signature(comm), async |round| {
            self.steps(round).await
        })
    }

    /// Has the engine run it.
    #[track_caller]
    pub fn start(self: Arc<Self>, comm: &Comm) -> Result<Ticket> {
        let signature = self.signature(comm);
        let steps =
            |call: crate::collective::Started| async move { self.steps(call.round()).await };
        // `--check` holds a program to the standard's one order.
        let series = if comm.context.is_checked() { Series::Main } else { Series::Apart };
        Ok(Ticket(
            crate::collective::nonblocking(&comm.context, series, signature, steps)?
                .into_operation(),
        ))
    }

    #[inline(always)]
    fn signature(&self, comm: &Comm) -> Signature {
        let (kind, operator) = self.verb.kind_and_operator();
        let label = match &self.verb {
            Verb::Gatherv(_) | Verb::Scatterv(_) | Verb::Allgatherv(_) => self.label_of_blocks(),
            Verb::Alltoallv(..) | Verb::NeighborAllgather(_) | Verb::NeighborAlltoall(_) => {
                self.label_of_blocks()
            }
            _ => common_label(
                [self.input.as_ref().unwrap_or(&self.output), &self.output].into_iter(),
            ),
        };
        let root = match self.root {
            Root::Remote(rank) => rank,
            Root::This | Root::Local => comm.rank(),
        };
        Signature { kind, root: root as u32, operator, element: label.0 }
    }

    fn label_of_blocks(&self) -> Label {
        match &self.verb {
            Verb::Gatherv(blocks) | Verb::Scatterv(blocks) | Verb::Allgatherv(blocks) => {
                common_label(blocks.iter().chain(&self.input))
            }
            Verb::Alltoallv(sent, received) => common_label(sent.iter().flatten().chain(received)),
            Verb::NeighborAllgather(exchange) | Verb::NeighborAlltoall(exchange) => common_label(
                exchange.sends.iter().chain(&exchange.receives).map(|(_, memory)| memory),
            ),
            _ => Label::BYTES,
        }
    }

    async fn steps(&self, round: Round<'_>) -> Result<()> {
        let (Root::Remote(root), false) = (self.root, round.context().is_inter()) else {
            return Box::pin(inter::run(round, self)).await;
        };
        let mut own =
            self.input.as_ref().map(|input| Stage::apart_from(input, self.written(round.rank())));
        let mut output = Stage::of(&self.output);
        let input = own.as_deref();
        match &self.verb {
            Verb::Barrier => collective::barrier(round).await?,
            Verb::Broadcast => {
                collective::broadcast(round, root, &mut output).await?;
                if round.rank() == root {
                    return Ok(());
                }
            }
            Verb::Gather => collective::gather(round, root, input, &mut output).await?,
            Verb::Scatter => {
                collective::scatter(round, root, &output, own.as_deref_mut()).await?;
                own.inspect(Stage::write_back);
                return Ok(());
            }
            Verb::Allgather => collective::allgather(round, input, &mut output).await?,
            Verb::Alltoall => collective::alltoall(round, input, &mut output).await?,
            Verb::Reduce(operator) => {
                collective::reduce(round, root, input, &mut output, operator.reducer()).await?
            }
            Verb::Allreduce(operator) => {
                collective::allreduce(round, input, &mut output, operator.reducer()).await?
            }
            _ => Box::pin(self.rarer_steps(round, root, own, &mut output)).await?,
        }
        output.write_back();
        Ok(())
    }

    /// The buffer that the input of a careless program may lie in.
    #[inline(always)]
    fn written(&self, rank: usize) -> &Memory {
        match &self.verb {
            Verb::Gatherv(blocks) | Verb::Scatterv(blocks) | Verb::Allgatherv(blocks) => {
                blocks.get(rank).unwrap_or(&self.output)
            }
            _ => &self.output,
        }
    }

    /// Apart, so that the common verbs' future stays small.
    async fn rarer_steps(
        &self,
        round: Round<'_>,
        root: usize,
        mut own: Option<Stage<'_>>,
        output: &mut [u8],
    ) -> Result<()> {
        let input = own.as_deref();
        match &self.verb {
            Verb::Gatherv(blocks) => {
                let (mut all, places) = Stage::of_blocks(blocks);
                collective::gatherv(round, root, input, &mut all, &|rank| places[rank].clone())
                    .await?;
                all.write_back();
            }
            Verb::Scatterv(blocks) => {
                let (all, places) = Stage::of_blocks(blocks);
                let block_for = |rank: usize| &all[places[rank].clone()];
                collective::scatterv(round, root, &block_for, own.as_deref_mut()).await?;
                own.inspect(Stage::write_back);
            }
            Verb::Allgatherv(blocks) => {
                let (mut all, places) = Stage::of_blocks(blocks);
                collective::allgatherv(round, input, &mut all, &|rank| places[rank].clone())
                    .await?;
                all.write_back();
            }
            Verb::Alltoallv(sent, received) => {
                let (mut all, places) = Stage::of_blocks(received);
                let place = |rank: usize| places[rank].clone();
                if let Some(sent) = sent {
                    let sent: Vec<_> = sent.iter().map(Stage::of).collect();
                    collective::alltoallv(round, &|rank| &sent[rank], &mut all, &place).await?;
                } else {
                    collective::alltoallv_in_place(round, &mut all, &place).await?;
                }
                all.write_back();
            }
            Verb::ReduceScatter(operator, starts) => {
                let operand = if input.is_none() { output.to_vec() } else { Vec::new() };
                let result = &mut output[..starts[round.rank() + 1] - starts[round.rank()]];
                let (input, reducer) = (input.unwrap_or(&operand), operator.reducer());
                collective::reduce_scatter(round, input, &|rank| starts[rank], result, reducer)
                    .await?;
            }
            Verb::Scan(operator) => {
                collective::scan(round, Prefix::Inclusive, input, output, operator.reducer())
                    .await?
            }
            Verb::Exscan(operator) => {
                let (input, output) = match &mut own {
                    // It is not written there.
                    Some(own) if round.rank() == 0 => (None, &mut **own),
                    own => (own.as_deref(), output),
                };
                collective::scan(round, Prefix::Exclusive, input, output, operator.reducer())
                    .await?
            }
            Verb::NeighborAllgather(exchange) | Verb::NeighborAlltoall(exchange) => {
                exchange.run(round).await?
            }
            _ => unreachable!("`steps` has the other verbs"),
        }
        Ok(())
    }
}

impl Exchange {
    async fn run(&self, round: Round<'_>) -> Result<()> {
        let sent: Vec<_> = self.sends.iter().map(|(to, data)| (*to, Stage::of(data))).collect();
        let mut received: Vec<_> =
            self.receives.iter().map(|(from, data)| (*from, Stage::of(data))).collect();
        let mut posted = Vec::with_capacity(sent.len() + received.len());
        for (from, stage) in &mut received {
            posted.push(round.post_recv(*from, stage)?);
        }
        for (to, stage) in &sent {
            posted.push(round.post_send(*to, stage)?);
        }
        for transfer in posted {
            transfer.await?;
        }
        received.iter().for_each(|(_, stage)| stage.write_back());
        Ok(())
    }
}
