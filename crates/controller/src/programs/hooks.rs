//! Runs PrologSlurmctld and EpilogSlurmctld.
//!
//! To the scheduler these are steps on a node called [`CONTROLLER_NODE_NAME`], and this file
//! behaves as that node's agent: it obeys orders to launch and to end, and reports each end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use slalom_config::{Config, find_programs};
use slalom_daemon::program::{Credentials, Failure, Program};
use slalom_model::{
    CONTROLLER_NODE_NAME, ExitStatus, Hook, Job, Order, StepEnd, StepId, StepKey, Trouble, Usage,
};
use tokio::sync::{mpsc, watch};

use crate::controller::{Controller, now};
use crate::engine::Command;

/// How a hook ended, once it has. Setting this stops a hook that still runs.
type HookEnd = watch::Sender<Option<StepEnd>>;

/// This never waits for the engine, which may itself be waiting to hand over more orders.
pub(crate) async fn obey_orders(controller: Arc<Controller>, mut orders: mpsc::Receiver<Order>) {
    // A hook stays here until its end is on disk, so that a launch that is ordered twice runs once.
    let mut hooks: BTreeMap<StepKey, HookEnd> = BTreeMap::new();
    while let Some(order) = orders.recv().await {
        let step = match order {
            Order::Launch(step) if !hooks.contains_key(&step) => {
                let end = hooks.entry(step).or_default().clone();
                tokio::spawn(supervise(controller.clone(), step, end));
                continue;
            }
            Order::Launch(step) => step,
            Order::End { step, .. } => {
                let end = hooks.entry(step).or_default();
                if end.borrow().is_none() {
                    let killed = ExitStatus::signal(Signal::SIGKILL as u8);
                    end.send_replace(Some(end_now(killed, None)));
                }
                step
            }
            Order::Forget(step) => {
                hooks.remove(&step);
                continue;
            }
            _ => continue,
        };
        if let Some(end) = hooks[&step].borrow().clone() {
            tokio::spawn(report(controller.clone(), step, end));
        }
    }
}

fn end_now(exit: ExitStatus, trouble: Option<Trouble>) -> StepEnd {
    StepEnd {
        exit,
        at: now(),
        usage: Usage::default(),
        trouble,
    }
}

async fn report(controller: Arc<Controller>, step: StepKey, end: StepEnd) {
    let node = CONTROLLER_NODE_NAME.to_owned();
    controller
        .tell(Command::StepEnded { node, step, end })
        .await;
}

/// Runs a hook and reports its end, unless someone else sets `end` first.
async fn supervise(controller: Arc<Controller>, step: StepKey, end: HookEnd) {
    let StepId::Hook(hook) = step.step else {
        return;
    };
    let Some(job) = controller.snapshot().job(step.attempt.job) else {
        return;
    };
    let config = controller.config();
    let mut set_by_order = end.subscribe();
    let result = tokio::select! {
        biased;
        _ = set_by_order.wait_for(Option::is_some) => return,
        result = run_programs(hook, &job, &config) => result,
    };
    let own_end = match result {
        Ok(()) => end_now(ExitStatus::code(0), None),
        Err(failure) => {
            tracing::error!(job = %job.label(), "{hook} failed: {failure}");
            end_now(
                ExitStatus::code(1),
                Some(Trouble::HookFailed(failure.cause)),
            )
        }
    };
    end.send_replace(Some(own_end.clone()));
    report(controller, step, own_end).await;
}

/// Runs the hook's programs in turn, until one fails. They share the hook's time limit.
async fn run_programs(hook: Hook, job: &Job, config: &Config) -> Result<(), Failure> {
    let began = Instant::now();
    let hooks = &config.policy.hooks;
    let limit = hooks
        .timeout_seconds(hook)
        .map(|seconds| Duration::from_secs(seconds.into()));
    let environment = hook.environment(job, &config.cluster_name, None);
    let slurm_user = Credentials::of(&config.slurm_user).await?;
    for path in find_programs(hooks.patterns(hook))? {
        // Nobody would hold it to its limit after a crash, and the next controller runs it again.
        let program = Program::new(path)
            .leaving_nothing_behind()
            .environment(&environment)
            .variable("SLURM_CONF", config.site.path())
            .user(slurm_user.clone())
            .time_limit(limit.map(|limit| limit.saturating_sub(began.elapsed())));
        program.run().await?;
    }
    Ok(())
}
