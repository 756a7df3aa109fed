//! What the cluster's users do.

use slalom_model::{
    Batch, JobAction, JobChange, JobKind, JobRef, LicenseCount, NodeRange, ResourceChange,
    Resources, RetryKey, Sharing, StepSpec, Submission, TaskSet, TimeLimit,
};
use slalom_protocol::Launch;

use crate::administrator::RESERVATION;
use crate::commands::Request;
use crate::world::{SECOND, STORM_ENDS, World};

impl World {
    /// In bursts, so that requests share batches.
    pub fn plan_work(&mut self) {
        for _ in 0..self.chance.u8(2..5) {
            let burst = self.chance.i64(0..STORM_ENDS - 60 * SECOND);
            for _ in 0..self.chance.u8(1..8) {
                self.after(burst..burst + 2 * SECOND, Self::submit);
            }
            for _ in 0..self.chance.u8(0..6) {
                self.after(burst..burst + 60 * SECOND, Self::act);
            }
            for _ in 0..self.chance.u8(0..3) {
                self.after(
                    burst - 20 * SECOND..burst + 20 * SECOND,
                    Self::change_policy,
                );
            }
        }
    }

    /// No job needs all three nodes, since one may be scrapped.
    fn submit(&mut self) {
        let name = format!("job{}", self.commands.len());
        let partitions = &self.slurm_conf.original.partitions;
        let shared = partitions
            .iter()
            .find(|partition| partition.name == "shared")
            .filter(|_| self.chance.bool());
        let partition = shared
            .or(self.chance.choice(partitions))
            .unwrap()
            .name
            .clone();
        let mut line = format!("sbatch -J {name} -p {partition}");
        let mut submission = Submission {
            retry_key: RetryKey(self.chance.u128(..).to_be_bytes()),
            ..Default::default()
        };
        let (spec, mut resources) = (&mut submission.spec, Resources::default());
        (spec.name, spec.kind) = (name, JobKind::Batch(Batch::default()));
        spec.partitions = vec![partition];
        let mut has = |world: &mut Self, option: &str, odds| {
            let is_given = world.one_in(odds);
            line.extend([" ", option].into_iter().filter(|_| is_given));
            is_given
        };
        resources.nodes = has(self, "-N2", 3).then_some(NodeRange { min: 2, max: 2 });
        resources.cpus_per_task = has(self, "-c3", 2).then_some(3);
        if has(self, "--exclusive", 3) {
            resources.sharing = Sharing::Exclusive;
        }
        if has(self, "-w n2", 6) {
            resources.required_nodes = vec!["n2".to_owned()];
        }
        if has(self, "--reservation", 8) {
            spec.reservation = Some(RESERVATION.to_owned());
        }
        if has(self, "-L solver", 6) {
            resources.licenses = LicenseCount::parse_list("solver").unwrap();
        }
        spec.time_limit = has(self, "-t1", 4).then_some(TimeLimit::Minutes(1));
        spec.requeue = has(self, "--no-requeue", 5).then_some(false);
        spec.survives_node_failure = has(self, "--no-kill", 4);
        submission.array = has(self, "-a1-3%2", 4).then(|| "1-3%2".parse().unwrap());
        let is_heterogeneous =
            submission.array.is_none() && resources.nodes.is_none() && has(self, ": -n1", 6);
        let followers = is_heterogeneous.then(|| submission.clone());
        submission.spec.resources = resources.into();
        if let Some((_, parent)) = self
            .chance
            .choice(&self.audit.accepted)
            .copied()
            .filter(|_| self.one_in(3))
        {
            let kind = self
                .chance
                .choice(["after", "afterok", "afternotok", "afterany", "aftercorr"])
                .unwrap();
            line += &format!(" -d {kind}:{parent}");
            submission.dependency = format!("{kind}:{parent}").parse().unwrap();
        }
        self.run_command(
            line,
            Request::Submit([submission].into_iter().chain(followers).collect()),
        );
    }

    fn act(&mut self) {
        let Some(&(_, job)) = self.audit.accepted.iter().rev().nth(self.chance.usize(..3)) else {
            return;
        };
        let actions = [
            JobAction::Cancel,
            JobAction::Requeue { hold: false },
            JobAction::Hold { as_user: true },
            JobAction::Suspend,
            JobAction::Resume,
        ];
        let changes = [
            JobChange::ArrayThrottle(Some(1)),
            JobChange::ArrayThrottle(Some(3)),
            JobChange::TimeLimit(TimeLimit::Minutes(2)),
            JobChange::Priority(7),
            JobChange::Partitions(vec!["main".to_owned()]),
            JobChange::Dependency(Default::default()),
            JobChange::Resources(ResourceChange::CpusPerTask(2)),
        ];
        let action = if self.one_in(3) {
            JobAction::Update(vec![self.chance.choice(changes).unwrap()])
        } else {
            self.chance.choice(actions).unwrap()
        };
        let mut wanted = JobRef::from(job);
        if self.one_in(5) {
            wanted.tasks = Some(TaskSet::single(self.chance.u32(1..=3)));
        }
        self.run_command(format!("{action:?} {wanted}"), Request::Act(wanted, action));
    }

    pub fn plan_steps(&mut self, node: usize, launch: &Launch) {
        let script = launch.step.key;
        for _ in 0..self.chance.u8(0..3) {
            self.after(0..2 * SECOND, move |world| {
                let name = format!("step{}", world.commands.len());
                let line = format!("srun -J {name} --jobid {}", script.attempt.job);
                let retry_key = RetryKey(world.chance.u128(..).to_be_bytes());
                let spec = Box::new(StepSpec {
                    name,
                    ..StepSpec::default()
                });
                world.run_command(
                    line,
                    Request::Step {
                        node,
                        script,
                        spec,
                        retry_key,
                    },
                );
            });
        }
    }
}
