//! Removes the shared memory that MPI libraries remove only when they finalize. It would hold the
//! node's RAM until a reboot.
//!
//! Each library names its files by a hash of the world's name, so those of other steps are told
//! apart.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::unistd::geteuid;

/// Call it as the job's owner, when the ranks are gone.
pub fn remove(world: &str) {
    for entry in fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|file| belongs_to(world, file))
            && entry
                .metadata()
                .is_ok_and(|metadata| metadata.uid() == geteuid().as_raw())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn belongs_to(world: &str, file: &str) -> bool {
    let (kind, _) = file.split_once('.').unwrap_or_default();
    let file_hash = file
        .rsplit('.')
        .nth(1)
        .and_then(|digits| u32::from_str_radix(digits, 16).ok());
    let hash = jenkins(world);
    match kind {
        // Open MPI 4, and then 5: KIND.HOST.UID.HASH.RANK
        "vader_segment" => file_hash == Some(hash & !0x8000),
        "sm_segment" => file_hash == Some((hash ^ hash >> 16) << 16),
        _ => file.starts_with(&format!("mpich_shm_{:x}_", fnv(world))),
    }
}

/// The 32-bit FNV-1a hash.
fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

/// Bob Jenkins's one-at-a-time hash.
fn jenkins(text: &str) -> u32 {
    let stir = |hash: u32, left: u32, right: u32| {
        let sum = hash.wrapping_add(hash << left);
        sum ^ sum >> right
    };
    let mut hash: u32 = 0;
    for byte in text.bytes() {
        hash = stir(hash.wrapping_add(byte.into()), 10, 6);
    }
    hash = stir(hash, 3, 11);
    hash.wrapping_add(hash << 15)
}

#[test]
fn a_file_is_known_by_the_world_that_made_it() {
    let seen = [
        (
            "slalom.2.0.b6a6385efe80e4a0",
            "vader_segment.vm.0.db55230e.1",
        ),
        ("slalom.3.0.fedee8ee2bd6f0eb", "mpich_shm_8a4dfb3e_0"),
        ("slalom.4.0.bbdd32e39345d743", "sm_segment.n1.0.8a480000.1"),
    ];
    for (world, its_file) in seen {
        for (_, file) in seen {
            assert_eq!(belongs_to(world, file), file == its_file, "{world} {file}");
        }
    }
}
