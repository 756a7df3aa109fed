//! sacctmgr: accounts, users, associations and QOS.
//!
//! A command fetches the directory, works out which edits its words mean, says so, and sends them. The controller
//! makes all of them or none.

mod add;
mod change;
mod dump;
mod entity;
mod fields;
mod keys;
pub mod load;
mod selection;
mod show;
mod summary;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use slalom_client::Client;
use slalom_client::connect;
use slalom_console::{Failure, output, prompt};
use slalom_model::Shared;
use slalom_model::accounting::{self, Directory, Edit, Setting, Subject};
use slalom_options::words::{self, Word};
use slalom_options::{Operands, Table, Takes, advisory, flag, refused, set, standard};
use slalom_protocol::About;
use slalom_protocol::calls;
use slalom_render::columns::{self, Layout};

use self::entity::Entity;

const ANSWER_MILLISECONDS: u16 = 30_000;

#[derive(Default)]
pub struct Options {
    layout: Layout,
    with_associations: bool,
    is_immediate: bool,
    is_quiet: bool,
    is_read_only: bool,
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
        refused("json", Takes::Optional("VERSION"), "use --parsable2"),
        refused("yaml", Takes::Optional("VERSION"), "use --parsable2"),
    ];
    Table {
        usage: "[OPTIONS] add|modify|delete|show account|user|qos|... [NAMES] [KEY=VALUE...]",
        summary: "Shows and changes accounts, users, coordinators and QOS, with their limits and shares.",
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

impl AsMut<Layout> for Options {
    fn as_mut(&mut self) -> &mut Layout {
        &mut self.layout
    }
}

/// What one command works with.
struct Session<'a> {
    options: &'a Options,
    client: Client,
    directory: Shared<Directory>,
    about: About,
}

type Verb = fn(&Session, &[String]) -> Result<u8, Failure>;

/// The spellings of each, and how many letters of one are enough.
const VERBS: &[(&str, usize, Verb)] = &[
    ("add create", 3, |session, words| {
        with_entity("add", words, |entity, words| {
            add::add(session, entity, words)
        })
    }),
    ("modify update", 1, |session, words| {
        with_entity("modify", words, |entity, words| {
            change::modify(session, entity, words)
        })
    }),
    ("delete remove", 3, |session, words| {
        with_entity("delete", words, |entity, words| {
            change::delete(session, entity, words)
        })
    }),
    ("show list", 3, |session, words| {
        with_entity("list", words, |entity, words| {
            show::show(session, entity, words)
        })
    }),
    ("dump", 3, dump::dump),
    ("load", 2, load::load),
    ("ping", 4, |session, _| {
        let host = session
            .client
            .contact()
            .controllers
            .first()
            .map_or("", |host| &host.name);
        output::line(format_args!("slurmdbd(primary) at {host} is UP"));
        Ok(0)
    }),
];

const NO_DAEMON: &str = "the controller keeps the accounts itself; see scontrol";
const UNSUPPORTED_VERBS: &[(&str, &str)] = &[
    ("archive", "history stays in the controller's store"),
    ("clear", NO_DAEMON),
    ("reconfigure", NO_DAEMON),
    ("rollup", "sreport reads the jobs themselves"),
    ("shutdown", NO_DAEMON),
];

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let words: Vec<_> = operands
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    match words.split_first() {
        Some((verb, rest)) => run(&options, verb, rest),
        None => Ok(prompt::converse(prompt::is_exit, |verb, rest| {
            run(&options, verb, rest)
        })),
    }
}

fn run(options: &Options, verb: &str, words: &[String]) -> Result<u8, Failure> {
    if let Some((_, _, run)) = VERBS
        .iter()
        .find(|(names, least, _)| words::shortens(verb, names, *least))
    {
        let client = connect::client()?;
        let (directory, about) = client.call(calls::directory(None))?;
        return run(
            &Session {
                options,
                client,
                directory,
                about,
            },
            words,
        );
    }
    match UNSUPPORTED_VERBS
        .iter()
        .find(|(name, _)| words::shortens(verb, name, 4))
    {
        Some((name, why)) => {
            return Err(Failure::error(format_args!("{name} is not supported")).hint(why));
        }
        None if words::shortens(verb, "help", 2) => output::print(table().help()),
        None if words::shortens(verb, "version", 4) => {
            output::line(format_args!("slurm {}", slalom_model::SLURM_VERSION))
        }
        None => {
            return Err(Failure::bare(format_args!("invalid keyword: {verb}"))
                .hint("the commands are add, modify, delete, show, dump and load"));
        }
    }
    Ok(0)
}

fn with_entity(
    verb: &str,
    words: &[String],
    run: impl FnOnce(Entity, &[Word]) -> Result<u8, Failure>,
) -> Result<u8, Failure> {
    let entity = Entity::named(words.first().map_or("", String::as_str), verb)?;
    run(
        entity,
        &Vec::from_iter(words[1..].iter().map(|word| Word::of(word))),
    )
}

impl Session<'_> {
    fn check_cluster(&self, name: &str) -> Result<(), Failure> {
        let own = &self.about.cluster_name;
        match name.eq_ignore_ascii_case(own) {
            true => Ok(()),
            false => Err(
                Failure::bare(format_args!(" This cluster '{name}' doesn't exist.")).hint(
                    format_args!(
                        "this controller keeps the accounts of one cluster, which is {own}"
                    ),
                ),
            ),
        }
    }

    /// Prints what the edits do and, unless `--immediate`, asks first.
    fn commit(&self, edits: Vec<Edit>, summary: &[String]) -> Result<u8, Failure> {
        if self.options.is_read_only {
            return Err(Failure::bare("Can't run this command in readonly mode."));
        }
        self.warn_of_idle_limits(&edits)?;
        let send = |edits, is_trial| {
            let refused = |refusal| Failure::refused_bare(" Error with request", &refusal);
            self.client
                .call(calls::edit_directory(edits, is_trial))
                .map_err(refused)
        };
        let describe = || {
            summary
                .iter()
                .for_each(|line| output::line(output::printable(line)))
        };
        if self.options.is_immediate {
            send(edits, false)?;
            (!self.options.is_quiet).then(describe);
            return Ok(0);
        }
        send(edits.clone(), true)?;
        describe();
        match self.confirm("Would you like to commit changes?") {
            true => send(edits, false)?,
            false => output::line(" Changes Discarded"),
        }
        Ok(0)
    }

    fn warn_of_idle_limits(&self, edits: &[Edit]) -> Result<(), Failure> {
        let sets_one = |own: &Setting| matches!(own, Setting::Limit(_, values) if values.iter().any(|own| own.1.is_some()));
        let enforces = |(key, value): &(String, String)| {
            key == "AccountingStorageEnforce" && value.contains("limits")
        };
        if edits.iter().flat_map(|edit| &edit.settings).any(sets_one)
            && !self.client.call(calls::settings())?.iter().any(enforces)
        {
            output::hint(
                "limits have no effect until slurm.conf has AccountingStorageEnforce=limits",
            );
        }
        Ok(())
    }

    fn confirm(&self, question: &str) -> bool {
        output::line(format_args!("{question} (You have 30 seconds to decide)"));
        loop {
            output::print("(N/y): ");
            let input = io::stdin();
            let is_silent = input.is_terminal()
                && poll(
                    &mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)],
                    ANSWER_MILLISECONDS,
                ) == Ok(0);
            let answer = if is_silent { None } else { prompt::read_line() };
            if !input.is_terminal() || answer.is_none() {
                output::line("");
            }
            match answer.map(|answer| answer.trim().to_lowercase().chars().next()) {
                Some(Some('y')) => return true,
                Some(Some('n') | None) => return false,
                Some(Some(_)) => output::line("Y or N please"),
                None => {
                    output::hint("nobody answered; --immediate changes things without asking");
                    return false;
                }
            }
        }
    }
}

/// The same edit to each.
fn edits(
    verb: accounting::Verb,
    subjects: impl IntoIterator<Item = Subject>,
    settings: &[Setting],
) -> Vec<Edit> {
    subjects
        .into_iter()
        .map(|subject| Edit {
            verb,
            subject,
            settings: settings.to_vec(),
        })
        .collect()
}

/// Slurm says so on standard output, and fails.
fn nothing(words: &str) -> Result<u8, Failure> {
    output::line(words);
    Ok(1)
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
