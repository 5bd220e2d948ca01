//! Error classes, codes, strings and handlers.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::latest_cause;
use crate::prelude::*;

/// What the program added, by code. A class is a code whose class is itself.
static ADDED: Guarded<BTreeMap<i32, Added>> = Guarded::new(BTreeMap::new());
/// The greatest class: the attribute `MPI_LASTUSEDCODE`.
pub(super) static LAST_CLASS: AtomicI32 = AtomicI32::new(ERR_LASTCODE);

struct Added {
    class: i32,
    text: Option<Vec<u8>>,
}

/// In the order of the classes in `constants.rs`.
#[rustfmt::skip]
const MEANINGS: &[&str] = &[
    "no error", "invalid buffer", "invalid count", "invalid datatype", "invalid tag",
    "invalid communicator", "invalid rank", "invalid request", "invalid root", "invalid group",
    "invalid operator", "invalid topology", "invalid dimensions", "invalid argument",
    "unknown error", "message truncated", "other error", "internal error", "request is pending",
    "the error is in a status", "permission denied", "invalid access mode", "invalid assertion",
    "invalid file name", "invalid base address", "data conversion failed", "invalid displacement",
    "data representation exists", "file exists", "file is in use", "invalid file", "invalid info key",
    "no such info key", "invalid info value", "invalid info object", "input or output failed",
    "invalid attribute key", "invalid lock type", "no such service name", "out of memory",
    "ranks disagree on a collective call", "no space left", "no such file", "invalid port",
    "quota exceeded", "read-only file", "memory cannot be attached", "conflicting accesses to a window",
    "access outside the window", "memory cannot be shared", "wrong synchronisation of a window",
    "invalid service name", "invalid size", "cannot spawn", "unsupported data representation",
    "unsupported operation", "invalid window", "wrong flavour of window", "a process has ended",
    "value too large", "invalid session", "invalid error handler", "ABI error",
];

fn class_name(code: i32) -> Option<String> {
    ["SUCCESS", "T_ERR_CANNOT_INIT", "X_ERR_PROC_FAILED"]
        .iter()
        .find_map(|group| constant_name(group, code.into()))
}

fn class_of(code: i32) -> Result<i32> {
    match code {
        _ if class_name(code).is_some() => Ok(code),
        _ => ADDED
            .lock()
            .get(&code)
            .map_or_else(|| fail!(ERR_ARG, "{code} is no error code"), |added| Ok(added.class)),
    }
}

pub fn error_class(errorcode: i32, errorclass: Out<i32>) -> Result<()> {
    errorclass.set(class_of(errorcode)?)
}

pub fn error_string(errorcode: i32, string: TextOut, resultlen: Out<i32>) -> Result<()> {
    class_of(errorcode)?;
    let added = ADDED.lock().get(&errorcode).map(|added| added.text.clone().unwrap_or_default());
    let text = added.unwrap_or_else(|| {
        let (name, mut meanings) =
            (class_name(errorcode), group_of("SUCCESS").iter().zip(MEANINGS));
        let meaning = meanings.find(|(class, _)| class.value == errorcode.into());
        let meaning = meaning.map(|(_, &meaning)| meaning.to_owned());
        let parts: Vec<_> =
            [name, meaning, latest_cause(errorcode)].into_iter().flatten().collect();
        parts.join(": ").into_bytes()
    });
    resultlen.set(string.set(text, MAX_ERROR_STRING)?)
}

/// A new code of `class`, or else a new class.
fn add(class: Option<i32>, code: Out<i32>) -> Result<()> {
    let mut added = ADDED.lock();
    let fresh = added.last_key_value().map_or(ERR_LASTCODE, |(&last, _)| last) + 1;
    code.set(fresh)?;
    added.insert(fresh, Added { class: class.unwrap_or(fresh), text: None });
    note_last_class(&added);
    Ok(())
}

fn note_last_class(added: &BTreeMap<i32, Added>) {
    LAST_CLASS.store(added.values().map(|added| added.class).fold(ERR_LASTCODE, i32::max), Relaxed);
}

fn remove(code: i32, is_class: bool) -> Result<()> {
    let (mut added, noun) = (ADDED.lock(), if is_class { "class" } else { "code" });
    match added.get(&code).filter(|entry| (entry.class == code) == is_class) {
        None => return fail!(ERR_ARG, "{code} is no error {noun} that the program added"),
        Some(Added { text: Some(_), .. }) => {
            return fail!(ERR_ARG, "error {noun} {code} still has its string");
        }
        Some(_) if added.values().filter(|entry| entry.class == code).count() > 1 => {
            return fail!(ERR_ARG, "error class {code} still has codes");
        }
        Some(_) => added.remove(&code),
    };
    note_last_class(&added);
    Ok(())
}

/// Gives the string that the code had before.
fn replace_string(code: i32, text: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    match ADDED.lock().get_mut(&code) {
        Some(added) => Ok(std::mem::replace(&mut added.text, text)),
        None => fail!(ERR_ARG, "{code} is no error code that the program added"),
    }
}

pub fn add_error_class(errorclass: Out<i32>) -> Result<()> {
    add(None, errorclass)
}

pub fn add_error_code(errorclass: i32, errorcode: Out<i32>) -> Result<()> {
    add(Some(class_of(errorclass)?), errorcode)
}

pub fn add_error_string(errorcode: i32, string: Text) -> Result<()> {
    replace_string(errorcode, Some(string.bytes()?.to_vec())).map(drop)
}

pub fn remove_error_class(errorclass: i32) -> Result<()> {
    remove(errorclass, true)
}

pub fn remove_error_code(errorcode: i32) -> Result<()> {
    remove(errorcode, false)
}

pub fn remove_error_string(errorcode: i32) -> Result<()> {
    match replace_string(errorcode, None)? {
        Some(_) => Ok(()),
        None => fail!(ERR_ARG, "error code {errorcode} has no string"),
    }
}

fn slot_of<T: Kind>(object: Handle<T>) -> Result<&'static HandlerSlot> {
    object
        .get()?
        .handler()
        .map_or_else(|| fail!(T::CLASS, "a {} has no error handler", T::NOUN), Ok)
}

pub(super) fn set_handler<T: Kind>(object: Handle<T>, errhandler: Errhandler) -> Result<()> {
    slot_of(object)?.set(Handler::suited_to::<T>(errhandler)?);
    Ok(())
}

pub(super) fn get_handler<T: Kind>(object: Handle<T>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(slot_of(object)?.get().into_handle())
}

pub(super) fn call_handler<T: Kind>(object: Handle<T>, code: i32) -> Result<()> {
    slot_of(object)?.get().invoke(
        object.word(),
        code,
        "its own code, which called the error handler",
    );
    Ok(())
}

pub fn errhandler_free(errhandler: InOut<Errhandler>) -> Result<()> {
    errhandler.take().map(drop)
}

pub fn comm_create_errhandler(
    comm_errhandler_fn: CommErrhandlerFunction,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<Communicator>(comm_errhandler_fn.handler(), errhandler)
}

pub fn comm_set_errhandler(comm: Comm, errhandler: Errhandler) -> Result<()> {
    set_handler(comm, errhandler)
}

pub fn comm_get_errhandler(comm: Comm, errhandler: Out<Errhandler>) -> Result<()> {
    get_handler(comm, errhandler)
}

pub fn comm_call_errhandler(comm: Comm, errorcode: i32) -> Result<()> {
    call_handler(comm, errorcode)
}

pub fn session_create_errhandler(
    session_errhandler_fn: SessionErrhandlerFunction,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<SessionState>(session_errhandler_fn.handler(), errhandler)
}

pub fn session_set_errhandler(session: Session, errhandler: Errhandler) -> Result<()> {
    set_handler(session, errhandler)
}

pub fn session_get_errhandler(session: Session, errhandler: Out<Errhandler>) -> Result<()> {
    get_handler(session, errhandler)
}

pub fn session_call_errhandler(session: Session, errorcode: i32) -> Result<()> {
    call_handler(session, errorcode)
}

pub fn win_create_errhandler(
    win_errhandler_fn: WinErrhandlerFunction,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<Window>(win_errhandler_fn.handler(), errhandler)
}

pub fn file_create_errhandler(
    file_errhandler_fn: FileErrhandlerFunction,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    Handler::create::<OpenFile>(file_errhandler_fn.handler(), errhandler)
}
