//! Updates in a window whose members all have atomics on their cards.
//!
//! A card's atomics do not heed a part's latch. So there, every update of aligned elements of 1, 2, 4 or 8
//! bytes goes through the card, also within a node. An operator that the card lacks is a loop of swaps.
//! Each update is over when its call returns, which keeps them in order.

use super::borrow::Borrowed;
use super::place::Place;
use super::raw::RawWindow;
use super::remote::{Address, Thoroughness};
use crate::Result;
use crate::data::op::atomic::{Change, Effect, Kernel};
use crate::data::op::{self, Operator};
use crate::data::{ElementType, Region, RegionMut};
use crate::p2p::Site;
use crate::sys::ofi::{Atomic, AtomicOp, Number};

/// The card's name for what `kernel` does, if it has the same meaning there.
fn on_card(kernel: &dyn Kernel) -> Option<(AtomicOp, Number)> {
    macro_rules! operators {
        ($($name:ident)*) => { [$((<op::$name as Operator<u8>>::CODE, AtomicOp::$name)),*] };
    }
    macro_rules! numbers {
        ($($type:ty: $name:ident),*) => { [$((ElementType::of::<$type>(), Number::$name)),*] };
    }
    let operators = operators!(Sum Product Min Max LogicalAnd LogicalOr LogicalXor BitwiseAnd BitwiseOr BitwiseXor);
    let numbers = numbers!(
        i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64, f32: F32, f64: F64
    );
    let (code, element) = kernel.signature();
    let (_, op) = operators.into_iter().find(|&(other, _)| other == code)?;
    let (_, number) = numbers.into_iter().find(|&(other, _)| other == element)?;
    // A card's minimum need not keep a NaN.
    let is_float = matches!(number, Number::F32 | Number::F64);
    (!is_float || matches!(op, AtomicOp::Sum | AtomicOp::Product)).then_some((op, number))
}

/// The unsigned number that is as long as its element, if the card is to make `change` at `place`.
pub(super) fn word_for(change: Change, place: &Place<'_>) -> Option<Number> {
    let is_aligned = place.shape.is_some() || place.offset.is_multiple_of(change.element_bytes);
    Number::UNSIGNED.into_iter().find(|word| is_aligned && word.bytes() == change.element_bytes)
}

impl RawWindow {
    /// `place` is within bounds.
    pub(super) fn update_on_card(
        &self,
        (rank, place): (usize, &Place<'_>),
        (change, word): (Change, Number),
        (operands, old): (Region<'_>, Option<RegionMut<'_>>),
        site: Site,
    ) -> Result<()> {
        self.flush(Some(rank), Thoroughness::Target, ("an access to a window", site))?;
        let (mut values, mut runs) = (Vec::new(), Vec::new());
        operands.pack(0..change.operand_bytes(place.bytes), &mut values);
        values.resize(values.len().max(place.bytes), 0);
        place.for_each_run(0..place.bytes, |offset, bytes| runs.push((offset, bytes)));

        let (to, fetches, mut rest) = (self.address(rank, site), old.is_some(), &mut values[..]);
        for (offset, bytes) in runs {
            let room = change.operand_bytes(bytes).max(bytes);
            let values = rest.split_off_mut(..room).expect("the runs add up to the length");
            if offset.is_multiple_of(word.bytes()) {
                self.update_run((to, offset), (change, word), values, fetches)?;
            } else {
                let operands = values[..change.operand_bytes(bytes)].to_vec();
                let update = Borrowed::Update(change, &operands, Some(&mut values[..bytes]));
                self.access_borrowed((rank, &Place { offset, bytes, shape: None }), update, site)?;
            }
        }
        old.into_iter().for_each(|mut old| old.unpack(0, &values[..place.bytes]));
        Ok(())
    }

    /// The earlier values take the place of the operands, if it `fetches` them.
    fn update_run(
        &self,
        at: (Address, usize),
        (change, word): (Change, Number),
        values: &mut [u8],
        fetches: bool,
    ) -> Result<()> {
        let on_words = |op, fetches| Atomic { op, number: word, fetches };
        let atomic = match change.effect {
            Effect::Keep => on_words(AtomicOp::Read, true),
            Effect::Replace => on_words(AtomicOp::Write, fetches),
            Effect::Swap => on_words(AtomicOp::Swap, true),
            Effect::Combine(kernel) => {
                let atomic = on_card(kernel).map(|(op, number)| Atomic { op, number, fetches });
                let is_there =
                    |&atomic: &Atomic| self.engine().rdma().is_some_and(|it| it.has_atomic(atomic));
                match atomic.filter(is_there) {
                    Some(atomic) => atomic,
                    None => return self.combine_by_swaps(at, (kernel, word), values),
                }
            }
        };
        self.apply_borrowed(at, atomic, values)
    }

    fn combine_by_swaps(
        &self,
        (to, offset): (Address, usize),
        (kernel, number): (&dyn Kernel, Number),
        values: &mut [u8],
    ) -> Result<()> {
        let (bytes, mut seen) = (number.bytes(), values.to_vec());
        self.apply_borrowed(
            (to, offset),
            Atomic { op: AtomicOp::Read, number, fetches: true },
            &mut seen,
        )?;
        let elements = values.chunks_exact_mut(bytes).zip(seen.chunks_exact_mut(bytes));
        for (offset, (operand, seen)) in (offset..).step_by(bytes).zip(elements) {
            loop {
                let pair = &mut [0; 16][..2 * bytes];
                pair.chunks_exact_mut(bytes).for_each(|half| half.copy_from_slice(seen));
                kernel.apply(&mut pair[..bytes], operand);
                self.apply_borrowed(
                    (to, offset),
                    Atomic { op: AtomicOp::Swap, number, fetches: true },
                    pair,
                )?;
                if pair[..bytes] == *seen {
                    break;
                }
                seen.copy_from_slice(&pair[..bytes]);
            }
            operand.copy_from_slice(seen);
        }
        Ok(())
    }
}
