//! Sessions. All of them share the process's one rank.

use crate::prelude::*;

pub struct SessionState {
    pub handler: HandlerSlot,
    pub buffer: AttachedBuffer,
}

impl Kind for SessionState {
    const NULL: Session = SESSION_NULL;
    const NOUN: &str = "session";
    const CLASS: i32 = ERR_SESSION;

    fn handler(&self) -> Option<&HandlerSlot> {
        Some(&self.handler)
    }
}
