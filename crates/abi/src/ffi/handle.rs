//! Handles, and the counted objects behind them. [`abi::Word`] says what a handle is.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::numbers::{self, Number};
use super::{InOut, abi};
use crate::error::{Error, Result};
use crate::object::HandlerSlot;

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
    number: Number,
    holders: AtomicUsize,
    value: T,
}

impl<T> Object<T> {
    #[inline]
    const fn new(mark: u32, constant: u32, value: T) -> Self {
        let (mark, holders) = (AtomicU32::new(mark), AtomicUsize::new(1));
        Self { mark, constant, number: Number::unassigned(), holders, value }
    }

    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }
}

impl<T: Kind> Object<T> {
    /// Marks a live object of this kind.
    const MARK: u32 = {
        let (mut mark, mut noun) = (0x726d_0000_u32, T::NOUN.as_bytes());
        while let [first, rest @ ..] = noun {
            (mark, noun) = (mark.wrapping_mul(31).wrapping_add(*first as u32), rest);
        }
        mark
    };

    /// For a static.
    pub const fn predefined(handle: Handle<T>, value: T) -> Self {
        assert!(handle.0 != 0 && abi::is_constant(handle.word()));
        Self::new(Self::MARK, handle.word() as u32, value)
    }

    #[inline]
    pub fn is_predefined(&self) -> bool {
        self.constant != 0
    }

    /// Its handle, which holds no count.
    #[inline]
    pub fn handle(&self) -> Handle<T> {
        let own = cfg_select! {
            mpich => abi::word_of(T::NULL.word(), self.number.get()),
            _ => self.address(),
        };
        Handle(if self.is_predefined() { self.constant as abi::Word } else { own }, PhantomData)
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
        // SAFETY: this was the last count of an object that `Spare::fill` put in a box.
        unsafe {
            (&raw mut (*self.0.as_ptr()).value).drop_in_place();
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
pub struct Spare<T>(Box<Object<MaybeUninit<T>>>);

impl<T: Kind> Spare<T> {
    pub fn new() -> Self {
        let room = Box::new(Object::new(0, 0, MaybeUninit::uninit()));
        if cfg!(mpich) {
            room.number.assign(room.address());
        }
        Self(room)
    }

    #[inline]
    pub fn fill(self, value: T) -> Ref<T> {
        let room = Box::leak(self.0);
        (*room.mark.get_mut(), *room.holders.get_mut()) = (Object::<T>::MARK, 1);
        room.value.write(value);
        Ref(NonNull::from_mut(room).cast())
    }
}

/// `MPI_Comm` and its like.
#[repr(transparent)]
pub struct Handle<T>(abi::Word, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const fn constant(value: usize) -> Self {
        assert!(abi::is_constant(value));
        Self(value as abi::Word, PhantomData)
    }

    /// The value that C sees.
    #[inline]
    pub const fn word(self) -> usize {
        self.0 as _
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
        if abi::is_constant(self.word()) {
            return T::predefined(self);
        }
        let address = cfg_select! {
            mpich => Some(numbers::address_of(abi::number_in(self.word()))).filter(|&it| it != 0)?,
            _ => self.0,
        };
        let object = std::ptr::with_exposed_provenance::<Object<T>>(address);
        // SAFETY: rule 2. The checks only catch most programs that break it.
        unsafe {
            (object.is_aligned() && (*object).mark.load(Relaxed) == Object::<T>::MARK)
                .then(|| &*object)
        }
    }

    /// Its index in a table of the predefined operators or datatypes, or else one beyond.
    #[inline(always)]
    pub const fn place(self) -> usize {
        abi::place(T::NULL.word(), self.word())
    }

    pub fn at_place(place: usize) -> Self {
        Self::constant(abi::at_place(T::NULL.word(), place))
    }

    #[cold]
    pub(super) fn invalid_handle(self) -> Error {
        invalid(T::CLASS, T::NOUN, (!self.is_null()).then_some(self.word()))
    }

    pub fn to_int(self) -> i32 {
        if cfg!(mpich) {
            return self.word() as i32;
        }
        match self.find().filter(|object| !object.is_predefined()) {
            Some(object) => object.number.assign(self.word()) as i32,
            None => self.word().min(numbers::FIRST as usize - 1) as i32,
        }
    }

    pub fn from_int(number: i32) -> Self {
        let number = number as u32;
        let is_own_word = cfg!(mpich) || number < numbers::FIRST;
        let word = if is_own_word { number as usize } else { numbers::address_of(number) };
        Self(word as abi::Word, PhantomData)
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
