//! How many jobs a cluster has, for `slalom status` and `slalom stop`.

use slalom_client::Client;
use slalom_model::{JobFilter, Phase, Refusal};
use slalom_protocol::calls;

/// Each task of an array counts as a job.
#[derive(Clone, Copy, Default)]
pub struct JobCounts {
    /// All that have started and have not ended.
    pub running: u64,
    pub pending: u64,
}

impl JobCounts {
    /// Asks once, so it does not start a personal cluster.
    pub fn fetch(client: &Client) -> Result<Self, Refusal> {
        Self::fetch_in_phases(client, Phase::LIVE.to_vec())
    }

    /// Counts only the running jobs, which spares the controller a listing of the queue.
    pub fn fetch_running(client: &Client) -> Result<u64, Refusal> {
        let mut phases = Phase::LIVE.to_vec();
        phases.retain(|phase| ![Phase::Pending, Phase::SpecialExit].contains(phase));
        Ok(Self::fetch_in_phases(client, phases)?.running)
    }

    fn fetch_in_phases(client: &Client, phases: Vec<Phase>) -> Result<Self, Refusal> {
        let filter = JobFilter {
            phases,
            ..JobFilter::default()
        };
        let mut counts = Self::default();
        for job in client.call_once(calls::jobs(filter, false))?.jobs {
            if job.is_pending() {
                counts.pending += u64::from(job.count());
            } else {
                counts.running += u64::from(job.count());
            }
        }
        Ok(counts)
    }
}
