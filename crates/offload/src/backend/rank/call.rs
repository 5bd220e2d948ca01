//! How a server's function gets its arguments.

use std::any::type_name;
use std::fmt;
use std::ops::{Deref, DerefMut};

use rmpi::offload_support::{decode, element_code, encode, name_of_element};
use rmpi::{Comm, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Object, Plain, Value};

/// An argument as it has come. The number is its element's code.
pub enum Given<'a> {
    Value(&'a [u8], u32),
    Read(&'a [u8], u32),
    Written(&'a mut [u8], u32),
    Object(&'a [u8]),
    /// With room for why it could not be encoded again.
    WrittenObject(&'a mut Vec<u8>, &'a mut Option<Error>),
}

impl Given<'_> {
    fn refuse<T>(&self) -> Error {
        let given = match self {
            Self::Value(_, element) => format!("a value of {}", name_of_element(*element)),
            Self::Read(_, element) => format!("{} to read", name_of_element(*element)),
            Self::Written(_, element) => format!("{} to write", name_of_element(*element)),
            Self::Object(_) => "an object to read".into(),
            Self::WrittenObject(..) => "an object to write".into(),
        };
        Error::Argument(format!("the function takes {}, but is given {given}", type_name::<T>()))
    }
}

/// One launch, as a [`Server`](crate::Server)'s function sees it.
pub struct Call<'a> {
    comm: &'a Comm,
    client: usize,
    items: &'a [usize],
    given: Vec<Given<'a>>,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        comm: &'a Comm,
        client: usize,
        items: &'a [usize],
        given: Vec<Given<'a>>,
    ) -> Self {
        Self { comm, client, items, given }
    }

    /// Takes the arguments, as a tuple of [`Parameter`]s. It fails if the launch has others.
    pub fn arguments<P: Parameters<'a>>(&mut self) -> Result<P> {
        P::take(std::mem::take(&mut self.given), self.client)
    }

    /// The launch's extent along each of its axes. The function is called once, for all of it.
    pub fn extent(&self) -> &'a [usize] {
        self.items
    }

    /// The communicator that is being served.
    pub fn comm(&self) -> &'a Comm {
        self.comm
    }

    /// The rank that has asked.
    pub fn client(&self) -> usize {
        self.client
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("client", &self.client)
            .field("extent", &self.items)
            .finish_non_exhaustive()
    }
}

/// What a server's function can take.
///
/// | it takes | for the argument |
/// |---|---|
/// | a number, or [`Value<T>`] | the same |
/// | `&[T]` | [`In`](crate::In), or resident data |
/// | `&mut [T]` | [`Out`](crate::Out), [`InOut`](crate::InOut), or resident data to write |
/// | [`Object<T>`] | `Object(&value)` |
/// | [`ObjectMut<T>`] | `Object(&mut value)` |
pub trait Parameter<'a>: Sized {
    #[doc(hidden)]
    fn take(given: Given<'a>, client: usize) -> Result<Self>;
}

/// As in messages, `u8` matches every type.
fn is_of<T: Plain>(element: u32) -> bool {
    element == element_code::<T>() || [element, element_code::<T>()].contains(&element_code::<u8>())
}

fn uncastable<T>(error: bytemuck::PodCastError) -> Error {
    Error::Argument(format!("the bytes are no {}: {error}", type_name::<T>()))
}

impl<'a, T: Plain> Parameter<'a> for Value<T> {
    fn take(given: Given<'a>, _: usize) -> Result<Self> {
        match given {
            Given::Value(bytes, element) if is_of::<T>(element) => {
                bytemuck::try_pod_read_unaligned(bytes).map(Value).map_err(uncastable::<T>)
            }
            other => Err(other.refuse::<T>()),
        }
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl<'a> Parameter<'a> for $number {
            fn take(given: Given<'a>, client: usize) -> Result<Self> {
                Value::take(given, client).map(|Value(number)| number)
            }
        }
    )*};
}

numbers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize f32 f64);

impl<'a, T: Plain> Parameter<'a> for &'a [T] {
    fn take(given: Given<'a>, _: usize) -> Result<Self> {
        let bytes: &[u8] = match given {
            Given::Read(bytes, element) if is_of::<T>(element) => bytes,
            Given::Written(bytes, element) if is_of::<T>(element) => bytes,
            other => return Err(other.refuse::<Self>()),
        };
        bytemuck::try_cast_slice(bytes).map_err(uncastable::<Self>)
    }
}

impl<'a, T: Plain> Parameter<'a> for &'a mut [T] {
    fn take(given: Given<'a>, _: usize) -> Result<Self> {
        match given {
            Given::Written(bytes, element) if is_of::<T>(element) => {
                bytemuck::try_cast_slice_mut(bytes).map_err(uncastable::<Self>)
            }
            other => Err(other.refuse::<Self>()),
        }
    }
}

impl<'a, T: DeserializeOwned> Parameter<'a> for Object<T> {
    fn take(given: Given<'a>, client: usize) -> Result<Self> {
        match given {
            Given::Object(bytes) => decode(bytes, client).map(Object),
            Given::WrittenObject(bytes, _) => decode(bytes, client).map(Object),
            other => Err(other.refuse::<Self>()),
        }
    }
}

/// An object that a server's function may change. It goes back to the caller once it is dropped.
pub struct ObjectMut<'a, T: Serialize> {
    value: T,
    encoded: &'a mut Vec<u8>,
    failure: &'a mut Option<Error>,
}

impl<'a, T: Serialize + DeserializeOwned> Parameter<'a> for ObjectMut<'a, T> {
    fn take(given: Given<'a>, client: usize) -> Result<Self> {
        match given {
            Given::WrittenObject(encoded, failure) => {
                Ok(Self { value: decode(encoded, client)?, encoded, failure })
            }
            other => Err(other.refuse::<Self>()),
        }
    }
}

impl<T: Serialize> Deref for ObjectMut<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Serialize> DerefMut for ObjectMut<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Serialize> Drop for ObjectMut<'_, T> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            *self.failure = encode(&self.value).map(|bytes| *self.encoded = bytes).err();
        }
    }
}

/// A tuple of up to twelve [`Parameter`]s.
pub trait Parameters<'a>: Sized {
    #[doc(hidden)]
    fn take(given: Vec<Given<'a>>, client: usize) -> Result<Self>;
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: Parameter<'a>, $($rest: Parameter<'a>),*> Parameters<'a> for ($first, $($rest,)*) {
            fn take(given: Vec<Given<'a>>, client: usize) -> Result<Self> {
                let mut given = counted(given, [stringify!($first) $(, stringify!($rest))*].len())?;
                Ok((next::<$first>(&mut given, client)?, $(next::<$rest>(&mut given, client)?,)*))
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

fn counted(
    given: Vec<Given<'_>>,
    wanted: usize,
) -> Result<impl Iterator<Item = (usize, Given<'_>)>> {
    match given.len() {
        count if count == wanted => Ok((1..).zip(given)),
        count => Err(Error::Argument(format!(
            "the function takes {wanted} arguments, but is given {count}"
        ))),
    }
}

fn next<'a, P: Parameter<'a>>(
    given: &mut impl Iterator<Item = (usize, Given<'a>)>,
    client: usize,
) -> Result<P> {
    let (number, given) = given.next().expect("they were counted");
    P::take(given, client).map_err(|error| Error::Argument(format!("argument {number}: {error}")))
}
