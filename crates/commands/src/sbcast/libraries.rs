//! `--send-libs`: the shared libraries that go along with a program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use slalom_config::Launching;
use slalom_console::Failure;
use slalom_options::{Given, set};

/// What is left open is as the site has it.
#[derive(Default)]
pub struct Libraries {
    are_sent: Option<bool>,
    excluded: Option<Vec<String>>,
}

impl Libraries {
    pub fn send(&mut self, given: &Given) -> Result<(), Failure> {
        match given.text().to_ascii_lowercase().as_str() {
            "" | "yes" | "y" => set(&mut self.are_sent, Some(true)),
            "no" | "n" => set(&mut self.are_sent, Some(false)),
            _ => Err(given.invalid("it takes yes or no")),
        }
    }

    pub fn exclude(&mut self, given: &Given) -> Result<(), Failure> {
        set(
            &mut self.excluded,
            Some(Launching::read_folders(&given.text()).map_err(|cause| given.invalid(cause))?),
        )
    }

    pub fn are_sent(&self, site: &Launching) -> bool {
        self.are_sent.unwrap_or(site.sends_libraries)
    }

    /// A file that is not a dynamically linked program has none.
    pub fn of(&self, program: &Path, site: &Launching) -> Result<Vec<PathBuf>, Failure> {
        if !self.are_sent(site) {
            return Ok(Vec::new());
        }
        let listing = Command::new("ldd")
            .arg("--")
            .arg(program)
            .output()
            .map_err(|error| {
                Failure::error(format_args!("cannot run ldd: {error}"))
                    .hint("it finds the libraries for --send-libs")
            })?;
        let excluded = self.excluded.as_ref().unwrap_or(&site.library_folders);
        let is_wanted =
            |library: &&Path| !excluded.iter().any(|folder| library.starts_with(folder));
        Ok(listing
            .stdout
            .split(|byte| *byte == b'\n')
            .filter_map(found_at)
            .filter(is_wanted)
            .map(Into::into)
            .collect())
    }
}

/// From ldd's `NAME => PATH (ADDRESS)`. The loader, the kernel's own library and a missing one have other lines.
fn found_at(line: &[u8]) -> Option<&Path> {
    let start = line.windows(4).position(|window| window == b" => ")? + 4;
    let end = line.windows(4).rposition(|window| window == b" (0x")?;
    Some(Path::new(OsStr::from_bytes(
        line.get(start..end).filter(|path| !path.is_empty())?,
    )))
}
