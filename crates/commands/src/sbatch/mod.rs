//! `sbatch`: submits a script, with options from its `#SBATCH` lines, then variables, then the command line.

mod directives;
mod lint;
mod options;
mod pbs_lsf;
mod script;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::Path;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::{Batch, Bytes, JobId, JobKind};
use slalom_options::request::{self, Command, Invocation, components};
use slalom_options::{Given, Table};
use slalom_protocol::Submit;
use slalom_protocol::calls::{self, Remarks};

pub use self::directives::words;
pub use self::options::{Options, table};
use self::script::Script;
pub use self::script::{as_unix_saves_it, checked};
use crate::exit_status::as_error;

/// SchedulerParameters=max_script_size, unless a site sets it.
const USUAL_SCRIPT_LIMIT_BYTES: usize = 4 << 20;

/// Options that mean nothing in the later components of a heterogeneous job.
#[rustfmt::skip]
const FOR_THE_SCRIPT: &[&str] = &[
    "error", "export", "export-file", "get-user-env", "input", "mail-type", "mail-user", "open-mode", "output",
];

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, client, job) = submit(arguments).map_err(as_error)?;
    match job {
        Some(job) if options.wait => wait(&client, job),
        _ => Ok(0),
    }
}

/// Prints the warnings and errors that sbatch would give for the script, as far as they need no cluster.
pub fn check_script(path: &Path) -> Result<u8, Failure> {
    let script = Script::from_file(path, None)?;
    let (mut options, _) = gather(&table(), &script, &[], &[])?;
    if script.text.len() > USUAL_SCRIPT_LIMIT_BYTES {
        options.request.hints.push(
            "the script is over 4 MB, which needs SchedulerParameters=max_script_size".into(),
        );
    }
    options.request.quiet = false;
    options.request.warn();
    Ok(0)
}

/// Those of the job or its first component, from a script alone.
pub fn read_options(text: Vec<u8>) -> Result<Options, Failure> {
    let script = Script {
        text: script::checked(text)?,
        job_name: "sbatch".into(),
        path: None,
    };
    Ok(gather(&table(), &script, &[], &[])?.0)
}

/// Gives the options of the job or its first component, with the warnings of all, and those of any later components.
fn gather(
    table: &Table<Options>,
    script: &Script,
    variables: &[Given],
    typed: &[Vec<Given>],
) -> Result<(Options, Vec<Options>), Failure> {
    let header = directives::read(table, script)?;
    let mut hints = lint::on(&script.text, &header);
    let mut all = header
        .options
        .iter()
        .chain(variables)
        .chain(typed.iter().flatten());
    let mut directives = header.components();
    if !all.any(|given| given.long == "ignore-pbs") {
        directives[0].splice(..0, pbs_lsf::translate(&script.text, &mut hints));
    }
    let later = directives
        .iter()
        .skip(1)
        .chain(typed.iter().skip(1))
        .flatten();
    let idle = later.filter(|given| FOR_THE_SCRIPT.contains(&given.long));
    hints.extend(idle.map(|given| {
        given.locate("it has an effect only in the first component, which runs the script")
    }));

    let mut parts = Vec::new();
    for given in components::spread(&directives, variables, typed) {
        let mut options = Options::default();
        let outcome = table
            .apply(&mut options, &given)
            .map(|advisory| hints.extend(advisory));
        let outcome = outcome.and_then(|()| {
            options
                .request
                .settle(Command::Sbatch, &Invocation::ThisProcess)
        });
        hints.append(&mut options.request.hints);
        // A warning, such as that a variable stays as it is, may be the very cause.
        outcome.map_err(|failure| Failure {
            hints: [hints.clone(), failure.hints].concat(),
            ..failure
        })?;
        parts.push(options);
    }
    let mut first = parts.remove(0);
    first.request.hints = hints;
    parts
        .iter_mut()
        .for_each(|part| first.request.take_warnings(&mut part.request));
    Ok((first, parts))
}

pub fn batch(request: &request::Request, arguments: Vec<Bytes>) -> Batch {
    let file = |pattern: &Option<Bytes>| match pattern {
        Some(name) if name.eq_ignore_ascii_case(b"none") => Some("/dev/null".into()),
        _ => pattern.clone(),
    };
    Batch {
        arguments,
        stdin: file(&request.stdin).map(Into::into),
        stdout: file(&request.stdout).map(Into::into),
        stderr: file(&request.stderr).map(Into::into),
        append: request.append,
        ..Batch::default()
    }
}

/// Gives no job for `--test-only`.
fn submit(arguments: Vec<OsString>) -> Result<(Options, Client, Option<JobId>), Failure> {
    let table = table();
    let (typed, operands) = components::lex(&table, arguments)?;
    // Help and mistakes come before a script is awaited on standard input, and two options say where the script is.
    let mut early = Options::default();
    table.apply(&mut early, &components::spread(&[], &[], &typed)[0])?;
    let script = match (&early.wrap, operands.first()) {
        (Some(_), Some(_)) => {
            return Err(
                Failure::error("Script arguments not permitted with --wrap option")
                    .hint("put the whole command in quotes, as in --wrap 'echo hello'"),
            );
        }
        (Some(command), None) => Script::wrapping(command),
        (None, Some(name)) => {
            Script::from_file(Path::new(name), early.request.directory.as_deref())?
        }
        (None, None) => Script::from_standard_input()?,
    };
    let (mut options, followers) = gather(&table, &script, &table.given_by_variables(), &typed)?;

    let request = &mut options.request;
    let batch = batch(
        request,
        operands.into_iter().skip(1).map(Bytes::from).collect(),
    );
    let (kind, path) = (JobKind::Batch(batch), script.path.map(Bytes::from));
    let submission = |request: &request::Request| {
        request.submission(
            &Invocation::ThisProcess,
            kind.clone(),
            &script.job_name,
            path.clone(),
        )
    };
    let message = Submit {
        submission: submission(request)?,
        followers: followers
            .iter()
            .map(|options| submission(&options.request))
            .collect::<Result<_, _>>()?,
        script: Bytes(script.text),
        context: request.context(Command::Sbatch, &Invocation::ThisProcess)?,
        test_only: request.test_only,
        uid: options.uid,
        gid: options.gid,
    };
    let client = request.client()?;
    if request.test_only {
        let answer = client.call(calls::test_submission(message));
        crate::allocation::report_trial(&show_remarks(&mut options, answer)?);
        return Ok((options, client, None));
    }
    let job = show_remarks(&mut options, client.call(calls::submit(message)))?.family();
    announce(&options, &client, job);
    Ok((options, client, Some(job)))
}

/// Prints the controller's remarks and the options' warnings, which come before a refusal too.
fn show_remarks<T>(
    options: &mut Options,
    answer: Result<(T, Remarks), slalom_model::Refusal>,
) -> Result<T, Failure> {
    let request = &mut options.request;
    if let Ok((_, remarks)) = &answer {
        if !request.quiet {
            remarks.messages.iter().for_each(output::say);
        }
        request.hints.extend_from_slice(&remarks.notes);
        // Tools that ask for the bare id often read both streams as one.
        if options.parsable && !std::io::stderr().is_terminal() {
            request.hints.clear();
        }
    }
    request.warn();
    let (value, _) = answer.map_err(|refusal| request.refused(Command::Sbatch, &refusal))?;
    Ok(value)
}

fn announce(options: &Options, client: &Client, id: JobId) {
    let cluster = &client.contact().cluster_name;
    match (options.parsable, options.request.given("clusters")) {
        _ if options.request.quiet => {}
        (true, None) => output::line(id),
        (true, Some(_)) => output::line(format_args!("{id};{cluster}")),
        (false, None) => output::line(format_args!("Submitted batch job {id}")),
        (false, Some(_)) => output::line(format_args!(
            "Submitted batch job {id} on cluster {cluster}"
        )),
    }
}

/// The job's exit code, or the highest of an array's. Any other way of failing is 1.
fn wait(client: &Client, job: JobId) -> Result<u8, Failure> {
    let end = client.follow(calls::wait(job.into()), |progress| {
        if progress.is_over() {
            ControlFlow::Break(progress)
        } else {
            ControlFlow::Continue(())
        }
    });
    let end = end
        .map_err(|refusal| Failure::refused(format_args!("Job {job} no longer found"), &refusal))?;
    Ok(end.worst_exit.code.max((end.failed > 0).into()))
}
