//! What the administrator does: changes of policy during the faults, and undoing them afterwards.

use std::sync::Arc;

use slalom_controller::Engine;
use slalom_model::accounting::{
    CPU, Edit, Limit, ListChange, NO_RESOURCE, NODE, ROOT, Setting, Subject, Verb,
};
use slalom_model::{
    Cause, JobAction, JobFilter, NodeChange, NodeReason, NodeTransition, Owner, Phase,
    ReservationFlag, ReservationSetting,
};

use crate::audit::live_jobs;
use crate::commands::ADMIN;
use crate::configuration::EDITS;
use crate::world::{SECOND, World};

/// Each with its resource and a value. A job's CPUs can be within the first as asked for, and over it as allocated.
const LIMITS: &[(Limit, &str, u64)] = &[
    (Limit::MaxTres, CPU, 3),
    (Limit::GrpTres, CPU, 7),
    (Limit::GrpTres, NODE, 2),
    (Limit::MaxJobs, NO_RESOURCE, 2),
    (Limit::MaxSubmit, NO_RESOURCE, 6),
];

/// The one reservation that jobs may ask for.
pub const RESERVATION: &str = "reserved";

fn set_limit(engine: &mut Engine, limit: Limit, resource: &str, value: Option<u64>) {
    let settings = vec![Setting::Limit(limit, vec![(resource.to_owned(), value)])];
    let edit = Edit {
        verb: Verb::Change,
        subject: Subject::Account(ROOT.to_owned()),
        settings,
    };
    engine
        .scheduler
        .edit_directory(&ADMIN, &[edit], false)
        .unwrap();
}

impl World {
    pub fn change_policy(&mut self) {
        match self.chance.u8(..5) {
            0 => self.reconfigure(),
            1 => self.reserve(),
            _ => self.change_limit(),
        }
    }

    /// A controller that starts later reads the edited file too.
    fn reconfigure(&mut self) {
        let edit = *self.chance.choice(EDITS).unwrap();
        self.note(format_args!("slurm.conf is edited: {edit:?}"));
        self.config = self.slurm_conf.edited(edit);
        let config = self.config.clone();
        self.tell(self.leader, move |engine| engine.reconfigure(config));
    }

    fn reserve(&mut self) {
        let delay = self.chance.i64(0..60 * SECOND);
        let start = self.clock(self.skew + delay);
        let mut settings = vec![
            ReservationSetting::Start(start),
            ReservationSetting::Length(ListChange::Set, self.chance.i64(1..4) * 60),
            ReservationSetting::NodeCount(self.chance.u32(1..3)),
            ReservationSetting::Users(ListChange::Set, vec!["user1".to_owned()]),
        ];
        for flag in [
            ReservationFlag::IgnoreJobs,
            ReservationFlag::Magnetic,
            ReservationFlag::Flexible,
        ] {
            if self.chance.bool() {
                settings.push(ReservationSetting::Flag(flag, true));
            }
        }
        self.note(format_args!("a reservation is asked for: {settings:?}"));
        self.tell(self.leader, move |engine| {
            drop(engine.scheduler.create_reservation(RESERVATION, &settings))
        });
    }

    fn change_limit(&mut self) {
        let which = if self.chance.bool() {
            0
        } else {
            self.chance.usize(..LIMITS.len())
        };
        let (limit, resource, value) = LIMITS[which];
        let value = if self.one_in(5) { None } else { Some(value) };
        self.note(format_args!("{limit:?} {resource} is set to {value:?}"));
        self.tell(self.leader, move |engine| {
            set_limit(engine, limit, resource, value)
        });
    }

    /// Only what needs a person by design: releasing held jobs, and resuming what a hook or a person stopped.
    pub fn administer(&mut self) {
        self.tell(self.leader, |engine| {
            for job in live_jobs(engine.scheduler.view()) {
                if job.hold.is_some() {
                    engine
                        .scheduler
                        .act(&ADMIN, &[], &JobFilter::of(job.id), &JobAction::Release);
                }
                if job.phase() == Phase::Suspended {
                    engine
                        .scheduler
                        .act(&ADMIN, &[], &JobFilter::of(job.id), &JobAction::Resume);
                }
            }
            let needs_a_person =
                |why: &NodeReason| matches!(why.cause, Cause::Hook | Cause::Administrator);
            let nodes = engine.scheduler.view().nodes();
            let drained =
                nodes.filter(|node| node.service.reason.as_ref().is_some_and(needs_a_person));
            let names = Vec::from_iter(drained.map(|node| node.spec.name.clone()));
            let resume = NodeChange {
                state: Some(NodeTransition::Resume),
                ..NodeChange::default()
            };
            let _ = engine
                .scheduler
                .change_nodes(&Owner::default(), &names, &resume);
        });
    }

    /// Lifts the limits, puts slurm.conf back as it was, and begins a reservation that a clock's jump has put off.
    pub fn undo_policy(&mut self) {
        self.config = self.slurm_conf.original.clone();
        let original = self.config.clone();
        let now = self.clock(self.skew);
        self.tell(self.leader, move |engine| {
            if !Arc::ptr_eq(&engine.config, &original) {
                engine.reconfigure(original);
            }
            if engine
                .scheduler
                .view()
                .reservation(RESERVATION)
                .is_some_and(|coming| coming.period.start > now)
            {
                let _ = engine
                    .scheduler
                    .update_reservation(RESERVATION, &[ReservationSetting::Start(now)]);
            }
            for (limit, resource, _) in LIMITS {
                set_limit(engine, *limit, resource, None);
            }
        });
    }
}
