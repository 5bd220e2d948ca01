//! The program's functions. Handles travel as plain words, so one type serves every kind of object.

use std::ffi::c_void;

use super::Address;
use crate::prelude::{Datatype, Error, Result, SUCCESS, Status};

fn outcome(code: i32, callback: &str) -> Result<()> {
    if code == SUCCESS {
        return Ok(());
    }
    Err(Error::new(code, format_args!("the program's {callback} callback returned {code}")))
}

/// A reduction operator.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserFunction(
    Option<unsafe extern "C-unwind" fn(*mut u8, *mut u8, *mut i64, *mut Datatype)>,
);

const _: () = assert!(cfg!(target_endian = "little"), "a short length is also read as an int");

impl UserFunction {
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    /// `length` fits an `int`, which makes it one for a function of the plain form.
    ///
    /// # Safety
    /// Each buffer has `length` elements of `datatype`.
    pub(super) unsafe fn call(
        self,
        left: *mut u8,
        result: *mut u8,
        mut length: i64,
        mut datatype: Datatype,
    ) {
        if let Some(function) = self.0 {
            // SAFETY: rule 3, and the caller's promise.
            unsafe { function(left, result, &mut length, &mut datatype) };
        }
    }
}

/// An error handler.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ErrhandlerFunction(Option<unsafe extern "C-unwind" fn(*mut usize, *mut i32, ...)>);

pub type CommErrhandlerFunction = ErrhandlerFunction;
pub type FileErrhandlerFunction = ErrhandlerFunction;
pub type SessionErrhandlerFunction = ErrhandlerFunction;
pub type WinErrhandlerFunction = ErrhandlerFunction;

impl ErrhandlerFunction {
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    pub fn call(self, mut handle: usize, mut code: i32) {
        if let Some(function) = self.0 {
            // SAFETY: rule 3.
            unsafe { function(&mut handle, &mut code) };
        }
    }
}

/// Copies an attribute. 0 copies nothing, and 1 copies the value as it is.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CopyFunction(*const c_void);

// SAFETY: it points to code.
unsafe impl Send for CopyFunction {}
// SAFETY: as above.
unsafe impl Sync for CopyFunction {}

pub type CommCopyAttrFunction = CopyFunction;
pub type TypeCopyAttrFunction = CopyFunction;
pub type WinCopyAttrFunction = CopyFunction;

impl CopyFunction {
    /// The copy's value, if it is to have the attribute.
    pub fn call(
        self,
        handle: usize,
        key: i32,
        state: Address,
        value: Address,
    ) -> Result<Option<Address>> {
        type Copy = unsafe extern "C-unwind" fn(
            usize,
            i32,
            Address,
            Address,
            *mut Address,
            *mut i32,
        ) -> i32;
        if self.0.addr() <= 1 {
            return Ok((self.0.addr() == 1).then_some(value));
        }
        let (mut copy, mut keep) = (Address(0), 0);
        // SAFETY: rule 3.
        let code = unsafe {
            std::mem::transmute::<*const c_void, Copy>(self.0)(
                handle, key, state, value, &mut copy, &mut keep,
            )
        };
        outcome(code, "attribute copy").map(|()| (keep != 0).then_some(copy))
    }
}

/// Deletes an attribute.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DeleteFunction(Option<unsafe extern "C-unwind" fn(usize, i32, Address, Address) -> i32>);

pub type CommDeleteAttrFunction = DeleteFunction;
pub type TypeDeleteAttrFunction = DeleteFunction;
pub type WinDeleteAttrFunction = DeleteFunction;

impl DeleteFunction {
    pub fn call(self, handle: usize, key: i32, state: Address, value: Address) -> Result<()> {
        // SAFETY: rule 3.
        let code =
            self.0.map_or(SUCCESS, |function| unsafe { function(handle, key, value, state) });
        outcome(code, "attribute delete")
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct GrequestQueryFunction(Option<unsafe extern "C-unwind" fn(Address, *mut Status) -> i32>);

impl GrequestQueryFunction {
    pub fn call(self, state: Address, status: &mut Status) -> Result<()> {
        // SAFETY: rule 3.
        outcome(self.0.map_or(SUCCESS, |function| unsafe { function(state, status) }), "query")
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct GrequestFreeFunction(Option<unsafe extern "C-unwind" fn(Address) -> i32>);

impl GrequestFreeFunction {
    pub fn call(self, state: Address) -> Result<()> {
        // SAFETY: rule 3.
        outcome(self.0.map_or(SUCCESS, |function| unsafe { function(state) }), "free")
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct GrequestCancelFunction(Option<unsafe extern "C-unwind" fn(Address, i32) -> i32>);

impl GrequestCancelFunction {
    pub fn call(self, state: Address, is_complete: bool) -> Result<()> {
        // SAFETY: rule 3.
        let code =
            self.0.map_or(SUCCESS, |function| unsafe { function(state, is_complete.into()) });
        outcome(code, "cancel")
    }
}
