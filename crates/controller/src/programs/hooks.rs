//! Runs PrologSlurmctld and EpilogSlurmctld. Towards the scheduler it behaves as an agent does.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use slalom_config::{Config, find_programs};
use slalom_daemon::Capture;
use slalom_model::{
    CONTROLLER_PLACE, ExitStatus, Hook, Job, Order, StepEnd, StepId, StepKey, Trouble, Usage,
};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;

use crate::controller::Controller;
use crate::engine::now;
use crate::programs::program::{self, Identity};

/// A job has at most two hooks here, so `orders` needs no bound of its own.
pub(crate) async fn obey_all(controller: Arc<Controller>, mut orders: UnboundedReceiver<Order>) {
    // A hook's end is kept until it is on disk, so that a launch that is ordered twice runs once.
    let mut known: BTreeMap<StepKey, watch::Sender<Option<StepEnd>>> = BTreeMap::new();
    while let Some(order) = orders.recv().await {
        let (key, is_wanted) = match order {
            Order::Launch(key) => (key, true),
            Order::End { step, .. } => (step, false),
            Order::Forget(key) => {
                known.remove(&key);
                continue;
            }
            _ => continue,
        };
        let is_new = !known.contains_key(&key);
        let end = known.entry(key).or_default().clone();
        let had_ended = end.borrow().clone();
        match had_ended {
            Some(end) => report(&controller, key, end),
            None if is_new && is_wanted => {
                drop(tokio::spawn(supervise(controller.clone(), key, end)))
            }
            None if is_wanted => {}
            None => {
                let killed = ended(ExitStatus::signal(Signal::SIGKILL as u8), None);
                end.send_replace(Some(killed.clone()));
                report(&controller, key, killed);
            }
        }
    }
}

fn ended(exit: ExitStatus, trouble: Option<Trouble>) -> StepEnd {
    StepEnd {
        exit,
        at: now(),
        usage: Usage::default(),
        trouble,
    }
}

fn report(controller: &Controller, key: StepKey, end: StepEnd) {
    controller.tell(move |engine| engine.scheduler.step_ended(CONTROLLER_PLACE, key, end));
}

/// It stops as soon as someone else sets `end`.
async fn supervise(controller: Arc<Controller>, key: StepKey, end: watch::Sender<Option<StepEnd>>) {
    let (StepId::Hook(hook), Some(job)) = (key.step, controller.snapshot().job(key.attempt.job))
    else {
        return;
    };
    let (config, mut told) = (controller.config(), end.subscribe());
    let limit = config.policy.hooks.timeout_seconds(hook);
    let output = Capture::new().ok();
    let result = tokio::select! {
        biased;
        _ = told.wait_for(Option::is_some) => return,
        result = run_all(hook, &job, &config, output.as_ref()) => result,
        () = tokio::time::sleep(Duration::from_secs(limit.unwrap_or(0).into())), if limit.is_some() => {
            Err("it ran out of time".to_owned())
        }
    };
    let cause = result.err();
    if let Some(cause) = &cause {
        let remark = output.as_ref().map(Capture::remark).unwrap_or_default();
        tracing::error!(job = %job.label(), "{hook} failed: {cause}{remark}");
    }
    let own = ended(
        ExitStatus::code(cause.is_some().into()),
        cause.map(Trouble::HookFailed),
    );
    end.send_replace(Some(own.clone()));
    report(&controller, key, own);
}

async fn run_all(
    hook: Hook,
    job: &Job,
    config: &Config,
    output: Option<&Capture>,
) -> Result<(), String> {
    let mut environment = hook.environment(job, &config.cluster_name, None);
    environment.set("SLURM_CONF", config.site.path().as_os_str().as_bytes());
    let identity = Identity::of(&config.slurm_user).await?;
    for path in find_programs(config.policy.hooks.patterns(hook))? {
        program::run(&path, &[], &environment, identity.clone(), output).await?;
    }
    Ok(())
}
