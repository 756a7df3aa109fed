//! Changes to nodes, triggers, the log's level and the configuration, and stopping the agents.

use std::sync::Arc;
use std::time::Duration;

use nix::unistd::geteuid;
use slalom_config::Config;
use slalom_daemon::log;
use slalom_model::{Bytes, Fault, NodeChange, NodeTransition, Refusal, TriggerSpec};
use slalom_protocol::ToAgent;
use slalom_scheduler::{Caller, Operation, authorize};

use super::submit_hook;
use crate::controller::{Controller, blocking};
use crate::engine::{Command, Recipients};
use crate::monitoring;

/// How long `scontrol shutdown` waits for the agents to disconnect.
const AGENTS_STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// slurm.conf and its companions, by name, for hosts that have no copies of their own.
pub(crate) fn config_files(config: &Config) -> Vec<(String, Bytes)> {
    let files = config.files().into_iter();
    files.map(|(name, text)| (name, Bytes(text))).collect()
}

impl Controller {
    pub(super) async fn change_nodes(
        &self,
        caller: &Caller,
        nodes: Vec<String>,
        change: NodeChange,
    ) -> Result<(), Refusal> {
        let config = self.config();
        // The node would be shown as rebooting, and take no jobs, for ever.
        if matches!(change.state, Some(NodeTransition::Reboot { .. }))
            && config.agent.reboot_program.is_none()
        {
            let refusal = Fault::from_text("Unspecified error").because("set it in slurm.conf");
            return Err(refusal.with_preface("RebootProgram isn't defined"));
        }
        // The names may be those of node sets. The scheduler refuses one that is unknown.
        let nodes = config.resolve_nodes(&nodes).unwrap_or(nodes);
        let by = self.users.owner(caller.uid, Some(caller.gid)).await?;
        self.ask(|reply| Command::ChangeNodes {
            by,
            nodes,
            change,
            reply,
        })
        .await
    }

    pub(super) async fn set_trigger(
        &self,
        caller: Caller,
        spec: TriggerSpec,
    ) -> Result<(), Refusal> {
        // Only root can run a program as its owner.
        let users_may = self.config().policy.hooks.allows_user_triggers && geteuid().is_root();
        authorize(&caller, Operation::SetTrigger { users_may })?;
        let owner = self.users.owner(caller.uid, Some(caller.gid)).await?;
        self.ask(|reply| Command::SetTrigger {
            caller,
            owner,
            spec,
            reply,
        })
        .await
    }

    /// Sets the level of those nodes' agents, or with no nodes the controller's own. It holds until
    /// the configuration is read again.
    pub(super) async fn set_log_level(&self, level: u8, nodes: Vec<String>) -> Result<(), Refusal> {
        if !nodes.is_empty() {
            return self
                .ask(|reply| Command::SetAgentLogLevel {
                    nodes,
                    level,
                    reply,
                })
                .await;
        }
        self.config
            .send_modify(|config| Arc::make_mut(config).controller_files.log_level = level);
        log::set(level);
        Ok(())
    }

    /// Reads the configuration again. One that cannot be used is refused, and the one in force
    /// stays.
    pub(crate) async fn reconfigure(&self) -> Result<(), Refusal> {
        let old = self.config();
        let (config, script) = blocking(move || read_anew(old)).await??;
        self.ask(|reply| Command::Reconfigure {
            config: config.clone(),
            reply,
        })
        .await?;

        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        let files = config_files(&config);
        *self.submit_hook.lock().await = script;
        monitoring::configure(&config);
        self.config.send_replace(config);
        self.tell_all_agents(ToAgent::Reconfigure { files }).await;
        Ok(())
    }

    /// Reads again only what Slurm has in slurmdbd.conf. Unlike [`Self::reconfigure`], it leaves
    /// alone what scontrol has changed in nodes and partitions.
    pub(super) async fn reconfigure_accounting(&self) -> Result<(), Refusal> {
        let old = self.config();
        let (new, _) = blocking(move || read_anew(old)).await??;
        self.config
            .send_modify(|config| Arc::make_mut(config).take_accounting(&new));
        Ok(())
    }

    pub(super) async fn stop_agents(&self) {
        let stopping = async {
            self.tell_all_agents(ToAgent::Shutdown).await;
            self.connected_agents.closed().await;
        };
        let _ = tokio::time::timeout(AGENTS_STOP_TIMEOUT, stopping).await;
    }

    async fn tell_all_agents(&self, message: ToAgent) {
        let to = Recipients::All;
        self.tell(Command::TellAgents { to, message }).await;
    }
}

/// The configuration and the submit hook, as their files have them now. It blocks.
fn read_anew(old: Arc<Config>) -> Result<(Arc<Config>, Option<slalom_lua::Script>), Refusal> {
    let config = if old.mode.controller_reloads_configuration {
        let loaded = Config::load(old.site.path());
        Arc::new(loaded.map_err(|error| Fault::INVALID_VALUE.because(error.hint()))?)
    } else {
        old.clone()
    };
    if config.needs_restart_after(&old) {
        return Err(Fault::INVALID_VALUE.because(
            "a change to StateSaveLocation, SlurmctldPort or the store's keys needs a restart of \
             the daemons",
        ));
    }
    let script = submit_hook::load(&config).map_err(|cause| Fault::INVALID_VALUE.because(cause))?;
    Ok((config, script))
}
