//! Runs the site's programs that look after a node: HealthCheckProgram, UnkillableStepProgram and
//! RebootProgram.
//!
//! A failure is only logged. What they find is for them to act on, with scontrol.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::Pid;
use slalom_config::Config;
use slalom_daemon::Capture;
use slalom_model::{Shared, Signal, StepKey};

use crate::assignment::NodeSettings;
use crate::kernel::spawn::send_signal;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn check(config: &Config, node: &str) -> impl Future<Output = ()> + use<> {
    let (program, site, node) = (
        config.policy.hooks.health.program.clone(),
        config.site.path().into(),
        node.into(),
    );
    async move {
        if let Some(program) = program
            && let Err(cause) = run(program, site, node, &[]).await
        {
            tracing::error!("HealthCheckProgram failed: {cause}");
        }
    }
}

/// The step has ended without some of its processes.
pub async fn report_unkillable(node: Shared<NodeSettings>, step: StepKey) {
    let Some(program) = &node.unkillable_program else {
        return;
    };
    let variables = [
        ("SLURM_JOB_ID", step.attempt.job.to_string()),
        ("SLURM_STEP_ID", step.step.to_string()),
    ];
    if let Err(cause) = run(
        program.as_path().into(),
        node.site.as_path().into(),
        node.name.clone(),
        &variables,
    )
    .await
    {
        tracing::error!(job = %step.attempt.job, "UnkillableStepProgram failed: {cause}");
    }
}

/// `line` is for the shell, and has no time limit.
pub async fn reboot(line: String, node: String) {
    let attempt = async {
        let mut command = tokio::process::Command::new("/bin/sh");
        command
            .args(["-c", &line])
            .env_clear()
            .env("SLURM_NODE_NAME", node);
        let output = Capture::new()?;
        let status = command
            .stdin(Stdio::null())
            .stdout(output.stdio()?)
            .stderr(output.stdio()?)
            .status()
            .await?;
        anyhow::ensure!(status.success(), "{status}{}", output.remark());
        Ok(())
    };
    if let Err(cause) = attempt.await {
        tracing::error!("RebootProgram failed: {cause}");
    }
}

async fn run(
    program: PathBuf,
    site: PathBuf,
    node: String,
    variables: &[(&str, String)],
) -> anyhow::Result<()> {
    let mut command = tokio::process::Command::new(program);
    command
        .env_clear()
        .env("SLURMD_NODENAME", node)
        .env("SLURM_CONF", site)
        .current_dir("/")
        .process_group(0);
    command.envs(variables.iter().cloned());
    let output = Capture::new()?;
    let mut child = command
        .stdin(Stdio::null())
        .stdout(output.stdio()?)
        .stderr(output.stdio()?)
        .spawn()?;
    let Ok(status) = tokio::time::timeout(TIME_LIMIT, child.wait()).await else {
        child
            .id()
            .into_iter()
            .for_each(|pid| send_signal(Pid::from_raw(-pid.cast_signed()), Signal::KILL));
        anyhow::bail!(
            "it was killed after {} s{}",
            TIME_LIMIT.as_secs(),
            output.remark()
        );
    };
    let status = status?;
    anyhow::ensure!(status.success(), "{status}{}", output.remark());
    Ok(())
}
