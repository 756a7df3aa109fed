//! Prepares the tasks that an srun asked for on this node.

use slalom_model::environment::{step_variables, task_variables};
use slalom_model::{ExitStatus, PatternValues};
use slalom_protocol::frame;
use slalom_protocol::step::{
    CopyPlace, Instructions, Rendezvous, TaskEvent, pattern_values, words_for,
};

use super::diagnostics;
use super::files::JobFiles;
use super::prepared::PreparedStep;
use super::srun_link::SrunLink;
use super::streams::StreamsBuilder;
use super::task::{Stage, Task};
use crate::assignment::Assignment;
use crate::binding::{StepBinding, bind_step};

pub fn prepare(assignment: &Assignment, instructions: &[u8]) -> Result<PreparedStep, String> {
    let (step, node) = (&assignment.launch.step, &assignment.node);
    let instructions: Instructions = frame::from_bytes(instructions)
        .map_err(|_| "this srun's instructions are for another version of Slalom")?;
    let index = step
        .nodes
        .iter()
        .position(|step_node| step_node.share.node == node.name);
    let index = index.ok_or("the controller sent a step that has no task here")?;
    // Before connecting, by which srun knows that this node has accepted it.
    let binding = bind_step(
        &node.binding_context(),
        &assignment.launch.job,
        step,
        index,
        &instructions.binding,
    )?;
    let name = step.supervisor_name(&step.nodes[index]);
    let mut srun = SrunLink::connect(
        &instructions.rendezvous,
        &instructions.secret,
        &name,
        node.connect_timeout(),
    )?;
    srun.finish_handshake();
    let mut prepared = PreparedStep::new(
        assignment,
        &instructions.context,
        instructions.usage_frequency.as_deref(),
    );
    if let Err(cause) = add_tasks(&mut prepared, assignment, &instructions, index, binding) {
        prepared.tasks.clear();
        prepared.diagnostics.push(diagnostics::error(&cause));
        step.nodes[index]
            .ranks
            .iter()
            .for_each(|rank| srun.note(rank, TaskEvent::NotStarted(ExitStatus::code(1))));
        prepared.failure = Some(cause);
    }
    Ok(PreparedStep {
        srun: Some(srun),
        search_path: instructions.search_path,
        ..prepared
    })
}

fn add_tasks(
    prepared: &mut PreparedStep,
    assignment: &Assignment,
    instructions: &Instructions,
    index: usize,
    binding: StepBinding,
) -> Result<(), String> {
    let (job, step, node) = (
        &assignment.launch.job,
        &assignment.launch.step,
        &assignment.node,
    );
    let (step_node, stdio, work_dir) = (
        &step.nodes[index],
        &instructions.stdio,
        instructions.work_dir.as_path(),
    );
    prepared
        .diagnostics
        .extend(binding.hints.iter().map(diagnostics::hint));
    prepared.frequency = binding.frequency;
    let mut shared = prepared.enter(assignment, &instructions.context, work_dir);
    let variables = step_variables(step, index, instructions.keep_job_size);
    // A step's own request for memory replaces the job's, which may be of another kind.
    if variables
        .iter()
        .any(|(name, _)| name.starts_with("SLURM_MEM_PER_"))
    {
        [
            "SLURM_MEM_PER_CPU",
            "SLURM_MEM_PER_GPU",
            "SLURM_MEM_PER_NODE",
        ]
        .iter()
        .for_each(|name| shared.unset(name));
    }
    shared.set_all(variables);
    if let Some(copy) = instructions.copy.as_ref().filter(|copy| copy.has_libraries) {
        let folder = CopyPlace::libraries_of(&copy.file(step.key, &node.name));
        let others = shared
            .get("LD_LIBRARY_PATH")
            .filter(|others| !others.is_empty());
        let folders: Vec<_> = [folder.as_os_str().as_encoded_bytes()]
            .into_iter()
            .chain(others)
            .collect();
        shared.set("LD_LIBRARY_PATH", folders.join(&b':'));
    }
    // With no PATH, programs search the system's folders, and a personal cluster's commands are rarely there.
    if node.is_personal && shared.get("PATH").is_none() {
        shared.set("PATH", super::task::plain_path_with_commands(node));
    }
    shared.set("SLURM_UMASK", format!("{:04o}", instructions.context.umask));
    let (host, port) = match &instructions.rendezvous {
        Rendezvous::Tcp { host, port, .. } => (host.as_str(), Some(port)),
        Rendezvous::Local(_) => ("127.0.0.1", None),
    };
    ["SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"]
        .into_iter()
        .for_each(|name| shared.set(name, host));
    for name in ["SLURM_SRUN_COMM_PORT", "SLURM_STEP_LAUNCHER_PORT"] {
        port.iter()
            .for_each(|port| shared.set(name, port.to_string()));
    }

    let files = JobFiles::new(work_dir, stdio.append.unwrap_or(node.append_output));
    let mut wiring = StreamsBuilder::new(stdio, files, step.world_size());
    let values = pattern_values(job, step.key.step);
    let world = step.world();
    let position = world
        .hosts
        .iter()
        .position(|(name, _)| *name == node.name)
        .unwrap_or(index);
    // Those of an earlier part of the step that shares this node.
    let before = world.hosts[position]
        .1
        .iter()
        .take_while(|rank| !step_node.ranks.contains(*rank))
        .count();
    let values = PatternValues {
        node_name: Some(&node.name),
        node_index: u32::try_from(position).ok(),
        ..values
    };
    for ((local_index, rank), binding) in step_node.ranks.iter().enumerate().zip(binding.tasks) {
        let mut environment = shared.clone();
        environment.set_all(task_variables(rank, before + local_index));
        let words = words_for(&instructions.programs, rank).filter(|words| !words.is_empty());
        let mut words =
            words.ok_or_else(|| format!("No executable program specified for task {rank}"))?;
        instructions
            .copy
            .iter()
            .for_each(|copy| words[0] = copy.file(step.key, &node.name).into());
        let program = Stage::Program {
            words,
            interpreter: None,
            on_terminal: stdio.terminal.is_some() && rank == 0,
        };
        let (prolog, epilog) = (
            instructions.task_prolog.clone(),
            instructions.task_epilog.clone(),
        );
        let stages = [
            node.task_prolog
                .clone()
                .filter(|_| step.key.step.is_listed())
                .map(Stage::TaskProlog),
            prolog.map(Stage::TaskProlog),
            Some(program),
            epilog.map(Stage::TaskEpilog),
            node.task_epilog
                .clone()
                .filter(|_| step.key.step.is_listed())
                .map(Stage::TaskEpilog),
        ];
        let ends = wiring.connect(
            rank,
            &PatternValues {
                task_rank: Some(rank),
                ..values
            },
        )?;
        prepared.tasks.push(
            Task::new(
                rank,
                stages.into_iter().flatten().collect(),
                environment,
                ends,
            )
            .bound(binding),
        );
    }
    prepared
        .tasks
        .iter_mut()
        .for_each(|task| task.starts_stopped = instructions.starts_stopped);
    prepared.streams = wiring.finish();
    prepared.mpi = super::mpi::Mpi::expect(instructions, shared);
    Ok(())
}
