//! Asks for the step, and sets up the session once the controller has created it.

use std::io;
use std::time::{Duration, Instant};

use slalom_console::Failure;
use slalom_model::{ExitStatus, Step, StepId, StepKind};
use slalom_protocol::calls;
use slalom_protocol::step::{Program, Secret, pattern_values};

use super::clock::StepClock;
use super::gate::Gate;
use super::mpi::MpiState;
use super::{Session, pending, verbose};
use crate::exit_status::with_error_status;
use crate::srun::debugger::ProcessTable;
use crate::srun::launch::{JobOrigin, Launch, Part};
use crate::srun::routes::LocalFiles;
use crate::srun::setup::PartSetup;
use crate::srun::tracker::{FailureLines, Rules, StepTracker};
use crate::srun::{binding, broadcast, programs};
use crate::step_io::{
    self, Console, ConsoleSettings, EventReceiver, EventSender, Outbound, RawTerminal,
};

/// A node gets this many times MessageTimeout to connect, which outlasts a restart of its agent.
const LAUNCH_TIMEOUT_FACTOR: u32 = 6;

/// Runs the step to its end, and returns the tasks' status.
pub fn run(parts: &[Part], launch: Launch) -> Result<ExitStatus, Failure> {
    let runtime = step_io::runtime().map_err(cannot_run)?;
    runtime.block_on(start_and_run(parts, launch))
}

fn cannot_run(error: io::Error) -> Failure {
    Failure::error(format_args!("cannot run the step: {error}"))
}

async fn start_and_run(parts: &[Part<'_>], launch: Launch) -> Result<ExitStatus, Failure> {
    let Part { setup, job } = parts[0];
    let (event_sender, mut events) = step_io::event_queue();
    step_io::catch_signals(&setup.options.ignored_signals, &event_sender).map_err(cannot_run)?;
    let call = calls::run_step(launch.request);
    step_io::follow_step(setup.client.clone(), call, event_sender.clone()).map_err(cannot_run)?;
    let (latest_job, step) =
        pending::wait_for_step(&setup.options.request, job.id, &mut events).await?;
    if let StepId::Numbered(number) = step.key.step {
        setup
            .filters
            .after_submit(parts.len(), job.id, Some(number));
    }

    // The supervisors start no task until they are welcomed, so srun can still fail here.
    let files = prepare_for_tasks(parts, &step).map_err(with_error_status)?;
    let _raw_terminal = match setup.routes.stdio.terminal {
        Some(_) => Some(RawTerminal::enter().map_err(cannot_run)?),
        None => None,
    };
    let listener = launch.listener;
    listener
        .start_accepting(launch.secret.clone(), event_sender.clone())
        .map_err(cannot_run)?;
    let links = Links {
        secret: launch.secret,
        files,
        event_sender,
        events,
    };
    let mut session = Session::new(parts, &step, launch.job_origin, links).map_err(cannot_run)?;
    if session.is_verbose() {
        let job_lines = parts.iter().filter_map(|part| verbose::job_line(part.job));
        for line in job_lines.chain(verbose::launch_lines(&step)) {
            session.console.say(&line);
        }
    }
    session.offer_mpi(&step);
    session.on_step_changed(&latest_job, &step);
    Ok(session.run_to_end().await)
}

/// Does what needs the step's number and size, and must be done before any task starts.
fn prepare_for_tasks(parts: &[Part], step: &Step) -> Result<LocalFiles, Failure> {
    let Part { setup, job } = parts[0];
    let task_count = step.world_size();
    programs::check_all_ranks_run(&setup.programs, task_count, &setup.words[0])?;
    let world = step.world();
    for (part, (key, part_ranks)) in parts.iter().zip(&world.parts) {
        let nodes = world
            .hosts
            .iter()
            .filter(|(_, node_ranks)| !node_ranks.intersection(part_ranks).is_empty())
            .map(|(name, _)| name.clone())
            .collect();
        broadcast::copy_program(part, *key, nodes)?;
    }
    let values = pattern_values(job, step.key.step);
    setup.routes.open(&values, task_count)
}

/// A session's ways in and out.
struct Links {
    secret: Secret,
    files: LocalFiles,
    event_sender: EventSender,
    events: EventReceiver,
}

impl<'a> Session<'a> {
    fn new(
        parts: &[Part<'a>],
        step: &Step,
        job_origin: JobOrigin,
        links: Links,
    ) -> io::Result<Self> {
        let setup = parts[0].setup;
        let input = links.files.input.map(step_io::read_input).transpose()?;
        let settings = ConsoleSettings {
            output: Some(links.files.output),
            error: Some(links.files.error),
            has_labels: setup.routes.stdio.label,
            task_count: step.world_size(),
            is_terminal_raw: setup.routes.stdio.terminal.is_some(),
        };
        let console = Console::start(settings, links.event_sender.clone())?;

        let world = step.world();
        let mut programs = Vec::new();
        for (part, (_, part_ranks)) in parts.iter().zip(&world.parts) {
            // A program for "all ranks" is for all those of its own part.
            programs.extend(part.setup.programs.iter().map(|program| Program {
                ranks: Some(program.ranks.as_ref().unwrap_or(part_ranks).clone()),
                words: program.words.clone(),
            }));
        }
        let gate = if parts.iter().any(|part| binding::request(part).has_lists()) {
            Gate::holding(step.nodes.len())
        } else {
            Gate::Open
        };
        let supervisors: Vec<_> = step
            .nodes
            .iter()
            .map(|node| step.supervisor_name(node))
            .collect();
        let nodes = step
            .nodes
            .iter()
            .map(|node| (node.share.node.clone(), node.ranks.clone()));
        let now = Instant::now();
        Ok(Self {
            setup,
            step_keys: world.parts.iter().map(|(key, _)| *key).collect(),
            programs,
            job_origin,
            tracker: StepTracker::new(step.key, nodes, rules(setup, step), now),
            clock: StepClock::starting_at(now),
            process_table: step.key.step.is_listed().then(|| ProcessTable::new(step)),
            mpi: MpiState::new(step),
            console,
            outbound: Outbound::new(&supervisors, &links.secret, input),
            gate,
            node_by_supervisor: supervisors.into_iter().zip(0..).collect(),
            event_sender: links.event_sender,
            events: links.events,
            cancellation: None,
            is_end_recorded: false,
            has_lost_output: false,
        })
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value != "0")
}

fn rules(setup: &PartSetup, step: &Step) -> Rules {
    let options = &setup.options;
    let contact = setup.client.contact();
    let site = &contact.launching;
    let wait = match options.wait_seconds.unwrap_or(site.wait_seconds) {
        0 => None,
        seconds => Some(Duration::from_secs(seconds.into())),
    };
    let message_timeout = contact.message_timeout_seconds.max(1);
    let launch_timeout = options
        .launch_timeout_seconds
        .unwrap_or(message_timeout.saturating_mul(LAUNCH_TIMEOUT_FACTOR));
    Rules {
        failed_tasks: if step.kind() == StepKind::Broadcast {
            FailureLines::OnlySignals
        } else if is_set("SLURM_SRUN_REDUCE_TASK_EXIT_MSG") {
            FailureLines::WithoutRepeats
        } else {
            FailureLines::All
        },
        waits_for_children: options.waits_for_children,
        kill_on_bad_exit: options.kill_on_bad_exit.unwrap_or(site.kill_on_bad_exit),
        wait,
        launch_timeout: Duration::from_secs(launch_timeout.into()),
        on_interrupt: options.on_interrupt,
        survives_node_failure: options.request.spec.survives_node_failure,
    }
}
