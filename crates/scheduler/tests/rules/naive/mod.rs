//! The real scheduler against a naive one (`scheduler.rs`), in seeded random runs.
//!
//! After every event the two must agree on each job: whether it runs, where and with what limit, or
//! why it waits. After a forecast they must agree on the planned starts too.
//!
//! `SLALOM_CASES=20000` makes a longer run.

mod events;
mod scheduler;

use proptest::prelude::*;
use slalom_config::{Enforcement, PreemptBasis, Strategy as Policy};
use slalom_model::accounting::{Limit, NO_RESOURCE, Setting};
use slalom_model::{
    Hold, JobAction, JobId, JobState, Oversubscribe, Partition, PendingReason, PreemptMode, Switch,
    Timestamp,
};
use slalom_scheduler::{Caller, Setup};

use self::events::{Event, event};
use self::scheduler::{
    JOBS_PER_SHARED_CPU, LEAVES, MINUTE, NODES, Naive, Nodes, Reason, Request, Reservation, State,
};
use crate::accounts::{account, lab};
use crate::bench::*;
use crate::random_runs::cases;

/// More lines than a pass goes through for a submission.
const FILLER_LINES: u32 = 205;

#[derive(Clone, Copy, Debug)]
struct Site {
    policy: Policy,
    planned_jobs: u32,
    max_jobs_per_user: Option<u64>,
}

fn site() -> impl Strategy<Value = Site> {
    let policy = prop::sample::select(&[Policy::Fcfs, Policy::Easy, Policy::Slurm][..]);
    let planned_jobs = prop::sample::select(&[3, 500][..]);
    let max_jobs = prop::option::weighted(0.3, 2..5_u64);
    (policy, planned_jobs, max_jobs).prop_map(|(policy, planned_jobs, max_jobs_per_user)| Site {
        policy,
        planned_jobs,
        max_jobs_per_user,
    })
}

fn node_names(nodes: &[usize]) -> Vec<String> {
    nodes.iter().map(|node| format!("n{}", node + 1)).collect()
}

/// The naive scheduler's cluster, and one more node in a partition `aside`.
fn setup(site: Site) -> Setup {
    let mut setup = cluster(NODES as u32 + 1);
    let all = node_names(&Vec::from_iter(0..NODES));
    let partition = |name: &str| Partition {
        nodes: all.clone(),
        ..Partition::named(name)
    };
    setup.partitions = vec![
        partition("main"),
        Partition {
            oversubscribe: Oversubscribe::Force(JOBS_PER_SHARED_CPU as u16),
            ..partition("shared")
        },
        Partition {
            preempt_mode: Some(PreemptMode::Cancel),
            ..partition("low")
        },
        Partition {
            priority_tier: 9,
            ..partition("urgent")
        },
        Partition {
            nodes: node_names(&[NODES]),
            ..partition("aside")
        },
    ];
    let switch = |name: &str, level, nodes| Switch {
        name: name.into(),
        level,
        nodes,
        ..Switch::default()
    };
    let policy = &mut setup.policy;
    policy.switches = vec![
        switch("a", 0, node_names(&LEAVES[0])),
        switch("b", 0, node_names(&LEAVES[1])),
        switch("top", 1, all.clone()),
    ];
    policy.strategy = site.policy;
    policy.planned_jobs = site.planned_jobs;
    policy.preemption.basis = Some(PreemptBasis::PartitionTier);
    policy.min_job_age_seconds = 0;
    if site.max_jobs_per_user.is_some() {
        policy.enforce = Enforcement {
            associations: true,
            limits: true,
            qos: true,
            safe: false,
            wckeys: false,
        };
    }
    setup
}

fn options(request: &Request) -> String {
    let partition = format!("{:?}", request.partition).to_lowercase();
    let mut words = vec![
        format!(
            "partition={partition} cpus={} mem={}",
            request.cpus, request.memory
        ),
        format!("time={} nice={}", request.minutes, request.nice),
        match &request.nodes {
            Nodes::Named(nodes) => {
                format!("nodes={} on={}", nodes.len(), node_names(nodes).join(","))
            }
            Nodes::Any(count) => format!("nodes={count}"),
        },
    ];
    if request.licenses > 0 {
        words.push(format!("licenses=solver:{}", request.licenses));
    }
    if request.switch_wait_minutes > 0 {
        words.push(format!("switches=1@{}", request.switch_wait_minutes));
    }
    words.extend(
        request
            .least_minutes
            .map(|minutes| format!("time-min={minutes}")),
    );
    words.extend(
        request
            .reservation
            .map(|position| format!("reservation=r{position}")),
    );
    words.join(" ")
}

/// It also brings about a pass.
fn set_job_limit(real: &mut Bench, site: Site) {
    let limit = vec![(NO_RESOURCE.into(), site.max_jobs_per_user)];
    real.set(account("lab"), [Setting::Limit(Limit::MaxJobs, limit)]);
}

/// Both schedulers, with the same jobs.
struct Pair {
    site: Site,
    real: Bench,
    naive: Naive,
    /// The real id of each of the naive scheduler's jobs.
    ids: Vec<JobId>,
    /// The time then, and how many launches the real one had made.
    last_compared: (Timestamp, usize),
}

impl Pair {
    fn new(site: Site) -> Self {
        let mut real = lab(setup(site));
        set_job_limit(&mut real, site);
        let max_jobs = site
            .max_jobs_per_user
            .map_or(usize::MAX, |jobs| jobs as usize);
        let naive = Naive::new(
            real.now.0,
            site.policy,
            site.planned_jobs as usize,
            max_jobs,
        );
        Self {
            site,
            real,
            naive,
            ids: Vec::new(),
            last_compared: (at_minute(0), 0),
        }
    }

    /// Queues many different jobs behind all others, on a node that the naive scheduler does not
    /// have.
    fn fill_queue(&mut self) {
        let submitter = submitter(&ADMIN);
        for number in 0..=FILLER_LINES {
            let mut filler = job(&format!(
                "partition=aside exclusive nice=1000 mem={}",
                number + 1
            ));
            filler.retry_key = self.real.fresh_key();
            self.real.scheduler.submit(&submitter, filler).unwrap();
        }
        self.real.conclude();
    }

    fn play(&mut self, event: Event) {
        match event {
            Event::Submit(request) => self.submit(request),
            Event::SubmitAgain(earlier, uid) if !self.ids.is_empty() => {
                let request = earlier.get(&self.naive.jobs).request.clone();
                self.submit(Request { uid, ..request });
            }
            Event::SubmitAgain(..) => {}
            Event::Exit(which) => self.exit(which),
            Event::Cancel(which) if !self.ids.is_empty() => {
                let id = which.index(self.ids.len());
                // It may have ended already.
                let _ = self.real.act(&ADMIN, self.ids[id], JobAction::Cancel);
                self.naive.cancel(id);
            }
            Event::Cancel(_) => {}
            Event::Reserve(reservation) => self.reserve(reservation),
            Event::Wait(minutes) => return self.wait(minutes),
        }
        self.settle();
    }

    /// Lets both do all that they can, and compares them.
    ///
    /// Time passing, or the start of a job behind it, may leave a waiting job at its limit or
    /// without licenses. The real scheduler sees that only in its next pass, so here it is given
    /// one.
    fn settle(&mut self) {
        self.naive.settle();
        let is_held_back = |job: &scheduler::Job| {
            matches!(
                job.state,
                State::Waiting(Reason::JobLimit | Reason::Licenses)
            )
        };
        while self.last_compared != (self.real.now, self.real.launches.len()) {
            self.last_compared = (self.real.now, self.real.launches.len());
            if self.naive.jobs.iter().any(is_held_back) {
                set_job_limit(&mut self.real, self.site);
            }
        }
        self.compare_jobs();
    }

    fn submit(&mut self, mut request: Request) {
        if self.naive.strategy != Policy::Fcfs
            && let Nodes::Any(count) = request.nodes
        {
            request.nodes = Nodes::Named((0..count).collect());
        }
        if let Some(position) = request.reservation.take()
            && let Some(reservation) = self.naive.reservations.get(position)
            && reservation.end > self.naive.now
        {
            request.reservation = Some(position);
            request.nodes = Nodes::Named(reservation.nodes.clone());
            request.switch_wait_minutes = 0;
        }
        // The real scheduler preempts for all the jobs of a line at once, ahead of their turn.
        if request.partition == scheduler::Partition::Urgent {
            request.memory = 100 + self.ids.len() as u32;
        }
        let caller = Caller {
            uid: request.uid,
            ..ANN
        };
        self.ids.push(
            self.real
                .try_submit_as(&caller, &options(&request))
                .unwrap(),
        );
        self.naive.submit(request);
    }

    fn exit(&mut self, which: prop::sample::Index) {
        let mut running: Vec<usize> = (0..self.ids.len()).collect();
        running.retain(|id| matches!(self.naive.jobs[*id].state, State::Running { .. }));
        if !running.is_empty() {
            let id = *which.get(&running);
            self.real.exit(self.ids[id], 0);
            self.naive.jobs[id].state = State::Ended;
        }
    }

    /// Its times count from now. One that overlaps another is refused.
    fn reserve(&mut self, mut reservation: Reservation) {
        let words = format!(
            "start={} minutes={} nodes={} users=user1,user2 IGNORE_JOBS {}",
            (self.naive.now + reservation.start - at_minute(0).0) / MINUTE,
            (reservation.end - reservation.start) / MINUTE,
            node_names(&reservation.nodes).join(","),
            if reservation.is_magnetic {
                "MAGNETIC"
            } else {
                ""
            },
        );
        let name = format!("r{}", self.naive.reservations.len());
        if self.real.reserve(&name, &words).is_ok() {
            reservation.start += self.naive.now;
            reservation.end += self.naive.now;
            self.naive.reservations.push(reservation);
        }
    }

    fn wait(&mut self, minutes: i64) {
        let batches_before = self.real.batches;
        self.real.wait_minutes(minutes);
        self.naive.advance(self.real.now.0);
        self.settle();
        // A second batch at the same moment comes too soon for another forecast.
        if self.real.batches == batches_before + 1 {
            self.compare_planned_starts();
        }
    }

    fn real_state(&self, id: JobId) -> State {
        let job = self.real.job(id);
        match &job.state {
            JobState::Pending { reason, .. } => State::Waiting(match reason {
                PendingReason::Resources => Reason::Resources,
                PendingReason::Priority => Reason::Priority,
                PendingReason::Licenses => Reason::Licenses,
                PendingReason::Limit(_) => Reason::JobLimit,
                PendingReason::NodesReserved { .. } => Reason::NodesReserved,
                PendingReason::Reservation => Reason::ReservationNotBegun,
                PendingReason::Held(Hold::ReservationEnded) => Reason::ReservationEnded,
                other => panic!("job {id} waits for {other}"),
            }),
            JobState::Running { run } => State::Running {
                nodes: run
                    .allocation
                    .nodes
                    .iter()
                    .map(|share| share.node[1..].parse::<usize>().unwrap() - 1)
                    .collect(),
                minutes: job.time_limit.minutes().unwrap().into(),
            },
            JobState::Completing { .. } | JobState::Ended { .. } => State::Ended,
        }
    }

    fn compare_jobs(&self) {
        for (job, id) in self.naive.jobs.iter().zip(&self.ids) {
            assert_eq!(
                self.real_state(*id),
                job.state,
                "job {id}: {}",
                self.listing()
            );
        }
    }

    fn compare_planned_starts(&self) {
        for (job, id) in self.naive.jobs.iter().zip(&self.ids) {
            let is_queued = matches!(
                job.state,
                State::Waiting(Reason::Resources | Reason::Priority | Reason::NodesReserved)
            );
            if is_queued && matches!(job.request.nodes, Nodes::Named(_)) {
                let real = self.real.job(id);
                let real = real.planned_start().map(|start| start.at.map(|at| at.0));
                let naive = self.naive.planned_start(job.id);
                assert_eq!(real, naive, "the plan of job {id}: {}", self.listing());
            }
        }
    }

    /// For a failure's message.
    fn listing(&self) -> String {
        let mut listing = format!("at {}, with {:?}", self.naive.now, self.naive.reservations);
        for (job, id) in self.naive.jobs.iter().zip(&self.ids) {
            let request = options(&job.request);
            let real = self.real_state(*id);
            listing += &format!("\n{id}: {request}: real {real:?}, naive {:?}", job.state);
        }
        listing
    }
}

proptest! {
    #![proptest_config(crate::seeded(cases() / 2))]

    #[test]
    fn every_decision_is_the_naive_schedulers(
        site in site(),
        events in prop::collection::vec(event(), 1..50),
    ) {
        let mut pair = Pair::new(site);
        for event in events {
            pair.play(event);
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(cases() / 40))]

    /// The jobs that a newcomer ranks ahead of would learn of it only from the next forecast, so
    /// here each ranks behind those before it.
    #[test]
    fn so_it_is_in_a_long_queue_where_a_submission_is_looked_at_alone(
        site in site(),
        events in prop::collection::vec(event(), 1..50),
    ) {
        let mut pair = Pair::new(site);
        pair.fill_queue();
        for mut event in events {
            if let Event::Submit(request) = &mut event {
                request.nice = 0;
                request.reservation = None;
                if request.partition == scheduler::Partition::Urgent {
                    request.partition = scheduler::Partition::Main;
                }
            }
            pair.play(event);
        }
    }
}
