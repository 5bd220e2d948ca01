//! What ranks pass to each other where no `rmpirun` watches them for deadlocks.

use crate::diagnosis::{Inquiry, Report};
use crate::protocol::wire::{Message, messages};
use crate::rank::LinkError;

messages! {
    /// On its way to or from the detector in rank 0.
    #[derive(Clone, Debug)]
    #[allow(missing_docs)]
    pub enum Relayed {
        0 => Inquiry { inquiry: Inquiry },
        1 => Report { rank: usize, report: Report },
    }
}

impl Relayed {
    /// This process's own `report`.
    pub fn own(rank: usize, report: Report) -> Self {
        report.flush_if_last();
        Self::Report { rank, report }
    }

    /// A little-endian `u32` length, and a body of that length.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode()
    }

    /// `None` for a kind that a later release has added.
    pub fn parse(body: &[u8]) -> Result<Option<Self>, LinkError> {
        Ok(Self::from_body(body)?)
    }
}
