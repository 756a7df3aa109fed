//! Reads the batch script from a file, standard input or `--wrap`, and checks that it is one.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use slalom_console::{Failure, input, output};
use slalom_model::Fault;
use slalom_protocol::frame::REQUEST_LIMIT_BYTES;

/// The most that a request can carry. The controller enforces the site's own, lower limit.
const LIMIT_BYTES: u64 = REQUEST_LIMIT_BYTES as u64;

pub struct Script {
    /// Without a byte-order mark, and with Unix line ends.
    pub text: Vec<u8>,
    /// The job's name unless an option gives one.
    pub job_name: String,
    pub path: Option<PathBuf>,
}

impl Script {
    pub fn wrapping(command: &OsStr) -> Self {
        let text = [
            b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n",
            command.as_bytes(),
            b"\n",
        ]
        .concat();
        Self {
            text,
            job_name: "wrap".into(),
            path: None,
        }
    }

    /// A relative name is looked for in the job's `--chdir` folder, then here, then on PATH.
    pub fn from_file(name: &Path, job_folder: Option<&Path>) -> Result<Self, Failure> {
        let path = find_file(name, job_folder).unwrap_or_else(|| name.to_owned());
        let text =
            input::read_bounded(&path, LIMIT_BYTES).map_err(|error| unreadable(name, &error))?;
        let file_name = name.file_name().unwrap_or_default();
        Ok(Self {
            text: check_text(text)?,
            job_name: file_name.to_string_lossy().into_owned(),
            path: Some(std::path::absolute(&path).unwrap_or(path)),
        })
    }

    pub fn from_standard_input() -> Result<Self, Failure> {
        if io::stdin().is_terminal() {
            output::hint("no script was named, so type one here and end it with Ctrl-D");
        }
        let text = input::read_all(io::stdin(), LIMIT_BYTES)
            .map_err(|error| unreadable(Path::new("-"), &error))?;
        Self::unnamed(text)
    }

    /// A script that has no file.
    pub fn unnamed(text: Vec<u8>) -> Result<Self, Failure> {
        Ok(Self {
            text: check_text(text)?,
            job_name: "sbatch".into(),
            path: None,
        })
    }
}

fn find_file(name: &Path, job_folder: Option<&Path>) -> Option<PathBuf> {
    let mut folders = Vec::new();
    folders.extend(job_folder.map(Path::to_owned));
    folders.push(PathBuf::new());
    if name.components().count() == 1
        && let Some(search_path) = std::env::var_os("PATH")
    {
        folders.extend(std::env::split_paths(&search_path));
    }
    folders
        .iter()
        .map(|folder| folder.join(name))
        .find(|path| path.metadata().is_ok_and(|file| !file.is_dir()))
}

/// Each line with its number, counted from 1.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (1..).zip(text.split(|byte| *byte == b'\n'))
}

/// The lines before the first command. Only these can hold directives.
pub fn header_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    lines(text).take_while(|(_, line)| !is_command(line))
}

/// Whether the line is neither blank nor a comment.
pub fn is_command(line: &[u8]) -> bool {
    !matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

fn unreadable(name: &Path, error: &io::Error) -> Failure {
    if error.kind() == io::ErrorKind::FileTooLarge {
        let cause = format!("the script is too large: {error}; keep data in files of its own");
        let refusal = Fault::TOO_LONG.because(cause);
        return Failure::refused("Batch job submission failed", &refusal);
    }
    Failure::error(format_args!("Unable to open file {}", name.display()))
        .hint(format_args!("{}: {error}", name.display()))
}

/// Normalizes a script's text, and fails in Slurm's words if it is not a batch script.
pub fn check_text(text: Vec<u8>) -> Result<Vec<u8>, Failure> {
    let text = normalize_text(text);
    if text.is_empty() {
        return Err(Failure::error("Batch script is empty!"));
    }
    if text.trim_ascii().is_empty() {
        return Err(Failure::error("Batch script contains only whitespace!"));
    }
    if !text.starts_with(b"#!") {
        let failure = Failure::error("This does not look like a batch script.  The first")
            .then_error("line must start with #! followed by the path to an interpreter.")
            .then_error("For instance: #!/bin/sh")
            .hint(missing_shebang_hint(&text));
        return Err(failure);
    }
    if text.contains(&0) {
        let lines_before = lines(&text).take_while(|(_, line)| !line.contains(&0));
        let number = lines_before.count() + 1;
        let failure = Failure::error("The Slurm controller does not allow scripts that")
            .then_error("contain a NULL character '\\0'.")
            .hint(format_args!("line {number} has the first one"));
        return Err(failure);
    }
    Ok(text)
}

fn missing_shebang_hint(text: &[u8]) -> String {
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return "the file is saved as UTF-16; save it as UTF-8".to_owned();
    }
    if text.starts_with(b"\x7fELF") {
        return "that is a program, not a script; submit it with --wrap".to_owned();
    }
    match lines(text).find(|(_, line)| line.trim_ascii_start().starts_with(b"#!")) {
        Some((number, _)) => format!("line {number}: nothing may come before #!, not even a blank"),
        None => "line 1: add a first line such as #!/bin/bash".to_owned(),
    }
}

/// Removes a byte-order mark, and turns the line ends of Windows and old Macs into line feeds.
pub fn normalize_text(mut text: Vec<u8>) -> Vec<u8> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    if text.starts_with(BYTE_ORDER_MARK) {
        text.drain(..BYTE_ORDER_MARK.len());
    }
    if !text.contains(&b'\r') {
        return text;
    }
    // A file with no line feed at all ends its lines with a carriage return. In any other file, a
    // carriage return within a line is data.
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut clean = Vec::with_capacity(text.len());
    for line in text.split(|byte| *byte == line_end) {
        let returns = line.iter().rev().take_while(|byte| **byte == b'\r').count();
        clean.extend_from_slice(&line[..line.len() - returns]);
        clean.push(b'\n');
    }
    clean.pop();
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_way_of_saving_gives_the_same_script() {
        let clean = "#!/bin/sh\n\necho a\n";
        for saved in [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
        ] {
            assert_eq!(super::normalize_text(saved.into()), clean.as_bytes());
        }
        assert_eq!(
            super::normalize_text(b"#!/bin/sh\r\ntr -d '\r'".into()),
            b"#!/bin/sh\ntr -d '\r'"
        );
    }
}
