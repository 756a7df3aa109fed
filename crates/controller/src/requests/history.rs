//! Lists jobs whether they are live or finished, for sacct and all else that reads history.
//!
//! The answer is read and sent a page at a time, so the controller's memory does not grow with it.
//! While a page waits for a slow command, no thread and no transaction is held.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use slalom_model::{
    Attempt, Fault, HistoryFilter, Job, JobFilter, JobId, JobRef, Refusal, Shared, Step,
};
use slalom_protocol::{HistoryPage, JoinedPages, Listing, Reply, frame};
use slalom_scheduler::{Caller, Snapshot};
use slalom_store::{Error, HistoryScan, Reader, StepScan};
use slalom_transport::Stream;

use super::follow::send_frame;
use super::privacy::JobPrivacy;
use crate::controller::Controller;

/// A page has about this many jobs at most.
const PAGE_JOBS: usize = 256;

impl Controller {
    /// Sends the pages, and gives the listing that ends them.
    ///
    /// A command of release 0.1.0 knows no pages, and gets all the jobs in that listing.
    pub(super) async fn list_history(
        &self,
        caller: Caller,
        filter: HistoryFilter,
        stream: &mut Stream,
    ) -> Result<Listing, Refusal> {
        let snapshot = self.snapshot();
        let mut listing = Listing {
            about: self.about(&snapshot),
            ..Listing::default()
        };
        let in_pages = filter.in_pages;
        let mut pages = Box::new(Pages::new(snapshot, caller, filter));
        let mut joined = JoinedPages::default();
        while !pages.is_finished() {
            if in_pages {
                let frame;
                (pages, frame) = self
                    .read_on(pages, |pages, reader| {
                        Ok(frame::encode(&Reply::HistoryPage(pages.next(reader)?)))
                    })
                    .await?;
                send_frame(stream, &frame).await?;
            } else {
                let page;
                (pages, page) = self
                    .read_on(pages, |pages, reader| pages.next(reader))
                    .await?;
                joined.add(page);
            }
        }
        listing.unknown = pages.unknown_jobs();
        joined.fill(&mut listing);
        Ok(listing)
    }

    /// The record with the lowest id among those that `wanted` names, however long ago it ended.
    pub(super) async fn first_record_anywhere(
        &self,
        wanted: JobRef,
    ) -> Result<Shared<Job>, Refusal> {
        let mut attempts = self.last_attempts_of(&wanted);
        while !attempts.is_finished() {
            let page;
            (attempts, page) = self.read_on(attempts, Attempts::next_page).await?;
            if let Some(first) = page.into_iter().next() {
                return Ok(first);
            }
        }
        Err(never_existed(&wanted))
    }

    /// A job's record, from the snapshot if that still has it.
    pub(super) async fn job_anywhere(
        &self,
        snapshot: &Snapshot,
        id: JobId,
    ) -> Result<Shared<Job>, Refusal> {
        match snapshot.job(id) {
            Some(job) => Ok(job),
            None => self.first_record_anywhere(id.into()).await,
        }
    }

    /// The last attempt of each job that `wanted` names.
    pub(super) fn last_attempts_of(&self, wanted: &JobRef) -> Attempts {
        let filter = HistoryFilter {
            jobs: JobFilter::of(wanted.clone()),
            ..HistoryFilter::default()
        };
        Attempts::new(self.snapshot(), filter)
    }
}

pub(super) fn never_existed(job: &JobRef) -> Refusal {
    Fault::INVALID_JOB.because(format!("there has never been a job {job}"))
}

/// The attempts that a filter matches, in order: the live ones of a snapshot, merged with the
/// finished ones of the store.
///
/// The snapshot is older than every read of the store. So a job that ends meanwhile is in both, and
/// never in neither.
pub(super) struct Attempts {
    snapshot: Arc<Snapshot>,
    filter: HistoryFilter,
    /// `None` until the first page, since finding them can take a look at the whole queue.
    live: Option<VecDeque<Attempt>>,
    scan: HistoryScan,
    /// Read from the store, and not yet given out.
    finished: VecDeque<Shared<Job>>,
    /// The latest attempt found. It is held back until it is known whether a later one replaces it.
    held_back: Option<Shared<Job>>,
}

impl Attempts {
    pub fn new(snapshot: Arc<Snapshot>, filter: HistoryFilter) -> Self {
        Self {
            snapshot,
            scan: HistoryScan::new(filter.clone()),
            filter,
            live: None,
            finished: VecDeque::new(),
            held_back: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        let has_no_live = self.live.as_ref().is_some_and(VecDeque::is_empty);
        has_no_live && self.finished.is_empty() && self.scan.is_finished()
    }

    /// It reads at most one page of the store, so it can be empty before the end.
    pub fn next_page(&mut self, reader: &Reader) -> Result<Vec<Shared<Job>>, Error> {
        if self.live.is_none() {
            self.live = Some(live_attempts(&self.snapshot, &self.filter));
        }
        if self.finished.is_empty() {
            self.finished = self.scan.next_page(reader)?.into();
        }
        let mut page = Vec::new();
        while page.len() < PAGE_JOBS
            && let Some(next) = self.next_known()
        {
            let id = next.id;
            if let Some(earlier) = self.held_back.replace(next)
                && (earlier.id != id || self.filter.every_attempt)
            {
                page.push(earlier);
            }
        }
        if self.is_finished() {
            page.extend(self.held_back.take());
        }
        Ok(page)
    }

    /// The next attempt, unless it takes another read of the store to tell which that is.
    fn next_known(&mut self) -> Option<Shared<Job>> {
        let live = self.live.as_mut()?;
        let Some(finished) = self.finished.front().map(|job| job.current_attempt()) else {
            if !self.scan.is_finished() {
                return None;
            }
            return self.snapshot.job(live.pop_front()?.job);
        };
        match live.front() {
            Some(first) if *first < finished => return self.snapshot.job(live.pop_front()?.job),
            // It has ended since the snapshot.
            Some(first) if *first == finished => drop(live.pop_front()),
            _ => {}
        }
        self.finished.pop_front()
    }
}

fn live_attempts(snapshot: &Snapshot, filter: &HistoryFilter) -> VecDeque<Attempt> {
    let mut attempts = VecDeque::new();
    let mut consider = |job: &Job| {
        if !job.is_ended() && filter.matches(job) {
            attempts.push_back(job.current_attempt());
        }
    };
    let named = &filter.jobs.jobs;
    if named.is_empty() {
        for job in snapshot.records() {
            consider(job);
        }
    } else {
        let ids: BTreeSet<JobId> = named
            .iter()
            .flat_map(|wanted| snapshot.resolve(wanted))
            .collect();
        for job in ids.into_iter().filter_map(|id| snapshot.job(id)) {
            consider(&job);
        }
    }
    attempts
}

/// The pages of one answer: the jobs that the caller may see, each page followed by their steps.
struct Pages {
    attempts: Attempts,
    privacy: JobPrivacy,
    /// The ended steps of the last page's jobs.
    steps: StepScan,
    is_first: bool,
    has_found_any: bool,
}

impl Pages {
    fn new(snapshot: Arc<Snapshot>, caller: Caller, filter: HistoryFilter) -> Self {
        Self {
            privacy: JobPrivacy::of_history(caller, &filter.jobs.jobs),
            attempts: Attempts::new(snapshot, filter),
            steps: StepScan::default(),
            is_first: true,
            has_found_any: false,
        }
    }

    fn is_finished(&self) -> bool {
        self.attempts.is_finished() && self.steps.is_finished()
    }

    fn next(&mut self, reader: &Reader) -> Result<HistoryPage, Error> {
        let mut jobs = Vec::new();
        let mut steps = Vec::new();
        if self.steps.is_finished() {
            jobs = self.attempts.next_page(reader)?;
            self.has_found_any |= !jobs.is_empty();
            self.privacy.retain_visible(&mut jobs);
            if self.attempts.filter.with_steps {
                steps = self.begin_steps_of(&jobs);
            }
        }
        // After the running steps, so that one that has ended since the snapshot is shown as ended.
        steps.extend(self.steps.next_page(reader)?);
        steps.retain(|step| step.key.step.is_listed());
        Ok(HistoryPage {
            is_first: std::mem::take(&mut self.is_first),
            jobs,
            steps,
        })
    }

    /// Begins the scan of these jobs' ended steps, and gives their running ones.
    fn begin_steps_of(&mut self, jobs: &[Shared<Job>]) -> Vec<Shared<Step>> {
        let started = jobs.iter().filter(|job| job.run().is_some());
        let attempts = started.map(|job| job.current_attempt());
        self.steps = StepScan::of(attempts.clone());
        let snapshot = &self.attempts.snapshot;
        attempts
            .flat_map(|attempt| snapshot.steps_of(attempt))
            .cloned()
            .collect()
    }

    /// After the last page: the ids that name only hidden jobs, or the only id if it names nothing.
    fn unknown_jobs(&self) -> Vec<JobRef> {
        let named = &self.attempts.filter.jobs.jobs;
        if named.len() == 1 && !self.has_found_any {
            return named.clone();
        }
        self.privacy.hidden_among(named)
    }
}
