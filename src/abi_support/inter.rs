//! A [`Collective`] between the two groups of an intercommunicator.

use super::stage::Stage;
use super::{Collective, Memory, Verb};
use crate::collective::inter;
use crate::p2p::round::Round;
use crate::{Error, Result};

pub(super) async fn run(round: Round<'_>, call: &Collective) -> Result<()> {
    let (root, no_input) = (call.root, Memory::EMPTY);
    let mut own = Stage::of(call.input.as_ref().unwrap_or(&no_input));
    let (mut all, places) = match &call.verb {
        Verb::Gatherv(blocks) | Verb::Scatterv(blocks) => Stage::of_blocks(blocks),
        Verb::Allgatherv(blocks) | Verb::Alltoallv(_, blocks) => Stage::of_blocks(blocks),
        _ => (Stage::of(&call.output), Vec::new()),
    };
    let place = |rank: usize| places[rank].clone();
    match &call.verb {
        Verb::Barrier => inter::barrier(round).await?,
        Verb::Broadcast if root == inter::Root::This => {
            return inter::broadcast(round, root, &mut all).await;
        }
        Verb::Broadcast => inter::broadcast(round, root, &mut all).await?,
        Verb::Gatherv(_) => inter::gather(round, root, &own, &mut all, &place).await?,
        Verb::Scatterv(_) => {
            inter::scatter(round, root, &|rank| &all[place(rank)], &mut own).await?;
            own.write_back();
            return Ok(());
        }
        Verb::Allgatherv(_) => inter::allgather(round, &own, &mut all, &place).await?,
        Verb::Alltoallv(Some(sent), _) => {
            let sent: Vec<_> = sent.iter().map(Stage::of).collect();
            inter::alltoall(round, &|rank| &sent[rank], &mut all, &place).await?
        }
        Verb::Reduce(operator) => {
            inter::reduce(round, root, &own, &mut all, operator.reducer()).await?
        }
        Verb::Allreduce(operator) => {
            inter::allreduce(round, &own, &mut all, operator.reducer()).await?
        }
        Verb::ReduceScatter(operator, _) => {
            inter::reduce_scatter(round, &own, &mut all, operator.reducer()).await?
        }
        _ => return Err(Error::Argument("this call does not take an intercommunicator".into())),
    }
    all.write_back();
    Ok(())
}
