//! What each association and QOS has used, with decay.
//!
//! A meter holds an amount as of some moment, and the rate at which running jobs add to it. Its reading at any later
//! time follows from a formula, so it is written only when a job starts or stops, and nothing wakes to decay it.
//! An account's meter counts everything below it, and keeps what users who have since left it used.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::LN_2;

use slalom_model::accounting::{BILLING, Directory, Entry, NO_RESOURCE, QosFlag, Used, UsedBy};
use slalom_model::{Job, JobState, Timestamp};

use crate::Scheduler;
use crate::accounting::in_use::amounts_held;

/// By resource.
pub(super) type Rates = BTreeMap<String, f64>;

/// What a running job adds each second, and to whose meters.
pub(super) struct Charge {
    pub payers: Vec<UsedBy>,
    pub rates: Rates,
}

#[derive(Clone, Copy)]
pub(super) struct Decay {
    now: Timestamp,
    /// Zero for none.
    half_life_seconds: f64,
    reset_at: Option<Timestamp>,
}

impl Decay {
    /// What is left now of an amount from that moment, and what a rate of one has added since.
    fn since(self, then: Timestamp) -> (f64, f64) {
        let reset_at = self.reset_at.filter(|at| *at > then);
        let seconds = (self.now.0 - reset_at.unwrap_or(then).0).max(0) as f64 / 1000.0;
        let survives = if reset_at.is_some() { 0.0 } else { 1.0 };
        if self.half_life_seconds == 0.0 {
            return (survives, seconds);
        }
        let pace = LN_2 / self.half_life_seconds;
        (
            survives * (-pace * seconds).exp(),
            -(-pace * seconds).exp_m1() / pace,
        )
    }
}

#[derive(Default)]
struct Meter {
    used: Used,
    rates: Rates,
    /// Once it is zero so are the rates, whatever rounding has left of them.
    jobs: u32,
}

#[derive(Default)]
pub(super) struct Ledger {
    meters: BTreeMap<UsedBy, Meter>,
    /// The QOS with NoDecay.
    lasting: BTreeSet<UsedBy>,
    changed: BTreeSet<UsedBy>,
}

fn add(sums: &mut Rates, amounts: &Rates, times: f64) {
    for (resource, amount) in amounts {
        match sums.get_mut(resource) {
            Some(sum) => *sum = (*sum + amount * times).max(0.0),
            None => drop(sums.insert(resource.clone(), (amount * times).max(0.0))),
        }
    }
}

impl Ledger {
    pub fn of(entries: &[Entry]) -> Self {
        let meter = |entry: &Entry| match entry {
            Entry::Used(by, used) => Some((
                *by,
                Meter {
                    used: used.clone(),
                    ..Meter::default()
                },
            )),
            _ => None,
        };
        Self {
            meters: entries.iter().filter_map(meter).collect(),
            ..Self::default()
        }
    }

    fn decay_of(&self, by: UsedBy, decay: Decay) -> Decay {
        if self.lasting.contains(&by) {
            Decay {
                half_life_seconds: 0.0,
                reset_at: None,
                ..decay
            }
        } else {
            decay
        }
    }

    /// Seconds of one resource.
    pub fn reading(&self, by: UsedBy, resource: &str, decay: Decay) -> f64 {
        let Some(meter) = self.meters.get(&by) else {
            return 0.0;
        };
        let (left, added) = self.decay_of(by, decay).since(meter.used.at);
        meter.used.get(resource) * left + meter.rates.get(resource).unwrap_or(&0.0) * added
    }

    pub fn used(&self, by: UsedBy, decay: Decay) -> Used {
        let mut used = Used {
            at: decay.now,
            ..Used::default()
        };
        if let Some(meter) = self.meters.get(&by) {
            let (left, added) = self.decay_of(by, decay).since(meter.used.at);
            add(&mut used.seconds, &meter.used.seconds, left);
            add(&mut used.seconds, &meter.rates, added);
        }
        used
    }

    /// The meter, brought up to the present.
    fn settled(&mut self, by: UsedBy, decay: Decay) -> &mut Meter {
        let is_behind = self
            .meters
            .get(&by)
            .is_none_or(|meter| meter.used.at != decay.now);
        let used = is_behind.then(|| self.used(by, decay));
        self.changed.insert(by);
        let meter = self.meters.entry(by).or_default();
        if let Some(used) = used {
            meter.used = used;
        }
        meter
    }

    /// A job starts or stops running.
    pub fn switch(&mut self, by: UsedBy, rates: &Rates, is_on: bool, decay: Decay) {
        let meter = self.settled(by, decay);
        meter.jobs = if is_on {
            meter.jobs + 1
        } else {
            meter.jobs.saturating_sub(1)
        };
        match meter.jobs {
            0 => meter.rates.clear(),
            _ => add(&mut meter.rates, rates, if is_on { 1.0 } else { -1.0 }),
        }
    }

    /// Adds (with a `sign` of 1) or takes back (-1) what a job would have used between then and now.
    pub fn charge_past(
        &mut self,
        by: UsedBy,
        rates: &Rates,
        since: Timestamp,
        sign: f64,
        decay: Decay,
    ) {
        let (_, added) = self.decay_of(by, decay).since(since);
        self.adjust(by, rates, sign * added, decay);
    }

    pub fn adjust(&mut self, by: UsedBy, seconds: &Rates, times: f64, decay: Decay) {
        add(&mut self.settled(by, decay).used.seconds, seconds, times);
    }

    pub fn set(&mut self, by: UsedBy, seconds: Rates, decay: Decay) {
        self.settled(by, decay).used.seconds = seconds;
    }

    pub fn forget(&mut self, by: UsedBy) {
        self.meters.remove(&by);
        self.changed.remove(&by);
    }

    /// Before the running jobs are counted anew.
    pub fn stop_all(&mut self, directory: &Directory, decay: Decay) {
        let running: Vec<_> = self
            .meters
            .iter()
            .filter(|(_, meter)| meter.jobs > 0)
            .map(|(by, _)| *by)
            .collect();
        for by in running {
            let meter = self.settled(by, decay);
            (meter.rates, meter.jobs) = (Rates::new(), 0);
        }
        let lasting = directory
            .qos
            .values()
            .filter(|qos| qos.has(QosFlag::NoDecay));
        self.lasting = lasting.map(|qos| UsedBy::Qos(qos.id)).collect();
    }

    pub fn take_changed(&mut self) -> impl Iterator<Item = Entry> {
        std::mem::take(&mut self.changed)
            .into_iter()
            .map(|by| Entry::Used(by, self.meters[&by].used.clone()))
    }
}

impl Scheduler {
    pub(super) fn decay(&self) -> Decay {
        let settings = &self.policy.priority;
        let reset_at = settings
            .reset
            .as_ref()
            .and_then(|reset| reset.latest(self.now));
        Decay {
            now: self.now,
            half_life_seconds: settings.half_life_seconds.into(),
            reset_at,
        }
    }

    /// `None` unless its clock is running.
    pub(super) fn charge_for(&self, job: &Job) -> Option<Charge> {
        let JobState::Running { run } = &job.state else {
            return None;
        };
        if run.suspended_since.is_some() {
            return None;
        }
        let terms = self.terms(job, &run.allocation.partition);
        let factor = terms.usage_factor();
        let mut rates: Rates = amounts_held(job)?
            .0
            .into_iter()
            .map(|(name, count)| (name, count as f64))
            .collect();
        rates.extend(
            job.standing
                .billed_thousandths
                .map(|billed| (BILLING.to_owned(), billed as f64 / 1000.0)),
        );
        rates.insert(NO_RESOURCE.to_owned(), 1.0);
        rates.values_mut().for_each(|rate| *rate *= factor);
        let associations = terms.lineage.iter().map(|own| UsedBy::Association(own.id));
        Some(Charge {
            payers: associations
                .chain(terms.qos().map(|qos| UsedBy::Qos(qos.id)))
                .collect(),
            rates,
        })
    }
}
