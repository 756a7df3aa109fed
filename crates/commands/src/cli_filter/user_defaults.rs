//! `~/.slurm/defaults`: a user's own defaults, in lines of `[COMMAND:CLUSTER:]OPTION=VALUE`.

use std::io::ErrorKind;
use std::path::PathBuf;

use nix::unistd::{User, getuid};
use slalom_console::{input, output};

use super::FilterOptions;

pub(super) const FILE_NAME: &str = "~/.slurm/defaults";
const LIMIT_BYTES: u64 = 1 << 20;
/// It stands for every command, or every cluster.
const ANY: &str = "*";
const COMMANDS: [&str; 3] = ["salloc", "sbatch", "srun"];

/// Sets the options of the lines that are for this command and cluster. A wrong line is reported,
/// and stops nothing.
pub(super) fn apply(options: &mut FilterOptions, cluster_name: &str) {
    let Some(home) = home_folder() else {
        return;
    };
    let text = match input::read_bounded(&home.join(".slurm/defaults"), LIMIT_BYTES) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return;
        }
        Err(error) => return output::hint(format_args!("{FILE_NAME}: {error}")),
    };
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some(Entry {
            command,
            cluster,
            option,
            value,
        }) = Entry::parse(line)
        else {
            let form = "write OPTION=VALUE or COMMAND:CLUSTER:OPTION=VALUE";
            output::hint(format_args!("{FILE_NAME}, line {number}: {form}"));
            continue;
        };
        if !COMMANDS.iter().any(|name| matches(command, name)) {
            output::error(format_args!(
                "Unknown command \"{command}\" in {FILE_NAME}, line {number}"
            ));
        } else if matches(command, output::name()) && matches(cluster, cluster_name) {
            options.set(option, Some(value));
        }
    }
}

/// As in Slurm, it is the one in the user database. HOME counts only for a user who has no entry.
fn home_folder() -> Option<PathBuf> {
    match User::from_uid(getuid()) {
        Ok(Some(user)) => Some(user.dir),
        _ => std::env::var_os("HOME").map(PathBuf::from),
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern == ANY || pattern.eq_ignore_ascii_case(name)
}

struct Entry<'a> {
    command: &'a str,
    cluster: &'a str,
    option: &'a str,
    value: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (key, value) = line.split_once('=')?;
        let parts: Vec<&str> = key.split(':').map(str::trim).collect();
        let (command, cluster, option) = match parts[..] {
            [option] => (ANY, ANY, option),
            [cluster, option] => (ANY, cluster, option),
            [command, cluster, option] => (command, cluster, option),
            _ => return None,
        };
        Some(Self {
            command,
            cluster,
            option,
            value: value.trim(),
        })
    }
}
