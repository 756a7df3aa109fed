//! The values that an option or an operand can have, going by the name that help gives it.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use slalom_client::Client;
use slalom_config::{Contact, Site};
use slalom_model::{JobFilter, Phase};
use slalom_protocol::calls;

/// A controller that is slower than this must not hold up the keyboard.
const PATIENCE: Duration = Duration::from_secs(2);

pub enum Values {
    /// Each with its meaning.
    Words(Vec<(String, String)>),
    Files,
    Folders,
    Programs,
}

impl Values {
    pub const NONE: Self = Self::Words(Vec::new());

    pub fn words(words: impl Iterator<Item = (impl ToString, impl ToString)>) -> Self {
        Self::Words(
            words
                .map(|(word, meaning)| (word.to_string(), meaning.to_string()))
                .collect(),
        )
    }

    /// `name` is as in `--output=FILE`, `[JOB[.STEP]...]` or `append|truncate`.
    pub fn named(name: &str) -> Self {
        let name = name
            .trim_start_matches('[')
            .split(['[', ']'])
            .next()
            .unwrap_or_default();
        match name.trim_end_matches('.') {
            "FILE" | "FILE|FD" | "PATH" | "PATHS" | "SCRIPT" | "TRACE" | "SOURCE" | "DEST"
            | "ARGUMENTS" => Self::Files,
            "FOLDER" => Self::Folders,
            "PROGRAM" | "COMMAND" => Self::Programs,
            "PARTITION" => from_the_cluster(partitions),
            "JOB" | "JOBS" | "JOB.STEP" => from_the_cluster(own_jobs),
            choices => {
                // A word in capitals stands for something else.
                let is_literal = |word: &&str| {
                    word.len() == 1 && choices != *word || word.contains(char::is_lowercase)
                };
                Self::words(choices.split('|').filter(is_literal).map(|word| (word, "")))
            }
        }
    }
}

/// Nothing if the cluster is not running: a key press starts none.
fn from_the_cluster(ask: fn(&Client) -> Option<Values>) -> Values {
    let (sender, answer) = mpsc::channel();
    let running = || {
        let client = Client::new(Contact::read(&Site::find(None).ok()?).ok()?);
        client.call_once(calls::ping()).ok().map(|_| client)
    };
    let _ = thread::Builder::new()
        .spawn(move || _ = sender.send(running().and_then(|client| ask(&client))));
    answer
        .recv_timeout(PATIENCE)
        .ok()
        .flatten()
        .unwrap_or(Values::NONE)
}

fn partitions(client: &Client) -> Option<Values> {
    let partitions = client.call(calls::cluster()).ok()?.partitions;
    Some(Values::words(
        partitions
            .iter()
            .filter(|partition| !partition.hidden)
            .map(|partition| (&partition.name, "")),
    ))
}

fn own_jobs(client: &Client) -> Option<Values> {
    let users = vec![nix::unistd::getuid().as_raw()];
    let jobs = client
        .call(calls::jobs(
            JobFilter {
                users,
                phases: Phase::LIVE.to_vec(),
                ..JobFilter::default()
            },
            false,
        ))
        .ok()?
        .jobs;
    Some(Values::words(
        jobs.iter().map(|job| (job.id, &job.spec.name)),
    ))
}
