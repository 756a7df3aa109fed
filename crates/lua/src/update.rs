//! Shows an update to the script as Slurm does: as a `job_desc` in which only the fields that are
//! to change are set. What the script does to those fields is then turned back into a patch.

use slalom_model::{Batch, Job, JobChange, JobKind, JobPatch, Shared, Submission};

use crate::JobDescription;

/// The patch, applied to an empty submission.
pub(crate) fn describe(job: &Shared<Job>, patch: &JobPatch) -> JobDescription {
    let mut submission = Submission::default();
    if job.request.batch().is_some() {
        submission.request.kind = JobKind::Batch(Batch::default());
    }
    // A change that cannot be applied stays in the patch, and the scheduler refuses it.
    let _ = patch.apply_to(&mut submission.request, job);
    for change in patch {
        match change {
            JobChange::Dependency(dependency) => submission.dependency = dependency.clone(),
            JobChange::Priority(0) => submission.hold = true,
            JobChange::Priority(priority) => submission.request.priority = Some(*priority),
            _ => {}
        }
    }
    JobDescription {
        submission,
        owner: job.owner.clone(),
        component: job.component(),
        existing_job: Some(job.clone()),
        ..JobDescription::default()
    }
}

/// The patch that was asked for, without what the script took out, and with what it put in.
/// `before` and `after` are the description as the script found it and as it left it.
///
/// The result cannot be read from `after` alone, because a description cannot show every change:
/// one that clears a value looks like no change at all.
pub(crate) fn amend(asked: &JobPatch, before: &Submission, after: &Submission) -> JobPatch {
    let keeps_time_limit = before.request.time_limit == after.request.time_limit;
    let shown = JobPatch::from_submission(before);
    let left = JobPatch::from_submission(after);
    let is_kept = |change: &&JobChange| match change {
        // The script was shown the limit that these come to.
        JobChange::TimeLimitBy(_) | JobChange::EndTime(_) => keeps_time_limit,
        _ => !shown.contains(change) || left.contains(change),
    };
    let kept = asked.iter().filter(is_kept);
    let added = left.iter().filter(|change| !shown.contains(change));
    kept.chain(added).cloned().collect()
}
