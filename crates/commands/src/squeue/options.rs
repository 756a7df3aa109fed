//! squeue's options.

use std::collections::BTreeSet;
use std::ffi::OsString;

use nix::unistd::getuid;
use slalom_console::{Failure, output};
use slalom_model::{JobFilter, JobRef, Phase, duration, hostlist};
use slalom_options::{
    Given, Operands, Row, Table, Takes, advisory, flag, optional, set, standard, valued,
};
use slalom_render::json::Notation;
use slalom_render::layout::Format;
use slalom_render::names;
use slalom_render::repeat::Frame;

#[derive(Default)]
pub struct Options {
    pub frame: Frame,
    /// Without its phases, and with hosts as they were typed.
    pub filter: JobFilter,
    /// Empty for all.
    pub phases: Option<Vec<Phase>>,
    /// The options that were given an empty list. To the controller that would mean any job, but here it means none:
    /// `scancel $(squeue -h -o %i -n "$UNSET")` must not cancel everything.
    pub emptied: BTreeSet<&'static str>,
    pub not_me: bool,
    pub over_seconds: Option<i64>,
    pub under_seconds: Option<i64>,
    /// `-j` has been given, perhaps with its list still to come as an operand.
    jobs_flag: bool,
    pub steps: Option<Vec<JobRef>>,
    pub all: bool,
    pub each_task: bool,
    pub each_partition: bool,
    pub start: bool,
    pub only_state: bool,
    pub expand_patterns: bool,
    pub unconverted: bool,
    pub format: Option<Format>,
    pub sort: Option<String>,
    pub notation: Option<Notation>,
}

impl Options {
    fn restrict<T>(
        &mut self,
        option: &'static str,
        list: fn(&mut JobFilter) -> &mut Vec<T>,
        items: Vec<T>,
    ) -> Result<(), Failure> {
        self.note_emptiness(option, items.is_empty());
        set(list(&mut self.filter), items)
    }

    fn note_emptiness(&mut self, option: &'static str, is_empty: bool) {
        if is_empty {
            self.emptied.insert(option)
        } else {
            self.emptied.remove(option)
        };
    }
}

const NO_FEDERATION: &str = "changes nothing, as a cluster belongs to no federation";

pub fn table() -> Table<Options> {
    let mut rows = [selection(), presentation()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>();
    rows.extend(standard(false));
    Table {
        usage: "[OPTION...]",
        summary: "Lists the jobs that wait or run, or their steps.",
        examples: &[
            "squeue --me",
            "squeue -t pending --start",
            "squeue -h -j 12,13 -o '%i %T %R'",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

fn selection() -> Vec<Row<Options>> {
    vec![
        valued(
            "account",
            "NAMES",
            "only jobs of these accounts",
            |o: &mut Options, given| {
                o.restrict(given.long, |filter| &mut filter.accounts, given.list())
            },
        )
        .short('A')
        .aliases(&["accounts"])
        .variables(&["SQUEUE_ACCOUNT"]),
        flag(
            "all",
            "jobs in hidden partitions too",
            |o: &mut Options, _| set(&mut o.all, true),
        )
        .short('a')
        .variables(&["SQUEUE_ALL"]),
        valued(
            "clusters",
            "NAMES",
            "the cluster to ask, which must be this one",
            |o: &mut Options, given| set(&mut o.frame.clusters, Some(given.text())),
        )
        .short('M')
        .aliases(&["cluster"])
        .variables(&["SLURM_CLUSTERS"]),
        flag("federation", NO_FEDERATION, |_, _| Ok(())).variables(&["SQUEUE_FEDERATION"]),
        flag(
            "hide",
            "no jobs in hidden partitions (the default)",
            |o, _| set(&mut o.all, false),
        ),
        optional(
            "jobs",
            "IDS",
            "only these jobs or array tasks",
            |o: &mut Options, given| {
                o.jobs_flag = true;
                given.value.iter().try_for_each(|_| {
                    o.restrict(
                        given.long,
                        |filter| &mut filter.jobs,
                        job_list(&given.text())?,
                    )
                })
            },
        )
        .short('j'),
        valued(
            "licenses",
            "NAMES",
            "only jobs that use one of these licenses",
            |o: &mut Options, given| {
                o.restrict(given.long, |filter| &mut filter.licenses, given.list())
            },
        )
        .short('L')
        .variables(&["SQUEUE_LICENSES"]),
        flag("local", NO_FEDERATION, |_, _| Ok(())).variables(&["SQUEUE_LOCAL"]),
        flag("me", "only your own jobs", |o, _| {
            set_users(o, &[getuid().to_string()])
        }),
        valued(
            "name",
            "NAMES",
            "only jobs with these names",
            |o: &mut Options, given| {
                let names = given
                    .text()
                    .split(',')
                    .filter(|name| !name.is_empty())
                    .map(String::from)
                    .collect();
                o.restrict(given.long, |filter| &mut filter.names, names)
            },
        )
        .short('n')
        .aliases(&["names"])
        .variables(&["SQUEUE_NAMES"]),
        valued(
            "nodelist",
            "NODES",
            "only jobs on these nodes",
            |o: &mut Options, given| {
                let nodes =
                    hostlist::expand(&given.text()).map_err(|cause| given.invalid(cause))?;
                o.restrict(given.long, |filter| &mut filter.nodes, nodes)
            },
        )
        .short('w')
        .aliases(&["node", "nodes"]),
        flag("notme", "only other users' jobs", |o, _| {
            set(&mut o.not_me, true)
        }),
        valued(
            "partition",
            "NAMES",
            "only jobs in these partitions",
            |o: &mut Options, given| {
                o.restrict(given.long, |filter| &mut filter.partitions, given.list())
            },
        )
        .short('p')
        .aliases(&["partitions"])
        .variables(&["SQUEUE_PARTITION"]),
        valued(
            "qos",
            "NAMES",
            "only jobs with these qualities of service",
            |o: &mut Options, given| o.restrict(given.long, |filter| &mut filter.qos, given.list()),
        )
        .short('q')
        .variables(&["SQUEUE_QOS"]),
        valued(
            "reservation",
            "NAME",
            "only jobs in this reservation",
            |o: &mut Options, given| {
                o.restrict(given.long, |filter| &mut filter.reservations, given.list())
            },
        )
        .short('R'),
        valued(
            "running-over",
            "TIME",
            "only jobs that have run for longer than this",
            |o, given| set(&mut o.over_seconds, Some(length_seconds(given)?)),
        ),
        valued(
            "running-under",
            "TIME",
            "only jobs that have run for less than this",
            |o, given| set(&mut o.under_seconds, Some(length_seconds(given)?)),
        ),
        flag("sibling", NO_FEDERATION, |_, _| Ok(())).variables(&["SQUEUE_SIBLING"]),
        valued(
            "states",
            "STATES",
            "only jobs in these states, or all",
            |o: &mut Options, given| {
                o.note_emptiness(given.long, given.list().is_empty());
                set(&mut o.phases, Some(phases(given)?))
            },
        )
        .short('t')
        .variables(&["SQUEUE_STATES"]),
        optional(
            "steps",
            "IDS",
            "list running steps, or only these, in place of jobs",
            |o: &mut Options, given| set(&mut o.steps, Some(step_list(&given.text())?)),
        )
        .short('s'),
        valued(
            "user",
            "USERS",
            "only jobs of these users, by name or number",
            |o, given| set_users(o, &given.list()),
        )
        .short('u')
        .aliases(&["users"])
        .variables(&["SQUEUE_USERS"]),
    ]
}

fn presentation() -> Vec<Row<Options>> {
    vec![
        flag(
            "array",
            "a line for each array task",
            |o: &mut Options, _| set(&mut o.each_task, true),
        )
        .short('r')
        .aliases(&["array-unique"])
        .variables(&["SQUEUE_ARRAY"]),
        flag(
            "expand-patterns",
            "fill in %j and the like in StdIn, StdOut and StdErr",
            |o, _| set(&mut o.expand_patterns, true),
        ),
        valued(
            "format",
            "FORMAT",
            "columns by letter: '%.18i %9P %j'",
            |o: &mut Options, given| Format::choose(&mut o.format, given),
        )
        .short('o')
        .variables(&["SQUEUE_FORMAT"]),
        valued(
            "Format",
            "FIELDS",
            "columns by name: JobID:.18,Partition:9,Name",
            |o: &mut Options, given| Format::choose(&mut o.format, given),
        )
        .short('O')
        .variables(&["SQUEUE_FORMAT2"]),
        valued(
            "iterate",
            "SECONDS",
            "list again at this interval",
            |o: &mut Options, given| o.frame.iterate(given),
        )
        .short('i'),
        optional("json", "VERSION", "print JSON", |o, given| {
            set(&mut o.notation, Some(Notation::chosen(given)?))
        }),
        flag(
            "long",
            "add the time limit, and spell out the state",
            |o: &mut Options, _| set(&mut o.frame.long, true),
        )
        .short('l'),
        flag("noconvert", "sizes in megabytes", |o, _| {
            set(&mut o.unconverted, true)
        }),
        flag("noheader", "no header", |o: &mut Options, _| {
            set(&mut o.frame.no_header, true)
        })
        .short('h'),
        flag("only-job-state", "only each job's id and state", |o, _| {
            set(&mut o.only_state, true)
        }),
        flag(
            "priority",
            "a line for each partition that a job waits in",
            |o: &mut Options, _| set(&mut o.each_partition, true),
        )
        .short('P')
        .variables(&["SQUEUE_PRIORITY"]),
        valued(
            "sort",
            "KEYS",
            "order by these fields, downwards after a minus: P,-t",
            |o: &mut Options, given| set(&mut o.sort, Some(given.text())),
        )
        .short('S')
        .variables(&["SQUEUE_SORT"]),
        flag(
            "start",
            "when pending jobs are expected to start",
            |o, _| set(&mut o.start, true),
        ),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
        optional("yaml", "VERSION", "print YAML", |o, given| {
            set(&mut o.notation, Some(Notation::chosen(given)?))
        }),
    ]
}

pub fn complete(mut options: Options, operands: &[OsString]) -> Result<Options, Failure> {
    // The values of -j and -s are optional, so after a blank they arrive as operands.
    for operand in operands.iter().map(|operand| operand.to_string_lossy()) {
        match &mut options.steps {
            Some(steps) if !options.jobs_flag || operand.contains('.') => {
                steps.extend(step_list(&operand)?)
            }
            _ if options.jobs_flag => {
                options.filter.jobs.extend(job_list(&operand)?);
                options.note_emptiness("jobs", options.filter.jobs.is_empty());
            }
            _ => {
                return Err(
                    Failure::error(format_args!("Unrecognized option: {operand}"))
                        .hint("name jobs with -j, and users with -u"),
                );
            }
        }
    }
    options.frame.check(options.format.as_ref())?;
    Ok(options)
}

fn references(list: &str, wrong: &str) -> Result<Vec<JobRef>, Failure> {
    let invalid = |item| Failure::error(format_args!("{wrong}: {item}"));
    let read = |item| match str::parse::<JobRef>(item) {
        Ok(job) if job.job.0 > 0 => Ok(job),
        Ok(_) => Err(invalid(item)),
        Err(cause) => Err(invalid(item).hint(cause)),
    };
    hostlist::split(list).map(read).collect()
}

fn job_list(list: &str) -> Result<Vec<JobRef>, Failure> {
    Ok(references(list, "Invalid job id")?
        .into_iter()
        .map(|job| JobRef { step: None, ..job })
        .collect())
}

fn step_list(list: &str) -> Result<Vec<JobRef>, Failure> {
    references(list, "Invalid job_step id")
}

/// Like Slurm, it complains of an unknown user and goes on with the rest.
fn set_users(options: &mut Options, users: &[String]) -> Result<(), Failure> {
    let id = |user: &String| {
        let uid = names::user_id(user);
        if uid.is_none() {
            output::error(format_args!("Invalid user: {user}"));
        }
        uid
    };
    options.restrict(
        "user",
        |filter| &mut filter.users,
        users.iter().filter_map(id).collect(),
    )
}

fn phases(given: &Given) -> Result<Vec<Phase>, Failure> {
    let names = given.list();
    if names.iter().any(|name| name.eq_ignore_ascii_case("all")) {
        return Ok(Vec::new());
    }
    let invalid = |name| {
        let valid: Vec<_> = Phase::ALL.iter().map(|phase| phase.name()).collect();
        Failure::error(format_args!("Invalid job state specified: {name}")).then_error(
            format_args!("Valid job states include: {}", valid.join(",")),
        )
    };
    names
        .iter()
        .map(|name| name.parse().map_err(|_| invalid(name)))
        .collect()
}

fn length_seconds(given: &Given) -> Result<i64, Failure> {
    Ok(duration::parse_seconds(&given.text())
        .map_err(|cause| given.invalid(cause))?
        .unwrap_or(i64::MAX))
}
