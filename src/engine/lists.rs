//! For each open scope, the operations that borrow from it. The lists are reused, so a scope
//! allocates nothing.

use super::operation::{Completion, OpId, Operations};
use super::recycle::Erased;
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) struct ListId(usize);

#[derive(Default)]
struct List {
    operations: Vec<OpId>,
    /// The calls whose requests were dropped under way.
    kept: Vec<Erased>,
}

#[derive(Default)]
pub(super) struct Lists {
    lists: Vec<List>,
    vacant: Vec<usize>,
}

impl Lists {
    #[inline]
    pub(super) fn open(&mut self) -> ListId {
        ListId(self.vacant.pop().unwrap_or_else(|| {
            self.lists.push(List::default());
            self.lists.len() - 1
        }))
    }

    pub(super) fn members(&self, ListId(list): ListId) -> &[OpId] {
        &self.lists[list].operations
    }

    #[inline]
    pub(super) fn add(&mut self, operations: &Operations, ListId(list): ListId, id: OpId) {
        let list = &mut self.lists[list].operations;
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
        let list = &mut self.lists[list].operations;
        while let Some(id) = list.pop_if(|id| operations.is_done(*id)) {
            if let Some(Completion { error: Some(failure), .. }) = operations.collect(id) {
                *error = Some(failure);
            }
        }
        list.is_empty()
    }

    pub(super) fn keep(&mut self, ListId(list): ListId, call: Erased) {
        self.lists[list].kept.push(call);
    }

    /// Takes the newest operation out of the list.
    #[inline]
    pub(super) fn pop(&mut self, ListId(list): ListId) -> Option<OpId> {
        self.lists[list].operations.pop()
    }

    /// Takes out a call that it keeps. Once there is none, the list is closed.
    #[inline]
    pub(super) fn pop_kept_or_close(&mut self, ListId(list): ListId) -> Option<Erased> {
        let kept = self.lists[list].kept.pop();
        self.vacant.extend(kept.is_none().then_some(list));
        kept
    }
}
