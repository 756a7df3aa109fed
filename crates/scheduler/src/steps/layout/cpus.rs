//! Which of its job's CPUs a step gets on one node.

use slalom_model::{GresShare, Hardware, IndexSet, TaskCpuLayout, rounded_up, thinned};

use super::need::Need;
use super::offers::Offer;
use crate::placement::{Care, cpus_near, within_any};

pub(super) struct StepCpus {
    /// Those that other steps are kept off.
    pub held: IndexSet,
    /// How many of them its tasks may use, which is what memory for each CPU counts.
    pub usable: u32,
    /// How many of them are not counted as the step's.
    pub spare: u32,
}

/// A step takes all the job's CPUs on the node, or with `--exact` only those that it needs. `None`
/// if too few are free.
///
/// `gres` has the devices that it was given there, of which so many are `gpus`.
pub(super) fn choose_cpus(
    need: &Need,
    offer: &Offer,
    tasks: u32,
    gpus: u64,
    gres: &[GresShare],
    care: Care,
) -> Option<StepCpus> {
    let hardware = offer.hardware?;
    let for_tasks = tasks.checked_mul(need.spacing.cpus_per_task)?;
    let for_gpus = (gpus as u32).saturating_mul(need.spec.cpus_per_gpu().unwrap_or(0));
    let needed = for_tasks.max(for_gpus);
    let usable = count_with_threads(offer, hardware, allowed_threads(&need.spacing));
    if needed > usable && !need.spec.overcommits() {
        return None;
    }

    if !need.spec.is_exact() {
        let are_all_free = offer.free.cpus.len() == offer.whole.cpus.len();
        return are_all_free.then(|| StepCpus {
            held: offer.free.cpus.clone(),
            usable,
            spare: 0,
        });
    }

    let core_size = hardware.cpus_per_core();
    let mut count = needed;
    if need.spacing.tasks_per_core == Some(1) {
        // No two tasks share a core.
        let threads = need.spacing.working_threads(core_size);
        let for_each = need
            .spacing
            .cpus_per_task
            .checked_next_multiple_of(threads)?;
        count = count.max(tasks.saturating_mul(for_each));
    }
    let count = count.min(usable);
    let threads = if for_gpus > for_tasks {
        allowed_threads(&need.spacing)
    } else {
        working_threads(&need.spacing, offer, hardware, count)
    };
    let mut candidates = thinned(&offer.free.cpus, core_size, threads);
    if candidates.len() < count {
        return None;
    }
    if care == Care::Best && !gres.is_empty() && need.asked.cpus_near_gpus != Some(false) {
        let near_devices = within_any(&candidates, &cpus_near(hardware, gres));
        if near_devices.len() >= count {
            candidates = near_devices;
        }
    }

    // Where each task has its own CPUs, take the very ones that the node will bind it to.
    let has_choice = care == Care::Best && count > 1 && count < candidates.len();
    let mut held = if has_choice && count == for_tasks {
        let socket_of = |cpu| cpu / hardware.cpus_per_socket();
        let of_each_task = need.spacing.deal(&candidates, tasks, core_size, socket_of);
        of_each_task.iter().flat_map(IndexSet::iter).collect()
    } else {
        candidates.first_n(count)
    };
    let mut spare = 0;
    let mut usable = count;
    if threads < core_size {
        // The idle threads of a core go with it.
        held = rounded_up(&held, core_size).intersection(&offer.free.cpus);
        usable = thinned(&held, core_size, allowed_threads(&need.spacing)).len();
    } else if count >= need.spec.cpus_of_job(offer.whole.tasks) && need.spacing.over_cores.is_none()
    {
        // It has all that the job asked for, so it also gets the rest of its last core. One that
        // says how its CPUs lie on the cores keeps just those.
        if rounded_up(&held, core_size).len() > count.next_multiple_of(core_size) {
            held = candidates.first_n(count);
        }
        held = rounded_up(&held, core_size).intersection(&offer.free.cpus);
        spare = held.len() - count;
    }
    Some(StepCpus {
        held,
        usable,
        spare,
    })
}

/// `--threads-per-core`.
fn allowed_threads(spacing: &TaskCpuLayout) -> u32 {
    spacing.threads_per_core.unwrap_or(u32::MAX).max(1)
}

/// How many threads of each core the tasks use, if they are to have `count` CPUs.
///
/// A limit on the tasks of a core gives way in a job that has too few cores.
fn working_threads(spacing: &TaskCpuLayout, offer: &Offer, hardware: &Hardware, count: u32) -> u32 {
    let preferred = spacing.working_threads(hardware.cpus_per_core());
    if count_with_threads(offer, hardware, preferred) >= count {
        preferred
    } else {
        allowed_threads(spacing)
    }
}

/// How many CPUs the job has on the node, counting at most so many threads of each core.
fn count_with_threads(offer: &Offer, hardware: &Hardware, threads: u32) -> u32 {
    thinned(&offer.whole.cpus, hardware.cpus_per_core(), threads).len()
}
