//! scancel's options.

use slalom_console::Failure;
use slalom_model::{JobFilter, Signal, hostlist};
use slalom_options::{
    Given, Operands, Row, Table, Takes, advisory, flag, refused, set, standard, valued,
};
use slalom_render::names;

#[derive(Default)]
pub struct Options {
    pub filter: JobFilter,
    pub signal: Option<Signal>,
    pub batch: bool,
    pub full: bool,
    pub cron: bool,
    pub interactive: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub clusters: Option<String>,
}

pub fn table() -> Table<Options> {
    Table {
        usage: "[OPTIONS] [JOB[_TASKS][.STEP]...]",
        summary: "Ends jobs, array tasks or steps, or sends them a signal. A job must match every filter given.",
        examples: &[
            "scancel 12 13_[4-9] 14.0",
            "scancel --me --state=PENDING",
            "scancel --batch --signal=USR1 12",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: filters()
            .into_iter()
            .chain(manners())
            .chain(standard(false))
            .collect(),
    }
}

/// An empty value, as from an unset shell variable, matches no job: it must never widen what is cancelled.
fn filters() -> Vec<Row<Options>> {
    vec![
        valued(
            "account",
            "NAME",
            "only jobs of this account",
            |options: &mut Options, given| set(&mut options.filter.accounts, vec![given.text()]),
        )
        .short('A')
        .variables(&["SCANCEL_ACCOUNT"]),
        valued(
            "jobname",
            "NAME",
            "only jobs of this name",
            |options: &mut Options, given| set(&mut options.filter.names, vec![given.text()]),
        )
        .short('n')
        .aliases(&["name"])
        .variables(&["SCANCEL_NAME"]),
        flag("me", "only your own jobs", |options: &mut Options, _| {
            set(
                &mut options.filter.users,
                vec![nix::unistd::getuid().as_raw()],
            )
        }),
        valued(
            "nodelist",
            "NODES",
            "only jobs on any of these nodes; a path names a file of them",
            nodes,
        )
        .short('w'),
        valued(
            "partition",
            "NAMES",
            "only jobs in these partitions",
            |options: &mut Options, given| {
                set(
                    &mut options.filter.partitions,
                    given.text().split(',').map(str::to_owned).collect(),
                )
            },
        )
        .short('p')
        .variables(&["SCANCEL_PARTITION"]),
        valued(
            "qos",
            "NAME",
            "only jobs of this QOS",
            |options: &mut Options, given| set(&mut options.filter.qos, vec![given.text()]),
        )
        .short('q')
        .variables(&["SCANCEL_QOS"]),
        valued(
            "reservation",
            "NAME",
            "only jobs in this reservation",
            |options: &mut Options, given| {
                set(&mut options.filter.reservations, vec![given.text()])
            },
        )
        .short('R'),
        valued(
            "state",
            "STATES",
            "only jobs that are PENDING, RUNNING or SUSPENDED",
            states,
        )
        .short('t')
        .variables(&["SCANCEL_STATE"]),
        valued(
            "user",
            "USER",
            "only this user's jobs",
            |options: &mut Options, given| {
                let unknown =
                    || Failure::error(format_args!("Invalid user name: {}", given.text()));
                set(
                    &mut options.filter.users,
                    vec![names::user_id(&given.text()).ok_or_else(unknown)?],
                )
            },
        )
        .short('u')
        .variables(&["SCANCEL_USER"]),
        valued(
            "wckey",
            "KEY",
            "only jobs with this workload key",
            |options: &mut Options, given| {
                set(
                    &mut options.filter.notes,
                    vec![("wckey".to_owned(), given.text())],
                )
            },
        )
        .variables(&["SCANCEL_WCKEY"]),
    ]
}

fn manners() -> Vec<Row<Options>> {
    vec![
        valued(
            "signal",
            "SIGNAL",
            "send this signal to the steps, and let the job go on",
            signal,
        )
        .short('s'),
        flag(
            "batch",
            "signal only the batch script's shell",
            |options: &mut Options, _| set(&mut options.batch, true),
        )
        .short('b')
        .variables(&["SCANCEL_BATCH"]),
        flag(
            "full",
            "signal the batch script and all that it started",
            |options: &mut Options, _| set(&mut options.full, true),
        )
        .short('f')
        .variables(&["SCANCEL_FULL"]),
        flag(
            "interactive",
            "ask before each job",
            |options: &mut Options, _| set(&mut options.interactive, true),
        )
        .short('i')
        .variables(&["SCANCEL_INTERACTIVE"]),
        flag(
            "quiet",
            "say nothing about jobs that have ended",
            |options: &mut Options, _| set(&mut options.quiet, true),
        )
        .short('Q'),
        flag(
            "verbose",
            "name each job, and those that have ended",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v')
        .variables(&["SCANCEL_VERBOSE"]),
        valued(
            "clusters",
            "NAME",
            "the cluster, which must be this one",
            |options: &mut Options, given| set(&mut options.clusters, Some(given.text())),
        )
        .short('M')
        .aliases(&["cluster"])
        .variables(&["SLURM_CLUSTERS"]),
        flag(
            "ctld",
            "go through the controller, as every request does",
            |_, _| Ok(()),
        )
        .variables(&["SCANCEL_CTLD"]),
        advisory(
            "hurry",
            Takes::Nothing,
            "there is no burst buffer to stage out",
        )
        .short('H')
        .variables(&["SCANCEL_HURRY"]),
        flag(
            "cron",
            "cancel jobs of a crontab too, where the site asks for this",
            |options: &mut Options, _| set(&mut options.cron, true),
        )
        .short('c'),
        refused(
            "admin-comment",
            Takes::Required("TEXT"),
            "set it first with scontrol update JobId=ID AdminComment=TEXT",
        ),
        refused(
            "sibling",
            Takes::Required("CLUSTER"),
            "Slalom has no federations",
        ),
    ]
}

fn signal(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let unknown =
        |cause| Failure::bare(format_args!("Unknown job signal: {}", given.text())).hint(cause);
    set(
        &mut options.signal,
        Some(given.text().parse().map_err(unknown)?),
    )
}

fn states(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let unknown = |_| {
        Failure::bare(format_args!(
            "Invalid job state specified: {}",
            given.text()
        ))
        .then("Valid job states are PENDING, RUNNING, and SUSPENDED")
    };
    let phases = given
        .text()
        .split(',')
        .map(str::parse)
        .collect::<Result<_, _>>();
    set(&mut options.filter.phases, phases.map_err(unknown)?)
}

const NODE_FILE_LIMIT_BYTES: u64 = 32 << 20;

fn nodes(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let mut list = given.text();
    if list.contains('/') {
        let file = slalom_console::input::read_bounded(given.raw().as_ref(), NODE_FILE_LIMIT_BYTES);
        let file = file.map_err(|cause| given.invalid(format_args!("{list}: {cause}")))?;
        list = String::from_utf8_lossy(&file)
            .trim_start_matches('\u{feff}')
            .to_owned();
    }
    match hostlist::expand(&list).map_err(|cause| given.invalid(cause))? {
        nodes if nodes.is_empty() => Err(given.invalid("it names no node")),
        nodes => set(&mut options.filter.nodes, nodes),
    }
}
