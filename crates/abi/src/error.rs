//! Failures, and their way to an error handler.

use std::cell::RefCell;
use std::fmt;

use crate::prelude::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of a class, with a formatted cause.
macro_rules! error {
    ($class:expr, $($cause:tt)*) => {
        $crate::error::Error::new($class, format_args!($($cause)*))
    };
}

/// The same in an `Err`.
macro_rules! fail {
    ($($arguments:tt)*) => {
        Err(error!($($arguments)*))
    };
}

pub struct Error(Box<Fault>);

struct Fault {
    code: i32,
    cause: String,
    /// The call returns `MPI_ERR_IN_STATUS`, while its handler gets `code`.
    is_in_status: bool,
    /// Set if the call's own arguments do not say whose handler it is for.
    bound_handler: Option<BoundHandler>,
}

/// An error handler, and the handle that it is given.
pub struct BoundHandler(pub Ref<Handler>, pub usize);

/// An argument that may have an error handler. If it has none, the error is a stray one.
pub trait HasHandler {
    fn bound_handler(&self) -> Option<BoundHandler>;
}

impl HasHandler for () {
    fn bound_handler(&self) -> Option<BoundHandler> {
        None
    }
}

impl<T: Kind> HasHandler for Handle<T> {
    fn bound_handler(&self) -> Option<BoundHandler> {
        Some(BoundHandler(self.get().ok()?.handler()?.get(), self.word()))
    }
}

impl<T: Kind> HasHandler for InOut<Handle<T>> {
    fn bound_handler(&self) -> Option<BoundHandler> {
        self.get().ok()?.bound_handler()
    }
}

thread_local! {
    /// A code is only its class, so that programs can compare it. `MPI_Error_string` adds this.
    static LATEST: RefCell<(i32, String)> = const { RefCell::new((SUCCESS, String::new())) };
}

/// What happened at this thread's latest error, if it had `code` or may have lain in a status.
pub fn latest_cause(code: i32) -> Option<String> {
    let cause = |latest: &RefCell<(i32, String)>| {
        let (latest, cause) = &*latest.borrow();
        (*latest != SUCCESS && [*latest, ERR_IN_STATUS].contains(&code)).then(|| cause.clone())
    };
    LATEST.try_with(cause).ok().flatten()
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: i32, cause: fmt::Arguments<'_>) -> Self {
        Self(Box::new(Fault {
            code,
            cause: cause.to_string(),
            is_in_status: false,
            bound_handler: None,
        }))
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// The same cause under another class.
    pub fn classed(mut self, code: i32) -> Self {
        self.0.code = code;
        self
    }

    /// As the failure of one request among several.
    pub fn in_status(mut self) -> Self {
        self.0.is_in_status = true;
        self
    }

    /// Sends it to the handler of `owner`.
    #[cold]
    pub fn through(mut self, owner: &dyn HasHandler) -> Self {
        self.0.bound_handler = self.0.bound_handler.or_else(|| owner.bound_handler());
        self
    }

    /// Keeps it for `MPI_Error_string`, and gives the cause with the function's name.
    pub fn note(&self, function: &str) -> String {
        let cause = format!("{function}: {self}");
        let _ = LATEST.try_with(|latest| latest.replace((self.code(), cause.clone())));
        cause
    }

    /// Runs the error handler, and gives what `function` returns.
    #[cold]
    #[inline(never)]
    pub fn raise(self, function: &str, owner: &dyn HasHandler) -> i32 {
        let cause = self.note(function);
        let Fault { code, is_in_status, bound_handler, .. } =
            *self.through(owner).through(&Communicator::of_stray_errors()).0;
        if let Some(BoundHandler(handler, handle)) = bound_handler {
            handler.invoke(handle, code, &cause);
        }
        if is_in_status { ERR_IN_STATUS } else { code }
    }
}

impl HasHandler for BoundHandler {
    fn bound_handler(&self) -> Option<BoundHandler> {
        Some(BoundHandler(self.0.clone(), self.1))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error {}: {self}", self.code())
    }
}

impl From<rmpi::Error> for Error {
    #[cold]
    #[inline(never)]
    fn from(error: rmpi::Error) -> Self {
        use rmpi::Error::*;
        let class = match error {
            Rank { .. } => ERR_RANK,
            Truncated { .. } => ERR_TRUNCATE,
            ElementType { .. } | InvalidData(_) => ERR_TYPE,
            Collective { .. } => ERR_NOT_SAME,
            OutOfBounds { .. } => ERR_RMA_RANGE,
            Epoch(_) => ERR_RMA_SYNC,
            File { ref cause, .. } => OpenFile::class_of(cause),
            Argument(_) => ERR_ARG,
            OutOfMemory { .. } => ERR_NO_MEM,
            PeerLost { .. } => X_ERR_PROC_FAILED,
            RankFailed { .. } => ERR_PROC_ABORTED,
            Revoked => X_ERR_REVOKED,
            _ => ERR_OTHER,
        };
        Self::new(class, format_args!("{error}"))
    }
}
