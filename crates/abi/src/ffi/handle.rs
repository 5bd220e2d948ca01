//! Handles, and the counted objects behind them. A handle is a small constant or an address.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};

use super::InOut;
use crate::error::{Error, Result};
use crate::guarded::Guarded;
use crate::object::HandlerSlot;

/// The standard keeps all values below this for constants.
const CONSTANTS_END: usize = 4096;
/// Marks a live object, together with its kind's null handle.
const MARK: u32 = 0x726d_0000;

/// What a type of handle stands for.
pub trait Kind: Sized + Send + Sync + 'static {
    const NULL: Handle<Self>;
    /// How messages call one.
    const NOUN: &str;
    /// The error class for a bad handle.
    const CLASS: i32;

    /// The object behind a constant.
    fn predefined(_handle: Handle<Self>) -> Option<&'static Object<Self>> {
        None
    }

    /// Its error handler, if this kind has them.
    fn handler(&self) -> Option<&HandlerSlot> {
        None
    }

    /// Called when the program gets a handle for `object`.
    #[inline(always)]
    fn given(_object: &Ref<Self>) {}

    /// Called when the program gives a handle up.
    #[inline(always)]
    fn taken(_handle: Handle<Self>) {}
}

/// A `T` with a handle. Unless it is predefined, it lives on the heap as long as any [`Ref`] does.
#[repr(C)]
pub struct Object<T> {
    /// First, so that it can be read through a handle of the wrong kind.
    mark: AtomicU32,
    /// Its handle if it is predefined, else 0.
    constant: u32,
    /// What `MPI_*_toint` gave for it, or 0.
    number: AtomicI32,
    holders: AtomicUsize,
    value: T,
}

impl<T: Kind> Object<T> {
    /// For a static.
    pub const fn predefined(handle: Handle<T>, value: T) -> Self {
        assert!(handle.0 != 0 && handle.0 < CONSTANTS_END);
        Self::new(handle.0 as u32, value)
    }

    #[inline]
    const fn new(constant: u32, value: T) -> Self {
        let (mark, number) = (AtomicU32::new(MARK | T::NULL.0 as u32), AtomicI32::new(0));
        Self { mark, constant, number, holders: AtomicUsize::new(1), value }
    }

    #[inline]
    pub fn is_predefined(&self) -> bool {
        self.constant != 0
    }

    /// Its handle, which holds no count.
    #[inline]
    pub fn handle(&self) -> Handle<T> {
        let address = std::ptr::from_ref(self).expose_provenance();
        Handle(if self.is_predefined() { self.constant as usize } else { address }, PhantomData)
    }

    /// Keeps it alive. That costs nothing if it is predefined.
    #[inline]
    pub fn share(&'static self) -> Ref<T> {
        if !self.is_predefined() {
            self.holders.fetch_add(1, Relaxed);
        }
        Ref(self.into())
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

/// One count of an [`Object`].
pub struct Ref<T: Kind>(NonNull<Object<T>>);

// SAFETY: it is an `Arc` in all but name, and a `Kind` is `Send + Sync`.
unsafe impl<T: Kind> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Kind> Sync for Ref<T> {}

impl<T: Kind> Ref<T> {
    pub fn new(value: T) -> Self {
        Spare::new().fill(value)
    }

    /// Gives this count to the program.
    #[inline]
    pub fn into_handle(self) -> Handle<T> {
        T::given(&self);
        std::mem::ManuallyDrop::new(self).handle()
    }

    /// Drops it, and gives its memory if it was the last.
    #[inline]
    pub fn into_spare(self) -> Option<Spare<T>> {
        // SAFETY: it is consumed, and never dropped.
        unsafe { std::mem::ManuallyDrop::new(self).release() }
    }

    /// # Safety
    /// It is not used or dropped afterwards.
    #[inline(always)]
    unsafe fn release(&mut self) -> Option<Spare<T>> {
        if self.is_predefined()
            || (self.holders.load(Acquire) > 1 && self.holders.fetch_sub(1, AcqRel) > 1)
        {
            return None;
        }
        self.mark.store(0, Relaxed);
        if let number @ 1.. = self.number.load(Relaxed) {
            Numbers::forget(number);
        }
        // SAFETY: this was the last count of an object that `Spare::fill` put in a box.
        unsafe {
            self.0.drop_in_place();
            Some(Spare(Box::from_raw(self.0.as_ptr().cast())))
        }
    }
}

impl<T: Kind> Clone for Ref<T> {
    fn clone(&self) -> Self {
        // SAFETY: this count keeps it alive during the call.
        unsafe { self.0.as_ref() }.share()
    }
}

impl<T: Kind> Deref for Ref<T> {
    type Target = Object<T>;

    #[inline]
    fn deref(&self) -> &Object<T> {
        // SAFETY: this count keeps it alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Kind> Drop for Ref<T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// # Safety
        /// As for [`Ref::release`].
        #[inline(never)]
        unsafe fn release<T: Kind>(this: &mut Ref<T>) {
            // SAFETY: the caller's promise.
            unsafe { this.release() };
        }
        if !self.is_predefined() {
            // SAFETY: this is its drop.
            unsafe { release(self) };
        }
    }
}

/// Room for an object.
pub struct Spare<T>(Box<MaybeUninit<Object<T>>>);

impl<T: Kind> Spare<T> {
    pub fn new() -> Self {
        Self(Box::new_uninit())
    }

    #[inline]
    pub fn fill(self, value: T) -> Ref<T> {
        Ref(Box::leak(Box::write(self.0, Object::new(0, value))).into())
    }
}

/// `MPI_Comm` and its like.
#[repr(transparent)]
pub struct Handle<T>(usize, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const fn constant(value: usize) -> Self {
        assert!(value < CONSTANTS_END);
        Self(value, PhantomData)
    }

    /// The value that C sees.
    #[inline]
    pub const fn word(self) -> usize {
        self.0
    }
}

impl<T: Kind> Handle<T> {
    /// Makes an object, of which the program holds the one count.
    pub fn new(value: T) -> Self {
        Ref::new(value).into_handle()
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self == T::NULL
    }

    /// The object, for the length of the call.
    #[inline]
    pub fn get(self) -> Result<&'static Object<T>> {
        self.find().ok_or_else(|| self.invalid_handle())
    }

    /// As [`get`](Self::get), where the null handle is allowed.
    #[inline]
    pub fn optional(self) -> Result<Option<&'static Object<T>>> {
        if self.is_null() { Ok(None) } else { self.get().map(Some) }
    }

    /// As [`get`](Self::get), without making an error.
    #[inline(always)]
    pub fn find(self) -> Option<&'static Object<T>> {
        if self.0 < CONSTANTS_END {
            return T::predefined(self);
        }
        let object = std::ptr::with_exposed_provenance::<Object<T>>(self.0);
        // SAFETY: rule 2. The checks only catch most programs that break it.
        unsafe {
            (object.is_aligned() && (*object).mark.load(Relaxed) == MARK | T::NULL.0 as u32)
                .then(|| &*object)
        }
    }

    #[cold]
    pub(super) fn invalid_handle(self) -> Error {
        invalid(T::CLASS, T::NOUN, (!self.is_null()).then_some(self.0))
    }

    pub fn to_int(self) -> i32 {
        match self.find().filter(|object| !object.is_predefined()) {
            Some(object) => Numbers::assign(&object.number, self.0),
            None => self.0.min(CONSTANTS_END - 1) as i32,
        }
    }

    pub fn from_int(number: i32) -> Self {
        let constant = usize::try_from(number).ok().filter(|&word| word < CONSTANTS_END);
        let word = constant.or_else(|| NUMBERS.lock().addresses.get(&number).copied());
        Self(word.unwrap_or(0), PhantomData)
    }
}

fn invalid(class: i32, noun: &str, word: Option<usize>) -> Error {
    match word {
        None => Error::new(class, format_args!("the {noun} is the null handle")),
        Some(word) => {
            Error::new(class, format_args!("{word:#x} is no {noun}, or one that was freed"))
        }
    }
}

impl<T: Kind> InOut<Handle<T>> {
    /// Takes over the program's count, and leaves it the null handle.
    #[inline]
    pub fn take(self) -> Result<Ref<T>> {
        let object = self.get()?.get()?;
        self.set(T::NULL)?;
        T::taken(object.handle());
        Ok(Ref(object.into()))
    }

    /// The object that a call is about to free, which must be the program's own.
    pub fn freeable(self) -> Result<&'static Object<T>> {
        let object = self.get()?.get()?;
        if object.is_predefined() {
            return Err(Error::new(
                T::CLASS,
                format_args!("a predefined {} cannot be freed", T::NOUN),
            ));
        }
        Ok(object)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// The integers that stand for handles. An object gets one when it is first asked for.
struct Numbers {
    addresses: BTreeMap<i32, usize>,
    vacant: Vec<i32>,
}

static NUMBERS: Guarded<Numbers> =
    Guarded::new(Numbers { addresses: BTreeMap::new(), vacant: Vec::new() });

impl Numbers {
    fn assign(slot: &AtomicI32, address: usize) -> i32 {
        let mut numbers = NUMBERS.lock();
        if slot.load(Relaxed) == 0 {
            let fresh = (CONSTANTS_END + numbers.addresses.len()) as i32;
            let number = numbers.vacant.pop().unwrap_or(fresh);
            numbers.addresses.insert(number, address);
            slot.store(number, Relaxed);
        }
        slot.load(Relaxed)
    }

    #[cold]
    fn forget(number: i32) {
        let mut numbers = NUMBERS.lock();
        numbers.addresses.remove(&number);
        numbers.vacant.push(number);
    }
}
