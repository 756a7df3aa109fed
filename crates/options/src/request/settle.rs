//! What can be decided only when every option is known: conflicts, files to read, and what one option implies.

use std::path::Path;

use slalom_console::Failure;
use slalom_model::{Distribution, Fault, GPU, MemoryRequest, NodeRange, Refusal, hostlist};

use super::{Command, Invocation, Request, host_file, rows};
use crate::{Given, Origin};

/// A higher one overrides a lower one.
fn layer(given: &Given) -> u8 {
    match given.origin {
        Origin::Line(_) => 0,
        Origin::Variable(_) => 1,
        Origin::CommandLine => 2,
    }
}

fn conflict(failure: Failure, rivals: &[&Given]) -> Failure {
    rivals.iter().fold(failure, |failure, given| {
        failure.hint(given.locate("keep only one of these"))
    })
}

impl Request {
    /// Call it once, after the last option.
    pub fn settle(&mut self, command: Command, invocation: &Invocation) -> Result<(), Failure> {
        self.settle_plane_size(invocation)?;
        self.settle_rivals()?;
        if let Some(refusal) = self.rejections.values().next() {
            return Err(self.refused(command, refusal));
        }
        self.settle_nodes(invocation)
            .map_err(|refusal| self.refused(command, &refusal))?;
        self.settle_gpus(command)?;
        self.settle_tasks();
        super::gpu_counts::check(&self.resources)?;
        self.settle_hint();
        Ok(())
    }

    /// Those of the options that were given in the highest layer that has any of them.
    fn rivals(&self, names: &[&str]) -> Vec<&Given> {
        let all = self
            .given
            .iter()
            .filter(|given| names.contains(&given.long));
        let top = all.clone().map(layer).max();
        let mut rivals: Vec<_> = all.filter(|given| Some(layer(given)) == top).collect();
        // Jobs and the steps around this one may each have left a variable, which is no mistake of the user's.
        if rivals.iter().all(
            |given| matches!(given.origin, Origin::Variable(name) if name.starts_with("SLURM_")),
        ) {
            rivals.drain(..rivals.len().saturating_sub(1));
        }
        rivals
    }

    fn settle_rivals(&mut self) -> Result<(), Failure> {
        if let rivals @ [_, _, ..] = &self.rivals(&["mem", "mem-per-cpu", "mem-per-gpu"])[..] {
            let line = "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.";
            return Err(conflict(Failure::fatal(line), rivals));
        }
        match self.rivals(&["cpus-per-task", "cpus-per-gpu"])[..] {
            [] => {}
            [given] if given.long == "cpus-per-task" => self.resources.cpus_per_gpu = None,
            [_] => self.resources.cpus_per_task = None,
            ref rivals => {
                let line = "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive";
                return Err(conflict(Failure::fatal(line), rivals));
            }
        }
        for other in ["gpus-per-task", "gpus-per-socket", "ntasks-per-node"] {
            match self.rivals(&["ntasks-per-gpu", other])[..] {
                [given] if given.long == other => self.resources.tasks_per_gpu = None,
                [_] if other == "gpus-per-task" && self.given(other).is_some() => {
                    self.resources.gres_per_task.clear()
                }
                [_] if other == "gpus-per-socket" => self.resources.gres_per_socket.clear(),
                [_] if other == "ntasks-per-node" => self.resources.tasks_per_node = None,
                [first, second] => {
                    let line = format!(
                        "--{other} is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU"
                    );
                    return Err(conflict(Failure::fatal(line), &[first, second]));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn settle_plane_size(&mut self, invocation: &Invocation) -> Result<(), Failure> {
        let Some(given) = self.given("distribution").filter(|_| self.lacks_plane_size) else {
            return Ok(());
        };
        let size = invocation
            .variable("SLURM_DIST_PLANESIZE")
            .unwrap_or_default();
        self.resources.distribution = Some(rows::plane(given, &size.to_string_lossy())?);
        Ok(())
    }

    fn settle_nodes(&mut self, invocation: &Invocation) -> Result<(), Refusal> {
        let names = |given: &Given| {
            let names = match given.long == "nodefile" || given.text().contains('/') {
                true => host_file::read(Path::new(given.raw()), invocation),
                false => host_file::expand(&given.text()).map_err(|cause| cause.to_string()),
            };
            names.map_err(|cause| Fault::INVALID_NODE.because(given.locate(cause)))
        };
        let mut excluded = self
            .given("exclude")
            .map(names)
            .transpose()?
            .unwrap_or_default();
        let listed = self
            .given
            .iter()
            .rfind(|given| matches!(given.long, "nodelist" | "nodefile"));
        let mut required = match (listed, invocation.variable("SLURM_HOSTFILE")) {
            (Some(given), _) => names(given)?,
            (None, Some(file)) if !file.is_empty() => {
                self.resources.distribution = Some(Distribution::Arbitrary);
                host_file::read(Path::new(&file), invocation).map_err(|cause| {
                    Fault::INVALID_NODE.because(format!("SLURM_HOSTFILE: {cause}"))
                })?
            }
            (None, _) => Vec::new(),
        };
        let tidy = |names: &mut Vec<String>| {
            names.sort_by(|left, right| hostlist::natural_order(left, right));
            names.dedup();
        };
        tidy(&mut excluded);
        let is_excluded = |name: &&String| {
            excluded
                .binary_search_by(|other| hostlist::natural_order(other, name))
                .is_ok()
        };
        if let Some(name) = required.iter().find(is_excluded) {
            return Err(
                Fault::INVALID_NODE.because(format!("{name} is both asked for and excluded"))
            );
        }
        if self.resources.distribution != Some(Distribution::Arbitrary) {
            tidy(&mut required);
        } else if required.is_empty() {
            let cause = "--distribution=arbitrary needs a node for each task, from --nodelist or SLURM_HOSTFILE";
            return Err(Fault::INVALID_NODE.because(cause));
        } else if self.was_typed("ntasks") {
            required.truncate(
                self.resources
                    .tasks
                    .map_or(usize::MAX, |tasks| tasks as usize),
            );
        } else {
            self.resources.tasks = required.len().try_into().ok();
        }
        (self.resources.required_nodes, self.resources.excluded_nodes) = (required, excluded);
        Ok(())
    }

    fn settle_gpus(&mut self, command: Command) -> Result<(), Failure> {
        // Both options say how many GPUs a node has, so the later one decides.
        let gres_is_later = self
            .given
            .iter()
            .rfind(|given| matches!(given.long, "gres" | "gpus-per-node"));
        let gres_is_later = gres_is_later.is_some_and(|given| given.long == "gres");
        let per_node = &mut self.resources.gres_per_node;
        if gres_is_later && (self.without_gres || per_node.iter().any(|gres| gres.name == GPU)) {
            self.spec.notes.remove("gpus-per-node");
        } else if !self.gpus_per_node.is_empty() {
            per_node.retain(|gres| gres.name != GPU);
            per_node.append(&mut self.gpus_per_node);
            self.without_gres = false;
        }
        // A step may use its job's GPUs without asking for any.
        let has_gpus = self.resources.all_gres().any(|gres| gres.name == GPU)
            || self.resources.tasks_per_gpu.is_some();
        if !has_gpus && command != Command::Srun {
            if let (Some(MemoryRequest::PerGpu(_)), Some(given)) =
                (self.resources.memory, self.given("mem-per-gpu"))
            {
                return Err(Fault::INVALID_GRES
                    .because(given.locate("the job asks for no GPU"))
                    .into());
            }
            let idle = self
                .given("cpus-per-gpu")
                .filter(|_| self.resources.cpus_per_gpu.is_some());
            self.hints.extend(
                idle.map(|given| given.locate("it has no effect: the job asks for no GPU")),
            );
        }
        match self.given("gpus-per-socket") {
            Some(given)
                if self.was_typed(given.long) && self.resources.sockets_per_node.is_none() =>
            {
                let refusal =
                    Fault::INVALID_GRES.because(given.locate("say how many sockets that is for"));
                Err(refusal
                    .prefaced("--gpus-per-socket option requires --sockets-per-node specification")
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// The task count wins over the counts of nodes and of tasks on each. What was only inherited gives way silently.
    fn settle_tasks(&mut self) {
        let Some(tasks) = self.resources.tasks else {
            return;
        };
        // srun's -N or --ntasks-per-node must not give way to the task count of the job around it.
        let counts_are_typed = self.was_typed("nodes") || self.was_typed("ntasks-per-node");
        if counts_are_typed && !self.was_typed("ntasks") {
            return;
        }
        let mut nodes_were_typed = self.was_typed("nodes");
        let listed = u32::try_from(self.resources.required_nodes.len()).unwrap_or(u32::MAX);
        if listed > tasks && self.resources.nodes.is_none() && self.was_typed("ntasks") {
            (self.resources.nodes, nodes_were_typed) = (
                Some(NodeRange {
                    min: listed,
                    max: listed,
                }),
                true,
            );
        }
        if let Some(nodes) = &mut self.resources.nodes {
            if nodes.min > tasks && nodes_were_typed {
                let min = nodes.min;
                self.warnings.push(format!(
                    "can't run {tasks} processes on {min} nodes, setting nnodes to {tasks}"
                ));
            }
            (nodes.min, nodes.max) = (nodes.min.min(tasks), nodes.max.min(tasks));
        }
        let Some(each) = self.resources.tasks_per_node else {
            return;
        };
        let (min, max) = self
            .resources
            .nodes
            .map_or((1, u32::MAX), |nodes| (nodes.min, nodes.max));
        let outcome = if tasks > max.saturating_mul(each) {
            self.resources.tasks_per_node = None;
            "more"
        } else if tasks < min.saturating_mul(each) {
            "fewer"
        } else {
            return;
        };
        if let Some(given) = self
            .given("ntasks-per-node")
            .filter(|given| self.was_typed(given.long))
        {
            let text =
                format!("--ntasks={tasks} wins, so a node may run {outcome} than {each} tasks");
            self.hints.push(given.locate(text));
        }
    }

    fn settle_hint(&mut self) {
        let rivals = self.rivals(&[
            "hint",
            "threads-per-core",
            "ntasks-per-core",
            "extra-node-info",
        ]);
        let Some(hint) = rivals.iter().find(|given| given.long == "hint") else {
            return;
        };
        if let Some(other) = rivals.iter().find(|given| given.long != "hint") {
            let text = hint.locate(format_args!("it has no effect beside --{}", other.long));
            self.hints.push(text);
            self.spec.notes.remove("hint");
        } else if hint
            .list()
            .iter()
            .any(|word| !word.eq_ignore_ascii_case("multithread"))
        {
            self.resources.threads_per_core = Some(1);
        }
    }
}
