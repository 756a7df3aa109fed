//! `--licenses=a|b`: a job that needs any one of several licenses.
//!
//! A waiting job asks for the first, and all other code knows only that one. If it cannot be had,
//! the pass tries the job with the first of the others that can.

use slalom_model::{Job, Shared};

use super::Pass;
use crate::placement::Applicant;

impl Pass<'_> {
    /// The job as it would be with the first of its other choices that is free and within its
    /// limits.
    pub(super) fn with_other_license(&self, applicant: Applicant) -> Option<[Shared<Job>; 1]> {
        let [job] = applicant.jobs else {
            return None;
        };
        let cluster = self.scheduler.cluster();
        let choices = job.admitted.resources.license_choices.as_ref()?;
        for choice in choices.iter().skip(1) {
            let mut variant = job.clone();
            variant.edit().admitted.edit().resources.edit().licenses = vec![choice.clone()];
            let variant = [variant];
            let candidate = Applicant::new(&variant, applicant.partitions);
            if self.planner.leaves_licenses_for(&cluster, candidate)
                && cluster
                    .allowed_by_limits(&variant, applicant.partitions)
                    .is_ok()
            {
                return Some(variant);
            }
        }
        None
    }
}
