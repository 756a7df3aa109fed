//! The one place where a supervisor sleeps, and what it reads on waking.

use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::StepLoop;
use crate::supervisor::agent_link::LISTEN_INTERVAL;
use crate::supervisor::task::Task;

impl StepLoop<'_> {
    fn next_deadline(&self) -> Option<Instant> {
        let hooks = self
            .prepared
            .tasks
            .iter()
            .filter(|_| !self.is_suspended())
            .filter_map(Task::deadline);
        let listen =
            (!self.supervisor.agent.is_connected()).then(|| Instant::now() + LISTEN_INTERVAL);
        let abandon = self.abandon_srun_at.filter(|_| self.has_srun());
        let parting = self
            .prepared
            .srun
            .as_ref()
            .and_then(|srun| srun.attached.deadline());
        [
            self.sample_at,
            self.prepared.confinement.deadline(),
            self.kill_at,
            abandon,
            parting,
            listen,
        ]
        .into_iter()
        .flatten()
        .chain(hooks)
        .chain(self.give_up_at())
        .chain(self.signals.retry_at)
        .min()
    }

    fn wait(&self) -> HashSet<RawFd> {
        let own = [
            Some(self.supervisor.child_exits.as_fd()),
            self.supervisor.agent.descriptor(),
            self.prepared.confinement.oom_descriptor(),
        ];
        let own = own
            .into_iter()
            .flatten()
            .map(|descriptor| (descriptor, PollFlags::POLLIN));
        let stdio = self
            .prepared
            .srun
            .iter()
            .flat_map(|srun| self.prepared.streams.interests(srun).chain(srun.interest()));
        let stdio = stdio.chain(
            self.prepared
                .srun
                .iter()
                .flat_map(|srun| srun.attached.interests()),
        );
        let mut watched: Vec<PollFd> = own
            .chain(stdio)
            .chain(self.prepared.mpi.interests())
            .map(|(descriptor, flags)| PollFd::new(descriptor, flags))
            .collect();
        let timeout = self.next_deadline().map_or(PollTimeout::NONE, |deadline| {
            let left =
                deadline.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
            left.try_into().unwrap_or(PollTimeout::MAX)
        });
        let _ = poll(&mut watched, timeout);
        watched
            .iter()
            .filter(|entry| entry.any().unwrap_or(true))
            .map(|entry| entry.as_fd().as_raw_fd())
            .collect()
    }

    pub(super) fn wait_and_read(&mut self) {
        let ready = self.wait();
        if self
            .prepared
            .confinement
            .oom_descriptor()
            .is_some_and(|alarm| ready.contains(&alarm.as_raw_fd()))
        {
            self.check_memory();
        }
        if self
            .supervisor
            .agent
            .descriptor()
            .is_some_and(|agent| ready.contains(&agent.as_raw_fd()))
        {
            self.supervisor.agent.receive();
        }
        if let Some(srun) = &mut self.prepared.srun {
            srun.attached.receive(
                &ready,
                &mut self.prepared.streams,
                &self.prepared.tasks,
                &mut self.buffer,
            );
            self.prepared
                .streams
                .read_ready(&ready, srun, &mut self.buffer);
            let has_news = srun
                .interest()
                .is_some_and(|(socket, _)| ready.contains(&socket.as_raw_fd()));
            match has_news.then(|| srun.receive(&mut self.buffer)) {
                Some(Ok(messages)) => messages
                    .into_iter()
                    .for_each(|message| self.obey_srun(message)),
                Some(Err(_)) => self.lose_srun(),
                None => {}
            }
        }
        self.serve_mpi(&ready);
        if ready.contains(&self.supervisor.child_exits.as_raw_fd()) {
            let _ = self.supervisor.child_exits.read_signal();
            self.reap_children();
        }
    }
}
