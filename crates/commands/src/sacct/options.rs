//! sacct's options.

use slalom_console::Failure;
use slalom_model::{
    JobFilter, JobRef, NodeRange, Phase, SizeUnit, TimeDirection, TimeLimit, Timestamp, duration,
    hostlist,
};
use slalom_options::{
    Given, Operands, Row, Table, Takes, flag, optional, refused, set, standard, valued,
};
use slalom_os::clock;
use slalom_render::columns::{self, Layout};
use slalom_render::json::Notation;
use slalom_render::names;

use super::flags::Flag;
use super::script_and_environment::Stored;
use super::selection::Selection;

/// The states that only squeue knows.
const UNACCOUNTED_PHASES: &[Phase] = &[
    Phase::Completing,
    Phase::Configuring,
    Phase::RequeueFed,
    Phase::RequeueHold,
    Phase::ReservationDeleted,
    Phase::Signaling,
    Phase::SpecialExit,
    Phase::StageOut,
    Phase::Stopped,
];

#[derive(Default)]
pub struct Options {
    pub selection: Selection,
    pub clusters: Option<String>,
    /// The value of each `--format`.
    pub formats: Vec<String>,
    pub brief: bool,
    pub long: bool,
    pub layout: Layout,
    pub units: Option<SizeUnit>,
    /// `--noconvert`.
    pub unconverted: bool,
    pub truncate: bool,
    pub expand_patterns: bool,
    /// `--use-local-uid`.
    pub look_up_uids: bool,
    /// `--json` or `--yaml`.
    pub notation: Option<Notation>,
    /// `--batch-script` or `--env-vars`.
    pub stored: Option<Stored>,
    /// `--helpformat`.
    pub list_fields: bool,
    pub verbose: bool,
}

impl AsMut<Layout> for Options {
    fn as_mut(&mut self) -> &mut Layout {
        &mut self.layout
    }
}

pub fn table() -> Table<Options> {
    let mut rows = filter_rows();
    rows.extend(output_rows());
    rows.extend(other_rows());
    rows.extend(columns::options());
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS]",
        summary: "Lists past and present jobs with their steps and what they used: by default, \
                  your own since midnight.",
        examples: &[
            "sacct -j 12 -o JobID,State,Elapsed,MaxRSS",
            "sacct -X -S now-7days -E now -s FAILED,TIMEOUT",
            "sacct -j 12 --json",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

/// The options that choose jobs. Lists add up when their option is repeated.
fn filter_rows() -> Vec<Row<Options>> {
    vec![
        valued(
            "jobs",
            "JOBS",
            "these jobs, array tasks or steps, whoever's and however old",
            add_jobs,
        )
        .short('j'),
        valued(
            "starttime",
            "TIME",
            "jobs that were eligible or running at or after this time",
            |options: &mut Options, given| {
                set(
                    &mut options.selection.from,
                    parse_time(given, clock::now())?,
                )
            },
        )
        .short('S'),
        valued(
            "endtime",
            "TIME",
            "jobs that were eligible or running before this time",
            set_end_time,
        )
        .short('E'),
        valued(
            "state",
            "STATES",
            "jobs that were in one of these states between those times",
            add_states,
        )
        .short('s'),
        flag("allusers", "everyone's jobs", |options: &mut Options, _| {
            set(&mut options.selection.all_users, true)
        })
        .short('a'),
        valued(
            "uid",
            "USERS",
            "these users' jobs; also spelt --user",
            add_users,
        )
        .short('u')
        .aliases(&["user", "users"]),
        valued(
            "gid",
            "GROUPS",
            "these groups' jobs; also spelt --group",
            |options: &mut Options, given| {
                extend(
                    &mut options.selection.filter.groups,
                    parse_ids(given, "group", names::group_id)?,
                )
            },
        )
        .short('g')
        .aliases(&["group"]),
        valued(
            "name",
            "NAMES",
            "jobs with one of these names",
            |options: &mut Options, given| add(options, |filter| &mut filter.names, given.list()),
        ),
        valued(
            "accounts",
            "NAMES",
            "jobs of these accounts",
            |options: &mut Options, given| {
                add(options, |filter| &mut filter.accounts, given.list())
            },
        )
        .short('A'),
        valued(
            "partition",
            "NAMES",
            "jobs in these partitions",
            |options: &mut Options, given| {
                add(options, |filter| &mut filter.partitions, given.list())
            },
        )
        .short('r'),
        valued(
            "qos",
            "NAMES",
            "jobs of these QOS",
            |options: &mut Options, given| add(options, |filter| &mut filter.qos, given.list()),
        )
        .short('q'),
        valued(
            "wckeys",
            "KEYS",
            "jobs with these workload keys",
            add_wckeys,
        )
        .short('W'),
        valued(
            "nodelist",
            "NODES",
            "anyone's jobs that ran on any of these nodes",
            add_nodes,
        )
        .short('N'),
        valued(
            "constraints",
            "FEATURES",
            "jobs that asked for all of these features",
            |options: &mut Options, given| {
                extend(&mut options.selection.features, list_or_empty_name(given))
            },
        )
        .short('C'),
        valued(
            "reason",
            "REASONS",
            "jobs that one of these reasons kept from starting",
            |options: &mut Options, given| extend(&mut options.selection.reasons, given.list()),
        )
        .short('R'),
        valued(
            "nnodes",
            "MIN[-MAX]",
            "jobs on this many nodes",
            |options: &mut Options, given| {
                set(
                    &mut options.selection.node_count,
                    parse_range(given, "node")?,
                )
            },
        )
        .short('i'),
        valued(
            "ncpus",
            "MIN[-MAX]",
            "jobs on this many CPUs",
            |options: &mut Options, given| {
                set(&mut options.selection.cpu_count, parse_range(given, "cpu")?)
            },
        )
        .short('I'),
        valued(
            "timelimit-min",
            "LIMIT",
            "jobs with this time limit, or from it up to --timelimit-max",
            |options: &mut Options, given| {
                set(
                    &mut options.selection.shortest_limit,
                    Some(parse_time_limit(given)?),
                )
            },
        )
        .short('k'),
        valued(
            "timelimit-max",
            "LIMIT",
            "the other end of that range",
            |options: &mut Options, given| {
                set(
                    &mut options.selection.longest_limit,
                    Some(parse_time_limit(given)?),
                )
            },
        )
        .short('K'),
        flag(
            "allocations",
            "jobs without their steps",
            |options: &mut Options, _| set(&mut options.selection.without_steps, true),
        )
        .short('X'),
        flag(
            "duplicates",
            "earlier runs of requeued jobs too",
            |options: &mut Options, _| set(&mut options.selection.every_attempt, true),
        )
        .short('D'),
        flag(
            "array",
            "a line for each waiting task of an array",
            |options: &mut Options, _| set(&mut options.selection.unfold_arrays, true),
        ),
    ]
}

/// The options that say how jobs are shown.
fn output_rows() -> Vec<Row<Options>> {
    vec![
        valued(
            "format",
            "FIELDS",
            "the columns, each as NAME or NAME%WIDTH; SACCT_FORMAT sets the default",
            |options: &mut Options, given| extend(&mut options.formats, vec![given.text()]),
        )
        .short('o')
        .aliases(&["fields"]),
        flag(
            "helpformat",
            "list the fields",
            |options: &mut Options, _| set(&mut options.list_fields, true),
        )
        .short('e')
        .aliases(&["help-fields"]),
        flag(
            "brief",
            "only the id, state and exit code",
            |options: &mut Options, _| set(&mut options.brief, true),
        )
        .short('b'),
        flag(
            "long",
            "most of the usage fields",
            |options: &mut Options, _| set(&mut options.long, true),
        )
        .short('l'),
        valued(
            "delimiter",
            "TEXT",
            "this in place of |",
            |options: &mut Options, given| set(&mut options.layout.delimiter, Some(given.text())),
        ),
        valued("units", "K|M|G|T|P", "sizes in this unit", set_units),
        flag(
            "noconvert",
            "sizes in the unit that they are kept in",
            |options: &mut Options, _| set(&mut options.unconverted, true),
        ),
        flag(
            "truncate",
            "count only the time between --starttime and --endtime",
            |options: &mut Options, _| set(&mut options.truncate, true),
        )
        .short('T'),
        flag(
            "expand-patterns",
            "StdIn, StdOut and StdErr as paths, with %j and the like filled in",
            |options: &mut Options, _| set(&mut options.expand_patterns, true),
        ),
        flag(
            "use-local-uid",
            "the UID that the user's name has on this host",
            |options: &mut Options, _| set(&mut options.look_up_uids, true),
        ),
        optional(
            "json",
            "VERSION",
            "every field, in JSON",
            |options: &mut Options, given| {
                set(&mut options.notation, Some(Notation::chosen(given)?))
            },
        ),
        optional(
            "yaml",
            "VERSION",
            "every field, in YAML",
            |options: &mut Options, given| {
                set(&mut options.notation, Some(Notation::chosen(given)?))
            },
        ),
        flag(
            "batch-script",
            "the script of each job in --jobs",
            |options, _| set_stored(options, Stored::Script),
        )
        .short('B'),
        flag(
            "env-vars",
            "the variables that each job in --jobs was submitted with",
            |options, _| set_stored(options, Stored::Environment),
        ),
        flag(
            "verbose",
            "say which span of time is searched",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
    ]
}

fn other_rows() -> Vec<Row<Options>> {
    const NO_FILE: &str = "--completion reads the history, which has every job of the log";
    vec![
        valued(
            "clusters",
            "NAMES",
            "this cluster's name, or all",
            |options: &mut Options, given| {
                // -1 means every cluster.
                set(
                    &mut options.clusters,
                    Some(given.text()).filter(|names| names != "-1"),
                )
            },
        )
        .short('M'),
        flag("allclusters", "every cluster, which is this one", |_, _| {
            Ok(())
        })
        .short('L'),
        flag("local", "only this cluster, as always", |_, _| Ok(())).variables(&["SACCT_LOCAL"]),
        flag(
            "federation",
            "the whole federation, which is this cluster",
            |_, _| Ok(()),
        )
        .variables(&["SACCT_FEDERATION"]),
        optional(
            "whole-hetjob",
            "yes|no",
            "all components of the jobs named, or only those named",
            |options, given| match given.text().to_ascii_lowercase().as_str() {
                "" | "yes" | "y" => set(&mut options.selection.whole_hetjob, Some(true)),
                "no" | "n" => set(&mut options.selection.whole_hetjob, Some(false)),
                _ => Err(Failure::error(format_args!(
                    "Invalid --whole-hetjob value \"{}\". Valid values: [yes|no].",
                    given.text()
                ))),
            },
        ),
        valued(
            "associations",
            "IDS",
            "jobs of these associations",
            |options: &mut Options, given| {
                let ids = given
                    .list()
                    .iter()
                    .map(|id| id.parse())
                    .collect::<Result<_, _>>();
                add(
                    options,
                    |filter| &mut filter.associations,
                    ids.map_err(|_| given.invalid("it takes ids"))?,
                )
            },
        )
        .short('x'),
        valued(
            "flags",
            "FLAGS",
            "jobs started by any of SchedSubmit, SchedMain and SchedBackfill",
            add_flags,
        )
        .short('F'),
        flag(
            "completion",
            "every job that has ended, as the completion log has them",
            |options: &mut Options, _| {
                let selection = &mut options.selection;
                selection.without_steps = true;
                selection.every_attempt = true;
                set(&mut selection.only_ended, true)
            },
        )
        .short('c'),
        refused("file", Takes::Required("FILE"), NO_FILE).short('f'),
    ]
}

fn extend<T>(list: &mut Vec<T>, more: Vec<T>) -> Result<(), Failure> {
    list.extend(more);
    Ok(())
}

/// Adds to the list of the filter that `list` picks.
fn add<T>(
    options: &mut Options,
    list: fn(&mut JobFilter) -> &mut Vec<T>,
    more: Vec<T>,
) -> Result<(), Failure> {
    options.selection.has_empty_list |= more.is_empty();
    extend(list(&mut options.selection.filter), more)
}

/// An empty `--constraints` asks for the jobs that have none.
fn list_or_empty_name(given: &Given) -> Vec<String> {
    let mut names = given.list();
    if names.is_empty() {
        names.push(String::new());
    }
    names
}

/// Parses job and step ids, with the error of Slurm's accounting commands.
pub fn job_list(text: &str) -> Result<Vec<JobRef>, Failure> {
    let mut ids = Vec::new();
    for item in hostlist::split(text) {
        let bad = |fault| Failure::fatal(format_args!("Bad job/step specified: {item}{fault}"));
        let has_job = |(job, _): (&str, &str)| job.parse::<JobRef>().is_ok();
        match item.parse::<JobRef>() {
            Ok(id) if id.job.0 == 0 => return Err(bad(": JobID can not be zero")),
            Ok(id) => ids.push(id),
            Err(cause) if item.split_once('.').is_some_and(has_job) => {
                return Err(bad(": StepID includes unexpected non-numeric characters").hint(cause));
            }
            Err(cause) => return Err(bad("").hint(cause)),
        }
    }
    Ok(ids)
}

fn add_jobs(options: &mut Options, given: &Given) -> Result<(), Failure> {
    extend(&mut options.selection.filter.jobs, job_list(&given.text())?)
}

fn set_stored(options: &mut Options, stored: Stored) -> Result<(), Failure> {
    if options.stored.is_some_and(|earlier| earlier != stored) {
        return Err(Failure::fatal(
            "Options --batch-script and --env-vars are mutually exclusive",
        ));
    }
    set(&mut options.stored, Some(stored))
}

/// An empty value leaves the default.
fn parse_time(given: &Given, now: Timestamp) -> Result<Option<Timestamp>, Failure> {
    let text = given.text();
    if text.is_empty() {
        return Ok(None);
    }
    match Timestamp::parse(&text, now, &slalom_model::local_zone(), TimeDirection::Past) {
        Ok(at) => Ok(Some(at)),
        Err(cause) => {
            let line = format!("Invalid time specification (pos=0): {text}");
            Err(Failure::bare(line).hint(given.locate(cause)))
        }
    }
}

fn set_end_time(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let now = clock::now();
    let until = parse_time(given, now)?;
    options.selection.ends_now = until.is_some_and(|until| until.seconds() == now.seconds());
    set(&mut options.selection.until, until)
}

fn add_states(options: &mut Options, given: &Given) -> Result<(), Failure> {
    for name in given.list() {
        let unknown = |cause| {
            Failure::fatal(format_args!("unrecognized job state value '{name}'")).hint(cause)
        };
        let phase = name.parse().map_err(unknown)?;
        if UNACCOUNTED_PHASES.contains(&phase) {
            let line = format!("job state {name} is not supported / accounted");
            return Err(Failure::fatal(line).hint("squeue --states lists the jobs in that state"));
        }
        options.selection.filter.phases.push(phase);
    }
    Ok(())
}

fn add_flags(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let names = given.list();
    options.selection.has_empty_list |= names.is_empty();
    for name in names {
        let Some(flag) = Flag::named(&name) else {
            let failure = Failure::error(format_args!("str_2_job_flags: Invalid job flag {name}"));
            return Err(failure.hint("try SchedSubmit, SchedMain or SchedBackfill"));
        };
        options.selection.flags.push(flag);
    }
    Ok(())
}

/// Turns names of users or groups, as `kind` says, into their ids.
fn parse_ids(
    given: &Given,
    kind: &str,
    look_up: fn(&str) -> Option<u32>,
) -> Result<Vec<u32>, Failure> {
    let id = |name: &String| {
        look_up(name).ok_or_else(|| Failure::error(format_args!("Invalid {kind} id: {name}")))
    };
    let names = given.list();
    if names.is_empty() {
        return Err(Failure::silent(1).hint(given.locate(format_args!("it names no {kind}"))));
    }
    names.iter().map(id).collect()
}

fn add_users(options: &mut Options, given: &Given) -> Result<(), Failure> {
    // -1 means every user.
    if given.raw() == "-1" {
        return set(&mut options.selection.all_users, true);
    }
    options.selection.all_users = false;
    extend(
        &mut options.selection.filter.users,
        parse_ids(given, "user", names::user_id)?,
    )
}

fn add_wckeys(options: &mut Options, given: &Given) -> Result<(), Failure> {
    extend(
        &mut options.selection.filter.kept_options,
        given
            .list()
            .into_iter()
            .map(|key| (slalom_model::KeptOption::Wckey.name().to_owned(), key))
            .collect(),
    )
}

fn add_nodes(options: &mut Options, given: &Given) -> Result<(), Failure> {
    add(
        options,
        |filter| &mut filter.nodes,
        hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?,
    )
}

/// Zero asks for any count.
fn parse_range(given: &Given, counted: &str) -> Result<Option<NodeRange>, Failure> {
    let text = given.text();
    if text == "0" {
        return Ok(None);
    }
    let invalid = || {
        Failure::error(format_args!(
            "Invalid numeric value \"{text}\" for requested {counted} range."
        ))
    };
    text.parse()
        .map(Some)
        .map_err(|cause| invalid().hint(given.locate(cause)))
}

fn parse_time_limit(given: &Given) -> Result<TimeLimit, Failure> {
    let invalid = || Failure::fatal("Invalid time limit specification");
    let text = given.text();
    if duration::parse_seconds(&text) == Ok(Some(0)) {
        return Err(invalid().hint(given.locate("it must be more than zero")));
    }
    text.parse()
        .map_err(|cause| invalid().hint(given.locate(cause)))
}

/// Only the first letter counts, so `GB` and `giga` are `G`.
fn set_units(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let letter: String = given.text().chars().take(1).collect();
    let Ok(unit) = letter.parse() else {
        let line = format!("Invalid unit type '{letter}'. Possible options are 'KMGTP'");
        return Err(Failure::error(line).then("sacct: fatal: Invalid unit type"));
    };
    set(&mut options.units, Some(unit))
}
