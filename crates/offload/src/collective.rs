//! Collectives on resident data.
//!
//! A short one is the host's, between two copies. A long one goes by messages from device to device.
//! An allreduce then scatters slices within each node, and those among the nodes. Each rank combines
//! its slice with one kernel, in the host's order, and the results are gathered back the same way.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use rmpi::offload_support::{
    self as core, Elementwise, Reducer, Steps, element_code, name_of_element,
};
use rmpi::op::{Max, Op};
use rmpi::{Comm, Error, Result};

use crate::backend::Passed;
use crate::builtin::share_out;
use crate::meter::Label;
use crate::queue::{Span, Turn};
use crate::view::{incoming, outgoing};
use crate::{KernelSource, Plain, Resident, Slice};

/// Below this, two copies around the host's collective are quicker than a message for each rank.
const ON_DEVICES_BYTES_MIN: usize = 1 << 20;

/// `combine.c`'s definitions for `T` and an operator, if it has any.
fn definitions<T: Plain>(operator: &str) -> Option<(&'static str, &'static str)> {
    let (element, is_float) = match &name_of_element(element_code::<T>())[..] {
        "i8" => ("signed char", false),
        "bytes" => ("unsigned char", false),
        "i16" => ("short", false),
        "u16" => ("unsigned short", false),
        "i32" => ("int", false),
        "u32" => ("unsigned int", false),
        "i64" => ("long", false),
        "u64" => ("unsigned long", false),
        "f32" => ("float", true),
        "f64" => ("double", true),
        _ => return None,
    };
    // As the host's: integers wrap, and an extreme keeps NaN.
    let combine = match operator {
        "Sum" if is_float => "left + right",
        "Product" if is_float => "left * right",
        "Sum" => "(unsigned long)left + (unsigned long)right",
        "Product" => "(unsigned long)left * (unsigned long)right",
        "Min" => "right < left || right != right ? right : left",
        "Max" => "right > left || right != right ? right : left",
        "LogicalAnd" => "left && right",
        "LogicalOr" => "left || right",
        "LogicalXor" => "!left != !right",
        "BitwiseAnd" => "left & right",
        "BitwiseOr" => "left | right",
        "BitwiseXor" => "left ^ right",
        _ => return None,
    };
    Some((element, combine))
}

/// Some ranks that share out a range of the elements.
struct Team {
    ranks: Vec<usize>,
    /// This rank's index among them.
    own: usize,
    range: Range<usize>,
}

impl Team {
    fn new(comm: &Comm, ranks: Vec<usize>, range: Range<usize>) -> Self {
        let own = ranks.iter().position(|&rank| rank == comm.rank()).expect("it is a member");
        Self { ranks, own, range }
    }

    fn slice(&self, member: usize) -> Range<usize> {
        let (each, more) =
            (self.range.len() / self.ranks.len(), self.range.len() % self.ranks.len());
        let start = |member: usize| self.range.start + member * each + member.min(more);
        start(member)..start(member + 1)
    }

    /// Each other member's index and rank, from the next on, so that not all begin with the same.
    fn others(&self) -> impl Iterator<Item = (usize, usize)> {
        let members = (1..self.ranks.len()).map(|step| (self.own + step) % self.ranks.len());
        members.map(|member| (member, self.ranks[member]))
    }
}

/// All ranks of a communicator make these calls, with their data on targets of any kind.
impl<T: Plain> Slice<T> {
    /// [`Comm::allreduce_in_place`], with the same bits. For long data a predefined operator on numbers
    /// runs on the devices.
    #[track_caller]
    pub fn allreduce_in_place(&mut self, comm: &Comm, op: impl Op<T>) -> Result<()> {
        let operator = core::name_of_operator(&op);
        let levels = self.is_long().then(|| core::reduction_levels(comm)).flatten();
        let (Some(definitions), Some([near, far])) = (definitions::<T>(operator), levels) else {
            return self.on_host(|values| comm.allreduce_in_place(values, op));
        };
        self.agree(comm, &format!("allreduce with {operator}"))?;
        let (label, reducer) = (Label::here("allreduce"), Elementwise::new(op));
        let near = Team::new(comm, near, 0..self.len());
        let far = Team::new(comm, far, near.slice(near.own));
        let teams = || [&near, &far].into_iter().filter(|team| team.ranks.len() > 1);
        core::collective::<T>(comm, |steps| {
            for team in teams() {
                let own = self.cut(team.slice(team.own))?;
                let scratch = self.device.scratch(team.ranks.len() * own.span.bytes)?;
                let parts = Resident::new(&self.device, Span::clone(&scratch));
                self.trade(
                    steps,
                    team,
                    |to| team.slice(to),
                    &parts,
                    |from| from * own.len()..(from + 1) * own.len(),
                )?;
                match self.device.is_rank() {
                    true => own.combine_on_host(&parts, team, &reducer, label)?,
                    false => own.combine(&parts, team, definitions, label)?,
                }
            }
            teams().rev().try_for_each(|team| self.gather(steps, team))
        })
    }

    /// [`Comm::broadcast`].
    #[track_caller]
    pub fn broadcast(&mut self, comm: &Comm, root: usize) -> Result<()> {
        if !self.is_long() || root >= comm.size() {
            return self.on_host(|values| comm.broadcast(root, values));
        }
        self.agree(comm, &format!("broadcast from {root}"))?;
        let team = Team::new(comm, (0..comm.size()).collect(), 0..self.len());
        // The root deals out slices, and then all trade them, so no rank sends much more than it gets.
        let dealt = |to: usize| if comm.rank() == root { team.slice(to) } else { 0..0 };
        let taken = |from: usize| if from == root { team.slice(team.own) } else { 0..0 };
        let passed = |to: usize| if to == root { 0..0 } else { team.slice(team.own) };
        let wanted = |from: usize| if comm.rank() == root { 0..0 } else { team.slice(from) };
        core::collective::<T>(comm, |steps| {
            self.trade(steps, &team, dealt, self, taken)?;
            self.trade(steps, &team, passed, self, wanted)
        })
    }

    /// [`Comm::allgather_in_place`]: each rank's own block is in its place already.
    #[track_caller]
    pub fn allgather_in_place(&mut self, comm: &Comm) -> Result<()> {
        if !self.is_long() || !self.len().is_multiple_of(comm.size()) {
            return self.on_host(|values| comm.allgather_in_place(values));
        }
        self.agree(comm, "allgather")?;
        let team = Team::new(comm, (0..comm.size()).collect(), 0..self.len());
        core::collective::<T>(comm, |steps| self.gather(steps, &team))
    }

    /// [`Comm::alltoall_in_place`].
    #[track_caller]
    pub fn alltoall_in_place(&mut self, comm: &Comm) -> Result<()> {
        if !self.is_long() || !self.len().is_multiple_of(comm.size()) {
            return self.on_host(|values| comm.alltoall_in_place(values));
        }
        self.agree(comm, "alltoall")?;
        let team = Team::new(comm, (0..comm.size()).collect(), 0..self.len());
        let scratch = self.device.scratch(self.span.bytes)?;
        self.device.copy(&self.span, &scratch, Label::here("alltoall"))?;
        let (input, slice) =
            (Resident::new(&self.device, Span::clone(&scratch)), |member| team.slice(member));
        core::collective::<T>(comm, |steps| input.trade(steps, &team, slice, self, slice))
    }

    fn is_long(&self) -> bool {
        self.span.bytes >= ON_DEVICES_BYTES_MIN
    }

    /// A rank with less data is in the host's collective, and only another of those can find that out.
    #[track_caller]
    fn agree(&self, comm: &Comm, call: &str) -> Result<()> {
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one((
            call,
            element_code::<T>(),
            self.len(),
        ));
        match comm.allreduce([digest, !digest], Max)? {
            [most, least] if most == !least => Ok(()),
            _ => Err(Error::Argument(format!(
                "ranks disagree on a collective call on devices: rank {} is in {call}, on {} elements of {}",
                comm.rank(),
                self.len(),
                name_of_element(element_code::<T>())
            ))),
        }
    }

    /// Sends each other member a range of this, and receives from each a range of `into`.
    fn trade(
        &self,
        steps: &Steps<'_>,
        team: &Team,
        sent: impl Fn(usize) -> Range<usize>,
        into: &Self,
        received: impl Fn(usize) -> Range<usize>,
    ) -> Result<()> {
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        for (member, rank) in team.others() {
            let (out, back) = (self.cut(sent(member))?, into.cut(received(member))?);
            sends.extend((!out.is_empty()).then(|| (rank, outgoing::<T>(out.selection()))));
            receives.extend((!back.is_empty()).then(|| (rank, incoming::<T>(back.selection()))));
        }
        steps.exchange(sends, receives)
    }

    fn gather(&self, steps: &Steps<'_>, team: &Team) -> Result<()> {
        self.trade(steps, team, |_| team.slice(team.own), self, |from| team.slice(from))
    }

    /// Replaces this rank's slice with the reduction of all members', which lie end to end in `parts`.
    fn combine(
        &self,
        parts: &Self,
        team: &Team,
        (element, combine): (&str, &str),
        label: Label<'_>,
    ) -> Result<()> {
        let device = &self.device;
        let source = || {
            KernelSource::new(include_str!("kernels/combine.c"))
                .define("ELEMENT", element)
                .define("COMBINE", combine)
        };
        let kernel =
            device.builtins.kernel(device, ("combine", &[element, combine].concat()), source)?;
        let order = core::reduction_order(team.ranks.len());
        let table = device.scratch(size_of_val(&order[..]))?;
        let mut stage = device.stage(table.bytes)?;
        stage.bytes()?.copy_from_slice(bytemuck::cast_slice(&order));
        stage.upload(&table, label)?;

        let (extent, span) = share_out(device, self.len(), size_of::<T>());
        let (values, code) = (Span::all_of(self.span.block.clone()), element_code::<T>());
        let numbers = [order.len(), team.own, self.span.offset / size_of::<T>(), self.len(), span];
        let pointers =
            [values.passed(code, true), parts.span.passed(code, true), table.passed(code, false)];
        let arguments =
            Vec::from_iter(pointers.into_iter().chain(numbers.map(|it| Passed::value(it as i64))));
        let blocks = [&*values.block, &*parts.span.block, &*table.block];
        // SAFETY: these are the kernel's parameters, `parts` has a slice for each member that the order
        // names, and `values` has this one.
        unsafe { device.launch((&*kernel, extent), (&arguments, &blocks), Turn::Following, label) }
            .map(drop)
    }

    /// The same for a rank, which has no such kernel.
    fn combine_on_host(
        &self,
        parts: &Self,
        team: &Team,
        reducer: &dyn Reducer,
        label: Label<'_>,
    ) -> Result<()> {
        let (mut all, bytes) = (vec![0; parts.span.bytes], self.span.bytes);
        let slice = |member: u32| member as usize * bytes..(member as usize + 1) * bytes;
        self.device.download(&parts.span, &mut all, label)?;
        self.device.download(&self.span, &mut all[slice(team.own as u32)], label)?;
        for [left, right] in core::reduction_order(team.ranks.len()) {
            let [left, right] =
                all.get_disjoint_mut([slice(left), slice(right)]).expect("they are two members'");
            reducer.append(left, right);
        }
        self.device.upload(&all[..bytes], &self.span, label)
    }
}
