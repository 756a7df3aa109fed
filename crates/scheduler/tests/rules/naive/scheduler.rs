//! A naive scheduler, with whose decisions the real one's are compared.
//!
//! It shares no code with the real one, and has no lines, caches or shortcuts. For every waiting
//! job it works out every plan afresh, by trying every moment. Start reading at [`Naive::pass`].
//!
//! It leaves out arrays, heterogeneous jobs, GPUs, suspension and the `adaptive` policy. Under
//! backfill its jobs name their nodes, since several plans can be equally early and any will do.
//! Where the planner chooses, `backfill.rs` tests instead that no planned start is delayed.
//!
//! The cluster is four nodes, two under each leaf switch. Times are in milliseconds.

use std::collections::BTreeMap;

use slalom_config::Strategy;

pub const NODES: usize = 4;
pub const CPUS: u32 = 8;
pub const MEMORY: u32 = 16_000;
pub const LICENSES: u32 = 2;
pub const JOBS_PER_SHARED_CPU: usize = 2;
pub const LEAVES: [[usize; 2]; 2] = [[0, 1], [2, 3]];
pub const MINUTE: i64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partition {
    Main,
    /// Its jobs take whole nodes, and may share them with each other.
    Shared,
    /// Its jobs are cancelled for urgent ones.
    Low,
    /// Its jobs take whole nodes, and go before the others.
    Urgent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Nodes {
    Named(Vec<usize>),
    /// Only without backfill. With it, the choice among equally early plans is left open.
    Any(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub uid: u32,
    pub partition: Partition,
    pub nodes: Nodes,
    /// On each node.
    pub cpus: u32,
    pub memory: u32,
    pub licenses: u32,
    pub minutes: i64,
    pub least_minutes: Option<i64>,
    pub nice: u32,
    /// For how long it holds out for nodes under one leaf.
    pub switch_wait_minutes: i64,
    /// Its position in [`Naive::reservations`].
    pub reservation: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Resources,
    Priority,
    Licenses,
    JobLimit,
    NodesReserved,
    ReservationNotBegun,
    ReservationEnded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Waiting(Reason),
    Running {
        nodes: Vec<usize>,
        minutes: i64,
    },
    /// It has been told to end, and holds the node of its script until the next batch.
    Leaving {
        node: usize,
    },
    Ended,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: usize,
    pub request: Request,
    pub state: State,
    submitted_at: i64,
    /// Once it runs.
    ends_at: i64,
}

#[derive(Clone, Debug)]
pub struct Reservation {
    pub nodes: Vec<usize>,
    pub start: i64,
    pub end: i64,
    pub is_magnetic: bool,
}

/// Resources that a running job holds, or that a waiting one is planned to.
#[derive(Clone)]
struct Booking {
    job: usize,
    nodes: Vec<usize>,
    from: i64,
    until: i64,
}

/// What the jobs that a pass has left waiting mean for those behind them.
#[derive(Default)]
struct Ahead {
    /// In order.
    waiting_for_nodes: Vec<usize>,
    /// Each with the time from which it could use them.
    keeping_licenses: Vec<(usize, i64)>,
}

/// What a pass has changed, other than reasons.
#[derive(PartialEq)]
enum Change {
    None,
    Started,
    /// It may have started jobs too.
    Preempted,
}

enum Preemption {
    /// Only plans that it may override were in its way.
    Started,
    Claimed,
    NoUse,
}

pub struct Naive {
    pub now: i64,
    pub strategy: Strategy,
    /// `bf_max_job_test`.
    pub planned_jobs: usize,
    pub max_jobs_per_user: usize,
    pub jobs: Vec<Job>,
    pub reservations: Vec<Reservation>,
    /// The jobs whose nodes are kept for them while their victims leave.
    claims: BTreeMap<usize, Vec<usize>>,
    /// As of the last pass.
    planned_starts: BTreeMap<usize, Option<i64>>,
}

fn overlap(one: &[usize], other: &[usize]) -> bool {
    one.iter().any(|node| other.contains(node))
}

/// Events.
impl Naive {
    pub fn new(
        now: i64,
        strategy: Strategy,
        planned_jobs: usize,
        max_jobs_per_user: usize,
    ) -> Self {
        Self {
            now,
            strategy,
            planned_jobs,
            max_jobs_per_user,
            jobs: Vec::new(),
            reservations: Vec::new(),
            claims: BTreeMap::new(),
            planned_starts: BTreeMap::new(),
        }
    }

    pub fn submit(&mut self, request: Request) {
        self.jobs.push(Job {
            id: self.jobs.len(),
            request,
            state: State::Waiting(Reason::Priority),
            submitted_at: self.now,
            ends_at: 0,
        });
    }

    pub fn cancel(&mut self, id: usize) {
        let job = &mut self.jobs[id];
        job.state = match &job.state {
            State::Running { nodes, .. } => State::Leaving { node: nodes[0] },
            _ => State::Ended,
        };
    }

    pub fn advance(&mut self, now: i64) {
        self.now = now;
        for id in 0..self.jobs.len() {
            if matches!(self.jobs[id].state, State::Running { .. }) && self.jobs[id].ends_at <= now
            {
                self.cancel(id);
            }
        }
    }

    /// Runs batches until no job is leaving, and a pass changes nothing.
    ///
    /// Within a batch only preemption brings another pass. So a job that a start behind it has put
    /// at its limit keeps its plan until the jobs that are leaving have left.
    pub fn settle(&mut self) {
        loop {
            let mut change = self.pass();
            while change == Change::Preempted {
                change = self.pass();
            }
            let mut has_freed = false;
            for job in &mut self.jobs {
                if matches!(job.state, State::Leaving { .. }) {
                    job.state = State::Ended;
                    has_freed = true;
                }
            }
            if !has_freed && change == Change::None {
                return;
            }
        }
    }

    /// `None` if the job holds no plan, and `Some(None)` if no start can be foreseen.
    pub fn planned_start(&self, id: usize) -> Option<Option<i64>> {
        self.planned_starts.get(&id).copied()
    }
}

/// A pass.
impl Naive {
    /// Tries every waiting job, best first.
    fn pass(&mut self) -> Change {
        let held_before = self.holdings();
        let claims_before = self.claims.clone();
        let mut queue: Vec<Job> = self.jobs.clone();
        queue.retain(|job| matches!(job.state, State::Waiting(_)));
        queue.sort_by_key(|Job { id, request, .. }| {
            let is_urgent = request.partition == Partition::Urgent;
            (request.reservation.is_none(), !is_urgent, request.nice, *id)
        });

        let mut ahead = Ahead::default();
        let mut claimants = Vec::new();
        for job in &queue {
            if let Err(reason) = self.try_to_start(job, &mut ahead, &mut claimants) {
                self.jobs[job.id].state = State::Waiting(reason);
            }
        }
        self.claims.retain(|id, _| claimants.contains(id));
        self.planned_starts = self.plan_starts(&ahead);
        let held = self.holdings();
        let has_victims = held_before.iter().any(|holding| !held.contains(holding));
        if has_victims || self.claims != claims_before {
            Change::Preempted
        } else if held != held_before {
            Change::Started
        } else {
            Change::None
        }
    }

    fn try_to_start(
        &mut self,
        job: &Job,
        ahead: &mut Ahead,
        claimants: &mut Vec<usize>,
    ) -> Result<(), Reason> {
        self.check_reservation_is_in_force(job)?;
        self.check_job_limit(job)?;
        let has_licenses = self.has_licenses(job, ahead);
        if has_licenses {
            if self.start_in_magnetic_reservation(job, ahead)
                || self.start_on_idle_cpus(job, ahead)
                || self.start_on_shared_cpus(job, ahead)
            {
                return Ok(());
            }
            match self.preempt(job, ahead) {
                Preemption::Started => return Ok(()),
                Preemption::Claimed => claimants.push(job.id),
                Preemption::NoUse => {}
            }
        }

        let is_shut_out = self
            .place(job, |node| !self.is_reserved_now(job, node))
            .is_none();
        self.keep_licenses(job, is_shut_out, ahead);
        if !has_licenses {
            return Err(Reason::Licenses);
        }
        // Without backfill, a job that waits out a reservation holds nobody up.
        if is_shut_out && self.strategy == Strategy::Fcfs {
            return Err(Reason::NodesReserved);
        }
        let is_behind_another = overlap(&self.usable_nodes(job), &self.contested_nodes(ahead));
        ahead.waiting_for_nodes.push(job.id);
        Err(if is_shut_out {
            Reason::NodesReserved
        } else if is_behind_another {
            Reason::Priority
        } else {
            Reason::Resources
        })
    }

    fn check_reservation_is_in_force(&self, job: &Job) -> Result<(), Reason> {
        match self.reservation_of(job) {
            Some(reservation) if self.now < reservation.start => Err(Reason::ReservationNotBegun),
            Some(reservation) if self.now >= reservation.end => Err(Reason::ReservationEnded),
            _ => Ok(()),
        }
    }

    fn check_job_limit(&self, job: &Job) -> Result<(), Reason> {
        let holders = self
            .holders()
            .filter(|other| other.request.uid == job.request.uid);
        if holders.count() >= self.max_jobs_per_user {
            return Err(Reason::JobLimit);
        }
        Ok(())
    }

    fn start(&mut self, job: &Job, nodes: Vec<usize>, minutes: i64) {
        let ends_at = self.cut_at_reservation_end(job, self.now + minutes * MINUTE);
        let started = &mut self.jobs[job.id];
        started.state = State::Running { nodes, minutes };
        started.ends_at = ends_at;
    }
}

/// The ways to start, in the order that they are tried.
impl Naive {
    fn start_in_magnetic_reservation(&mut self, job: &Job, ahead: &Ahead) -> bool {
        for (position, reservation) in self.reservations.clone().iter().enumerate() {
            let outlasts_it = self.now + job.request.minutes * MINUTE <= reservation.end;
            let attracts = reservation.is_magnetic && reservation.start <= self.now && outlasts_it;
            if attracts && job.request.reservation.is_none() {
                let mut inside = job.clone();
                inside.request.reservation = Some(position);
                if self.start_on_idle_cpus(&inside, ahead) {
                    return true;
                }
            }
        }
        false
    }

    /// With its own time limit, or else the longest that `--time-min` allows and that fits.
    fn start_on_idle_cpus(&mut self, job: &Job, ahead: &Ahead) -> bool {
        let request = &job.request;
        for minutes in (request.least_minutes.unwrap_or(request.minutes)..=request.minutes).rev() {
            if let Some(nodes) = self.idle_nodes_for(job, minutes, ahead) {
                self.start(job, nodes, minutes);
                return true;
            }
        }
        false
    }

    fn idle_nodes_for(&self, job: &Job, minutes: i64, ahead: &Ahead) -> Option<Vec<usize>> {
        let until = self.now + minutes * MINUTE;
        let may_have = |node| self.is_open_now(job, node, until);
        if self.strategy != Strategy::Fcfs {
            // Backfill: it must fit beside the plans of the jobs ahead, for as long as it runs.
            let plans = self.plans(ahead);
            return self.place_now(job, |node| {
                may_have(node) && self.fits(job, node, self.now, until, &plans)
            });
        }
        // First come, first served: it keeps off every node that a job ahead could use.
        let contested = self.contested_nodes(ahead);
        let is_free = |node| may_have(node) && self.fits(job, node, self.now, until, &[]);
        let best = self.place_now(job, is_free)?;
        if !overlap(&best, &contested) {
            return Some(best);
        }
        self.place_now(job, |node| is_free(node) && !contested.contains(&node))
    }

    fn start_on_shared_cpus(&mut self, job: &Job, ahead: &Ahead) -> bool {
        if job.request.partition != Partition::Shared {
            return false;
        }
        let until = self.now + job.request.minutes * MINUTE;
        let closed = match self.strategy {
            Strategy::Fcfs => self.contested_nodes(ahead),
            _ => self.nodes_planned_before(until, ahead, |_| true),
        };
        let can_share = |node| {
            let others: Vec<&Request> = self.holders_on(node).map(|other| &other.request).collect();
            let memory: u32 = others.iter().map(|other| other.memory).sum();
            others.len() < JOBS_PER_SHARED_CPU
                && others
                    .iter()
                    .all(|other| other.partition == Partition::Shared)
                && memory + job.request.memory <= MEMORY
        };
        let may_have = |node| self.is_open_now(job, node, until) && !closed.contains(&node);
        let Some(nodes) = self.place_now(job, |node| may_have(node) && can_share(node)) else {
            return false;
        };
        self.start(job, nodes, job.request.minutes);
        true
    }

    /// Claims the job's nodes, and tells the jobs there to leave.
    fn preempt(&mut self, job: &Job, ahead: &Ahead) -> Preemption {
        let claimed_before = self.claims.remove(&job.id).unwrap_or_default();
        if job.request.partition != Partition::Urgent {
            return Preemption::NoUse;
        }
        let until = self.now + job.request.minutes * MINUTE;
        // It may delay a job ahead that it outranks, or that has nodes of its own being cleared.
        let binds = |other: &Job| {
            other.request.partition == Partition::Urgent && !self.claims.contains_key(&other.id)
        };
        let planned = self.nodes_planned_before(until, ahead, binds);
        let gives_way = |other: &Job| {
            other.request.partition == Partition::Low
                || matches!(other.state, State::Leaving { .. })
        };
        let Some(nodes) = self.place_now(job, |node| {
            self.is_open_now(job, node, until)
                && (!planned.contains(&node) || claimed_before.contains(&node))
                && self.holders_on(node).all(gives_way)
        }) else {
            return Preemption::NoUse;
        };
        let victims = self
            .holders()
            .filter(|other| overlap(&self.nodes_held_by(other), &nodes));
        let victims: Vec<Job> = victims.cloned().collect();
        if victims.is_empty() {
            self.start(job, nodes, job.request.minutes);
            return Preemption::Started;
        }
        for victim in victims {
            if matches!(victim.state, State::Running { .. }) {
                self.cancel(victim.id);
            }
        }
        self.claims.insert(job.id, nodes);
        Preemption::Claimed
    }
}

/// Plans.
impl Naive {
    /// The plans of the first jobs ahead, each made beside those before it.
    fn plans(&self, ahead: &Ahead) -> Vec<Booking> {
        let mut plans = Vec::new();
        for id in self.jobs_with_plans(ahead) {
            plans.extend(self.earliest_plan(&self.jobs[*id], &plans));
        }
        plans
    }

    fn jobs_with_plans<'a>(&self, ahead: &'a Ahead) -> &'a [usize] {
        let count = match self.strategy {
            Strategy::Slurm => self.planned_jobs,
            _ => 1,
        };
        &ahead.waiting_for_nodes[..count.min(ahead.waiting_for_nodes.len())]
    }

    fn plan_starts(&self, ahead: &Ahead) -> BTreeMap<usize, Option<i64>> {
        let plans = self.plans(ahead);
        let start_of = |id: usize| {
            plans
                .iter()
                .find(|plan| plan.job == id)
                .map(|plan| plan.from)
        };
        let planned = self.jobs_with_plans(ahead).iter();
        planned.map(|id| (*id, start_of(*id))).collect()
    }

    /// `None` if the job's reservation will be over before it can start.
    fn earliest_plan(&self, job: &Job, plans: &[Booking]) -> Option<Booking> {
        // It can first start now, or when something ends.
        let mut moments = vec![self.now, self.switch_wait_ends_at(job)];
        moments.extend(
            self.running()
                .iter()
                .chain(plans)
                .map(|booking| booking.until),
        );
        moments.extend(self.reservations.iter().map(|reservation| reservation.end));
        moments.retain(|at| *at >= self.now);
        moments.retain(|at| {
            self.reservation_of(job)
                .is_none_or(|reserved| *at < reserved.end)
        });
        moments.sort();
        moments.into_iter().find_map(|from| {
            let until = from + job.request.minutes * MINUTE;
            let nodes = self.place(job, |node| {
                !self.is_reserved(job, node, from, until)
                    && self.fits(job, node, from, until, plans)
            })?;
            self.accepts_switches(job, &nodes, from).then_some(Booking {
                job: job.id,
                nodes,
                from,
                until,
            })
        })
    }

    /// The nodes on which a job ahead that `binds` is planned to start before `until`.
    fn nodes_planned_before(
        &self,
        until: i64,
        ahead: &Ahead,
        binds: impl Fn(&Job) -> bool,
    ) -> Vec<usize> {
        let plans = self.plans(ahead).into_iter();
        let binding = plans.filter(|plan| plan.from < until && binds(&self.jobs[plan.job]));
        binding.flat_map(|plan| plan.nodes).collect()
    }

    /// Whether the node has the job's CPUs and memory to spare for all of that time.
    fn fits(&self, job: &Job, node: usize, from: i64, until: i64, plans: &[Booking]) -> bool {
        let mut bookings = self.running();
        bookings.extend_from_slice(plans);
        bookings.retain(|booking| booking.nodes.contains(&node));
        // What is in use rises only where a booking begins.
        let starts = bookings.iter().map(|booking| booking.from);
        let mut peaks = starts.filter(|at| (from..until).contains(at)).chain([from]);
        peaks.all(|at| {
            let active = bookings
                .iter()
                .filter(|booking| (booking.from..booking.until).contains(&at));
            let requests: Vec<&Request> = active
                .map(|booking| &self.jobs[booking.job].request)
                .collect();
            let cpus: u32 = requests.iter().map(|request| request.cpus).sum();
            let memory: u32 = requests.iter().map(|request| request.memory).sum();
            cpus + job.request.cpus <= CPUS && memory + job.request.memory <= MEMORY
        })
    }

    /// A job that is leaving is expected to be gone at any moment, but not now.
    fn running(&self) -> Vec<Booking> {
        let booking = |job: &Job| Booking {
            job: job.id,
            nodes: self.nodes_held_by(job),
            from: self.now,
            until: match job.state {
                State::Leaving { .. } => self.now + 1,
                _ => job.ends_at,
            },
        };
        self.holders().map(booking).collect()
    }
}

/// Choosing nodes.
impl Naive {
    /// The nodes that the job would get, of those that it `may_have`: the ones that it names; or
    /// else the first under the fullest leaf that has enough; or else the first.
    fn place(&self, job: &Job, may_have: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let first_of = |nodes: &[usize], count: usize| {
            let allowed = nodes.iter().copied().filter(|node| may_have(*node));
            Some(Vec::from_iter(allowed.take(count))).filter(|nodes| nodes.len() == count)
        };
        let count = match &job.request.nodes {
            Nodes::Named(nodes) => return first_of(nodes, nodes.len()),
            Nodes::Any(count) => *count,
        };
        let first = first_of(&Vec::from_iter(0..NODES), count)?;
        if count == 1 {
            return Some(first);
        }
        let mut leaves = LEAVES;
        leaves.sort_by_key(|leaf| leaf.iter().map(|node| self.idle_cpus(*node)).sum::<u32>());
        let under_one_leaf = leaves.iter().find_map(|leaf| first_of(leaf, count));
        Some(under_one_leaf.unwrap_or(first))
    }

    fn place_now(&self, job: &Job, may_have: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let nodes = self.place(job, may_have)?;
        self.accepts_switches(job, &nodes, self.now)
            .then_some(nodes)
    }

    fn accepts_switches(&self, job: &Job, nodes: &[usize], start: i64) -> bool {
        let leaves = LEAVES.iter().filter(|leaf| overlap(*leaf, nodes));
        leaves.count() == 1 || start >= self.switch_wait_ends_at(job)
    }

    fn switch_wait_ends_at(&self, job: &Job) -> i64 {
        job.submitted_at + job.request.switch_wait_minutes * MINUTE
    }

    fn usable_nodes(&self, job: &Job) -> Vec<usize> {
        match &job.request.nodes {
            Nodes::Named(nodes) => nodes.clone(),
            Nodes::Any(_) => (0..NODES).collect(),
        }
    }

    /// Those that any job ahead could use.
    fn contested_nodes(&self, ahead: &Ahead) -> Vec<usize> {
        let jobs = ahead.waiting_for_nodes.iter().map(|id| &self.jobs[*id]);
        jobs.flat_map(|job| self.usable_nodes(job)).collect()
    }

    /// Whether reservations and claims let the job have the node from now until then.
    fn is_open_now(&self, job: &Job, node: usize, until: i64) -> bool {
        let is_claimed =
            |(id, nodes): (&usize, &Vec<usize>)| *id != job.id && nodes.contains(&node);
        !self.is_reserved(job, node, self.now, until) && !self.claims.iter().any(is_claimed)
    }

    fn holders(&self) -> impl Iterator<Item = &Job> {
        let jobs = self.jobs.iter();
        jobs.filter(|job| matches!(job.state, State::Running { .. } | State::Leaving { .. }))
    }

    fn holders_on(&self, node: usize) -> impl Iterator<Item = &Job> {
        self.holders()
            .filter(move |job| self.nodes_held_by(job).contains(&node))
    }

    fn holdings(&self) -> Vec<(usize, State)> {
        self.holders()
            .map(|job| (job.id, job.state.clone()))
            .collect()
    }

    fn nodes_held_by(&self, job: &Job) -> Vec<usize> {
        match &job.state {
            State::Running { nodes, .. } => nodes.clone(),
            State::Leaving { node } => vec![*node],
            State::Waiting(_) | State::Ended => Vec::new(),
        }
    }

    fn idle_cpus(&self, node: usize) -> u32 {
        CPUS.saturating_sub(self.holders_on(node).map(|job| job.request.cpus).sum())
    }
}

/// Reservations and licenses.
impl Naive {
    fn reservation_of(&self, job: &Job) -> Option<&Reservation> {
        Some(&self.reservations[job.request.reservation?])
    }

    /// A job is ended with its reservation.
    fn cut_at_reservation_end(&self, job: &Job, until: i64) -> i64 {
        self.reservation_of(job)
            .map_or(until, |reservation| reservation.end.min(until))
    }

    /// The reservations of others that are in force during any of that time.
    fn closed_to(&self, job: &Job, from: i64, until: i64) -> Vec<&Reservation> {
        let mut closed = Vec::new();
        for (position, other) in self.reservations.iter().enumerate() {
            if job.request.reservation != Some(position) && other.start < until && from < other.end
            {
                closed.push(other);
            }
        }
        closed
    }

    /// Whether reservations keep the job off the node during any of that time.
    fn is_reserved(&self, job: &Job, node: usize, from: i64, until: i64) -> bool {
        let is_outside_its_own = self
            .reservation_of(job)
            .is_some_and(|reserved| !reserved.nodes.contains(&node));
        let others = self.closed_to(job, from, self.cut_at_reservation_end(job, until));
        is_outside_its_own || others.iter().any(|other| other.nodes.contains(&node))
    }

    fn is_reserved_now(&self, job: &Job, node: usize) -> bool {
        self.is_reserved(job, node, self.now, self.now + job.request.minutes * MINUTE)
    }

    /// Whether there are enough beside those in use, and those kept for jobs ahead. Jobs that ask
    /// for the very same count as one, and fare as the first of them did.
    fn has_licenses(&self, job: &Job, ahead: &Ahead) -> bool {
        if let Some(first) = self.first_alike(job, ahead) {
            return first.state != State::Waiting(Reason::Licenses);
        }
        let until = self.now + job.request.minutes * MINUTE;
        let kept = ahead
            .keeping_licenses
            .iter()
            .filter(|(_, from)| *from < until);
        let others = self.holders().chain(kept.map(|(id, _)| &self.jobs[*id]));
        let taken: u32 = others.map(|other| other.request.licenses).sum();
        job.request.licenses == 0 || taken + job.request.licenses <= LICENSES
    }

    fn first_alike(&self, job: &Job, ahead: &Ahead) -> Option<&Job> {
        let mut keepers = ahead.keeping_licenses.iter().map(|(id, _)| &self.jobs[*id]);
        keepers.find(|other| other.request == job.request)
    }

    /// A job that reservations shut out has no use for its licenses until the first of them ends.
    fn keep_licenses(&self, job: &Job, is_shut_out: bool, ahead: &mut Ahead) {
        if self.first_alike(job, ahead).is_some() {
            return;
        }
        let closed = self.closed_to(job, self.now, self.now + job.request.minutes * MINUTE);
        let from = match closed.iter().map(|reservation| reservation.end).min() {
            Some(first_end) if is_shut_out => first_end,
            _ => self.now,
        };
        ahead.keeping_licenses.push((job.id, from));
    }
}
