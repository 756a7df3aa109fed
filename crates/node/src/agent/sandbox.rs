//! The agents of all of a sandbox's nodes, as tasks of one process that share a fork server.

use std::sync::Arc;

use slalom_config::Config;
use slalom_transport::quota;
use tokio::task::JoinSet;

use super::{AgentOptions, run_on};
use crate::ForkServer;
use crate::hardware::HostHardware;

/// Returns when all have been told to shut down, or one has failed.
pub async fn run_all_agents(config: Config, forks: ForkServer) -> anyhow::Result<()> {
    quota::allow_all_descriptors();
    let (forks, found) = (Arc::new(forks.attach()?), HostHardware::detect());
    let mut agents = JoinSet::new();
    for config in config.for_each_node() {
        let node = config.nodes[0].name.clone();
        agents.spawn(run_on(
            config,
            node,
            forks.clone(),
            found.clone(),
            AgentOptions::default(),
        ));
        // A user has only so many connections that are still to say what they are.
        tokio::task::yield_now().await;
    }
    while let Some(ended) = agents.join_next().await {
        ended??;
    }
    Ok(())
}
