//! The files of the certificate authority and the join file.
//!
//! The store has the true copies, so that standbys and backups have them too. Those in the state
//! folder are written from the store.

use std::fs;
use std::path::Path;

use anyhow::Context;
use slalom_model::Bytes;
use slalom_store::{Commit, Error, Store};
use slalom_transport::{AUTHORITY_FILE, Authority, JOIN_FILE, write_private};

/// Writes the store's files into the state folder, where they differ.
pub(crate) fn write_to_folder(store: &Store, folder: &Path) -> Result<(), Error> {
    let saved = store.credentials()?;
    let content_to_write = |name: &str| {
        let (_, content) = saved.iter().find(|(saved_name, _)| saved_name == name)?;
        match fs::read(folder.join(name)) {
            Ok(present) if present == content.0 => None,
            _ => Some(content),
        }
    };
    // Deleting the join file from beside the right authority is how an administrator asks for a
    // new token.
    if content_to_write(AUTHORITY_FILE).is_none() && !folder.join(JOIN_FILE).exists() {
        return Ok(());
    }
    for name in [JOIN_FILE, AUTHORITY_FILE] {
        if let Some(content) = content_to_write(name) {
            write_private(&folder.join(name), &content.0).map_err(|cause| Error::File {
                path: folder.into(),
                cause,
            })?;
        }
    }
    Ok(())
}

/// For the leader, which makes whichever file is missing and saves it in the store.
pub(crate) fn open_or_create(store: &mut Store, folder: &Path) -> anyhow::Result<Authority> {
    write_to_folder(store, folder)?;
    let authority = Authority::open(folder)?;
    let mut credentials = Vec::new();
    for name in [AUTHORITY_FILE, JOIN_FILE] {
        let content = fs::read(folder.join(name)).context(name)?;
        credentials.push((name.to_owned(), Bytes(content)));
    }
    if credentials != store.credentials()? {
        store.commit(&Commit {
            credentials,
            ..Commit::default()
        })?;
    }
    Ok(authority)
}
