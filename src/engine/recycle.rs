//! Boxes and lists whose memory a thread reuses, so that a call in steady state allocates nothing.
//!
//! Rule: a kept block comes from the global allocator with its shelf's layout, and nothing else
//! points to it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::ptr::NonNull;

/// Enough for some hundreds of calls under way at once.
const KEPT_BYTES_MAX: usize = 1 << 20;
/// Shelves are searched in turn, and a program's calls have few sizes.
const SHELVES_MAX: usize = 64;

#[derive(Default)]
struct Store {
    shelves: Vec<(Layout, Vec<NonNull<u8>>)>,
    bytes: usize,
}

impl Store {
    #[inline]
    fn take(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let block = self.shelves.iter_mut().find(|shelf| shelf.0 == layout)?.1.pop()?;
        self.bytes -= layout.size();
        Some(block)
    }

    #[inline]
    fn keep(&mut self, block: NonNull<u8>, layout: Layout) -> bool {
        if self.bytes + layout.size() > KEPT_BYTES_MAX {
            return false;
        }
        let count = self.shelves.len();
        match self.shelves.iter_mut().find(|shelf| shelf.0 == layout) {
            Some((_, blocks)) => blocks.push(block),
            None if count < SHELVES_MAX => self.shelves.push((layout, vec![block])),
            None => return false,
        }
        self.bytes += layout.size();
        true
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        for (layout, blocks) in &self.shelves {
            // SAFETY: the rule.
            blocks.iter().for_each(|block| unsafe { alloc::dealloc(block.as_ptr(), *layout) });
        }
    }
}

thread_local! {
    static STORE: RefCell<Store> = const { RefCell::new(Store { shelves: Vec::new(), bytes: 0 }) };
}

fn take(layout: Layout) -> Option<NonNull<u8>> {
    STORE.try_with(|store| store.borrow_mut().take(layout)).ok().flatten()
}

/// # Safety
/// Unless `layout` is empty, `block` is as the rule asks.
unsafe fn give(block: NonNull<u8>, layout: Layout) {
    let is_kept = || STORE.try_with(|store| store.borrow_mut().keep(block, layout)) == Ok(true);
    if layout.size() > 0 && !is_kept() {
        // SAFETY: the caller's promise.
        unsafe { alloc::dealloc(block.as_ptr(), layout) }
    }
}

/// An ordinary box, made in place. Dropping it frees its memory; [`unbox`] and [`discard`] keep it.
#[inline]
pub(crate) fn boxed<T>(make: impl FnOnce() -> T) -> Box<T> {
    let kept = if size_of::<T>() == 0 { None } else { take(Layout::new::<T>()) };
    // SAFETY: the rule.
    let room = kept.map_or_else(Box::new_uninit, |at| unsafe { Box::from_raw(at.as_ptr().cast()) });
    Box::write(room, make())
}

#[inline]
pub(crate) fn unbox<T>(value: Box<T>) -> T {
    let block = NonNull::from(Box::leak(value));
    // SAFETY: the box is given up, and its value leaves before its block does.
    unsafe {
        let value = block.read();
        give(block.cast(), Layout::new::<T>());
        value
    }
}

#[inline]
fn discard<T: ?Sized>(value: Box<T>) {
    let (layout, block) = (Layout::for_value(&*value), NonNull::from(Box::leak(value)));
    // SAFETY: as in `unbox`. A destructor that panics only leaks the block.
    unsafe {
        block.drop_in_place();
        give(block.cast(), layout);
    }
}

/// A box that others point into. Moving a `Box` would claim sole access to its value; moving this
/// claims nothing.
pub(crate) struct Placed<T>(Erased, PhantomData<T>);

/// A [`Placed`] of any type.
pub(crate) struct Erased {
    value: NonNull<()>,
    discard: unsafe fn(NonNull<()>),
}

// SAFETY: a `Placed` says for itself what threads may do, and `erase` asks for a value that may move.
unsafe impl Send for Erased {}
// SAFETY: it shows nothing through a reference.
unsafe impl Sync for Erased {}

impl<T> Placed<T> {
    #[inline]
    pub(crate) fn new(value: T) -> Self {
        let value = NonNull::from(Box::leak(boxed(|| value))).cast();
        // SAFETY: only `drop` calls it, with this very box.
        let discard =
            |value: NonNull<()>| discard(unsafe { Box::<T>::from_raw(value.as_ptr().cast()) });
        Self(Erased { value, discard }, PhantomData)
    }

    #[inline]
    pub(crate) fn into_inner(self) -> T {
        // SAFETY: it is the box that `new` made, and is not dropped again.
        unbox(unsafe { Box::from_raw(ManuallyDrop::new(self).0.value.as_ptr().cast()) })
    }

    /// # Safety
    /// `T` is `Send`, and the result is dropped while what it borrows is alive, or never.
    pub(crate) unsafe fn erase(self) -> Erased {
        self.0
    }
}

impl<T> Deref for Placed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: it owns the value.
        unsafe { self.0.value.cast().as_ref() }
    }
}

impl<T> DerefMut for Placed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: it owns the value.
        unsafe { self.0.value.cast().as_mut() }
    }
}

impl Drop for Erased {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the two belong together.
        unsafe { (self.discard)(self.value) }
    }
}

/// A boxed future whose memory is kept when it is dropped.
pub(crate) struct BoxedFuture<'a, T>(ManuallyDrop<Box<dyn Future<Output = T> + Send + 'a>>);

impl<'a, T> BoxedFuture<'a, T> {
    #[inline]
    pub(crate) fn new<F: Future<Output = T> + Send + 'a>(make: impl FnOnce() -> F) -> Self {
        Self(ManuallyDrop::new(boxed(make)))
    }
}

impl<T> Unpin for BoxedFuture<'_, T> {}

impl<T> Future for BoxedFuture<'_, T> {
    type Output = T;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> std::task::Poll<T> {
        // SAFETY: the future never leaves its block, and is dropped there.
        unsafe { Pin::new_unchecked(&mut **self.get_mut().0) }.poll(context)
    }
}

impl<T> Drop for BoxedFuture<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        discard(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

/// A vector whose memory is kept when it is dropped.
pub struct List<T>(Vec<T>);

impl<T> List<T> {
    /// It grows beyond `count` as any vector does.
    #[inline]
    pub fn with_capacity(count: usize) -> Self {
        if count == 0 {
            return Self::default();
        }
        // Few sizes make few shelves.
        let count = count.max(8).checked_next_power_of_two().unwrap_or(count);
        Self(match Layout::array::<T>(count).ok().and_then(take) {
            // SAFETY: the rule.
            Some(block) => unsafe { Vec::from_raw_parts(block.as_ptr().cast(), 0, count) },
            None => Vec::with_capacity(count),
        })
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<T> for List<T> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        let (least, most) = items.size_hint();
        let mut list = Self::with_capacity(most.unwrap_or(least));
        list.extend(items);
        list
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T> Drop for List<T> {
    #[inline]
    fn drop(&mut self) {
        self.0.clear();
        let mut items = ManuallyDrop::new(std::mem::take(&mut self.0));
        let layout = Layout::array::<T>(items.capacity()).expect("the vector has it");
        let block = NonNull::new(items.as_mut_ptr()).expect("a vector is never null");
        // SAFETY: the vector is given up, and that is how it allocates.
        unsafe { give(block.cast(), layout) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn memory_comes_back_and_values_are_dropped_once() {
        let counted = Arc::new(());
        let first = boxed(|| (counted.clone(), 7_u64));
        let place = std::ptr::from_ref(&*first).addr();
        assert_eq!(unbox(first).1, 7);
        let second = boxed(|| (counted.clone(), 8_u64));
        assert_eq!(std::ptr::from_ref(&*second).addr(), place);
        discard(second);

        let list: List<_> = std::iter::repeat_n(counted.clone(), 5).collect();
        let place = list.as_ptr().addr();
        drop(list);
        assert_eq!(List::<Arc<()>>::with_capacity(7).as_ptr().addr(), place);
        let held = counted.clone();
        drop(BoxedFuture::new(|| async move { drop(held) }));
        drop((List::from_iter([(); 3]), unbox(boxed(|| ()))));
        assert_eq!(Arc::strong_count(&counted), 1);
    }

    #[test]
    fn a_thread_keeps_only_so_much() {
        drop(Vec::from_iter((0..100).map(|_| List::<u8>::with_capacity(1 << 16))));
        assert_eq!(STORE.with_borrow(|store| store.bytes), KEPT_BYTES_MAX);
    }
}
