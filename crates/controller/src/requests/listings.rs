//! Requests that only look. They read a snapshot and the store, so polling cannot delay scheduling.

use std::collections::BTreeMap;

use slalom_model::{Bytes, Fault, HistoryFilter, Job, JobFilter, JobRef, Refusal, Shared};
use slalom_protocol::{About, Cluster, Listing, Reply, frame};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};

use crate::controller::{Controller, blocking};
use crate::engine::now;

impl Controller {
    pub(crate) fn about(&self, snapshot: &Snapshot) -> About {
        let (config, hidden) = (
            self.config(),
            snapshot
                .partitions()
                .iter()
                .filter(|partition| partition.hidden),
        );
        About {
            cluster_name: config.cluster_name.clone(),
            tracked_resources: config.tracked_resources.clone(),
            hidden_partitions: hidden.map(|partition| partition.name.clone()).collect(),
        }
    }

    pub(crate) async fn jobs(
        &self,
        filter: JobFilter,
        with_steps: bool,
    ) -> Result<Listing, Refusal> {
        let snapshot = self.snapshot();
        let (about, is_quick) = (self.about(&snapshot), snapshot.is_quick(&filter));
        let list = move || {
            let (mut jobs, unknown) = snapshot.select(&filter);
            jobs.retain(|job| !job.spec.is_unallocated || !filter.jobs.is_empty());
            let completing = jobs
                .iter()
                .filter(|job| matches!(job.state, slalom_model::JobState::Completing { .. }));
            let completing_on = completing
                .map(|job| (job.id, snapshot.busy_nodes(job)))
                .collect();
            let steps = jobs
                .iter()
                .filter(|_| with_steps)
                .flat_map(|job| snapshot.steps_of(job.current_attempt()))
                .filter(|step| step.key.step.is_listed())
                .cloned()
                .collect();
            Listing {
                jobs,
                steps,
                unknown,
                about,
                completing_on,
            }
        };
        if is_quick {
            Ok(list())
        } else {
            blocking(list).await
        }
    }

    /// The snapshot is taken before the store is read, so a job that ends meanwhile is in both, never in neither.
    pub(crate) async fn history(&self, filter: HistoryFilter) -> Result<Listing, Refusal> {
        let snapshot = self.snapshot();
        let about = self.about(&snapshot);
        self.read(move |reader| {
            let (live, _) = snapshot.select(&JobFilter {
                jobs: filter.jobs.jobs.clone(),
                users: filter.jobs.users.clone(),
                phases: slalom_model::Phase::LIVE.to_vec(),
                ..JobFilter::default()
            });
            let mut attempts: BTreeMap<_, _> = live
                .into_iter()
                .filter(|job| filter.admits(job))
                .map(|job| (job.current_attempt(), job))
                .collect();
            reader.each_finished(filter.clone(), |job| {
                attempts.insert(job.current_attempt(), job);
            })?;
            let mut jobs: Vec<Shared<Job>> = attempts.into_values().rev().collect();
            if !filter.every_attempt {
                jobs.dedup_by_key(|job| job.id);
            }
            jobs.reverse();
            let mut steps = BTreeMap::new();
            if filter.with_steps {
                for job in &jobs {
                    let running = snapshot.steps_of(job.current_attempt());
                    steps.extend(running.map(|step| (step.key, step.clone())));
                }
                let mut scan =
                    slalom_store::StepScan::of(jobs.iter().map(|job| job.current_attempt()));
                while !scan.is_finished() {
                    steps.extend(
                        scan.next_page(reader)?
                            .into_iter()
                            .map(|step| (step.key, step)),
                    );
                }
            }
            let unknown = filter.jobs.jobs.iter().filter(|wanted| {
                filter.jobs.jobs.len() == 1 && !jobs.iter().any(|job| wanted.touches(job))
            });
            let steps = steps
                .into_values()
                .filter(|step| step.key.step.is_listed())
                .collect();
            Ok(Listing {
                unknown: unknown.cloned().collect(),
                jobs,
                steps,
                about,
                completing_on: BTreeMap::new(),
            })
        })
        .await
    }

    /// The latest attempts of what an id names, however long ago they ended.
    pub(crate) async fn find_anywhere(&self, job: JobRef) -> Result<Vec<Shared<Job>>, Refusal> {
        let missing = Fault::INVALID_JOB.because(format!("there has never been a job {job}"));
        let listing = self
            .history(HistoryFilter {
                jobs: JobFilter::of(job),
                ..HistoryFilter::default()
            })
            .await?;
        Some(listing.jobs)
            .filter(|jobs| !jobs.is_empty())
            .ok_or(missing)
    }

    /// Whole: [`Self::cluster_shown_to`] applies PrivateData.
    pub(super) fn cluster(&self) -> Cluster {
        let snapshot = self.snapshot();
        let (partitions, licenses) = (snapshot.partitions().to_vec(), snapshot.licenses().to_vec());
        Cluster {
            nodes: snapshot.nodes().cloned().collect(),
            partitions,
            licenses,
            reservations: snapshot.reservations().to_vec(),
            preempt_mode: Some(self.config().policy.preemption.shown_mode()),
            about: self.about(&snapshot),
            ..Cluster::default()
        }
    }

    pub(crate) fn settings(&self) -> Vec<(String, String)> {
        let mut settings = self.config().shown();
        let booted = (
            "BOOT_TIME",
            self.started_at.iso(&jiff::tz::TimeZone::system()),
        );
        for (key, value) in [
            booted,
            ("NEXT_JOB_ID", self.snapshot().next_job_id().to_string()),
        ] {
            let place = settings
                .iter()
                .position(|(other, _)| other.to_lowercase() > key.to_lowercase());
            settings.insert(place.unwrap_or(settings.len()), (key.to_owned(), value));
        }
        settings
    }

    pub(crate) async fn script(&self, caller: &Caller, job: JobRef) -> Result<Reply, Refusal> {
        let job = self.find_anywhere(job).await?.swap_remove(0);
        authorize(caller, Operation::ReadScript(&job))?;
        let batch = job
            .spec
            .batch()
            .ok_or_else(|| Fault::ONLY_BATCH.because("the job has no script"))?;
        let script = batch.script;
        let (script, context) = self
            .read(move |reader| Ok((reader.content(script)?, reader.environment(&job, now())?)))
            .await?;
        let is_context_dropped = context.is_none();
        let context = match context {
            Some(bytes) => frame::from_bytes(&bytes)
                .map_err(|error| Fault::NOT_SAVED.because(error.to_string()))?,
            None => Default::default(),
        };
        Ok(Reply::Script {
            script: Bytes(script),
            context,
            is_context_dropped,
        })
    }
}
