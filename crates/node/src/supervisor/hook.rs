//! Runs the site's Prolog or Epilog: a step of one task, with the agent's own identity and nothing
//! of its environment.

use std::fs::File;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::sys::prctl::set_child_subreaper;
use nix::sys::stat::{Mode, umask};
use nix::unistd::chdir;
use slalom_config::find_programs;
use slalom_daemon::Capture;
use slalom_model::{ExitStatus, Hook, StepEnd, Trouble};
use slalom_protocol::step::STEP_VARIABLE;

use super::Supervisor;
use super::identity::Identity;
use super::prepared::PreparedStep;
use super::step_loop::StepLoop;
use super::task::{Stage, Task};
use crate::assignment::Assignment;
use crate::spool::Spool;

/// Runs the programs that `patterns` match, one after another, until one fails.
pub fn run(
    supervisor: &mut Supervisor,
    assignment: &Assignment,
    hook: Hook,
    patterns: &[String],
    timeout_seconds: Option<u32>,
) -> Result<StepEnd, Trouble> {
    let launch = &assignment.launch;
    let node = &assignment.node;
    let expand = |pattern: &String| pattern.replace("%n", &node.name).replace("%h", &node.host);
    let programs = find_programs(&patterns.iter().map(expand).collect::<Vec<_>>())
        .map_err(Trouble::HookFailed)?;
    if programs.is_empty() {
        return Ok(crate::end_now(ExitStatus::default(), None));
    }
    let share = assignment.step_node().map(|step_node| &step_node.share);
    let mut environment = hook.environment(&launch.job, &node.cluster_name, share);
    if let Some(share) = share {
        environment.set_all(crate::binding::hook_gpu_variables(&node.machine, share));
    }
    environment.set("SLURM_CONF", &node.site[..]);
    environment.set(STEP_VARIABLE, node.step_tag(launch.step.key));
    umask(Mode::from_bits_truncate(0o022));
    let _ = chdir("/");
    let null = File::open("/dev/null")
        .map_err(|error| Trouble::HookFailed(format!("cannot open /dev/null: {error}")))?;
    let cannot_capture =
        |error| Trouble::HookFailed(format!("cannot make a file for its output: {error}"));
    let output = Capture::new().map_err(cannot_capture)?;
    let writer = Rc::new(output.writer().map_err(cannot_capture)?);
    let deadline =
        timeout_seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
    let stages = programs
        .into_iter()
        .map(|path| Stage::NodeHook {
            path: path.into(),
            deadline,
        })
        .collect();
    let task = Task::new(
        0,
        stages,
        environment,
        [Rc::new(null), writer.clone(), writer],
    );
    let prepared = PreparedStep {
        tasks: vec![task],
        ..PreparedStep::default()
    };
    // A daemon that the hook starts for the job, in a session of its own, is to outlive it.
    let _ = set_child_subreaper(false);
    let end = StepLoop::new(supervisor, assignment, &Identity { owner: None }, prepared).run();
    let _ = set_child_subreaper(true);
    if let Some(Trouble::HookFailed(_)) = end.trouble {
        // Users can read the step's end, and root's output is not for them. So it goes to the
        // agent's log alone.
        Spool::at(node.spool.as_path()).save_hook_output(launch.step.key, &output.remark());
    }
    Ok(end)
}
