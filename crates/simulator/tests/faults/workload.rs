//! The cluster's configuration, and what its users and its administrator do.

use fastrand::Rng;
use slalom_config::Config;
use slalom_model::{
    Batch, Cause, JobAction, JobFilter, JobKind, LicenseCount, NodeChange, NodeRange, NodeReason, NodeTransition,
    Owner, Resources, RetryKey, StepSpec, Submission, TimeLimit,
};
use slalom_wire::Launch;

use crate::audit::live_jobs;
use crate::commands::{ADMIN, Request};
use crate::world::{SECOND, STORM_ENDS, World};

const CONFIGURATION: &str = "\
ClusterName=faults
SlurmctldHost=head
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdTimeout=60
ReturnToService=1
DependencyParameters=kill_invalid_depend
Licenses=solver:1
NodeName=n[1-3] CPUs=4 RealMemory=1000
PartitionName=main Nodes=ALL Default=YES
";
const VARIATIONS: &[&str] = &[
    "MinJobAge=5\n",
    "Prolog=/hook\n",
    "Epilog=/hook\n",
    "PrologFlags=Alloc\n",
    "PrologSlurmctld=/hook\nEpilogSlurmctld=/hook\n",
];

pub fn configuration(chance: &mut Rng) -> Config {
    let text: String = VARIATIONS.iter().copied().filter(|_| chance.u8(..5) < 2).chain([CONFIGURATION]).collect();
    Config::from_files("/faults".as_ref(), &[("slurm.conf".into(), text.into_bytes())]).unwrap()
}

impl World {
    /// In bursts, so that requests share batches.
    pub fn plan_work(&mut self) {
        for _ in 0..self.chance.u8(2..5) {
            let burst = self.chance.i64(0..STORM_ENDS - 60 * SECOND);
            for _ in 0..self.chance.u8(1..5) {
                self.after(burst..burst + 2 * SECOND, Self::submit);
            }
            for _ in 0..self.chance.u8(0..3) {
                self.after(burst..burst + 60 * SECOND, Self::act);
            }
        }
    }

    /// No job needs all three nodes, since one may be scrapped.
    fn submit(&mut self) {
        let name = format!("job{}", self.commands.len());
        let mut line = format!("sbatch -J {name}");
        let mut submission =
            Submission { retry_key: RetryKey(self.chance.u128(..).to_be_bytes()), ..Default::default() };
        let (spec, mut resources) = (&mut submission.spec, Resources::default());
        (spec.name, spec.kind) = (name, JobKind::Batch(Batch::default()));
        let mut has = |world: &mut Self, option: &str, odds| {
            let is_given = world.one_in(odds);
            line.extend([" ", option].into_iter().filter(|_| is_given));
            is_given
        };
        resources.nodes = has(self, "-N2", 3).then_some(NodeRange { min: 2, max: 2 });
        resources.cpus_per_task = has(self, "-c3", 2).then_some(3);
        if has(self, "-L solver", 6) {
            resources.licenses = LicenseCount::parse_list("solver").unwrap();
        }
        spec.time_limit = has(self, "-t1", 4).then_some(TimeLimit::Minutes(1));
        spec.requeue = has(self, "--no-requeue", 5).then_some(false);
        spec.survives_node_failure = has(self, "--no-kill", 4);
        submission.array = has(self, "-a1-3%2", 4).then(|| "1-3%2".parse().unwrap());
        let is_heterogeneous = submission.array.is_none() && resources.nodes.is_none() && has(self, ": -n1", 6);
        let followers = is_heterogeneous.then(|| submission.clone());
        submission.spec.resources = resources.into();
        if let Some((_, parent)) = self.chance.choice(&self.audit.accepted).copied().filter(|_| self.one_in(3)) {
            let kind = self.chance.choice(["after", "afterok", "afternotok", "afterany", "aftercorr"]).unwrap();
            line += &format!(" -d {kind}:{parent}");
            submission.dependency = format!("{kind}:{parent}").parse().unwrap();
        }
        self.run_command(line, Request::Submit([submission].into_iter().chain(followers).collect()));
    }

    fn act(&mut self) {
        let Some(&(_, job)) = self.audit.accepted.iter().rev().nth(self.chance.usize(..3)) else { return };
        let actions = [JobAction::Cancel, JobAction::Requeue { hold: false }, JobAction::Hold { as_user: true }];
        let action = self.chance.choice(actions).unwrap();
        self.run_command(format!("{action:?} {job}"), Request::Act(job.into(), action));
    }

    pub fn plan_steps(&mut self, node: usize, launch: &Launch) {
        let script = launch.step.key;
        for _ in 0..self.chance.u8(0..3) {
            self.after(0..2 * SECOND, move |world| {
                let name = format!("step{}", world.commands.len());
                let line = format!("srun -J {name} --jobid {}", script.attempt.job);
                let retry_key = RetryKey(world.chance.u128(..).to_be_bytes());
                let spec = Box::new(StepSpec { name, ..StepSpec::default() });
                world.run_command(line, Request::Step { node, script, spec, retry_key });
            });
        }
    }

    /// Only what needs a person by design: releasing held jobs, and resuming nodes that a hook or a person took out.
    pub fn administer(&mut self) {
        self.tell(self.leader, |engine| {
            for job in live_jobs(engine.scheduler.view()).iter().filter(|job| job.hold.is_some()) {
                engine.scheduler.act(&ADMIN, &[], &JobFilter::of(job.id), &JobAction::Release);
            }
            let needs_a_person = |why: &NodeReason| matches!(why.cause, Cause::Hook | Cause::Administrator);
            let nodes = engine.scheduler.view().nodes();
            let drained = nodes.filter(|node| node.service.reason.as_ref().is_some_and(needs_a_person));
            let names = Vec::from_iter(drained.map(|node| node.spec.name.clone()));
            let resume = NodeChange { state: Some(NodeTransition::Resume), ..NodeChange::default() };
            let _ = engine.scheduler.change_nodes(&Owner::default(), &names, &resume);
        });
    }
}
