//! GPUs may be counted for the job, for each node, socket and task at once. The counts must describe the same GPUs.

use slalom_model::{Fault, GPU, GresRequest, Refusal, Resources, gpus_in};

pub fn check(asked: &Resources) -> Result<(), Refusal> {
    let [all, per_node, per_socket, per_task] = [
        &asked.gres_per_job,
        &asked.gres_per_node,
        &asked.gres_per_socket,
        &asked.gres_per_task,
    ]
    .map(|own| gpus_in(own));
    let sockets = per_socket.saturating_mul(asked.sockets_per_node.unwrap_or(1).into());
    let (on_node, nodes) = (
        per_node.max(sockets),
        asked
            .nodes
            .map(|range| u64::from(range.min)..=u64::from(range.max)),
    );
    let has_type = |list: &[GresRequest], wanted| {
        list.iter()
            .any(|gres| gres.name == GPU && gres.kind.is_some() == wanted)
    };
    let narrower = [
        &asked.gres_per_node,
        &asked.gres_per_socket,
        &asked.gres_per_task,
    ];
    let (line, cause) = if per_node > 0 && per_node < sockets {
        let line = "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket";
        (
            line,
            format!("the sockets of a node need {sockets} GPUs, and it is to have {per_node}"),
        )
    } else if on_node > 0 && on_node < per_task {
        (
            "Failed to ensure --gpus >= --gpus-per-task",
            format!("a task needs {per_task} GPUs, and a node is to have {on_node}"),
        )
    } else if all == 0 {
        return Ok(());
    } else if has_type(&asked.gres_per_job, true)
        && narrower.iter().any(|list| has_type(list, false))
    {
        let line = "Invalid GRES specification (with and without type identification)";
        (
            line,
            "give the type of --gpus in the other GPU options too".to_owned(),
        )
    } else if let Some(nodes) = nodes.as_ref().filter(|nodes| all < *nodes.start()) {
        (
            "Failed to validate job spec, --gpus < -N",
            format!("each of {} nodes needs a GPU", nodes.start()),
        )
    } else if on_node > 0 && all % on_node != 0 {
        let line =
            "Failed to validate job spec, --gpus is not multiple of --gres=gpu/--gpus-per-node";
        (
            line,
            format!("{all} GPUs cannot be had as {on_node} on each node"),
        )
    } else if on_node > 0 && nodes.is_some_and(|nodes| !nodes.contains(&(all / on_node))) {
        let line = "Failed to validate job spec, --gpus and --gres=gpu/--gpus-per-node do not agree with -N";
        (
            line,
            format!(
                "{all} GPUs with {on_node} on each node make --nodes={}",
                all / on_node
            ),
        )
    } else if per_task > 0 && all % per_task != 0 {
        let line = "Failed to validate job spec, --gpus not multiple of --gpus-per-task";
        (
            line,
            format!("{all} GPUs cannot be had as {per_task} for each task"),
        )
    } else if per_task > 0
        && asked
            .tasks
            .is_some_and(|tasks| u64::from(tasks) != all / per_task)
    {
        let line = "Failed to validate job spec. Based on --gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks";
        (
            line,
            format!(
                "{all} GPUs with {per_task} for each task make --ntasks={}",
                all / per_task
            ),
        )
    } else {
        return Ok(());
    };
    Err(Fault::INVALID_GRES.because(cause).prefaced(line))
}
