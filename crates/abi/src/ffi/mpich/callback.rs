//! The callbacks through which MPICH's Fortran and C++ bindings reach the program's procedures.

use std::mem::transmute;
use std::sync::Arc;

use crate::ffi::callback::{UserOperator, outcome};
use crate::prelude::*;

/// Frees a callback's extra state.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DestructorFunction(Option<unsafe extern "C" fn(Address)>);

/// Extra state that is freed with its callback.
struct OwnedState(Address, DestructorFunction);

impl OwnedState {
    /// A closure that calls this holds the whole, and so puts off the drop.
    fn address(&self) -> Address {
        self.0
    }
}

impl Drop for OwnedState {
    fn drop(&mut self) {
        if let Some(destroy) = self.1.0 {
            // SAFETY: rule 3.
            unsafe { destroy(self.0) };
        }
    }
}

/// An operator that gets extra state.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct StatefulUserFunction(
    Option<unsafe extern "C-unwind" fn(Buffer, Buffer, i64, Datatype, Address)>,
);

impl StatefulUserFunction {
    pub fn operator(self, state: Address, destructor: DestructorFunction) -> Option<UserOperator> {
        let (function, state) = (self.0?, OwnedState(state, destructor));
        Some(UserOperator(Arc::new(move |left, result, length, datatype| {
            // SAFETY: rule 3, and what `UserOperator` says of its buffers.
            unsafe { function(left, result, length, datatype, state.address()) }
        })))
    }
}

/// An error handler that gets extra state. A handle of either width fills one register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct StatefulErrhandlerFunction(Option<unsafe extern "C-unwind" fn(usize, i32, Address)>);

impl StatefulErrhandlerFunction {
    pub fn handler(self, state: Address, destructor: DestructorFunction) -> Option<UserHandler> {
        let (function, state) = (self.0?, OwnedState(state, destructor));
        // SAFETY: rule 3.
        Some(Box::new(move |handle, code| unsafe { function(handle, code, state.address()) }))
    }
}

/// Calls a copy function of another language.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CopyProxy(
    unsafe extern "C-unwind" fn(
        CopyFunction,
        i32,
        i32,
        Address,
        i32,
        Address,
        *mut Address,
        *mut i32,
    ) -> i32,
);

/// Calls a delete function of another language.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct DeleteProxy(
    unsafe extern "C-unwind" fn(DeleteFunction, i32, i32, i32, Address, Address) -> i32,
);

/// An attribute key's functions, which only their proxies can call.
pub struct Proxied(pub AttributeFunctions, pub CopyProxy, pub DeleteProxy);

impl AttributeCallbacks for Proxied {
    fn copy(&self, handle: usize, key: i32, value: &Attribute) -> Result<Option<Attribute>> {
        let Self(AttributeFunctions { copy, state, .. }, CopyProxy(proxy), _) = *self;
        if copy.0.is_null() {
            return Ok(None);
        }
        let (mut new, mut keep, kind) = (Address(0), 0, value.is_integer().into());
        // SAFETY: rule 3.
        let code = unsafe {
            proxy(copy, handle as i32, key, state, kind, value.word(), &mut new, &mut keep)
        };
        outcome(code, "attribute copy")?;
        Ok((keep != 0).then(|| Attribute::new(new, value.is_integer())))
    }

    fn delete(&self, handle: usize, key: i32, value: &Attribute) -> Result<()> {
        let Self(AttributeFunctions { delete, state, .. }, _, DeleteProxy(proxy)) = *self;
        if delete.0.is_none() {
            return Ok(());
        }
        let kind = value.is_integer().into();
        // SAFETY: rule 3.
        let code = unsafe { proxy(delete, handle as i32, key, kind, value.word(), state) };
        outcome(code, "attribute delete")
    }
}

/// A generalised request's functions, which are really subroutines: they take each argument by
/// reference, and give their code in the last.
pub struct InFortran(pub RequestFunctions);

impl RequestCallbacks for InFortran {
    fn query(&self, status: &mut Status) -> Result<()> {
        // SAFETY: rule 3, for a subroutine.
        let query: Option<extern "C-unwind" fn(Address, &mut Status, &mut i32)> =
            unsafe { transmute(self.0.query) };
        let mut code = SUCCESS;
        query.inspect(|query| query(self.0.state, status, &mut code));
        outcome(code, "query")
    }

    fn free(&self) -> Result<()> {
        // SAFETY: as above.
        let free: Option<extern "C-unwind" fn(Address, &mut i32)> =
            unsafe { transmute(self.0.free) };
        let mut code = SUCCESS;
        free.inspect(|free| free(self.0.state, &mut code));
        outcome(code, "free")
    }

    fn cancel(&self, is_complete: bool) -> Result<()> {
        // SAFETY: as above.
        let cancel: Option<extern "C-unwind" fn(Address, &mut i32, &mut i32)> =
            unsafe { transmute(self.0.cancel) };
        let mut code = SUCCESS;
        cancel.inspect(|cancel| cancel(self.0.state, &mut is_complete.into(), &mut code));
        outcome(code, "cancel")
    }
}
