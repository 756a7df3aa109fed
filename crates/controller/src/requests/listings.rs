//! Requests that only look at the present: the queue, the nodes, the settings and single jobs.

use std::collections::BTreeMap;

use slalom_model::{Bytes, Context, Fault, JobFilter, JobId, JobRef, JobState, Refusal, StepKey};
use slalom_protocol::{About, Cluster, Listing, Measurement, Reply, frame};
use slalom_scheduler::{Caller, Operation, Snapshot, authorize};

use super::privacy::JobPrivacy;
use crate::controller::{Controller, blocking, now};
use crate::failover::own_rank;

impl Controller {
    pub(super) async fn pong(&self) -> Result<Reply, Refusal> {
        Ok(Reply::Pong {
            pid: std::process::id(),
            started_at: self.started_at,
            rank: own_rank(&self.config()).unwrap_or(0) as u32,
            standbys: self.standbys().await?,
            now: Some(now()),
        })
    }

    /// What a command needs to know of the cluster to display any listing.
    pub(super) fn about(&self, snapshot: &Snapshot) -> About {
        let config = self.config();
        let mut about = About {
            cluster_name: config.cluster_name.clone(),
            tracked_resources: config.tracked_resources.clone(),
            ..About::default()
        };
        for partition in snapshot.partitions() {
            let name = || partition.name.clone();
            if partition.hidden {
                about.hidden_partitions.push(name());
            }
            if !partition.allow_groups.is_empty() {
                let groups = partition.allow_groups.clone();
                about.groups_of_partitions.push((name(), groups));
            }
            if matches!(
                partition.oversubscribe,
                slalom_model::Oversubscribe::Force(2..)
            ) {
                about.oversubscribed_partitions.push(name());
            }
        }
        about
    }

    /// The queue, and the jobs that ended within MinJobAge.
    pub(super) async fn list_jobs(
        &self,
        caller: Caller,
        filter: JobFilter,
        with_steps: bool,
    ) -> Result<Listing, Refusal> {
        let snapshot = self.snapshot();
        let about = self.about(&snapshot);
        let is_quick = snapshot.is_quick(&filter);
        let list = move || Listing {
            about,
            ..queue_listing(&snapshot, caller, &filter, with_steps)
        };
        if is_quick {
            Ok(list())
        } else {
            blocking(list).await
        }
    }

    /// Nodes, partitions, licenses and reservations.
    pub(super) async fn list_cluster(&self, caller: &Caller) -> Result<Cluster, Refusal> {
        let snapshot = self.snapshot();
        let mut cluster = Cluster {
            nodes: snapshot.nodes().cloned().collect(),
            partitions: snapshot.partitions().to_vec(),
            licenses: snapshot.licenses().to_vec(),
            reservations: snapshot.reservations().to_vec(),
            preempt_mode: Some(self.config().policy.preemption.shown_mode()),
            about: self.about(&snapshot),
            ..Cluster::default()
        };
        self.hide_private_parts(caller, &mut cluster).await?;
        Ok(cluster)
    }

    /// For `scontrol show config`: the configuration's keys, and two of the controller's own.
    pub(super) fn settings(&self) -> Vec<(String, String)> {
        let mut settings = self.config().shown();
        let own_settings = [
            (
                "BOOT_TIME",
                self.started_at.iso(&slalom_model::local_zone()),
            ),
            ("NEXT_JOB_ID", self.snapshot().next_job_id().to_string()),
        ];
        for (key, value) in own_settings {
            let comes_later =
                |(other, _): &(String, String)| other.to_lowercase() > key.to_lowercase();
            let position = settings
                .iter()
                .position(comes_later)
                .unwrap_or(settings.len());
            settings.insert(position, (key.to_owned(), value));
        }
        settings
    }

    /// A live or finished job's script, and its environment if that is still kept.
    pub(super) async fn script(&self, caller: &Caller, job: JobRef) -> Result<Reply, Refusal> {
        let job = self.first_record_anywhere(job).await?;
        authorize(caller, Operation::ReadScript(&job))?;
        let Some(digest) = job.request.batch().map(|batch| batch.script) else {
            return Err(Fault::ONLY_BATCH.because("the job has no script"));
        };
        let (script, context) = self
            .read(move |reader| Ok((reader.content(digest)?, reader.environment(&job, now())?)))
            .await?;
        let is_context_dropped = context.is_none();
        let context = match context {
            Some(bytes) => frame::from_bytes(&bytes)
                .map_err(|error| Fault::NOT_SAVED.because(error.to_string()))?,
            None => Context::default(),
        };
        Ok(Reply::Script {
            script: Bytes(script),
            context,
            is_context_dropped,
        })
    }

    /// Says in sentences why a job waits, for `slalom why`.
    pub(super) async fn explain(
        &self,
        caller: &Caller,
        job: JobId,
    ) -> Result<Vec<String>, Refusal> {
        self.check_visible(caller, job.into()).await?;
        let snapshot = self.snapshot();
        blocking(move || snapshot.explain(job, now())).await?
    }

    /// What a running step has used so far, for sstat.
    pub(super) async fn measure_step(
        &self,
        caller: &Caller,
        key: StepKey,
    ) -> Result<Vec<Measurement>, Refusal> {
        let snapshot = self.snapshot();
        let job = snapshot.job(key.attempt.job).ok_or(Fault::INVALID_JOB)?;
        authorize(caller, Operation::Measure(&job))?;
        let step = snapshot.step(key).ok_or(Fault::INVALID_JOB)?;
        Ok(self.measure(step).await)
    }
}

fn queue_listing(
    snapshot: &Snapshot,
    caller: Caller,
    filter: &JobFilter,
    with_steps: bool,
) -> Listing {
    let (mut jobs, mut unknown) = snapshot.select(filter);
    // A job of `srun --no-allocate` is listed only if it is asked for by its id.
    if filter.jobs.is_empty() {
        jobs.retain(|job| !job.request.is_unallocated);
    }
    let mut privacy = JobPrivacy::of_queue(caller, &filter.jobs);
    privacy.retain_visible(&mut jobs);
    unknown.extend(privacy.hidden_among(&filter.jobs));

    let mut steps = Vec::new();
    let mut completing_on = BTreeMap::new();
    for job in &jobs {
        if matches!(job.state, JobState::Completing { .. }) {
            completing_on.insert(job.id, snapshot.busy_nodes(job));
        }
        if with_steps {
            let running = snapshot.steps_of(job.current_attempt());
            steps.extend(running.filter(|step| step.key.step.is_listed()).cloned());
        }
    }
    Listing {
        jobs,
        steps,
        unknown,
        completing_on,
        about: About::default(),
    }
}
