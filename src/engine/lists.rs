//! For each open scope, the operations that borrow from it. The lists are reused, so a scope
//! allocates nothing.

use super::operation::{Completion, OpId, Operations};
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct ListId(usize);

#[derive(Default)]
pub(super) struct Lists {
    lists: Vec<Vec<OpId>>,
    vacant: Vec<usize>,
}

impl Lists {
    #[inline]
    pub(super) fn open(&mut self) -> ListId {
        ListId(self.vacant.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() - 1
        }))
    }

    pub(super) fn members(&self, ListId(list): ListId) -> &[OpId] {
        &self.lists[list]
    }

    #[inline]
    pub(super) fn add(&mut self, operations: &Operations, ListId(list): ListId, id: OpId) {
        let list = &mut self.lists[list];
        if list.len() == list.capacity() {
            // A long-lived scope forgets what was collected, and doubles only if that frees little.
            list.retain(|&id| operations.get(id).is_some());
            list.reserve(list.len() + 1);
        }
        list.push(id);
    }

    /// Collects the list's operations that are done, newest first, up to one that is not. Returns
    /// whether none is left, and keeps the oldest one's error.
    #[inline]
    pub(super) fn collect(
        &mut self,
        operations: &mut Operations,
        ListId(list): ListId,
        error: &mut Option<Box<Error>>,
    ) -> bool {
        let list = &mut self.lists[list];
        while let Some(id) = list.pop_if(|id| operations.is_done(*id)) {
            if let Some(Completion { error: Some(failure), .. }) = operations.collect(id) {
                *error = Some(failure);
            }
        }
        list.is_empty()
    }

    /// Passes whatever is left in the list to `revoke`, newest first.
    #[inline]
    pub(super) fn close(&mut self, ListId(list): ListId, revoke: impl FnMut(OpId)) {
        self.lists[list].drain(..).rev().for_each(revoke);
        self.vacant.push(list);
    }
}
