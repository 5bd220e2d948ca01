//! What is worked out from a [`Form`] at run time. Each thread does so once for each type.

use std::cell::RefCell;

use super::form::{Form, Kind};
use crate::data::element::ElementType;
use crate::data::shape::{Joiner, Shape};

pub(in crate::data) struct Description {
    form: &'static Form,
    pub(in crate::data) element: ElementType,
    pub(in crate::data) is_checked: bool,
    /// Of one value.
    pub(in crate::data) shape: Shape,
}

thread_local! {
    static KNOWN: RefCell<Vec<Description>> = const { RefCell::new(Vec::new()) };
}

/// What `look` finds in the description of `form`.
#[inline]
pub(in crate::data) fn describe<T>(form: &'static Form, look: impl Fn(&Description) -> T) -> T {
    let recall = |known: &RefCell<Vec<Description>>| {
        let mut known = known.borrow_mut();
        let index = known.iter().position(|it| std::ptr::eq(it.form, form)).unwrap_or_else(|| {
            known.push(Description::of(form));
            known.len() - 1
        });
        look(&known[index])
    };
    KNOWN.try_with(recall).unwrap_or_else(|_| look(&Description::of(form)))
}

impl Description {
    #[cold]
    fn of(form: &'static Form) -> Self {
        let fingerprint = (mix(Fingerprint::of(form).hash) >> 32) as u32;
        let element = ElementType::derived(form.packed_bytes, fingerprint, in_words(form));
        let shape = shape_of(form).expect("a type fits in memory");
        Self { form, element, is_checked: form.is_checked(), shape }
    }
}

fn shape_of(form: &Form) -> Option<Shape> {
    match form.kind {
        Kind::Array(item, count) => shape_of(item)?.repeated(count, item.bytes as isize),
        Kind::Struct(fields) => {
            let mut joiner = Joiner::default();
            for &(offset, field) in fields {
                joiner.push(&shape_of(field)?.shifted(offset as isize)?)?;
            }
            Some(joiner.finish())
        }
        Kind::Element(..) | Kind::Enum(..) => Shape::run(0, form.bytes),
    }
}

fn in_words(form: &Form) -> String {
    match form.kind {
        Kind::Element(element, _) => match element().to_string() {
            _ if element() == ElementType::BYTES => "u8".into(),
            name => name.replace("structs of ", ""),
        },
        Kind::Enum(variants, _) => format!("an enum of {}", variants().len() / form.bytes.max(1)),
        Kind::Array(item, count) => format!("[{}; {count}]", in_words(item)),
        Kind::Struct(fields) => {
            let fields = fields.iter().filter(|(_, field)| field.bytes > 0);
            format!("({})", Vec::from_iter(fields.map(|(_, field)| in_words(field))).join(", "))
        }
    }
}

/// A polynomial hash of a sequence of primitive fields. As in MPI's type signatures, their names and
/// nesting do not count.
#[derive(Clone, Copy)]
struct Fingerprint {
    hash: u64,
    /// The base, to the power of the sequence's length.
    power: u64,
}

const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(word: u64) -> u64 {
    let product = u128::from(word ^ BASE) * u128::from(BASE);
    product as u64 ^ (product >> 64) as u64
}

impl Fingerprint {
    const EMPTY: Self = Self { hash: 0, power: 1 };

    fn of(form: &Form) -> Self {
        let leaf = |word| Self { hash: mix(word), power: BASE };
        match form.kind {
            _ if form.bytes == 0 => Self::EMPTY,
            Kind::Element(element, _) => leaf(element().code().into()),
            Kind::Enum(variants, _) => {
                let start = !(form.bytes as u64);
                leaf(variants().iter().fold(start, |hash, &byte| mix(hash) ^ u64::from(byte)))
            }
            Kind::Array(item, count) => Self::of(item).repeated(count),
            Kind::Struct(fields) => {
                fields.iter().fold(Self::EMPTY, |all, (_, field)| all.then(Self::of(field)))
            }
        }
    }

    fn then(self, next: Self) -> Self {
        let hash = self.hash.wrapping_mul(next.power).wrapping_add(next.hash);
        Self { hash, power: self.power.wrapping_mul(next.power) }
    }

    fn repeated(self, count: usize) -> Self {
        let even = if count < 2 { Self::EMPTY } else { self.then(self).repeated(count / 2) };
        if count % 2 == 1 { even.then(self) } else { even }
    }
}
