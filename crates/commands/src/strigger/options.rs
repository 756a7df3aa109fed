//! strigger's options.

use slalom_console::Failure;
use slalom_model::{JobId, TriggerEvent, TriggerFilter, hostlist};
use slalom_options::words::shortens;
use slalom_options::{
    Given, Operands, Row, Table, Takes, flag, optional, refused, set, standard, valued,
};
use slalom_render::names;

const OFFSET_LIMIT_SECONDS: i32 = 32_000;
const ONE_CONTROLLER: &str = "a controller takes no note of its own failure, or of a takeover";
const NO_DATABASE: &str = "accounting is part of the controller, so it cannot fail alone";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Set,
    Get,
    Clear,
}

#[derive(Default)]
pub struct Options {
    /// Each mode that was given. There must be exactly one.
    pub modes: Vec<Mode>,
    /// Picks the triggers for `--get` and `--clear`. For `--set`, it says what to watch.
    pub filter: TriggerFilter,
    pub offset_seconds: i32,
    pub program: Option<String>,
    pub is_permanent: bool,
    pub without_header: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub clusters: Option<String>,
}

// These two make rows. They are macros because a row's setter is a plain `fn`, which cannot capture
// the mode or the event.
macro_rules! mode {
    ($long:literal, $mode:ident, $help:literal) => {
        flag($long, $help, |options: &mut Options, _| {
            options.modes.push(Mode::$mode);
            Ok(())
        })
    };
}

macro_rules! event {
    ($event:ident, $help:literal) => {
        flag(
            TriggerEvent::$event.name(),
            $help,
            |options: &mut Options, _| {
                options.filter.events.push(TriggerEvent::$event);
                Ok(())
            },
        )
    };
}

pub fn table() -> Table<Options> {
    let mut rows = rows();
    rows.extend(unsupported_events());
    rows.extend(standard(false));
    Table {
        usage: "--set|--get|--clear [OPTIONS]",
        summary: "Sets, lists and clears triggers, which run a program on the controller's host \
                  when something happens to a job or a node.",
        examples: &[
            "strigger --set --node --down --flags=PERM --program=/usr/local/sbin/notify",
            "strigger --set --jobid=12 --time --offset=-600 --program=/home/ann/tidy",
            "strigger --clear --id=3",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn rows() -> Vec<Row<Options>> {
    vec![
        mode!("set", Set, "set a trigger"),
        mode!(
            "get",
            Get,
            "list triggers; the other options pick among them"
        ),
        mode!(
            "clear",
            Clear,
            "remove the triggers with that --id, --jobid or --user"
        ),
        event!(Finished, "the job has ended").short('f'),
        event!(TimeLimit, "the job reaches its time limit").short('t'),
        event!(Down, "a node goes down").short('d'),
        event!(Drained, "a node is drained and has no more jobs").short('D'),
        event!(Draining, "a node is set to drain while it has jobs"),
        event!(Failing, "a node is set to FAIL").short('F'),
        event!(Idle, "a node has been idle for --offset seconds").short('I'),
        event!(Up, "a node is down no longer").short('u'),
        event!(Resumed, "a node is back in service").short('R'),
        event!(
            Reconfigured,
            "the configuration is read again, or a node's service changes"
        )
        .short('r'),
        valued("id", "ID", "the trigger", |options: &mut Options, given| {
            set(&mut options.filter.id, Some(given.parse()?))
        })
        .short('i'),
        valued(
            "jobid",
            "JOB",
            "the job to watch, or whose nodes to watch",
            |options: &mut Options, given| {
                set(&mut options.filter.job, Some(given.parse::<JobId>()?))
            },
        )
        .short('j'),
        optional("node", "NODES", "the nodes to watch, if not all", nodes).short('n'),
        valued("user", "USER", "whose triggers to list or clear", user),
        valued(
            "offset",
            "SECONDS",
            "run this long after the event; before it, for --time",
            offset,
        )
        .short('o'),
        valued(
            "program",
            "PATH",
            "the program's full path, and any arguments",
            |options: &mut Options, given| {
                set(&mut options.program, Some(given.text().trim().to_owned()))
            },
        )
        .short('p'),
        valued("flags", "PERM", "keep the trigger after it has run", flags),
        flag(
            "noheader",
            "print no heading",
            |options: &mut Options, _| set(&mut options.without_header, true),
        )
        .short('N'),
        flag(
            "quiet",
            "do not mind if there is nothing to clear",
            |options: &mut Options, _| set(&mut options.quiet, true),
        )
        .short('Q'),
        flag(
            "verbose",
            "say what was done",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
        valued(
            "clusters",
            "NAME",
            "the cluster, which must be this one",
            |options: &mut Options, given| set(&mut options.clusters, Some(given.text())),
        )
        .short('M'),
    ]
}

/// Slurm's events that cannot happen in Slalom.
fn unsupported_events() -> Vec<Row<Options>> {
    let with_letter = [
        ("backup_slurmctld_assumed_control", 'C', ONE_CONTROLLER),
        ("backup_slurmctld_failure", 'B', ONE_CONTROLLER),
        ("backup_slurmctld_resumed_operation", 'c', ONE_CONTROLLER),
        ("primary_slurmctld_failure", 'a', ONE_CONTROLLER),
        ("primary_slurmctld_resumed_control", 'b', ONE_CONTROLLER),
        ("primary_slurmctld_resumed_operation", 'A', ONE_CONTROLLER),
        ("primary_slurmctld_acct_buffer_full", 'e', NO_DATABASE),
        ("primary_database_failure", 'h', NO_DATABASE),
        ("primary_database_resumed_operation", 'H', NO_DATABASE),
        ("primary_slurmdbd_failure", 'g', NO_DATABASE),
        ("primary_slurmdbd_resumed_operation", 'G', NO_DATABASE),
    ];
    let without_letter = [
        ("burst_buffer", "there are no burst buffers"),
        ("front_end", "there are no front-end nodes"),
    ];
    let mut rows = Vec::new();
    for (long, letter, why) in with_letter {
        rows.push(refused(long, Takes::Nothing, why).short(letter));
    }
    for (long, why) in without_letter {
        rows.push(refused(long, Takes::Nothing, why));
    }
    rows
}

/// `--node` without a value gives an empty list, which means all nodes.
fn nodes(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let names = match given.value {
        Some(_) => hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?,
        None => Vec::new(),
    };
    set(&mut options.filter.nodes, Some(names))
}

fn user(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let uid =
        names::user_id(&given.text()).ok_or_else(|| given.invalid("there is no such user"))?;
    set(&mut options.filter.user, Some(uid))
}

fn offset(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let allowed = -OFFSET_LIMIT_SECONDS..=OFFSET_LIMIT_SECONDS;
    match i32::try_from(given.parse::<i64>()?) {
        Ok(seconds) if allowed.contains(&seconds) => set(&mut options.offset_seconds, seconds),
        _ => Err(Failure::error(format_args!(
            "The --offset parameter must be between +/-{OFFSET_LIMIT_SECONDS}"
        ))),
    }
}

fn flags(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let words = given.list();
    let means_permanent = |word: &String| shortens(word, "PERMANENT", "PERM".len());
    if words.is_empty() || !words.iter().all(means_permanent) {
        return Err(given.invalid("the only flag is PERM"));
    }
    set(&mut options.is_permanent, true)
}
