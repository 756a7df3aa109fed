//! GPUs may be counted for the job, for each node, socket and task at once. The counts must
//! describe the same GPUs. The checks come in Slurm's order, since only the first fault is named.
//!
//! They are for a job. A step may use its job's GPUs, so it need not ask for any.

use slalom_model::{Fault, GPU, MemoryRequest, NodeRange, Refusal, Resources, gpus_in};

/// What Slurm prints as the most nodes of a job that names no maximum.
const NO_MAXIMUM: u32 = u32::MAX - 1;

/// A count of zero means that its option was not given.
struct GpuCounts<'a> {
    asked: &'a Resources,
    total: u64,
    per_node: u64,
    per_socket: u64,
    per_task: u64,
}

/// `line` is Slurm's, and `cause` is the hint.
fn mismatch(line: impl Into<String>, cause: impl Into<String>) -> Result<(), Refusal> {
    Err(Fault::INVALID_GRES.because(cause).with_preface(line))
}

/// Whether an option is given, and says something else than the count that the GPUs imply.
fn differs(given: Option<u32>, implied: u64) -> bool {
    given.is_some_and(|count| u64::from(count) != implied)
}

pub fn check(asked: &Resources) -> Result<(), Refusal> {
    let mut counts = GpuCounts {
        asked,
        total: gpus_in(&asked.gres_per_job),
        per_node: gpus_in(&asked.gres_per_node),
        per_socket: gpus_in(&asked.gres_per_socket),
        per_task: gpus_in(&asked.gres_per_task),
    };
    if !asked.all_gres().any(|gres| gres.name == GPU) {
        let Some(tasks_per_gpu) = asked.tasks_per_gpu else {
            return check_without_gpus(asked);
        };
        counts.total = counts.total_for_tasks(tasks_per_gpu)?;
    }
    counts.check_types()?;
    counts.check_order()?;
    counts.check_sockets_are_counted()?;
    counts.check_total_against_node()?;
    counts.check_node_against_socket()?;
    counts.check_tasks_are_counted()?;
    counts.check_total_against_task()?;
    counts.check_node_against_task()?;
    counts.check_socket_against_task()?;
    counts.check_each_node_gets_one()
}

fn check_without_gpus(asked: &Resources) -> Result<(), Refusal> {
    let (field, amount) = match (asked.cpus_per_gpu, asked.memory) {
        (_, Some(MemoryRequest::PerGpu(size))) => ("mem_per_tres", size.0),
        (Some(cpus), _) => ("cpus_per_tres", u64::from(cpus)),
        _ => return Ok(()),
    };
    mismatch(
        format!("Requested {field}=gres/gpu:{amount} but did not request any GPU."),
        "--cpus-per-gpu and --mem-per-gpu need GPUs; add --gpus",
    )
}

impl GpuCounts<'_> {
    /// `--nodes`, or else at least those that `--nodelist` names.
    fn nodes(&self) -> NodeRange {
        self.asked.nodes.unwrap_or_else(|| NodeRange {
            min: (self.asked.required_nodes.to_set().len() as u32).max(1),
            max: NO_MAXIMUM,
        })
    }

    /// `--nodes`, if it is a single number.
    fn exact_nodes(&self) -> Option<u32> {
        let range = self.asked.nodes?;
        (range.min == range.max).then_some(range.min)
    }

    /// The GPUs that `--ntasks-per-gpu` asks for by itself.
    fn total_for_tasks(&self, tasks_per_gpu: u32) -> Result<u64, Refusal> {
        let cause =
            format!("--ntasks-per-gpu needs --gpus, or a multiple of {tasks_per_gpu} tasks");
        let line = match (self.asked.tasks, self.exact_nodes()) {
            (Some(tasks), _) if tasks.is_multiple_of(tasks_per_gpu) => {
                return Ok((tasks / tasks_per_gpu.max(1)).into());
            }
            (Some(tasks), _) if tasks < tasks_per_gpu => {
                let fault = "gres_job_state_validate: Failed to add generated GRES gres/gpu:0 (via ntasks_per_tres) to gres_list";
                return Err(Fault::from_text(fault).because(cause));
            }
            (Some(_), _) => {
                "Failed to validate job spec, -n/--ntasks has to be a multiple of --ntasks-per-gpu."
            }
            (None, Some(nodes)) => return Ok(nodes.into()),
            (None, None) => {
                "gres_job_state_validate: --ntasks-per-tres needs either a GRES GPU specification or a node/ntask specification"
            }
        };
        Err(Fault::INVALID_GRES.because(cause).with_preface(line))
    }

    fn check_types(&self) -> Result<(), Refusal> {
        let gpus = || self.asked.all_gres().filter(|gres| gres.name == GPU);
        if gpus().any(|gres| gres.kind.is_some()) && gpus().any(|gres| gres.kind.is_none()) {
            let fault = "Invalid GRES specification (with and without type identification)";
            let cause = "give the GPUs' type in every GPU option, or in none";
            return Err(Fault::from_text(fault).because(cause));
        }
        Ok(())
    }

    /// No part has more GPUs than the whole.
    fn check_order(&self) -> Result<(), Refusal> {
        let Self {
            total, per_node, ..
        } = *self;
        let within_node = self.per_socket.max(self.per_task);
        let within_job = per_node.max(within_node);
        if total > 0 && total < within_job {
            return mismatch(
                "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket",
                format!(
                    "a part of the job needs {within_job} GPUs, and all of it is to have {total}"
                ),
            );
        }
        if per_node > 0 && per_node < within_node {
            return mismatch(
                "Failed to ensure --gpus >= --gpus-per-task",
                format!(
                    "a task or socket needs {within_node} GPUs, and a node is to have {per_node}"
                ),
            );
        }
        Ok(())
    }

    fn check_sockets_are_counted(&self) -> Result<(), Refusal> {
        if self.per_socket > 0 && self.asked.sockets_per_node.is_none() {
            return mismatch(
                "--gpus-per-socket option requires --sockets-per-node specification",
                "say how many sockets --gpus-per-socket is for",
            );
        }
        Ok(())
    }

    fn check_tasks_are_counted(&self) -> Result<(), Refusal> {
        let has_task_count = self.asked.tasks.or(self.exact_nodes()).is_some();
        if self.per_task > 0 && self.total == 0 && !has_task_count {
            return mismatch(
                "Failed to validate job spec. --gpus-per-task or --tres-per-task used without either --gpus or -n/--ntasks is not allowed.",
                "say how many tasks there are, with --ntasks or with one number for --nodes",
            );
        }
        Ok(())
    }

    fn check_total_against_node(&self) -> Result<(), Refusal> {
        let Self {
            total, per_node, ..
        } = *self;
        if total == 0 || per_node == 0 {
            return Ok(());
        }
        if !total.is_multiple_of(per_node) {
            return mismatch(
                "Failed to validate job spec, --gpus is not multiple of --gres=gpu/--gpus-per-node",
                format!("{total} GPUs cannot be had as {per_node} on each node"),
            );
        }
        let implied = total / per_node;
        let NodeRange { min, max } = self.nodes();
        if !(u64::from(min)..=u64::from(max)).contains(&implied) {
            return mismatch(
                format!(
                    "Failed to validate job spec. Based on --gpu and --gres=gpu/--gpus-per-node \
                    required nodes ({implied}) doesn't fall between min_nodes ({min}) and \
                    max_nodes ({max}) boundaries."
                ),
                format!("{total} GPUs with {per_node} on each node make --nodes={implied}"),
            );
        }
        Ok(())
    }

    fn check_node_against_socket(&self) -> Result<(), Refusal> {
        let Self {
            per_node,
            per_socket,
            ..
        } = *self;
        if per_node == 0 || per_socket == 0 {
            return Ok(());
        }
        if !per_node.is_multiple_of(per_socket) {
            return mismatch(
                "Failed to validate job spec, --gres=gpu/--gpus-per-node not multiple of --gpus-per-socket.",
                format!("{per_node} GPUs cannot be had as {per_socket} for each socket"),
            );
        }
        let implied = per_node / per_socket;
        if differs(self.asked.sockets_per_node, implied) {
            return mismatch(
                "Failed to validate job spec. Based on --gres=gpu/--gpus-per-node and --gpus-per-socket required number of sockets differ from --sockets-per-node.",
                format!(
                    "{per_node} GPUs with {per_socket} for each socket make --sockets-per-node={implied}"
                ),
            );
        }
        Ok(())
    }

    fn check_total_against_task(&self) -> Result<(), Refusal> {
        let Self {
            total, per_task, ..
        } = *self;
        if total == 0 || per_task == 0 {
            return Ok(());
        }
        if !total.is_multiple_of(per_task) {
            return mismatch(
                "Failed to validate job spec, --gpus not multiple of --gpus-per-task",
                format!("{total} GPUs cannot be had as {per_task} for each task"),
            );
        }
        let implied = total / per_task;
        let nodes = self.exact_nodes();
        let on_all_nodes = nodes.zip(self.asked.tasks_per_node);
        let on_all_nodes = on_all_nodes.map(|(nodes, each)| nodes.saturating_mul(each));
        let leaves_a_node_out = nodes.is_some_and(|nodes| implied < nodes.into());
        if differs(self.asked.tasks.or(on_all_nodes), implied) || leaves_a_node_out {
            return mismatch(
                "Failed to validate job spec. Based on --gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks.",
                format!("{total} GPUs with {per_task} for each task make --ntasks={implied}"),
            );
        }
        Ok(())
    }

    fn check_node_against_task(&self) -> Result<(), Refusal> {
        let Self {
            per_node, per_task, ..
        } = *self;
        if per_node == 0 || per_task == 0 {
            return Ok(());
        }
        if !per_node.is_multiple_of(per_task) {
            return mismatch(
                "Failed to validate job spec, --gres=gpu/--gpus-per-node not multiple of --gpus-per-task.",
                format!("{per_node} GPUs cannot be had as {per_task} for each task"),
            );
        }
        let implied = per_node / per_task;
        if differs(self.asked.tasks_per_node, implied) {
            return mismatch(
                "Failed to validate job spec. Based on --gres=gpu/--gpus-per-node and --gpus-per-task requested number of tasks per node differ from --ntasks-per-node.",
                format!(
                    "{per_node} GPUs with {per_task} for each task make --ntasks-per-node={implied}"
                ),
            );
        }
        Ok(())
    }

    fn check_socket_against_task(&self) -> Result<(), Refusal> {
        let Self {
            per_socket,
            per_task,
            ..
        } = *self;
        if per_socket == 0 || per_task == 0 {
            return Ok(());
        }
        if !per_socket.is_multiple_of(per_task) {
            return mismatch(
                "Failed to validate job spec, --gpus-per-socket not multiple of --gpus-per-task.",
                format!("{per_socket} GPUs cannot be had as {per_task} for each task"),
            );
        }
        let implied = per_socket / per_task;
        if differs(self.asked.tasks_per_socket, implied) {
            return mismatch(
                "Failed to validate job spec. Based on --gpus-per-socket and --gpus-per-task requested number of tasks per sockets differ from --ntasks-per-socket.",
                format!(
                    "{per_socket} GPUs with {per_task} for each task make --ntasks-per-socket={implied}"
                ),
            );
        }
        Ok(())
    }

    fn check_each_node_gets_one(&self) -> Result<(), Refusal> {
        if self.total == 0 {
            return Ok(());
        }
        let nodes = self.nodes().min;
        if self.total < nodes.into() {
            return mismatch(
                "Failed to validate job spec, --gpus < -N",
                format!("each of {nodes} nodes needs a GPU"),
            );
        }
        Ok(())
    }
}
