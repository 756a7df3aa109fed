//! sacctmgr: accounts, users, associations, QOS, wckeys and resources, and the records of jobs.
//!
//! A command fetches what it needs of the directory (`fetch.rs`), works out which edits its words
//! mean (`add.rs`, `modify.rs`, `delete.rs`, `load/`), says so (`summary.rs`), and sends them
//! (`session.rs`). The controller makes all of them or none. `keys.rs` has what can be set, and
//! `fields.rs` what can be shown. Coordinators, resources and jobs each have a file for all verbs.

mod add;
mod configuration;
mod coordinator;
mod delete;
mod dump;
mod entity;
mod fetch;
mod fields;
mod job;
mod json;
mod keys;
pub mod load;
mod modify;
mod records;
mod resource;
mod selection;
mod session;
mod setting_reader;
mod show;
mod summary;
mod values;

use std::ffi::OsString;

use slalom_console::{Failure, output, prompt};
use slalom_options::words::{self, Word};
use slalom_options::{Given, Operands, Table, Takes, advisory, flag, optional, set, standard};
use slalom_render::columns::{self, Layout};
use slalom_render::json::Notation;

use self::entity::Entity;
pub use self::job::check_tasks_have_own_records;
use self::session::Session;

#[derive(Default)]
pub struct Options {
    layout: Layout,
    with_associations: bool,
    is_immediate: bool,
    is_quiet: bool,
    is_read_only: bool,
    notation: Option<Notation>,
}

pub fn table() -> Table<Options> {
    let rows = [
        flag(
            "associations",
            "show associations too, as WithAssoc does",
            |o: &mut Options, _| set(&mut o.with_associations, true),
        )
        .short('s'),
        flag(
            "immediate",
            "change things without asking",
            |o: &mut Options, _| set(&mut o.is_immediate, true),
        )
        .short('i'),
        flag(
            "quiet",
            "do not list what is changed",
            |o: &mut Options, _| set(&mut o.is_quiet, true),
        )
        .short('Q'),
        flag(
            "readonly",
            "refuse to change anything",
            |o: &mut Options, _| set(&mut o.is_read_only, true),
        )
        .short('r'),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
        optional(
            "json",
            "VERSION",
            "print a listing as JSON",
            choose_notation,
        ),
        optional(
            "yaml",
            "VERSION",
            "print a listing as YAML",
            choose_notation,
        ),
    ];
    Table {
        usage: "[OPTIONS] add|modify|delete|show account|user|qos|... [NAMES] [KEY=VALUE...]",
        summary: "Shows and changes accounts, users, coordinators, QOS, wckeys and remote licenses.",
        examples: &[
            "sacctmgr add account physics Fairshare=30 GrpTRES=cpu=512",
            "sacctmgr add user ada Account=physics",
            "sacctmgr modify user ada where Account=physics set MaxJobs=10",
            "sacctmgr show assoc tree format=Account,User,Share,MaxJobs",
            "sacctmgr load site.cfg",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows
            .into_iter()
            .chain(columns::options())
            .chain(standard(true))
            .collect(),
    }
}

fn choose_notation(options: &mut Options, given: &Given) -> Result<(), Failure> {
    set(&mut options.notation, Some(Notation::chosen(given)?))
}

impl AsMut<Layout> for Options {
    fn as_mut(&mut self) -> &mut Layout {
        &mut self.layout
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Add,
    Modify,
    Delete,
    Show,
    Dump,
    Load,
    Ping,
    Reconfigure,
}

/// The spellings of each, and how many letters of one are enough.
const VERBS: &[(&str, usize, Verb)] = &[
    ("add create", 3, Verb::Add),
    ("modify update", 1, Verb::Modify),
    ("delete remove", 3, Verb::Delete),
    ("show list", 3, Verb::Show),
    ("dump", 3, Verb::Dump),
    ("load", 2, Verb::Load),
    ("ping", 4, Verb::Ping),
    ("reconfigure", 4, Verb::Reconfigure),
];

#[rustfmt::skip]
const UNSUPPORTED_VERBS: &[(&str, &str)] = &[
    ("archive", "history stays in the controller's store until PurgeJobAfter in slalom.conf; `slalom backup` saves all of it"),
    ("clear", "the controller keeps the accounts itself; `sdiag --reset` clears its counts"),
    ("shutdown", "the controller keeps the accounts itself; `scontrol shutdown slurmctld` ends it"),
];

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (mut options, operands) = table().parse(arguments)?;
    let words: Vec<_> = operands
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match words.split_first() {
        Some((verb, rest)) => run(&mut options, verb, rest),
        None => Ok(prompt::converse(prompt::is_exit, |verb, rest| {
            run(&mut options, verb, rest)
        })),
    }
}

fn run(options: &mut Options, typed_verb: &str, typed: &[String]) -> Result<u8, Failure> {
    let is_meant = |names, least| words::shortens(typed_verb, names, least);
    if let Some((_, _, verb)) = VERBS
        .iter()
        .find(|(names, least, _)| is_meant(names, *least))
    {
        let words: Vec<Word> = typed.iter().map(|word| Word::of(word)).collect();
        return run_verb(options, *verb, &words);
    }
    if let Some((name, why)) = UNSUPPORTED_VERBS.iter().find(|(name, _)| is_meant(name, 4)) {
        return Err(Failure::error(format_args!("{name} is not supported")).hint(why));
    }
    if is_meant("help", 2) {
        output::print(table().help());
    } else if is_meant("version", 4) {
        output::line(format_args!("slurm {}", slalom_model::SLURM_VERSION));
        if !typed.is_empty() {
            return Err(Failure::bare("too many arguments for version keyword"));
        }
    } else if is_meant("rollup", 2) {
        output::hint("there is nothing to roll up: sreport reads the jobs themselves");
    } else if is_meant("associations", 3) {
        options.with_associations = true;
    } else if is_meant("quiet", 4) {
        options.is_quiet = true;
    } else if is_meant("verbose", 4) {
        options.is_quiet = false;
    } else if is_meant("oneliner", 1) {
        output::hint("each record has one line already");
    } else if !prompt::is_exit(typed_verb) {
        return Err(Failure::bare(format_args!("invalid keyword: {typed_verb}"))
            .hint("the commands are add, modify, delete, show, dump and load"));
    }
    Ok(0)
}

fn run_verb(options: &Options, verb: Verb, words: &[Word]) -> Result<u8, Failure> {
    let open = |filter| Session::open(options, filter);
    match verb {
        Verb::Add => {
            let (entity, words) = split_entity("add", words)?;
            add::add(&open(fetch::for_add(entity, words))?, entity, words)
        }
        Verb::Modify => {
            let (entity, words) = split_entity("modify", words)?;
            modify::modify(&open(fetch::for_modify(entity, words))?, entity, words)
        }
        Verb::Delete => {
            let (entity, words) = split_entity("delete", words)?;
            delete::delete(&open(fetch::for_delete(entity, words))?, entity, words)
        }
        Verb::Show => {
            if let Some(show) = words.first().and_then(records::listing_named) {
                if options.notation.is_some() {
                    return Err(json::not_offered());
                }
                return show(&open(fetch::least())?, &words[1..]);
            }
            let (entity, words) = split_entity("list", words)?;
            if options.notation.is_some() {
                json::list_key(entity)?;
            }
            show::show(&open(None)?, entity, words)
        }
        Verb::Dump => dump::dump(&open(None)?, words),
        Verb::Load => load::load(&open(None)?, words),
        Verb::Reconfigure => configuration::reconfigure(words),
        Verb::Ping => {
            let session = open(fetch::least())?;
            let controllers = &session.client.contact().controllers;
            let host = controllers.first().map_or("", |host| &host.name);
            output::line(format_args!("slurmdbd(primary) at {host} is UP"));
            Ok(0)
        }
    }
}

/// The kind of thing that the first word names, and the words after it.
fn split_entity<'a>(verb: &str, words: &'a [Word]) -> Result<(Entity, &'a [Word<'a>]), Failure> {
    let (first, rest) = words.split_first().ok_or_else(|| Entity::invalid(verb))?;
    Ok((Entity::named(first.text, verb)?, rest))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_options_are_slurms() {
        slalom_test_data::assert_has_every_option("sacctmgr", &super::table());
        slalom_test_data::assert_has_every_option("sprio", &crate::sprio::table());
        slalom_test_data::assert_has_every_option("sreport", &crate::sreport::table());
        slalom_test_data::assert_has_every_option("sshare", &crate::sshare::table());
    }
}
