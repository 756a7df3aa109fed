//! GPUs may be counted for the job, for each node, socket and task at once. The counts must
//! describe the same GPUs. Throughout, a count of zero means that its option was not given.

use slalom_model::{Fault, GPU, GresRequest, Refusal, Resources, gpus_in};

/// `line` is Slurm's, and `cause` is the hint.
fn mismatch(line: &str, cause: impl Into<String>) -> Result<(), Refusal> {
    Err(Fault::INVALID_GRES.because(cause.into()).with_preface(line))
}

pub fn check(asked: &Resources) -> Result<(), Refusal> {
    let per_node = gpus_in(&asked.gres_per_node);
    let per_task = gpus_in(&asked.gres_per_task);
    let sockets = asked.sockets_per_node.unwrap_or(1);
    let for_sockets = gpus_in(&asked.gres_per_socket).saturating_mul(sockets.into());
    if per_node > 0 && per_node < for_sockets {
        return mismatch(
            "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket",
            format!("the sockets of a node need {for_sockets} GPUs, and it is to have {per_node}"),
        );
    }
    let per_node = per_node.max(for_sockets);
    if per_node > 0 && per_node < per_task {
        return mismatch(
            "Failed to ensure --gpus >= --gpus-per-task",
            format!("a task needs {per_task} GPUs, and a node is to have {per_node}"),
        );
    }
    let total = gpus_in(&asked.gres_per_job);
    if total == 0 {
        return Ok(());
    }
    check_types(asked)?;
    check_against_nodes(asked, total, per_node)?;
    check_against_tasks(asked, total, per_task)
}

fn check_types(asked: &Resources) -> Result<(), Refusal> {
    let is_typed_gpu = |gres: &GresRequest| gres.name == GPU && gres.kind.is_some();
    let is_untyped_gpu = |gres: &GresRequest| gres.name == GPU && gres.kind.is_none();
    let narrower = [
        &asked.gres_per_node,
        &asked.gres_per_socket,
        &asked.gres_per_task,
    ];
    if asked.gres_per_job.iter().any(is_typed_gpu)
        && narrower.into_iter().flatten().any(is_untyped_gpu)
    {
        return mismatch(
            "Invalid GRES specification (with and without type identification)",
            "give the type of --gpus in the other GPU options too",
        );
    }
    Ok(())
}

fn check_against_nodes(asked: &Resources, total: u64, per_node: u64) -> Result<(), Refusal> {
    if let Some(nodes) = asked.nodes
        && total < u64::from(nodes.min)
    {
        return mismatch(
            "Failed to validate job spec, --gpus < -N",
            format!("each of {} nodes needs a GPU", nodes.min),
        );
    }
    if per_node == 0 {
        return Ok(());
    }
    if !total.is_multiple_of(per_node) {
        return mismatch(
            "Failed to validate job spec, --gpus is not multiple of --gres=gpu/--gpus-per-node",
            format!("{total} GPUs cannot be had as {per_node} on each node"),
        );
    }
    let implied = total / per_node;
    if let Some(nodes) = asked.nodes
        && !(u64::from(nodes.min)..=u64::from(nodes.max)).contains(&implied)
    {
        return mismatch(
            "Failed to validate job spec, --gpus and --gres=gpu/--gpus-per-node do not agree with -N",
            format!("{total} GPUs with {per_node} on each node make --nodes={implied}"),
        );
    }
    Ok(())
}

fn check_against_tasks(asked: &Resources, total: u64, per_task: u64) -> Result<(), Refusal> {
    if per_task == 0 {
        return Ok(());
    }
    if !total.is_multiple_of(per_task) {
        return mismatch(
            "Failed to validate job spec, --gpus not multiple of --gpus-per-task",
            format!("{total} GPUs cannot be had as {per_task} for each task"),
        );
    }
    let implied = total / per_task;
    if asked.tasks.is_some_and(|tasks| u64::from(tasks) != implied) {
        return mismatch(
            "Failed to validate job spec. Based on --gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks",
            format!("{total} GPUs with {per_task} for each task make --ntasks={implied}"),
        );
    }
    Ok(())
}
