//! `srun`: runs tasks as a step of a job, and makes that job first if it is not inside one.
//!
//! The controller places the step and sends it to the nodes. Their supervisors then connect to srun, which carries
//! the tasks' input, output and signals itself.

mod binding;
pub mod broadcast;
pub mod console;
mod debugger;
mod hooks;
pub mod hosts;
mod job;
mod options;
mod parts;
pub mod programs;
mod progress;
mod routes;
pub mod session;
pub mod wording;

use std::ffi::OsString;
use std::path::Path;

use slalom_client::Client;
use slalom_console::Failure;
use slalom_model::environment::describes_a_job;
use slalom_model::{Bytes, ExitStatus, Job, JobKind, KeptOption, Shared, StepKind, StepSpec};
use slalom_options::request::{Command, Invocation, components};
use slalom_options::{Given, Origin};
use slalom_protocol::step::{Instructions, Program, Rendezvous, Secret};
use slalom_protocol::{RunStep, StepPart, frame};

use self::hosts::Listener;
use self::options::Options;
pub use self::options::table;
use self::routes::Routes;
use self::session::Session;
use crate::allocation;
use crate::exit_status::with_error_status;

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (sruns, jobs) = read(arguments).map_err(with_error_status)?;
    if !jobs.is_empty() {
        let parts: Vec<_> = sruns
            .iter()
            .zip(&jobs)
            .map(|(srun, job)| Part { srun, job })
            .collect();
        let specs = parts
            .iter()
            .map(|part| job::step_within(part.job, &part.srun.options, part.srun.name()));
        return run_step(
            &parts,
            specs.collect::<Result<_, _>>().map_err(with_error_status)?,
            false,
        )
        .map(ExitStatus::shell_status);
    }
    let submission = |srun: &Srun| {
        srun.options.request.submission(
            &Invocation::ThisProcess,
            JobKind::Attended,
            &srun.name(),
            srun.words.first().cloned().map(Bytes::from),
        )
    };
    let submissions = sruns
        .iter()
        .map(submission)
        .collect::<Result<_, _>>()
        .map_err(with_error_status)?;
    let Srun {
        client, options, ..
    } = &sruns[0];
    let Some(grant) = allocation::allocate(client, &options.request, Command::Srun, submissions)?
    else {
        return Ok(0);
    };
    let jobs = if grant.components.is_empty() {
        std::slice::from_ref(&grant.job)
    } else {
        &grant.components
    };
    let parts: Vec<_> = sruns
        .iter()
        .zip(jobs)
        .map(|(srun, job)| Part { srun, job })
        .collect();
    let exit = run_step(
        &parts,
        jobs.iter().map(|job| StepSpec::filling(job)).collect(),
        true,
    );
    grant.finish(*exit.as_ref().unwrap_or(&ExitStatus::code(1)));
    exit.map(ExitStatus::shell_status)
}

/// All that the command line settles, for the step or one of its parts.
struct Srun {
    options: Options,
    words: Vec<OsString>,
    programs: Vec<Program>,
    routes: Routes,
    context: slalom_model::Context,
    client: Client,
}

/// One part of a heterogeneous step, or the whole of another.
#[derive(Clone, Copy)]
struct Part<'a> {
    srun: &'a Srun,
    job: &'a Job,
}

/// Also gives the job of each part, if srun was run in one.
fn read(arguments: Vec<OsString>) -> Result<(Vec<Srun>, Vec<Shared<Job>>), Failure> {
    let table = table();
    let (typed, programs) = parts::lex(&table, arguments)?;
    let options_from = |given: &[Given]| {
        let mut options = Options::default();
        let warnings = table.apply(&mut options, given)?;
        options.request.hints.extend(warnings);
        Ok::<_, Failure>(options)
    };
    let first =
        |inherited: &[Given]| options_from(&components::spread(&table, &[], inherited, &typed)[0]);
    let mut inherited = table.given_by_variables();
    let mut options = first(&inherited)?;
    if options.request.spec.is_unallocated {
        inherited.retain(|given| !matches!(given.origin, Origin::Variable(name) if describes_a_job(name.as_bytes())));
        options = first(&inherited)?;
    }
    if programs.iter().any(Vec::is_empty) {
        return Err(Failure::fatal("No command given to execute."));
    }
    let client = options.request.client()?;
    let surrounding = options.job.map(|id| job::find(&client, id)).transpose()?;
    surrounding
        .iter()
        .for_each(|job| job::keep_changed(&mut inherited, job));
    let given = components::spread(&table, &[], &inherited, &typed);
    let groups: Vec<_> = given
        .iter()
        .map(|own| Ok(options_from(own)?.components))
        .collect::<Result<_, Failure>>()?;
    let (mut sruns, mut jobs) = (Vec::new(), Vec::new());
    for (part, job) in parts::targets(&client, surrounding.as_ref(), &groups)? {
        sruns.push(Srun::settle(
            options_from(&given[part])?,
            programs[part].clone(),
            &client,
            job.is_some(),
        )?);
        jobs.extend(job);
    }
    if sruns.len() > 1 && sruns.iter().any(|srun| srun.options.multi_prog) {
        return Err(
            Failure::error("--multi-prog is not supported in a heterogeneous step")
                .hint("give each part its program, with : between the parts"),
        );
    }
    Routes::reconcile(sruns.iter_mut().map(|srun| &mut srun.routes).collect());
    if let [first, others @ ..] = &mut sruns[..] {
        others.iter_mut().for_each(|other| {
            first
                .options
                .request
                .take_warnings(&mut other.options.request)
        });
        first.options.request.warn();
    }
    Ok((sruns, jobs))
}

/// `specs` has what each part asks of its job.
fn run_step(parts: &[Part], specs: Vec<StepSpec>, owns_job: bool) -> Result<ExitStatus, Failure> {
    let secret = Secret::random();
    let is_broadcast = specs[0].kind == StepKind::Broadcast;
    let (listener, rendezvous) =
        Listener::bind(parts[0].srun.client.contact()).map_err(with_error_status)?;
    let asked = parts
        .iter()
        .zip(specs)
        .map(|(part, spec)| part.srun.step_part(part.job, spec, &rendezvous, &secret));
    let request = RunStep {
        retry_key: slalom_protocol::new_retry_key(),
        parts: asked.collect::<Result<_, _>>()?,
    };
    if is_broadcast {
        return Session::run(parts, request, listener, secret, owns_job);
    }
    parts
        .iter()
        .try_for_each(|part| part.srun.run_prolog(part.job))
        .map_err(with_error_status)?;
    let exit = Session::run(parts, request, listener, secret, owns_job);
    parts.iter().for_each(|part| part.srun.run_epilog(part.job));
    exit
}

impl Srun {
    fn settle(
        mut options: Options,
        words: Vec<OsString>,
        client: &Client,
        is_in_job: bool,
    ) -> Result<Self, Failure> {
        if options.relative.is_some() && !is_in_job {
            return Err(
                Failure::error("--relative option invalid for job allocation request")
                    .hint("it counts the nodes of an existing job; use it inside sbatch or salloc"),
            );
        }
        let programs = if options.multi_prog {
            programs::read(&words)?
        } else {
            programs::single(&words)
        };
        let resources = &mut options.request.resources;
        resources.tasks = resources.tasks.or(programs::task_count(&programs));
        options
            .request
            .resolve(Command::Srun, &Invocation::ThisProcess)?;
        options.note_idle_options(is_in_job);
        let routes = Routes::choose(&mut options)?;
        let context = options
            .request
            .context(Command::Srun, &Invocation::ThisProcess)?;
        Ok(Self {
            options,
            words,
            programs,
            routes,
            context,
            client: client.clone(),
        })
    }

    fn name(&self) -> String {
        match &self.options.request.spec.name {
            name if name.is_empty() => Path::new(&self.words[0])
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            name => name.clone(),
        }
    }

    fn step_part(
        &self,
        job: &Job,
        mut spec: StepSpec,
        rendezvous: &Rendezvous,
        secret: &Secret,
    ) -> Result<StepPart, Failure> {
        let options = &self.options;
        let kept = |option| options.request.spec.kept(option).or(job.spec.kept(option));
        let instructions = Instructions {
            rendezvous: rendezvous.clone(),
            secret: secret.clone(),
            context: self.context.clone(),
            work_dir: options
                .request
                .work_dir(&Invocation::ThisProcess)
                .map_err(with_error_status)?
                .into(),
            search_path: std::env::var_os("PATH").unwrap_or_default().into(),
            programs: self.programs.clone(),
            stdio: self.routes.stdio.clone(),
            task_prolog: options.task_prolog.clone().map(Bytes::from),
            task_epilog: options.task_epilog.clone().map(Bytes::from),
            keep_job_size: options.keep_job_size,
            starts_stopped: debugger::is_present() && spec.kind != StepKind::Broadcast,
            copy: self
                .program_copy()
                .map_err(with_error_status)?
                .map(|(_, place)| place),
            binding: binding::request(options, job),
            usage_frequency: kept(KeptOption::UsageFrequency).map(str::to_owned),
        };
        if options.is_external_launcher {
            spec.make_external_launcher();
        }
        (spec.submit_line, spec.submit_pid) =
            (Invocation::ThisProcess.command_line(), std::process::id());
        spec.submit_host = slalom_config::short_host_name();
        Ok(StepPart {
            job: job.id,
            spec,
            instructions: Bytes(frame::to_bytes(&instructions)),
        })
    }
}
