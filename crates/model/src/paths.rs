//! Where a batch job's standard streams go.

use crate::{Bytes, Job, PatternValues, StepId, file_pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Input,
    Output,
    Error,
}

/// The pattern as typed, or the default. `None` for a job that is no batch job, and for errors that go with the output.
pub fn pattern(job: &Job, stream: Stream) -> Option<Bytes> {
    let batch = job.spec.batch()?;
    let default_output = if job.array.is_some() {
        "slurm-%A_%a.out"
    } else {
        "slurm-%j.out"
    };
    match stream {
        Stream::Input => Some(
            batch
                .stdin
                .as_deref()
                .cloned()
                .unwrap_or_else(|| "/dev/null".into()),
        ),
        Stream::Output => Some(
            batch
                .stdout
                .as_deref()
                .cloned()
                .unwrap_or_else(|| default_output.into()),
        ),
        Stream::Error => batch.stderr.as_deref().cloned(),
    }
}

/// The absolute path that the stream goes to, with its pattern as typed.
pub fn unexpanded(job: &Job, stream: Stream) -> Option<Bytes> {
    Some(absolute(job, effective_pattern(job, stream)?))
}

/// The absolute path of the file that the stream goes to. `%N` stays until the job has a node.
pub fn expanded(job: &Job, stream: Stream) -> Option<Bytes> {
    expanded_for_task(job, job.array_task(), stream)
}

/// The same, for one of the tasks that a record folds.
pub fn expanded_for_task(job: &Job, array_task: Option<u32>, stream: Stream) -> Option<Bytes> {
    let values = PatternValues {
        job: Some(job.id),
        array_job: Some(job.family()),
        array_task,
        step: Some(StepId::Batch),
        node_name: job
            .allocation()
            .and_then(|held| held.nodes.first())
            .map(|share| share.node.as_str()),
        node_index: Some(0),
        task_rank: Some(0),
        user: Some(&job.owner.user),
        job_name: Some(&job.spec.name),
    };
    Some(absolute(
        job,
        Bytes(file_pattern::expand(
            &effective_pattern(job, stream)?,
            &values,
        )),
    ))
}

fn effective_pattern(job: &Job, stream: Stream) -> Option<Bytes> {
    pattern(job, stream).or_else(|| pattern(job, Stream::Output))
}

fn absolute(job: &Job, path: Bytes) -> Bytes {
    job.spec.work_dir.as_path().join(path.as_path()).into()
}
