//! Where a batch job's standard streams go.

use crate::{Bytes, Job, PatternValues, StepId, file_pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Input,
    Output,
    Error,
}

/// The file name pattern as typed, or the default. `None` if the job is not a batch job, and for
/// standard error when it goes with standard output.
pub fn pattern(job: &Job, stream: Stream) -> Option<Bytes> {
    let batch = job.request.batch()?;
    let (typed, default) = match stream {
        Stream::Input => (&batch.stdin, Some("/dev/null")),
        Stream::Output if job.array.is_some() => (&batch.stdout, Some("slurm-%A_%a.out")),
        Stream::Output => (&batch.stdout, Some("slurm-%j.out")),
        Stream::Error => (&batch.stderr, None),
    };
    typed
        .as_deref()
        .cloned()
        .or_else(|| default.map(Bytes::from))
}

/// The absolute path that the stream goes to, with its pattern as typed.
pub fn unexpanded(job: &Job, stream: Stream) -> Option<Bytes> {
    Some(absolute(job, effective_pattern(job, stream)?))
}

/// The absolute path of the file that the stream goes to. `%N` stays until the job has a node.
pub fn expanded(job: &Job, stream: Stream) -> Option<Bytes> {
    expanded_for_task(job, job.array_task(), stream)
}

/// Like [`expanded`], for one of the waiting array tasks that a record holds.
pub fn expanded_for_task(job: &Job, array_task: Option<u32>, stream: Stream) -> Option<Bytes> {
    let values = PatternValues {
        job: Some(job.id),
        array_job: Some(job.array_or_own_id()),
        array_task,
        restart_count: Some(job.restart_count()),
        sluid: Some(job.sluid()),
        step: Some(StepId::Batch),
        node_name: job
            .run()
            .and_then(|run| run.batch_share())
            .map(|share| share.node.as_str()),
        node_index: Some(0),
        task_rank: Some(0),
        user: Some(&job.owner.user),
        job_name: Some(&job.request.name),
    };
    let pattern = effective_pattern(job, stream)?;
    let path = Bytes(file_pattern::expand(&pattern, &values));
    Some(absolute(job, path))
}

/// Standard error with no pattern of its own has that of standard output.
fn effective_pattern(job: &Job, stream: Stream) -> Option<Bytes> {
    pattern(job, stream).or_else(|| pattern(job, Stream::Output))
}

fn absolute(job: &Job, path: Bytes) -> Bytes {
    job.request.work_dir.as_path().join(path.as_path()).into()
}
