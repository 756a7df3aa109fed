//! Keeps a cgroup's processes from some devices: by a list in v1, and by a program in v2.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::Controller::Devices;
use super::{Cgroup, Version, explain};
use crate::kernel::bpf::{Instruction, attach_device_filter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Device {
    is_block: bool,
    major: u32,
    minor: u32,
}

impl Device {
    /// The fence holds for every file that names the same device.
    pub fn at(path: &Path) -> io::Result<Self> {
        let found = fs::metadata(path).map_err(explain("find the device", path))?;
        let (kind, number) = (found.file_type(), found.rdev());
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
        match self.version {
            _ if devices.is_empty() => Ok(()),
            Version::V1 => devices.iter().try_for_each(
                |Device {
                     is_block,
                     major,
                     minor,
                 }| {
                    let kind = if *is_block { 'b' } else { 'c' };
                    self.write(
                        Devices,
                        "devices.deny",
                        format_args!("{kind} {major}:{minor} rwm"),
                    )
                },
            ),
            Version::V2 => {
                let folder = self.path(Devices, "")?;
                let attached = File::open(&folder)
                    .and_then(|own| attach_device_filter(own.as_fd(), &filter(devices)));
                attached.map_err(explain(
                    "attach a device filter, which takes root, to",
                    &folder,
                ))
            }
        }
    }
}

/// The kernel passes three 32-bit words: the access and, in the low half, the kind of device; the major number; the
/// minor. The program answers 1 to allow and 0 to deny.
fn filter(denied: &[Device]) -> Vec<Instruction> {
    const LOAD_WORD: u8 = 0x61;
    const AND: u8 = 0x57;
    const SKIP_UNLESS_EQUAL: u8 = 0x55;
    const SET: u8 = 0xb7;
    const EXIT: u8 = 0x95;
    let (answer, context, kind, major, minor) = (0, 1, 2, 3, 4);
    let load = |register, offset| Instruction::new(LOAD_WORD, register, context, offset, 0);
    let skip_unless = |register, value: u32, count| {
        Instruction::new(SKIP_UNLESS_EQUAL, register, 0, count, value)
    };
    let end_with = |value| {
        [
            Instruction::new(SET, answer, 0, 0, value),
            Instruction::new(EXIT, 0, 0, 0, 0),
        ]
    };

    let mut program = vec![
        load(kind, 0),
        Instruction::new(AND, kind, 0, 0, 0xffff),
        load(major, 4),
        load(minor, 8),
    ];
    for device in denied {
        program.push(skip_unless(kind, if device.is_block { 1 } else { 2 }, 4));
        program.extend([
            skip_unless(major, device.major, 3),
            skip_unless(minor, device.minor, 2),
        ]);
        program.extend(end_with(0));
    }
    program.extend(end_with(1));
    program
}
