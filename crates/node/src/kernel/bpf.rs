//! Loads a program that decides which devices a cgroup's processes may open.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::errno::Errno;

const PROG_LOAD: c_int = 5;
const PROG_ATTACH: c_int = 8;
const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
/// Programs above and below this one apply as well.
const ALLOW_MULTI: u32 = 2;

/// The kernel's `bpf_insn`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: u32,
}

impl Instruction {
    pub fn new(code: u8, target: u8, source: u8, offset: i16, value: u32) -> Self {
        let registers = if cfg!(target_endian = "little") {
            source << 4 | target
        } else {
            target << 4 | source
        };
        Self {
            code,
            registers,
            offset,
            value,
        }
    }
}

/// The beginning of `bpf_attr` for [`PROG_LOAD`]. The kernel takes the rest as zeros.
#[repr(C)]
struct LoadAttributes {
    kind: u32,
    count: u32,
    instructions: u64,
    license: u64,
}

/// Loads the program and attaches it to the cgroup, which keeps it for as long as it exists.
pub fn attach_device_filter(cgroup: BorrowedFd, program: &[Instruction]) -> io::Result<()> {
    let load = LoadAttributes {
        kind: PROG_TYPE_CGROUP_DEVICE,
        count: program.len().try_into().map_err(|_| Errno::E2BIG)?,
        instructions: program.as_ptr().expose_provenance() as u64,
        license: c"MIT".as_ptr().expose_provenance() as u64,
    };
    // SAFETY: the kernel only reads `load`, and the instructions and the string that it points to.
    let loaded = Errno::result(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            PROG_LOAD,
            &raw const load,
            size_of::<LoadAttributes>(),
        )
    })?;
    // SAFETY: the call made this descriptor, and nothing else owns it.
    let loaded = unsafe { OwnedFd::from_raw_fd(loaded as c_int) };
    let attach = [
        cgroup.as_raw_fd() as u32,
        loaded.as_raw_fd() as u32,
        ATTACH_CGROUP_DEVICE,
        ALLOW_MULTI,
    ];
    // SAFETY: the kernel only reads `attach`, which is the beginning of `bpf_attr` for this
    // command.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            PROG_ATTACH,
            attach.as_ptr(),
            size_of_val(&attach),
        )
    })?;
    Ok(())
}
