//! SQLite's files, when something else deletes, retargets or damages them.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use slalom_store::{Error, Reader, Store};

use crate::support::*;

#[test]
fn a_file_that_is_newer_garbled_cut_or_emptied_is_refused_untouched() {
    let target = TestStore::in_folder();
    target.lead().commit(&queue(1..=1000)).unwrap();
    let (folder, path): (&Path, _) = (
        &target.location.folder,
        target.location.folder.join("slalom.db"),
    );
    let whole = fs::read(&path).unwrap();
    target.tamper("PRAGMA user_version = 99", "");
    let newer = fs::read(&path).unwrap();
    for (bytes, words) in [
        (&newer[..], "format 99"),
        (&[b'x'; 4096], "slalom restore"),
        (&whole[..whole.len() / 2], "slalom restore"),
        (&[], "slalom restore"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = Store::open(folder).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
        assert!(restore(File::open(&path).unwrap(), &target, true).is_err());
        assert!(fs::read(&path).unwrap() == bytes, "{error}");
    }
}

/// What a controller would find after a crash: the files as they are now, with no checkpoint.
fn ids_after_crash(folder: &Path) -> Vec<u32> {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(folder).unwrap().flatten() {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    ids(&Store::open(copy.path()).unwrap())
}

#[test]
fn deleted_files_are_written_anew_before_a_commit_counts() {
    for deleted in [
        &["slalom.db"][..],
        &["slalom.db-wal"],
        &["slalom.db", "slalom.db-wal", "slalom.db-shm"],
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut store = alone_in(folder.path());
        let reader = Reader::open(folder.path()).unwrap();
        reader.lease().unwrap();
        for name in deleted {
            fs::remove_file(folder.path().join(name)).unwrap();
        }
        store.commit(&queue([3])).unwrap();
        assert!(reader.is_outdated());
        drop(reader);
        store.commit(&queue([4])).unwrap();
        assert_eq!(ids_after_crash(folder.path()), [1, 2, 3, 4], "{deleted:?}");
    }
}

#[test]
fn a_store_that_is_replaced_takes_no_commit_and_spoils_neither_file() {
    let (folder, other) = (tempfile::tempdir().unwrap(), TestStore::in_folder());
    let mut store = alone_in(folder.path());
    other.lead().commit(&queue([9])).unwrap();
    fs::rename(
        other.location.folder.join("slalom.db"),
        folder.path().join("slalom.db"),
    )
    .unwrap();
    assert!(matches!(
        store.commit(&queue([3])),
        Err(Error::Displaced(_))
    ));
    drop(store);
    assert_eq!(ids_after_crash(folder.path()), [9]);
    restore(
        File::open(folder.path().join("slalom.db.old1")).unwrap(),
        &other,
        false,
    )
    .unwrap();
    assert_eq!(ids(&other.open().unwrap()), [1, 2]);
}

#[test]
fn a_store_that_is_overwritten_or_moved_takes_no_commit_and_one_that_is_touched_does() {
    let changes = [
        ("cp other/slalom.db state", false),
        (": > state/slalom.db-wal", false),
        ("mv state moved", false),
        ("cp -a state copy; rm -r state; mv copy state", false),
        ("touch state/*; chmod 640 state/*", true),
    ];
    for (change, is_harmless) in changes {
        let root = tempfile::tempdir().unwrap();
        let [state, other] = ["state", "other"].map(|name| root.path().join(name));
        fs::create_dir(&state)
            .and_then(|()| fs::create_dir(&other))
            .unwrap();
        alone_in(&other).commit(&queue(10..1000)).unwrap();
        let mut store = alone_in(&state);
        assert!(
            Command::new("sh")
                .args(["-c", change])
                .current_dir(root.path())
                .status()
                .unwrap()
                .success()
        );
        match store.commit(&queue([3])) {
            Ok(()) => assert!(is_harmless, "{change}"),
            Err(error) => assert!(
                !is_harmless && matches!(error, Error::Displaced(_)),
                "{change}: {error}"
            ),
        }
    }
}
