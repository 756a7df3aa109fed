//! The batch script: where it comes from, and whether it is one.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use slalom_console::{Failure, input, output};
use slalom_model::Fault;
use slalom_protocol::frame::REQUEST_LIMIT_BYTES;

/// What a request can carry. The controller holds scripts to the site's own limit.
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

    /// A relative name is looked for in the job's `directory`, then here, then on PATH.
    pub fn from_file(name: &Path, directory: Option<&Path>) -> Result<Self, Failure> {
        let on_path = std::env::var_os("PATH")
            .filter(|_| name.components().count() == 1)
            .unwrap_or_default();
        let folders = directory
            .map(Path::to_owned)
            .into_iter()
            .chain([PathBuf::new()]);
        let mut places = folders
            .chain(std::env::split_paths(&on_path))
            .map(|folder| folder.join(name));
        let path = places
            .find(|path| path.metadata().is_ok_and(|file| !file.is_dir()))
            .unwrap_or(name.to_owned());
        let text =
            input::read_bounded(&path, LIMIT_BYTES).map_err(|error| unreadable(name, &error))?;
        Ok(Self {
            text: checked(text)?,
            job_name: name
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            path: Some(std::path::absolute(&path).unwrap_or(path)),
        })
    }

    pub fn from_standard_input() -> Result<Self, Failure> {
        if io::stdin().is_terminal() {
            output::hint("no script was named, so type one here and end it with Ctrl-D");
        }
        let text = input::read_all(io::stdin(), LIMIT_BYTES)
            .map_err(|error| unreadable(Path::new("-"), &error))?;
        Ok(Self {
            text: checked(text)?,
            job_name: "sbatch".into(),
            path: None,
        })
    }
}

/// Each line with its number.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    (1..).zip(text.split(|byte| *byte == b'\n'))
}

/// The lines before the first command.
pub fn header_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    lines(text).take_while(|(_, line)| matches!(line.trim_ascii_start(), [] | [b'#', ..]))
}

fn unreadable(name: &Path, error: &io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::FileTooLarge => Failure::refused(
            "Batch job submission failed",
            &Fault::TOO_LONG.because(format!(
                "the script is too large: {error}; keep data in files of its own"
            )),
        ),
        _ => Failure::error(format_args!("Unable to open file {}", name.display()))
            .hint(format_args!("{}: {error}", name.display())),
    }
}

pub fn checked(text: Vec<u8>) -> Result<Vec<u8>, Failure> {
    let text = as_unix_saves_it(text);
    if text.is_empty() {
        return Err(Failure::error("Batch script is empty!"));
    }
    if text.trim_ascii().is_empty() {
        return Err(Failure::error("Batch script contains only whitespace!"));
    }
    if !text.starts_with(b"#!") {
        let misplaced = lines(&text).find(|(_, line)| line.trim_ascii_start().starts_with(b"#!"));
        let cause = match (&text[..], misplaced) {
            ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => {
                "the file is saved as UTF-16; save it as UTF-8".to_owned()
            }
            ([0x7f, b'E', b'L', b'F', ..], _) => {
                "that is a program, not a script; submit it with --wrap".to_owned()
            }
            (_, Some((number, _))) => {
                format!("line {number}: nothing may come before #!, not even a blank")
            }
            (_, None) => "line 1: add a first line such as #!/bin/bash".to_owned(),
        };
        return Err(
            Failure::error("This does not look like a batch script.  The first")
                .then_error("line must start with #! followed by the path to an interpreter.")
                .then_error("For instance: #!/bin/sh")
                .hint(cause),
        );
    }
    let with_nul = text
        .contains(&0)
        .then(|| lines(&text).find(|(_, line)| line.contains(&0)))
        .flatten();
    match with_nul {
        Some((number, _)) => Err(Failure::error(
            "The Slurm controller does not allow scripts that",
        )
        .then_error("contain a NULL character '\\0'.")
        .hint(format_args!("line {number} has the first one"))),
        None => Ok(text),
    }
}

pub fn as_unix_saves_it(mut text: Vec<u8>) -> Vec<u8> {
    if text.starts_with("\u{feff}".as_bytes()) {
        text.drain(..3);
    }
    if !text.contains(&b'\r') {
        return text;
    }
    // A file with no line feed at all ends its lines with a bare return. In any other, a bare return is data.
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
            assert_eq!(super::as_unix_saves_it(saved.into()), clean.as_bytes());
        }
        assert_eq!(
            super::as_unix_saves_it(b"#!/bin/sh\r\ntr -d '\r'".into()),
            b"#!/bin/sh\ntr -d '\r'"
        );
    }
}
