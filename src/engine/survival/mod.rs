//! What an engine keeps so that its rank can outlive others: who has died, what that means for each
//! communicator, and the agreements that go on through it all.

mod agreement;
mod faults;
mod note;

pub(super) use self::agreement::Agreements;
pub(crate) use self::agreement::{Ballot, Electorate};
pub(crate) use self::faults::Fault;
pub(super) use self::faults::Faults;
pub(super) use self::note::Note;
pub(crate) use self::note::Tally;
