//! Finds the cgroup that the agent is in, and prepares it to hold jobs. Slalom makes cgroups only
//! beneath that one, or beneath a parent that is Slalom's own.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::unistd::{AccessFlags, Pid, eaccess};
use slalom_os::processes::Process;

use super::{Cgroup, Controller, Folder, Version, explain, write};
use crate::kernel::cgroup_entry::can_fork_into;

/// In v2 a cgroup holds processes or limited children, never both, so the daemons move into a child
/// of this name. An agent that is started in that child uses the parent.
const DAEMONS: &str = "slalom-daemons";
/// An agent whose systemd unit is in this slice uses the slice. systemd before 254 can start a unit
/// only in the unit's own cgroup, which it could not do again while that had jobs beneath it.
const SLICE: &str = "slalom.slice";

/// The agent's cgroup in each version. One that the host lacks has no folders.
pub(super) struct CurrentCgroups {
    pub v1: Cgroup,
    pub v2: Cgroup,
}

/// Finds the agent's cgroup in each hierarchy that is mounted at or below `mount_point`. `mounts`
/// is the text of /proc/self/mountinfo, and `memberships` that of /proc/self/cgroup.
fn locate(mounts: &str, memberships: &str, mount_point: &Path) -> CurrentCgroups {
    let mut v1 = Vec::<Folder>::new();
    let mut v2 = Vec::new();
    for membership in memberships.lines() {
        let [_, names, path] = membership.splitn(3, ':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let Some(folder) = mounts
            .lines()
            .rev()
            .find_map(|mount| folder_in(mount, names, path, mount_point))
        else {
            continue;
        };
        // The line for v2 names no controllers.
        if names.is_empty() {
            let given = folder
                .parent()
                .filter(|parent| folder.ends_with(DAEMONS) || parent.ends_with(SLICE))
                .unwrap_or(&folder);
            v2.push(Folder {
                path: given.to_owned().into(),
                controllers: Controller::ALL.into(),
            });
        } else {
            let is_there =
                |controller: &Controller| names.split(',').any(|name| name == controller.name());
            let controllers = Controller::ALL.into_iter().filter(is_there).collect();
            v1.push(Folder {
                path: folder.into(),
                controllers,
            });
        }
    }
    v1.retain(|folder| !folder.controllers.is_empty());
    CurrentCgroups {
        v1: Cgroup {
            version: Version::V1,
            folders: v1,
        },
        v2: Cgroup {
            version: Version::V2,
            folders: v2,
        },
    }
}

/// Where a line of mountinfo shows the cgroup `path` of the hierarchy with these controllers. In a
/// container the mount's own root may be that very cgroup.
fn folder_in(mount: &str, controllers: &str, path: &str, mount_point: &Path) -> Option<PathBuf> {
    let (mount_fields, filesystem_fields) = mount.split_once(" - ")?;
    let [kind, _, options] = filesystem_fields.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let has_all = || {
        controllers
            .split(',')
            .all(|name| options.split(',').any(|option| option == name))
    };
    let is_wanted = if controllers.is_empty() {
        kind == "cgroup2"
    } else {
        kind == "cgroup" && has_all()
    };
    let mut paths = mount_fields
        .split(' ')
        .skip(3)
        .map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
    let root = paths.next()?;
    let mounted_at = PathBuf::from(paths.next()?);
    let below = Path::new(path)
        .strip_prefix(root)
        .ok()
        .filter(|below| !below.starts_with(".."))?;
    (is_wanted && mounted_at.starts_with(mount_point))
        .then(|| mounted_at.components().chain(below.components()).collect())
}

pub(super) fn current_cgroups(mount_point: &Path) -> CurrentCgroups {
    let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    locate(
        &read("/proc/self/mountinfo"),
        &read("/proc/self/cgroup"),
        mount_point,
    )
}

/// Prepares the agent's cgroup for children with the `needed` controllers, or says why it cannot
/// have them.
pub fn prepare_agent_cgroup(
    version: Option<Version>,
    mount_point: &Path,
    needed: &[Controller],
) -> io::Result<Cgroup> {
    let mut cgroup = choose_version(version, mount_point, needed)?;
    // The freezer and the count of CPU time are useful, but a step can do without them.
    for folder in &mut cgroup.folders {
        let is_writable = eaccess(folder.path.as_path(), AccessFlags::W_OK).is_ok();
        folder.controllers.retain(|controller| {
            let is_useful = matches!(controller, Controller::Freezer | Controller::Cpuacct);
            needed.contains(controller) || (is_useful && is_writable)
        });
    }
    cgroup
        .folders
        .retain(|folder| !folder.controllers.is_empty());
    for folder in cgroup.folders() {
        check_writable(folder)?;
        if cgroup.version == Version::V2 {
            check_writable(&folder.join("cgroup.procs"))?;
        }
    }
    match cgroup.enable_controllers_for_children() {
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
            for folder in cgroup.folders() {
                move_daemons_to_child(folder)?;
            }
            cgroup.enable_controllers_for_children()?;
        }
        enabled => enabled?,
    }
    Ok(cgroup)
}

/// The agent's cgroup in the `version` that is configured, or else in the one that has the
/// controllers.
fn choose_version(
    version: Option<Version>,
    mount_point: &Path,
    needed: &[Controller],
) -> io::Result<Cgroup> {
    let CurrentCgroups { v1, mut v2 } = current_cgroups(mount_point);
    let offered = v2
        .v2_path("cgroup.controllers")
        .and_then(fs::read_to_string)
        .unwrap_or_default();
    for folder in &mut v2.folders {
        folder.controllers.retain(|controller| {
            !controller.must_be_enabled()
                || offered
                    .split_whitespace()
                    .any(|name| name == controller.name())
        });
    }
    // A host with both has its controllers in v1.
    let cgroup = match version {
        Some(Version::V1) => v1,
        None if needed.iter().any(|controller| v1.has(*controller)) => v1,
        Some(Version::V2) | None => v2,
    };
    if cgroup.folders.is_empty() {
        let wanted = version.map_or("cgroup hierarchy".to_owned(), |version| version.to_string());
        return Err(io::Error::other(format!(
            "no {wanted} is mounted under {}",
            mount_point.display()
        )));
    }
    if let Some(missing) = needed.iter().find(|controller| !cgroup.has(**controller)) {
        return Err(io::Error::other(format!(
            "{} offers the agent no {} controller",
            cgroup.version,
            missing.name()
        )));
    }
    if cgroup.version == Version::V2 && !can_fork_into() {
        return Err(io::Error::other(
            "cgroup v2 takes the clone3 of Linux 5.7, which is missing or forbidden here",
        ));
    }
    Ok(cgroup)
}

fn check_writable(path: &Path) -> io::Result<()> {
    eaccess(path, AccessFlags::W_OK).map_err(|error| explain("write in", path)(error.into()))
}

/// Moves Slalom's processes, and the jobs that they started without limits, into [`DAEMONS`]. It
/// fails if the cgroup has any other process.
fn move_daemons_to_child(folder: &Path) -> io::Result<()> {
    let program = |pid: Pid| {
        let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        Some(
            path.to_string_lossy()
                .trim_end_matches(" (deleted)")
                .to_owned(),
        )
    };
    let listed = fs::read_to_string(folder.join("cgroup.procs"))?;
    let our_program = program(Pid::this());
    let is_foreign = |process: &Process| {
        let mut ancestors = successors(Some(process.clone()), |process| {
            Process::read(process.parent)
        });
        !process.is_zombie && !ancestors.any(|process| program(process.pid) == our_program)
    };
    let mut processes = listed
        .lines()
        .filter_map(|pid| Process::read(Pid::from_raw(pid.parse().ok()?)));
    if let Some(Process { pid, .. }) = processes.find(is_foreign) {
        return Err(io::Error::other(format!(
            "the agent shares {} with process {pid}, and needs a cgroup of its own, as from systemd's Delegate=yes",
            folder.display()
        )));
    }
    let daemons = folder.join(DAEMONS);
    fs::create_dir_all(&daemons).map_err(explain("create", &daemons))?;
    for pid in listed.lines() {
        // One that has ended needs no move, and any other failure shows when the controllers are
        // enabled.
        let _ = write(&daemons.join("cgroup.procs"), pid);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(mounts: &str, memberships: &str) -> [Vec<String>; 2] {
        let found = locate(mounts, memberships, Path::new("/sys/fs/cgroup"));
        [found.v2, found.v1].map(|cgroup| {
            cgroup
                .folders()
                .map(|folder| folder.display().to_string())
                .collect()
        })
    }

    #[test]
    fn v1_has_a_folder_for_each_hierarchy_that_matters() {
        let mounts = "\
            1 0 0:1 / /sys/fs/cgroup/cpu,cpuacct rw shared:4 - cgroup cgroup rw,cpu,cpuacct\n\
            2 0 0:2 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
            3 0 0:3 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n\
            4 0 0:4 / /dev/cpuset rw - cgroup cgroup rw,cpuset\n";
        let [v2, v1] = folders(
            mounts,
            "4:cpuset:/\n3:pids:/\n2:memory:/docker/a\n1:cpu,cpuacct:/a:b\n0::/\n",
        );
        assert!(v2.is_empty());
        assert_eq!(
            v1,
            ["/sys/fs/cgroup/memory", "/sys/fs/cgroup/cpu,cpuacct/a:b"]
        );
    }

    #[test]
    fn v2_gives_the_agents_own_cgroup_and_nothing_above_it() {
        let of_agent_in = |path: &str| {
            folders(
                "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 none rw\n",
                &format!("0::{path}\n"),
            )
        };
        assert_eq!(of_agent_in("/a.service")[0], ["/sys/fs/cgroup/a.service"]);
        assert_eq!(
            of_agent_in("/a.service/slalom-daemons")[0],
            ["/sys/fs/cgroup/a.service"]
        );
        assert_eq!(
            of_agent_in("/slalom.slice/slurmd.service")[0],
            ["/sys/fs/cgroup/slalom.slice"]
        );
        assert!(of_agent_in("/../outside")[0].is_empty());
    }
}
