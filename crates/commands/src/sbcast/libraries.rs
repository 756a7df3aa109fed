//! `--send-libs`: the shared libraries that go along with a program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use slalom_config::LaunchSettings;
use slalom_console::Failure;
use slalom_options::{Given, set};

/// `--send-libs` and `--exclude`. Where one was not given, the site's setting holds.
#[derive(Default)]
pub struct LibraryOptions {
    are_sent: Option<bool>,
    excluded_folders: Option<Vec<String>>,
}

impl LibraryOptions {
    pub fn set_sending(&mut self, given: &Given) -> Result<(), Failure> {
        match given.text().to_ascii_lowercase().as_str() {
            "" | "yes" | "y" => set(&mut self.are_sent, Some(true)),
            "no" | "n" => set(&mut self.are_sent, Some(false)),
            _ => Err(given.invalid("it takes yes or no")),
        }
    }

    pub fn set_excluded(&mut self, given: &Given) -> Result<(), Failure> {
        let folders =
            LaunchSettings::parse_folders(&given.text()).map_err(|cause| given.invalid(cause))?;
        set(&mut self.excluded_folders, Some(folders))
    }

    pub fn are_sent(&self, site: &LaunchSettings) -> bool {
        self.are_sent.unwrap_or(site.sends_libraries)
    }

    /// The libraries to send with a file. One that is not a dynamically linked program has none.
    pub fn libraries_of(
        &self,
        program: &Path,
        site: &LaunchSettings,
    ) -> Result<Vec<PathBuf>, Failure> {
        if !self.are_sent(site) {
            return Ok(Vec::new());
        }
        let ldd = Command::new("ldd").arg("--").arg(program).output();
        let ldd = ldd.map_err(|error| {
            Failure::error(format_args!("cannot run ldd: {error}"))
                .hint("it finds the libraries for --send-libs")
        })?;
        let excluded = self
            .excluded_folders
            .as_ref()
            .unwrap_or(&site.library_folders);
        let mut libraries = Vec::new();
        for line in ldd.stdout.split(|byte| *byte == b'\n') {
            if let Some(library) = path_in_ldd_line(line)
                && !excluded.iter().any(|folder| library.starts_with(folder))
            {
                libraries.push(library.to_owned());
            }
        }
        Ok(libraries)
    }
}

/// Reads `NAME => PATH (ADDRESS)`. The lines of the loader, the vDSO and a missing library have
/// other forms, and give `None`.
fn path_in_ldd_line(line: &[u8]) -> Option<&Path> {
    const BEFORE: &[u8] = b" => ";
    const AFTER: &[u8] = b" (0x";
    let start = line.windows(BEFORE.len()).position(|text| text == BEFORE)? + BEFORE.len();
    let end = line.windows(AFTER.len()).rposition(|text| text == AFTER)?;
    if start >= end {
        return None;
    }
    Some(Path::new(OsStr::from_bytes(&line[start..end])))
}
