//! `sacctmgr show transaction`: who changed which accounts, users and QOS, and when.

use slalom_console::Failure;
use slalom_model::accounting::AssociationKey;
use slalom_model::{Fact, FactKind, SiteRecordId, Timestamp, Transaction};
use slalom_options::words::{Word, items};
use slalom_render::names;
use slalom_render::time::Clock;

use super::{Common, Listing, NamedField, field, is_empty_or_any, number};
use crate::sacctmgr::session::Session;

const DEFAULT_FORMAT: &str = "Time,Action,Actor,Where,Info";
const FORMAT_WITH_ASSOCIATIONS: &str = "Time,Action,Actor,Where,Info,User,Account,Cluster";
/// Every action begins with one of these.
const VERBS: [&str; 3] = ["add ", "modify ", "remove "];

#[derive(Default)]
struct Conditions {
    ids: Vec<i64>,
    accounts: Vec<String>,
    /// In lower case.
    actions: Vec<String>,
    actors: Vec<String>,
    users: Vec<String>,
    with_associations: bool,
}

impl Conditions {
    /// Gives whether it knows the word.
    fn read(&mut self, word: &Word) -> Result<bool, Failure> {
        if word.is("WithAssoc", 5) {
            self.with_associations = true;
        } else if word.value.is_none() {
            self.read_ids(word.text)?;
        } else if let Some(text) = word.of_key("IDs Txn", 1) {
            self.read_ids(text)?;
        } else if let Some(text) = word.of_key("Accounts", 3) {
            self.accounts.extend(items(text).map(str::to_lowercase));
        } else if let Some(text) = word.of_key("Actions", 4) {
            for action in items(text) {
                let lower = action.to_lowercase();
                if !VERBS.iter().any(|verb| lower.starts_with(verb)) {
                    let line = format!("You gave a bad action '{action}'.");
                    return Err(Failure::error(line).hint("an action is such as 'Add Users'"));
                }
                self.actions.push(lower);
            }
        } else if let Some(text) = word.of_key("Actors", 4) {
            self.actors.extend(items(text).map(str::to_owned));
        } else if let Some(text) = word.of_key("Users", 1) {
            self.users.extend(items(text).map(str::to_owned));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn read_ids(&mut self, text: &str) -> Result<(), Failure> {
        for id in items(text) {
            self.ids.push(number(id, "Transaction ID")?);
        }
        Ok(())
    }

    fn matches(&self, id: SiteRecordId, transaction: &Transaction) -> bool {
        let action = &transaction.action;
        is_empty_or_any(&self.ids, |wanted| *wanted == id.0)
            && is_empty_or_any(&self.actions, |wanted| wanted.eq_ignore_ascii_case(action))
            && is_empty_or_any(&self.actors, |wanted| *wanted == transaction.actor)
            && self.matches_subject(transaction)
    }

    /// Accounts and users together mean those users in those accounts.
    fn matches_subject(&self, transaction: &Transaction) -> bool {
        let is_named = |account: &String| transaction.accounts.contains(account);
        let names_them = is_empty_or_any(&self.accounts, is_named)
            && is_empty_or_any(&self.users, |user| transaction.users.contains(user));
        let mut associations = transaction.associations.iter();
        names_them || associations.any(|association| self.matches_key(&association.key))
    }

    fn matches_key(&self, key: &AssociationKey) -> bool {
        is_empty_or_any(&self.accounts, |account| *account == key.account)
            && is_empty_or_any(&self.users, |user| *user == key.user)
    }
}

struct Row<'a> {
    cluster: &'a str,
    clock: &'a Clock,
    id: SiteRecordId,
    at: Timestamp,
    transaction: &'a Transaction,
}

impl Row<'_> {
    /// That part of each association's key, each name once.
    fn of_associations(&self, part: fn(&AssociationKey) -> &str) -> String {
        let associations = self.transaction.associations.iter();
        let mut names: Vec<&str> = associations
            .map(|association| part(&association.key))
            .collect();
        names.retain(|name| !name.is_empty());
        names.sort_unstable();
        names.dedup();
        names.join(",")
    }
}

type Value = fn(&Row) -> String;

#[rustfmt::skip]
const FIELDS: &[NamedField<Value>] = &[
    field("Accounts", "Account", 10, |row| row.of_associations(|key| &key.account)),
    field("Action", "Action", 20, |row| row.transaction.action.clone()),
    field("Actor", "Actor", 10, |row| row.transaction.actor.clone()),
    field("Clusters", "Cluster", 10, |row| if row.transaction.associations.is_empty() { "" } else { row.cluster }.to_owned()),
    field("ID", "ID", 6, |row| row.id.0.to_string()),
    field("Info", "Info", 20, |row| row.transaction.info.clone()),
    field("Partition", "Partition", 10, |row| row.of_associations(|key| &key.partition)),
    field("TimeStamp", "Time", 19, |row| row.clock.show(row.at)),
    field("Users", "User", 10, |row| row.of_associations(|key| &key.user)),
    field("Where", "Where", 20, |row| row.transaction.target.clone()),
];

pub(super) fn show(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut conditions = Conditions::default();
    let common = Common::read(session, words, |word| conditions.read(word))?;
    let default_format = if conditions.with_associations || session.options.with_associations {
        FORMAT_WITH_ASSOCIATIONS
    } else {
        DEFAULT_FORMAT
    };
    let mut listing = Listing::new(session, FIELDS, &common.format, default_format)?;
    let from = common.start.unwrap_or_default();
    common.each_record(session, &[FactKind::Transaction], from, |id, record| {
        let Fact::Transaction(mut transaction) = record.fact else {
            return;
        };
        if transaction.actor.is_empty()
            && let Some(uid) = transaction.actor_uid
        {
            transaction.actor = names::user_name(uid);
        }
        let row = Row {
            cluster: &session.about.cluster_name,
            clock: &common.clock,
            id,
            at: record.period.start,
            transaction: &transaction,
        };
        if conditions.matches(id, &transaction) {
            listing.print_row(|value| value(&row));
        }
    })?;
    Ok(listing.finish())
}
