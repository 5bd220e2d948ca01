//! Type signatures: which basic values a datatype holds, in order. Like its shape, a signature is
//! a tree that shares its parts.

use std::sync::Arc;

use super::Basic;

/// The size of a value in some unit.
pub type Size<'a> = &'a dyn Fn(&'static Basic) -> i64;

/// `count` times the same. No count overflows, since every value takes a byte of its datatype.
#[derive(Clone, Default)]
pub struct Signature {
    count: i64,
    /// `None` if it is empty.
    unit: Option<Unit>,
}

#[derive(Clone)]
enum Unit {
    Value(&'static Basic),
    Sequence(Arc<Sequence>),
}

struct Sequence {
    parts: Vec<Signature>,
    /// How many values of each datatype they hold together.
    census: Vec<(i64, &'static Basic)>,
}

impl Unit {
    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Value(one), Self::Value(other)) => one.handle == other.handle,
            (Self::Sequence(one), Self::Sequence(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }

    fn census(&self) -> impl Iterator<Item = (i64, &'static Basic)> + '_ {
        let (value, list) = match self {
            Self::Value(basic) => (Some((1, *basic)), &[][..]),
            Self::Sequence(sequence) => (None, &sequence.census[..]),
        };
        value.into_iter().chain(list.iter().copied())
    }

    fn size(&self, size: Size<'_>) -> Option<i64> {
        let add = |sum: i64, (count, basic)| sum.checked_add(size(basic).checked_mul(count)?);
        self.census().try_fold(0, add)
    }
}

impl Signature {
    pub(super) fn value(basic: &'static Basic) -> Self {
        Self { count: 1, unit: Some(Unit::Value(basic)) }
    }

    /// `count` is positive.
    pub(super) fn repeated(&self, count: i64) -> Self {
        Self { count: self.count * count, unit: self.unit.clone() }
    }

    /// Adds it to the end of `parts`, or to the last of them if that repeats the same.
    pub(super) fn append_to(self, parts: &mut Vec<Self>) {
        let Some(unit) = &self.unit else { return };
        match parts.last_mut() {
            Some(Self { count, unit: Some(last) }) if last.is(unit) => *count += self.count,
            _ => parts.push(self),
        }
    }

    pub(super) fn joined(mut parts: Vec<Self>) -> Self {
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        let mut census = Vec::<(i64, &Basic)>::new();
        for (count, basic) in parts.iter().flat_map(Self::census) {
            match census.iter_mut().find(|(_, known)| known.handle == basic.handle) {
                Some((sum, _)) => *sum += count,
                None => census.push((count, basic)),
            }
        }
        Self { count: 1, unit: Some(Unit::Sequence(Arc::new(Sequence { parts, census }))) }
    }

    /// How many values it holds of each datatype.
    pub fn census(&self) -> impl Iterator<Item = (i64, &'static Basic)> + '_ {
        self.unit.iter().flat_map(Unit::census).map(|(count, basic)| (count * self.count, basic))
    }

    /// The sum of its values' sizes, unless that overflows.
    pub fn size(&self, size: Size<'_>) -> Option<i64> {
        self.unit.as_ref().map_or(Some(0), |unit| unit.size(size)?.checked_mul(self.count))
    }

    /// Visits the values of `copies` of it in order, as how many follow of which datatype.
    pub fn for_each(&self, copies: i64, visit: &mut dyn FnMut(i64, &'static Basic)) {
        match &self.unit {
            None => {}
            Some(Unit::Value(basic)) => visit(copies * self.count, basic),
            Some(Unit::Sequence(sequence)) => (0..copies * self.count)
                .for_each(|_| sequence.parts.iter().for_each(|part| part.for_each(1, visit))),
        }
    }

    /// Of the first `amount` of endless copies, measured by `given`: the whole values, measured by
    /// `wanted`, and what is left over. `None` on overflow.
    pub fn measure(&self, amount: i64, given: Size<'_>, wanted: Size<'_>) -> Option<(i64, i64)> {
        let (mut total, mut rest, mut unit) = (0_i64, amount, self.unit.as_ref());
        while let Some(outer) = unit.take() {
            let whole = rest.checked_div(outer.size(given)?).unwrap_or(0);
            total = total.checked_add(whole.checked_mul(outer.size(wanted)?)?)?;
            rest -= whole * outer.size(given)?;
            let Unit::Sequence(sequence) = outer else { break };
            for part in &sequence.parts {
                if rest < part.size(given)? {
                    unit = part.unit.as_ref();
                    break;
                }
                (total, rest) = (total.checked_add(part.size(wanted)?)?, rest - part.size(given)?);
            }
        }
        Some((total, rest))
    }
}
