//! Pointers to single values, arrays and strings.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use crate::error::{Error, Result};
use crate::prelude::{ERR_ARG, ERR_COUNT, ERR_VALUE_TOO_LARGE, Status};

#[cold]
fn null_pointer() -> Error {
    Error::new(ERR_ARG, format_args!("a pointer argument is null"))
}

/// Checks a count or a length.
#[inline]
pub fn length(count: impl Into<i64>) -> Result<usize> {
    #[cold]
    fn negative(count: i64) -> Error {
        Error::new(ERR_COUNT, format_args!("the count {count} is negative"))
    }
    let count = count.into();
    usize::try_from(count).map_err(|_| negative(count))
}

/// Where a result goes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Out<T>(pub(super) Option<NonNull<T>>);

/// An [`Out`] that also holds an argument.
pub type InOut<T> = Out<T>;
/// Null for `MPI_STATUS_IGNORE`.
pub type StatusOut = Out<Status>;
pub type StatusIn = InOut<Status>;
/// A `void *` that is really a `void **`.
pub type AddressOut = Out<Address>;
/// The `argv` of `main`.
pub type ArgvInOut = InOut<Texts>;

impl<T: Copy> Out<T> {
    #[inline]
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    /// Fails unless a later [`set`](Self::set) will work.
    #[inline]
    pub fn check(self) -> Result<()> {
        self.0.map(drop).ok_or_else(null_pointer)
    }

    #[inline]
    pub fn set(self, value: T) -> Result<()> {
        // SAFETY: rule 1.
        self.0.map(|to| unsafe { to.write(value) }).ok_or_else(null_pointer)
    }

    #[inline]
    pub fn get(self) -> Result<T> {
        // SAFETY: rule 1.
        self.0.map(|from| unsafe { from.read() }).ok_or_else(null_pointer)
    }

    pub fn for_later(self) -> Later<T> {
        Later(self)
    }

    /// As an array of one.
    #[inline]
    pub fn as_array(self) -> ArrayMut<T> {
        ArrayMut(self.0)
    }

    /// Changes the value in place, unless the pointer is null.
    #[inline(always)]
    pub fn update(self, change: impl FnOnce(&mut T)) {
        if let Some(mut value) = self.0 {
            // SAFETY: rule 1.
            change(unsafe { value.as_mut() });
        }
    }
}

/// An [`Out`] that a request fills when it is completed.
pub struct Later<T>(Out<T>);

// SAFETY: the program leaves it alone until the request is complete, which one thread at a time sees to.
unsafe impl<T: Send> Send for Later<T> {}
// SAFETY: likewise.
unsafe impl<T: Send> Sync for Later<T> {}

impl<T: Copy> Later<T> {
    pub fn get(&self) -> Out<T> {
        self.0
    }
}

/// An `int *` that the large-count form widens.
#[derive(Clone, Copy)]
pub enum CountOut {
    Plain(Out<i32>),
    Large(Out<i64>),
}

impl CountOut {
    pub fn get(self) -> Result<i64> {
        match self {
            Self::Plain(out) => out.get().map(i64::from),
            Self::Large(out) => out.get(),
        }
    }

    /// Fails if `count` does not fit.
    pub fn set(self, count: i64) -> Result<()> {
        match (self, i32::try_from(count)) {
            (Self::Large(out), _) => out.set(count),
            (Self::Plain(out), Ok(count)) => out.set(count),
            (Self::Plain(_), Err(_)) => Err(Error::new(
                ERR_VALUE_TOO_LARGE,
                format_args!("{count} does not fit an int: use the function's _c form"),
            )),
        }
    }

    /// Gives `MPI_UNDEFINED` for `None`, and if `count` does not fit.
    pub fn set_or_undefined(self, count: Option<i64>) -> Result<()> {
        let fits = |&count: &i64| matches!(self, Self::Large(_)) || i32::try_from(count).is_ok();
        self.set(count.filter(fits).unwrap_or(crate::prelude::UNDEFINED.into()))
    }
}

impl From<Out<i32>> for CountOut {
    fn from(out: Out<i32>) -> Self {
        Self::Plain(out)
    }
}

impl From<Out<i64>> for CountOut {
    fn from(out: Out<i64>) -> Self {
        Self::Large(out)
    }
}

/// An array whose length is another argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array<T>(*const T);

pub type Ranges = Array<[i32; 3]>;
/// It may be `MPI_UNWEIGHTED` or `MPI_WEIGHTS_EMPTY`.
pub type Weights = Array<i32>;
pub type WeightsOut = ArrayMut<i32>;
pub type Texts = Array<Text>;
pub type TextLists = Array<Texts>;

pub(super) const UNWEIGHTED: usize = 10;
pub(super) const WEIGHTS_EMPTY: usize = 11;

impl<T: 'static> Array<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// For code that serves both kinds of array, and does not write to this one.
    pub fn unwritten(self) -> ArrayMut<T> {
        ArrayMut(NonNull::new(self.0.cast_mut()))
    }

    #[inline]
    pub fn slice(self, length: usize) -> Result<&'static [T]> {
        match (length, self.0.addr() > WEIGHTS_EMPTY) {
            (0, _) => Ok(&[]),
            // SAFETY: rule 1.
            (_, true) => Ok(unsafe { std::slice::from_raw_parts(self.0, length) }),
            (_, false) => Err(null_pointer()),
        }
    }
}

impl Weights {
    pub fn is_unweighted(self) -> bool {
        self.0.addr() == UNWEIGHTED
    }
}

impl Texts {
    pub const NULL: Self = Self(std::ptr::null());

    /// The strings before the first null. There are none in a null array.
    pub fn until_null(self) -> Vec<&'static [u8]> {
        // SAFETY: rule 1; it reads no further than the null.
        let text = |index| (!self.is_null()).then(|| unsafe { *self.0.add(index) })?.bytes().ok();
        (0..).map_while(text).collect()
    }
}

/// `int`s that the large-count form widens.
#[derive(Clone, Copy)]
pub enum Counts {
    Plain(Array<i32>),
    Large(Array<i64>),
}

impl Counts {
    #[inline]
    pub fn iter(self, length: usize) -> Result<impl ExactSizeIterator<Item = i64> + Clone> {
        let (plain, large): (&[i32], &[i64]) = match self {
            Self::Plain(array) => (array.slice(length)?, &[]),
            Self::Large(array) => (&[], array.slice(length)?),
        };
        Ok((0..length).map(|at| plain.get(at).map_or_else(|| large[at], |&it| it.into())))
    }

    pub fn to_vec(self, length: usize) -> Result<Vec<i64>> {
        Ok(self.iter(length)?.collect())
    }
}

impl From<Array<i32>> for Counts {
    fn from(array: Array<i32>) -> Self {
        Self::Plain(array)
    }
}

impl From<Array<i64>> for Counts {
    fn from(array: Array<i64>) -> Self {
        Self::Large(array)
    }
}

/// An array for results, whose length is another argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ArrayMut<T>(Option<NonNull<T>>);

/// Null for `MPI_STATUSES_IGNORE`.
pub type Statuses = ArrayMut<Status>;

impl<T: Copy + 'static> ArrayMut<T> {
    /// Lends `work` an array of one.
    pub fn with_one<R>(mut value: T, work: impl FnOnce(Self) -> R) -> R {
        work(Self(Some(NonNull::from_mut(&mut value))))
    }

    /// Whether it is null, or a constant that stands for no array.
    pub fn is_ignored(self) -> bool {
        self.0.is_none_or(|start| start.addr().get() <= WEIGHTS_EMPTY)
    }

    /// One element, which is null if the array is.
    #[inline]
    pub fn at(self, index: usize) -> Out<T> {
        // SAFETY: rule 1.
        Out(self.0.map(|start| unsafe { start.add(index) }))
    }

    /// Writes `values` from the start.
    pub fn fill(self, values: impl IntoIterator<Item = T>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index).set(value))
    }

    /// What it holds now.
    #[inline]
    pub fn as_array(self) -> Array<T> {
        Array(self.0.map_or(std::ptr::null(), |start| start.as_ptr()))
    }
}

/// A pointer that is only stored and handed back.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    pub fn of<T>(value: &'static T) -> Self {
        Self(std::ptr::from_ref(value).expose_provenance())
    }

    pub(super) fn pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A string that ends with a zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(Option<NonNull<c_char>>);

impl Text {
    pub fn bytes(self) -> Result<&'static [u8]> {
        // SAFETY: rule 1.
        let bytes = |start: NonNull<c_char>| unsafe { CStr::from_ptr(start.as_ptr()) }.to_bytes();
        self.0.map(bytes).ok_or_else(null_pointer)
    }

    pub fn to_lossy(self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }
}

/// Room for a string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TextOut(ArrayMut<u8>);

impl TextOut {
    pub fn is_null(self) -> bool {
        self.0.is_ignored()
    }

    /// Writes as much of `text` as leaves room for the zero, and gives that length.
    pub fn set(self, text: impl AsRef<[u8]>, room: i32) -> Result<i32> {
        let Ok(length_max) = usize::try_from(i64::from(room) - 1) else { return Ok(0) };
        let text = &text.as_ref()[..text.as_ref().len().min(length_max)];
        self.0.fill(text.iter().copied().chain([0]))?;
        Ok(text.len() as i32)
    }

    /// For a call whose `room` is both the room and, afterwards, the room that `text` needs.
    pub fn set_sized(self, text: &[u8], room: InOut<i32>) -> Result<()> {
        self.set(text, room.get()?)?;
        room.set(text.len() as i32 + 1)
    }
}
