//! Mistakes that other MPIs let pass, so that C programs have them. It is asked only once a check
//! has failed, and never forgives a Rust call.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::data::ElementType;
use crate::error::function_at;

static IS_LENIENT: AtomicBool = AtomicBool::new(false);

/// The C interface asks for this unless its rank runs under `--check`.
pub fn forgive_c_calls() {
    IS_LENIENT.store(true, Relaxed);
}

/// Whether this process may have made calls that are forgiven.
pub(crate) fn is_lenient() -> bool {
    IS_LENIENT.load(Relaxed)
}

pub(crate) fn forgives(site: &Location<'_>) -> bool {
    is_lenient() && function_at(site).is_some()
}

/// Whether the call at `site` takes `sent` elements for the `expected` ones.
#[cold]
pub(crate) fn takes_elements(
    site: &Location<'_>,
    sent: ElementType,
    expected: ElementType,
) -> bool {
    sent.resembles(expected) || (sent.differs_in_sign(expected) && forgives(site))
}
