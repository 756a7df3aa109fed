//! Options that exclude each other. The command line overrides variables, and variables override
//! directives. Two that conflict within one of those layers are an error.

use slalom_console::Failure;
use slalom_model::KeptOption;

use crate::request::Request;
use crate::{Given, Origin};

const CPU_COUNTS_CONFLICT: &str =
    "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive";

/// A resource in `--tres-per-task`, an option that it excludes, and Slurm's line.
#[rustfmt::skip]
const BESIDE_TRES_PER_TASK: [(&str, &str, &str); 4] = [
    ("cpu", "cpus-per-task",
        "You can not have --tres-per-task=cpu= and --cpus-per-task please use one or the other"),
    ("cpu", "cpus-per-gpu", CPU_COUNTS_CONFLICT),
    ("gres/gpu", "gpus-per-task",
        "You can not have --tres-per-task=gres/gpu= and --gpus-per-task please use one or the other"),
    ("gres/gpu", "ntasks-per-gpu",
        "--tres-per-task is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU"),
];

/// A higher layer overrides a lower one.
fn layer(given: &Given) -> u8 {
    match given.origin {
        Origin::Default(_) => 0,
        Origin::Line(_) => 1,
        Origin::Variable(_) => 2,
        Origin::CommandLine => 3,
        Origin::Filter => 4,
    }
}

pub(super) fn is_from_slurm_variable(given: &Given) -> bool {
    matches!(given.origin, Origin::Variable(name) if name.starts_with("SLURM_"))
}

/// Slurm's fatal line, with a hint for each of the options.
pub(super) fn conflict(line: &str, options: &[&Given]) -> Failure {
    let mut failure = Failure::fatal(line);
    for given in options {
        failure = failure.hint(given.locate("keep only one of these"));
    }
    failure
}

impl Request {
    /// Those of the options that were given in the highest layer that has any of them.
    fn strongest_of(&self, names: &[&str]) -> Vec<&Given> {
        let mut found: Vec<_> = self
            .given
            .iter()
            .filter(|given| names.contains(&given.long))
            .collect();
        let top_layer = found.iter().map(|given| layer(given)).max();
        found.retain(|given| Some(layer(given)) == top_layer);
        // The job and the steps around this one may each have left a variable. That is no mistake
        // of the user's, so the last one counts.
        if found.iter().all(|given| is_from_slurm_variable(given)) {
            found.drain(..found.len().saturating_sub(1));
        }
        found
    }

    pub(super) fn resolve_conflicts(&mut self) -> Result<(), Failure> {
        let memory = self.strongest_of(&["mem", "mem-per-cpu", "mem-per-gpu"]);
        if memory.len() > 1 {
            let line = match memory[0].origin {
                Origin::Variable(_) => {
                    "SLURM_MEM_PER_CPU, SLURM_MEM_PER_GPU, and SLURM_MEM_PER_NODE are mutually exclusive."
                }
                _ => "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.",
            };
            return Err(conflict(line, &memory));
        }
        let sharing = self.strongest_of(&["exclusive", "oversubscribe"]);
        if sharing.len() > 1 {
            let line = "--exclusive and --oversubscribe options are mutually exclusive";
            return Err(conflict(line, &sharing));
        }
        let specialization = self.strongest_of(&["core-spec", "thread-spec"]);
        if specialization.len() > 1 {
            // The spelling is Slurm's.
            let line = "-S/--core-spec and --thred-spec options are mutually exclusive";
            return Err(conflict(line, &specialization));
        }
        if self.quiet && self.was_typed("verbose") {
            return Err(Failure::error(
                "don't specify both --verbose (-v) and --quiet (-Q)",
            ));
        }
        self.check_tres_per_task()?;
        self.resolve_cpu_counts()?;
        self.resolve_tasks_per_gpu()
    }

    /// `--tres-per-task` cannot count what another option counts.
    fn check_tres_per_task(&self) -> Result<(), Failure> {
        let Some(tres) = self.given("tres-per-task") else {
            return Ok(());
        };
        let items = tres.list();
        for (resource, other, line) in BESIDE_TRES_PER_TASK {
            let is_counted = items.iter().any(|item| item.starts_with(resource));
            let both = self.strongest_of(&["tres-per-task", other]);
            if is_counted && both.len() > 1 {
                return Err(conflict(line, &both));
            }
        }
        Ok(())
    }

    fn resolve_cpu_counts(&mut self) -> Result<(), Failure> {
        match self.strongest_of(&["cpus-per-task", "cpus-per-gpu"])[..] {
            [] => {}
            [given] if given.long == "cpus-per-task" => self.resources.cpus_per_gpu = None,
            [_] => self.resources.cpus_per_task = None,
            ref both => return Err(conflict(CPU_COUNTS_CONFLICT, both)),
        }
        Ok(())
    }

    /// `--ntasks-per-gpu` excludes each of three other options.
    fn resolve_tasks_per_gpu(&mut self) -> Result<(), Failure> {
        for other in ["gpus-per-task", "gpus-per-socket", "ntasks-per-node"] {
            match self.strongest_of(&["ntasks-per-gpu", other])[..] {
                [given] if given.long == other => self.resources.tasks_per_gpu = None,
                // What `--tres-per-task` alone has put there stays.
                [_] if other == "gpus-per-task" && self.given(other).is_some() => {
                    self.resources.gres_per_task.clear()
                }
                [_] if other == "gpus-per-socket" => self.resources.gres_per_socket.clear(),
                [_] if other == "ntasks-per-node" => self.resources.tasks_per_node = None,
                [first, second] => {
                    let line = format!(
                        "--{other} is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU"
                    );
                    return Err(conflict(&line, &[first, second]));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Any `--hint` but `multithread` means one thread of each core, unless another option says how
    /// to use the cores.
    pub(super) fn resolve_hint(&mut self) {
        let strongest = self.strongest_of(&[
            "hint",
            "threads-per-core",
            "ntasks-per-core",
            "extra-node-info",
            "sockets-per-node",
            "cores-per-socket",
        ]);
        let Some(hint) = strongest.iter().find(|given| given.long == "hint") else {
            return;
        };
        if let Some(other) = strongest.iter().find(|given| given.long != "hint") {
            let text = hint.locate(format_args!("it has no effect beside --{}", other.long));
            self.hints.push(text);
            self.spec.keep(KeptOption::Hint, None);
            return;
        }
        let words = hint.list();
        if words
            .iter()
            .any(|word| !word.eq_ignore_ascii_case("multithread"))
        {
            self.resources.threads_per_core = Some(1);
        }
    }
}
