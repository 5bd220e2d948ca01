//! Every system call, and every instruction that belongs to one kind of processor.

pub(crate) mod affinity;
pub(crate) mod cpu;
pub(crate) mod doorbell;
pub(crate) mod errno;
pub(crate) mod file;
pub(crate) mod handover;
pub(crate) mod limits;
pub(crate) mod local_socket;
pub(crate) mod memory;
pub(crate) mod ofi;
pub(crate) mod poll;
pub(crate) mod random;
pub(crate) mod remote;
pub(crate) mod tcp;
pub(crate) mod thread;
pub(crate) mod timer;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86_copy;
