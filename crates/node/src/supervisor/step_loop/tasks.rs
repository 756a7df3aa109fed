//! Moves the tasks along, reaps them, and tells srun what became of each.

use std::collections::HashSet;
use std::os::fd::RawFd;
use std::time::Instant;

use slalom_model::Signal;
use slalom_protocol::step::{MpiOrder, TaskEvent};

use super::StepLoop;
use crate::kernel::spawn::{Reaped, reap};
use crate::supervisor::prepared::PreparedStep;
use crate::supervisor::srun_link::SrunLink;
use crate::supervisor::task::{Launcher, Task};
use crate::supervisor::usage;

impl StepLoop<'_> {
    pub(super) fn tell_srun(&mut self, rank: u32, event: Option<TaskEvent>) {
        let (Some(srun), Some(event)) = (&mut self.prepared.srun, event) else {
            return;
        };
        if event != TaskEvent::Started {
            self.prepared
                .streams
                .read_rank(rank, srun, &mut self.buffer);
        } else {
            let task = self.prepared.tasks.iter().find(|task| task.rank == rank);
            task.and_then(|task| task.group)
                .into_iter()
                .for_each(|pid| srun.note_pid(rank, pid));
            if !self.prepared.streams.has_output_of(rank) {
                srun.note(rank, TaskEvent::Drained);
            }
        }
        srun.note(rank, event);
    }

    pub(super) fn advance_tasks(&mut self) {
        let is_welcome = self
            .prepared
            .srun
            .as_ref()
            .is_none_or(SrunLink::is_authenticated)
            && !self.prepared.mpi.is_expected();
        if self.is_suspended() || !is_welcome {
            return;
        }
        self.has_begun = true;
        for index in 0..self.prepared.tasks.len() {
            let PreparedStep {
                tasks,
                limits,
                niceness,
                search_path,
                ..
            } = &mut self.prepared;
            let task = &mut tasks[index];
            self.has_children |= !task.is_done();
            let (spawner, assignment, identity) =
                (&mut self.supervisor.spawner, self.assignment, self.identity);
            let (rank, event) = (
                task.rank,
                task.advance(&mut Launcher {
                    spawner,
                    assignment,
                    identity,
                    limits,
                    niceness: *niceness,
                    search_path,
                }),
            );
            self.tell_srun(rank, event);
        }
        self.serve_mpi(&HashSet::new());
        if self.has_children
            && self.prepared.tasks.iter().all(Task::is_done)
            && !self.prepared.mpi.is_needed()
        {
            // What the tasks left behind goes with them. What has been sent TERM keeps the rest of its KillWait,
            // since a shell dies of it at once while the program under it saves its work.
            self.reap_children();
            self.kill_at = self.kill_at.or(self.has_children.then(Instant::now));
            // If TERM was fatal to all that is left, nothing is being saved, and the wait for stuck processes begins.
            let is_first_look = !std::mem::replace(&mut self.has_seen_leftovers, true);
            if is_first_look
                && self.has_children
                && crate::supervisor::process_tree::are_all_dying()
            {
                self.kill_at = Some(Instant::now());
            }
        }
    }

    pub(super) fn serve_mpi(&mut self, ready: &HashSet<RawFd>) {
        let PreparedStep {
            mpi,
            tasks,
            limits,
            niceness,
            search_path,
            srun: Some(srun),
            ..
        } = &mut self.prepared
        else {
            return;
        };
        let (spawner, assignment, identity) =
            (&mut self.supervisor.spawner, self.assignment, self.identity);
        let launcher = &mut Launcher {
            spawner,
            assignment,
            identity,
            limits,
            niceness: *niceness,
            search_path,
        };
        mpi.serve(ready, tasks, launcher, srun, &mut self.buffer);
    }

    pub(super) fn obey_mpi(&mut self, order: MpiOrder) {
        let Err(cause) =
            self.prepared
                .mpi
                .obey(order, &mut self.prepared.tasks, &self.assignment.node)
        else {
            return;
        };
        for index in 0..self.prepared.tasks.len() {
            let event = self.prepared.tasks[index].fail(cause.clone(), 1);
            self.tell_srun(self.prepared.tasks[index].rank, Some(event));
        }
    }

    pub(super) fn check_memory(&mut self) {
        if let Some(lines) = self
            .prepared
            .confinement
            .check(self.assignment, self.identity)
        {
            self.identity
                .with_privilege(|| self.prepared.confinement.kill());
            usage::sample(&mut self.prepared.tasks);
            self.signal(Signal::KILL);
            self.say(lines);
        }
    }

    pub(super) fn reap_children(&mut self) {
        self.check_memory();
        loop {
            match reap() {
                Reaped::Child { pid, exit, usage } => {
                    let index = self
                        .prepared
                        .tasks
                        .iter()
                        .position(|task| task.pid() == Some(pid));
                    let Some(task) = self.prepared.tasks.get_mut(index.unwrap_or(0)) else {
                        continue;
                    };
                    task.usage.add_reaped(&usage);
                    let exit = self.prepared.confinement.judge(exit);
                    let (rank, event) = (
                        task.rank,
                        index.and_then(|_| task.stage_ended(exit, self.assignment)),
                    );
                    self.tell_srun(rank, event);
                }
                Reaped::OthersRun => return,
                Reaped::NoneLeft => return self.has_children = false,
            }
        }
    }
}
