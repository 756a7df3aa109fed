//! `std_in`, `std_out` and `std_err`, which only a batch job has.

use slalom_model::{Batch, Bytes, Shared};

use super::row::{Written, edit, view};
use crate::JobDescription;
use crate::value::FieldValue;

type Pattern = Option<Shared<Bytes>>;

pub(super) fn read_stdin(job: &JobDescription) -> FieldValue {
    let is_new_batch_job = job.existing_job.is_none() && view::request(job).batch().is_some();
    match read(job, |batch| &batch.stdin) {
        FieldValue::Nil if is_new_batch_job => FieldValue::from_text("/dev/null"),
        path => path,
    }
}

pub(super) fn read_stdout(job: &JobDescription) -> FieldValue {
    read(job, |batch| &batch.stdout)
}

pub(super) fn read_stderr(job: &JobDescription) -> FieldValue {
    read(job, |batch| &batch.stderr)
}

/// Slurm shows a full path. An update has no working directory to make one from.
fn read(job: &JobDescription, stream: fn(&Batch) -> &Pattern) -> FieldValue {
    let request = view::request(job);
    let Some(pattern) = request.batch().and_then(|batch| stream(batch).as_ref()) else {
        return FieldValue::Nil;
    };
    if pattern.starts_with(b"/") || request.work_dir.is_empty() {
        return FieldValue::from_text(pattern);
    }
    let folder = request.work_dir.to_string();
    FieldValue::from_text(format!("{}/{pattern}", folder.trim_end_matches('/')))
}

pub(super) fn write_stdin(job: &mut JobDescription, value: FieldValue) -> Written {
    write(job, value, |batch| &mut batch.stdin)
}

pub(super) fn write_stdout(job: &mut JobDescription, value: FieldValue) -> Written {
    write(job, value, |batch| &mut batch.stdout)
}

pub(super) fn write_stderr(job: &mut JobDescription, value: FieldValue) -> Written {
    write(job, value, |batch| &mut batch.stderr)
}

/// Sites set these without looking at the kind of job, and Slurm lets srun and salloc through with
/// their own streams. So for those it is no error.
fn write(
    job: &mut JobDescription,
    value: FieldValue,
    stream: fn(&mut Batch) -> &mut Pattern,
) -> Written {
    let pattern = value.into_text()?;
    if let Ok(batch) = edit::batch(job) {
        *stream(batch) = pattern.map(Into::into);
    }
    Ok(())
}
