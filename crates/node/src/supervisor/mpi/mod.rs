//! The I/O around a step's key-value exchange on this node.
//!
//! Tasks get a port for each interface. The PMIx server and the links to other nodes come only when a rank needs them.

mod channel;
mod descriptor;
mod links;
mod pmix;
mod segments;

use std::collections::HashSet;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use nix::poll::PollFlags;
use slalom_model::ExitStatus;
use slalom_model::environment::Environment;
use slalom_pmi::pmix::{ToServer, forget_variables};
use slalom_pmi::{Answer, Asker, Call, Effect, Exchange, Urgency, World};

use self::descriptor::Descriptors;
use self::links::Links;
use self::pmix::{MEMORY_FOLDER_PREFIX, MEMORY_FOLDER_VARIABLES, Pmix};
use super::files::describe;
use super::notice;
use super::srun_link::SrunLink;
use super::task::{Launcher, Task};
use crate::assignment::NodeSettings;
use crate::step::{Instructions, MpiNews, MpiOrder, Offer, Rendezvous, Secret, ToSrun, WORLD_PREFIX};

type Ready = HashSet<RawFd>;

/// Well above those that shell scripts open for themselves.
pub const PMI_DESCRIPTOR: RawFd = 27;
/// MPICH 5 takes PMIx when it sees both, and then fails.
const MPICH_CHOICE: &str = "MPIR_CVAR_PMI_VERSION";
/// With more than this unsent, what ranks log is dropped.
const LOG_BACKLOG_BYTES: usize = 4 << 20;
/// The supervisor's own calls, whose answers nobody waits for.
const NOBODY: Asker = Asker::Pmi(u32::MAX);

#[derive(Default)]
pub enum Mpi {
    #[default]
    Off,
    /// Tasks wait for srun to say what they are offered.
    Expected(Given),
    On(Box<Service>),
}

pub struct Given {
    secret: Secret,
    srun: Rendezvous,
    /// What all tasks here have in common.
    environment: Environment,
}

pub struct Service {
    given: Given,
    world: Rc<World>,
    host: usize,
    exchange: Exchange,
    descriptors: Descriptors,
    pmix: Option<Pmix>,
    links: Option<Links>,
    /// For each task, whether the exchange knows that it has ended.
    reported: Vec<bool>,
    is_ending: bool,
    failure: Option<ExitStatus>,
}

/// Removes what led the submitter, if it was a rank itself, to the servers of its own step.
pub fn forget_surrounding_step(environment: &mut Environment) {
    if environment.get("PMI_FD").or(environment.get("PMI_PORT")).is_some() {
        ["PMI_FD", "PMI_PORT", "PMI_ID", "PMI_RANK", "PMI_SIZE"].iter().for_each(|name| environment.unset(name));
    }
    if environment.get("PMIX_NAMESPACE").is_some_and(|name| name.starts_with(WORLD_PREFIX.as_bytes())) {
        forget_variables(environment);
    }
    for name in MEMORY_FOLDER_VARIABLES {
        if environment.get(name).is_some_and(|folder| folder.starts_with(MEMORY_FOLDER_PREFIX.as_bytes())) {
            environment.unset(name);
        }
    }
}

impl Mpi {
    pub fn expect(instructions: &Instructions, environment: Environment) -> Self {
        Self::Expected(Given {
            secret: instructions.secret.clone(),
            srun: instructions.rendezvous.clone(),
            environment,
        })
    }

    fn service(&self) -> Option<&Service> {
        if let Self::On(service) = self { Some(service) } else { None }
    }

    pub fn is_expected(&self) -> bool {
        matches!(self, Self::Expected(_))
    }

    /// Whether ranks elsewhere may still need this node, though its own have ended.
    pub fn is_needed(&self) -> bool {
        self.service().is_some_and(|service| !service.is_ending && service.exchange.is_needed())
    }

    /// The step has failed, whatever its tasks say.
    pub fn failure(&self) -> Option<ExitStatus> {
        self.service()?.failure
    }

    /// Ranks may still finalize, but what befalls them now is not news.
    pub fn step_is_ending(&mut self) {
        match self {
            Self::On(service) => service.is_ending = true,
            _ => *self = Self::Off,
        }
    }

    pub fn interests(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        self.service().into_iter().flat_map(|Service { descriptors, pmix, links, .. }| {
            let own = descriptors.interests().chain(pmix.iter().filter_map(Pmix::interest));
            own.chain(links.iter().flat_map(Links::interests))
        })
    }

    /// An error is why the tasks cannot start. [`Self::serve`] carries out what follows from the order.
    pub fn obey(&mut self, order: MpiOrder, tasks: &mut [Task], node: &NodeSettings) -> Result<(), String> {
        match (std::mem::take(self), order) {
            (Self::Expected(given), MpiOrder::Offer(Some(offer))) => {
                let service = Service::open(given, offer, tasks, node);
                *self = Self::On(Box::new(service.map_err(|error| format!("cannot offer PMI: {}", describe(&error)))?));
            }
            (Self::On(mut service), order) => {
                service.obey(order, node);
                *self = Self::On(service);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn serve(
        &mut self,
        ready: &Ready,
        tasks: &[Task],
        launcher: &mut Launcher,
        srun: &mut SrunLink,
        buffer: &mut [u8],
    ) {
        if let Self::On(service) = self {
            service.read(ready, tasks, launcher, buffer);
            service.carry_out(srun);
            service.note_ends(tasks, srun, buffer);
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if self.exchange.has_begun() {
            segments::remove(&self.world.name);
        }
    }
}

impl Service {
    fn open(given: Given, offer: Offer, tasks: &mut [Task], node: &NodeSettings) -> io::Result<Self> {
        let world = Rc::new(offer.world);
        let host = tasks.first().and_then(|task| world.host_of(task.rank)).ok_or(io::ErrorKind::NotFound)?;
        let opened = offer.has_pmix.then(|| Pmix::open(&world, host, node, &given.environment)).transpose()?;
        let (pmix, variables) = opened.unzip();
        let (mut descriptors, size) = (Descriptors::new(world.clone(), host), world.size());
        // Clients take a descriptor before a port, so only a step that names PMI gets one.
        let port = (offer.has_pmi && offer.has_pmix).then(|| descriptors.listen()).transpose()?;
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
    fn cut(&mut self, cause: String) {
        self.exchange.cut(cause);
        self.links = None;
    }

    fn obey(&mut self, order: MpiOrder, node: &NodeSettings) {
        match order {
            MpiOrder::Link => self.exchange.link(),
            MpiOrder::Parent(address) => {
                let patience = Duration::from_secs(node.message_timeout_seconds.max(1).into());
                if let Some(Err(error)) = self.links.as_mut().map(|links| links.call_parent(&address, patience)) {
                    let (own, parent) = (&node.name, self.node(World::parent(self.host).unwrap_or(0)));
                    self.cut(format!("{own} cannot reach {parent} for the ranks' exchange: {}", describe(&error)));
                }
            }
            MpiOrder::Disband => self.cut("a node's ranks ended while others wait for them".into()),
            MpiOrder::Names(asker, reply) => self.answer(asker, Answer::Names(reply)),
            MpiOrder::Offer(_) => {}
        }
    }

    fn read(&mut self, ready: &Ready, tasks: &[Task], launcher: &mut Launcher, buffer: &mut [u8]) {
        if ready.is_empty() {
            return;
        }
        if let Some(Err(gone)) = self.links.as_mut().map(|links| links.read(ready, buffer, &mut self.exchange)) {
            self.cut(format!("{} lost its connection to the ranks on {}", self.node(self.host), self.node(gone)));
        }
        self.descriptors.read(ready, buffer, &mut self.exchange);
        if let Some(pmix) = self.pmix.as_mut().filter(|pmix| pmix.is_called(ready))
            && let Err(error) = pmix.start((&self.world, self.host), &self.given.environment, tasks, launcher)
        {
            let cause = format!("the PMIx server on {} could not start: {}", self.node(self.host), describe(&error));
            self.exchange.call(NOBODY, Call::Fail(cause));
        }
        if self.pmix.as_ref().is_some_and(|pmix| pmix.is_among(ready)) {
            self.read_pmix(buffer);
        }
    }

    fn read_pmix(&mut self, buffer: &mut [u8]) {
        if self.pmix.as_mut().is_some_and(|pmix| !pmix.read(buffer, &mut self.exchange)) {
            self.exchange.call(NOBODY, Call::Fail(format!("the PMIx server on {} has died", self.node(self.host))));
        }
    }

    /// What a task said before it ended is heard first.
    fn note_ends(&mut self, tasks: &[Task], srun: &mut SrunLink, buffer: &mut [u8]) {
        for (index, task) in tasks.iter().enumerate() {
            let Some(exit) = task.exit.filter(|_| !self.reported[index]) else { continue };
            self.reported[index] = true;
            self.descriptors.drain(task.rank, buffer, &mut self.exchange);
            self.read_pmix(buffer);
            self.carry_out(srun);
            self.descriptors.close(task.rank);
            self.exchange.task_ended(task.rank, exit);
            self.carry_out(srun);
        }
        self.links.iter_mut().for_each(Links::flush);
        self.pmix.iter_mut().for_each(Pmix::flush);
        if self.reported.contains(&false) {
            return;
        }
        self.descriptors.stop_listening();
        self.pmix.iter_mut().for_each(Pmix::stop_listening);
        if self.is_ending || !self.exchange.is_needed() {
            self.pmix.iter_mut().for_each(Pmix::close);
            self.cut(String::new());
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
        let Given { secret, srun: rendezvous, .. } = &self.given;
        match Links::open(&self.world, self.host, secret.clone(), rendezvous, srun.own_address()) {
            Ok((links, address)) => {
                self.links = Some(links);
                srun.send(&ToSrun::Mpi(MpiNews::Listening(address)));
            }
            Err(error) => {
                let cause = format!("{} cannot listen for other nodes: {}", self.node(self.host), describe(&error));
                self.exchange.call(NOBODY, Call::Fail(cause));
            }
        }
    }

    fn carry_out(&mut self, srun: &mut SrunLink) {
        while let Some(effect) = self.exchange.next_effect() {
            match effect {
                Effect::Answer(asker, answer) => self.answer(asker, answer),
                Effect::Link => self.link(srun),
                Effect::Send(neighbours, message) => {
                    self.links.iter_mut().for_each(|links| links.send(&neighbours, &message));
                }
                Effect::Supply { rank, has_ended } => self.tell_pmix(&ToServer::Supply { rank, has_ended }),
                Effect::Event(event) => self.tell_pmix(&ToServer::Event(event)),
                Effect::Names(asker, request) => srun.send(&ToSrun::Mpi(MpiNews::Names(asker, request))),
                Effect::Log(_) | Effect::Error { .. } if srun.backlog_bytes() > LOG_BACKLOG_BYTES => {}
                Effect::Log(text) => {
                    text.lines().for_each(|line| srun.send(&ToSrun::Notice(format!("{line:.60000}\n"))));
                }
                Effect::Error { text, hint } => srun.send(&ToSrun::Notice(notice::error(text) + &notice::hint(hint))),
                Effect::Fail(_) if self.is_ending || self.failure.is_some() => {}
                Effect::Fail(failure) => {
                    self.failure = Some(failure.exit).filter(|_| failure.urgency != Urgency::Soon);
                    srun.send(&ToSrun::Mpi(MpiNews::Failed(failure)));
                }
            }
        }
    }
}
