//! How much will be free, as a step function of time.

use slalom_model::{Capacity, GresShare, Megabytes, Timestamp};

/// Resources by count. Plans are made in these: which CPUs a job gets is settled only when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    pub cpus: i64,
    memory: i64,
    /// Entry for entry as in the node's hardware.
    gres: Vec<i64>,
}

/// Sums of these cannot overflow, even where a node's memory is not yet known and so counts as boundless.
fn signed(count: u64) -> i64 {
    count.min(1 << 48) as i64
}

impl Amounts {
    pub fn of_cpus(cpus: u64) -> Self {
        Self {
            cpus: signed(cpus),
            ..Self::default()
        }
    }

    /// Part of a node that has `total`.
    pub fn of(total: &Capacity, cpus: u32, memory: Megabytes, gres: &[GresShare]) -> Self {
        let count = |own: &GresShare| {
            let same = gres
                .iter()
                .find(|gres| gres.name == own.name && gres.kind == own.kind);
            same.filter(|_| !own.is_never_used_up)
                .map_or(0, |gres| signed(gres.count))
        };
        Self {
            cpus: cpus.into(),
            memory: signed(memory.0),
            gres: total.gres.iter().map(count).collect(),
        }
    }

    pub fn of_capacity(total: &Capacity, part: &Capacity) -> Self {
        Self::of(total, part.cpus.len(), part.memory, &part.gres)
    }

    pub fn add(&mut self, other: &Self, times: i64) {
        self.cpus += other.cpus * times;
        self.memory += other.memory * times;
        self.gres
            .iter_mut()
            .zip(&other.gres)
            .for_each(|(own, other)| *own += other * times);
    }

    pub fn covers(&self, need: &Self) -> bool {
        self.cpus >= need.cpus
            && self.memory >= need.memory
            && self
                .gres
                .iter()
                .zip(&need.gres)
                .all(|(own, need)| own >= need)
    }

    fn lower_to(&mut self, other: &Self) {
        (self.cpus, self.memory) = (self.cpus.min(other.cpus), self.memory.min(other.memory));
        self.gres
            .iter_mut()
            .zip(&other.gres)
            .for_each(|(own, other)| *own = (*own).min(*other));
    }

    /// The lowest-numbered CPUs and devices of `capacity`, up to these amounts.
    pub fn taken_from(&self, capacity: &Capacity) -> Capacity {
        let count = |amount: i64| amount.max(0) as u64;
        let first = |(own, amount): (&GresShare, &i64)| match own.is_never_used_up {
            true => own.clone(),
            false => crate::placement::capacity::first(own, own.count.min(count(*amount))),
        };
        Capacity {
            cpus: capacity.cpus.first_n(count(self.cpus) as u32),
            memory: capacity.memory.min(Megabytes(count(self.memory))),
            gres: capacity.gres.iter().zip(&self.gres).map(first).collect(),
        }
    }
}

/// From `from` up to, but not including, `until`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Window {
    pub fn lasting(from: Timestamp, milliseconds: i64) -> Self {
        Self {
            from,
            until: Timestamp(from.0.saturating_add(milliseconds)),
        }
    }
}

/// Each entry holds until the next, and the last for ever. The first is the present.
pub(super) struct Profile(Vec<(Timestamp, Amounts)>);

impl Profile {
    /// `releases` come in order of time. One that is overdue is expected at any moment, but not counted on now.
    pub fn new(
        now: Timestamp,
        free: Amounts,
        releases: impl ExactSizeIterator<Item = (Timestamp, Amounts)>,
    ) -> Self {
        let mut steps = Vec::with_capacity(releases.len() + 16);
        let mut last = (now, free);
        for (at, amounts) in releases {
            let at = at.max(Timestamp(now.0 + 1));
            if at > last.0 {
                steps.push(last.clone());
                last.0 = at;
            }
            last.1.add(&amounts, 1);
        }
        steps.push(last);
        Self(steps)
    }

    fn step_at(&self, at: Timestamp) -> usize {
        self.0
            .partition_point(|(since, _)| *since <= at)
            .saturating_sub(1)
    }

    fn during(&self, window: Window) -> impl Iterator<Item = &Amounts> {
        let (first, rest) = self.0[self.step_at(window.from)..].split_at(1);
        first
            .iter()
            .chain(
                rest.iter()
                    .take_while(move |(since, _)| *since < window.until),
            )
            .map(|(_, free)| free)
    }

    /// What is free throughout.
    pub fn least(&self, window: Window) -> Amounts {
        let mut least = self.0[self.step_at(window.from)].1.clone();
        self.during(window).for_each(|free| least.lower_to(free));
        least
    }

    pub fn fits(&self, window: Window, need: &Amounts) -> bool {
        self.during(window).all(|free| free.covers(need))
    }

    /// The first moment, no sooner than `from`, after which `need` stays free for that long.
    pub fn earliest(
        &self,
        from: Timestamp,
        milliseconds: i64,
        need: &Amounts,
    ) -> Option<Timestamp> {
        let mut start = None;
        for (since, free) in &self.0[self.step_at(from)..] {
            if start.is_some_and(|start| Window::lasting(start, milliseconds).until <= *since) {
                break;
            }
            start = free.covers(need).then(|| start.unwrap_or(from.max(*since)));
        }
        start
    }

    /// The moments in the window, after its first, at which something changes.
    pub fn changes(&self, window: Window) -> &[(Timestamp, Amounts)] {
        let later = &self.0[self.step_at(window.from) + 1..];
        &later[..later.partition_point(|(since, _)| *since < window.until)]
    }

    /// Takes the amounts out for the window, or with a negative `times` puts them back.
    pub fn book(&mut self, window: Window, amounts: &Amounts, times: i64) {
        let (first, end) = (self.split(window.from), self.split(window.until));
        self.0[first..end]
            .iter_mut()
            .for_each(|(_, free)| free.add(amounts, -times));
    }

    /// The step that begins at that very moment.
    fn split(&mut self, at: Timestamp) -> usize {
        let index = self.step_at(at);
        if self.0[index].0 >= at {
            return index;
        }
        self.0.insert(index + 1, (at, self.0[index].1.clone()));
        index + 1
    }
}
