//! `scontrol show assoc_mgr`: the users, associations and QOS, with their limits and what is in use.
//!
//! It is where one looks to see which limit a job waits on. This file chooses the records.
//! `association.rs` and `qos.rs` describe one each, through `limits.rs`.

mod association;
mod limits;
mod qos;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::User;
use slalom_options::words::{Word, items, shortens};
use slalom_protocol::calls;
use slalom_render::names;

use self::association::Associations;
use self::qos::QosRecord;

const NULL: &str = "(null)";
/// Slurm's uid for a user whom the host does not know.
const NO_UID: u32 = u32::MAX - 1;

/// The lines of one user, association or QOS.
type Lines = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Users,
    Associations,
    Qos,
}

/// What the words after `assoc_mgr` ask for. An empty list means all.
#[derive(Default)]
struct Selection {
    users: Vec<String>,
    accounts: Vec<String>,
    qos: Vec<String>,
    sections: Vec<Section>,
}

pub fn show(words: &[String], is_one_line: bool) -> Result<u8, Failure> {
    let selection = Selection::parse(words)?;
    let client = connect::client()?;
    let (directory, about) = client.call(calls::directory(None))?;
    let call = calls::shares_in_detail(selection.accounts.clone(), selection.users.clone());
    let shares = client.call(call)?;

    output::line("Current Association Manager state");
    if selection.has(Section::Users) {
        let mut users: Vec<_> = directory.users.values().collect();
        users.retain(|user| is_listed(&selection.users, &user.name));
        let records = users.iter().map(|user| describe_user(user));
        Section::Users.print(records, is_one_line);
    }
    if selection.has(Section::Associations) {
        let associations = Associations::new(&directory, &about);
        let holders = shares.holders.iter();
        let records = holders.map(|holder| associations.describe(holder));
        Section::Associations.print(records, is_one_line);
    }
    if selection.has(Section::Qos) {
        let mut chosen = shares.qos;
        chosen.retain(|(qos, _)| is_listed(&selection.qos, &qos.name));
        chosen.sort_by_key(|(qos, _)| qos.id);
        let records = chosen.iter().map(|(qos, consumption)| {
            let record = QosRecord {
                qos,
                consumption,
                members: shares.qos_use.get(&qos.id),
                about: &about,
                is_one_line,
            };
            record.describe()
        });
        Section::Qos.print(records, is_one_line);
    }
    Ok(0)
}

impl Selection {
    fn parse(words: &[String]) -> Result<Self, Failure> {
        const HINT: &str = "it takes users=, accounts=, qos= and flags=users,assoc,qos";
        let mut selection = Self::default();
        for text in words {
            let word = Word::of(text);
            let Some(value) = word.value else {
                let line = format!("No value given for option {text}");
                return Err(Failure::bare(line).hint(HINT));
            };
            let names = items(value);
            if shortens(word.key, "users", 1) {
                selection.users.extend(names.map(str::to_owned));
            } else if shortens(word.key, "accounts", 1) {
                selection.accounts.extend(names.map(str::to_lowercase));
            } else if shortens(word.key, "qos", 1) {
                selection.qos.extend(names.map(str::to_lowercase));
            } else if shortens(word.key, "flags", 1) {
                for name in names {
                    selection.sections.push(Section::named(name)?);
                }
            } else {
                let line = format!("invalid entity: {text} for keyword:show assoc_mgr");
                return Err(Failure::bare(line).hint(HINT));
            }
        }
        Ok(selection)
    }

    fn has(&self, section: Section) -> bool {
        self.sections.is_empty() || self.sections.contains(&section)
    }
}

impl Section {
    fn named(flag: &str) -> Result<Self, Failure> {
        for (name, section) in [
            ("users", Self::Users),
            ("associations", Self::Associations),
            ("qos", Self::Qos),
        ] {
            if shortens(flag, name, 1) {
                return Ok(section);
            }
        }
        Err(Failure::bare(format_args!(
            "invalid flag '{flag}', valid options are 'Assoc, QOS, and/or Users'"
        )))
    }

    fn print(self, records: impl ExactSizeIterator<Item = Lines>, is_one_line: bool) {
        let (title, things) = match self {
            Self::Users => ("User", "users"),
            Self::Associations => ("Association", "associations"),
            Self::Qos => ("QOS", "QOS"),
        };
        let (gap, separator) = if is_one_line {
            ("", " ")
        } else {
            ("\n", "\n    ")
        };
        if records.len() == 0 {
            output::line(format_args!(
                "{gap}No {things} currently cached in Slurm.{gap}"
            ));
            return;
        }
        output::line(format_args!("{gap}{title} Records{gap}"));
        for lines in records {
            let lines: Vec<_> = lines.iter().map(|line| output::printable(line)).collect();
            output::line(lines.join(separator));
        }
    }
}

fn is_listed(chosen: &[String], name: &String) -> bool {
    chosen.is_empty() || chosen.contains(name)
}

fn describe_user(user: &User) -> Lines {
    vec![format!(
        "UserName={} DefAccount={} DefWckey={} AdminLevel={}",
        name_with_uid(&user.name),
        user.default_account,
        user.default_wckey.as_deref().unwrap_or(NULL),
        user.level
    )]
}

/// It is empty for an account's own association.
fn name_with_uid(user: &str) -> String {
    if user.is_empty() {
        return String::new();
    }
    format!("{user}({})", names::user_id(user).unwrap_or(NO_UID))
}
