//! Processes as /proc shows them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use nix::unistd::{Pid, SysconfVar, sysconf};
use slalom_model::environment::Environment;

/// CPU time and faults include those of the children that it has reaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub is_zombie: bool,
    pub major_faults: u64,
    pub user_microseconds: u64,
    pub system_microseconds: u64,
    pub virtual_bytes: u64,
    pub resident_bytes: u64,
}

impl Process {
    pub fn read(pid: Pid) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    /// Reads /proc/PID/stat. The name in brackets may hold any bytes, brackets too. Fields are
    /// numbered as in proc(5).
    fn parse(pid: Pid, stat: &[u8]) -> Option<Self> {
        let after_name = stat.rsplit(|byte| *byte == b')').next()?;
        let fields: Vec<&str> = std::str::from_utf8(after_name)
            .ok()?
            .split_whitespace()
            .collect();
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let id = |field| Some(Pid::from_raw(number(field)?.try_into().ok()?));
        let setting = |name| {
            sysconf(name)
                .ok()??
                .try_into()
                .ok()
                .filter(|value: &u64| *value > 0)
        };
        let tick_microseconds = 1_000_000 / setting(SysconfVar::CLK_TCK)?;
        Some(Self {
            pid,
            parent: id(4)?,
            group: id(5)?,
            session: id(6)?,
            // A leader whose other threads still run also shows as a zombie.
            is_zombie: *fields.first()? == "Z" && number(20)? <= 1,
            major_faults: number(12)? + number(13)?,
            user_microseconds: (number(14)? + number(16)?) * tick_microseconds,
            system_microseconds: (number(15)? + number(17)?) * tick_microseconds,
            virtual_bytes: number(23)?,
            resident_bytes: number(24)? * setting(SysconfVar::PAGE_SIZE)?,
        })
    }

    /// Bytes read and written, through files, pipes and sockets alike.
    pub fn bytes_read_and_written(&self) -> Option<(u64, u64)> {
        let text = fs::read_to_string(format!("/proc/{}/io", self.pid)).ok()?;
        let count = |name| {
            text.lines()
                .find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
        };
        Some((count("rchar:")?, count("wchar:")?))
    }

    /// The memory that only its end or swap would free. A page that it shares counts in part.
    pub fn unreclaimable_bytes(&self) -> u64 {
        let text = match fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid)) {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return self.resident_bytes;
            }
            text => text.unwrap_or_default(),
        };
        let size = |name| {
            text.lines().find_map(|line| {
                line.strip_prefix(name)?
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            })
        };
        size("Pss:")
            .unwrap_or(0_u64)
            .saturating_sub(size("Pss_File:").unwrap_or(0))
            << 10
    }

    /// The variables that it was started with.
    pub fn environment(&self) -> Environment {
        let entries = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        Environment::parse(entries.split(|byte| *byte == 0))
    }
}

/// One line's value in /proc/PID/status.
pub fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

pub fn numbered_entries(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
}

pub fn all() -> Vec<Process> {
    numbered_entries("/proc")
        .filter_map(Process::read)
        .collect()
}

fn children_of(pid: Pid) -> Vec<Process> {
    let threads = numbered_entries(&format!("/proc/{pid}/task"));
    let lists = threads.filter_map(|thread| {
        fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok()
    });
    let lists: String = lists.collect();
    lists
        .split_whitespace()
        .filter_map(|word| Process::read(Pid::from_raw(word.parse().ok()?)))
        .collect()
}

fn all_by_parent() -> HashMap<Pid, Vec<Process>> {
    let mut by_parent = HashMap::<Pid, Vec<Process>>::new();
    for process in all() {
        by_parent.entry(process.parent).or_default().push(process);
    }
    by_parent
}

/// All the processes below `root`, parents before their children. The cost follows the size of the
/// tree, on a kernel that lists children.
pub fn descendants(root: Pid) -> Vec<Process> {
    let mut by_parent = None;
    if !Path::new("/proc/thread-self/children").exists() {
        by_parent = Some(all_by_parent());
    }
    let mut children = |pid| match &mut by_parent {
        Some(by_parent) => by_parent.remove(&pid).unwrap_or_default(),
        None => children_of(pid),
    };
    let mut found = children(root);
    let mut visited = 0;
    while let Some(process) = found.get(visited) {
        found.extend(children(process.pid));
        visited += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_spaces_does_not_shift_the_fields() {
        let stat = b"7 (a) Z 9 \xff) S 1 5 6 0 -1 0 0 0 2 3 100 0 50 0 20 0 1 0 9 4096 0 0\n";
        let process = Process::parse(Pid::from_raw(7), stat).unwrap();
        assert_eq!(
            [process.parent, process.group, process.session].map(Pid::as_raw),
            [1, 5, 6]
        );
        assert_eq!(
            (
                process.is_zombie,
                process.major_faults,
                process.virtual_bytes
            ),
            (false, 5, 4096)
        );
    }

    #[test]
    fn a_child_is_among_the_descendants() {
        let mut child = std::process::Command::new("cat")
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let found = descendants(Pid::this());
        child.wait().unwrap();
        assert!(
            found
                .iter()
                .any(|process| process.pid.as_raw().unsigned_abs() == child.id())
        );
    }
}
