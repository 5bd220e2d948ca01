//! Sums of 16-bit floats, made in `f32`.

use super::dispatch;
use super::value::Call;
use crate::Result;
use crate::collective::layout::{Input, Output, Places};
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::data::op::{Elementwise, Sum, half};
use crate::p2p::round::Round;

#[inline(never)]
pub(super) fn begin<'a>(round: Round<'a>, call: &'a mut Call<'_>) -> Running<'a> {
    drive(round, move || run(round, call))
}

async fn run(round: Round<'_>, call: &mut Call<'_>) -> Result<()> {
    let (intent, output) = (call.intent, call.output.bytes());
    let widen = |halves: &[u8]| {
        let mut wide = Scratch::new(2 * halves.len());
        half::widen(intent.element, halves, &mut wide);
        wide
    };
    let terms = call.input.whole().map(widen);
    let input = match (call.input, &terms) {
        (Input::Placed(_, places), Some(terms)) => Input::Placed(terms, doubled(places)),
        (_, terms) => terms.as_deref().map_or(Input::InPlace, Input::Whole),
    };
    let mut sums = if terms.is_some() { Scratch::new(2 * output.len()) } else { widen(output) };
    let reducer = Elementwise::<f32, _>::new(Sum);
    let mut wide =
        Call { reducer: Some(&reducer), ..Call::new(intent, input, Output::of(&mut sums)) };
    dispatch::begin(round, &mut wide).await?;
    drop(wide);
    if intent.writes_output(round.context()) {
        half::narrow(intent.element, &sums, output);
    }
    Ok(())
}

fn doubled(places: Places<'_>) -> Places<'_> {
    match places {
        Places::Starts(starts, unit) => Places::Starts(starts, 2 * unit),
        Places::Ranges(ranges, unit) => Places::Ranges(ranges, 2 * unit),
        Places::Even(_) | Places::Packed(_) => unreachable!("only algorithms cut a buffer so"),
    }
}
