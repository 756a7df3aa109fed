//! Denies a cgroup's processes some devices: by a list in v1, and by a BPF program in v2.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::Controller::Devices;
use super::{Cgroup, Version, explain};
use crate::kernel::bpf::{Instruction, attach_device_filter};

/// A device by the kernel's numbers, so denying it holds for every file that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    is_block: bool,
    major: u32,
    minor: u32,
}

impl Device {
    /// The device that a file names.
    pub fn at(path: &Path) -> io::Result<Self> {
        let found = fs::metadata(path).map_err(explain("find the device", path))?;
        let kind = found.file_type();
        let number = found.rdev();

        if !kind.is_block_device() && !kind.is_char_device() {
            return Err(io::Error::other(format!(
                "{} is not a device",
                path.display()
            )));
        }
        Ok(Self {
            is_block: kind.is_block_device(),
            major: libc::major(number),
            minor: libc::minor(number),
        })
    }
}

impl Cgroup {
    pub(super) fn deny(&self, devices: &[Device]) -> io::Result<()> {
        if devices.is_empty() {
            return Ok(());
        }
        if self.version == Version::V2 {
            let folder = self.path(Devices, "")?;
            let attached = File::open(&folder)
                .and_then(|cgroup| attach_device_filter(cgroup.as_fd(), &filter(devices)));
            return attached.map_err(explain(
                "attach a device filter, which takes root, to",
                &folder,
            ));
        }
        for device in devices {
            let kind = if device.is_block { 'b' } else { 'c' };
            self.write(
                Devices,
                "devices.deny",
                format_args!("{kind} {}:{} rwm", device.major, device.minor),
            )?;
        }
        Ok(())
    }
}

/// The BPF program that denies these devices and allows all others.
///
/// The kernel passes it three 32-bit words: the access and, in the low half, the kind of device;
/// the major number; and the minor number.
fn filter(denied: &[Device]) -> Vec<Instruction> {
    // Instructions.
    const LOAD_WORD: u8 = 0x61;
    const AND: u8 = 0x57;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const SET: u8 = 0xb7;
    const EXIT: u8 = 0x95;
    // Registers.
    const ANSWER: u8 = 0;
    const ARGUMENT: u8 = 1;
    const KIND: u8 = 2;
    const MAJOR: u8 = 3;
    const MINOR: u8 = 4;
    // Kinds of device.
    const BLOCK: u32 = 1;
    const CHARACTER: u32 = 2;
    // Answers.
    const DENY: u32 = 0;
    const ALLOW: u32 = 1;

    let load = |register, offset| Instruction::new(LOAD_WORD, register, ARGUMENT, offset, 0);
    let skip_unless = |register, value: u32, count| {
        Instruction::new(SKIP_UNLESS_EQUAL, register, 0, count, value)
    };
    let end_with = |value| {
        [
            Instruction::new(SET, ANSWER, 0, 0, value),
            Instruction::new(EXIT, 0, 0, 0, 0),
        ]
    };

    let mut program = vec![
        load(KIND, 0),
        Instruction::new(AND, KIND, 0, 0, 0xffff),
        load(MAJOR, 4),
        load(MINOR, 8),
    ];
    for device in denied {
        // A test that fails skips the rest of this device's five instructions.
        program.extend([
            skip_unless(KIND, if device.is_block { BLOCK } else { CHARACTER }, 4),
            skip_unless(MAJOR, device.major, 3),
            skip_unless(MINOR, device.minor, 2),
        ]);
        program.extend(end_with(DENY));
    }
    program.extend(end_with(ALLOW));
    program
}
