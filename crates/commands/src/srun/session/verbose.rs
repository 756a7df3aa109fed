//! What `srun --verbose` says about its job and step. Scripts look for the ids in these lines.

use slalom_model::environment::fold_counts;
use slalom_model::{IndexSet, Job, Step};
use slalom_protocol::step::TaskEvent;

use crate::step_io::wording;

pub fn job_line(job: &Job) -> Option<String> {
    let allocation = job.allocation()?;
    let cpus_by_node = fold_counts(allocation.nodes.iter().map(|share| share.cpus.len()));
    let mut cpu_counts = Vec::new();
    for item in cpus_by_node.split(',') {
        // Unlike in the job's variables, a single node has its factor too.
        let factor = if item.contains('(') { "" } else { "(x1)" };
        cpu_counts.push(format!("{item}{factor}"));
    }
    Some(format!(
        "jobid {}: nodes({}):`{}', cpu counts: {}",
        job.id,
        allocation.nodes.len(),
        allocation.node_list(),
        cpu_counts.join(",")
    ))
}

pub fn launch_lines(step: &Step) -> impl Iterator<Item = String> {
    step.nodes.iter().map(|node| {
        let name = &node.share.node;
        let count = node.ranks.len();
        let ranks = if count > 1 {
            format!("[{}]", node.ranks)
        } else {
            node.ranks.to_string()
        };
        let key = step.key;
        format!("launching StepId={key} on host {name}, {count} tasks: {ranks}")
    })
}

/// A failure has no line here, because it is reported without `--verbose` too.
pub fn task_line(node: &str, ranks: &IndexSet, event: TaskEvent) -> Option<String> {
    match event {
        TaskEvent::Started => Some(format!("Node {node}, {} tasks started", ranks.len())),
        TaskEvent::Exited(exit) if exit.is_success() => {
            Some(format!("{node}: {}: Completed", wording::tasks(ranks)))
        }
        _ => None,
    }
}
