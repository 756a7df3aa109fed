//! Says why a step does not fit.

use slalom_model::{Fault, GresRequest, Refusal, Step};

use super::need::Need;
use super::offers::Offer;
use crate::explain::counted;
use crate::placement::capacity::Arithmetic;

/// How many of the steps in the way are named.
const RIVALS_NAMED: usize = 5;

/// For a step that does not fit even with no other running.
pub(super) fn why_it_never_fits(need: &Need, offers: &[Offer]) -> Refusal {
    if let Some(gres) = lacking_gres(need, offers) {
        let cause = format!("the step asks for {gres}, which is more than the job has");
        return Fault::INVALID_GRES.because(cause);
    }
    let cpus_per_task = need.spacing.cpus_per_task;
    let lacks_memory_for_one_task = |offer: &Offer| {
        let of_job = offer.whole.memory;
        of_job.0 > 0 && need.spec.memory(cpus_per_task, 1, of_job) > of_job
    };
    if offers.iter().all(lacks_memory_for_one_task) {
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
fn lacking_gres<'a>(need: &Need<'a>, offers: &[Offer]) -> Option<&'a GresRequest> {
    let on_each_node = |gres| offers.iter().map(move |offer| offer.free.count(gres));
    let per_node = need.asked.gres_per_node.iter();
    let mut needed_on_one_node = per_node.chain(need.spec.gres_per_task());
    let mut totals = need.asked.gres_per_job.iter();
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
