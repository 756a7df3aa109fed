//! sacct's options.

use jiff::tz::TimeZone;
use slalom_console::Failure;
use slalom_model::{JobRef, NodeRange, SizeUnit, TimeDirection, TimeLimit, Timestamp, hostlist};
use slalom_options::{
    Given, Operands, Row, Table, Takes, flag, optional, refused, set, standard, valued,
};
use slalom_os::clock;
use slalom_render::columns::{self, Layout};
use slalom_render::json::Notation;
use slalom_render::names;

use super::script_and_environment::Stored;
use super::selection::Selection;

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
            "jobs that were in the queue at or after this time",
            |options: &mut Options, given| {
                set(&mut options.selection.from, Some(parse_time(given)?))
            },
        )
        .short('S'),
        valued(
            "endtime",
            "TIME",
            "jobs that were in the queue at or before this time",
            |options: &mut Options, given| {
                set(&mut options.selection.until, Some(parse_time(given)?))
            },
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
            |options: &mut Options, given| {
                extend(&mut options.selection.filter.names, given.list())
            },
        ),
        valued(
            "accounts",
            "NAMES",
            "jobs of these accounts",
            |options: &mut Options, given| {
                extend(&mut options.selection.filter.accounts, given.list())
            },
        )
        .short('A'),
        valued(
            "partition",
            "NAMES",
            "jobs in these partitions",
            |options: &mut Options, given| {
                extend(&mut options.selection.filter.partitions, given.list())
            },
        )
        .short('r'),
        valued(
            "qos",
            "NAMES",
            "jobs of these QOS",
            |options: &mut Options, given| extend(&mut options.selection.filter.qos, given.list()),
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
            "jobs that ran on any of these nodes",
            add_nodes,
        )
        .short('N'),
        valued(
            "constraints",
            "FEATURES",
            "jobs that asked for all of these features",
            |options: &mut Options, given| extend(&mut options.selection.features, given.list()),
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
                    Some(parse_range(given, "node")?),
                )
            },
        )
        .short('i'),
        valued(
            "ncpus",
            "MIN[-MAX]",
            "jobs on this many CPUs",
            |options: &mut Options, given| {
                set(
                    &mut options.selection.cpu_count,
                    Some(parse_range(given, "cpu")?),
                )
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
            |options: &mut Options, _| set(&mut options.stored, Some(Stored::Script)),
        )
        .short('B'),
        flag(
            "env-vars",
            "the variables that each job in --jobs was submitted with",
            |options: &mut Options, _| set(&mut options.stored, Some(Stored::Environment)),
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
    const NO_COMPLETION_LOG: &str =
        "there is no separate completion log; plain sacct knows every job";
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
                _ => Err(given.invalid("it takes yes or no")),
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
                extend(
                    &mut options.selection.filter.associations,
                    ids.map_err(|_| given.invalid("it takes ids"))?,
                )
            },
        )
        .short('x'),
        refused(
            "flags",
            Takes::Required("FLAGS"),
            "which pass of the scheduler started a job is not recorded",
        )
        .short('F'),
        refused("completion", Takes::Nothing, NO_COMPLETION_LOG).short('c'),
        refused("file", Takes::Required("FILE"), NO_COMPLETION_LOG).short('f'),
    ]
}

fn extend<T>(list: &mut Vec<T>, more: Vec<T>) -> Result<(), Failure> {
    list.extend(more);
    Ok(())
}

/// Parses job and step ids, with the error of Slurm's accounting commands.
pub fn job_list(text: &str) -> Result<Vec<JobRef>, Failure> {
    JobRef::parse_list(text)
        .map_err(|cause| Failure::fatal(format_args!("Bad job/step specified: {text}")).hint(cause))
}

fn add_jobs(options: &mut Options, given: &Given) -> Result<(), Failure> {
    extend(&mut options.selection.filter.jobs, job_list(&given.text())?)
}

fn parse_time(given: &Given) -> Result<Timestamp, Failure> {
    let text = given.text();
    Timestamp::parse(
        &text,
        clock::now(),
        &TimeZone::system(),
        TimeDirection::Past,
    )
    .map_err(|cause| {
        Failure::bare(format_args!("Invalid time specification (pos=0): {text}"))
            .hint(given.locate(cause))
    })
}

fn add_states(options: &mut Options, given: &Given) -> Result<(), Failure> {
    for name in given.list() {
        let unknown = |cause| {
            Failure::fatal(format_args!("unrecognized job state value '{name}'")).hint(cause)
        };
        options
            .selection
            .filter
            .phases
            .push(name.parse().map_err(unknown)?);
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
    given.list().iter().map(id).collect()
}

fn add_users(options: &mut Options, given: &Given) -> Result<(), Failure> {
    // -1 means every user.
    if given.raw() == "-1" {
        return set(&mut options.selection.all_users, true);
    }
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
    extend(
        &mut options.selection.filter.nodes,
        hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?,
    )
}

fn parse_range(given: &Given, counted: &str) -> Result<NodeRange, Failure> {
    let text = given.text();
    let invalid = || {
        Failure::error(format_args!(
            "Invalid numeric value \"{text}\" for requested {counted} range."
        ))
    };
    text.parse()
        .map_err(|cause| invalid().hint(given.locate(cause)))
}

fn parse_time_limit(given: &Given) -> Result<TimeLimit, Failure> {
    given.text().parse().map_err(|cause| {
        Failure::fatal("Invalid time limit specification").hint(given.locate(cause))
    })
}

fn set_units(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let invalid = |_| {
        Failure::error(format_args!(
            "Invalid unit type '{}'. Possible options are 'KMGTP'",
            given.text()
        ))
        .then("sacct: fatal: Invalid unit type")
    };
    set(
        &mut options.units,
        Some(given.text().parse().map_err(invalid)?),
    )
}
