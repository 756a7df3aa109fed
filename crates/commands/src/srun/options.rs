//! The options that are srun's own.

use std::ffi::OsString;

use slalom_config::{Launching, MpiOffer};
use slalom_console::{Failure, output};
use slalom_model::{IndexSet, JobId, JobRef, Signal};
use slalom_options::Takes::{Nothing, Optional, Required};
use slalom_options::request::{self, Command, Request};
use slalom_options::{
    Given, Operands, Row, Table, advisory, flag, optional, refused, set, standard, valued,
};

use crate::sbcast;

/// These shape a job, and srun inside one makes none.
#[rustfmt::skip]
const FOR_NEW_JOBS: &[&str] = &[
    "account", "begin", "comment", "constraint", "deadline", "dependency", "hold", "licenses", "mail-type", "nice",
    "partition", "prefer", "priority", "qos", "reservation", "signal", "time-min",
];

#[derive(Default)]
pub struct Options {
    pub request: Request,
    pub job: Option<JobId>,
    /// `--het-group`.
    pub components: Option<IndexSet>,
    pub relative: Option<u32>,
    pub cpu_bind: slalom_protocol::step::binding::CpuBind,
    pub exact: bool,
    pub overlap: bool,
    pub is_external_launcher: bool,
    pub is_interactive: bool,
    pub multi_prog: bool,
    pub keep_job_size: bool,
    pub label: bool,
    pub unbuffered: bool,
    pub pty: bool,
    /// With `--kill-on-bad-exit=0` in so many words, even MPI ranks outlive one that fails.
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
    /// Its task starts the real ones, which it binds and introduces to each other itself.
    pub fn is_launcher(&self) -> bool {
        self.is_external_launcher || self.is_interactive
    }

    /// Warns of shared options that were typed and do nothing here.
    pub fn note_idle_options(&mut self, is_in_job: bool) {
        let request = &mut self.request;
        if !is_in_job && std::mem::take(&mut self.is_interactive) {
            request
                .hints
                .push("--interactive: it has no effect outside a job".into());
        }
        if self.broadcast_to.is_none() && self.libraries.are_sent(&Launching::default()) {
            request
                .hints
                .push("--send-libs: it has no effect without --bcast".into());
        }
        let for_jobs = FOR_NEW_JOBS
            .iter()
            .filter(|_| is_in_job)
            .map(|long| (*long, "it has no effect inside a job"));
        for (long, why) in for_jobs {
            let hint = request
                .given(long)
                .filter(|_| request.was_typed(long))
                .map(|given| given.locate(why));
            request.hints.extend(hint);
        }
    }
}

pub fn table() -> Table<Options> {
    let mut rows = request::rows(Command::Srun);
    rows.extend(
        [placing(), running(), ending(), unsupported()]
            .into_iter()
            .flatten(),
    );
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
        misuse_status: 255,
        rows,
    }
}

fn number(given: &Given) -> Result<u32, Failure> {
    given.text().trim().parse().map_err(|_| {
        Failure::error(format_args!(
            "Invalid numeric value \"{}\" for --{}.",
            given.text(),
            given.long
        ))
        .hint(given.locate("it takes a whole number that is not negative"))
    })
}

fn program(given: &Given) -> Option<OsString> {
    given
        .value
        .clone()
        .filter(|value| !value.is_empty() && !value.eq_ignore_ascii_case("none"))
}

fn placing() -> Vec<Row<Options>> {
    type O = Options;
    vec![
        valued("jobid", "JOB", "run in this job", |srun: &mut O, given| {
            let Ok(JobRef {
                job,
                tasks: None,
                component: Some(offset),
                step: None,
            }) = given.text().parse()
            else {
                return set(&mut srun.job, Some(JobId(number(given)?)));
            };
            srun.components = Some([offset].into_iter().collect());
            set(&mut srun.job, Some(job))
        })
        .whole_command()
        .variables(&["SLURM_JOBID", "SLURM_JOB_ID"]),
        valued(
            "het-group",
            "OFFSETS",
            "run in these components of a heterogeneous job",
            |srun: &mut O, given| {
                let offsets = given
                    .text()
                    .parse()
                    .ok()
                    .filter(|offsets: &IndexSet| !offsets.is_empty());
                let wrong =
                    Failure::error(format_args!("Invalid --het-group value: {}", given.text()));
                set(
                    &mut srun.components,
                    Some(offsets.ok_or_else(|| wrong.hint("write it like 1, 0,2 or 1-3"))?),
                )
            },
        )
        .aliases(&["pack-group"]),
        valued(
            "relative",
            "INDEX",
            "start at this one of the job's nodes, from 0",
            |srun: &mut O, given| set(&mut srun.relative, Some(number(given)?)),
        )
        .short('r'),
        flag(
            "no-allocate",
            "run on the nodes of --nodelist at once, outside any job",
            |srun: &mut O, _| set(&mut srun.request.spec.is_unallocated, true),
        )
        .whole_command()
        .short('Z'),
        flag(
            "exact",
            "take only the CPUs that the tasks need",
            |srun: &mut O, _| set(&mut srun.exact, true),
        )
        .variables(&["SLURM_EXACT"]),
        flag(
            "overlap",
            "share resources with other steps",
            |srun: &mut O, _| set(&mut srun.overlap, true),
        )
        .variables(&["SLURM_OVERLAP"]),
        flag(
            "external-launcher",
            "for mpirun: see all of the job, and use up nothing",
            |srun: &mut O, _| set(&mut srun.is_external_launcher, true),
        )
        .variables(&["SLURM_EXTERNAL_LAUNCHER"]),
        flag(
            "interactive",
            "for salloc's shell: one task on the job's first node, using up nothing",
            |srun: &mut O, _| set(&mut srun.is_interactive, true),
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

fn running() -> Vec<Row<Options>> {
    type O = Options;
    vec![
        flag(
            "label",
            "put the task's rank before each line",
            |srun: &mut O, _| set(&mut srun.label, true),
        )
        .whole_command()
        .short('l')
        .variables(&["SLURM_LABELIO"]),
        flag(
            "unbuffered",
            "pass output on without waiting for whole lines",
            |srun: &mut O, _| set(&mut srun.unbuffered, true),
        )
        .inherited()
        .short('u')
        .variables(&["SLURM_UNBUFFEREDIO"]),
        flag("pty", "give task 0 a terminal", |srun: &mut O, _| {
            set(&mut srun.pty, true)
        })
        .whole_command(),
        flag(
            "multi-prog",
            "PROGRAM is a file that gives each rank its own",
            |srun: &mut O, _| set(&mut srun.multi_prog, true),
        ),
        flag(
            "preserve-env",
            "leave SLURM_NTASKS and SLURM_NNODES as the job's",
            |srun: &mut O, _| set(&mut srun.keep_job_size, true),
        )
        .short('E'),
        optional(
            "bcast",
            "PATH",
            "copy the program to the nodes, and run the copy",
            |srun: &mut O, given| {
                set(
                    &mut srun.broadcast_to,
                    Some(given.value.clone().unwrap_or_default()),
                )
            },
        )
        .variables(&["SLURM_BCAST"]),
        optional(
            "send-libs",
            "yes|no",
            "with --bcast, also copy and use its shared libraries",
            |srun: &mut O, given| srun.libraries.set_sending(given),
        )
        .variables(&["SLURM_SEND_LIBS"]),
        valued(
            "bcast-exclude",
            "PATHS",
            "send no library from under these",
            |srun: &mut O, given| srun.libraries.set_excluded(given),
        )
        .variables(&["SLURM_BCAST_EXCLUDE"]),
        valued(
            "prolog",
            "PROGRAM",
            "run it here before the step",
            |srun: &mut O, given| set(&mut srun.prolog, given.value.clone()),
        )
        .inherited()
        .variables(&["SLURM_PROLOG"]),
        valued(
            "epilog",
            "PROGRAM",
            "run it here after the step",
            |srun: &mut O, given| set(&mut srun.epilog, given.value.clone()),
        )
        .inherited()
        .variables(&["SLURM_EPILOG"]),
        valued(
            "task-prolog",
            "PROGRAM",
            "run it before each task; it may export, unset and print",
            |srun: &mut O, given| set(&mut srun.task_prolog, program(given)),
        )
        .inherited()
        .variables(&["SLURM_TASK_PROLOG"]),
        valued(
            "task-epilog",
            "PROGRAM",
            "run it after each task",
            |srun: &mut O, given| set(&mut srun.task_epilog, program(given)),
        )
        .inherited()
        .variables(&["SLURM_TASK_EPILOG"]),
    ]
}

fn ending() -> Vec<Row<Options>> {
    type O = Options;
    vec![
        optional(
            "kill-on-bad-exit",
            "0|1",
            "end the step when a task fails",
            |srun: &mut O, given| {
                set(
                    &mut srun.kill_on_bad_exit,
                    Some(given.value.is_none() || number(given)? != 0),
                )
            },
        )
        .whole_command()
        .short('K')
        .variables(&["SLURM_KILL_BAD_EXIT"]),
        valued(
            "wait",
            "SECONDS",
            "end the step this long after its first task ends",
            |srun: &mut O, given| set(&mut srun.wait_seconds, Some(number(given)?)),
        )
        .whole_command()
        .short('W')
        .variables(&["SLURM_WAIT"]),
        valued(
            "msg-timeout",
            "SECONDS",
            "give up on a node that has not answered by then",
            |srun: &mut O, given| {
                set(
                    &mut srun.launch_timeout_seconds,
                    Some(number(given)?).filter(|seconds| *seconds > 0),
                )
            },
        )
        .whole_command(),
        flag(
            "disable-status",
            "pass Ctrl-C on to the tasks",
            |srun: &mut O, _| set(&mut srun.on_interrupt, OnInterrupt::Forward),
        )
        .whole_command()
        .short('X')
        .variables(&["SLURM_DISABLE_STATUS"]),
        flag(
            "quit-on-interrupt",
            "end the step at the first Ctrl-C",
            |srun: &mut O, _| set(&mut srun.on_interrupt, OnInterrupt::EndStep),
        )
        .whole_command(),
        valued(
            "ignore-signals",
            "SIGNALS",
            "neither act on these nor pass them on",
            |srun: &mut O, given| {
                let signals = given
                    .list()
                    .into_iter()
                    .map(|name| name.parse().map_err(|cause| given.invalid(cause)));
                set(
                    &mut srun.ignored_signals,
                    signals.collect::<Result<_, _>>()?,
                )
            },
        )
        .whole_command(),
    ]
}

fn unsupported() -> Vec<Row<Options>> {
    const NO_FAN_OUT: &str = "each node connects to srun by itself";
    vec![
        advisory(
            "slurmd-debug",
            Required("LEVEL"),
            "a node's errors are always shown",
        )
        .inherited(),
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
        refused(
            "wait-for-children",
            Nothing,
            "a task ends with its first process; let that one wait for the others",
        ),
    ]
}

fn mpi(srun: &mut Options, given: &Given) -> Result<(), Failure> {
    let text = given.text().trim().to_ascii_lowercase();
    if text == "list" {
        output::line("MPI plugin types are...\n\tnone\n\tpmi2\n\tpmix");
        output::line("specific pmix plugin versions available: pmix_v3,pmix_v4,pmix_v5");
        return Err(Failure::silent(0));
    }
    let (_, offer) = MpiOffer::NAMED
        .into_iter()
        .find(|(name, _)| *name == text)
        .ok_or_else(|| {
            Failure::error(format_args!(
                "invalid MPI type '{}', --mpi=list for acceptable types",
                given.text()
            ))
            .hint(given.locate("leave it out, and every interface is offered"))
        })?;
    set(&mut srun.mpi, Some(offer))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("srun", &super::table());
    }
}
