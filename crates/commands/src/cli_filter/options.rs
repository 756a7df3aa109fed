//! A component's options as a filter sees them: text, by their long names.

use std::ffi::OsString;

use slalom_console::{Failure, output};
use slalom_options::{Effect, Given, Origin, Row, Table, Takes};

use crate::{salloc, sbatch, srun};

/// What an option of one of the other two commands reads as.
const OF_ANOTHER_COMMAND: &str = "invalid-context";
const UNSET: &str = "unset";

/// The words that take a flag away. Any other sets it.
const WORDS_FOR_OFF: [&str; 4] = [UNSET, "no", "false", "0"];

/// Pairs of options that are one setting, so that each reads as whichever was given last.
const PAIRS: [[&str; 2]; 2] = [["exclusive", "oversubscribe"], ["requeue", "no-requeue"]];

/// What options read as if they were not given. Any other flag is [`UNSET`], and any other option
/// is nil.
#[rustfmt::skip]
const UNSET_VALUES: &[(&str, &[&str])] = &[
    (UNSET, &[
        "core-spec", "exclusive", "extra-node-info", "get-user-env", "gres-flags", "jobid",
        "kill-on-invalid-dep", "mem-bind", "mem-update", "no-kill", "oom-kill-step", "requeue",
        "resv-ports", "segment", "switches", "thread-spec", "x11",
    ]),
    ("-2", &[
        "cores-per-socket", "kill-on-bad-exit", "nice", "ntasks-per-core", "ntasks-per-gpu",
        "ntasks-per-node", "ntasks-per-socket", "relative", "sockets-per-node", "threads-per-core",
    ]),
    ("-1", &["mincpus"]),
    ("0", &["cpus-per-gpu", "cpus-per-task", "immediate", "kill-command", "priority"]),
    ("1", &["ntasks"]),
    ("1-0", &["nodes"]),
    ("0@0", &["signal"]),
    ("65534", &["wait-all-nodes"]),
    ("NONE", &["mail-type"]),
    ("NotSet", &["profile"]),
    ("Unknown", &["begin", "deadline"]),
];

/// What the filters need of a command's table, whatever type it fills in.
trait AnyTable {
    /// The option's own long name, and whether it takes a value.
    fn find(&self, name: &str) -> Option<(&'static str, Takes)>;
    fn check(&self, given: &Given) -> Result<(), Failure>;
}

impl<T: Default> AnyTable for Table<T> {
    fn find(&self, name: &str) -> Option<(&'static str, Takes)> {
        let is_named = |row: &&Row<T>| row.long == name || row.aliases.contains(&name);
        let row = self.rows.iter().find(is_named)?;
        let ends_command = matches!(row.effect, Effect::Help | Effect::Version);
        (!ends_command).then_some((row.long, row.takes))
    }

    fn check(&self, given: &Given) -> Result<(), Failure> {
        self.apply(&mut T::default(), std::slice::from_ref(given))?;
        Ok(())
    }
}

pub struct FilterOptions<'a> {
    table: &'a dyn AnyTable,
    given: &'a mut Vec<Given>,
    /// That of the options which are set through this.
    origin: Origin,
    words: &'a [OsString],
}

impl<'a> FilterOptions<'a> {
    pub(super) fn new<T: Default>(
        table: &'a Table<T>,
        given: &'a mut Vec<Given>,
        origin: Origin,
        words: &'a [OsString],
    ) -> Self {
        Self {
            table,
            given,
            origin,
            words,
        }
    }

    /// The script or program, and its arguments.
    pub fn words(&self) -> Vec<String> {
        let words = self.words.iter();
        words.map(|word| word.display().to_string()).collect()
    }

    /// The options that are set. One that was given twice is named twice.
    pub fn names(&self) -> Vec<&'static str> {
        self.given.iter().map(|given| given.long).collect()
    }

    pub fn get(&self, name: &str) -> Option<String> {
        let Some((long, takes)) = self.table.find(name) else {
            return is_of_any_command(name).then(|| OF_ANOTHER_COMMAND.to_owned());
        };
        let mut uses = self.given.iter().filter(|given| is_use_of(long, given));
        if matches!(long, "verbose" | "quiet") {
            return Some(uses.count().to_string());
        }
        if let Some(given) = uses.next_back() {
            return Some(given.normal_form());
        }
        if long == "chdir" && output::name() != "salloc" {
            return Some(std::env::current_dir().ok()?.display().to_string());
        }
        match UNSET_VALUES.iter().find(|(_, names)| names.contains(&long)) {
            Some((value, _)) => Some((*value).to_owned()),
            None => (takes == Takes::Nothing && long != "pty").then(|| UNSET.to_owned()),
        }
    }

    /// `None` takes the option away. As in Slurm, a wrong value is reported and has no effect, and
    /// an option of another command is passed over.
    pub fn set(&mut self, name: &str, value: Option<&str>) {
        let Some((long, takes)) = self.table.find(name) else {
            if !is_of_any_command(name) {
                let file = self.origin.file_name().unwrap_or_default();
                output::hint(format_args!("{file}: there is no option {name:?}"));
            }
            return;
        };
        let is_unset = !self.given.iter().any(|given| is_use_of(long, given));
        let is_same = value.is_some() && value == self.get(long).as_deref();
        // An unset count of tasks reads as 1, which is also a count that can be set.
        if is_same && !(is_unset && long == "ntasks") {
            // Scripts assign an option what they have read from it, which may be no valid value.
            return;
        }
        let value = match (takes, value) {
            (_, None) => return self.unset(long),
            (Takes::Nothing, Some(word)) if WORDS_FOR_OFF.contains(&word) => {
                return self.unset(long);
            }
            (Takes::Nothing, _) | (Takes::Optional(_), Some("" | "set")) => None,
            (Takes::Optional(_), Some(word)) if word == long => None,
            (_, Some(text)) => Some(text.into()),
        };
        let origin = self.origin;
        let given = Given {
            long,
            value,
            origin,
        };
        match self.table.check(&given) {
            Ok(()) => {
                self.unset(long);
                self.given.push(given);
            }
            Err(failure) => drop(failure.report()),
        }
    }

    fn unset(&mut self, long: &str) {
        self.given.retain(|given| given.long != long);
    }
}

fn is_use_of(long: &str, given: &Given) -> bool {
    let is_pair = |pair: &[&str; 2]| pair.contains(&long) && pair.contains(&given.long);
    given.long == long || PAIRS.iter().any(is_pair)
}

fn is_of_any_command(name: &str) -> bool {
    sbatch::table().find(name).is_some()
        || salloc::table().find(name).is_some()
        || srun::table().find(name).is_some()
}
