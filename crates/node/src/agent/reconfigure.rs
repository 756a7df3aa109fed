//! Applies a changed configuration, or changed GPUs, to a running agent.

use slalom_config::{Config, short_host_name};
use slalom_model::Bytes;
use slalom_protocol::FromAgent;
use tokio::time::Instant;

use super::settings::node_settings;
use super::{Agent, gpus};
use crate::gpus::GpuRules;

impl Agent {
    /// Reads the configuration again, after saving the `files` that the controller has sent.
    ///
    /// The spool stays where it is, since it holds the running jobs. It fails only for a limit that
    /// cannot be enforced.
    pub(super) fn reconfigure(&mut self, files: Option<&[(String, Bytes)]>) -> anyhow::Result<()> {
        self.gpu_scanner.request();
        if !self.config.mode.agents_reload_configuration {
            return Ok(());
        }
        let path = self.config.site.path();
        if let (Some(server), Some(files)) = (&self.conf_server, files)
            && let Err(error) = server.save(files)
        {
            tracing::error!("the configuration stays as it was: {error:#}");
            return Ok(());
        }
        match Config::load(path) {
            Ok(config) => {
                self.settings = config.agent.for_node(&self.node, &short_host_name());
                slalom_daemon::pool::configure(self.settings.pool);
                slalom_daemon::log::configure(self.settings.files.log_level);
                self.gpu_rules = GpuRules::of(&config);
                self.config = config;
                self.renew_settings()?;
                tracing::info!("read the configuration again");
            }
            Err(error) => tracing::error!(
                "the configuration stays as it was: {error}: {}",
                error.hint()
            ),
        }
        Ok(())
    }

    /// Makes the settings for later steps anew, and tells the controller if the hardware has
    /// changed.
    pub(super) fn renew_settings(&mut self) -> anyhow::Result<()> {
        let (machine, hardware) = self.machine();
        let node_settings = node_settings(
            &self.config,
            &self.settings,
            &self.node,
            &self.spool,
            &self.incarnation,
            machine,
        )?;
        self.enforced = node_settings.enforcement.describe(&self.config);
        self.next_heartbeat = Instant::now();
        self.steps.reconfigure(node_settings);
        if hardware != self.hardware {
            gpus::log_status(&hardware);
            self.controller
                .send(&FromAgent::HardwareChanged(Box::new(hardware.clone())));
            self.hardware = hardware;
        }
        Ok(())
    }
}
