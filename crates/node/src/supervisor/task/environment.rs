//! What a task takes from the output of its owner's login shell and of its prologs.

use std::fs::File;
use std::io::{self, Seek, Write};

use slalom_config::Site;
use slalom_model::environment::Environment;

use super::start::scratch_file;
use super::{Stage, Task};
use crate::assignment::{Assignment, NodeSettings};
use crate::command_links;
use crate::supervisor::diagnostics;

const PLAIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// It parts the variables from whatever the profile prints.
pub(super) const LOGIN_MARK: &str = "SLALOM_LOGIN=";

impl Task {
    pub(super) fn take_login(&mut self, printed: &[u8], assignment: &Assignment) {
        let mut entries = printed.split(|byte| *byte == 0);
        if !entries.any(|entry| entry == LOGIN_MARK.as_bytes()) {
            let (shell, seconds) = (
                &assignment.account.shell,
                assignment.node.login_timeout_seconds,
            );
            let problem = format!(
                "the login shell {shell} failed, or took more than {seconds} s (GetEnvTimeout)"
            );
            self.say(&diagnostics::hint(format_args!(
                "{problem}; the job runs without its variables"
            )));
        }
        let mut login = Environment::parse(entries);
        ["PWD", "SHLVL", "_"]
            .iter()
            .for_each(|name| login.unset(name));
        login.underlay(plain_login(assignment));
        login.set(
            "PATH",
            path_with_commands(login.get("PATH").unwrap_or_default(), &assignment.node),
        );
        self.environment.underlay(login);
    }

    pub(super) fn obey_prolog(&mut self, printed: &[u8]) {
        let text = apply_prolog(printed, &mut self.environment);
        let saved = || -> io::Result<File> {
            let mut file = scratch_file()?;
            file.write_all(&text)
                .and_then(|()| file.rewind())
                .map(|()| file)
        };
        match (!text.is_empty()).then(saved) {
            Some(Ok(file)) => self.stages.push_front(Stage::Print(file)),
            Some(Err(error)) => self.say(&diagnostics::error(format_args!(
                "cannot print for the task prolog: {error}"
            ))),
            None => {}
        }
    }
}

/// A login's PATH may lead to another Slurm's commands, or to none.
fn path_with_commands(path: &[u8], node: &NodeSettings) -> Vec<u8> {
    match Site::Cluster(node.site.as_path().into()).sandbox() {
        // Commands also know their sandbox by this entry.
        Some(sandbox) => [sandbox.as_os_str().as_encoded_bytes(), b"/bin:", path].concat(),
        None => command_links::put_on_path(&command_links::folder_in(node.spool.as_path()), path),
    }
}

pub fn plain_path_with_commands(node: &NodeSettings) -> Vec<u8> {
    path_with_commands(PLAIN_PATH.as_bytes(), node)
}

/// What `login` itself sets.
pub(super) fn plain_login(assignment: &Assignment) -> Environment {
    let (account, mut environment) = (&assignment.account, Environment::default());
    ["USER", "LOGNAME"]
        .into_iter()
        .for_each(|name| environment.set(name, assignment.launch.job.owner.user.as_str()));
    environment.set("HOME", &account.home[..]);
    environment.set("SHELL", &account.shell[..]);
    environment.set("PATH", PLAIN_PATH);
    environment
}

/// Carries out `export` and `unset` lines, and gives the text of the `print` lines.
fn apply_prolog(printed: &[u8], environment: &mut Environment) -> Vec<u8> {
    let mut text = Vec::new();
    for line in printed
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii_start)
    {
        if let Some(words) = line.strip_prefix(b"print ") {
            text.extend([words, b"\n"].concat());
        } else if let Some(name) = line.strip_prefix(b"unset ") {
            environment.unset(name.trim_ascii());
        } else if let Some(entry) = line.strip_prefix(b"export ") {
            Environment::parse([entry])
                .iter()
                .for_each(|(name, value)| environment.set(name.trim_ascii(), value));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prolog_exports_unsets_and_prints() {
        let mut environment = Environment::parse([&b"OLD=1"[..]]);
        let text = apply_prolog(
            b"export A=b=c d\n  unset OLD \nprint  two\nother\nprint last",
            &mut environment,
        );
        assert_eq!(text, b" two\nlast\n");
        assert_eq!(environment, Environment::parse([&b"A=b=c d"[..]]));
    }
}
