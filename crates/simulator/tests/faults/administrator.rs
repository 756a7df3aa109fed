//! What the administrator does: changes of policy during the faults, and undoing them afterwards.

use std::sync::Arc;

use slalom_controller::engine::{Command, OldParents};
use slalom_model::accounting::{
    CPU, Edit, Limit, ListChange, NO_RESOURCE, NODE, ROOT, Setting, Subject, Verb,
};
use slalom_model::{
    Cause, JobAction, JobFilter, NodeChange, NodeReason, NodeTransition, Phase, ReservationFlag,
    ReservationSetting, Shared,
};

use crate::audit::live_jobs;
use crate::configuration::EDITS;
use crate::controllers::unread;
use crate::requests::{ADMIN, as_admin};
use crate::world::{SECOND, World};

/// The limits that may be set, each with its resource and a value. The first is set most often: a
/// job's CPUs can be within it as asked for, and over it as allocated.
const LIMITS: &[(Limit, &str, u64)] = &[
    (Limit::MaxTres, CPU, 3),
    (Limit::GrpTres, CPU, 7),
    (Limit::GrpTres, NODE, 2),
    (Limit::MaxJobs, NO_RESOURCE, 2),
    (Limit::MaxSubmit, NO_RESOURCE, 6),
];

/// The one reservation that jobs may ask for.
pub const RESERVATION: &str = "reserved";

/// Sets a limit on the root account, or with `None` lifts it.
fn limit_edit(limit: Limit, resource: &str, value: Option<u64>) -> Edit {
    let settings = vec![Setting::Limit(limit, vec![(resource.to_owned(), value)])];
    Edit {
        verb: Verb::Change,
        subject: Subject::Account(ROOT.to_owned()),
        settings,
    }
}

impl World {
    pub fn queue_for_leader(&mut self, command: Command) {
        self.queue_command(self.leader, command);
    }

    fn edit_accounts(&mut self, edits: Vec<Edit>) {
        self.queue_for_leader(Command::EditAccounts {
            caller: ADMIN,
            edits: edits.into(),
            is_trial: false,
            reply: unread(),
        });
    }

    pub fn change_policy(&mut self) {
        match self.random.u8(..5) {
            0 => self.reconfigure(),
            1 => self.reserve(),
            _ => self.change_limit(),
        }
    }

    /// A controller that starts later reads the edited file too.
    fn reconfigure(&mut self) {
        let edit = *self.random.choice(EDITS).unwrap();
        self.trace(format_args!("slurm.conf is edited: {edit:?}"));
        self.config = self.slurm_conf.edited(edit);
        let config = self.config.clone();
        self.queue_for_leader(Command::Reconfigure {
            config,
            reply: unread(),
        });
    }

    fn reserve(&mut self) {
        let delay = self.random.i64(0..60 * SECOND);
        let start = self.clock(self.controller_skew + delay);
        let mut settings = vec![
            ReservationSetting::Start(start),
            ReservationSetting::Length(ListChange::Set, self.random.i64(1..4) * 60),
            ReservationSetting::NodeCount(self.random.u32(1..3)),
            ReservationSetting::Users(ListChange::Set, vec!["user1".to_owned()]),
        ];
        for flag in [
            ReservationFlag::IgnoreJobs,
            ReservationFlag::Magnetic,
            ReservationFlag::Flexible,
        ] {
            if self.random.bool() {
                settings.push(ReservationSetting::Flag(flag, true));
            }
        }
        self.trace(format_args!("a reservation is asked for: {settings:?}"));
        self.queue_for_leader(Command::CreateReservation {
            name: RESERVATION.to_owned(),
            settings,
            reply: unread(),
        });
    }

    fn change_limit(&mut self) {
        let which = if self.random.bool() {
            0
        } else {
            self.random.usize(..LIMITS.len())
        };
        let (limit, resource, value) = LIMITS[which];
        let value = if self.one_in(5) { None } else { Some(value) };
        self.trace(format_args!("{limit:?} {resource} is set to {value:?}"));
        self.edit_accounts(vec![limit_edit(limit, resource, value)]);
    }

    /// Does only what needs a person by design: releases held jobs, and resumes the jobs and nodes
    /// that a hook or a person stopped.
    pub fn administer(&mut self) {
        let Some(leader) = self.controllers.get(&self.leader) else {
            return;
        };
        let snapshot = leader.engine.scheduler().view().clone();
        for job in live_jobs(&snapshot) {
            if job.hold.is_some() {
                self.act_as_admin(JobFilter::of(job.id), JobAction::Release);
            }
            if job.phase() == Phase::Suspended {
                self.act_as_admin(JobFilter::of(job.id), JobAction::Resume);
            }
        }
        let needs_a_person =
            |why: &NodeReason| matches!(why.cause, Cause::Hook | Cause::Administrator);
        let nodes = snapshot.nodes();
        let stopped = nodes.filter(|node| node.service.reason.as_ref().is_some_and(needs_a_person));
        self.queue_for_leader(Command::ChangeNodes {
            by: Shared::default(),
            nodes: stopped.map(|node| node.spec.name.clone()).collect(),
            change: NodeChange {
                state: Some(NodeTransition::Resume),
                ..NodeChange::default()
            },
            reply: unread(),
        });
    }

    fn act_as_admin(&mut self, filter: JobFilter, action: JobAction) {
        self.queue_for_leader(Command::ActOnJobs {
            action: as_admin(filter, action),
            parents: OldParents::default(),
            reply: unread(),
        });
    }

    /// Lifts the limits, puts slurm.conf back as it was, and begins a reservation that a clock's
    /// jump has put off.
    pub fn undo_policy(&mut self) {
        self.config = self.slurm_conf.original.clone();
        let Some(leader) = self.controllers.get(&self.leader) else {
            return;
        };
        let now = self.controller_clock();
        let reservation = leader.engine.scheduler().view().reservation(RESERVATION);
        let is_put_off = reservation.is_some_and(|reservation| reservation.period.start > now);
        if !Arc::ptr_eq(leader.engine.config(), &self.config) {
            let config = self.config.clone();
            self.queue_for_leader(Command::Reconfigure {
                config,
                reply: unread(),
            });
        }
        if is_put_off {
            self.queue_for_leader(Command::UpdateReservation {
                name: RESERVATION.to_owned(),
                settings: vec![ReservationSetting::Start(now)],
                reply: unread(),
            });
        }
        let lifted = LIMITS
            .iter()
            .map(|(limit, resource, _)| limit_edit(*limit, resource, None));
        self.edit_accounts(lifted.collect());
    }
}
