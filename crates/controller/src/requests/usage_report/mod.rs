//! Adds up a period of history, for sreport.
//!
//! The period's site records and then its jobs are read a page at a time, and each is added to sums
//! whose size does not depend on how many there are. Nothing is taken from the present nodes, and
//! the tree of accounts is taken as it was. So a past period's report never changes.
//!
//! | file | its job |
//! |---|---|
//! | `rows.rs` | what each user used in each account |
//! | `cluster.rs` | where the whole cluster's time went |
//! | `reservations.rs` | the period's reservations, and what their jobs used of them |
//! | `hours.rs` | sums by the hour |

mod cluster;
mod hours;
mod reservations;
mod rows;

use std::sync::Arc;

use slalom_model::accounting::{Amounts, Report, ReservationUse};
use slalom_model::{
    Fact, FactKind, HistoryFilter, Job, Period, Refusal, Run, SiteRecord, SiteRecordPage,
    SiteRecordQuery, Timestamp,
};
use slalom_scheduler::{Caller, Snapshot};

use self::cluster::ClusterSums;
use self::reservations::Reservations;
use self::rows::Rows;
use super::account_history::AccountHistory;
use super::history::Attempts;
use crate::controller::{Controller, blocking, now};

impl Controller {
    pub(super) async fn usage_report(
        &self,
        caller: Caller,
        filter: HistoryFilter,
    ) -> Result<Report, Refusal> {
        let snapshot = self.snapshot();
        let period = Period {
            start: filter.from.unwrap_or_default().max(Timestamp::default()),
            end: filter.until.unwrap_or(Timestamp::NEVER).min(now()),
        };
        let (former, first_finished, first_size) = self
            .read(|reader| {
                let first_size = reader.first_site_record(FactKind::ClusterSize)?;
                Ok((
                    reader.former_parents()?,
                    reader.first_submission()?,
                    first_size,
                ))
            })
            .await?;
        let accounts = AccountHistory {
            present: snapshot.directory().clone(),
            former,
        };
        let mut sums = Box::new(Sums {
            period,
            rows: Rows::new(caller, filter, accounts),
            cluster: ClusterSums::new(period),
            reservations: Reservations::default(),
        });
        let live = snapshot.records().filter(|job| !job.is_ended());
        let first_job = live.map(|job| job.submitted_at).chain(first_finished).min();
        if let (Some(first_job), Some(first_size)) = (first_job, first_size) {
            sums.add_time_before_records(first_job, first_size);
        }

        // An outage is compared with the reservations, so those come first.
        let first_kinds = [FactKind::ClusterSize, FactKind::Reservation];
        sums = self.add_site_records(sums, &first_kinds).await?;
        sums = blocking(move || {
            sums.cluster.settle_shared_nodes(&mut sums.reservations);
            sums
        })
        .await?;
        sums = self.add_site_records(sums, &[FactKind::Outage]).await?;
        // The whole cluster's figures need every job of the period, whatever else the filter says.
        sums = self.add_jobs(snapshot, period, sums, Sums::add_job).await?;
        blocking(move || sums.into_report()).await
    }

    /// What jobs have used of each reservation on the page, in all of its time.
    pub(super) async fn reservation_use(
        &self,
        page: SiteRecordPage,
    ) -> Result<Vec<ReservationUse>, Refusal> {
        let mut reservations = Box::new(Reservations::default());
        for (id, record) in page {
            if let Fact::Reservation(terms) = record.fact {
                reservations.add(id, record.period, terms);
            }
        }
        if let Some(period) = reservations.span() {
            let add = |reservations: &mut Reservations, job: &Job| {
                for sized in job.by_size() {
                    if let Some(held) = Held::by(&sized) {
                        reservations.add_job(job, &held, held.period);
                    }
                }
            };
            reservations = self
                .add_jobs(self.snapshot(), period, reservations, add)
                .await?;
        }
        Ok(reservations.into_uses())
    }

    async fn add_site_records(
        &self,
        sums: Box<Sums>,
        kinds: &[FactKind],
    ) -> Result<Box<Sums>, Refusal> {
        let query = SiteRecordQuery::new(kinds, sums.period.start, sums.period.end);
        let mut progress = (query, sums);
        let mut is_finished = false;
        while !is_finished {
            let add_page = self.read_on(progress, |(query, sums), reader| {
                let page = reader.site_records(query)?;
                query.pass(&page);
                let is_last = page.is_empty();
                for (id, SiteRecord { period, fact }) in page {
                    match fact {
                        Fact::ClusterSize(size) => sums.cluster.add_size(period, size.resources),
                        Fact::Reservation(terms) => sums.reservations.add(id, period, terms),
                        Fact::Outage(outage) => {
                            sums.cluster
                                .add_outage(period, &outage, &mut sums.reservations);
                        }
                        Fact::Transaction(_) => {}
                    }
                }
                Ok(is_last)
            });
            (progress, is_finished) = add_page.await?;
        }
        Ok(progress.1)
    }

    /// Adds each attempt that was live in the period to the sums.
    async fn add_jobs<S: Send + 'static>(
        &self,
        snapshot: Arc<Snapshot>,
        period: Period,
        sums: Box<S>,
        add: fn(&mut S, &Job),
    ) -> Result<Box<S>, Refusal> {
        let filter = HistoryFilter {
            from: Some(period.start),
            until: Some(period.end),
            every_attempt: true,
            ..HistoryFilter::default()
        };
        let mut progress = (Box::new(Attempts::new(snapshot, filter)), sums);
        while !progress.0.is_finished() {
            let add_page = self.read_on(progress, move |(attempts, sums), reader| {
                for job in attempts.next_page(reader)? {
                    add(sums, &job);
                }
                Ok(())
            });
            (progress, ()) = add_page.await?;
        }
        Ok(progress.1)
    }
}

struct Sums {
    period: Period,
    rows: Rows,
    cluster: ClusterSums,
    reservations: Reservations,
}

impl Sums {
    /// A store of an earlier format has jobs from before its first record of the cluster's size.
    /// The cluster is taken to have had that size since the first of them.
    fn add_time_before_records(&mut self, first_job: Timestamp, first_size: SiteRecord) {
        if let Fact::ClusterSize(size) = first_size.fact {
            let period = Period {
                start: first_job,
                end: first_size.period.start,
            };
            self.cluster.add_size(period, size.resources);
        }
    }

    fn add_job(&mut self, job: &Job) {
        let started_at = job.run().map_or(job.submitted_at, |run| run.started_at);
        for sized in job.by_size() {
            self.add_one_size(&sized, started_at);
        }
    }

    /// `started_at` is when the job started, in its first size.
    fn add_one_size(&mut self, job: &Job, started_at: Timestamp) {
        self.cluster.add_waiting_time(job);
        let Some(held) = Held::by(job) else {
            return;
        };
        if held.period.start >= self.period.end || held.period.end < self.period.start {
            return;
        }
        let within = overlap(held.period, self.period);
        self.rows.add_job(job, started_at, &held, within);
        self.cluster.add_job(&held, within);
        for (reservation, part) in self.reservations.add_job(job, &held, within) {
            self.cluster.leave_to_reservation(&held, part, reservation);
        }
    }

    fn into_report(mut self) -> Report {
        for reservation in self.reservations.all() {
            let within = overlap(reservation.period, self.period);
            if reservation.is_tracked() && seconds_of(within) > 0 {
                self.cluster.add_reservation(reservation, within);
                self.rows.add_idle_time(reservation, within);
            }
        }
        let mut report = self.cluster.into_report();
        self.rows.move_into(&mut report);
        report
    }
}

/// What a job held, and when.
struct Held<'a> {
    run: &'a Run,
    /// Up to the present, if the job still runs.
    period: Period,
    resources: Amounts,
}

impl<'a> Held<'a> {
    fn by(job: &'a Job) -> Option<Self> {
        let run = job.run()?;
        let period = Period {
            start: run.started_at,
            end: job.outcome().map_or_else(now, |outcome| outcome.at),
        };
        let resources = Amounts::of(&job.allocated()?, &run.allocation.licenses);
        Some(Self {
            run,
            period,
            resources,
        })
    }

    /// For how many seconds of that part of its run the job was not suspended.
    ///
    /// Of some suspensions a record has only the sum, as when it came from Slurm. Each part is
    /// spared its share of those.
    fn seconds_in(&self, part: Period) -> u64 {
        let lasting = self.run.suspended_since.map(|start| Period {
            start,
            end: self.period.end,
        });
        let awake_in = |span: Period| {
            let suspensions = self.run.suspensions.iter().copied().chain(lasting);
            let stopped = suspensions.map(|suspension| seconds_of(overlap(suspension, span)));
            seconds_of(span).saturating_sub(stopped.sum())
        };
        let whole_run = awake_in(self.period);
        let running = self.run.elapsed_seconds(self.period.end).unsigned_abs();
        if running >= whole_run {
            return awake_in(part);
        }
        awake_in(part).saturating_mul(running) / whole_run
    }
}

/// It ends before it starts if the two do not meet.
fn overlap(one: Period, other: Period) -> Period {
    Period {
        start: one.start.max(other.start),
        end: one.end.min(other.end),
    }
}

/// Reports count in whole seconds, as sacct shows them.
fn seconds_of(period: Period) -> u64 {
    period.seconds().max(0).unsigned_abs()
}

fn add_resource_seconds(sums: &mut Amounts, resources: &Amounts, seconds: u64) {
    for (name, count) in resources.iter() {
        sums.add(name, count.saturating_mul(seconds));
    }
}
