//! The files by which daemons know each other. Each is one line: a label, then fields in
//! hexadecimal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The join file for compute nodes is in StateSaveLocation. Any other host has it, or one of its
/// own, beside slurm.conf.
pub const JOIN_FILE: &str = "slalom.join";
/// A host that only relays commands joins under this prefix and its host name, which no node can be
/// called.
pub const LOGIN_PREFIX: &str = "login:";
/// A controller relays its host's commands while it stands by, under a name that differs from that
/// of a sackd on the same host.
pub const STANDBY_PREFIX: &str = "login:slurmctld@";
/// The name in the controller's certificate. It is the authority that matters, not where the
/// controller runs.
pub(crate) const CONTROLLER_NAME: &str = "controller.slalom";
/// An editor may add one to a join file that was pasted into it.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// `None` if there is no such file.
pub(crate) fn read_fields<const COUNT: usize>(
    path: &Path,
    label: &str,
) -> io::Result<Option<[Vec<u8>; COUNT]>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|error| with_path(path, error))?,
    };
    let mut words = text.trim_start_matches(BYTE_ORDER_MARK).split_whitespace();
    if words.next() == Some(label)
        && let Ok(fields) = words.map(hex::decode).collect::<Result<Vec<_>, _>>()
        && let Ok(fields) = fields.try_into()
    {
        return Ok(Some(fields));
    }
    let damaged = io::Error::other(format!("it is not a whole {label} file"));
    Err(with_path(path, damaged))
}

fn line_of(label: &str, fields: &[&[u8]]) -> String {
    let words: Vec<String> = fields.iter().map(hex::encode).collect();
    format!("{label} {}\n", words.join(" "))
}

pub(crate) fn write_fields(path: &Path, label: &str, fields: &[&[u8]]) -> io::Result<()> {
    write_private(path, line_of(label, fields).as_bytes())
}

/// The file appears whole or not at all, and only its owner can read it.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let write = || {
        let _ = fs::remove_file(&draft);
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(path.parent().unwrap_or(Path::new(".")))?.sync_all()
    };
    write().map_err(|error| with_path(path, error))
}

fn with_path(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub fn is_join_file(path: &Path) -> bool {
    matches!(JoinFile::read(path), Ok(Some(_)))
}

/// All that a new host needs: whom to trust, and the secret that lets it ask for a certificate.
#[derive(PartialEq, Eq)]
pub(crate) struct JoinFile {
    pub token: Vec<u8>,
    pub authority: Vec<u8>,
}

impl JoinFile {
    const LABEL: &str = "slalom-join-1";

    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        Ok(read_fields(path, Self::LABEL)?.map(|[token, authority]| Self { token, authority }))
    }

    pub fn text(&self) -> String {
        line_of(Self::LABEL, &[&self.token, &self.authority])
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        write_private(path, self.text().as_bytes())
    }
}
