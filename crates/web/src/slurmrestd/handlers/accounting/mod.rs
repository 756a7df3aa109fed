//! The routes for what sacctmgr and sshare show and change.
//!
//! A listing fetches the directory, of which the controller sends what PrivateData allows, and
//! `slalom_render::accounting_json` describes it. A change becomes a list of edits in a [`Batch`],
//! which the controller makes all together or not at all, under the caller's rights.
//!
//! There is a file for each kind of thing. `settings.rs` reads the values that several share.

pub mod accounts;
pub mod associations;
pub mod cluster;
pub mod qos;
mod settings;
pub mod users;
pub mod wckeys;

use std::collections::BTreeSet;

use serde_json::Value;
use slalom_client::Client;
use slalom_model::Shared;
use slalom_model::accounting::{Directory, Edit, Setting, Subject, Verb};
use slalom_protocol::{About, calls};
use slalom_render::accounting_json::DirectoryView;

use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::Flag;
use crate::slurmrestd::fields::values::{items, non_empty_text, words};
use crate::slurmrestd::fields::{Field, field, shown_only};

const NOTHING_DELETED_IS_KEPT: &str = "It has no effect: what is deleted is not kept.";
const WITH_DELETED: Field = field("with_deleted", Flag).help(NOTHING_DELETED_IS_KEPT);

const META: Field = shown_only("meta");
const ERRORS: Field = shown_only("errors");
const WARNINGS: Field = shown_only("warnings");

/// The directory as the caller may see it.
struct Fetched {
    directory: Shared<Directory>,
    about: About,
}

impl Fetched {
    fn with(client: &Client) -> Result<Self, ApiError> {
        let (directory, about) = client.call(calls::directory(None))?;
        Ok(Self { directory, about })
    }

    fn view(&self) -> DirectoryView<'_> {
        DirectoryView {
            directory: &self.directory,
            about: &self.about,
        }
    }

    /// As in Slurm, finding nothing is no error, even if the path names one thing.
    fn list<T: Send + 'static>(
        self,
        key: &'static str,
        items: Vec<T>,
        describe: impl Fn(DirectoryView, &T) -> Value + Send + 'static,
    ) -> ReplyBody {
        let warning = items.is_empty().then(|| NOTHING_FOUND.to_owned());
        let reply = ReplyBody::streamed_list(key, move |write_item| {
            for item in &items {
                write_item(describe(self.view(), item))?;
            }
            Ok(())
        });
        reply.with_warnings(warning)
    }
}

const NOTHING_FOUND: &str = "nothing matches the request";

/// One parameter of a query: a list of values, any of which matches.
struct AnyOf(Option<Vec<String>>);

impl AnyOf {
    /// One that is given as empty matches what is empty. If it matched everything, a client's empty
    /// variable would widen a deletion.
    fn in_query(query: &Value, name: &str) -> Self {
        match &query[name] {
            Value::Null => Self(None),
            value if value == "" => Self(Some(vec![String::new()])),
            value => Self(Some(words(value))),
        }
    }

    /// The one name in the path, if the route has one.
    fn in_path(name: Option<&String>) -> Self {
        Self(name.map(|name| vec![name.clone()]))
    }

    fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// Whatever the case of the letters.
    fn matches(&self, value: &str) -> bool {
        let Some(wanted) = &self.0 else {
            return true;
        };
        wanted.iter().any(|word| word.eq_ignore_ascii_case(value))
    }

    /// For names of users, in which case counts.
    fn matches_exactly(&self, value: &str) -> bool {
        let Some(wanted) = &self.0 else {
            return true;
        };
        wanted.iter().any(|word| word == value)
    }
}

const MAX_BATCH_MEGABYTES: usize = 32;

/// The edits of one request.
struct Batch {
    fetched: Fetched,
    edits: Vec<Edit>,
    /// The size of the edits as they would be sent.
    bytes: usize,
    /// What the edits so far add, each as it is named in a sentence.
    added: BTreeSet<String>,
}

impl Batch {
    fn begin(client: &Client) -> Result<Self, ApiError> {
        Ok(Self {
            fetched: Fetched::with(client)?,
            edits: Vec::new(),
            bytes: 0,
            added: BTreeSet::new(),
        })
    }

    fn directory(&self) -> &Directory {
        &self.fetched.directory
    }

    /// Whether it exists, or will once the edits so far are made.
    fn has(&self, subject: &Subject) -> bool {
        let directory = self.directory();
        let exists = match subject {
            Subject::Account(name) => directory.accounts.contains_key(name),
            Subject::User(name) => directory.users.contains_key(name),
            Subject::Association(key) => directory.associations.contains_key(key),
            Subject::Qos(name) => directory.qos.contains_key(name),
            Subject::Resource(name) => directory.resources.contains_key(name),
        };
        exists || self.added.contains(&subject.to_string())
    }

    fn add_or_change(&mut self, subject: Subject, settings: Vec<Setting>) {
        if self.has(&subject) {
            return self.change(subject, settings);
        }
        self.added.insert(subject.to_string());
        if let Subject::Association(key) = &subject {
            self.added
                .insert(Subject::User(key.user.clone()).to_string());
        }
        self.push(Verb::Add, subject, settings);
    }

    fn change(&mut self, subject: Subject, settings: Vec<Setting>) {
        if !settings.is_empty() {
            self.push(Verb::Change, subject, settings);
        }
    }

    fn remove(&mut self, subject: Subject) {
        self.push(Verb::Remove, subject, Vec::new());
    }

    fn push(&mut self, verb: Verb, subject: Subject, settings: Vec<Setting>) {
        let edit = Edit {
            verb,
            subject,
            settings,
        };
        self.bytes += slalom_protocol::frame::to_bytes(&edit).len();
        self.edits.push(edit);
    }

    /// For a loop that gives the same settings to many subjects. A small request could otherwise
    /// fill the memory with copies, before anyone has checked the caller's rights.
    fn check_size(&self) -> Result<(), ApiError> {
        if self.bytes > MAX_BATCH_MEGABYTES << 20 {
            let cause = format!("it comes to over {MAX_BATCH_MEGABYTES} MB of changes");
            return Err(ApiError::unusable("association_condition", cause));
        }
        Ok(())
    }

    /// Where Slurm answers 304 with no body, this gives the reply with a warning.
    fn commit(self, client: &Client, reply: ReplyBody) -> Result<ReplyBody, ApiError> {
        if self.edits.is_empty() {
            return Ok(reply.with_warnings(["nothing was changed".to_owned()]));
        }
        let is_trial = false;
        client.call(calls::edit_directory(self.edits, is_trial))?;
        Ok(reply)
    }

    /// Fails if the value names a cluster, and it is not this one.
    fn check_clusters(&self, value: &Value) -> Result<(), ApiError> {
        let own = &self.fetched.about.cluster_name;
        match words(value)
            .iter()
            .find(|name| !name.eq_ignore_ascii_case(own))
        {
            Some(other) => {
                let cause = format!("this cluster is called {own}, not {other:?}");
                Err(ApiError::unusable("cluster", cause))
            }
            None => Ok(()),
        }
    }
}

fn required_text(object: &Value, name: &str) -> Result<String, ApiError> {
    non_empty_text(&object[name]).ok_or_else(|| ApiError::unusable(name, "it must be given"))
}

/// The names of accounts and QOS are kept in lower case, as sacctmgr keeps them.
fn lower_words(value: &Value) -> Vec<String> {
    words(value)
        .iter()
        .map(|word| word.to_lowercase())
        .collect()
}
