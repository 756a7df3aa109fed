//! `--ntasks` wins over the counts of nodes and of tasks on each node. A count that only came from
//! a variable gives way without a word.

use slalom_model::NodeRange;

use crate::request::Request;

impl Request {
    pub(super) fn resolve_task_count(&mut self) {
        let Some(tasks) = self.resources.tasks else {
            return;
        };
        // srun's -N or --ntasks-per-node must not give way to the task count of the job around it.
        let counts_are_typed = self.was_typed("nodes") || self.was_typed("ntasks-per-node");
        if counts_are_typed && !self.was_typed("ntasks") {
            return;
        }
        self.fit_nodes_to_tasks(tasks);
        self.fit_tasks_per_node(tasks);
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

    fn fit_tasks_per_node(&mut self, tasks: u32) {
        let Some(per_node) = self.resources.tasks_per_node else {
            return;
        };
        let nodes = self.resources.nodes.unwrap_or(NodeRange {
            min: 1,
            max: u32::MAX,
        });
        let comparison = if tasks > nodes.max.saturating_mul(per_node) {
            self.resources.tasks_per_node = None;
            "more"
        } else if tasks < nodes.min.saturating_mul(per_node) {
            "fewer"
        } else {
            return;
        };
        if let Some(given) = self.typed("ntasks-per-node") {
            let hint = given.locate(format_args!(
                "--ntasks={tasks} wins, so a node may run {comparison} than {per_node} tasks"
            ));
            self.hints.push(hint);
        }
    }
}
