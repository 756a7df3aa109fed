//! Reads what a user names or pipes in, up to a limit.

use std::io::{self, Read};
use std::path::Path;

/// Enough for most job scripts.
const FIRST_READ_BYTES: usize = 8 << 10;

/// The whole of a file, which may be a pipe or a device that never ends.
pub fn read_bounded(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    // A fuzzer makes up paths, and must not read this machine's files.
    if cfg!(fuzzing) {
        return Err(io::ErrorKind::NotFound.into());
    }
    read_all(std::fs::File::open(path)?, limit_bytes)
}

pub fn read_all(source: impl Read, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(FIRST_READ_BYTES);
    source.take(limit_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit_bytes {
        let problem = format!("it is over {} MB", limit_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}
