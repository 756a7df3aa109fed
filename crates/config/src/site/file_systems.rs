//! Tells whether a path is on a network file system.
//!
//! SQLite is not safe on one: its write-ahead log needs locks and shared memory, which work only
//! within one kernel.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::libc::{major, minor};
use nix::sys::statfs::statfs;

/// By the type number that statfs(2) gives. 9p and virtiofs are left out, since they are how a
/// container or a virtual machine sees a local disk.
const NETWORK_FILE_SYSTEMS: [(u32, &str); 12] = [
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0xff53_4d42, "SMB"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0x00c3_6400, "Ceph"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0xaad7_aaea, "PanFS"),
    (0x1803_1977, "WekaFS"),
];

/// All FUSE file systems have this number, local ones too. Only the mount table has their names.
const FUSE: u32 = 0x6573_5546;
const NETWORK_FUSE_NAMES: [&str; 9] = [
    "ceph-fuse",
    "daos",
    "gcsfuse",
    "glusterfs",
    "juicefs",
    "quobyte",
    "rclone",
    "s3fs",
    "sshfs",
];

/// 9p, through which a virtual machine sees a folder of its host. virtiofs does the same by FUSE.
const NINE_P: u32 = 0x0102_1997;

/// The name of the network file system that the path is on, or would be on if it were made.
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    let (existing, type_number) = file_system_of(path)?;
    if type_number == FUSE {
        return network_fuse_name(&mount_type(existing)?);
    }
    let (_, name) = NETWORK_FILE_SYSTEMS
        .iter()
        .find(|(number, _)| *number == type_number)?;
    Some(name)
}

/// Whether other machines, real or virtual, may see the same files.
pub(super) fn may_be_shared_with_other_machines(path: &Path) -> bool {
    let is_from_virtual_machine_host = match file_system_of(path) {
        Some((_, NINE_P)) => true,
        Some((existing, FUSE)) => mount_type(existing).as_deref() == Some("virtiofs"),
        _ => false,
    };
    is_from_virtual_machine_host || network_file_system(path).is_some()
}

/// The nearest ancestor of the path that exists, and the type number of its file system.
fn file_system_of(path: &Path) -> Option<(&Path, u32)> {
    for ancestor in path.ancestors() {
        if let Ok(file_system) = statfs(ancestor) {
            return Some((ancestor, file_system.filesystem_type().0 as u32));
        }
    }
    None
}

/// The type that the mount table gives for a path's file system: `fuse.sshfs`.
fn mount_type(existing: &Path) -> Option<String> {
    let device = existing.metadata().ok()?.dev();
    let device = format!("{}:{}", major(device), minor(device));
    let mounts = std::fs::read("/proc/self/mountinfo").ok()?;
    type_of_device(&String::from_utf8_lossy(&mounts), &device).map(str::to_owned)
}

/// In a line of mountinfo the third field is the device, and the type follows a lone hyphen.
fn type_of_device<'a>(mounts: &'a str, device: &str) -> Option<&'a str> {
    let mount = mounts
        .lines()
        .find(|line| line.split(' ').nth(2) == Some(device))?;
    let (_, from_type) = mount.split_once(" - ")?;
    from_type.split(' ').next()
}

fn network_fuse_name(mount_type: &str) -> Option<&'static str> {
    let kind = mount_type.strip_prefix("fuse.")?;
    NETWORK_FUSE_NAMES.into_iter().find(|name| *name == kind)
}

#[cfg(test)]
mod tests {
    use super::{network_fuse_name, type_of_device};

    #[test]
    fn only_some_fuse_mounts_are_on_the_network() {
        let mounts = "30 1 0:40 / / rw - fuse.fuse-overlayfs fuse-overlayfs rw\n\
                      31 30 0:41 / /home rw shared:5 - fuse.sshfs me@far:/home rw\n";
        assert_eq!(
            ["0:40", "0:41", "0:4"]
                .map(|device| network_fuse_name(type_of_device(mounts, device)?)),
            [None, Some("sshfs"), None]
        );
    }
}
