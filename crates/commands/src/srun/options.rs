//! srun's own options, beside those that it shares with sbatch and salloc.

use std::ffi::OsString;

use slalom_config::{LaunchSettings, MpiOffer};
use slalom_console::{Failure, output};
use slalom_model::{IndexSet, JobRef, Sharing, Signal};
use slalom_options::Takes::{Nothing, Optional, Required};
use slalom_options::request::{self, Command, Request};
use slalom_options::{
    Given, Operands, Row, Table, advisory, flag, optional, refused, set, standard, valued,
};

use crate::sbcast;

/// Options that describe a job. They do nothing inside a job, where srun makes none.
#[rustfmt::skip]
const ONLY_FOR_NEW_JOBS: &[&str] = &[
    "account", "begin", "comment", "constraint", "core-spec", "deadline", "dependency", "hold",
    "licenses", "mail-type", "nice", "partition", "prefer", "priority", "qos", "reservation",
    "signal", "thread-spec", "time-min",
];

pub const MISUSE_STATUS: u8 = 255;

#[derive(Default)]
pub struct Options {
    pub request: Request,
    /// `--jobid`: a job, or one task of an array.
    pub job: Option<JobRef>,
    /// The offsets of the job's components to run in.
    pub het_groups: Option<IndexSet>,
    pub relative: Option<u32>,
    pub cpu_bind: slalom_protocol::step::binding::CpuBind,
    pub exact: bool,
    pub overlap: bool,
    pub is_external_launcher: bool,
    pub is_interactive: bool,
    pub multi_prog: bool,
    /// `--preserve-env`.
    pub keep_job_size: bool,
    pub label: bool,
    pub unbuffered: bool,
    pub pty: bool,
    /// `--pty=DESCRIPTOR`: the terminal to use in place of srun's own streams.
    pub terminal_descriptor: Option<u32>,
    pub waits_for_children: bool,
    /// With an explicit `--kill-on-bad-exit=0`, even MPI ranks outlive one that fails.
    pub kill_on_bad_exit: Option<bool>,
    pub mpi: Option<MpiOffer>,
    pub wait_seconds: Option<u32>,
    pub launch_timeout_seconds: Option<u32>,
    pub on_interrupt: OnInterrupt,
    pub ignored_signals: Vec<Signal>,
    pub prolog: Option<OsString>,
    pub epilog: Option<OsString>,
    pub task_prolog: Option<OsString>,
    pub task_epilog: Option<OsString>,
    /// `--bcast`. Empty for the working directory.
    pub broadcast_to: Option<OsString>,
    pub libraries: sbcast::LibraryOptions,
}

/// What a single Ctrl-C does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnInterrupt {
    #[default]
    ShowTasks,
    Forward,
    EndStep,
}

impl AsMut<Request> for Options {
    fn as_mut(&mut self) -> &mut Request {
        &mut self.request
    }
}

impl Options {
    /// Whether the step's task only starts the real tasks, as mpirun or a shell does. It then gets
    /// neither binding nor MPI from srun.
    pub fn is_launcher(&self) -> bool {
        self.is_external_launcher || self.is_interactive
    }

    /// In Slurm's numbers, for `SRUN_DEBUG`.
    pub fn log_level(&self) -> u8 {
        const INFO: u8 = 3;
        INFO.saturating_add(self.request.verbosity) - u8::from(self.request.quiet)
    }

    /// Refuses options that do not go together, or that need a job.
    pub fn check(&self, is_in_job: bool) -> Result<(), Failure> {
        let request = &self.request;
        if self.relative.is_some() && !is_in_job {
            let failure = Failure::fatal("--relative option invalid for job allocation request");
            let hint = "it counts the nodes of an existing job; use it inside sbatch or salloc";
            return Err(failure.hint(hint));
        }
        if self.het_groups.is_some() && !is_in_job {
            let line = "--het-group expected to be used within an HetJob allocation";
            return Err(Failure::error(line));
        }
        if request.spec.is_unallocated && request.resources.required_nodes.is_empty() {
            return Err(Failure::error(
                "must specify a node list with -Z, --no-allocate.",
            ));
        }
        if self.overlap
            && std::env::var_os("SLURM_OVERLAP").is_none()
            && request.was_typed("exclusive")
            && request.resources.sharing == Sharing::Exclusive
        {
            return Err(Failure::error(
                "--exclusive and --overlap are mutually exclusive",
            ));
        }
        if request.was_typed("quiet") && request.was_typed("verbose") {
            return Err(Failure::error(
                "don't specify both --verbose (-v) and --quiet (-Q)",
            ));
        }
        let has_files =
            request.stdin.is_some() || request.stdout.is_some() || request.stderr.is_some();
        if self.pty && has_files {
            return Err(Failure::error(
                "--error/--input/--output are incompatible with --pty",
            ));
        }
        Ok(())
    }

    /// Adds a hint for each option that was typed and does nothing here. Outside a job it also
    /// turns `--interactive` off.
    pub fn warn_of_ineffective(&mut self, is_in_job: bool) {
        let request = &mut self.request;
        if self.is_interactive && !is_in_job {
            self.is_interactive = false;
            let hint = "--interactive: it has no effect outside a job";
            request.hints.push(hint.into());
        }
        if self.broadcast_to.is_none() && self.libraries.are_sent(&LaunchSettings::default()) {
            let hint = "--send-libs: it has no effect without --bcast";
            request.hints.push(hint.into());
        }
        if !is_in_job {
            return;
        }
        for long in ONLY_FOR_NEW_JOBS {
            if request.was_typed(long)
                && let Some(given) = request.given(long)
            {
                let hint = given.locate("it has no effect inside a job");
                request.hints.push(hint);
            }
        }
    }
}

pub fn table() -> Table<Options> {
    let mut rows = request::rows(Command::Srun);
    rows.extend(placement_rows());
    rows.extend(task_rows());
    rows.extend(termination_rows());
    rows.extend(unsupported_rows());
    rows.extend(standard(true));
    Table {
        usage: "[OPTIONS] PROGRAM [ARGUMENTS]",
        summary: "Runs copies of a program on a job's nodes, with their input and output here.\n\
                  Outside a job it first waits for one of its own.",
        examples: &[
            "srun --ntasks=4 --label hostname",
            "srun --gpus=1 --pty bash",
            "srun --jobid=12 --overlap top -bn1",
        ],
        operands: Operands::EndOptions,
        misuse_status: MISUSE_STATUS,
        rows,
    }
}

/// Where the step runs, and what it takes of its job.
fn placement_rows() -> Vec<Row<Options>> {
    vec![
        valued("jobid", "JOB", "run in this job", job_id)
            .whole_command()
            .variables(&["SLURM_JOBID", "SLURM_JOB_ID"]),
        valued(
            "het-group",
            "OFFSETS",
            "run in these components of a heterogeneous job",
            het_groups,
        )
        .aliases(&["pack-group"]),
        valued(
            "relative",
            "INDEX",
            "start at this one of the job's nodes, from 0",
            |options: &mut Options, given| set(&mut options.relative, Some(number(given)?)),
        )
        .short('r'),
        flag(
            "no-allocate",
            "run on the nodes of --nodelist at once, outside any job",
            |options: &mut Options, _| set(&mut options.request.spec.is_unallocated, true),
        )
        .whole_command()
        .short('Z'),
        flag(
            "exact",
            "take only the CPUs that the tasks need",
            |options: &mut Options, _| set(&mut options.exact, true),
        )
        .variables(&["SLURM_EXACT"]),
        flag(
            "overlap",
            "share resources with other steps",
            |options: &mut Options, _| set(&mut options.overlap, true),
        )
        .variables(&["SLURM_OVERLAP"]),
        flag(
            "external-launcher",
            "for mpirun: see all of the job, and use up nothing",
            |options: &mut Options, _| set(&mut options.is_external_launcher, true),
        )
        .variables(&["SLURM_EXTERNAL_LAUNCHER"]),
        flag(
            "interactive",
            "for salloc's shell: one task on the job's first node, using up nothing",
            |options: &mut Options, _| set(&mut options.is_interactive, true),
        ),
        valued(
            "cpu-bind",
            "KIND",
            "none, threads, cores, sockets, ldoms, map_cpu:LIST, ...",
            super::binding::cpu_bind,
        )
        .aliases(&["cpu_bind"])
        .variables(&["SLURM_CPU_BIND"]),
        valued(
            "mpi",
            "pmi2|pmix|none|list",
            "offer MPI programs only this interface",
            mpi,
        )
        .whole_command()
        .variables(&["SLURM_MPI_TYPE"]),
    ]
}

/// What the tasks run, and how their output is shown.
fn task_rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "label",
            "put the task's rank before each line",
            |options: &mut Options, _| set(&mut options.label, true),
        )
        .whole_command()
        .short('l')
        .variables(&["SLURM_LABELIO"]),
        flag(
            "unbuffered",
            "pass output on without waiting for whole lines",
            |options: &mut Options, _| set(&mut options.unbuffered, true),
        )
        .and_later_components()
        .short('u')
        .variables(&["SLURM_UNBUFFEREDIO"]),
        optional("pty", "DESCRIPTOR", "give task 0 a terminal", pty).whole_command(),
        flag(
            "multi-prog",
            "PROGRAM is a file that gives each rank its own",
            |options: &mut Options, _| set(&mut options.multi_prog, true),
        ),
        flag(
            "preserve-env",
            "leave SLURM_NTASKS and SLURM_NNODES as the job's",
            |options: &mut Options, _| set(&mut options.keep_job_size, true),
        )
        .short('E'),
        optional(
            "bcast",
            "PATH",
            "copy the program to the nodes, and run the copy",
            |options: &mut Options, given| {
                set(&mut options.broadcast_to, Some(given.raw().to_owned()))
            },
        )
        .variables(&["SLURM_BCAST"]),
        optional(
            "send-libs",
            "yes|no",
            "with --bcast, also copy and use its shared libraries",
            |options: &mut Options, given| options.libraries.set_sending(given),
        )
        .variables(&["SLURM_SEND_LIBS"]),
        valued(
            "bcast-exclude",
            "PATHS",
            "send no library from under these",
            |options: &mut Options, given| options.libraries.set_excluded(given),
        )
        .variables(&["SLURM_BCAST_EXCLUDE"]),
        valued(
            "prolog",
            "PROGRAM",
            "run it here before the step",
            |options: &mut Options, given| set(&mut options.prolog, given.value.clone()),
        )
        .and_later_components()
        .variables(&["SLURM_PROLOG"]),
        valued(
            "epilog",
            "PROGRAM",
            "run it here after the step",
            |options: &mut Options, given| set(&mut options.epilog, given.value.clone()),
        )
        .and_later_components()
        .variables(&["SLURM_EPILOG"]),
        valued(
            "task-prolog",
            "PROGRAM",
            "run it before each task; it may export, unset and print",
            |options: &mut Options, given| set(&mut options.task_prolog, program(given)),
        )
        .and_later_components()
        .variables(&["SLURM_TASK_PROLOG"]),
        valued(
            "task-epilog",
            "PROGRAM",
            "run it after each task",
            |options: &mut Options, given| set(&mut options.task_epilog, program(given)),
        )
        .and_later_components()
        .variables(&["SLURM_TASK_EPILOG"]),
    ]
}

/// When the step is ended early, and what signals do.
fn termination_rows() -> Vec<Row<Options>> {
    vec![
        optional(
            "kill-on-bad-exit",
            "0|1",
            "end the step when a task fails",
            kill_on_bad_exit,
        )
        .whole_command()
        .short('K')
        .variables(&["SLURM_KILL_BAD_EXIT"]),
        valued(
            "wait",
            "SECONDS",
            "end the step this long after its first task ends",
            |options: &mut Options, given| set(&mut options.wait_seconds, Some(number(given)?)),
        )
        .whole_command()
        .short('W')
        .variables(&["SLURM_WAIT"]),
        flag(
            "wait-for-children",
            "let the processes that a task leaves behind finish",
            |options: &mut Options, _| set(&mut options.waits_for_children, true),
        ),
        valued(
            "msg-timeout",
            "SECONDS",
            "give up on a node that has not answered by then",
            launch_timeout,
        )
        .whole_command(),
        flag(
            "disable-status",
            "pass Ctrl-C on to the tasks",
            |options: &mut Options, _| set(&mut options.on_interrupt, OnInterrupt::Forward),
        )
        .whole_command()
        .short('X')
        .variables(&["SLURM_DISABLE_STATUS"]),
        flag(
            "quit-on-interrupt",
            "end the step at the first Ctrl-C",
            |options: &mut Options, _| set(&mut options.on_interrupt, OnInterrupt::EndStep),
        )
        .whole_command(),
        valued(
            "ignore-signals",
            "SIGNALS",
            "neither act on these nor pass them on",
            ignored_signals,
        )
        .whole_command(),
    ]
}

fn unsupported_rows() -> Vec<Row<Options>> {
    const NO_FAN_OUT: &str = "each node connects to srun by itself";
    vec![
        advisory(
            "slurmd-debug",
            Required("LEVEL"),
            "a node's errors are always shown",
        )
        .and_later_components(),
        advisory("threads", Required("COUNT"), NO_FAN_OUT).short('T'),
        advisory("treewidth", Required("COUNT"), NO_FAN_OUT),
        refused(
            "async",
            Nothing,
            "srun stays with its step; put it in the background with &",
        ),
        refused(
            "parsable",
            Nothing,
            "it goes with --async, and srun stays with its step",
        )
        .whole_command(),
        advisory("compress", Optional("TYPE"), sbcast::NO_COMPRESSION)
            .variables(&["SLURM_COMPRESS"]),
    ]
}

fn number(given: &Given) -> Result<u32, Failure> {
    let text = given.text();
    text.trim().parse().map_err(|_| {
        let line = format!("Invalid numeric value \"{text}\" for --{}.", given.long);
        Failure::error(line).hint(given.locate("it takes a whole number that is not negative"))
    })
}

/// An empty value and `none` both mean no program.
fn program(given: &Given) -> Option<OsString> {
    let value = given.raw();
    if value.is_empty() || value.eq_ignore_ascii_case("none") {
        return None;
    }
    Some(value.to_owned())
}

/// `--jobid=12+1` is short for `--jobid=12 --het-group=1`. A step's id stands for its job.
fn job_id(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let text = given.text();
    let name = text.trim().parse::<JobRef>().ok();
    let is_one_job = |name: &JobRef| name.tasks.as_ref().is_none_or(|tasks| tasks.len() == 1);
    let Some(mut name) = name.filter(is_one_job) else {
        return Err(
            Failure::fatal(format_args!("Bad job/step specified: {text}"))
                .hint(given.locate("it names one job, as in 12, 12_3 or 12+1")),
        );
    };
    if let Some(offset) = name.component.take() {
        options.het_groups = Some([offset].into_iter().collect());
    }
    name.step = None;
    set(&mut options.job, Some(name))
}

fn pty(options: &mut Options, given: &Given) -> Result<(), Failure> {
    if given.value.is_some() {
        let text = given.text();
        let descriptor = text.parse().map_err(|_| {
            Failure::fatal(format_args!("--pty={text} must be numeric file descriptor"))
        })?;
        options.terminal_descriptor = Some(descriptor);
    }
    set(&mut options.pty, true)
}

fn het_groups(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let text = given.text();
    if let Ok(offsets) = text.parse::<IndexSet>()
        && !offsets.is_empty()
    {
        return set(&mut options.het_groups, Some(offsets));
    }
    let failure = Failure::error(format_args!("Invalid --het-group value: {text}"));
    Err(failure.hint("write it like 1, 0,2 or 1-3"))
}

fn kill_on_bad_exit(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let kills = given.value.is_none() || number(given)? != 0;
    set(&mut options.kill_on_bad_exit, Some(kills))
}

/// 0 is the same as giving no timeout.
fn launch_timeout(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let seconds = number(given)?;
    options.launch_timeout_seconds = (seconds > 0).then_some(seconds);
    Ok(())
}

fn ignored_signals(options: &mut Options, given: &Given) -> Result<(), Failure> {
    use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    const HINT: &str = "it takes INT, QUIT, TERM, HUP, USR1 and USR2";
    let mut signals = Vec::new();
    for name in given.list() {
        let signal: Signal = name.parse().map_err(|_| {
            let line = format!("Invalid signal name or number: {name}");
            Failure::error(line).hint(HINT).status(MISUSE_STATUS)
        })?;
        if ![SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2].contains(&signal.0) {
            return Err(Failure::error(format_args!("Signal {name} cannot be ignored")).hint(HINT));
        }
        signals.push(signal);
    }
    if signals.is_empty() {
        let line = "--ignore-signals requires at least one signal";
        return Err(Failure::error(line).status(MISUSE_STATUS));
    }
    set(&mut options.ignored_signals, signals)
}

fn mpi(options: &mut Options, given: &Given) -> Result<(), Failure> {
    let text = given.text().trim().to_ascii_lowercase();
    if text == "list" {
        output::line("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix");
        output::line("specific pmix plugin versions available: pmix_v3,pmix_v4,pmix_v5,pmix_v6");
        return Err(Failure::silent(0));
    }
    for (name, offer) in MpiOffer::NAMED {
        if name == text {
            return set(&mut options.mpi, Some(offer));
        }
    }
    let line = format!(
        "Invalid MPI type '{}', --mpi=list for acceptable types",
        given.text()
    );
    Err(Failure::error(line).hint(given.locate("leave it out, and every interface is offered")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("srun", &super::table());
    }
}
