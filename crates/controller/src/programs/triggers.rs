//! Runs the programs of the triggers that have fired.

use std::sync::Arc;
use std::time::Duration;

use slalom_config::{CLUSTER_VARIABLE, Site};
use slalom_daemon::program::{Credentials, Failure, Program};
use slalom_scheduler::Firing;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::controller::Controller;

/// How many programs run at once. The others wait in the channel.
const RUNNING_LIMIT: usize = 64;
const TIME_LIMIT: Duration = Duration::from_secs(300);

pub(crate) async fn run_programs(controller: Arc<Controller>, mut firings: mpsc::Receiver<Firing>) {
    let mut running = JoinSet::new();
    while let Some(firing) = firings.recv().await {
        if running.len() >= RUNNING_LIMIT {
            running.join_next().await;
        }
        let site = controller.config().site.clone();
        running.spawn(async move {
            let trigger = firing.trigger.id;
            match run(&firing, &site).await {
                Ok(()) => tracing::debug!(trigger, "ran for {}", firing.argument),
                // The cause has the program's path, which a user chose, so it is quoted.
                Err(Failure { cause, output }) => {
                    tracing::warn!(trigger, "the program failed: {cause:?}{output}");
                }
            }
        });
    }
}

async fn run(firing: &Firing, site: &Site) -> Result<(), Failure> {
    // With this one variable the program's commands find the cluster, as they must to set the
    // trigger again.
    let cluster_variable = if site.mode().settings().sets_slurm_conf_variable {
        "SLURM_CONF"
    } else {
        CLUSTER_VARIABLE
    };
    let trigger = &firing.trigger;
    let mut words = trigger.spec.program.split_whitespace();
    let program = Program::new(words.next().unwrap_or_default())
        .arguments(words.chain([firing.argument.as_str()]))
        .variable(cluster_variable, site.path())
        .user(Credentials::of(&trigger.owner.user).await?)
        .time_limit(Some(TIME_LIMIT))
        .leaving_nothing_behind();
    program.run().await
}
