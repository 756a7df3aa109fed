//! The one function that says who may do what.

use slalom_model::accounting::{AdminLevel, Directory, Edit};
use slalom_model::{
    Fault, Hold, Job, JobAction, JobChange, NodeChange, NodeTransition, Refusal, Submission,
};

use crate::accounting::{Private, Rights, may_edit, may_see};

/// Who is asking, as the kernel or a member's agent vouches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    /// Root or SlurmUser, on a controller's host or one of AdminHosts.
    pub is_admin: bool,
    /// `None` for an administrator, and for an ordinary user on a cluster with no accounts and nothing private.
    pub rights: Option<Rights>,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// Listing jobs, nodes and settings, or waiting for a job.
    Look,
    Submit {
        submission: &'a Submission,
        as_another: bool,
    },
    Act(&'a Job, &'a JobAction),
    /// Starting a step in the job, or attending or finishing it.
    UseJob(&'a Job),
    /// Reading what the job's processes have used so far.
    Measure(&'a Job),
    ReadScript(&'a Job),
    ChangeNodes(&'a [String], &'a NodeChange),
    /// Changing partitions or the daemons.
    Administer,
    /// Making, changing or deleting a reservation.
    Reserve,
    /// The directory is as the edits before this one have left it.
    Edit(&'a Directory, &'a Edit),
    See(Private<'a>),
    /// `users_may` if the site allows it, and the controller can run programs as their owners.
    SetTrigger {
        users_may: bool,
    },
    ClearTrigger(&'a slalom_model::Trigger),
    /// Reading or replacing this user's.
    UseCrontab(u32),
    /// Seeing the probes' details or guarded metrics, or resetting statistics. `is_named` by MetricsAuthUsers.
    Monitor {
        is_named: bool,
    },
    /// Getting a token for this user, or acting as them by one.
    StandFor(u32),
    /// `allowed_seconds` is the longest that the site allows its users, and zero if it allows them no token.
    GetToken {
        seconds: u32,
        allowed_seconds: u32,
    },
}

const ADMIN_NOTES: [&str; 2] = ["admin-comment", "system-comment"];

/// Whatever is not allowed here is refused, with the error that Slurm gives for that operation.
pub fn authorize(caller: &Caller, operation: Operation) -> Result<(), Refusal> {
    let admins_only =
        |fault: Fault, what: &str| Err(fault.because(format!("only an administrator may {what}")));
    let owned = |job: &Job, fault: Fault| match job.owner.uid == caller.uid {
        true => Ok(()),
        false if !may_see(caller, Private::Job(job)) => {
            Err(fault.because("the job belongs to another user"))
        }
        false => Err(fault.because(format!("job {} belongs to {}", job.label(), job.owner.user))),
    };
    let within_an_owners_rights = |job: &Job, changes: &[JobChange]| {
        let reserved = changes
            .iter()
            .find_map(|change| reserved_change(job, change));
        reserved.map_or(Ok(()), |what| admins_only(Fault::ACCESS_DENIED, what))
    };
    match operation {
        _ if caller.is_admin => Ok(()),
        Operation::Look => Ok(()),
        Operation::See(thing) => may_see(caller, thing)
            .then_some(())
            .ok_or_else(|| Fault::ACCESS_DENIED.because("PrivateData hides it")),
        Operation::Edit(directory, edit) => {
            may_edit(caller, directory, edit).map_err(|why| Fault::ACCESS_DENIED.because(why))
        }
        Operation::Administer | Operation::ChangeNodes(..)
            if caller.level() == AdminLevel::Administrator =>
        {
            Ok(())
        }
        Operation::ChangeNodes(nodes, change) if !caller.own_nodes().is_empty() => {
            check_own_node_change(caller, nodes, change)
        }
        Operation::Reserve if caller.is_operator() => Ok(()),
        Operation::Administer | Operation::ChangeNodes(..) | Operation::Reserve => admins_only(
            Fault::INVALID_USER,
            "do this: root or SlurmUser, on the controller's host or one of AdminHosts",
        ),
        Operation::Submit {
            as_another: true, ..
        } => admins_only(Fault::INVALID_USER, "use --uid or --gid"),
        Operation::Submit {
            submission: Submission { spec, .. },
            ..
        } => {
            if spec.is_unallocated {
                admins_only(Fault::ACCESS_DENIED, "use --no-allocate")
            } else if caller.is_operator() {
                Ok(())
            } else if spec.nice < 0 {
                admins_only(Fault::INVALID_NICE, "give a negative --nice")
            } else if spec.priority.is_some()
                || ADMIN_NOTES.iter().any(|note| spec.note(note).is_some())
            {
                admins_only(
                    Fault::ACCESS_DENIED,
                    "set a priority or an administrator's comment",
                )
            } else {
                Ok(())
            }
        }
        // Root on another host must not get to run programs as root on this one.
        Operation::SetTrigger { users_may: true } if caller.uid != 0 => Ok(()),
        Operation::SetTrigger { .. } => admins_only(
            Fault::ACCESS_DENIED,
            "set triggers, unless slurmctld runs as root with SlurmctldParameters=allow_user_triggers",
        ),
        Operation::ClearTrigger(trigger) if trigger.owner.uid == caller.uid && caller.uid != 0 => {
            Ok(())
        }
        Operation::ClearTrigger(_) => {
            admins_only(Fault::ACCESS_DENIED, "clear another user's trigger")
        }
        Operation::StandFor(uid) if uid == caller.uid => Ok(()),
        Operation::StandFor(_) => admins_only(Fault::ACCESS_DENIED, "stand for another user"),
        Operation::GetToken {
            allowed_seconds: 0, ..
        } => admins_only(
            Fault::ACCESS_DENIED,
            "get a token, because of disable_token_creation",
        ),
        Operation::GetToken {
            seconds,
            allowed_seconds,
        } if seconds <= allowed_seconds => Ok(()),
        Operation::GetToken {
            allowed_seconds, ..
        } => admins_only(
            Fault::ACCESS_DENIED,
            &format!(
                "get a token that lasts over {allowed_seconds} seconds, which is max_token_lifespan"
            ),
        ),
        Operation::Monitor { is_named } if is_named || caller.is_operator() => Ok(()),
        Operation::Monitor { .. } => {
            admins_only(Fault::ACCESS_DENIED, "monitor the daemons in this way")
        }
        Operation::UseCrontab(uid) if uid == caller.uid => Ok(()),
        Operation::UseCrontab(_) => {
            admins_only(Fault::ACCESS_DENIED, "see or change another user's crontab")
        }
        Operation::Measure(job) if caller.hosts(job) => Ok(()),
        Operation::UseJob(job) | Operation::Measure(job) => owned(job, Fault::ACCESS_DENIED),
        Operation::ReadScript(_) if caller.is_operator() => Ok(()),
        Operation::ReadScript(job) => owned(job, Fault::INVALID_USER),
        // The job would write there with its owner's rights.
        Operation::Act(job, JobAction::Update(changes))
            if job.owner.uid != caller.uid && changes.iter().any(names_a_path) =>
        {
            owned(job, Fault::INVALID_USER)
        }
        Operation::Act(..) if caller.is_operator() => Ok(()),
        Operation::Act(job, action) if caller.oversees(job) => match action {
            JobAction::Update(changes)
                if caller.coordinates(job) || changes.iter().all(concerns_only_this_run) =>
            {
                within_an_owners_rights(job, changes)
            }
            JobAction::Update(changes) => {
                owned(job, Fault::INVALID_USER).and(within_an_owners_rights(job, changes))
            }
            JobAction::Release if job.hold == Some(Hold::Admin) => {
                admins_only(Fault::ACCESS_DENIED, "lift an administrator's hold")
            }
            _ => Ok(()),
        },
        Operation::Act(job, action) => match action {
            JobAction::Cancel
            | JobAction::Signal { .. }
            | JobAction::Requeue { .. }
            | JobAction::Notify(_)
            | JobAction::Top => owned(job, Fault::ACCESS_DENIED),
            JobAction::Suspend | JobAction::Resume => {
                admins_only(Fault::ACCESS_DENIED, "suspend or resume a job")
            }
            JobAction::Hold { .. } => owned(job, Fault::INVALID_USER),
            JobAction::Release => match owned(job, Fault::INVALID_USER) {
                Ok(()) if job.hold == Some(Hold::Admin) => {
                    admins_only(Fault::ACCESS_DENIED, "lift an administrator's hold")
                }
                decision => decision,
            },
            JobAction::Update(changes) => {
                owned(job, Fault::INVALID_USER).and(within_an_owners_rights(job, changes))
            }
        },
    }
}

/// Root on a node may take it out of service, put it back, annotate it and reboot it, as health checks do. What
/// draws jobs to a node, its features and weight, stays with the administrators.
fn check_own_node_change(
    caller: &Caller,
    nodes: &[String],
    change: &NodeChange,
) -> Result<(), Refusal> {
    let own_nodes = caller.own_nodes();
    if let Some(other) = nodes.iter().find(|node| !own_nodes.contains(node)) {
        let own_nodes = own_nodes.join(",");
        return Err(Fault::INVALID_USER.because(format!(
            "root on this host may change {own_nodes}, but not {other}"
        )));
    }
    let NodeChange {
        state,
        features,
        weight,
        reason: _,
        comment: _,
        extra: _,
    } = change;
    if features.is_some() || weight.is_some() || *state == Some(NodeTransition::Future) {
        return Err(Fault::INVALID_USER
            .because("only an administrator may set a node's features, weight or FUTURE"));
    }
    Ok(())
}

/// The changes that root on one of a job's nodes may make. Others would reach its array or its later runs.
fn concerns_only_this_run(change: &JobChange) -> bool {
    use JobChange::{Comment, EndTime, Note, Requeue, TimeLimit, TimeLimitBy};
    matches!(
        change,
        Comment(_) | Note(..) | Requeue(_) | TimeLimit(_) | TimeLimitBy(_) | EndTime(_)
    )
}

fn names_a_path(change: &JobChange) -> bool {
    match change {
        JobChange::WorkDir(_)
        | JobChange::Stdin(_)
        | JobChange::Stdout(_)
        | JobChange::Stderr(_) => true,
        // It stands for the `%x` in the names of the job's files.
        JobChange::Name(name) => name.contains('/') || name.starts_with('.'),
        _ => false,
    }
}

/// What the change would do, if that is more than an owner may.
fn reserved_change(job: &Job, change: &JobChange) -> Option<&'static str> {
    let end = job
        .run()
        .and_then(|run| run.limit_reached_at(job.time_limit));
    let extends = match change {
        JobChange::TimeLimit(limit) => *limit > job.time_limit,
        JobChange::TimeLimitBy(minutes) => *minutes > 0,
        JobChange::EndTime(at) => end.is_some_and(|end| *at > end),
        JobChange::Nice(nice) if *nice < 0 => return Some("give a negative nice value"),
        JobChange::Priority(priority) if *priority > job.priority() => {
            return Some("raise a priority");
        }
        JobChange::Note(key, _) if ADMIN_NOTES.contains(&key.as_str()) => {
            return Some("set that comment");
        }
        _ => false,
    };
    (extends && !job.is_pending()).then_some("extend the time limit of a job that has started")
}
