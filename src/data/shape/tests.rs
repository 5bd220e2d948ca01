//! Random trees against the list of their bytes' offsets.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;

use super::{Item, Joiner, Loop, Node, Shape};
use crate::data::{Region, RegionMut};

#[derive(Clone, Debug)]
enum Description {
    Run(isize, usize),
    Repeated(Box<Self>, usize, isize),
    /// With the stride that makes the copies abut, plus a gap.
    Tiled(Box<Self>, usize, isize),
    Joined(Vec<(isize, Self)>),
}

impl Description {
    /// Its shape, and the offset of each byte of the packed form.
    fn build(&self) -> (Shape, Vec<isize>) {
        let repeat = |(shape, offsets): (Shape, Vec<isize>), count: usize, stride: isize| {
            let copy = |index| offsets.iter().map(move |at| at + index * stride);
            (shape.repeated(count, stride).unwrap(), (0..count as isize).flat_map(copy).collect())
        };
        match *self {
            Self::Run(offset, bytes) => {
                (Shape::run(offset, bytes).unwrap(), (offset..offset + bytes as isize).collect())
            }
            Self::Repeated(ref inner, count, stride) => repeat(inner.build(), count, stride),
            Self::Tiled(ref inner, count, gap) => {
                let inner = inner.build();
                let stride = inner.0.span().len() as isize + gap;
                repeat(inner, count, stride)
            }
            Self::Joined(ref parts) => {
                let (mut joiner, mut all) = (Joiner::default(), Vec::new());
                for (shift, part) in parts {
                    let (shape, offsets) = part.build();
                    joiner.push(&shape.shifted(*shift).unwrap()).unwrap();
                    all.extend(offsets.iter().map(|at| at + shift));
                }
                (joiner.finish(), all)
            }
        }
    }
}

fn descriptions() -> impl Strategy<Value = Description> {
    let lengths = prop_oneof![4 => 0..6_usize, 2 => 0..20_usize, 1 => 0..140_usize];
    let run = (-6..6_isize, lengths).prop_map(|(at, bytes)| Description::Run(at, bytes));
    run.prop_recursive(4, 40, 4, |inner| {
        prop_oneof![
            (inner.clone(), 0..7_usize, -12..12_isize)
                .prop_map(|(inner, count, step)| Description::Repeated(inner.into(), count, step)),
            (inner.clone(), 0..12_usize, 0..3_isize)
                .prop_map(|(inner, count, gap)| Description::Tiled(inner.into(), count, gap)),
            prop::collection::vec((-8..200_isize, inner), 0..12).prop_map(Description::Joined),
        ]
    })
}

/// A description's shape and offsets, moved to start at 0, and memory that they fit.
fn placed(description: &Description) -> (Arc<Shape>, Vec<usize>, Vec<u8>) {
    let (shape, offsets) = description.build();
    let span = shape.span();
    let offsets = offsets.iter().map(|at| (at - span.start) as usize).collect();
    let memory = (0..span.len()).map(|at| (at % 251 + 1) as u8).collect();
    (Arc::new(shape.shifted(-span.start).unwrap()), offsets, memory)
}

fn piece_of(bytes: usize, cuts: [Index; 2]) -> std::ops::Range<usize> {
    let [one, other] = cuts.map(|cut| cut.index(bytes + 1));
    one.min(other)..one.max(other)
}

/// Whether `memory`, which was zeroed, got just `values` at `offsets`. A byte that is named twice
/// may hold either value.
fn holds(memory: &[u8], offsets: &[usize], values: &[u8]) -> bool {
    let mut is_right = vec![None; memory.len()];
    for (&at, &value) in offsets.iter().zip(values) {
        *is_right[at].get_or_insert(false) |= memory[at] == value;
    }
    memory.iter().zip(is_right).all(|(&byte, is_right)| is_right.unwrap_or(byte == 0))
}

proptest! {
    #[test]
    fn a_shape_has_the_offsets_of_its_description(description in descriptions(), cuts: [Index; 2]) {
        let (shape, offsets) = description.build();
        prop_assert_eq!(shape.bytes(), offsets.len());
        let ends = offsets.iter().min().zip(offsets.iter().max());
        prop_assert_eq!(shape.span(), ends.map_or(0..0, |(&lowest, highest)| lowest..highest + 1));
        prop_assert_eq!(shape.ascends(), offsets.is_sorted_by(|one, next| one < next));
        prop_assert_eq!(shape.is_contiguous(), offsets.is_sorted_by(|one, next| one + 1 == *next));

        for piece in [piece_of(offsets.len(), cuts), 0..offsets.len()] {
            let mut visited = Vec::new();
            shape.for_each_run(piece.clone(), |at, bytes| visited.extend(at..at + bytes as isize));
            prop_assert_eq!(&visited[..], &offsets[piece]);
        }
    }

    #[test]
    fn any_piece_packs_and_unpacks(description in descriptions(), cuts: [Index; 2]) {
        let (shape, offsets, memory) = placed(&description);
        for piece in [piece_of(offsets.len(), cuts), 0..offsets.len()] {
            let (mut packed, offsets) = (vec![0; piece.len()], &offsets[piece.clone()]);
            Region::shaped(&memory, &shape).unwrap().pack_into(piece.start, &mut packed);
            prop_assert_eq!(&packed, &Vec::from_iter(offsets.iter().map(|&at| memory[at])));

            let mut blank = vec![0_u8; memory.len()];
            RegionMut::shaped(&mut blank, &shape).unwrap().unpack(piece.start, &packed);
            prop_assert!(holds(&blank, offsets, &packed));
        }
    }

    #[test]
    fn any_shape_copies_to_any_other(from in descriptions(), to in descriptions()) {
        for to in [&to, &from] {
            let ((from, sources, memory), (to, targets, mut blank)) = (placed(&from), placed(to));
            blank.fill(0);
            let source = Region::shaped(&memory, &from).unwrap();
            RegionMut::shaped(&mut blank, &to).unwrap().copy_from(&source);
            let values = Vec::from_iter(sources.iter().map(|&at| memory[at]));
            prop_assert!(holds(&blank, &targets, &values));
        }
    }
}

#[test]
fn like_loops_copy_whatever_their_strides() {
    let boxed = |offset, [inner, outer]: [isize; 2]| {
        let loops = [Loop { count: 5, stride: inner }, Loop { count: 6, stride: outer }];
        Arc::new(Shape::new([(offset, 1)], loops).unwrap())
    };
    let (from, mut to) = (Vec::from_iter(0..100_u8), [0_u8; 30]);
    let source = Region::shaped(&from, &boxed(1, [2, 11])).unwrap();
    RegionMut::shaped(&mut to, &boxed(24, [-6, 1])).unwrap().copy_from(&source);
    assert_eq!(to, std::array::from_fn(|at| (1 + 2 * (4 - at / 6) + 11 * (at % 6)) as u8));
}

#[test]
fn regular_descriptions_fold_into_one_node() {
    let loops = [(3, 8), (100, 64), (7, 6400)].map(|(count, stride)| Loop { count, stride });
    let folded = Shape::new([(0, 4), (4, 4)], loops).unwrap();
    let listed = Shape::new((0..2100).map(|at| (at / 3 * 64 + at % 3 * 8, 8)), []).unwrap();
    for Shape { root, .. } in [folded, listed] {
        let Node { offset, count, stride, item, item_bytes } = root;
        assert!(matches!(item, Item::Run));
        assert_eq!((offset, count, stride, item_bytes), (0, 700, 64, 24));
    }
}

/// Nothing could go through these bytes one by one, or hold a list of their runs.
#[test]
fn the_end_of_a_vast_shape_is_found_at_once() {
    let mut shape = Shape::run(0, 1).unwrap();
    for _ in 0..55 {
        let (mut joiner, again) = (Joiner::default(), shape.span().end + 1);
        joiner.push(&shape).and(joiner.push(&shape.shifted(again).unwrap())).unwrap();
        let (joined, mut joiner) = (joiner.finish(), Joiner::default());
        joiner.push(&joined).and(joiner.push(&Shape::run(joined.span().end, 2).unwrap())).unwrap();
        shape = joiner.finish();
    }
    let (bytes, mut visited) = (shape.bytes(), Vec::new());
    shape.for_each_run(bytes - 2..bytes, |at, bytes| visited.push((at, bytes)));
    assert_eq!((bytes, visited), (3 * (1 << 55) - 2, vec![(shape.span().end - 2, 2)]));
}
