//! Requests about accounts, shares, priorities and past usage, and what of them each caller is shown.

use std::collections::{BTreeMap, BTreeSet};

use slalom_config::Privacy;
use slalom_model::accounting::{AdminLevel, Amounts, Association, AssociationKey, CPU, Directory, Report, ReportRow};
use slalom_model::{HistoryFilter, Job, JobFilter, JobRef, Phase, Refusal, Shared, Timestamp};
use slalom_scheduler::{Caller, Operation, Private, Rights, authorize};
use slalom_wire::{AccountingReply, AccountingRequest, Listing, Reply, ShareListing};

use crate::controller::{Controller, blocking};
use crate::engine::now;

fn sees(caller: &Caller, thing: Private) -> bool {
    authorize(caller, Operation::See(thing)).is_ok()
}

fn hides_jobs_from(caller: &Caller) -> bool {
    caller.rights.as_ref().is_some_and(|rights| rights.privacy.jobs)
}

/// A job that is hidden is unknown, if it was among those `named`.
pub(crate) fn jobs_shown_to(caller: &Caller, named: Vec<JobRef>, mut listing: Listing) -> Listing {
    if hides_jobs_from(caller) {
        let hidden: Vec<_> = listing.jobs.extract_if(.., |job| !sees(caller, Private::Job(job))).collect();
        let hidden: BTreeSet<_> = hidden.iter().flat_map(|job| [job.id, job.family()]).collect();
        listing.unknown.extend(named.into_iter().filter(|wanted| hidden.contains(&wanted.job)));
        let shown: BTreeSet<_> = listing.jobs.iter().map(|job| job.id).collect();
        listing.steps.retain(|step| shown.contains(&step.key.attempt.job));
        listing.completing_on.retain(|id, _| shown.contains(id));
    }
    listing
}

impl Controller {
    pub(crate) async fn check_visible(&self, caller: &Caller, job: JobRef) -> Result<(), Refusal> {
        if !hides_jobs_from(caller) {
            return Ok(());
        }
        authorize(caller, Operation::See(Private::Job(&self.find_anywhere(job).await?[0])))
    }

    /// `None` where everybody but the administrators is alike. Root on a node can be any user there, so a level counts
    /// only from the hosts that administrators' requests are taken from.
    pub(crate) async fn rights_of(&self, caller: &Caller, is_from_admin_host: bool) -> Result<Option<Rights>, Refusal> {
        let (directory, privacy) = (self.snapshot().directory().clone(), self.config().policy.private);
        if caller.is_admin || (privacy == Privacy::default() && directory.last_ids == Directory::FIRST_IDS) {
            return Ok(None);
        }
        let user = self.people.find(caller.uid, Some(caller.gid)).await?.owner.user.clone();
        let level = directory.users.get(&user).filter(|_| is_from_admin_host).map_or(AdminLevel::None, |own| own.level);
        Ok(Some(Rights { user, level, directory, privacy }))
    }

    pub(crate) async fn accounting(&self, caller: Caller, request: AccountingRequest) -> Result<Reply, Refusal> {
        let snapshot = self.snapshot();
        let about = self.about(&snapshot);
        let reply = match request {
            AccountingRequest::Edit { edits, is_trial } => {
                let uid = caller.uid;
                let made = self
                    .decide(move |engine| engine.scheduler.edit_directory(&caller, &edits, is_trial).map(|()| edits));
                for edit in made.await?.iter().filter(|_| !is_trial) {
                    tracing::info!(by = uid, "{:?} {}: {:?}", edit.verb, edit.subject, edit.settings);
                }
                return Ok(Reply::Done);
            }
            AccountingRequest::Directory => {
                AccountingReply::Directory(blocking(move || visible(&caller, snapshot.directory())).await?, about)
            }
            AccountingRequest::Shares { accounts, users } => {
                let listing = self.decide(move |engine| {
                    let is_wanted = |Association { key, .. }: &Association| {
                        (accounts.is_empty() || accounts.contains(&key.account))
                            && (users.is_empty() || !key.is_user() || users.contains(&key.user))
                            && sees(&caller, Private::Usage(key))
                    };
                    let holders = engine.scheduler.shareholders(is_wanted);
                    let mut qos = engine.scheduler.consumption_by_qos();
                    qos.retain(|_| sees(&caller, Private::Usage(&AssociationKey::default())));
                    Ok(ShareListing { holders, qos, is_fair_tree: engine.config.policy.priority.is_fair_tree, about })
                });
                AccountingReply::Shares(listing.await?)
            }
            AccountingRequest::Priorities(filter) => {
                let weights = snapshot.weights().cloned();
                let mut jobs = blocking(move || snapshot.ranked(&filter)).await?;
                jobs.retain(|ranked| sees(&caller, Private::Job(&ranked.job)));
                AccountingReply::Priorities(weights, jobs)
            }
            AccountingRequest::Report(filter) => {
                let report = self.read(move |reader| {
                    let mut sums = Sums::over(&filter);
                    let live = snapshot.select(&JobFilter { phases: Phase::LIVE.to_vec(), ..JobFilter::default() }).0;
                    let mut live: BTreeMap<_, _> = live.into_iter().map(|job| (job.current_attempt(), job)).collect();
                    reader.each_finished(sums.from, sums.until, |job| {
                        live.remove(&job.current_attempt());
                        sums.add(&job);
                    })?;
                    live.values().for_each(|job| sums.add(job));
                    let first = live.values().map(|job| job.submitted_at).chain(reader.first_submission()?).min();
                    let seconds =
                        first.map_or(0, |first| (sums.until.seconds() - first.max(sums.from).seconds()).max(0));
                    Ok(Report { seconds: seconds.unsigned_abs(), ..sums.report(&caller, snapshot.capacity()) })
                });
                AccountingReply::Report(report.await?)
            }
        };
        Ok(Reply::Accounting(Box::new(reply)))
    }
}

/// The associations of the accounts above a visible one stay, because it inherits from them.
fn visible(caller: &Caller, whole: &Shared<Directory>) -> Shared<Directory> {
    if caller.rights.as_ref().is_none_or(|rights| !rights.privacy.users && !rights.privacy.accounts) {
        return whole.clone();
    }
    let mut directory = (**whole).clone();
    let shown = whole.associations.values().filter(|own| match own.key.is_user() {
        true => sees(caller, Private::Association(&own.key)),
        false => sees(caller, Private::Account(&own.key.account)),
    });
    let shown: BTreeSet<u32> = shown.flat_map(|own| whole.lineage(own)).map(|own| own.id).collect();
    directory.associations.retain(|_, own| shown.contains(&own.id));
    directory.accounts.retain(|name, _| sees(caller, Private::Account(name)));
    directory.users.retain(|name, _| sees(caller, Private::User(name)));
    for account in directory.accounts.values_mut().filter(|account| !account.coordinators.is_empty()) {
        account.edit().coordinators.retain(|name| directory.users.contains_key(name));
    }
    directory.into()
}

/// Adds jobs up one at a time, so that a long history needs little memory.
struct Sums<'a> {
    filter: &'a HistoryFilter,
    from: Timestamp,
    until: Timestamp,
    rows: BTreeMap<(AssociationKey, u32), (u64, Amounts)>,
    allocated: Amounts,
    /// By second: the change in the CPUs that are held, and in those that are waited for.
    changes: BTreeMap<i64, [i64; 2]>,
}

impl<'a> Sums<'a> {
    fn over(filter: &'a HistoryFilter) -> Self {
        let (from, until) = (filter.from.unwrap_or_default(), filter.until.unwrap_or(Timestamp::NEVER).min(now()));
        Self { filter, from, until, rows: BTreeMap::new(), allocated: Amounts::default(), changes: BTreeMap::new() }
    }

    /// How many seconds of it lie in the period.
    fn note(&mut self, kind: usize, cpus: i64, first: Timestamp, last: Option<Timestamp>) -> u64 {
        let (first, last) = (first.max(self.from).seconds(), last.unwrap_or(self.until).min(self.until).seconds());
        if first < last {
            self.changes.entry(first).or_default()[kind] += cpus;
            self.changes.entry(last).or_default()[kind] -= cpus;
        }
        (last - first).max(0).unsigned_abs()
    }

    fn add(&mut self, job: &Job) {
        let ended_at = job.outcome().map(|outcome| outcome.at);
        if let Some(eligible_at) = job.eligible_at {
            let cpus = i64::from(job.requested.cpus) * i64::from(job.count());
            self.note(1, cpus, eligible_at, job.run().map(|run| run.started_at).or(ended_at));
        }
        let Some((run, totals)) = job.run().zip(job.allocated()).filter(|(run, _)| run.started_at < self.until) else {
            return;
        };
        let seconds = self.note(0, totals.cpus.into(), run.started_at, ended_at);
        let held = Amounts::of(&totals, &run.allocation.licenses);
        let add_to =
            |sums: &mut Amounts| held.iter().for_each(|(name, count)| sums.add(name, count.saturating_mul(seconds)));
        add_to(&mut self.allocated);
        let named = &self.filter.jobs.jobs;
        if self.filter.admits(job) && (named.is_empty() || named.iter().any(|wanted| wanted.touches(job))) {
            let key = AssociationKey::of_user(job.spec.account.as_deref().unwrap_or_default(), &job.owner.user, "");
            let (jobs, sums) = self.rows.entry((key, totals.cpus)).or_default();
            *jobs += 1;
            add_to(sums);
        }
    }

    fn report(self, caller: &Caller, capacity: Amounts) -> Report {
        let (mut held, mut wanted, mut before) = (0_i64, 0_i64, 0);
        let mut report = Report { allocated: self.allocated, ..Report::default() };
        for (second, [more_held, more_wanted]) in self.changes {
            let idle = (capacity.get(CPU) as i64 - held).max(0);
            let over_time = |cpus: i64| cpus.saturating_mul(second - before).unsigned_abs();
            report.planned = report.planned.saturating_add(over_time(wanted.min(idle)));
            report.overcommitted = report.overcommitted.saturating_add(over_time(wanted - wanted.min(idle)));
            (held, wanted, before) = (held + more_held, wanted + more_wanted, second);
        }
        let rows = self.rows.into_iter().filter(|((key, _), _)| sees(caller, Private::Usage(key)));
        let rows = rows.map(|((key, cpus), (jobs, seconds))| ReportRow {
            account: key.account,
            user: key.user,
            cpus,
            jobs,
            seconds,
        });
        Report { rows: rows.collect(), capacity, ..report }
    }
}
