//! Finds the cgroup that the agent is in. Slalom makes cgroups only beneath that one, or beneath a parent that is
//! Slalom's own.

use std::fs;
use std::io;
use std::iter::successors;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, Pid, eaccess};
use slalom_os::processes::Process;

use super::step::{job_name, step_name};
use super::{Cgroup, Controller, Folder, Version, explain, write};
use crate::kernel::cgroup_entry::can_fork_into;
use crate::spool::Spool;

/// In v2 a cgroup holds processes or limited children, never both, so the daemons move into this child. An agent
/// that is started in it has been given the parent.
const DAEMONS: &str = "slalom-daemons";
/// So has one whose systemd unit is in this slice. systemd before 254 can start a unit only in the unit's own cgroup,
/// which it could not do again while that had jobs beneath it.
const SLICE: &str = "slalom.slice";

/// The agent's own cgroup, in each hierarchy that is mounted at or below `mount_point`.
fn locate(mounts: &str, memberships: &str, mount_point: &Path) -> [Cgroup; 2] {
    let (mut v1, mut v2) = (Vec::<Folder>::new(), Vec::new());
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
        if names.is_empty() {
            let given = folder
                .parent()
                .filter(|parent| folder.ends_with(DAEMONS) || parent.ends_with(SLICE))
                .unwrap_or(&folder);
            v2.push(Folder {
                folder: given.to_owned().into(),
                controllers: Controller::ALL.into(),
            });
        } else {
            let is_there =
                |controller: &Controller| names.split(',').any(|name| name == controller.name());
            let controllers = Controller::ALL.into_iter().filter(is_there).collect();
            v1.push(Folder {
                folder: folder.into(),
                controllers,
            });
        }
    }
    v1.retain(|place| !place.controllers.is_empty());
    [
        Cgroup {
            version: Version::V2,
            folders: v2,
        },
        Cgroup {
            version: Version::V1,
            folders: v1,
        },
    ]
}

/// Where a line of mountinfo shows the cgroup `path` of the hierarchy with these controllers. In a container the
/// mount's own root may be that very cgroup.
fn folder_in(mount: &str, controllers: &str, path: &str, mount_point: &Path) -> Option<PathBuf> {
    let (place, source) = mount.split_once(" - ")?;
    let [kind, _, options] = source.split(' ').collect::<Vec<_>>()[..] else {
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
    let mut paths = place
        .split(' ')
        .skip(3)
        .map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
    let (root, at) = (paths.next()?, PathBuf::from(paths.next()?));
    let below = Path::new(path)
        .strip_prefix(root)
        .ok()
        .filter(|below| !below.starts_with(".."))?;
    (is_wanted && at.starts_with(mount_point))
        .then(|| at.components().chain(below.components()).collect())
}

fn own_cgroups(mount_point: &Path) -> [Cgroup; 2] {
    let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    locate(
        &read("/proc/self/mountinfo"),
        &read("/proc/self/cgroup"),
        mount_point,
    )
}

pub(super) fn root_name(spool: &Path) -> String {
    format!(
        "slalom-{}",
        hex::encode(&slalom_protocol::digest_of(spool.as_os_str().as_encoded_bytes()).0[..6])
    )
}

/// Readies the agent's own cgroup for children with the `needed` controllers, or says why it cannot have them.
pub fn prepare_agent_cgroup(
    version: Option<Version>,
    mount_point: &Path,
    needed: &[Controller],
) -> io::Result<Cgroup> {
    let [mut v2, v1] = own_cgroups(mount_point);
    let offered = v2
        .read(Controller::Freezer, "cgroup.controllers")
        .unwrap_or_default();
    for place in &mut v2.folders {
        let is_offered =
            |own: &Controller| offered.split_whitespace().any(|name| name == own.name());
        place
            .controllers
            .retain(|own| !own.must_be_enabled() || is_offered(own));
    }
    // A host with both has its controllers in v1.
    let mut own = match version {
        Some(Version::V1) => v1,
        None if needed.iter().any(|controller| v1.has(*controller)) => v1,
        Some(Version::V2) | None => v2,
    };
    if own.folders.is_empty() {
        let wanted = version.map_or("cgroup hierarchy".to_owned(), |version| version.to_string());
        return Err(io::Error::other(format!(
            "no {wanted} is mounted under {}",
            mount_point.display()
        )));
    }
    if let Some(missing) = needed.iter().find(|controller| !own.has(**controller)) {
        return Err(io::Error::other(format!(
            "{} offers the agent no {} controller",
            own.version,
            missing.name()
        )));
    }
    if own.version == Version::V2 && !can_fork_into() {
        return Err(io::Error::other(
            "cgroup v2 takes the clone3 of Linux 5.7, which is missing or forbidden here",
        ));
    }
    // The freezer and the account of CPU time are welcome, but a step can do without them.
    for place in &mut own.folders {
        let is_ours = eaccess(place.folder.as_path(), AccessFlags::W_OK).is_ok();
        let is_welcome =
            |own: &Controller| is_ours && matches!(own, Controller::Freezer | Controller::Cpuacct);
        place
            .controllers
            .retain(|own| needed.contains(own) || is_welcome(own));
    }
    own.folders.retain(|place| !place.controllers.is_empty());
    for folder in own.folders() {
        let check = |path: &Path| {
            eaccess(path, AccessFlags::W_OK)
                .map_err(|error| explain("write in", path)(error.into()))
        };
        check(folder)?;
        if own.version == Version::V2 {
            check(&folder.join("cgroup.procs"))?;
        }
    }
    match own.enable_controllers_for_children() {
        Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
            own.folders().try_for_each(step_aside)?;
            own.enable_controllers_for_children()?;
        }
        passed => passed?,
    }
    Ok(own)
}

/// Moves Slalom's processes, and the jobs that they started without limits, into [`DAEMONS`], if there are no others.
fn step_aside(folder: &Path) -> io::Result<()> {
    let program = |pid: Pid| {
        let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        Some(
            path.to_string_lossy()
                .trim_end_matches(" (deleted)")
                .to_owned(),
        )
    };
    let (listed, own) = (
        fs::read_to_string(folder.join("cgroup.procs"))?,
        program(Pid::this()),
    );
    let is_foreign = |process: &Process| {
        let mut line = successors(Some(process.clone()), |process| {
            Process::read(process.parent)
        });
        !process.is_zombie && !line.any(|process| program(process.pid) == own)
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
    // One that has ended needs no move, and any other failure shows when the controllers are enabled.
    listed
        .lines()
        .for_each(|pid| drop(write(&daemons.join("cgroup.procs"), pid)));
    Ok(())
}

/// Kills and removes the cgroups of the spool's steps that have no supervisor. It needs no configuration, so it also
/// finds what was made under an earlier one.
pub fn remove_leftovers(spool: &Spool) {
    let children = |cgroup: &Cgroup| {
        let entries = cgroup.folders().flat_map(fs::read_dir).flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut names: Vec<String> = folders
            .flat_map(|entry| entry.file_name().into_string())
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    };
    let roots = own_cgroups(Path::new("/")).map(|own| own.child(&root_name(spool.folder())));
    let found = roots.each_ref().map(|root| {
        children(root)
            .into_iter()
            .map(|job| (children(&root.child(&job)), job))
            .collect::<Vec<_>>()
    });
    // Asked only now, so that a step that has begun meanwhile is not among those found.
    let Ok(mut living) = spool.recorded_steps() else {
        return;
    };
    living.retain(|key| !matches!(spool.supervisor_of(*key), Ok(None)));
    let living: Vec<_> = living
        .into_iter()
        .map(|key| (job_name(key.attempt), step_name(key.step)))
        .collect();
    for (root, jobs) in roots.iter().zip(found) {
        for (steps, job) in jobs {
            let dead = steps
                .iter()
                .filter(|step| !living.iter().any(|own| own.0 == job && own.1 == **step));
            dead.for_each(|step| root.child(&job).child(step).destroy());
            root.child(&job).remove_if_empty();
        }
        root.remove_if_empty();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(mounts: &str, memberships: &str) -> [Vec<String>; 2] {
        let found = locate(mounts, memberships, Path::new("/sys/fs/cgroup"));
        found.map(|cgroup| {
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
        let own = |path: &str| {
            folders(
                "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 none rw\n",
                &format!("0::{path}\n"),
            )
        };
        assert_eq!(own("/a.service")[0], ["/sys/fs/cgroup/a.service"]);
        assert_eq!(
            own("/a.service/slalom-daemons")[0],
            ["/sys/fs/cgroup/a.service"]
        );
        assert_eq!(
            own("/slalom.slice/slurmd.service")[0],
            ["/sys/fs/cgroup/slalom.slice"]
        );
        assert!(own("/../outside")[0].is_empty());
    }
}
