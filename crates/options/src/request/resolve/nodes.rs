//! The nodes that a job must use or must avoid: `--nodelist`, `--nodefile`, `--exclude` and
//! SLURM_HOSTFILE.

use std::collections::BTreeSet;
use std::path::Path;

use slalom_console::Failure;
use slalom_model::{Distribution, Fault, hostlist};

use super::host_file;
use crate::Given;
use crate::request::rows::BAD_VALUE_STATUS;
use crate::request::{Command, Invocation, Request};

fn sort_and_dedup(names: &mut Vec<String>) {
    names.sort_by(|left, right| hostlist::natural_order(left, right));
    names.dedup();
}

impl Request {
    /// A value with a `/` in it names a file.
    fn names_in(
        &self,
        given: &Given,
        command: Command,
        invocation: &Invocation,
    ) -> Result<Vec<String>, Failure> {
        let read = || {
            host_file::read(Path::new(given.raw()), invocation).map_err(|failure| {
                failure.hint(given.locate("it takes a file that lists one node or more"))
            })
        };
        if given.long == "nodefile" {
            return read().map_err(|failure| {
                failure
                    .then_error("Invalid --nodefile node file")
                    .status(BAD_VALUE_STATUS)
            });
        }
        if given.text().contains('/') {
            return read();
        }
        host_file::expand(&given.text()).map_err(|cause| {
            self.refused(command, &Fault::INVALID_NODE.because(given.locate(cause)))
        })
    }

    pub(super) fn resolve_node_lists(
        &mut self,
        command: Command,
        invocation: &Invocation,
    ) -> Result<(), Failure> {
        let mut excluded = match self.given("exclude") {
            Some(given) => self.names_in(given, command, invocation)?,
            None => Vec::new(),
        };
        let mut required = self.read_required_nodes(command, invocation)?;
        sort_and_dedup(&mut excluded);
        // A job's list with more names than its fewest nodes is one to choose from.
        let distinct = BTreeSet::from_iter(&required).len();
        let is_choice = command != Command::Srun
            && self
                .resources
                .nodes
                .is_some_and(|nodes| distinct > nodes.min as usize);
        for name in &required {
            let search = excluded.binary_search_by(|other| hostlist::natural_order(other, name));
            if search.is_ok() && !is_choice {
                let cause = format!("{name} is both asked for and excluded");
                return Err(self.refused(command, &Fault::INVALID_NODE.because(cause)));
            }
        }
        if self.resources.distribution == Some(Distribution::Arbitrary) {
            self.match_tasks_to_list(&mut required)?;
        } else {
            sort_and_dedup(&mut required);
        }
        self.resources.required_nodes = required.into_iter().collect();
        self.resources.excluded_nodes = excluded.into_iter().collect();
        Ok(())
    }

    /// In the order written, with repeats. SLURM_HOSTFILE also makes the distribution arbitrary.
    fn read_required_nodes(
        &mut self,
        command: Command,
        invocation: &Invocation,
    ) -> Result<Vec<String>, Failure> {
        if let Some(given) = self.last_of(&["nodelist", "nodefile"]) {
            return self.names_in(given, command, invocation);
        }
        let file = invocation.variable("SLURM_HOSTFILE").unwrap_or_default();
        if file.is_empty() {
            return Ok(Vec::new());
        }
        self.resources.distribution = Some(Distribution::Arbitrary);
        host_file::read(Path::new(&file), invocation)
            .map_err(|failure| failure.then_error("Failure getting NodeNames from hostfile"))
    }

    /// Under an arbitrary distribution the list names the node of each task.
    fn match_tasks_to_list(&mut self, nodes: &mut Vec<String>) -> Result<(), Failure> {
        if nodes.is_empty() {
            let cause = "--distribution=arbitrary needs a node for each task, from --nodelist or SLURM_HOSTFILE";
            let line = "With Arbitrary distribution you need to specify a nodelist or hostfile with the -w option";
            return Err(Failure::error(line).hint(cause));
        }
        if !self.was_typed("ntasks") {
            self.resources.tasks = nodes.len().try_into().ok();
        } else if let Some(tasks) = self.resources.tasks {
            nodes.truncate(tasks as usize);
        }
        Ok(())
    }
}
