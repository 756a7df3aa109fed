//! strigger's options.

use slalom_console::Failure;
use slalom_model::{JobId, TriggerEvent, TriggerFilter, hostlist};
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
    pub modes: Vec<Mode>,
    /// For `--set`, what the trigger is to watch.
    pub filter: TriggerFilter,
    pub offset_seconds: i32,
    pub program: Option<String>,
    pub is_permanent: bool,
    pub without_header: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub clusters: Option<String>,
}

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
    Table {
        usage: "--set|--get|--clear [OPTIONS]",
        summary: "Sets, lists and clears triggers, which run a program on the controller's host when something \
                  happens to a job or a node.",
        examples: &[
            "strigger --set --node --down --flags=PERM --program=/usr/local/sbin/notify",
            "strigger --set --jobid=12 --time --offset=-600 --program=/home/ann/tidy",
            "strigger --clear --id=3",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows()
            .into_iter()
            .chain(events_that_never_happen())
            .chain(standard(false))
            .collect(),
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
        optional(
            "node",
            "NODES",
            "the nodes to watch, if not all",
            |options: &mut Options, given| {
                let nodes = given
                    .value
                    .as_ref()
                    .map(|_| hostlist::expand(&given.text()))
                    .transpose();
                set(
                    &mut options.filter.nodes,
                    Some(
                        nodes
                            .map_err(|cause| given.invalid(cause))?
                            .unwrap_or_default(),
                    ),
                )
            },
        )
        .short('n'),
        valued(
            "user",
            "USER",
            "whose triggers to list or clear",
            |options, given| {
                let uid = names::user_id(&given.text())
                    .ok_or_else(|| given.invalid("there is no such user"))?;
                set(&mut options.filter.user, Some(uid))
            },
        ),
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

fn events_that_never_happen() -> Vec<Row<Options>> {
    let lettered = [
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
    let others = [
        ("burst_buffer", "there are no burst buffers"),
        ("front_end", "there are no front-end nodes"),
    ];
    let lettered =
        lettered.map(|(long, letter, why)| refused(long, Takes::Nothing, why).short(letter));
    lettered
        .into_iter()
        .chain(others.map(|(long, why)| refused(long, Takes::Nothing, why)))
        .collect()
}

fn offset(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let seconds: i64 = given.parse()?;
    let within = i32::try_from(seconds)
        .ok()
        .filter(|seconds| (-OFFSET_LIMIT_SECONDS..=OFFSET_LIMIT_SECONDS).contains(seconds));
    let beyond = || {
        Failure::error(format_args!(
            "The --offset parameter must be between +/-{OFFSET_LIMIT_SECONDS}"
        ))
    };
    set(&mut options.offset_seconds, within.ok_or_else(beyond)?)
}

fn flags(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let is_known =
        |word: &String| word.len() >= 4 && "PERMANENT".starts_with(&word.to_ascii_uppercase());
    if given.list().is_empty() || !given.list().iter().all(is_known) {
        return Err(given.invalid("the only flag is PERM"));
    }
    set(&mut options.is_permanent, true)
}
