//! Says why a step does not fit.

use slalom_model::{EffectiveStepSpec, Fault, GPU, GresRequest, Refusal, Step};

use super::need::Need;
use super::offers::Offer;
use crate::explain::counted;
use crate::placement::capacity::Arithmetic;

/// How many of the steps in the way are named.
const RIVALS_NAMED: usize = 5;

/// Refuses a step that asks for more threads of a core than its job may use.
pub(super) fn check_threads(spec: EffectiveStepSpec, offers: &[Offer]) -> Result<(), Refusal> {
    let Some(asked) = spec.step.resources.threads_per_core else {
        return Ok(());
    };
    let hardware = offers.iter().filter_map(|offer| offer.hardware);
    let of_nodes = hardware.map(|hardware| hardware.threads_per_core).max();
    match spec.job_threads_per_core().or(of_nodes) {
        Some(most) if asked > most => Err(Fault::TOO_MANY_THREADS.because(format!(
            "the job has {} of each core",
            counted(most, "thread")
        ))),
        _ => Ok(()),
    }
}

/// Refuses a step that asks for more GRES than its job has, or that counts by GPUs which it lacks.
pub(super) fn check_gres(spec: EffectiveStepSpec, offers: &[Offer]) -> Result<(), Refusal> {
    if let Some(gres) = lacking_gres(spec, offers) {
        let cause = format!("the step asks for {gres}, which is more than the job has");
        return Err(Fault::INVALID_GRES.because(cause));
    }
    let asked = &spec.step.resources;
    if spec.counts_by_gpu() || asked.tasks_per_gpu.is_some() {
        let any_gpu = GresRequest::new(GPU, None, 1);
        let with_gpus = offers
            .iter()
            .filter(|offer| offer.free.count(&any_gpu) > 0)
            .count() as u32;
        if with_gpus < asked.nodes.map_or(1, |nodes| nodes.min.max(1)) {
            let cause = format!(
                "the step counts by GPUs, and the job has some on {}",
                counted(with_gpus, "node")
            );
            return Err(Fault::INVALID_GRES.because(cause));
        }
    }
    Ok(())
}

/// For a step that does not fit even with no other running.
pub(super) fn why_it_never_fits(need: &Need, offers: &[Offer]) -> Refusal {
    let cpus_per_task = need.spacing.cpus_per_task;
    let lacks_memory_for_one_task = |offer: &Offer| {
        let of_job = offer.whole.memory;
        of_job.0 > 0 && need.spec.memory(cpus_per_task, 1, of_job) > of_job
    };
    // As in Slurm, a lack of CPUs is named before a lack of memory.
    let most_cpus = offers.iter().map(|offer| offer.whole.cpus.len()).max();
    let room = most_cpus.unwrap_or(0).saturating_mul(need.nodes.max);
    let lacks_cpus = need.tasks.saturating_mul(cpus_per_task) > room && !need.spec.overcommits();
    if !lacks_cpus && offers.iter().all(lacks_memory_for_one_task) {
        return Fault::MEMORY_UNAVAILABLE
            .because("the step asks for more memory than the job has on any node");
    }
    let limit = need.policy.launching.max_tasks_per_node;
    if need.tasks.div_ceil(need.nodes.max.max(1)) > limit {
        return Fault::BAD_TASK_COUNT.because(format!("MaxTasksPerNode is {limit}"));
    }
    let job_cpus = offers.iter().map(|offer| offer.whole.cpus.len()).sum();
    Fault::TOO_MANY_CPUS.because(format!(
        "{} of {} each do not fit in the job's {}",
        counted(need.tasks, "task"),
        counted(cpus_per_task, "CPU"),
        counted(job_cpus, "CPU")
    ))
}

/// The first GRES of which no node has enough, or for a total, all nodes together.
fn lacking_gres<'a>(spec: EffectiveStepSpec<'a>, offers: &[Offer]) -> Option<&'a GresRequest> {
    let on_each_node = |gres| offers.iter().map(move |offer| offer.free.count(gres));
    let per_node = spec.step.resources.gres_per_node.iter();
    let mut needed_on_one_node = per_node.chain(spec.gres_per_task());
    let mut totals = spec.step.resources.gres_per_job.iter();
    needed_on_one_node
        .find(|gres| on_each_node(*gres).all(|count| count < gres.count))
        .or_else(|| totals.find(|gres| on_each_node(*gres).sum::<u64>() < gres.count))
}

/// For a step that would fit, were it not for these.
pub(super) fn why_it_waits(rivals: &[&Step]) -> String {
    let names: Vec<String> = rivals
        .iter()
        .take(RIVALS_NAMED)
        .map(|step| format!("{} ({})", step.key, step.name()))
        .collect();
    let mut names = names.join(", ");
    if rivals.len() > RIVALS_NAMED {
        names.push_str(" and others");
    }
    format!("the job's resources are held by step {names}; --overlap would share them")
}
