//! Which state folder each machine gets, as machines are renamed, rebooted and cloned.

use std::fs::{self, File};
use std::path::PathBuf;

use super::MachineIdentity;
use crate::site::personal::{DAEMON_LOCK_FILE, STORE_FILE};

fn machine(machine_id: &str, boot_id: &str, host_name: &str) -> MachineIdentity {
    MachineIdentity {
        machine_id: machine_id.into(),
        boot_id: boot_id.into(),
        namespace: "initial".into(),
        init_start: "5".into(),
        host_name: host_name.into(),
    }
}

fn container(machine_id: &str, boot_id: &str, host_name: &str) -> MachineIdentity {
    MachineIdentity {
        namespace: format!("of-{host_name}"),
        ..machine(machine_id, boot_id, host_name)
    }
}

/// A home that several machines may use.
struct Home {
    parent: tempfile::TempDir,
    is_shared_disk: bool,
}

impl Home {
    fn new() -> Self {
        Self {
            parent: tempfile::tempdir().unwrap(),
            is_shared_disk: false,
        }
    }

    fn path_for(&self, machine: &MachineIdentity) -> PathBuf {
        machine.choose_folder(self.parent.path(), self.is_shared_disk)
    }

    fn folder_of(&self, machine: &MachineIdentity) -> String {
        self.path_for(machine)
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    }

    /// Acts as a daemon starting on that machine. It runs for as long as the file is open.
    fn start(&self, machine: &MachineIdentity) -> File {
        let folder = self.path_for(machine);
        fs::create_dir_all(&folder).unwrap();
        machine.claim(&folder).unwrap();
        fs::write(folder.join(STORE_FILE), "").unwrap();
        let lock = File::create(folder.join(DAEMON_LOCK_FILE)).unwrap();
        lock.lock().unwrap();
        lock
    }
}

#[test]
fn a_machine_keeps_its_folder_under_another_name_and_after_a_reboot() {
    let home = Home::new();
    let daemon = home.start(&machine("m", "1", "alpha"));
    assert_eq!(home.folder_of(&machine("m", "1", "beta")), "alpha");
    drop(daemon);
    assert_eq!(home.folder_of(&machine("m", "2", "beta")), "alpha");
}

#[test]
fn machines_that_share_a_home_have_a_folder_each() {
    let home = Home::new();
    let daemon = home.start(&machine("m", "1", "alpha"));
    assert_eq!(home.folder_of(&machine("m", "2", "clone")), "clone");
    assert_eq!(
        home.folder_of(&machine("other", "2", "alpha")),
        "alpha-other"
    );
    drop(daemon);
    home.start(&machine("other", "2", "beta"));
    assert_eq!(home.folder_of(&machine("other", "2", "alpha")), "beta");
    home.start(&machine("m", "3", "gamma"));
    assert_eq!(
        home.folder_of(&machine("third", "4", "alpha")),
        "alpha-third"
    );
}

#[test]
fn on_a_shared_disk_neither_a_clone_nor_a_namesake_takes_a_stopped_cluster() {
    let home = Home {
        is_shared_disk: true,
        ..Home::new()
    };
    home.start(&machine("m", "1", "alpha"));
    assert_eq!(home.folder_of(&machine("m", "2", "clone")), "clone");
    assert_eq!(
        home.folder_of(&machine("other", "2", "alpha")),
        "alpha-other"
    );
    assert_eq!(home.folder_of(&machine("m", "1", "beta")), "alpha");
    assert_eq!(home.folder_of(&machine("m", "2", "alpha")), "alpha");
}

#[test]
fn a_container_that_has_its_hosts_home_leaves_the_hosts_queue_alone() {
    for id in ["", "m", "own"] {
        let home = Home::new();
        home.start(&machine("m", "1", "laptop"));
        for boot in ["1", "2"] {
            assert_eq!(home.folder_of(&container(id, boot, "box")), "box", "{id:?}");
        }
        let _daemon = home.start(&container(id, "2", "box"));
        assert_eq!(
            home.folder_of(&container(id, "2", "second")),
            "second",
            "{id:?}"
        );
        assert_eq!(
            home.folder_of(&machine("m", "2", "renamed")),
            "laptop",
            "{id:?}"
        );
    }
}

#[test]
fn a_container_does_not_inherit_a_queue_with_a_namespaces_number() {
    let home = Home::new();
    let first = container("m", "1", "first");
    home.start(&first);
    let second = MachineIdentity {
        host_name: "second".into(),
        init_start: "900".into(),
        ..first
    };
    assert_eq!(home.folder_of(&second), "second");
}

#[test]
fn without_a_lasting_machine_id_the_boot_or_a_name_decides() {
    let home = Home::new();
    home.start(&machine("", "1", "alpha"));
    let renamed = machine("", "1", "beta");
    renamed.update_host_name(&home.path_for(&renamed)).unwrap();
    for later in [
        machine("", "2", "alpha"),
        machine("", "2", "beta"),
        machine("new", "2", "beta"),
    ] {
        assert_eq!(home.folder_of(&later), "alpha");
    }
    let stranger = machine("", "2", "gamma");
    assert_eq!(home.folder_of(&stranger), "gamma");
    assert_eq!(
        stranger.possible_earlier_folder(&home.path_for(&stranger)),
        Some(home.path_for(&renamed))
    );
}

#[test]
fn a_folder_of_the_first_release_goes_by_its_name() {
    let home = Home::new();
    let earlier = home.parent.path().join("alpha");
    fs::create_dir(&earlier).unwrap();
    fs::write(earlier.join(STORE_FILE), "").unwrap();
    assert_eq!(home.folder_of(&machine("m", "1", "alpha")), "alpha");
    let other = machine("m", "1", "beta");
    assert_eq!(home.folder_of(&other), "beta");
    assert_eq!(
        other.possible_earlier_folder(&home.path_for(&other)),
        Some(earlier)
    );
}
