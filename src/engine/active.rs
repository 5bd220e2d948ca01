//! Active messages: frames that bypass matching, and go to a handler of a higher layer.

use std::any::Any;

use super::channel::Transfers;
use super::frame::{ActiveHeader, Violation};
use crate::fabric::Peer;

/// Its methods run under the engine's lock, on whichever thread drives the engine.
pub(crate) trait Handler: Any + Send {
    /// Takes the piece of a message's payload that starts `at` this byte. Each peer's pieces come in
    /// order, and a message without a payload is one empty piece. The bytes may be anything.
    fn receive(
        &mut self,
        transfers: &mut Transfers,
        from: Peer,
        header: &ActiveHeader,
        at: usize,
        piece: &[u8],
    ) -> Result<(), Violation>;

    /// Nothing more will come from `peer`, whose operations have failed.
    fn lose(&mut self, transfers: &mut Transfers, peer: Peer);
}
