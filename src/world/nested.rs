//! A rank's `main` that gives `Ok(Err(..))`. It compiles, since a `Result` is a `Termination` too.

use std::any::type_name;
use std::hash::{BuildHasher, RandomState};
use std::mem::discriminant;

use crate::Error;

/// Whether `value` is an `Err`. No bound can say so, and no trait tells it from an exit code.
pub(super) fn is_error<T>(value: &T) -> bool {
    let name = |full: &'static str| full.split_once('<').map(|(name, _)| name);
    // Discriminants of two types can be compared only by their hashes.
    let hasher = RandomState::new();
    name(type_name::<T>()) == name(type_name::<Result<(), ()>>())
        && hasher.hash_one(discriminant(value)) == hasher.hash_one(discriminant(&Err::<(), ()>(())))
}

/// Adds to a deadlock report that the rank `failed` has left with an error, which nobody has seen.
pub(super) fn explain(error: Error, failed: Option<usize>) -> Error {
    match (error, failed) {
        (Error::Deadlock(report), Some(rank)) => Error::Deadlock(format!(
            "{report}\n  hint: rank {rank} gave `Ok(Err(..))`, which hides its error: use `?`"
        )),
        (error, _) => error,
    }
}

#[cfg(test)]
mod tests {
    use std::process::ExitCode;

    use super::*;

    #[test]
    fn only_an_err_is_one() {
        assert!(is_error(&Err::<(), _>("no")) && is_error(&Err::<ExitCode, _>(Error::Finished)));
        assert!(!is_error(&Ok::<_, Error>(ExitCode::FAILURE)) && !is_error(&ExitCode::FAILURE));
        assert!(!is_error(&Some(1)) && !is_error(&()));
    }
}
