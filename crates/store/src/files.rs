//! Checks, around each commit, that a SQLite store's files are still the ones on disk.
//!
//! SQLite goes on writing through its open descriptors after a file has been deleted or replaced,
//! and reports success. Such a commit would be gone after a restart.
//!
//! | what has happened | the store |
//! |---|---|
//! | the database or its write-ahead log was deleted | recreates its files from the open ones, and goes on |
//! | another database was put in its place | saves itself as `slalom.db.old1`, and fails with [`Error::Displaced`] |
//! | a file was overwritten, or the folder deleted or moved | fails with [`Error::Displaced`] |

use std::fs::{self, File, Metadata};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::error::about;
use crate::location::{LOG_ENDING, LOG_INDEX_ENDING, sync_folder, unused_old_name, with_ending};
use crate::{Backup, Error, Location, Reader, Store};

/// The length of a SQLite database's header.
const HEADER_BYTES: usize = 100;

/// Tells a file from another of the same name. The inode of an open file is never reused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }

    /// `None` if nothing has that name.
    pub fn at(path: &Path) -> Result<Option<Self>, Error> {
        match path.metadata() {
            Ok(metadata) => Ok(Some(Self::of(&metadata))),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            Err(error) => Err(about(path)(error)),
        }
    }
}

/// What changes when a file is overwritten in place, as by `cp`, and not when it is only touched.
struct Fingerprint {
    header: [u8; HEADER_BYTES],
    database_bytes: u64,
    log_bytes: u64,
}

/// The files of a store that one controller has to itself.
pub(crate) struct OwnFiles {
    location: Location,
    _lock: File,
    folder_id: Option<FileId>,
    open: OpenFiles,
}

struct OpenFiles {
    /// With symbolic links followed, since SQLite keeps its log beside their target.
    path: PathBuf,
    /// It stays open for as long as the connection, because closing it drops SQLite's locks on the
    /// file.
    database: File,
    database_id: FileId,
    log: File,
    log_id: FileId,
    /// As the last commit left them.
    fingerprint: Option<Fingerprint>,
}

impl OpenFiles {
    /// The connection must have read something, since the first read creates the log.
    fn of(location: &Location) -> Result<Self, Error> {
        let open = |path: &Path| {
            let file = File::open(path).map_err(about(path))?;
            let id = FileId::of(&file.metadata().map_err(about(path))?);
            Ok::<_, Error>((file, id))
        };
        let path = location
            .file()
            .canonicalize()
            .map_err(about(&location.file()))?;
        let (database, database_id) = open(&path)?;
        let (log, log_id) = open(&with_ending(&path, LOG_ENDING))?;
        Ok(Self {
            path,
            database,
            database_id,
            log,
            log_id,
            fingerprint: None,
        })
    }

    fn read_fingerprint(&self) -> io::Result<Fingerprint> {
        let mut header = [0; HEADER_BYTES];
        self.database.read_at(&mut header, 0)?;
        Ok(Fingerprint {
            header,
            database_bytes: self.database.metadata()?.len(),
            log_bytes: self.log.metadata()?.len(),
        })
    }

    fn is_overwritten(&self) -> Result<bool, Error> {
        let Some(before) = &self.fingerprint else {
            return Ok(false);
        };
        let now = self.read_fingerprint().map_err(about(&self.path))?;
        Ok(now.header != before.header
            || now.database_bytes != before.database_bytes
            || now.log_bytes < before.log_bytes)
    }

    fn has_log(&self) -> Result<bool, Error> {
        Ok(FileId::at(&with_ending(&self.path, LOG_ENDING))? == Some(self.log_id))
    }

    /// SQLite would apply the log to whichever database it next found under this name.
    fn remove_log(&self) -> Result<(), Error> {
        // The index goes first, since one that is left alone stands for a lost log.
        for ending in [LOG_INDEX_ENDING, LOG_ENDING] {
            let path = with_ending(&self.path, ending);
            match fs::remove_file(&path) {
                Err(error) if error.kind() != NotFound => {
                    return Err(about(&path)(error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Refuses to open a store whose write-ahead log was deleted. SQLite would go on without the
/// commits in it.
///
/// SQLite always removes a log's index before the log, so an index alone shows that someone else
/// deleted the log.
pub(crate) fn check_log_is_there(location: &Location) -> Result<(), Error> {
    let Ok(path) = location.file().canonicalize() else {
        return Ok(());
    };
    let log = with_ending(&path, LOG_ENDING);
    let index = with_ending(&path, LOG_INDEX_ENDING);
    if index.exists() && !log.exists() {
        return Err(Error::LogLost { log, index });
    }
    Ok(())
}

impl OwnFiles {
    pub fn new(location: Location, lock: File) -> Result<Self, Error> {
        let folder_id = FileId::at(&location.folder)?;
        Ok(Self {
            open: OpenFiles::of(&location)?,
            location,
            _lock: lock,
            folder_id,
        })
    }

    /// Succeeds only if all that `reader` has committed is in the files that a restart would open.
    fn check(&mut self, reader: &mut Reader) -> Result<(), Error> {
        if FileId::at(&self.location.folder)? != self.folder_id {
            return Err(Error::Displaced("its folder was deleted or moved".into()));
        }
        if self.open.is_overwritten()? {
            reader.connection.skip_checkpoint_on_close()?;
            return Err(Error::Displaced("another program has written to it".into()));
        }
        match FileId::at(&self.location.file())? {
            Some(found) if found != self.open.database_id => Err(self.yield_to_replacement(reader)),
            Some(_) if self.open.has_log()? => Ok(()),
            _ => {
                self.recreate(reader)?;
                tracing::warn!(
                    "{} or its write-ahead log was deleted; it has been written anew, whole",
                    self.location
                );
                Ok(())
            }
        }
    }

    /// Someone has put another database in the store's place. This saves the store under another
    /// name, and gives the error that stops the controller.
    fn yield_to_replacement(&self, reader: &Reader) -> Error {
        let aside = unused_old_name(&self.open.path);
        let save = || {
            Backup::beside(&aside, reader)?.move_to(&aside)?;
            if self.open.has_log()? {
                self.open.remove_log()?;
            }
            sync_folder(&aside)
        };
        Error::Displaced(match save() {
            Ok(()) => format!(
                "another file has taken its place; what it held is now in {}",
                aside.display()
            ),
            Err(error) => format!(
                "another file has taken its place, and what it held cannot be saved: {error}"
            ),
        })
    }

    /// Copies the store to a new file, and connects `reader` to that.
    ///
    /// After a failure the old connection stays, and the next commit tries again.
    fn recreate(&mut self, reader: &mut Reader) -> Result<(), Error> {
        if !self.location.file().is_symlink() {
            self.open.path = self.location.file();
        }
        // First, so that a crash from here on is not taken for a new cluster.
        self.location.mark_as_having_store()?;
        let copy = Backup::beside(&self.open.path, reader)?;
        // The old connection would otherwise delete the new log when it closes.
        reader.connection.skip_checkpoint_on_close()?;
        self.open.remove_log()?;
        copy.move_to(&self.open.path)?;
        sync_folder(&self.open.path)?;
        *reader = Store::open_unlocked(self.location.clone())?.reader;
        self.open = OpenFiles::of(&self.location)?;
        Ok(())
    }
}

impl Store {
    /// Replaces SQLite's file by a copy, which has nothing left of the rows that earlier releases
    /// deleted. False if a reader is in the way.
    pub fn compact(&mut self) -> Result<bool, Error> {
        // A crash in the middle may leave the old file without its log.
        if !self.clear_log()? {
            return Ok(false);
        }
        if let Some(files) = &mut self.files {
            files.recreate(&mut self.reader)?;
        }
        Ok(true)
    }

    /// Recreates the store's files if they have been deleted since the last commit.
    pub fn check_files(&mut self) -> Result<(), Error> {
        self.with_files_checked(|_| Ok(()))
    }

    /// Runs `write` between two checks of the files. A store that controllers share has no files to
    /// check.
    pub(crate) fn with_files_checked<T>(
        &mut self,
        write: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Some(files) = &mut self.files else {
            return write(self);
        };
        files.check(&mut self.reader)?;
        // A checkpoint during the write changes the fingerprint.
        files.open.fingerprint = None;
        let written = write(self)?;
        if let Some(files) = &mut self.files {
            match files.check(&mut self.reader) {
                Ok(()) => files.open.fingerprint = files.open.read_fingerprint().ok(),
                Err(error) if error.ends_term() => return Err(error),
                Err(error) => return Err(Error::InDoubt(error.to_string())),
            }
        }
        Ok(written)
    }
}
