//! The kernel's random bytes.

use std::io;

use bytemuck::Pod;
use rustix::rand::{GetRandomFlags, getrandom};

pub(crate) fn random<T: Pod>() -> io::Result<T> {
    // The kernel never cuts a request of up to 256 bytes short.
    const { assert!(size_of::<T>() <= 256) };
    let mut value = T::zeroed();
    let bytes = bytemuck::bytes_of_mut(&mut value);
    rustix::io::retry_on_intr(|| getrandom(&mut *bytes, GetRandomFlags::empty()))?;
    Ok(value)
}
