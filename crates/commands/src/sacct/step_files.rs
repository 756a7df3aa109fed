//! The files that a step's `--input`, `--output` and `--error` named.

use slalom_model::paths::Stream;
use slalom_model::{Bytes, Job, PatternValues, Step, StepFiles, file_pattern};
use slalom_protocol::step::pattern_values;

fn files_of(step: &Step) -> Option<&StepFiles> {
    step.spec.as_ref()?.files.as_deref()
}

/// The pattern as typed. `None` if the stream had no file of its own.
pub fn pattern(step: &Step, stream: Stream) -> Option<&Bytes> {
    let files = files_of(step)?;
    match stream {
        Stream::Input => files.input.as_ref(),
        Stream::Output => files.output.as_ref(),
        Stream::Error => files.error.as_ref(),
    }
}

/// The absolute path, with its pattern as typed.
pub fn unexpanded(step: &Step, stream: Stream) -> Option<Bytes> {
    absolute(step, pattern(step, stream)?)
}

/// The absolute path of the first task's file.
pub fn expanded(job: &Job, step: &Step, stream: Stream) -> Option<Bytes> {
    let values = PatternValues {
        node_name: step.nodes.first().map(|node| node.share.node.as_str()),
        node_index: Some(0),
        task_rank: Some(0),
        ..pattern_values(job, step.key.step)
    };
    absolute(
        step,
        &Bytes(file_pattern::expand(pattern(step, stream)?, &values)),
    )
}

fn absolute(step: &Step, path: &Bytes) -> Option<Bytes> {
    Some(
        files_of(step)?
            .work_dir
            .as_path()
            .join(path.as_path())
            .into(),
    )
}
