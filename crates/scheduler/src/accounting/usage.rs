//! What each association and QOS has used, with decay.
//!
//! A counter holds an amount as of some moment, and the rate at which running jobs add to it. Its
//! value at any later time follows from a formula, so it is written only when a job starts or
//! stops, and nothing wakes to decay it. An account's counter includes everything below the
//! account, and keeps the usage of users who have since left it.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::LN_2;
use std::mem::take;

use imbl::{OrdMap, OrdSet};
use slalom_config::PrioritySettings;
use slalom_model::accounting::{DecayedUsage, Directory, Entry, Payer, QosFlag};
use slalom_model::{Shared, Timestamp};

use super::in_use::Change;

/// Seconds of each resource, or the rate at which they grow.
pub(super) type ByResource = BTreeMap<String, f64>;

/// What a running job adds each second, and to whose counters.
pub(super) struct Charge {
    pub payers: Vec<Payer>,
    pub rates: ByResource,
}

/// How usage has decayed up to one moment.
#[derive(Clone, Copy)]
pub(super) struct Decay {
    now: Timestamp,
    /// Zero for no decay.
    half_life_seconds: f64,
    /// When PriorityUsageResetPeriod last cleared all usage.
    reset_at: Option<Timestamp>,
}

/// What has become of a counter since some moment.
struct Elapsed {
    /// The fraction that is left of what it held then.
    fraction_left: f64,
    /// What a rate of one has added since.
    decayed_seconds: f64,
}

impl Decay {
    pub fn new(settings: &PrioritySettings, now: Timestamp) -> Self {
        Self {
            now,
            half_life_seconds: settings.half_life_seconds.into(),
            reset_at: settings.reset.as_ref().and_then(|reset| reset.latest(now)),
        }
    }

    fn since(self, then: Timestamp) -> Elapsed {
        let (start, fraction_kept) = match self.reset_at {
            Some(reset_at) if reset_at > then => (reset_at, 0.0),
            _ => (then, 1.0),
        };
        let seconds = (self.now.0 - start.0).max(0) as f64 / 1000.0;
        if self.half_life_seconds == 0.0 {
            return Elapsed {
                fraction_left: fraction_kept,
                decayed_seconds: seconds,
            };
        }
        let decay_rate = LN_2 / self.half_life_seconds;
        Elapsed {
            fraction_left: fraction_kept * (-decay_rate * seconds).exp(),
            decayed_seconds: -(-decay_rate * seconds).exp_m1() / decay_rate,
        }
    }
}

#[derive(Clone, Default)]
struct Counter {
    used: DecayedUsage,
    rates: ByResource,
    running_jobs: u32,
}

#[derive(Clone, Default)]
pub(super) struct UsageCounters {
    counters: OrdMap<Payer, Shared<Counter>>,
    /// Those that running jobs add to.
    growing: OrdSet<Payer>,
    /// The QOS with the flag NoDecay.
    without_decay: OrdSet<Payer>,
    /// Those that this batch has changed.
    unsaved: BTreeSet<Payer>,
}

/// Adds `amounts` times `factor` to `sums`, none of which goes below zero.
fn add_scaled(sums: &mut ByResource, amounts: &ByResource, factor: f64) {
    for (resource, amount) in amounts {
        let sum = match sums.get_mut(resource) {
            Some(sum) => sum,
            None => sums.entry(resource.clone()).or_default(),
        };
        *sum = (*sum + amount * factor).max(0.0);
    }
}

impl UsageCounters {
    pub fn restore(entries: &[Entry]) -> Self {
        let mut usage = Self::default();
        for entry in entries {
            if let Entry::Used(payer, used) = entry {
                let counter = Counter {
                    used: used.clone(),
                    ..Counter::default()
                };
                usage.counters.insert(*payer, counter.into());
            }
        }
        usage
    }

    fn elapsed(&self, payer: Payer, since: Timestamp, mut decay: Decay) -> Elapsed {
        if self.without_decay.contains(&payer) {
            decay.half_life_seconds = 0.0;
            decay.reset_at = None;
        }
        decay.since(since)
    }

    /// The decayed usage of one resource.
    pub fn seconds(&self, payer: Payer, resource: &str, decay: Decay) -> f64 {
        let Some(counter) = self.counters.get(&payer) else {
            return 0.0;
        };
        let elapsed = self.elapsed(payer, counter.used.at, decay);
        let rate = counter.rates.get(resource).copied().unwrap_or(0.0);
        counter.used.get(resource) * elapsed.fraction_left + rate * elapsed.decayed_seconds
    }

    pub fn minutes(&self, payer: Payer, resource: &str, decay: Decay) -> f64 {
        self.seconds(payer, resource, decay) / 60.0
    }

    /// The decayed usage of every resource.
    pub fn used(&self, payer: Payer, decay: Decay) -> DecayedUsage {
        let mut seconds = ByResource::new();
        if let Some(counter) = self.counters.get(&payer) {
            let elapsed = self.elapsed(payer, counter.used.at, decay);
            add_scaled(&mut seconds, &counter.used.seconds, elapsed.fraction_left);
            add_scaled(&mut seconds, &counter.rates, elapsed.decayed_seconds);
        }
        DecayedUsage {
            at: decay.now,
            seconds,
        }
    }

    /// The counter, brought up to the present and marked for saving.
    fn edit(&mut self, payer: Payer, decay: Decay) -> &mut Counter {
        let brought_up = match self.counters.get(&payer) {
            Some(counter) if counter.used.at == decay.now => None,
            _ => Some(self.used(payer, decay)),
        };
        self.unsaved.insert(payer);
        let counter = self.counters.entry(payer).or_default().edit();
        if let Some(used) = brought_up {
            counter.used = used;
        }
        counter
    }

    /// Starts or stops charging for a running job.
    pub fn count_job(&mut self, charge: &Charge, change: Change, decay: Decay) {
        for &payer in &charge.payers {
            let counter = self.edit(payer, decay);
            change.apply(&mut counter.running_jobs);
            if counter.running_jobs == 0 {
                // Subtracting would leave rounding errors behind.
                counter.rates.clear();
                self.growing.remove(&payer);
                continue;
            }
            add_scaled(&mut counter.rates, &charge.rates, change.sign().into());
            if counter.running_jobs == 1 {
                self.growing.insert(payer);
            }
        }
    }

    /// Adds or takes back what a job with these rates would have used between `since` and now.
    pub fn count_past(
        &mut self,
        payer: Payer,
        rates: &ByResource,
        since: Timestamp,
        change: Change,
        decay: Decay,
    ) {
        let factor = self.elapsed(payer, since, decay).decayed_seconds * f64::from(change.sign());
        add_scaled(&mut self.edit(payer, decay).used.seconds, rates, factor);
    }

    /// Adds or takes back so many seconds.
    pub fn adjust(&mut self, payer: Payer, seconds: &ByResource, change: Change, decay: Decay) {
        let used = &mut self.edit(payer, decay).used;
        add_scaled(&mut used.seconds, seconds, change.sign().into());
    }

    /// Adds what is left of a usage that was measured at an earlier time.
    pub fn add_earlier(&mut self, payer: Payer, used: &DecayedUsage, decay: Decay) {
        let fraction_left = self.elapsed(payer, used.at, decay).fraction_left;
        add_scaled(
            &mut self.edit(payer, decay).used.seconds,
            &used.seconds,
            fraction_left,
        );
    }

    pub fn set(&mut self, payer: Payer, seconds: ByResource, decay: Decay) {
        self.edit(payer, decay).used.seconds = seconds;
    }

    pub fn remove(&mut self, payer: Payer) {
        self.counters.remove(&payer);
        self.growing.remove(&payer);
        self.unsaved.remove(&payer);
    }

    /// Stops charging for every job, before the running jobs are counted again.
    pub fn stop_all(&mut self, decay: Decay) {
        for payer in take(&mut self.growing) {
            let counter = self.edit(payer, decay);
            counter.rates.clear();
            counter.running_jobs = 0;
        }
    }

    /// Takes note of which QOS have the flag NoDecay.
    pub fn read_qos_flags(&mut self, directory: &Directory) {
        self.without_decay = directory
            .qos
            .values()
            .filter(|qos| qos.has(QosFlag::NoDecay))
            .map(|qos| Payer::Qos(qos.id))
            .collect();
    }

    pub fn take_unsaved(&mut self) -> impl Iterator<Item = Entry> {
        take(&mut self.unsaved)
            .into_iter()
            .map(|payer| Entry::Used(payer, self.counters[&payer].used.clone()))
    }
}
