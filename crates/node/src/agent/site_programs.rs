//! Runs the site's programs that look after a node: HealthCheckProgram, UnkillableStepProgram and
//! RebootProgram.
//!
//! A failure is only logged. What they find is for them to act on, with scontrol.

use std::path::Path;
use std::time::Duration;

use slalom_config::Config;
use slalom_daemon::program::Program;
use slalom_model::{Shared, StepKey};

use crate::assignment::NodeSettings;

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A program that can run scontrol on its node. `site` is the path of slurm.conf.
fn node_program(path: &Path, site: &Path, node: &str) -> Program {
    Program::new(path)
        .variable("SLURMD_NODENAME", node)
        .variable("SLURM_CONF", site)
        .time_limit(Some(TIME_LIMIT))
}

pub fn check(config: &Config, node: &str) -> impl Future<Output = ()> + use<> {
    let health = &config.policy.hooks.health;
    let time_limit = match health.timeout_seconds {
        0 => TIME_LIMIT,
        seconds => Duration::from_secs(seconds.into()),
    };
    let program = health
        .program
        .as_ref()
        .map(|path| node_program(path, config.site.path(), node).time_limit(Some(time_limit)));
    async move {
        if let Some(program) = program
            && let Err(failure) = program.run().await
        {
            tracing::error!("HealthCheckProgram failed: {failure}");
        }
    }
}

/// The step has ended without some of its processes.
pub async fn report_unkillable(node: Shared<NodeSettings>, step: StepKey) {
    let Some(path) = &node.unkillable_program else {
        return;
    };
    let program = node_program(path.as_path(), node.site.as_path(), &node.name)
        .variable("SLURM_JOB_ID", step.attempt.job.to_string())
        .variable("SLURM_STEP_ID", step.step.to_string());
    if let Err(failure) = program.run().await {
        tracing::error!(job = %step.attempt.job, "UnkillableStepProgram failed: {failure}");
    }
}

/// `line` is for the shell, and has no time limit.
pub async fn reboot(line: String, node: String) {
    let program = Program::new("/bin/sh")
        .arguments(["-c", &line])
        .variable("SLURM_NODE_NAME", node);
    if let Err(failure) = program.run().await {
        tracing::error!("RebootProgram failed: {failure}");
    }
}
