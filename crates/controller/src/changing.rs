//! Requests that change something: look-ups and hashing here, the decision on the engine's thread.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::{Config, Site, short_host_name};
use slalom_model::{Dependency, Fault, JobAction, JobChange, JobFilter, JobKind, NodeChange, Partition, Refusal};
use slalom_scheduler::{Accepted, Caller, Operation, authorize};
use slalom_wire::{Acted, Reply, Submit, ToAgent, digest_of, frame};

use crate::agents::config_files;
use crate::controller::{Controller, blocking};
use crate::engine::{Engine, unreadable};
use crate::people::host_of;

/// For a job's description, which is kept in memory: its name, comment, paths, arguments and lists of nodes.
const DESCRIPTION_LIMIT_BYTES: usize = 4 << 20;
const AGENTS_STOP_WITHIN: Duration = Duration::from_secs(2);

impl Engine {
    /// Lets the scheduler settle a dependency on jobs that only history knows.
    fn recall_parents(&mut self, dependency: &Dependency) -> Result<(), Refusal> {
        let verdicts = self.store.reader.verdicts(self.scheduler.forgotten_parents(dependency)).map_err(unreadable)?;
        self.scheduler.recall(&verdicts);
        Ok(())
    }
}

impl Controller {
    pub(crate) async fn submit(
        self: &Arc<Self>,
        caller: &Caller,
        relayed_by: Option<&str>,
        submit: Submit,
    ) -> Result<Reply, Refusal> {
        let Submit { mut submission, script, context, test_only, uid, gid, mut followers } = submit;
        for submission in &followers {
            authorize(caller, Operation::Submit { submission, as_another: false })?;
        }
        let (config, gid) = (self.config(), gid.or(uid.is_none().then_some(caller.gid)));
        let submitter = self.people.find(uid.unwrap_or(caller.uid), gid).await?;
        // AllocNodes goes by this, so it is not the submitter's to say.
        submission.spec.submit_host =
            relayed_by.map_or_else(short_host_name, |member| host_of(&config, member).to_owned());
        followers.iter_mut().for_each(|follower| follower.spec.submit_host.clone_from(&submission.spec.submit_host));
        let limit = config.policy.max_script_bytes;
        if script.len() > limit as usize {
            return Err(Fault::TOO_LONG
                .because(format!("the script has {} bytes, and max_script_size is {limit}", script.len())));
        }
        if frame::to_bytes(&(&submission, &followers)).len() > DESCRIPTION_LIMIT_BYTES {
            return Err(Fault::TOO_LONG
                .because(format!("the options and arguments are over {} MB", DESCRIPTION_LIMIT_BYTES >> 20)));
        }
        let mut contents = Vec::new();
        if let JobKind::Batch(batch) = &mut submission.spec.kind {
            contents.extend([script.0, frame::to_bytes(&context)].map(|content| (digest_of(&content), content)));
            (batch.script, batch.context) = (contents[0].0, contents[1].0);
        }
        let reply = self.decide(move |engine| {
            followers.iter().chain([&submission]).try_for_each(|part| engine.recall_parents(&part.dependency))?;
            let is_alone = followers.is_empty();
            let together = |leader| [leader].into_iter().chain(followers).collect();
            if test_only {
                let trial = match is_alone {
                    true => engine.scheduler.trial(&submitter, submission)?,
                    false => engine.scheduler.trial_together(&submitter, together(submission))?,
                };
                let Accepted { job, notes } = trial.accepted;
                return Ok(Reply::Trial {
                    job: job.id,
                    starts_at: trial.starts_at,
                    allocation: trial.allocation,
                    notes,
                });
            }
            let Accepted { job, notes } = match is_alone {
                true => engine.scheduler.submit(&submitter, submission)?,
                false => engine.scheduler.submit_together(&submitter, together(submission))?,
            };
            engine.commit.contents.extend(contents);
            Ok(Reply::Submitted { job, notes })
        });
        let reply = reply.await?;
        if let Reply::Submitted { job, .. } = &reply {
            tracing::debug!(job = %job.id, user = job.owner.user, "accepted");
            self.expect_attendant(job);
        }
        Ok(reply)
    }

    pub(crate) async fn act(&self, caller: Caller, filter: JobFilter, action: JobAction) -> Result<Reply, Refusal> {
        let person = self.people.find(caller.uid, Some(caller.gid)).await?;
        self.decide(move |engine| {
            if let JobAction::Update(changes) = &action {
                for change in changes {
                    if let JobChange::Dependency(dependency) = change {
                        engine.recall_parents(dependency)?;
                    }
                }
            }
            let results = engine.scheduler.act(&caller, &person.groups, &filter, &action);
            Ok(Reply::Acted(results.into_iter().map(|(job, result)| Acted { job, refusal: result.err() }).collect()))
        })
        .await
    }

    pub(crate) async fn change_nodes(
        &self,
        caller: &Caller,
        nodes: Vec<String>,
        change: NodeChange,
    ) -> Result<(), Refusal> {
        let person = self.people.find(caller.uid, Some(caller.gid)).await?;
        self.decide(move |engine| engine.scheduler.change_nodes(&person.owner, &nodes, &change)).await
    }

    pub(crate) async fn set_partition(
        &self,
        name: String,
        settings: Vec<(String, String)>,
        create: bool,
    ) -> Result<(), Refusal> {
        self.decide(move |engine| {
            let existing = engine.scheduler.view().partitions().iter().find(|partition| partition.name == name);
            let is_plain = !name.is_empty()
                && !name.contains(|letter: char| letter == ',' || letter.is_whitespace() || letter.is_control());
            let mut partition = match (existing, create) {
                (Some(_), true) => {
                    return Err(Fault::INVALID_PARTITION.because(format!("there is a partition {name:?} already")));
                }
                (None, true) if !is_plain => {
                    return Err(Fault::INVALID_PARTITION.because("a name has no commas or spaces"));
                }
                (None, true) => Partition::named(&name),
                (Some(partition), false) => (**partition).clone(),
                (None, false) => return Err(engine.scheduler.no_such_partition(&name)),
            };
            for (key, value) in &settings {
                let changed = engine.config.change_partition(&mut partition, key, value);
                let fault =
                    if key.to_lowercase().starts_with("nodes") { Fault::INVALID_NODE } else { Fault::INVALID_VALUE };
                changed.map_err(|cause| fault.because(format!("{key}: {cause}")))?;
            }
            engine.scheduler.set_partition(partition)
        })
        .await
    }

    /// A configuration that cannot be used is refused, and the one in force stays.
    pub(crate) async fn reconfigure(&self) -> Result<(), Refusal> {
        let old = self.config();
        let config = match old.site.clone() {
            Site::Personal(_) => old.clone(),
            Site::Cluster(path) => Arc::new(
                blocking(move || Config::load(&path))
                    .await?
                    .map_err(|error| Fault::INVALID_VALUE.because(error.hint()))?,
            ),
        };
        if (&config.state_dir, config.controller_port) != (&old.state_dir, old.controller_port) {
            return Err(Fault::INVALID_VALUE
                .because("a change to StateSaveLocation or SlurmctldPort needs a restart of the daemons"));
        }
        let new = config.clone();
        self.decide(move |engine| {
            engine.reconfigure(new);
            Ok(())
        })
        .await?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let files = config_files(&config);
        self.config.send_replace(config);
        self.tell(move |engine| engine.tell_agents(&ToAgent::Reconfigure { files }));
        Ok(())
    }

    pub(crate) async fn prepare_shutdown(&self, agents_too: bool) -> Result<(), Refusal> {
        if agents_too {
            self.tell(|engine| engine.tell_agents(&ToAgent::Shutdown));
            let _ = tokio::time::timeout(AGENTS_STOP_WITHIN, self.connected.closed()).await;
        }
        Ok(())
    }
}
