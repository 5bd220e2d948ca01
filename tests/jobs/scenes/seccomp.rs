//! Has the kernel refuse this process its cross-process copies, as a container does.
#![allow(unsafe_code)]

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

/// `calls` is `reads`, `writes` or `both`. It binds every thread, from now on.
pub fn refuse(calls: &str) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    if calls != "writes" {
        refuse_call(libc::SYS_process_vm_readv)?;
    }
    if calls != "reads" {
        refuse_call(libc::SYS_process_vm_writev)?;
    }
    Ok(())
}

fn refuse_call(number: libc::c_long) -> io::Result<()> {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, number as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel only reads `program` and its steps, which outlive the call.
    if unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: with no vectors, the call touches no memory.
    let copied =
        unsafe { libc::syscall(number, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize) };
    assert_eq!((copied, io::Error::last_os_error().raw_os_error()), (-1, Some(libc::EPERM)));
    Ok(())
}
