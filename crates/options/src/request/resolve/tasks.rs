//! `--ntasks` wins over the count of nodes, and makes `--ntasks-per-node` an upper bound. A count
//! that only came from a variable gives way without a word.

use std::borrow::Cow;

use slalom_console::Failure;
use slalom_model::{Distribution, NodeRange, Resources, gpus_in};

use crate::request::{Command, Request};

impl Request {
    pub(super) fn resolve_task_count(&mut self) {
        self.take_tasks_per_node_from_gpus();
        let Some(tasks) = self.resources.tasks else {
            return;
        };
        // srun's -N or --ntasks-per-node must not give way to the task count of the job around it.
        let counts_are_typed = self.was_typed("nodes") || self.was_typed("ntasks-per-node");
        if counts_are_typed && !self.was_typed("ntasks") {
            return;
        }
        self.fit_nodes_to_tasks(tasks);
        self.hint_at_tasks_per_node(tasks);
    }

    /// A node's GPUs and a task's GPUs give the tasks of a node.
    fn take_tasks_per_node_from_gpus(&mut self) {
        let resources = &mut self.resources;
        let per_node = gpus_in(&resources.gres_per_node);
        if let Some(tasks @ 1..) = per_node.checked_div(gpus_in(&resources.gres_per_task)) {
            resources.tasks_per_node = resources.tasks_per_node.or(tasks.try_into().ok());
        }
    }

    /// The counts of nodes and tasks with which a job's GPUs must agree.
    pub(super) fn with_implied_counts(&self) -> Cow<'_, Resources> {
        let given = &self.resources;
        if given.all_gres().next().is_none() {
            return Cow::Borrowed(given);
        }
        let mut implied = given.clone();
        implied.nodes = given.nodes.filter(|nodes| nodes.max > 0);
        let per_node = given
            .tasks_per_node
            .filter(|_| self.given("ntasks-per-node").is_some());
        let has_total = !given.gres_per_job.is_empty();
        match (implied.nodes, given.tasks, per_node) {
            (None, Some(tasks), Some(each)) if given.required_nodes.is_empty() => {
                let min = tasks.div_ceil(each.max(1));
                implied.nodes = Some(NodeRange { min, max: tasks });
            }
            // Only srun counts the tasks of one node as the job's.
            (_, None, Some(each)) if self.is_for_srun && !has_total => implied.tasks = Some(each),
            // A node's shape counts the tasks here, even where its GPUs will.
            (_, None, None) if !has_total && self.tasks_for_shape().is_some() => {
                implied.tasks = self.tasks_for_shape();
            }
            // Its tasks will fill its CPUs, so its nodes do not count them.
            (_, None, None) if !has_total && given.cpus_per_task.is_some() => {
                implied.nodes = None;
            }
            _ => {}
        }
        Cow::Owned(implied)
    }

    /// A job has no more nodes than tasks.
    fn fit_nodes_to_tasks(&mut self, tasks: u32) {
        let mut nodes_were_typed = self.was_typed("nodes");
        let listed = u32::try_from(self.resources.required_nodes.len()).unwrap_or(u32::MAX);
        if listed > tasks && self.resources.nodes.is_none() && self.was_typed("ntasks") {
            self.resources.nodes = Some(NodeRange {
                min: listed,
                max: listed,
            });
            nodes_were_typed = true;
        }
        let Some(nodes) = &mut self.resources.nodes else {
            return;
        };
        if nodes.min > tasks && nodes_were_typed {
            let min = nodes.min;
            self.warnings.push(format!(
                "can't run {tasks} processes on {min} nodes, setting nnodes to {tasks}"
            ));
        }
        nodes.min = nodes.min.min(tasks);
        nodes.max = nodes.max.min(tasks);
    }

    fn hint_at_tasks_per_node(&mut self, tasks: u32) {
        let resources = &self.resources;
        let (Some(per_node), Some(given)) =
            (resources.tasks_per_node, self.typed("ntasks-per-node"))
        else {
            return;
        };
        let nodes = resources.nodes.map_or(1, |nodes| nodes.min);
        let cause = if resources.exceeds_tasks_per_node() {
            format!("--ntasks={tasks} needs more nodes, or more than {per_node} tasks on each")
        } else if tasks < nodes.saturating_mul(per_node) {
            format!("--ntasks={tasks} wins, so a node may run fewer than {per_node} tasks")
        } else {
            return;
        };
        self.hints.push(given.locate(cause));
    }

    /// sbatch and salloc refuse a plane so large that the last node would get no task.
    pub(super) fn check_plane_size(&self, command: Command) -> Result<(), Failure> {
        let resources = &self.resources;
        let Some(Distribution::Plane(size)) = resources.distribution else {
            return Ok(());
        };
        let listed = u32::try_from(resources.required_nodes.len()).unwrap_or(u32::MAX);
        let nodes = resources.nodes.map_or(listed, |nodes| nodes.min);
        let per_node = resources.tasks_per_node.unwrap_or(1);
        let tasks = resources.tasks.unwrap_or(nodes.saturating_mul(per_node));
        if command == Command::Srun || nodes < 2 || tasks > (nodes - 1).saturating_mul(size) {
            return Ok(());
        }
        let hint = format!("{tasks} tasks in planes of {size} do not reach all of {nodes} nodes");
        Err(
            Failure::error("Too few processes for the requested {plane,node} distribution")
                .hint(hint),
        )
    }
}
