//! Which cells a rank of a Cartesian grid trades with which other: the indices of a halo plan.
//!
//! A rank's *block* is the cells that it owns. Its grid is the block with `width` *ghosts* on each
//! side. Ghosts mirror the nearest cells in their direction, whoever owns them, so a wide halo
//! reaches past a thin or empty neighbor, and may circle a periodic axis more than once.
//!
//! Everything here has three axes. A grid of fewer begins with [`Axis::UNUSED`].

use std::ops::Range;

use super::datatype::Datatype;
use super::layout;
use super::shape::{Joiner, Shape};

/// One axis of the grid of ranks, as one rank sees it.
#[derive(Clone, Copy)]
pub(crate) struct Axis<'a> {
    /// The blocks' lengths along it, by coordinate.
    pub(crate) lengths: &'a [usize],
    pub(crate) coordinate: usize,
    pub(crate) is_periodic: bool,
    pub(crate) width: usize,
}

/// What is traded along one axis with the ranks at one coordinate, in indices of this rank's grid.
struct Reach {
    coordinate: usize,
    is_own: bool,
    sent: Range<usize>,
    received: Range<usize>,
}

impl Axis<'_> {
    pub(crate) const UNUSED: Self =
        Self { lengths: &[1], coordinate: 0, is_periodic: false, width: 0 };

    fn own(&self) -> Range<usize> {
        self.width..self.width + self.lengths[self.coordinate]
    }

    fn with_ghosts(&self) -> usize {
        self.own().end + self.width
    }

    /// From the farthest below to the farthest above. This rank's block must not be empty.
    fn reaches(&self) -> Vec<Reach> {
        let (own, coordinate) = (self.own(), self.coordinate);
        let mut reaches = self.walk(false);
        reaches.reverse();
        reaches.push(Reach { coordinate, is_own: true, sent: own.clone(), received: own });
        reaches.extend(self.walk(true));
        reaches
    }

    /// The reaches on one side, nearest first.
    fn walk(&self, upward: bool) -> Vec<Reach> {
        let (own, ranks) = (self.own(), self.lengths.len());
        let (edge, step) = if upward { (ranks - 1, 1) } else { (0, ranks - 1) };
        let (mut coordinate, mut cells_between, mut reaches) = (self.coordinate, 0, Vec::new());
        while cells_between < self.width && (self.is_periodic || coordinate != edge) {
            coordinate = (coordinate + step) % ranks;
            let wanted = self.width - cells_between;
            let (mine, theirs) = (wanted.min(own.len()), wanted.min(self.lengths[coordinate]));
            let (sent, received) = if upward {
                (own.end - mine, own.end + cells_between)
            } else {
                (own.start, wanted - theirs)
            };
            if theirs > 0 {
                let (sent, received) = (sent..sent + mine, received..received + theirs);
                reaches.push(Reach { coordinate, is_own: false, sent, received });
            }
            cells_between += theirs;
        }
        reaches
    }
}

/// A box of cells in a rank's grid.
pub(crate) struct Patch {
    first: usize,
    /// Planes, rows and cells in a row.
    counts: [usize; 3],
    /// Between planes, and between rows.
    strides: [usize; 2],
}

impl Patch {
    fn new(axes: &[Axis<'_>; 3], ranges: [&Range<usize>; 3]) -> Self {
        let strides = [axes[1].with_ghosts() * axes[2].with_ghosts(), axes[2].with_ghosts()];
        let first = ranges[0].start * strides[0] + ranges[1].start * strides[1] + ranges[2].start;
        Self { first, counts: ranges.map(Range::len), strides }
    }
}

/// The cells of `patches`, end to end, in a grid of `T` that fits in memory.
pub(crate) fn shape_of<'a, T: Datatype>(patches: impl IntoIterator<Item = &'a Patch>) -> Shape {
    let mut joiner = Joiner::default();
    for &Patch { first, counts: [planes, rows, cells], strides } in patches {
        let (row, loops) = (first..first + cells, [(rows, strides[1]), (planes, strides[0])]);
        let shape = layout::shape_of(T::FORM, &[row], &loops).ok();
        shape.and_then(|shape| joiner.push(&shape)).expect("they are no more than the ghosts");
    }
    joiner.finish()
}

/// The cells sent to a rank in one direction, and the ghosts that it fills.
pub(crate) struct Trade {
    pub(crate) coordinates: [usize; 3],
    pub(crate) sent: Patch,
    pub(crate) received: Patch,
}

/// This rank's trades, ordered by direction. Opposite directions have opposite order, so a partner
/// lists the trades that the two share in reverse.
pub(crate) fn trades(axes: &[Axis<'_>; 3], with_corners: bool) -> Vec<Trade> {
    let mut trades = Vec::new();
    if axes.iter().any(|axis| axis.own().is_empty()) {
        return trades;
    }
    let [planes, rows, columns] = axes.each_ref().map(Axis::reaches);
    for plane in &planes {
        for row in &rows {
            for column in &columns {
                let reaches = [plane, row, column];
                let axes_crossed = reaches.iter().filter(|reach| !reach.is_own).count();
                if axes_crossed == 1 || axes_crossed > 1 && with_corners {
                    trades.push(Trade {
                        coordinates: reaches.map(|reach| reach.coordinate),
                        sent: Patch::new(axes, reaches.map(|reach| &reach.sent)),
                        received: Patch::new(axes, reaches.map(|reach| &reach.received)),
                    });
                }
            }
        }
    }
    trades
}
