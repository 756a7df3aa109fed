//! The life of a step on one node: one loop over child exits, orders, srun, the tasks' streams and deadlines.

mod ending;
mod orders;
mod signals;
mod tasks;
mod waiting;

use std::time::Instant;

use slalom_model::{ExitStatus, StepEnd, StepId, Trouble, Usage};
use slalom_protocol::step::{CHUNK_BYTES, ToSrun};

use self::signals::SignalQueue;
use super::identity::Identity;
use super::prepared::PreparedStep;
use super::srun_link::SrunLink;
use super::task::Task;
use super::{Supervisor, diagnostics, usage};
use crate::assignment::Assignment;

pub struct StepLoop<'a> {
    supervisor: &'a mut Supervisor,
    assignment: &'a Assignment,
    identity: &'a Identity,
    prepared: PreparedStep,
    /// For reading from srun and the tasks.
    buffer: Vec<u8>,
    has_begun: bool,
    has_children: bool,
    suspended_since: Option<Instant>,
    signals: SignalQueue,
    has_said_finished: bool,
    sample_at: Option<Instant>,
    /// Set once the step is ending: when KILL is next sent.
    kill_at: Option<Instant>,
    /// Whether it has looked at the processes that outlive the tasks.
    has_seen_leftovers: bool,
    first_killed_at: Option<Instant>,
    unkillable_processes: u32,
    /// Set once the controller has ended the step: when srun is no longer waited for.
    abandon_srun_at: Option<Instant>,
}

impl<'a> StepLoop<'a> {
    pub fn new(
        supervisor: &'a mut Supervisor,
        assignment: &'a Assignment,
        identity: &'a Identity,
        prepared: PreparedStep,
    ) -> Self {
        Self {
            buffer: vec![
                0;
                if prepared.srun.is_some() {
                    CHUNK_BYTES
                } else {
                    0
                }
            ],
            sample_at: prepared
                .usage_interval
                .map(|interval| Instant::now() + interval),
            supervisor,
            assignment,
            identity,
            prepared,
            has_begun: false,
            has_children: false,
            suspended_since: None,
            signals: SignalQueue::default(),
            has_said_finished: false,
            kill_at: None,
            has_seen_leftovers: false,
            first_killed_at: None,
            unkillable_processes: 0,
            abandon_srun_at: None,
        }
    }

    /// Returns when every process is gone, and srun has all the output.
    pub fn run(mut self) -> StepEnd {
        std::mem::take(&mut self.prepared.diagnostics)
            .into_iter()
            .for_each(|line| self.say(line));
        loop {
            while let Some(message) = self.supervisor.agent.next_message() {
                self.obey(message);
            }
            self.advance_tasks();
            self.meet_deadlines();
            if self.is_over() {
                let lines = self
                    .prepared
                    .confinement
                    .last_check(self.assignment, self.identity);
                lines.into_iter().for_each(|lines| self.say(lines));
            }
            self.write_to_srun();
            self.prepared
                .srun
                .iter_mut()
                .for_each(|srun| srun.attached.flush(&self.prepared.streams));
            let is_watched = self
                .prepared
                .srun
                .as_ref()
                .is_some_and(|srun| !srun.attached.is_empty());
            if self.is_over()
                && !self.has_srun()
                && !is_watched
                && !self.prepared.streams.has_output()
            {
                return self.end();
            }
            self.wait_and_read();
        }
    }

    fn is_over(&self) -> bool {
        !self.has_children
            && self.prepared.tasks.iter().all(Task::is_done)
            && !self.prepared.mpi.is_needed()
    }

    fn is_suspended(&self) -> bool {
        self.suspended_since.is_some()
    }

    fn has_srun(&self) -> bool {
        self.prepared.srun.as_ref().is_some_and(SrunLink::is_open)
    }

    fn end(self) -> StepEnd {
        let PreparedStep {
            mut tasks,
            failure,
            confinement,
            mpi,
            ..
        } = self.prepared;
        let oom_scope = confinement.finish(&mut tasks, self.identity);
        let worst = tasks
            .iter()
            .filter_map(|task| task.exit)
            .chain(mpi.failure())
            .reduce(ExitStatus::worst);
        // srun shows a task that could not start as one that failed, and so does the record of its step.
        let step = self.assignment.launch.step.key.step;
        let (is_script, is_hook) = (step == StepId::Batch, matches!(step, StepId::Hook(_)));
        let trouble = if is_hook {
            Trouble::HookFailed
        } else {
            Trouble::LaunchFailed
        };
        let failure = failure.or_else(|| {
            tasks
                .first()
                .filter(|_| is_script || is_hook)?
                .failure
                .clone()
        });
        let end = crate::end_now(
            worst.unwrap_or(ExitStatus::code(1)),
            oom_scope.or(failure.map(trouble)),
        );
        StepEnd {
            usage: Usage {
                unkillable_processes: self.unkillable_processes,
                ..usage::summarise(&tasks)
            },
            ..end
        }
    }

    fn say(&mut self, line: String) {
        match (&mut self.prepared.srun, &self.prepared.error_file) {
            (Some(srun), _) => srun.send(&ToSrun::Notice(line)),
            (None, Some(file)) => diagnostics::write(file, &line),
            (None, None) => {}
        }
    }

    fn write_to_srun(&mut self) {
        loop {
            let owes_last_words = self.is_over() && !self.has_said_finished;
            let (Some(srun), streams) = (&mut self.prepared.srun, &mut self.prepared.streams)
            else {
                return;
            };
            if owes_last_words {
                streams.read_remains(srun, &mut self.buffer);
                self.has_said_finished = !streams.has_output();
                self.has_said_finished.then(|| srun.send(&ToSrun::Finished));
            } else if !self.has_said_finished {
                streams.write_input(srun);
            }
            match srun.flush() {
                Err(_) => self.lose_srun(),
                Ok(()) if owes_last_words && srun.has_room() => {}
                Ok(()) => return,
            }
        }
    }
}
