//! The functions of a data representation that the program registers.

use std::ffi::c_void;
use std::ops::Range;

use crate::prelude::*;

type Convert<N> =
    unsafe extern "C-unwind" fn(*mut c_void, Datatype, N, *mut u8, Offset, Address) -> i32;

fn outcome(code: i32, callback: &str) -> Result<()> {
    if code != SUCCESS {
        return fail!(ERR_CONVERSION, "the data representation's {callback} returned {code}");
    }
    Ok(())
}

/// Converts values between a buffer and their form in a file.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ConversionFunction(Option<Convert<i32>>);

impl ConversionFunction {
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    /// It was registered by `form`. `stored` has room for `values` of the buffer, which number at
    /// most `i32::MAX`.
    pub fn call(
        self,
        form: Form,
        (buffer, datatype): (Address, Datatype),
        values: Range<i64>,
        stored: &mut [u8],
        state: Address,
    ) -> Result<()> {
        let Some(function) = self.0 else { return Ok(()) };
        let (buffer, stored) = (buffer.pointer(), stored.as_mut_ptr());
        let (first, count) = (values.start, values.end - values.start);
        // SAFETY: rule 3, by which a function of the large-count form takes a wide count.
        let code = unsafe {
            match form {
                Form::Plain => function(buffer, datatype, count as i32, stored, first, state),
                Form::Large => std::mem::transmute::<Convert<i32>, Convert<i64>>(function)(
                    buffer, datatype, count, stored, first, state,
                ),
            }
        };
        outcome(code, "conversion function")
    }
}

/// Gives the size of a value in a file.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DatarepExtentFunction(
    Option<unsafe extern "C-unwind" fn(Datatype, *mut Aint, Address) -> i32>,
);

impl DatarepExtentFunction {
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    /// The result is positive.
    pub fn call(self, datatype: Datatype, state: Address) -> Result<Aint> {
        let mut extent = 0;
        // SAFETY: rule 3.
        let code = self.0.map(|function| unsafe { function(datatype, &mut extent, state) });
        outcome(code.unwrap_or(SUCCESS), "extent function")?;
        match extent {
            1.. => Ok(extent),
            _ if extent == UNDEFINED.into() => Err(crate::object::datatype::too_large()),
            _ => fail!(ERR_CONVERSION, "the data representation gives a value {extent} bytes"),
        }
    }
}
