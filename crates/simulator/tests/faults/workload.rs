//! What the cluster's users do.

use slalom_model::{
    Batch, JobAction, JobChange, JobKind, JobRef, LicenseCount, NodeRange, ResourceChange,
    Resources, RetryKey, Sharing, StepSpec, Submission, TaskSet, TimeLimit,
};
use slalom_protocol::Launch;

use crate::administrator::RESERVATION;
use crate::requests::Request;
use crate::world::{FAULTS_END, SECOND, World};

impl World {
    /// Plans all the work, in bursts, so that requests share batches.
    pub fn plan_work(&mut self) {
        for _ in 0..self.random.u8(2..5) {
            let burst = self.random.i64(0..FAULTS_END - 60 * SECOND);
            for _ in 0..self.random.u8(1..8) {
                self.after(burst..burst + 2 * SECOND, Self::submit);
            }
            for _ in 0..self.random.u8(0..6) {
                self.after(burst..burst + 60 * SECOND, Self::act);
            }
            for _ in 0..self.random.u8(0..3) {
                self.after(
                    burst - 20 * SECOND..burst + 20 * SECOND,
                    Self::change_policy,
                );
            }
        }
    }

    /// No job needs all three nodes, since one may be scrapped.
    fn submit(&mut self) {
        let name = format!("job{}", self.clients.len());
        let partitions = &self.slurm_conf.original.partitions;
        let partition = match partitions
            .iter()
            .find(|partition| partition.name == "shared")
        {
            Some(shared) if self.random.bool() => shared,
            _ => self.random.choice(partitions).unwrap(),
        };
        let partition = partition.name.clone();
        let mut line = format!("sbatch -J {name} -p {partition}");
        let mut submission = Submission {
            retry_key: RetryKey(self.random.u128(..).to_be_bytes()),
            ..Default::default()
        };
        let mut resources = Resources::default();
        let spec = &mut submission.request;
        spec.name = name;
        spec.kind = JobKind::Batch(Batch::default());
        spec.partitions = vec![partition];
        // Gives the job an option, once in `odds` times.
        let mut has = |world: &mut Self, option: &str, odds| {
            let is_given = world.one_in(odds);
            if is_given {
                line += &format!(" {option}");
            }
            is_given
        };
        resources.nodes = has(self, "-N2", 3).then_some(NodeRange { min: 2, max: 2 });
        resources.cpus_per_task = has(self, "-c3", 2).then_some(3);
        if has(self, "--exclusive", 3) {
            resources.sharing = Sharing::Exclusive;
        }
        if has(self, "-w n2", 6) {
            resources.required_nodes = "n2".parse().unwrap();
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
        submission.request.resources = resources.into();
        if let Some(&(_, parent)) = self.random.choice(&self.audit.accepted)
            && self.one_in(3)
        {
            let kind = self
                .random
                .choice(["after", "afterok", "afternotok", "afterany", "aftercorr"])
                .unwrap();
            line += &format!(" -d {kind}:{parent}");
            submission.dependency = format!("{kind}:{parent}").parse().unwrap();
        }
        self.run_client(
            line,
            Request::Submit([submission].into_iter().chain(followers).collect()),
        );
    }

    /// Acts on one of the last three jobs.
    fn act(&mut self) {
        let Some(&(_, job)) = self.audit.accepted.iter().rev().nth(self.random.usize(..3)) else {
            return;
        };
        let actions = [
            JobAction::Cancel,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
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
            JobAction::update([self.random.choice(changes).unwrap()])
        } else {
            self.random.choice(actions).unwrap()
        };
        let mut wanted = JobRef::from(job);
        if self.one_in(5) {
            wanted.tasks = Some(TaskSet::single(self.random.u32(1..=3)));
        }
        self.run_client(format!("{action:?} {wanted}"), Request::Act(wanted, action));
    }

    /// The sruns of a batch script that has just started.
    pub fn plan_steps(&mut self, node: usize, launch: &Launch) {
        let script = launch.step.key;
        for _ in 0..self.random.u8(0..3) {
            self.after(0..2 * SECOND, move |world| {
                let name = format!("step{}", world.clients.len());
                let line = format!("srun -J {name} --jobid {}", script.attempt.job);
                let retry_key = RetryKey(world.random.u128(..).to_be_bytes());
                let spec = Box::new(StepSpec {
                    name,
                    ..StepSpec::default()
                });
                world.run_client(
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
