//! Makes the equal parts of jobs one value, so that a waiting job costs little more memory than
//! what is its alone.

use std::hash::Hash;

use foldhash::HashSet;

use crate::{Admitted, Bytes, Job, JobKind, JobOptions, JobRequest, Owner, Resources, Shared};

/// The parts that jobs have had lately.
#[derive(Default)]
pub struct Interner {
    owners: Pool<Owner>,
    options: Pool<JobOptions>,
    admitted: Pool<Admitted>,
    resources: Pool<Resources>,
    paths: Pool<Bytes>,
}

impl Interner {
    /// Points the job's parts at equal ones that are known. The job stays equal to what it was.
    ///
    /// What is kept is copied first. Left among the short-lived buffers of the message that brought
    /// it, it would pin twice its size of the heap.
    pub fn share(&mut self, job: &mut Job) {
        self.owners.share(&mut job.owner);

        if !self.admitted.replace(&mut job.admitted) {
            self.resources.share(&mut job.admitted.edit().resources);
            self.admitted.add(&mut job.admitted);
        }

        job.request = JobRequest::clone(&job.request).into();
        let request = job.request.edit();
        if !self.options.replace(&mut request.options) {
            self.resources.share(&mut request.options.edit().resources);
            self.options.add(&mut request.options);
        }
        self.paths.share(&mut request.work_dir);
        self.paths.share(&mut request.submit_dir);
        if let Some(command) = &mut request.command {
            self.paths.share(command);
        }
        if let JobKind::Batch(batch) = &mut request.kind {
            let patterns = [&mut batch.stdin, &mut batch.stdout, &mut batch.stderr];
            for pattern in patterns.into_iter().flatten() {
                self.paths.share(pattern);
            }
        }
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
            values: HashSet::default(),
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
        for number in 1..10_000 {
            pool.share(&mut Shared::new(number));
        }
        pool.share(&mut second);
        assert!(first.is(&second));
        assert!(pool.values.len() < 100);
    }
}
