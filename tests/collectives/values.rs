//! Every collective as a value: in each form, on contiguous and on strided memory.

use std::ops::Range;

use rmpi::call::*;
use rmpi::op::Sum;
use rmpi::{Buffer, BufferMut, Comm, Result, Root, View, ViewMut};

use crate::{LAYOUTS, block, job, joined};

/// What a gap holds, and what an output holds beforehand.
const UNTOUCHED: u32 = 0xdead;

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Blocking,
    Scoped,
    Planned,
}

pub const FORMS: [Form; 3] = [Form::Blocking, Form::Scoped, Form::Planned];

impl Form {
    pub fn make(self, comm: &Comm, call: impl Call + Send) -> Result<()> {
        match self {
            Self::Blocking => comm.call(call).map(drop),
            Self::Scoped => comm.scope(|scope| scope.start(call).map(drop)),
            Self::Planned => comm.plan(call)?.run(),
        }
    }
}

/// Values that lie `step` apart.
struct Spread {
    memory: Vec<u32>,
    step: usize,
}

impl Spread {
    fn view(&self) -> View<'_, u32> {
        View::of(self.memory.iter().step_by(self.step))
    }

    fn view_mut(&mut self) -> ViewMut<'_, u32> {
        ViewMut::of(self.memory.iter_mut().step_by(self.step))
    }

    #[track_caller]
    fn assert_holds(&self, values: &[u32]) {
        assert!(
            self.memory == spread(values, self.step).memory,
            "{:?}",
            &self.memory[..self.memory.len().min(20)]
        );
    }
}

fn spread(values: &[u32], step: usize) -> Spread {
    let with_gap = |&value| [value].into_iter().chain(std::iter::repeat_n(UNTOUCHED, step - 1));
    Spread { memory: values.iter().flat_map(with_gap).collect(), step }
}

struct Trial<'a> {
    world: &'a Comm,
    form: Form,
    /// Ranks differ in it, since only the elements must agree.
    step: usize,
    count: usize,
}

impl Trial<'_> {
    fn holding(&self, values: &[u32]) -> Spread {
        spread(values, self.step)
    }

    fn room(&self, count: usize) -> Spread {
        self.holding(&vec![UNTOUCHED; count])
    }

    fn make(&self, call: impl Call + Send) -> Result<()> {
        self.form.make(self.world, call)
    }
}

fn trials(work: fn(&Trial<'_>) -> Result<()>) {
    for nodes in LAYOUTS {
        job(nodes, move |world| {
            for (form, count) in
                FORMS.into_iter().flat_map(|form| [0, 3, 5000].map(|count| (form, count)))
            {
                for step in [1, 2, 1 + world.rank() % 2] {
                    work(&Trial { world: &world, form, step, count })?;
                }
            }
            Ok(())
        });
    }
}

/// The sum of what `ranks` have for `to`.
fn sum(ranks: Range<usize>, to: usize, count: usize) -> Vec<u32> {
    let add =
        |sum: Vec<u32>, from| sum.iter().zip(block(from, to, count)).map(|(a, b)| a + b).collect();
    ranks.fold(vec![0; count], add)
}

#[test]
fn broadcasts_reductions_and_scans() {
    trials(|t| {
        let (rank, size, count) = (t.world.rank(), t.world.size(), t.count);
        let (root, own, blank) = (size / 2, block(rank, 0, count), vec![UNTOUCHED; count]);
        let input = t.holding(&own);
        t.make(Barrier::new())?;
        let mut values = t.holding(&own);
        t.make(Broadcast::new(root, values.view_mut()))?;
        values.assert_holds(&block(root, 0, count));

        macro_rules! both_forms {
            ($kind:ident($($root:expr)?), $expected:expr) => {
                let (mut output, mut values, expected) = (t.room(count), t.holding(&own), $expected);
                t.make($kind::new($($root,)? input.view(), output.view_mut(), Sum))?;
                t.make($kind::in_place($($root,)? values.view_mut(), Sum))?;
                output.assert_holds(expected.as_ref().unwrap_or(&blank));
                values.assert_holds(expected.as_ref().unwrap_or(&own));
            };
        }
        both_forms!(Allreduce(), Some(sum(0..size, 0, count)));
        both_forms!(Reduce(root), (rank == root).then(|| sum(0..size, 0, count)));
        both_forms!(Scan(), Some(sum(0..rank + 1, 0, count)));
        both_forms!(Exscan(), (rank > 0).then(|| sum(0..rank, 0, count)));
        Ok(())
    });
}

#[test]
fn equal_blocks() {
    trials(|t| {
        let (world, count) = (t.world, t.count);
        let (rank, size) = (world.rank(), world.size());
        let (root, own, all) =
            (size / 2, block(rank, 0, count), joined(world, |from| block(from, 0, count)));
        let (for_each, from_each) = (
            joined(world, |to| block(rank, to, count)),
            joined(world, |from| block(from, rank, count)),
        );
        let own_in_place =
            joined(world, |at| if at == rank { own.clone() } else { vec![UNTOUCHED; count] });

        let mut output = t.room(size * count);
        t.make(Gather::new(root, t.holding(&own).view(), output.view_mut()))?;
        output.assert_holds(&if rank == root {
            all.clone()
        } else {
            vec![UNTOUCHED; size * count]
        });
        let mut values = t.holding(if rank == root { &own_in_place } else { &own });
        t.make(Gather::in_place(root, values.view_mut()))?;
        values.assert_holds(if rank == root { &all } else { &own });

        let mut output = t.room(count);
        t.make(Scatter::new(root, t.holding(&all).view(), output.view_mut()))?;
        output.assert_holds(&own);
        let mut values = if rank == root { t.holding(&all) } else { t.room(count) };
        t.make(Scatter::in_place(root, values.view_mut()))?;
        values.assert_holds(if rank == root { &all } else { &own });

        let (mut output, mut values) = (t.room(size * count), t.holding(&own_in_place));
        t.make(Allgather::new(t.holding(&own).view(), output.view_mut()))?;
        t.make(Allgather::in_place(values.view_mut()))?;
        [output, values].iter().for_each(|it| it.assert_holds(&all));

        let (mut output, mut values) = (t.room(size * count), t.holding(&for_each));
        t.make(Alltoall::new(values.view(), output.view_mut()))?;
        t.make(Alltoall::in_place(values.view_mut()))?;
        [output, values].iter().for_each(|it| it.assert_holds(&from_each));

        let (mut output, mut values, total) =
            (t.room(count), t.holding(&for_each), sum(0..size, rank, count));
        t.make(ReduceScatter::new(values.view(), output.view_mut(), Sum))?;
        t.make(ReduceScatter::in_place(values.view_mut(), Sum))?;
        output.assert_holds(&total);
        values.assert_holds(&[&total, &for_each[count..]].concat());
        Ok(())
    });
}

/// `parts` in falling order, with a gap after each, and where they lie.
fn with_gaps(parts: &[Vec<u32>]) -> (Vec<u32>, Vec<Range<usize>>) {
    let (mut values, mut ranges) = (Vec::new(), Vec::new());
    for part in parts.iter().rev() {
        ranges.insert(0, values.len()..values.len() + part.len());
        values.extend(part.iter().chain([&UNTOUCHED]));
    }
    (values, ranges)
}

#[test]
fn ranges() {
    trials(|t| {
        let (rank, size) = (t.world.rank(), t.world.size());
        let parts = Vec::from_iter((0..size).map(|from| block(from, 0, t.count * (from % 3))));
        let (root, own, (all, ranges)) = (size / 2, &parts[rank], with_gaps(&parts));
        let mut own_in_place = vec![UNTOUCHED; all.len()];
        own_in_place[ranges[rank].clone()].copy_from_slice(own);

        let (mut output, mut values) =
            (t.room(all.len()), t.holding(if rank == root { &own_in_place } else { own }));
        t.make(Gather::new(root, t.holding(own).view(), Ranges(output.view_mut(), &ranges)))?;
        t.make(Gather::in_place(root, Ranges(values.view_mut(), &ranges)))?;
        output.assert_holds(&if rank == root { all.clone() } else { vec![UNTOUCHED; all.len()] });
        values.assert_holds(if rank == root { &all } else { own });

        let (mut output, mut values) =
            (t.room(own.len()), if rank == root { t.holding(&all) } else { t.room(own.len()) });
        t.make(Scatter::new(root, Ranges(t.holding(&all).view(), &ranges), output.view_mut()))?;
        t.make(Scatter::in_place(root, Ranges(values.view_mut(), &ranges)))?;
        output.assert_holds(own);
        values.assert_holds(if rank == root { &all } else { own });

        let (mut output, mut values) = (t.room(all.len()), t.holding(&own_in_place));
        t.make(Allgather::new(t.holding(own).view(), Ranges(output.view_mut(), &ranges)))?;
        t.make(Allgather::in_place(Ranges(values.view_mut(), &ranges)))?;
        [output, values].iter().for_each(|it| it.assert_holds(&all));

        let pair = |from, to| block(from, to, t.count * ((from + to) % 3));
        let (out, ranges) = with_gaps(&Vec::from_iter((0..size).map(|to| pair(rank, to))));
        let (expected, _) = with_gaps(&Vec::from_iter((0..size).map(|from| pair(from, rank))));
        let (mut output, mut values) = (t.room(out.len()), t.holding(&out));
        t.make(Alltoall::new(Ranges(values.view(), &ranges), Ranges(output.view_mut(), &ranges)))?;
        t.make(Alltoall::in_place(Ranges(values.view_mut(), &ranges)))?;
        [output, values].iter().for_each(|it| it.assert_holds(&expected));

        let shares = rmpi::Partition::even(0..t.count, size)?;
        let total = &sum(0..size, 0, t.count)[shares.range(rank)];
        let (mut output, mut values) = (t.room(total.len()), t.holding(&block(rank, 0, t.count)));
        t.make(ReduceScatter::new(Ranges(values.view(), shares.ranges()), output.view_mut(), Sum))?;
        t.make(ReduceScatter::in_place(Ranges(values.view_mut(), shares.ranges()), Sum))?;
        output.assert_holds(total);
        values.assert_holds(&[total, &block(rank, 0, t.count)[total.len()..]].concat());
        Ok(())
    });
}

fn views(blocks: &[Spread]) -> Blocks<View<'_, u32>> {
    Blocks::new(blocks.iter().map(Spread::view))
}

fn views_mut(blocks: &mut [Spread]) -> Blocks<ViewMut<'_, u32>> {
    Blocks::new(blocks.iter_mut().map(Spread::view_mut))
}

#[test]
fn blocks() {
    trials(|t| {
        let (rank, size) = (t.world.rank(), t.world.size());
        let pair = |from: usize, to: usize| block(from, to, t.count * ((from + to) % 3));
        let rooms = |to| Vec::from_iter((0..size).map(|from| t.room(pair(from, to).len())));
        let assert_from_each = |blocks: &[Spread], to| {
            (0..size).for_each(|from| blocks[from].assert_holds(&pair(from, to)))
        };

        let (mut output, mut values) =
            (rooms(rank), Vec::from_iter((0..size).map(|to| t.holding(&pair(rank, to)))));
        let mut own = t.room(pair(0, rank).len());
        t.make(Scatter::new(0, views(&values), own.view_mut()))?;
        own.assert_holds(&pair(0, rank));
        t.make(Alltoall::new(views(&values), views_mut(&mut output)))?;
        t.make(Alltoall::in_place(views_mut(&mut values)))?;
        [output, values].iter().for_each(|blocks| assert_from_each(blocks, rank));

        let (mut everywhere, mut at_root) =
            (rooms(0), if rank == 0 { rooms(0) } else { Vec::new() });
        t.make(Allgather::new(t.holding(&pair(rank, 0)).view(), views_mut(&mut everywhere)))?;
        t.make(Gather::new(0, t.holding(&pair(rank, 0)).view(), views_mut(&mut at_root)))?;
        assert_from_each(&everywhere, 0);
        if rank == 0 {
            assert_from_each(&at_root, 0);
        }
        Ok(())
    });
}

#[test]
fn neighbors() {
    trials(|t| {
        let line = t.world.cart([0], [false])?;
        let (rank, count) = (line.rank(), t.count);
        let beside = [rank.checked_sub(1), Some(rank + 1).filter(|&next| next < line.size())];
        let heard = |part: &dyn Fn(usize, usize) -> Vec<u32>| {
            [0, 1].map(|side| {
                beside[side].map_or(vec![UNTOUCHED; count], |from| part(from, 1 - side))
            })
        };

        let mut output = t.room(2 * count);
        t.form.make(
            &line,
            NeighborAllgather::new(t.holding(&block(rank, 0, count)).view(), output.view_mut()),
        )?;
        output.assert_holds(&heard(&|from, _| block(from, 0, count)).concat());
        let (out, mut output) = (
            [0, 1].map(|side| t.holding(&block(rank, side, count))),
            [t.room(count), t.room(count)],
        );
        t.form.make(&line, NeighborAlltoall::new(views(&out), views_mut(&mut output)))?;
        output
            .iter()
            .zip(heard(&|from, side| block(from, side, count)))
            .for_each(|(it, part)| it.assert_holds(&part));
        Ok(())
    });
}

#[test]
fn an_alltoallw_has_a_type_for_each_rank() {
    trait Both: Buffer + BufferMut {}
    impl<B: Buffer + BufferMut> Both for B {}
    job(&[0, 0], |world| {
        let (mut number, mut letters) = (world.rank() as f64, ['a', 'b']);
        let (mut from_first, mut from_second) = ([number; 1], ['?'; 2]);
        let out: [&dyn Buffer; 2] = [&number, &letters];
        let (mut more, mut other) = ([9.0], ['?'; 2]);
        let into: [&mut dyn Both; 2] = match world.rank() {
            0 => [&mut from_first, &mut more],
            _ => [&mut from_second, &mut other],
        };
        world.call(Alltoall::new(Blocks::new(out), Blocks::new(into)))?;
        (number, letters) = (from_first[0] + more[0], [from_second[0], other[1]]);
        assert_eq!((number, letters), [(1.0, ['?'; 2]), (10.0, ['a', 'b'])][world.rank()]);
        Ok(())
    });
}

#[test]
fn a_value_matches_the_method_of_its_form() {
    job(&[0, 0, 1], |world| {
        let (own, mut all, ranges) = ([world.rank()], [9; 3], [2..3, 1..2, 0..1]);
        match world.rank() {
            0 => world.call(Allgather::new(&own, Ranges(&mut all, &ranges))).map(drop)?,
            _ => world.allgatherv_into(&own, &mut all, &ranges)?,
        }
        assert_eq!(all, [2, 1, 0]);
        Ok(())
    });
}

#[test]
fn between_two_groups() {
    job(&[0, 0, 1, 1, 1], |world| {
        let is_first = world.rank() < 2;
        let group = world.split(usize::from(is_first), 0)?;
        let inter = group.intercomm(0, &world, if is_first { 2 } else { 0 }, 7)?;
        let others = if is_first { 2..5 } else { 0..2 };
        for form in FORMS {
            let (mut total, mut all) = (0, spread(&vec![UNTOUCHED; others.len()], 2));
            form.make(&inter, Allreduce::new(world.rank(), &mut total, Sum))?;
            assert_eq!(total, others.clone().sum());
            let root =
                if is_first { [Root::Local, Root::This][group.rank()] } else { Root::Remote(1) };
            form.make(&inter, Gather::new(root, world.rank() as u32, all.view_mut()))?;
            all.assert_holds(&if root == Root::This {
                vec![2, 3, 4]
            } else {
                vec![UNTOUCHED; others.len()]
            });
            let mut dealt = spread(&[UNTOUCHED], 2);
            form.make(&inter, Scatter::new(root, all.view(), dealt.view_mut()))?;
            dealt.assert_holds(&[if is_first { UNTOUCHED } else { world.rank() as u32 }]);
            let refusal = form.make(&inter, Allreduce::in_place(&mut total, Sum)).unwrap_err();
            assert!(refusal.to_string().contains("no allreduce in place"), "{refusal}");
        }
        Ok(())
    });
}

#[test]
fn buffers_that_do_not_fit_are_refused_before_anything_is_sent() {
    job(&[0, 0], |world| {
        for form in FORMS {
            let refuses = |outcome: Result<()>, phrase: &str| {
                let text = outcome.unwrap_err().to_string();
                assert!(
                    text.contains(phrase) && text.contains(&format!(", at {}:", file!())),
                    "{text}"
                );
            };
            refuses(
                form.make(&world, Allreduce::new([1; 2], &mut [0; 3], Sum)),
                "input has 2 elements but the output has 3",
            );
            refuses(
                form.make(&world, Allgather::new([1; 2], &mut [0; 6])),
                "has 3 elements in this rank's block",
            );
            refuses(
                form.make(&world, Allgather::new(1.0, &mut [0_u64; 2])),
                "holds f64 but the output holds u64",
            );
            refuses(form.make(&world, Alltoall::in_place(&mut [0; 3])), "do not divide evenly");
            refuses(
                form.make(&world, Alltoall::in_place(Blocks::new([&mut 0]))),
                "1 blocks for 2 ranks",
            );
            refuses(
                form.make(&world, Alltoall::in_place(Ranges(&mut [0; 4], [0..3, 2..4]))),
                "overlaps",
            );
            refuses(
                form.make(&world, ReduceScatter::in_place(Ranges(&mut [0; 4], [0..1, 2..4]), Sum)),
                "must follow each other",
            );
            refuses(form.make(&world, Broadcast::new(2, &mut 0)), "rank 2 is out of range");
            refuses(
                form.make(&world, Broadcast::new(Root::This, &mut 0)),
                "for an intercommunicator",
            );
            refuses(form.make(&world, NeighborAllgather::new(1, &mut 0)), "`cart` or `graph`");
            form.make(&world, Barrier::new())?;
        }
        Ok(())
    });
}
