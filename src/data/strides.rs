//! The shapes of strided values. A thread keeps its latest, so that a loop over views or padded
//! structs allocates nothing.

use std::cell::RefCell;
use std::sync::Arc;

use smallvec::SmallVec;

use super::datatype::{Form, describe};
use super::shape::{Loop, Shape};

/// An alltoall's blocks have a few shapes, however many ranks there are.
const KEPT_MAX: usize = 64;

/// Innermost first.
pub(super) type Loops = SmallVec<[Loop; 4]>;

/// Whether values that abut may be copied as one run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spacing {
    /// They lie in one allocation.
    Together,
    Apart,
}

struct Kept {
    form: &'static Form,
    spacing: Spacing,
    loops: Loops,
    shape: Arc<Shape>,
}

#[derive(Default)]
struct Store {
    kept: Vec<Kept>,
    /// The next to make way.
    oldest: usize,
}

thread_local! {
    static STORE: RefCell<Store> = RefCell::default();
}

/// One value of `form`, without its padding.
pub(super) fn item_shape(form: &'static Form) -> Shape {
    match form.is_dense {
        true => Shape::run(0, form.bytes).expect("a type fits in memory"),
        false => describe(form, |it| it.shape.clone()),
    }
}

/// `loops` around `item`. `None` on overflow.
pub(super) fn repeat(item: Shape, loops: &[Loop], spacing: Spacing) -> Option<Shape> {
    loops.iter().try_fold(item, |shape, &Loop { count, stride }| match spacing {
        Spacing::Together => shape.repeated(count, stride),
        Spacing::Apart => shape.repeated_apart(count, stride),
    })
}

/// `loops` around one value of `form`. `None` on overflow.
pub(super) fn shape_of(
    form: &'static Form,
    loops: &[Loop],
    spacing: Spacing,
) -> Option<Arc<Shape>> {
    let recalled = STORE.try_with(|store| store.borrow_mut().shape_of(form, loops, spacing));
    recalled.unwrap_or_else(|_| repeat(item_shape(form), loops, spacing).map(Arc::new))
}

impl Store {
    fn shape_of(
        &mut self,
        form: &'static Form,
        loops: &[Loop],
        spacing: Spacing,
    ) -> Option<Arc<Shape>> {
        let is_wanted = |kept: &&Kept| {
            std::ptr::eq(kept.form, form) && kept.spacing == spacing && *kept.loops == *loops
        };
        if let Some(kept) = self.kept.iter().find(is_wanted) {
            return Some(kept.shape.clone());
        }
        let shape = repeat(item_shape(form), loops, spacing)?;
        // One loop is built without allocating, so lengths that keep changing share a few entries.
        for kept in self.kept.iter_mut().filter(|kept| loops.len() <= 1 && kept.loops.len() <= 1) {
            if let Some(unused) = Arc::get_mut(&mut kept.shape) {
                (*unused, kept.form, kept.spacing, kept.loops) =
                    (shape, form, spacing, loops.into());
                return Some(kept.shape.clone());
            }
        }
        let shape = Arc::new(shape);
        let kept = Kept { form, spacing, loops: loops.into(), shape: shape.clone() };
        if self.kept.len() < KEPT_MAX {
            self.kept.push(kept);
        } else {
            self.kept[self.oldest] = kept;
            self.oldest = (self.oldest + 1) % KEPT_MAX;
        }
        Some(shape)
    }
}
