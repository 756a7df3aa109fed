//! The store has the true copy of the certificate authority and the join file, so standbys and backups have them too.

use std::fs;
use std::path::Path;

use anyhow::Context;
use slalom_model::Bytes;
use slalom_store::{Commit, Error, Store};
use slalom_transport::{AUTHORITY_FILE, Authority, JOIN_FILE, write_private};

/// Writes the store's files into the state folder. A join file that was deleted from beside the right authority stays
/// away, since that is how an administrator asks for a new token.
pub(crate) fn fetch(store: &Store, folder: &Path) -> Result<(), Error> {
    let saved = store.credentials()?;
    let outdated = |name: &str| {
        let (_, content) = saved.iter().find(|(own, _)| own == name)?;
        fs::read(folder.join(name))
            .ok()
            .is_none_or(|kept| kept != content.0)
            .then_some(content)
    };
    let is_deleted = outdated(AUTHORITY_FILE).is_none() && !folder.join(JOIN_FILE).exists();
    for name in [JOIN_FILE, AUTHORITY_FILE]
        .into_iter()
        .filter(|_| !is_deleted)
    {
        if let Some(content) = outdated(name) {
            write_private(&folder.join(name), &content.0).map_err(|cause| Error::File {
                path: folder.into(),
                cause,
            })?;
        }
    }
    Ok(())
}

/// For the leader, which makes whatever is missing and saves it.
pub(crate) fn authority(store: &mut Store, folder: &Path) -> anyhow::Result<Authority> {
    fetch(store, folder)?;
    let authority = Authority::open(folder)?;
    let read = |name: &str| {
        Ok((
            name.to_owned(),
            Bytes(fs::read(folder.join(name)).context(name.to_owned())?),
        ))
    };
    let credentials = [AUTHORITY_FILE, JOIN_FILE]
        .map(read)
        .into_iter()
        .collect::<anyhow::Result<Vec<_>>>()?;
    if credentials != store.credentials()? {
        store.commit(&Commit {
            credentials,
            ..Commit::default()
        })?;
    }
    Ok(authority)
}
