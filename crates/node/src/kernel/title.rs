//! Sets the command line that `ps` shows for this process.
//!
//! The kernel reads it from where it put the program's arguments. If their last byte is not zero,
//! it reads up to the first zero instead, and goes on into the environment that follows them. So a
//! title can be longer than the arguments were.
#![allow(unsafe_code)]

use std::fs;

/// With the zero that ends it.
const TITLE_LIMIT_BYTES: usize = 64;
/// The field of /proc/PID/stat with the arguments' start. Their end, and the environment's start
/// and end, follow it.
const ARGUMENTS_FIELD: usize = 48;
/// The first field after the process's name.
const STATE_FIELD: usize = 3;

/// The memory that a title may be written to.
#[derive(Clone, Copy, Default)]
pub struct ProcessTitle {
    start: usize,
    arguments_bytes: usize,
    /// The arguments', and those of the environment that have been cleared for it.
    usable_bytes: usize,
}

impl ProcessTitle {
    /// Moves the environment out of the way. The process must have one thread, and must not read
    /// its arguments afterwards. Where /proc does not tell, setting a title does nothing.
    pub(super) fn prepare() -> Self {
        let Some([start, end, environment_start, environment_end]) = read_addresses() else {
            return Self::default();
        };
        let arguments_bytes = end.saturating_sub(start);
        let mut usable_bytes = arguments_bytes;
        if arguments_bytes < TITLE_LIMIT_BYTES && end == environment_start {
            for (name, value) in std::env::vars_os() {
                if !name.as_encoded_bytes().contains(&b'=') {
                    // SAFETY: there is no other thread. The C library keeps a copy from now on.
                    unsafe { std::env::set_var(name, value) };
                }
            }
            usable_bytes = environment_end.saturating_sub(start).min(TITLE_LIMIT_BYTES);
        }
        Self {
            start,
            arguments_bytes,
            usable_bytes,
        }
    }

    /// A title that does not fit is cut short.
    pub fn set(self, title: &str) {
        if self.start == 0 || self.arguments_bytes == 0 || self.usable_bytes < self.arguments_bytes
        {
            return;
        }
        let start = std::ptr::with_exposed_provenance_mut::<u8>(self.start);
        // SAFETY: this is the process's first stack, which stays mapped and writable, and to which
        // nothing refers since `prepare`.
        let memory = unsafe { std::slice::from_raw_parts_mut(start, self.usable_bytes) };
        let length = title.len().min(memory.len() - 1);
        memory.fill(0);
        memory[..length].copy_from_slice(&title.as_bytes()[..length]);
        if length + 1 < self.arguments_bytes {
            memory[self.arguments_bytes - 1] = b' ';
        }
    }
}

fn read_addresses() -> Option<[usize; 4]> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name
        .split_whitespace()
        .skip(ARGUMENTS_FIELD - STATE_FIELD);
    let mut next = || fields.next()?.parse().ok();
    Some([next()?, next()?, next()?, next()?])
}
