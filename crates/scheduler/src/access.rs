//! Who may do what. Every request is decided by [`authorize`], which denies all that it does not
//! allow by name.

use slalom_model::accounting::{AdminLevel, Amendment, Directory, Edit};
use slalom_model::{
    Fault, Hold, Job, JobAction, JobChange, JobRequest, KeptOption, NodeChange, NodeTransition,
    Refusal, Reservation, ReservationFlag, Submission,
};

use crate::Submitter;
use crate::accounting::{Private, Rights, may_edit, may_see, may_use_reservation};

/// Who is asking, as the kernel or a member's agent vouches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    /// Root or SlurmUser, on a controller's host or one of AdminHosts.
    pub is_admin: bool,
    /// `None` for an administrator, and for an ordinary user on a cluster with no accounts and
    /// nothing private.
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
    /// `sacctmgr modify job`.
    Amend(&'a Job, &'a [Amendment]),
    ChangeNodes(&'a [String], &'a NodeChange),
    /// Changing partitions or the daemons.
    Administer,
    /// Making, changing or deleting a reservation.
    Reserve,
    /// Deleting a reservation, or skipping one of its periods. `users_may` by user_resv_delete.
    GiveUpReservation {
        reservation: &'a Reservation,
        person: &'a Submitter,
        directory: &'a Directory,
        users_may: bool,
    },
    /// The directory is as the edits before this one have left it.
    Edit(&'a Directory, &'a Edit),
    See(Private<'a>),
    /// `users_may` if the site allows it, and the controller can run programs as their owners.
    SetTrigger {
        users_may: bool,
    },
    /// `scontrol top`, on top of the right to each job. `users_may` by enable_user_top.
    Reorder {
        users_may: bool,
    },
    ClearTrigger(&'a slalom_model::Trigger),
    /// Reading or replacing this user's.
    UseCrontab(u32),
    /// Seeing the probes' details or guarded metrics, or resetting statistics. `is_named` by
    /// MetricsAuthUsers.
    Monitor {
        is_named: bool,
    },
    /// Getting a token for this user, or acting as them by one.
    StandFor(u32),
    /// `allowed_seconds` is the longest that the site allows its users, and zero if it allows them
    /// no token.
    GetToken {
        seconds: u32,
        allowed_seconds: u32,
    },
}

/// Whatever is not allowed here is refused, with the error that Slurm gives for that operation.
pub fn authorize(caller: &Caller, operation: Operation) -> Result<(), Refusal> {
    if caller.is_admin {
        return Ok(());
    }
    let is_administrator = caller.level() == AdminLevel::Administrator;
    match operation {
        Operation::Look => Ok(()),
        Operation::See(thing) if may_see(caller, thing) => Ok(()),
        Operation::See(_) => Err(Fault::ACCESS_DENIED.because("PrivateData hides it")),

        // Jobs.
        Operation::Submit {
            as_another: true, ..
        } => admins_only(Fault::INVALID_USER, "use --uid or --gid"),
        Operation::Submit { submission, .. } => check_submission(caller, &submission.request),
        Operation::Act(job, action) => check_action(caller, job, action),
        Operation::Reorder { users_may } if users_may || caller.is_operator() => Ok(()),
        Operation::Reorder { .. } => admins_only(
            Fault::ACCESS_DENIED,
            "use top, unless SchedulerParameters has enable_user_top; raise the Nice of your \
            other jobs instead",
        ),
        Operation::Measure(job) if caller.hosts(job) => Ok(()),
        Operation::UseJob(job) | Operation::Measure(job) => {
            owner_only(caller, job, Fault::ACCESS_DENIED)
        }
        Operation::ReadScript(_) if caller.is_operator() => Ok(()),
        Operation::ReadScript(job) => owner_only(caller, job, Fault::INVALID_USER),
        Operation::Amend(..) if caller.is_operator() => Ok(()),
        Operation::Amend(job, amendments) if amendments.iter().all(Amendment::is_for_owners) => {
            owner_only(caller, job, Fault::ACCESS_DENIED)
        }
        Operation::Amend(..) => admins_only(
            Fault::ACCESS_DENIED,
            "set AdminComment, SystemComment or TRES",
        ),

        // The cluster.
        Operation::Edit(directory, edit) => {
            may_edit(caller, directory, edit).map_err(|why| Fault::ACCESS_DENIED.because(why))
        }
        Operation::Administer | Operation::ChangeNodes(..) if is_administrator => Ok(()),
        Operation::ChangeNodes(nodes, change) if !caller.own_nodes().is_empty() => {
            check_own_node_change(caller, nodes, change)
        }
        Operation::GiveUpReservation {
            reservation,
            person,
            directory,
            users_may,
        } => {
            let is_up_to_users = (users_may || reservation.has(ReservationFlag::UserDelete))
                && !reservation.is_only_for_partitions();
            if is_up_to_users && may_use_reservation(reservation, person, directory) {
                return Ok(());
            }
            authorize(caller, Operation::Reserve)
        }
        Operation::Reserve if caller.is_operator() => Ok(()),
        Operation::Administer | Operation::ChangeNodes(..) | Operation::Reserve => admins_only(
            Fault::INVALID_USER,
            "do this: root or SlurmUser, on the controller's host or one of AdminHosts",
        ),
        Operation::Monitor { is_named } if is_named || caller.is_operator() => Ok(()),
        Operation::Monitor { .. } => {
            admins_only(Fault::ACCESS_DENIED, "monitor the daemons in this way")
        }

        // Triggers and crontabs. Root on another host must not get to run programs as root here.
        Operation::SetTrigger { users_may: true } if caller.uid != 0 => Ok(()),
        Operation::SetTrigger { .. } => admins_only(
            Fault::ACCESS_DENIED,
            "set triggers, unless slurmctld runs as root with \
            SlurmctldParameters=allow_user_triggers",
        ),
        Operation::ClearTrigger(trigger) if trigger.owner.uid == caller.uid && caller.uid != 0 => {
            Ok(())
        }
        Operation::ClearTrigger(_) => {
            admins_only(Fault::ACCESS_DENIED, "clear another user's trigger")
        }
        Operation::UseCrontab(uid) if uid == caller.uid => Ok(()),
        Operation::UseCrontab(_) => {
            admins_only(Fault::ACCESS_DENIED, "see or change another user's crontab")
        }

        // Tokens.
        Operation::StandFor(uid) if uid == caller.uid => Ok(()),
        Operation::StandFor(_) => admins_only(Fault::ACCESS_DENIED, "stand for another user"),
        Operation::GetToken {
            seconds,
            allowed_seconds,
        } => check_token_lifespan(seconds, allowed_seconds),
    }
}

fn admins_only(fault: Fault, what: &str) -> Result<(), Refusal> {
    Err(fault.because(format!("only an administrator may {what}")))
}

fn owner_only(caller: &Caller, job: &Job, fault: Fault) -> Result<(), Refusal> {
    if job.owner.uid == caller.uid {
        Ok(())
    } else if may_see(caller, Private::Job(job)) {
        Err(fault.because(format!("job {} belongs to {}", job.label(), job.owner.user)))
    } else {
        Err(fault.because("the job belongs to another user"))
    }
}

fn check_submission(caller: &Caller, request: &JobRequest) -> Result<(), Refusal> {
    if request.is_unallocated {
        return admins_only(Fault::ACCESS_DENIED, "use --no-allocate");
    }
    if caller.is_operator() {
        return Ok(());
    }
    if request.nice < 0 {
        return admins_only(Fault::INVALID_NICE, "give a negative --nice");
    }
    let has_admin_comment = KeptOption::FOR_ADMINISTRATORS
        .into_iter()
        .any(|option| request.kept(option).is_some());
    if request.priority.is_some() || request.site_factor != 0 || has_admin_comment {
        let what = "set a priority, a site factor or an administrator's comment";
        return admins_only(Fault::ACCESS_DENIED, what);
    }
    Ok(())
}

/// An operator may do anything to a job, and so may whoever oversees it: a coordinator of its
/// account, or root on one of its nodes. Its owner may do all but suspend and resume it.
fn check_action(caller: &Caller, job: &Job, action: &JobAction) -> Result<(), Refusal> {
    match action {
        JobAction::Update(changes) => check_update(caller, job, changes),
        _ if caller.is_operator() => Ok(()),
        JobAction::Release => {
            if !caller.oversees(job) {
                owner_only(caller, job, Fault::INVALID_USER)?;
            }
            if job.hold == Some(Hold::Admin) {
                return admins_only(Fault::ACCESS_DENIED, "lift an administrator's hold");
            }
            Ok(())
        }
        _ if caller.oversees(job) => Ok(()),
        JobAction::Cancel
        | JobAction::Signal { .. }
        | JobAction::Requeue { .. }
        | JobAction::Top => owner_only(caller, job, Fault::ACCESS_DENIED),
        JobAction::Hold { .. } | JobAction::Notify(_) | JobAction::LimitSteps(_) => {
            owner_only(caller, job, Fault::INVALID_USER)
        }
        JobAction::Suspend | JobAction::Resume => {
            admins_only(Fault::ACCESS_DENIED, "suspend or resume a job")
        }
    }
}

fn check_update(caller: &Caller, job: &Job, changes: &[JobChange]) -> Result<(), Refusal> {
    // The job would write there with its owner's rights, so not even an operator may choose a path.
    if changes.iter().any(names_a_path) {
        owner_only(caller, job, Fault::INVALID_USER)?;
    }
    if caller.is_operator() {
        return Ok(());
    }
    let may_change_for_owner = caller.oversees(job)
        && (caller.coordinates(job) || changes.iter().all(concerns_only_this_run));
    // A coordinator must not move a job's cost to an account that is another's to manage.
    let leaves_their_accounts = |change: &JobChange| match change {
        JobChange::Account(Some(name)) => !caller.coordinates_account(&name.to_lowercase()),
        JobChange::Account(None) => true,
        _ => false,
    };
    if !may_change_for_owner || changes.iter().any(leaves_their_accounts) {
        owner_only(caller, job, Fault::INVALID_USER)?;
    }
    for change in changes {
        if let Some(what) = beyond_an_owners_rights(job, change) {
            return admins_only(Fault::ACCESS_DENIED, what);
        }
    }
    Ok(())
}

fn check_token_lifespan(seconds: u32, allowed_seconds: u32) -> Result<(), Refusal> {
    if allowed_seconds == 0 {
        let what = "get a token, because of disable_token_creation";
        return admins_only(Fault::ACCESS_DENIED, what);
    }
    if seconds > allowed_seconds {
        let what = format!(
            "get a token that lasts over {allowed_seconds} seconds, which is max_token_lifespan"
        );
        return admins_only(Fault::ACCESS_DENIED, &what);
    }
    Ok(())
}

/// Root on a node may take it out of service, put it back, annotate it and reboot it, as health
/// checks do. What draws jobs to a node, its features and weight, stays with the administrators.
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
        resume_after: _,
        ends_jobs: _,
        active_features,
        gres,
    } = change;
    let sets_features = features.is_some() || active_features.is_some();
    if sets_features || gres.is_some() || weight.is_some() || *state == Some(NodeTransition::Future)
    {
        return Err(Fault::INVALID_USER
            .because("only an administrator may set a node's features, GRES, weight or FUTURE"));
    }
    Ok(())
}

/// The changes that root on one of a job's nodes may make. Others would reach its array or its
/// later runs.
fn concerns_only_this_run(change: &JobChange) -> bool {
    use JobChange::{Comment, EndTime, Kept, Requeue, TimeLimit, TimeLimitBy};
    matches!(
        change,
        Comment(_) | Kept(..) | Requeue(_) | TimeLimit(_) | TimeLimitBy(_) | EndTime(_)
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
fn beyond_an_owners_rights(job: &Job, change: &JobChange) -> Option<&'static str> {
    let end = job
        .run()
        .and_then(|run| run.limit_reached_at(job.time_limit));
    // Setting the same limit again would undo an EndTime within its last minute.
    let ends_early = job.run().is_some_and(|run| run.seconds_short_of_limit > 0);
    let extends = match change {
        JobChange::TimeLimit(limit) if ends_early => *limit >= job.time_limit,
        JobChange::TimeLimit(limit) => *limit > job.time_limit,
        JobChange::TimeLimitBy(minutes) => *minutes > 0 || (ends_early && *minutes == 0),
        JobChange::EndTime(at) => end.is_some_and(|end| *at > end),
        JobChange::Nice(nice) if *nice < 0 => return Some("give a negative nice value"),
        JobChange::SiteFactor(_) => return Some("set a site factor"),
        JobChange::Priority(priority) if *priority > job.priority() => {
            return Some("raise a priority");
        }
        JobChange::Kept(key, _)
            if KeptOption::FOR_ADMINISTRATORS
                .iter()
                .any(|option| option.name() == key) =>
        {
            return Some("set that comment");
        }
        _ => false,
    };
    (extends && !job.is_pending()).then_some("extend the time limit of a job that has started")
}
