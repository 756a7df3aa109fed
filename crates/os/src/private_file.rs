//! Files that other users may not read, such as logs.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const PRIVATE_MODE: u32 = 0o600;
const OTHERS_BITS: u32 = 0o007;

/// Opens a file for appending, and closes it to other users.
pub fn append_to(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new()
        .create(true)
        .append(true)
        .mode(PRIVATE_MODE)
        .open(path)?;
    // Only the owner can change the mode, and a log that another user owns is still better than
    // none.
    let _ = protect(&file);
    Ok(file)
}

/// Leaves devices such as /dev/null alone, and a mode such as 0640 by which a site lets one group
/// read.
pub fn protect(file: &File) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.mode() & OTHERS_BITS != 0 {
        file.set_permissions(Permissions::from_mode(PRIVATE_MODE))?;
    }
    Ok(())
}
