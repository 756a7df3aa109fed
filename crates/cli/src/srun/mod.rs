//! `srun`: runs tasks as a step of a job, and makes that job first if it is not inside one.
//!
//! The controller places the step and sends it to the nodes. Their supervisors then connect to srun, which carries
//! the tasks' input, output and signals itself.

pub mod broadcast;
pub mod console;
mod debugger;
mod gpu_binding;
mod hooks;
pub mod hosts;
mod job;
mod options;
mod programs;
mod progress;
mod routes;
pub mod session;
mod wording;

use std::ffi::OsString;
use std::path::Path;

use slalom_model::environment::describes_a_job;
use slalom_model::{Bytes, ExitStatus, Job, JobKind, Megabytes, MemoryRequest, StepSpec};
use slalom_node::step::{Instructions, Program, Secret};
use slalom_wire::{Client, RunStep, frame};

use self::hosts::Listener;
use self::options::Options;
pub use self::options::table;
use self::routes::Routes;
use self::session::Session;
use crate::failure::Failure;
use crate::options::{Given, Origin};
use crate::request::{self, Command, allocation};

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let as_error = |failure| request::with_status_from("SLURM_EXIT_ERROR", failure);
    let (srun, surrounding) = Srun::read(arguments).map_err(as_error)?;
    if let Some(job) = surrounding {
        let spec = job::step_within(&job, &srun.options, srun.name()).map_err(as_error)?;
        return srun.run_step(&job, spec, false).map(ExitStatus::shell_status);
    }
    let request = &srun.options.request;
    let program = srun.words.first().cloned().map(Bytes::from);
    let submission = request.submission(JobKind::Attended, &srun.name(), program).map_err(as_error)?;
    let Some(grant) = allocation::allocate(&srun.client, request, Command::Srun, submission)? else { return Ok(0) };
    let exit = srun.run_step(&grant.job, job::step_filling(&grant.job), true);
    grant.finish(*exit.as_ref().unwrap_or(&ExitStatus::code(1)));
    exit.map(ExitStatus::shell_status)
}

/// All that the command line settles.
struct Srun {
    options: Options,
    words: Vec<OsString>,
    programs: Vec<Program>,
    routes: Routes,
    context: slalom_model::Context,
    client: Client,
}

impl Srun {
    /// Also gives the job that srun was run in, if any.
    fn read(arguments: Vec<OsString>) -> Result<(Self, Option<slalom_model::Shared<Job>>), Failure> {
        let table = table();
        let (typed, words) = table.lex(arguments, Origin::CommandLine)?;
        let read = |inherited: &[Given]| {
            let mut options = Options::default();
            table.apply(&mut options, &[inherited, &typed].concat()).map(|warnings| (options, warnings))
        };
        let mut inherited = table.given_by_variables();
        let (mut options, mut warnings) = read(&inherited)?;
        if options.request.spec.is_unallocated {
            inherited
                .retain(|given| !matches!(given.origin, Origin::Variable(name) if describes_a_job(name.as_bytes())));
            (options, warnings) = read(&inherited)?;
        }
        if words.is_empty() {
            return Err(Failure::fatal("No command given to execute."));
        }
        if words.iter().any(|word| word == ":") {
            return Err(request::heterogeneous("`:` starts another part of the step"));
        }
        let client = options.request.client()?;
        let surrounding = options.job.map(|id| job::find(&client, id)).transpose()?;
        if let Some(job) = &surrounding {
            job::keep_changed(&mut inherited, job);
            (options, warnings) = read(&inherited)?;
        } else if options.relative.is_some() {
            return Err(Failure::error("--relative option invalid for job allocation request")
                .hint("it counts the nodes of an existing job; use it inside sbatch or salloc"));
        }
        let programs = if options.multi_prog { programs::read(&words)? } else { programs::single(&words) };
        let resources = &mut options.request.resources;
        resources.tasks = resources.tasks.or(programs::task_count(&programs));
        options.request.settle(Command::Srun)?;
        options.request.hints.extend(warnings);
        options.note_idle_options(surrounding.is_some());
        let routes = Routes::choose(&mut options)?;
        options.request.warn();
        let context = options.request.context(Command::Srun)?;
        Ok((Self { options, words, programs, routes, context, client }, surrounding))
    }

    fn name(&self) -> String {
        match &self.options.request.spec.name {
            name if name.is_empty() => Path::new(&self.words[0]).file_name().unwrap_or_default().display().to_string(),
            name => name.clone(),
        }
    }

    fn run_step(&self, job: &Job, mut spec: StepSpec, owns_job: bool) -> Result<ExitStatus, Failure> {
        let as_error = |failure| request::with_status_from("SLURM_EXIT_ERROR", failure);
        let (options, secret) = (&self.options, Secret::random());
        let (listener, rendezvous) = Listener::bind(self.client.contact()).map_err(as_error)?;
        let note = |option| options.request.spec.note(option).or(job.spec.note(option));
        let instructions = Instructions {
            rendezvous,
            secret: secret.clone(),
            context: self.context.clone(),
            work_dir: options.request.work_dir().map_err(as_error)?.into(),
            search_path: std::env::var_os("PATH").unwrap_or_default().into(),
            programs: self.programs.clone(),
            stdio: self.routes.stdio.clone(),
            task_prolog: options.task_prolog.clone().map(Bytes::from),
            task_epilog: options.task_epilog.clone().map(Bytes::from),
            keep_job_size: options.keep_job_size,
            starts_stopped: debugger::is_present() && !spec.is_broadcast,
            copy: self.program_copy().map_err(as_error)?.map(|(_, place)| place),
            gpu_binding: gpu_binding::parse(note("gpu-bind"), note("tres-bind")).map_err(as_error)?,
            usage_frequency: note("acctg-freq").map(str::to_owned),
        };
        if options.is_external_launcher {
            (spec.overlap, spec.exact, spec.resources.overcommit) = (true, false, true);
            (spec.resources.cpus_per_task, spec.resources.cpus_per_gpu) = (None, None);
            spec.resources.memory = Some(MemoryRequest::PerNode(Megabytes(0)));
        }
        (spec.submit_line, spec.submit_pid) = (request::submit_line(), std::process::id());
        spec.submit_host = slalom_config::short_host_name();
        let instructions = Bytes(frame::to_bytes(&instructions));
        let request = RunStep { retry_key: slalom_wire::new_retry_key(), job: job.id, spec, instructions };

        if request.spec.is_broadcast {
            return Session::run(self, request, listener, secret, owns_job);
        }
        self.run_prolog(job).map_err(as_error)?;
        let exit = Session::run(self, request, listener, secret, owns_job);
        self.run_epilog(job);
        exit
    }
}
