//! Error handlers.

use crate::prelude::*;
use crate::process;

pub enum Handler {
    /// A job ends as a whole, so this is `MPI_ERRORS_ABORT` too.
    Fatal,
    Return,
    /// With the null handle of the objects that it is for.
    Custom(UserHandler, usize),
}

static FATAL: Object<Handler> = Object::predefined(ERRORS_ARE_FATAL, Handler::Fatal);
static ABORT: Object<Handler> = Object::predefined(ERRORS_ABORT, Handler::Fatal);
static RETURN: Object<Handler> = Object::predefined(ERRORS_RETURN, Handler::Return);

impl Kind for Handler {
    const NULL: Errhandler = ERRHANDLER_NULL;
    const NOUN: &str = "error handler";
    const CLASS: i32 = ERR_ERRHANDLER;

    fn predefined(handle: Errhandler) -> Option<&'static Object<Self>> {
        [&FATAL, &ABORT, &RETURN].into_iter().find(|handler| handler.handle() == handle)
    }
}

impl Handler {
    pub fn create<T: Kind>(function: Option<UserHandler>, created: Out<Errhandler>) -> Result<()> {
        let Some(function) = function else {
            return fail!(ERR_ARG, "the handler's function is null");
        };
        created.set(Handle::new(Self::Custom(function, T::NULL.word())))
    }

    /// `handler`, if objects of kind `T` can have it.
    pub fn suited_to<T: Kind>(handler: Errhandler) -> Result<Ref<Self>> {
        match handler.get()? {
            handler if matches!(**handler, Self::Custom(_, kind) if kind != T::NULL.word()) => {
                fail!(ERR_ERRHANDLER, "the error handler was not made for a {}", T::NOUN)
            }
            handler => Ok(handler.share()),
        }
    }

    /// As [`suited_to`](Self::suited_to), where the null handle asks for the default.
    pub fn or_fatal<T: Kind>(handler: Errhandler) -> Result<Ref<Self>> {
        Self::suited_to::<T>(if handler.is_null() { ERRORS_ARE_FATAL } else { handler })
    }

    pub fn returning() -> Ref<Self> {
        RETURN.share()
    }

    /// `cause` begins with the function's name.
    pub fn invoke(&self, handle: usize, code: i32, cause: &str) {
        match self {
            Self::Fatal => {
                let class = constant_name("SUCCESS", code.into());
                let class = class.unwrap_or_else(|| format!("error code {code}"));
                process::abort(code, &format!("failed in {cause} ({class})"))
            }
            Self::Return => {}
            Self::Custom(function, _) => function(handle, code),
        }
    }
}

/// An object's error handler, which starts as `MPI_ERRORS_ARE_FATAL`.
pub struct HandlerSlot(Guarded<Option<Ref<Handler>>>);

impl HandlerSlot {
    pub const fn new() -> Self {
        Self(Guarded::new(None))
    }

    pub fn get(&self) -> Ref<Handler> {
        self.0.lock().clone().unwrap_or_else(|| FATAL.share())
    }

    pub fn is_set(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn set(&self, handler: Ref<Handler>) {
        // The old one goes after the lock, since its destructor may be the program's.
        let _old = self.0.lock().replace(handler);
    }
}
