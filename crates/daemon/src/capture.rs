//! Catches what one of the site's programs prints, so that the log can say why it failed.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use nix::fcntl::{FcntlArg, OFlag, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// How much of the output's end is logged.
const TAIL_BYTES: u64 = 2048;
/// How much a daemon that the program leaves behind may still write. Until it does, the room takes
/// no memory.
const LATER_OUTPUT_LIMIT_BYTES: u64 = 64 << 20;

/// A file in memory. With a pipe, a daemon that the program leaves behind would block, or die of
/// SIGPIPE.
pub struct Capture(File);

impl Capture {
    pub fn new() -> io::Result<Self> {
        let file = memfd_create(
            c"slalom-output",
            MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING,
        )?;
        fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        Ok(Self(file.into()))
    }

    /// For the program's standard output or error.
    pub fn writer(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    pub fn stdio(&self) -> io::Result<Stdio> {
        self.writer().map(Stdio::from)
    }

    /// Words to follow the cause of a failure: the end of the output, quoted on one line. Empty if
    /// there was none.
    pub fn remark(&self) -> String {
        let size = self.0.metadata().map_or(0, |file| file.len());
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        let count = self
            .0
            .read_at(&mut tail, size.saturating_sub(TAIL_BYTES))
            .unwrap_or(0);
        let text = String::from_utf8_lossy(&tail[..count]);
        match text.trim() {
            "" => String::new(),
            text if size > TAIL_BYTES => format!("; its output ended {text:?}"),
            text => format!("; it printed {text:?}"),
        }
    }
}

impl Drop for Capture {
    /// A daemon that still has the file must neither fail at its next line nor fill the memory. It
    /// shares our offset and flags, so it is left at the start of an empty file that cannot grow.
    fn drop(&mut self) {
        let _ = fcntl(&self.0, FcntlArg::F_SETFL(OFlag::empty()));
        let _ = self.0.set_len(0);
        let _ = self.0.set_len(LATER_OUTPUT_LIMIT_BYTES);
        let _ = self.0.rewind();
        let _ = fcntl(&self.0, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_GROW));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_remark_is_one_short_line_and_later_output_is_bounded() {
        let capture = Capture::new().unwrap();
        let mut writer = capture.writer().unwrap();
        assert_eq!(capture.remark(), "");
        writer.write_all(b"no\nroom\x1b\n").unwrap();
        assert_eq!(capture.remark(), r#"; it printed "no\nroom\u{1b}""#);
        writer.write_all(&[b'x'; 100_000]).unwrap();
        assert_eq!(
            capture.remark(),
            format!("; its output ended {:?}", "x".repeat(2048))
        );
        drop(capture);
        writer.write_all(b"more").unwrap();
        writer
            .seek(io::SeekFrom::Start(LATER_OUTPUT_LIMIT_BYTES))
            .unwrap();
        assert!(writer.write_all(b"too much").is_err());
    }
}
