//! An update is shown to the script as a description in which only the changed fields are set.

use slalom_model::{Batch, Bytes, Job, JobChange, JobKind, ResourceChange, Shared, Submission};
use slalom_scheduler::change_spec;

use crate::Description;

pub(crate) fn describe(job: &Shared<Job>, changes: &[JobChange]) -> Description {
    let mut own = Submission::default();
    if job.spec.batch().is_some() {
        own.spec.kind = JobKind::Batch(Batch::default());
    }
    let limit = |seconds: i64| {
        Some(slalom_model::TimeLimit::Minutes(
            u32::try_from(seconds / 60).ok()?,
        ))
    };
    for change in changes.iter().cloned() {
        match change {
            JobChange::TimeLimit(limit) => own.spec.time_limit = Some(limit),
            JobChange::TimeLimitBy(minutes) => {
                let total =
                    |seconds: i64| limit(seconds.saturating_add(minutes.saturating_mul(60)));
                own.spec.time_limit = job.time_limit.seconds().and_then(total);
            }
            JobChange::EndTime(at) => {
                own.spec.time_limit = job.run().and_then(|run| {
                    limit(at.seconds() - run.started_at.seconds() - run.suspended_seconds)
                });
            }
            JobChange::Dependency(dependency) => own.dependency = dependency,
            JobChange::Priority(0) => own.hold = true,
            JobChange::Priority(priority) => own.spec.priority = Some(priority),
            // The scheduler will refuse what cannot be applied.
            change => drop(change_spec(&mut own.spec, change)),
        }
    }
    Description {
        submission: own,
        owner: job.owner.clone(),
        component: job.component(),
        job: Some(job.clone()),
        ..Description::default()
    }
}

/// The update that a description stands for.
pub(crate) fn changes_in(
    Submission {
        spec,
        dependency,
        hold,
        ..
    }: &Submission,
) -> Vec<JobChange> {
    use JobChange::*;
    use ResourceChange::*;
    let (own, files) = (&*spec.resources, spec.batch().cloned().unwrap_or_default());
    fn listed<T: Clone>(items: &[T]) -> Option<Vec<T>> {
        (!items.is_empty()).then(|| items.to_vec())
    }
    let resources = [
        own.nodes.map(Nodes),
        own.tasks.map(Tasks),
        own.tasks_per_node.map(TasksPerNode),
        own.cpus_per_task.map(CpusPerTask),
        own.min_cpus_per_node.map(MinCpusPerNode),
        own.memory.map(Memory),
        own.tmp_disk.map(TmpDisk),
        listed(&own.gres_per_node).map(GresPerNode),
        listed(&own.licenses).map(Licenses),
        own.constraint.clone().map(Some).map(Constraint),
        own.prefer.clone().map(Some).map(Prefer),
        listed(&own.required_nodes).map(RequiredNodes),
        listed(&own.excluded_nodes).map(ExcludedNodes),
        (own.sharing != slalom_model::Sharing::Unspecified)
            .then_some(ResourceChange::Sharing(own.sharing)),
        own.contiguous.then_some(Contiguous(true)),
    ];
    let others = [
        (!spec.name.is_empty()).then(|| Name(spec.name.clone())),
        spec.comment.clone().map(Some).map(Comment),
        spec.time_limit.map(JobChange::TimeLimit),
        spec.time_min.map(Some).map(TimeMin),
        spec.begin.map(Begin),
        spec.deadline.map(Some).map(Deadline),
        (!dependency.is_empty()).then(|| Dependency(dependency.clone())),
        listed(&spec.partitions).map(Partitions),
        spec.account.clone().map(Some).map(Account),
        spec.qos.clone().map(Some).map(Qos),
        spec.reservation.clone().map(Some).map(Reservation),
        (spec.nice != 0).then_some(Nice(spec.nice)),
        hold.then_some(0).or(spec.priority).map(Priority),
        spec.requeue.map(Requeue),
        (!spec.mail_events.is_empty()).then_some(MailEvents(spec.mail_events)),
        spec.mail_user.clone().map(Some).map(MailUser),
        (!spec.work_dir.is_empty()).then(|| WorkDir(Bytes::clone(&spec.work_dir))),
        files.stdin.as_deref().cloned().map(Stdin),
        files.stdout.as_deref().cloned().map(Stdout),
        files.stderr.as_deref().cloned().map(Stderr),
    ];
    let notes = spec
        .notes
        .iter()
        .map(|(key, text)| Note(key.clone(), Some(text.clone())));
    others
        .into_iter()
        .flatten()
        .chain(notes)
        .chain(resources.into_iter().flatten().map(Resources))
        .collect()
}

/// What was asked for, less what the script took out, and then what it put in.
pub(crate) fn amend(
    mut asked: Vec<JobChange>,
    before: &Submission,
    after: &Submission,
) -> Vec<JobChange> {
    let keeps_limit = before.spec.time_limit == after.spec.time_limit;
    let (before, after) = (changes_in(before), changes_in(after));
    asked.retain(|change| match change {
        JobChange::TimeLimitBy(_) | JobChange::EndTime(_) => keeps_limit,
        change => !before.contains(change) || after.contains(change),
    });
    asked.extend(after.into_iter().filter(|change| !before.contains(change)));
    asked
}
