//! Makes the equal parts of jobs one value, so that a waiting job costs little more memory than what is its alone.

use std::collections::HashSet;
use std::hash::Hash;

use crate::{Bytes, Job, JobKind, JobOptions, JobSpec, Owner, Resources, Shared, Totals};

/// The parts that jobs have had lately.
#[derive(Default)]
pub struct Interner {
    owners: Pool<Owner>,
    options: Pool<JobOptions>,
    resources: Pool<Resources>,
    totals: Pool<Totals>,
    paths: Pool<Bytes>,
}

impl Interner {
    /// The job stays equal to what it was. What is kept is copied first: left among the short-lived buffers of the
    /// request that brought it, it would pin twice its size of the heap.
    pub fn share(&mut self, job: &mut Job) {
        self.owners.share(&mut job.owner);
        self.totals.share(&mut job.requested);
        job.spec = JobSpec::clone(&job.spec).into();
        let spec = job.spec.edit();
        if !self.options.replace(&mut spec.options) {
            self.resources.share(&mut spec.options.edit().resources);
            self.options.add(&mut spec.options);
        }
        let mut paths = [
            Some(&mut spec.work_dir),
            Some(&mut spec.submit_dir),
            spec.command.as_mut(),
            None,
            None,
            None,
        ];
        if let JobKind::Batch(batch) = &mut spec.kind {
            [paths[3], paths[4], paths[5]] = [
                batch.stdin.as_mut(),
                batch.stdout.as_mut(),
                batch.stderr.as_mut(),
            ];
        }
        paths
            .into_iter()
            .flatten()
            .for_each(|path| self.paths.share(path));
    }
}

struct Pool<T> {
    values: HashSet<Shared<T>>,
    /// At this size, the values that no job has any more are dropped.
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self {
            values: HashSet::new(),
            sweep_at: 0,
        }
    }
}

impl<T: Clone + Eq + Hash> Pool<T> {
    fn share(&mut self, value: &mut Shared<T>) {
        if !self.replace(value) {
            self.add(value);
        }
    }

    fn replace(&self, value: &mut Shared<T>) -> bool {
        self.values
            .get(value)
            .map(|known| *value = known.clone())
            .is_some()
    }

    fn add(&mut self, value: &mut Shared<T>) {
        if self.values.len() >= self.sweep_at {
            self.values.retain(Shared::has_other_holders);
            self.sweep_at = 2 * self.values.len() + 64;
            self.values.shrink_to(self.sweep_at);
        }
        *value = T::clone(value).into();
        self.values.insert(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_unused_ones_are_dropped() {
        let (mut pool, mut first, mut second) = (Pool::default(), Shared::new(0), Shared::new(0));
        pool.share(&mut first);
        (1..10_000).for_each(|number| pool.share(&mut Shared::new(number)));
        pool.share(&mut second);
        assert!(first.is(&second));
        assert!(pool.values.len() < 100);
    }
}
