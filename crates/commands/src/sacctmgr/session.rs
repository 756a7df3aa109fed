//! One command's connection to the controller: what it has fetched, and the sending of its edits.

use std::fmt::Display;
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

pub(super) const REQUEST_FAILED: &str = " Error with request";

/// What a command would do, and the lines that say so.
#[derive(Default)]
pub(super) struct Plan {
    pub edits: Vec<Edit>,
    pub summary: Vec<String>,
}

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

    /// `complaint` is Slurm's line for a cluster that does not exist, which differs by command.
    pub fn check_cluster(&self, name: &str, complaint: impl Display) -> Result<(), Failure> {
        let cluster = &self.about.cluster_name;
        if name.eq_ignore_ascii_case(cluster) {
            return Ok(());
        }
        let hint = format!("this controller keeps the accounts of one cluster, which is {cluster}");
        Err(Failure::bare(complaint).hint(hint))
    }

    /// The value of a key of slurm.conf, as `scontrol show config` has it.
    pub fn setting(&self, key: &str) -> Result<String, Failure> {
        let mut settings = self.client.call(calls::settings())?.into_iter();
        let found = settings.find(|(name, _)| name == key);
        Ok(found.map(|(_, value)| value).unwrap_or_default())
    }

    /// Sends the edits, and prints their summary. Without `--immediate`, it asks first.
    pub fn commit(&self, plan: &Plan) -> Result<u8, Failure> {
        self.commit_or(REQUEST_FAILED, plan)
    }

    /// The same, with these words before the cause of a refusal.
    pub fn commit_or(&self, failed: &str, plan: &Plan) -> Result<u8, Failure> {
        self.warn_of_unenforced_limits(&plan.edits)?;
        self.carry_out(&plan.summary, |is_trial| {
            self.client
                .call(calls::edit_directory(plan.edits.clone(), is_trial))
                .map_err(|refusal| Failure::refused_bare(failed, &refusal))
        })
    }

    /// Makes a change, and prints its summary. `send` is told whether it is only a trial.
    pub fn carry_out(
        &self,
        summary: &[String],
        send: impl Fn(bool) -> Result<(), Failure>,
    ) -> Result<u8, Failure> {
        if self.options.is_read_only {
            return Err(Failure::bare("Can't run this command in readonly mode."));
        }
        if self.options.is_immediate {
            send(false)?;
            if !self.options.is_quiet {
                print_summary(summary);
            }
            return Ok(0);
        }
        // A trial, so that nobody is asked about a change that would be refused.
        send(true)?;
        print_summary(summary);
        if confirm("Would you like to commit changes?") {
            send(false)?;
        } else {
            output::line(" Changes Discarded");
        }
        Ok(0)
    }

    /// Whether to go on with a `modify` that has no conditions, and so means everything.
    pub fn may_modify_everything(&self) -> bool {
        self.options.is_immediate
            || confirm(
                "You didn't set any conditions with 'WHERE'.\nAre you sure you want to continue?",
            )
    }

    fn warn_of_unenforced_limits(&self, edits: &[Edit]) -> Result<(), Failure> {
        let sets_limit = |setting: &Setting| match setting {
            Setting::Limit(_, values) => values.iter().any(|(_, value)| value.is_some()),
            Setting::LimitBy(..) => true,
            _ => false,
        };
        if !edits.iter().flat_map(|edit| &edit.settings).any(sets_limit) {
            return Ok(());
        }
        if !self.setting("AccountingStorageEnforce")?.contains("limits") {
            output::hint(
                "limits have no effect until slurm.conf has AccountingStorageEnforce=limits",
            );
        }
        Ok(())
    }
}

fn print_summary(summary: &[String]) {
    for line in summary {
        output::line(output::printable_line(line));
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

pub(super) fn nothing_to_set() -> Failure {
    Failure::bare(" You didn't give me anything to set")
        .hint("what is to change goes after the word `set`")
}

pub(super) fn nothing_to_remove() -> Failure {
    Failure::bare(" No conditions given to remove, not executing.")
}
