//! Opens the files that a job names, as its owner.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use slalom_model::{Bytes, PatternValues, file_pattern};

const NULL_DEVICE: &str = "/dev/null";

/// The system's own words, without the number that Rust adds.
pub fn describe(error: &io::Error) -> String {
    error.raw_os_error().map_or_else(
        || error.to_string(),
        |number| Errno::from_raw(number).desc().to_owned(),
    )
}

pub struct JobFiles<'a> {
    folder: &'a Path,
    append: bool,
    /// A file that is named twice is opened, and emptied, once.
    outputs: HashMap<PathBuf, Rc<File>>,
}

impl<'a> JobFiles<'a> {
    pub fn new(folder: &'a Path, append: bool) -> Self {
        Self {
            folder,
            append,
            outputs: HashMap::new(),
        }
    }

    fn path(&self, pattern: &[u8], values: &PatternValues) -> PathBuf {
        if pattern.eq_ignore_ascii_case(b"none") {
            return NULL_DEVICE.into();
        }
        self.folder
            .join(Bytes(file_pattern::expand(pattern, values)).as_path())
    }

    /// Reads as empty, and swallows what is written.
    pub fn null_device(&mut self) -> Result<Rc<File>, String> {
        self.shared(NULL_DEVICE.into(), |path| {
            File::options().read(true).write(true).open(path)
        })
    }

    pub fn input(&self, pattern: &[u8], values: &PatternValues) -> Result<Rc<File>, String> {
        let path = self.path(pattern, values);
        let opened = open(File::options().read(true), &path, OFlag::empty());
        opened
            .map(Rc::new)
            .map_err(|error| format!("cannot read {}: {}", path.display(), describe(&error)))
    }

    /// Every write goes to the end, so that writers which share a file never overwrite each other.
    pub fn output(&mut self, pattern: &[u8], values: &PatternValues) -> Result<Rc<File>, String> {
        let path = self.path(pattern, values);
        if path == Path::new(NULL_DEVICE) {
            return self.null_device();
        }
        let flags = if self.append {
            OFlag::O_APPEND
        } else {
            OFlag::O_APPEND | OFlag::O_TRUNC
        };
        self.shared(path, |path| {
            let create = || open(File::options().write(true).create(true), path, flags);
            create().or_else(|error| match path.parent() {
                Some(folder) if error.kind() == io::ErrorKind::NotFound => {
                    fs::create_dir_all(folder).and_then(|()| create())
                }
                _ => Err(error),
            })
        })
    }

    fn shared(
        &mut self,
        path: PathBuf,
        open: impl FnOnce(&Path) -> io::Result<File>,
    ) -> Result<Rc<File>, String> {
        if let Some(file) = self.outputs.get(&path) {
            return Ok(file.clone());
        }
        let file = open(&path)
            .map_err(|error| format!("cannot open {}: {}", path.display(), describe(&error)))?;
        Ok(self.outputs.entry(path).or_insert(Rc::new(file)).clone())
    }
}

/// Neither waits for the other end of a FIFO, which would leave the step deaf to orders, nor adopts a terminal.
fn open(options: &mut fs::OpenOptions, path: &Path, flags: OFlag) -> io::Result<File> {
    let file = options
        .custom_flags((flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits())
        .open(path)?;
    fcntl(&file, FcntlArg::F_SETFL(flags & OFlag::O_APPEND))?;
    Ok(file)
}
