//! What a launch can be given.

use rmpi::Result;
use rmpi::offload_support::{decode, element_code, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::Passed;
use crate::launch::Launch;
use crate::{Part, PartMut, Plain, Resident, Slice};

/// One argument of a launch. Its borrow lasts for `'a` if the launch writes to the host's memory, and
/// otherwise only for the call.
///
/// | argument | the kernel gets |
/// |---|---|
/// | a number, or a [`Value`] | a copy |
/// | [`In`], [`Out`] or [`InOut`] of a slice | a pointer to memory that lives for this launch |
/// | `&resident` or `resident.part(range)?` | a pointer to read through, with no transfer |
/// | `&mut resident` or `resident.part_mut(range)?` | the same, to write through too |
/// | [`Object`] | on a rank, any serde value |
pub trait Argument<'a> {
    #[doc(hidden)]
    fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()>;
}

/// A struct or an array that a kernel takes by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<T>(pub T);

/// A slice that is copied to the target before the kernel.
#[derive(Clone, Copy, Debug)]
pub struct In<'a, T>(pub &'a [T]);

/// A slice that is copied back after the kernel. The elements that it does not write get any values.
#[derive(Debug)]
pub struct Out<'a, T>(pub &'a mut [T]);

/// A slice that is copied both ways.
#[derive(Debug)]
pub struct InOut<'a, T>(pub &'a mut [T]);

/// A serde value for a rank's function: `Object(&value)` goes there, and `Object(&mut value)` comes
/// back too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object<T>(pub T);

impl<T: Plain> Argument<'_> for Value<T> {
    fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
        launch.push(Passed::value(self.0));
        Ok(())
    }
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Argument<'_> for $number {
            fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
                Value(self).pass(launch)
            }
        }
    )*};
}

numbers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize f32 f64);

impl<T: Plain> Argument<'_> for In<'_, T> {
    fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
        launch.push_input(bytemuck::cast_slice(self.0), element_code::<T>())
    }
}

impl<'a, 'b: 'a, T: Plain> Argument<'a> for Out<'b, T> {
    fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()> {
        launch.push_output(bytemuck::cast_slice_mut(self.0), element_code::<T>(), false)
    }
}

impl<'a, 'b: 'a, T: Plain> Argument<'a> for InOut<'b, T> {
    fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()> {
        launch.push_output(bytemuck::cast_slice_mut(self.0), element_code::<T>(), true)
    }
}

impl<T: Plain> Argument<'_> for &Slice<T> {
    fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
        launch.push_resident(&self.device, &self.span, element_code::<T>(), false)
    }
}

impl<T: Plain> Argument<'_> for &mut Slice<T> {
    fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
        launch.push_resident(&self.device, &self.span, element_code::<T>(), true)
    }
}

macro_rules! as_slices {
    ($($holder:ty, |$it:pat_param| $slice:expr;)*) => {$(
        impl<T: Plain> Argument<'_> for $holder {
            fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
                let $it = self;
                $slice.pass(launch)
            }
        }
    )*};
}

as_slices! {
    &Resident<T>, |it| &**it;
    &mut Resident<T>, |it| &mut **it;
    Part<'_, T>, |it| &*it;
    PartMut<'_, T>, |mut it| &mut *it;
}

impl<T: Serialize + ?Sized> Argument<'_> for Object<&T> {
    fn pass(self, launch: &mut Launch<'_, '_>) -> Result<()> {
        launch.push(Passed::Object { bytes: encode(self.0)?, is_written: false });
        Ok(())
    }
}

impl<'a, 'b: 'a, T: Serialize + DeserializeOwned + Send> Argument<'a> for Object<&'b mut T> {
    fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()> {
        launch.push(Passed::Object { bytes: encode(self.0)?, is_written: true });
        launch.expect_object(Box::new(|bytes, server| {
            decode(bytes, server).map(|value| *self.0 = value)
        }));
        Ok(())
    }
}

/// A tuple of up to twelve [`Argument`]s.
pub trait Arguments<'a> {
    #[doc(hidden)]
    fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()>;
}

impl Arguments<'_> for () {
    fn pass(self, _: &mut Launch<'_, '_>) -> Result<()> {
        Ok(())
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: Argument<'a>, $($rest: Argument<'a>),*> Arguments<'a> for ($first, $($rest,)*) {
            #[allow(non_snake_case)]
            fn pass(self, launch: &mut Launch<'a, '_>) -> Result<()> {
                let ($first, $($rest,)*) = self;
                $first.pass(launch)?;
                $($rest.pass(launch)?;)*
                Ok(())
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
