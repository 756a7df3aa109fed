//! Sets triggers, and runs their programs.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::unistd::geteuid;
use slalom_config::{CLUSTER_VARIABLE, Site};
use slalom_daemon::Capture;
use slalom_model::environment::Environment;
use slalom_model::{Bytes, Refusal, TriggerSpec};
use slalom_scheduler::{Caller, Firing, Operation, authorize};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::controller::Controller;
use crate::programs::program::{self, Identity};

pub(crate) const WAITING_LIMIT: usize = 100_000;
const RUNNING_LIMIT: usize = 64;
const PATIENCE: Duration = Duration::from_secs(300);

impl Controller {
    pub(crate) async fn set_trigger(
        &self,
        caller: Caller,
        spec: TriggerSpec,
    ) -> Result<(), Refusal> {
        // Only root can run a program as its owner.
        let users_may = self.config().policy.hooks.allows_user_triggers && geteuid().is_root();
        authorize(&caller, Operation::SetTrigger { users_may })?;
        let owner = self.people.owner(caller.uid, Some(caller.gid)).await?;
        self.decide(move |engine| engine.scheduler.set_trigger(&caller, owner, spec))
            .await
    }
}

pub(crate) async fn run_all(controller: Arc<Controller>, mut firings: mpsc::Receiver<Firing>) {
    let mut running = JoinSet::new();
    while let Some(firing) = firings.recv().await {
        if running.len() >= RUNNING_LIMIT {
            running.join_next().await;
        }
        let site = controller.config().site.clone();
        running.spawn(async move {
            let output = Capture::new().ok();
            let result = tokio::time::timeout(PATIENCE, run(&firing, &site, output.as_ref())).await;
            match result.unwrap_or_else(|_| Err("it ran out of time".to_owned())) {
                Ok(()) => {
                    tracing::debug!(trigger = firing.trigger.id, "ran for {}", firing.argument)
                }
                Err(cause) => {
                    let remark = output.as_ref().map(Capture::remark).unwrap_or_default();
                    tracing::warn!(
                        trigger = firing.trigger.id,
                        "the program failed: {cause:?}{remark}"
                    );
                }
            }
        });
    }
}

async fn run(
    Firing { trigger, argument }: &Firing,
    site: &Site,
    output: Option<&Capture>,
) -> Result<(), String> {
    // With this one variable the program's commands find the cluster, as it must to set its trigger again.
    let name = if matches!(site, Site::Cluster(_)) {
        "SLURM_CONF"
    } else {
        CLUSTER_VARIABLE
    };
    let mut environment = Environment::default();
    environment.set(name, Bytes::from(site.path().to_owned()).0);
    let words: Vec<&str> = trigger
        .spec
        .program
        .split_whitespace()
        .chain([argument.as_str()])
        .collect();
    let identity = Identity::of(&trigger.owner.user).await?;
    program::run(
        Path::new(words[0]),
        &words[1..],
        &environment,
        identity,
        output,
    )
    .await
}
