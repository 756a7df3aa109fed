//! Tells Slalom's links and files from those of another program with the same names.

use std::fs;
use std::path::Path;

/// In a comment in each manual page and completion script.
pub const DOCUMENT_MARKER: &str = "Written by slalom link.";
/// In packaging/launcher.c, the small program that a wheel has in place of each link.
const LAUNCHER_MARKER: &str = "cannot start the slalom beside";
/// No launcher, manual page or completion script of Slalom's is larger.
const MAX_MARKED_FILE_BYTES: u64 = 256 << 10;

/// Whether running `path` starts this very program, directly or through a launcher beside it.
pub fn runs_program(path: &Path, program: &Path) -> bool {
    let Ok(file) = fs::canonicalize(path) else {
        return false;
    };
    let is_beside_program = file.with_file_name("slalom") == program;
    file == program || (is_beside_program && contains_marker(&file, LAUNCHER_MARKER))
}

/// Whether `path` is a link to this copy of Slalom or to another, even one that has been deleted.
pub fn is_link_to_slalom(path: &Path, program: &Path) -> bool {
    fs::read_link(path)
        .is_ok_and(|target| target.ends_with("slalom") || runs_program(path, program))
}

/// Whether `slalom link` made this link, page or script, and so may replace or remove it.
pub fn was_installed_by_link(path: &Path, program: &Path) -> bool {
    is_link_to_slalom(path, program) || contains_marker(path, DOCUMENT_MARKER)
}

fn contains_marker(path: &Path, marker: &str) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() < MAX_MARKED_FILE_BYTES)
        && fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(marker))
}
