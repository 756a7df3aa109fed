//! Carries messages between the exchange and all that it serves: tasks, the PMIx server, other nodes and srun.

use std::io;
use std::rc::Rc;

use slalom_pmi::pmix::ToServer;
use slalom_pmi::{Answer, Call, Effect, Exchange};
use slalom_protocol::step::{Asker, Urgency, World};
use slalom_protocol::step::{MpiNews, MpiOrder, Offer, ToSrun};

use super::links::TreeLinks;
use super::pmi::PmiConnections;
use super::pmix::PmixServer;
use super::{NOBODY, PMI_DESCRIPTOR, Ready, Service, StepContext, shared_memory};
use crate::assignment::NodeSettings;
use crate::supervisor::diagnostics;
use crate::supervisor::files::describe;
use crate::supervisor::srun_link::SrunLink;
use crate::supervisor::task::{Launcher, Task};

/// MPICH 5 takes PMIx when it sees both, and then fails.
const MPICH_CHOICE: &str = "MPIR_CVAR_PMI_VERSION";
/// With more than this unsent, what ranks log is dropped.
const LOG_BACKLOG_BYTES: usize = 4 << 20;

impl Drop for Service {
    fn drop(&mut self) {
        if self.exchange.has_begun() {
            shared_memory::remove(&self.world.name);
        }
    }
}

impl Service {
    pub(super) fn open(
        given: StepContext,
        offer: Offer,
        tasks: &mut [Task],
        node: &NodeSettings,
    ) -> io::Result<Self> {
        let world = Rc::new(offer.world);
        let host = tasks
            .first()
            .and_then(|task| world.host_of(task.rank))
            .ok_or(io::ErrorKind::NotFound)?;
        let opened = offer
            .has_pmix
            .then(|| PmixServer::open(&world, host, node, &given.environment))
            .transpose()?;
        let (pmix, variables) = opened.unzip();
        let (mut descriptors, size) = (PmiConnections::new(world.clone(), host), world.size());
        // Clients take a descriptor before a port, so only a step that names PMI gets one.
        let port = (offer.has_pmi && offer.has_pmix)
            .then(|| descriptors.listen())
            .transpose()?;
        for task in tasks.iter_mut() {
            let (rank, environment) = (task.rank, &mut task.environment);
            if let Some(variables) = &variables {
                environment.set_all(variables.clone());
                environment.set("PMIX_RANK", rank.to_string());
            }
            if offer.has_pmi {
                if let Some(port) = port {
                    environment.set("PMI_PORT", port.to_string());
                    environment.set("PMI_ID", rank.to_string());
                } else {
                    environment.set("PMI_FD", PMI_DESCRIPTOR.to_string());
                    task.pmi = Some(descriptors.open_for(rank)?);
                }
                environment.set("PMI_RANK", rank.to_string());
                environment.set("PMI_SIZE", size.to_string());
                if offer.has_pmix && environment.get(MPICH_CHOICE).is_none() {
                    environment.set(MPICH_CHOICE, "1");
                }
            }
        }
        let (exchange, reported) = (Exchange::new(world.clone(), host), vec![false; tasks.len()]);
        Ok(Self {
            given,
            world,
            host,
            exchange,
            descriptors,
            pmix,
            links: None,
            reported,
            is_ending: false,
            failure: None,
        })
    }

    fn node(&self, host: usize) -> &str {
        &self.world.hosts[host].node
    }

    /// The neighbours learn it from their links closing.
    fn break_tree(&mut self, cause: String) {
        self.exchange.break_tree(cause);
        self.links = None;
    }

    pub(super) fn obey(&mut self, order: MpiOrder, node: &NodeSettings) {
        match order {
            MpiOrder::Link => self.exchange.link(),
            MpiOrder::Parent(address) => {
                if let Some(Err(error)) = self
                    .links
                    .as_mut()
                    .map(|links| links.call_parent(&address, node.connect_timeout()))
                {
                    let (own, parent) =
                        (&node.name, self.node(World::parent(self.host).unwrap_or(0)));
                    self.break_tree(format!(
                        "{own} cannot reach {parent} for the ranks' exchange: {}",
                        describe(&error)
                    ));
                }
            }
            MpiOrder::Disband => {
                self.break_tree("a node's ranks ended while others wait for them".into())
            }
            MpiOrder::Names(asker, reply) => self.answer(asker, Answer::Names(reply)),
            MpiOrder::Offer(_) => {}
        }
    }

    pub(super) fn read(
        &mut self,
        ready: &Ready,
        tasks: &[Task],
        launcher: &mut Launcher,
        buffer: &mut [u8],
    ) {
        if ready.is_empty() {
            return;
        }
        if let Some(Err(gone)) = self
            .links
            .as_mut()
            .map(|links| links.read(ready, buffer, &mut self.exchange))
        {
            self.break_tree(format!(
                "{} lost its connection to the ranks on {}",
                self.node(self.host),
                self.node(gone)
            ));
        }
        self.descriptors.read(ready, buffer, &mut self.exchange);
        if let Some(pmix) = self.pmix.as_mut().filter(|pmix| pmix.is_called(ready))
            && let Err(error) = pmix.start(
                (&self.world, self.host),
                &self.given.environment,
                tasks,
                launcher,
            )
        {
            let cause = format!(
                "the PMIx server on {} could not start: {}",
                self.node(self.host),
                describe(&error)
            );
            self.exchange.call(NOBODY, Call::Fail(cause));
        }
        if self.pmix.as_ref().is_some_and(|pmix| pmix.is_among(ready)) {
            self.read_pmix(buffer);
        }
    }

    fn read_pmix(&mut self, buffer: &mut [u8]) {
        if self
            .pmix
            .as_mut()
            .is_some_and(|pmix| !pmix.read(buffer, &mut self.exchange))
        {
            self.exchange.call(
                NOBODY,
                Call::Fail(format!(
                    "the PMIx server on {} has died",
                    self.node(self.host)
                )),
            );
        }
    }

    /// What a task said before it ended is heard first.
    pub(super) fn note_ends(&mut self, tasks: &[Task], srun: &mut SrunLink, buffer: &mut [u8]) {
        for (index, task) in tasks.iter().enumerate() {
            let Some(exit) = task.exit.filter(|_| !self.reported[index]) else {
                continue;
            };
            self.reported[index] = true;
            self.descriptors
                .drain(task.rank, buffer, &mut self.exchange);
            self.read_pmix(buffer);
            self.carry_out(srun);
            self.descriptors.close(task.rank);
            self.exchange.task_ended(task.rank, exit);
            self.carry_out(srun);
        }
        self.links.iter_mut().for_each(TreeLinks::flush);
        self.pmix.iter_mut().for_each(PmixServer::flush);
        if self.reported.contains(&false) {
            return;
        }
        self.descriptors.stop_listening();
        self.pmix.iter_mut().for_each(PmixServer::stop_listening);
        if self.is_ending || !self.exchange.is_needed() {
            self.pmix.iter_mut().for_each(PmixServer::close);
            self.break_tree(String::new());
            self.is_ending = true;
        }
    }

    fn tell_pmix(&mut self, message: &ToServer) {
        self.pmix.iter_mut().for_each(|pmix| pmix.send(message));
    }

    fn answer(&mut self, asker: Asker, answer: Answer) {
        match asker {
            Asker::Pmix(number) => self.tell_pmix(&ToServer::Answer(number, answer)),
            Asker::Pmi(number) => self.descriptors.answer(number, answer, &mut self.exchange),
        }
    }

    fn link(&mut self, srun: &mut SrunLink) {
        let StepContext {
            secret,
            srun: rendezvous,
            ..
        } = &self.given;
        match TreeLinks::open(
            &self.world,
            self.host,
            secret.clone(),
            rendezvous,
            srun.own_address(),
        ) {
            Ok((links, address)) => {
                self.links = Some(links);
                srun.send(&ToSrun::Mpi(MpiNews::Listening(address)));
            }
            Err(error) => {
                let cause = format!(
                    "{} cannot listen for other nodes: {}",
                    self.node(self.host),
                    describe(&error)
                );
                self.exchange.call(NOBODY, Call::Fail(cause));
            }
        }
    }

    pub(super) fn carry_out(&mut self, srun: &mut SrunLink) {
        while let Some(effect) = self.exchange.next_effect() {
            match effect {
                Effect::Answer(asker, answer) => self.answer(asker, answer),
                Effect::Link => self.link(srun),
                Effect::Send(neighbours, message) => {
                    self.links
                        .iter_mut()
                        .for_each(|links| links.send(&neighbours, &message));
                }
                Effect::Supply { rank, has_ended } => {
                    self.tell_pmix(&ToServer::Supply { rank, has_ended })
                }
                Effect::Event(event) => self.tell_pmix(&ToServer::Event(event)),
                Effect::Names(asker, request) => {
                    srun.send(&ToSrun::Mpi(MpiNews::Names(asker, request)))
                }
                Effect::Log(_) | Effect::Error { .. }
                    if srun.backlog_bytes() > LOG_BACKLOG_BYTES => {}
                Effect::Log(text) => {
                    text.lines()
                        .for_each(|line| srun.send(&ToSrun::Notice(format!("{line:.60000}\n"))));
                }
                Effect::Error { text, hint } => srun.send(&ToSrun::Notice(
                    diagnostics::error(text) + &diagnostics::hint(hint),
                )),
                Effect::Fail(_) if self.is_ending || self.failure.is_some() => {}
                Effect::Fail(failure) => {
                    self.failure = Some(failure.exit).filter(|_| failure.urgency != Urgency::Soon);
                    srun.send(&ToSrun::Mpi(MpiNews::Failed(failure)));
                }
            }
        }
    }
}
