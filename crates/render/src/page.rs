//! Standard output for long listings: written in large pieces, and never held whole.

use std::io;

use slalom_console::output;

const PIECE_BYTES: usize = 64 << 10;

/// What is left is printed when the page is dropped.
#[derive(Default)]
pub struct Page(Vec<u8>);

impl Page {
    pub fn push(&mut self, text: impl AsRef<[u8]>) {
        self.0.extend_from_slice(text.as_ref());
        if self.0.len() >= PIECE_BYTES {
            self.print();
        }
    }

    fn print(&mut self) {
        output::print(&self.0);
        self.0.clear();
    }
}

/// It never fails: see [`output::print`].
impl io::Write for Page {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.print();
        Ok(())
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.print();
    }
}
