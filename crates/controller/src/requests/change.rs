//! Requests that change jobs, nodes, partitions or the configuration, or that stop the daemons.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::{Config, Site};
use slalom_model::{Fault, JobAction, JobChange, JobFilter, NodeChange, Partition, Refusal};
use slalom_protocol::{Acted, Reply, ToAgent};
use slalom_scheduler::{Caller, Submitter};

use crate::connections::agents::config_files;
use crate::controller::{Controller, blocking};

const AGENTS_STOP_WITHIN: Duration = Duration::from_secs(2);

impl Controller {
    pub(crate) async fn act(
        &self,
        caller: Caller,
        filter: JobFilter,
        action: JobAction,
    ) -> Result<Reply, Refusal> {
        let results = match action {
            JobAction::Update(changes) if self.config().policy.hooks.runs_submit_script => {
                self.screen_update(caller, filter, changes).await
            }
            action => self.act_unscreened(caller, filter, action).await,
        };
        results.map(Reply::Acted)
    }

    pub(crate) async fn act_unscreened(
        &self,
        caller: Caller,
        mut filter: JobFilter,
        action: JobAction,
    ) -> Result<Vec<Acted>, Refusal> {
        let owners = self.owners_to_admit(&caller, &filter, &action).await?;
        let reruns = self.reruns(&caller, &filter, &action).await?;
        self.decide(move |engine| {
            let mut acted = engine.refuse_lost_reruns(reruns, &mut filter)?;
            // A filter that names no job would mean all of them.
            if !acted.is_empty() && filter.jobs.is_empty() {
                return Ok(acted);
            }
            if let JobAction::Update(changes) = &action {
                for change in changes {
                    if let JobChange::Dependency(dependency) = change {
                        engine.recall_parents(dependency)?;
                    }
                }
            }
            for (job, result) in engine.scheduler.act(&caller, &owners, &filter, &action) {
                acted.push(Acted {
                    job,
                    refusal: result.err(),
                    messages: Vec::new(),
                });
            }
            Ok(acted)
        })
        .await
    }

    /// The users whose jobs the action may send through admission again, with the groups that they have now.
    async fn owners_to_admit(
        &self,
        caller: &Caller,
        filter: &JobFilter,
        action: &JobAction,
    ) -> Result<Vec<Arc<Submitter>>, Refusal> {
        if caller.is_operator()
            || !matches!(action, JobAction::Update(_) | JobAction::Requeue { .. })
        {
            return Ok(Vec::new());
        }
        let mut owners = vec![self.people.find(caller.uid, Some(caller.gid)).await?];
        // Only with accounts can anyone else be a coordinator of a job.
        if caller.rights.is_some() {
            let (snapshot, caller, filter) = (self.snapshot(), caller.clone(), filter.clone());
            for (uid, gid) in
                blocking(move || snapshot.coordinated_owners(&caller, &filter)).await?
            {
                owners.push(self.people.find(uid, Some(gid)).await?);
            }
        }
        Ok(owners)
    }

    pub(crate) async fn change_nodes(
        &self,
        caller: &Caller,
        nodes: Vec<String>,
        change: NodeChange,
    ) -> Result<(), Refusal> {
        let owner = self.people.owner(caller.uid, Some(caller.gid)).await?;
        self.decide(move |engine| engine.scheduler.change_nodes(&owner, &nodes, &change))
            .await
    }

    pub(crate) async fn set_partition(
        &self,
        name: String,
        settings: Vec<(String, String)>,
        create: bool,
    ) -> Result<(), Refusal> {
        self.decide(move |engine| {
            let existing = engine
                .scheduler
                .view()
                .partitions()
                .iter()
                .find(|partition| partition.name == name);
            let is_plain = !name.is_empty()
                && !name.contains(|letter: char| {
                    letter == ',' || letter.is_whitespace() || letter.is_control()
                });
            let mut partition = match (existing, create) {
                (Some(_), true) => {
                    return Err(Fault::INVALID_PARTITION
                        .because(format!("there is a partition {name:?} already")));
                }
                (None, true) if !is_plain => {
                    return Err(Fault::INVALID_PARTITION.because("a name has no commas or spaces"));
                }
                (None, true) => Partition::named(&name),
                (Some(partition), false) => (**partition).clone(),
                (None, false) => return Err(engine.scheduler.view().no_such_partition(&name)),
            };
            for (key, value) in &settings {
                let changed = engine.config.change_partition(&mut partition, key, value);
                let fault = if key.to_lowercase().starts_with("nodes") {
                    Fault::INVALID_NODE
                } else {
                    Fault::INVALID_VALUE
                };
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
        if config.needs_restart_after(&old) {
            return Err(Fault::INVALID_VALUE.because(
                "a change to StateSaveLocation, SlurmctldPort or the store's keys needs a restart of the daemons",
            ));
        }
        let new = config.clone();
        let script = blocking(move || crate::requests::submit_hook::load(&new)).await?;
        let script = script.map_err(|cause| Fault::INVALID_VALUE.because(cause))?;
        let new = config.clone();
        self.decide(move |engine| {
            engine.reconfigure(new);
            Ok(())
        })
        .await?;
        config
            .warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        let files = config_files(&config);
        *self.submit_hook.lock().await = script;
        crate::monitoring::configure(&config);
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
