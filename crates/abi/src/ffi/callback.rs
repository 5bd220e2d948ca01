//! The program's functions. Handles travel as plain words, so one type serves every kind of object.

use std::ffi::c_void;
use std::sync::Arc;

use crate::prelude::*;

pub(super) fn outcome(code: i32, callback: &str) -> Result<()> {
    if code == SUCCESS {
        return Ok(());
    }
    Err(Error::new(code, format_args!("the program's {callback} callback returned {code}")))
}

/// A reduction operator.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserFunction(
    Option<unsafe extern "C-unwind" fn(Buffer, Buffer, *mut i64, *mut Datatype)>,
);

const _: () = assert!(cfg!(target_endian = "little"), "a short length is also read as an int");

/// The program's operator. Each buffer has the given number of elements of the datatype, and that
/// number fits an `int`, which makes it one for a function of the plain form.
#[derive(Clone)]
pub struct UserOperator(pub(super) Arc<dyn Fn(Buffer, Buffer, i64, Datatype) + Send + Sync>);

impl UserFunction {
    pub fn operator(self) -> Option<UserOperator> {
        let function = self.0?;
        Some(UserOperator(Arc::new(move |left, result, mut length, mut datatype| {
            // SAFETY: rule 3, and what `UserOperator` says of its buffers.
            unsafe { function(left, result, &mut length, &mut datatype) }
        })))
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

/// The program's error handler, which gets a handle and a code.
pub type UserHandler = Box<dyn Fn(usize, i32) + Send + Sync>;

impl ErrhandlerFunction {
    pub fn handler(self) -> Option<UserHandler> {
        let function = self.0?;
        // SAFETY: rule 3. A narrower handle is the word's first half.
        Some(Box::new(move |mut handle, mut code| unsafe { function(&mut handle, &mut code) }))
    }
}

/// Copies an attribute. 0 copies nothing, and 1 copies the value as it is.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CopyFunction(pub(super) *const c_void);

// SAFETY: it points to code.
unsafe impl Send for CopyFunction {}
// SAFETY: as above.
unsafe impl Sync for CopyFunction {}

pub type CommCopyAttrFunction = CopyFunction;
pub type TypeCopyAttrFunction = CopyFunction;
pub type WinCopyAttrFunction = CopyFunction;

/// Deletes an attribute.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DeleteFunction(
    pub(super) Option<unsafe extern "C-unwind" fn(usize, i32, Address, Address) -> i32>,
);

pub type CommDeleteAttrFunction = DeleteFunction;
pub type TypeDeleteAttrFunction = DeleteFunction;
pub type WinDeleteAttrFunction = DeleteFunction;

/// What an attribute key does, in the language that made it.
pub trait AttributeCallbacks: Send + Sync {
    /// The copy's value, if it is to have the attribute.
    fn copy(&self, handle: usize, key: i32, value: &Attribute) -> Result<Option<Attribute>>;
    fn delete(&self, handle: usize, key: i32, value: &Attribute) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct AttributeFunctions {
    pub copy: CopyFunction,
    pub delete: DeleteFunction,
    pub state: Address,
}

impl AttributeCallbacks for AttributeFunctions {
    fn copy(&self, handle: usize, key: i32, value: &Attribute) -> Result<Option<Attribute>> {
        type Copy = unsafe extern "C-unwind" fn(
            usize,
            i32,
            Address,
            Address,
            *mut Address,
            *mut i32,
        ) -> i32;
        let CopyFunction(function) = self.copy;
        if function.addr() <= 1 {
            return Ok((function.addr() == 1).then(|| value.clone()));
        }
        let (old, mut new, mut keep) = (value.for_c(), Address(0), 0);
        // SAFETY: rule 3.
        let code = unsafe {
            let function = std::mem::transmute::<*const c_void, Copy>(function);
            function(handle, key, self.state, old, &mut new, &mut keep)
        };
        outcome(code, "attribute copy")?;
        // The address of an integer must not outlive it.
        Ok((keep != 0).then(|| if new == old { value.clone() } else { Attribute::Pointer(new) }))
    }

    fn delete(&self, handle: usize, key: i32, value: &Attribute) -> Result<()> {
        // SAFETY: rule 3.
        let code = self.delete.0.map(|it| unsafe { it(handle, key, value.for_c(), self.state) });
        outcome(code.unwrap_or(SUCCESS), "attribute delete")
    }
}

pub type GrequestQueryFunction = Option<unsafe extern "C-unwind" fn(Address, *mut Status) -> i32>;
pub type GrequestFreeFunction = Option<unsafe extern "C-unwind" fn(Address) -> i32>;
pub type GrequestCancelFunction = Option<unsafe extern "C-unwind" fn(Address, i32) -> i32>;

/// What a generalised request does, in the language that made it.
pub trait RequestCallbacks: Send + Sync {
    fn query(&self, status: &mut Status) -> Result<()>;
    fn free(&self) -> Result<()>;
    fn cancel(&self, is_complete: bool) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct RequestFunctions {
    pub query: GrequestQueryFunction,
    pub free: GrequestFreeFunction,
    pub cancel: GrequestCancelFunction,
    pub state: Address,
}

impl RequestCallbacks for RequestFunctions {
    fn query(&self, status: &mut Status) -> Result<()> {
        // SAFETY: rule 3.
        outcome(self.query.map_or(SUCCESS, |query| unsafe { query(self.state, status) }), "query")
    }

    fn free(&self) -> Result<()> {
        // SAFETY: rule 3.
        outcome(self.free.map_or(SUCCESS, |free| unsafe { free(self.state) }), "free")
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: rule 3.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.state, is_complete.into()) });
        outcome(code.unwrap_or(SUCCESS), "cancel")
    }
}
