//! What `srun --verbose` says of its job and step. Scripts find the ids in these lines.

use slalom_model::environment::repeats;
use slalom_model::{IndexSet, Job, Step};
use slalom_protocol::step::TaskEvent;

use crate::srun::wording;

pub fn job(job: &Job) -> Option<String> {
    let allocation = job.allocation()?;
    let (count, names) = (allocation.nodes.len(), allocation.node_list());
    // Unlike in the variables, a single node has its factor too.
    let spell = |run: &str| {
        if run.contains('(') {
            run.to_owned()
        } else {
            format!("{run}(x1)")
        }
    };
    let cpus: Vec<_> = repeats(allocation.nodes.iter().map(|share| share.cpus.len()))
        .split(',')
        .map(spell)
        .collect();
    Some(format!(
        "jobid {}: nodes({count}):`{names}', cpu counts: {}",
        job.id,
        cpus.join(",")
    ))
}

pub fn launches(step: &Step) -> impl Iterator<Item = String> {
    step.nodes.iter().map(|node| {
        let (key, host, count) = (step.key, &node.share.node, node.ranks.len());
        let ranks = if count > 1 {
            format!("[{}]", node.ranks)
        } else {
            node.ranks.to_string()
        };
        format!("launching StepId={key} on host {host}, {count} tasks: {ranks}")
    })
}

/// A failure is reported anyway.
pub fn tasks(host: &str, ranks: &IndexSet, event: TaskEvent) -> Option<String> {
    match event {
        TaskEvent::Started => Some(format!("Node {host}, {} tasks started", ranks.len())),
        TaskEvent::Exited(exit) if exit.is_success() => {
            Some(format!("{host}: {}: Completed", wording::tasks(ranks)))
        }
        _ => None,
    }
}
