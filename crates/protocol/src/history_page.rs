//! The pages in which history is sent, so that the controller never holds a whole answer.

use std::collections::{BTreeMap, HashMap};

use minicbor::{Decode, Encode};
use slalom_model::{Job, JobId, Shared, Step, StepKey};

use crate::Listing;

/// A part of the answer to [`crate::Request::History`]. It can be empty.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct HistoryPage {
    /// A request that is sent again starts over, so the pages before this one are void.
    #[n(0)]
    pub is_first: bool,
    /// Ordered by id and attempt, and after those of the page before.
    #[cbor(n(1), with = "rows")]
    pub jobs: Vec<Shared<Job>>,
    /// Steps of this page's jobs or of earlier pages'. Of two with one key, the later counts.
    #[n(2)]
    pub steps: Vec<Shared<Step>>,
}

/// Puts the pages of an answer together.
#[derive(Default)]
pub struct JoinedPages {
    jobs: Vec<Shared<Job>>,
    steps: BTreeMap<StepKey, Shared<Step>>,
}

impl JoinedPages {
    pub fn add(&mut self, page: HistoryPage) {
        if page.is_first {
            *self = Self::default();
        }
        self.jobs.extend(page.jobs);
        for step in page.steps {
            self.steps.insert(step.key, step);
        }
    }

    /// Adds the jobs and steps to the listing that ended the pages.
    pub fn fill(self, listing: &mut Listing) {
        listing.jobs.extend(self.jobs);
        listing.steps.extend(self.steps.into_values());
    }
}

/// Encodes a page's jobs so that an array's request is sent once, and not with each task.
mod rows {
    use minicbor::decode::{self, Decoder};
    use minicbor::encode::{self, Encoder};

    use super::*;

    #[derive(Encode, Decode)]
    struct Row {
        #[n(0)]
        job: Shared<Job>,
        /// The position of an earlier job with the same request. This job's own is then empty.
        #[n(1)]
        request_of: Option<usize>,
    }

    pub fn encode<C, W: encode::Write>(
        jobs: &[Shared<Job>],
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        let empty_request = Shared::default();
        // For each array, the position of the last task that was sent with its request.
        let mut sent_whole: HashMap<JobId, usize> = HashMap::new();
        out.array(jobs.len() as u64)?;
        for (position, job) in jobs.iter().enumerate() {
            let mut row = Row {
                job: job.clone(),
                request_of: None,
            };
            if let Some(array) = &job.array {
                match sent_whole.get(&array.id) {
                    Some(&earlier) if jobs[earlier].request == job.request => {
                        row.job.edit().request = Shared::clone(&empty_request);
                        row.request_of = Some(earlier);
                    }
                    _ => {
                        sent_whole.insert(array.id, position);
                    }
                }
            }
            row.encode(out, context)?;
        }
        Ok(())
    }

    pub fn decode<C>(
        input: &mut Decoder,
        context: &mut C,
    ) -> Result<Vec<Shared<Job>>, decode::Error> {
        let mut jobs: Vec<Shared<Job>> = Vec::new();
        for row in input.array_iter_with::<C, Row>(context)? {
            let Row {
                mut job,
                request_of,
            } = row?;
            if let Some(position) = request_of {
                let Some(earlier) = jobs.get(position) else {
                    return Err(decode::Error::message(
                        "a job has the request of a later one",
                    ));
                };
                job.edit().request = earlier.request.clone();
            }
            jobs.push(job);
        }
        Ok(jobs)
    }
}
