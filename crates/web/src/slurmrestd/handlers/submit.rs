//! Submitting a job: its description becomes sbatch's options, and is settled by sbatch's code.

use serde_json::Value;
use slalom_client::connect;
use slalom_commands::sbatch::{self, Options};
use slalom_model::{Bytes, Context, JobKind, ProcessLimit, Submission};
use slalom_options::request::{Command, Invocation, components};
use slalom_protocol::Submit;
use slalom_protocol::calls;

use crate::http::error::Problem;
use crate::http::reply::Answer;
use crate::slurmrestd::fields::{self as field, Field, Kind, field};
use crate::slurmrestd::job_description::{self as description, FIELDS};
use crate::slurmrestd::router::Call;

pub const BODY: &[Field] = &[
    field("job", Kind::Object(FIELDS)),
    field("jobs", Kind::List(FIELDS))
        .help("In place of job, the components of a heterogeneous job."),
    field("script", Kind::Text).help("The script, if the job does not hold it."),
];

pub fn submit(call: Call) -> Result<Answer, Problem> {
    let parts = match (
        &call.body["job"],
        call.body["jobs"]
            .as_array()
            .filter(|parts| !parts.is_empty()),
    ) {
        (job @ Value::Object(_), None) => std::slice::from_ref(job),
        (Value::Null, Some(parts)) => &parts[..],
        _ => return Err(Problem::unusable("job", "give either job or jobs")),
    };
    components::check_count(parts.len())?;
    let (first, mut warnings) = (&parts[0], Vec::new());
    let script = [&call.body["script"], &first["script"]]
        .into_iter()
        .find(|script| !field::is_blank(script));
    let script = script.and_then(Value::as_str).unwrap_or_default();
    if script.lines().any(|line| line.starts_with("#SBATCH")) {
        warnings.push(
            "the script's #SBATCH lines are not read; give them as fields of the job".to_owned(),
        );
    }
    let script =
        sbatch::checked(script.into()).map_err(|failure| Problem::from(failure).at("script"))?;
    let folder = first["current_working_directory"].as_str().ok_or_else(|| {
        Problem::unusable(
            "current_working_directory",
            "a job needs a current_working_directory to run in",
        )
    })?;
    let invocation = Invocation::Remote {
        folder: folder.into(),
    };
    let (mut submissions, mut owner) = (Vec::new(), None);
    for part in parts {
        let options = settled(part, &invocation, &mut warnings)?;
        options
            .request
            .given("clusters")
            .iter()
            .try_for_each(|names| connect::check_clusters(&call.client, &names.text()))?;
        owner = owner.or(Some((options.uid, options.gid)));
        submissions.push(submission(&options, part, &invocation)?);
    }
    let (submission, (uid, gid)) = (submissions.remove(0), owner.unwrap_or_default());
    let context = context(first, &invocation)?;
    let message = Submit {
        submission,
        followers: submissions,
        script: Bytes(script),
        context,
        test_only: false,
        uid,
        gid,
    };
    let (job, remarks) = call.client.call(calls::submit(message))?;
    Ok(submitted(job.family().0, &remarks.messages)
        .warn(warnings)
        .warn(remarks.notes))
}

/// `messages` are from the site's submit hook.
pub fn submitted(id: u32, messages: &[String]) -> Answer {
    Answer::default()
        .with("job_id", id)
        .with("step_id", "batch")
        .with("job_submit_user_msg", messages.join("\n"))
}

fn settled(
    job: &Value,
    invocation: &Invocation,
    warnings: &mut Vec<String>,
) -> Result<Options, Problem> {
    let (table, mut options) = (sbatch::table(), Options::default());
    for field in FIELDS {
        let applied = table.apply(&mut options, &description::options(field, job)?);
        warnings.extend(applied.map_err(|failure| Problem::from(failure).at(field.name))?);
    }
    let request = &mut options.request;
    if let Some(cpus) = field::text(&job["minimum_cpus"]) {
        let cpus: u32 = cpus
            .parse()
            .map_err(|_| Problem::unusable("minimum_cpus", "it is a number of CPUs"))?;
        let resources = &mut request.resources;
        let (each, nodes) = (
            resources.cpus_per_task.unwrap_or(1),
            resources.nodes.map_or(1, |nodes| nodes.min),
        );
        let tasks = resources
            .tasks
            .unwrap_or(nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1)));
        match resources.tasks.or(resources.tasks_per_node) {
            _ if tasks.saturating_mul(each) >= cpus => {}
            Some(_) => resources.cpus_per_task = Some(cpus.div_ceil(tasks)),
            None => resources.tasks = Some(cpus.div_ceil(each)),
        }
    }
    let comment = field::text(&job["admin_comment"]).filter(|text| !text.is_empty());
    request
        .spec
        .notes
        .extend(comment.map(|text| ("admin-comment".to_owned(), text)));
    request.settle(Command::Sbatch, invocation)?;
    warnings.extend(request.hints.drain(..).chain(request.warnings.drain(..)));
    Ok(options)
}

fn submission(
    options: &Options,
    job: &Value,
    invocation: &Invocation,
) -> Result<Submission, Problem> {
    let mut words = field::words(&job["argv"])
        .into_iter()
        .map(|word| Bytes(word.into_bytes()));
    let command = words.next();
    let kind = JobKind::Batch(sbatch::batch(&options.request, words.collect()));
    let mut submission = options
        .request
        .submission(invocation, kind, "rest", command)?;
    submission.spec.submit_dir = submission.spec.work_dir.clone();
    Ok(submission)
}

fn context(job: &Value, invocation: &Invocation) -> Result<Context, Problem> {
    let variables = match &job["environment"] {
        Value::Object(all) => all
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)))
            .collect(),
        list => field::words(list),
    };
    let is_sound = |variable: &&String| variable.find('=') > Some(0) && !variable.contains('\0');
    if let Some(variable) = variables.iter().find(|variable| !is_sound(variable)) {
        return Err(Problem::unusable(
            "environment",
            format_args!("{variable:?} is not like NAME=VALUE"),
        ));
    }
    let mut limits = Vec::new();
    for (name, _) in slalom_os::limits::LIMITS {
        let Some(text) = field::text(&job["rlimits"][name.to_lowercase()]) else {
            continue;
        };
        let soft = if text == "INFINITE" {
            Ok(libc::RLIM_INFINITY)
        } else {
            text.parse()
        };
        let soft = soft
            .map_err(|_| Problem::unusable("rlimits", format_args!("{text:?} is not a limit")))?;
        limits.push(ProcessLimit {
            name: (*name).to_owned(),
            soft,
        });
    }
    Ok(Context {
        on_login_environment: variables.is_empty(),
        environment: variables
            .into_iter()
            .map(|variable| Bytes(variable.into_bytes()))
            .collect(),
        umask: invocation.umask(),
        limits,
        limits_are_chosen: true,
        ..Context::default()
    })
}
