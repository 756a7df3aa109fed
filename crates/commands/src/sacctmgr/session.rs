//! One command's connection to the controller: what it has fetched, and the sending of its edits.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use slalom_client::{Client, connect};
use slalom_console::{Failure, output, prompt};
use slalom_model::Shared;
use slalom_model::accounting::{Directory, DirectoryFilter, Edit, Setting, Subject, Verb};
use slalom_protocol::{About, calls};

use super::Options;

const ANSWER_SECONDS: u16 = 30;

pub(super) struct Session<'a> {
    pub options: &'a Options,
    pub client: Client,
    /// Perhaps only the part that the command needs.
    pub directory: Shared<Directory>,
    pub about: About,
}

impl<'a> Session<'a> {
    /// Without a filter, it fetches the whole directory.
    pub fn open(options: &'a Options, filter: Option<DirectoryFilter>) -> Result<Self, Failure> {
        let client = connect::client()?;
        let (directory, about) = client.call(calls::directory(filter))?;
        Ok(Self {
            options,
            client,
            directory,
            about,
        })
    }

    pub fn check_cluster(&self, name: &str) -> Result<(), Failure> {
        let cluster = &self.about.cluster_name;
        if name.eq_ignore_ascii_case(cluster) {
            return Ok(());
        }
        let hint = format!("this controller keeps the accounts of one cluster, which is {cluster}");
        Err(Failure::bare(format_args!(" This cluster '{name}' doesn't exist.")).hint(hint))
    }

    /// Sends the edits, and prints their summary. Without `--immediate`, it asks first.
    pub fn commit(&self, edits: Vec<Edit>, summary: &[String]) -> Result<u8, Failure> {
        if self.options.is_read_only {
            return Err(Failure::bare("Can't run this command in readonly mode."));
        }
        self.warn_of_unenforced_limits(&edits)?;
        let send = |edits, is_trial| {
            self.client
                .call(calls::edit_directory(edits, is_trial))
                .map_err(|refusal| Failure::refused_bare(" Error with request", &refusal))
        };
        if self.options.is_immediate {
            send(edits, false)?;
            if !self.options.is_quiet {
                print_summary(summary);
            }
            return Ok(0);
        }
        // A trial, so that nobody is asked about edits that would be refused.
        send(edits.clone(), true)?;
        print_summary(summary);
        if confirm("Would you like to commit changes?") {
            send(edits, false)?;
        } else {
            output::line(" Changes Discarded");
        }
        Ok(0)
    }

    fn warn_of_unenforced_limits(&self, edits: &[Edit]) -> Result<(), Failure> {
        let sets_limit = |setting: &Setting| match setting {
            Setting::Limit(_, values) => values.iter().any(|(_, value)| value.is_some()),
            _ => false,
        };
        if !edits.iter().flat_map(|edit| &edit.settings).any(sets_limit) {
            return Ok(());
        }
        let settings = self.client.call(calls::settings())?;
        let is_enforced = settings
            .iter()
            .any(|(key, value)| key == "AccountingStorageEnforce" && value.contains("limits"));
        if !is_enforced {
            output::hint(
                "limits have no effect until slurm.conf has AccountingStorageEnforce=limits",
            );
        }
        Ok(())
    }
}

fn print_summary(summary: &[String]) {
    for line in summary {
        output::line(output::printable(line));
    }
}

/// Asks until the answer is yes or no. No answer counts as no.
pub(super) fn confirm(question: &str) -> bool {
    output::line(format_args!(
        "{question} (You have {ANSWER_SECONDS} seconds to decide)"
    ));
    loop {
        output::print("(N/y): ");
        let Some(answer) = read_answer() else {
            output::hint("nobody answered; --immediate changes things without asking");
            return false;
        };
        match answer.trim().to_lowercase().chars().next() {
            Some('y') => return true,
            Some('n') | None => return false,
            Some(_) => output::line("Y or N please"),
        }
    }
}

/// `None` at the end of the input, or if a terminal stays silent.
fn read_answer() -> Option<String> {
    let input = io::stdin();
    let mut watched = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
    let is_silent = input.is_terminal() && poll(&mut watched, ANSWER_SECONDS * 1000) == Ok(0);
    let answer = if is_silent { None } else { prompt::read_line() };
    // Only a terminal echoes the newline.
    if !input.is_terminal() || answer.is_none() {
        output::line("");
    }
    answer
}

/// The same edit to each subject.
pub(super) fn edit_each(
    verb: Verb,
    subjects: impl IntoIterator<Item = Subject>,
    settings: &[Setting],
) -> Vec<Edit> {
    let edit = |subject| Edit {
        verb,
        subject,
        settings: settings.to_vec(),
    };
    subjects.into_iter().map(edit).collect()
}

/// When there is nothing to do, Slurm says so on standard output, and fails.
pub(super) fn nothing_done(message: &str) -> Result<u8, Failure> {
    output::line(message);
    Ok(1)
}
