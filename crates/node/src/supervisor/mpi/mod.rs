//! The I/O around a step's key-value exchange on this node.
//!
//! Tasks get a port for each interface. The PMIx server and the links to other nodes come only when a rank needs them.

mod channel;
mod links;
mod pmi;
mod pmix;
mod service;
mod shared_memory;

use std::collections::HashSet;
use std::os::fd::{BorrowedFd, RawFd};
use std::rc::Rc;

use nix::poll::PollFlags;
use slalom_model::ExitStatus;
use slalom_model::environment::Environment;
use slalom_pmi::Exchange;
use slalom_pmi::pmix::forget_variables;
use slalom_protocol::step::{Asker, World};
use slalom_protocol::step::{Instructions, MpiOrder, Rendezvous, Secret, WORLD_PREFIX};

use self::links::TreeLinks;
use self::pmi::PmiConnections;
use self::pmix::{MEMORY_FOLDER_PREFIX, MEMORY_FOLDER_VARIABLES, PmixServer};
use super::files::describe;
use super::srun_link::SrunLink;
use super::task::{Launcher, Task};
use crate::assignment::NodeSettings;

type Ready = HashSet<RawFd>;

/// Well above those that shell scripts open for themselves.
pub const PMI_DESCRIPTOR: RawFd = 27;
/// The supervisor's own calls, whose answers nobody waits for.
const NOBODY: Asker = Asker::Pmi(u32::MAX);

#[derive(Default)]
pub enum Mpi {
    #[default]
    Off,
    /// Tasks wait for srun to say what they are offered.
    Expected(StepContext),
    On(Box<Service>),
}

pub struct StepContext {
    secret: Secret,
    srun: Rendezvous,
    /// What all tasks here have in common.
    environment: Environment,
}

pub struct Service {
    given: StepContext,
    world: Rc<World>,
    host: usize,
    exchange: Exchange,
    descriptors: PmiConnections,
    pmix: Option<PmixServer>,
    links: Option<TreeLinks>,
    /// For each task, whether the exchange knows that it has ended.
    reported: Vec<bool>,
    is_ending: bool,
    failure: Option<ExitStatus>,
}

/// Removes what led the submitter, if it was a rank itself, to the servers of its own step.
pub fn forget_surrounding_step(environment: &mut Environment) {
    if environment
        .get("PMI_FD")
        .or(environment.get("PMI_PORT"))
        .is_some()
    {
        ["PMI_FD", "PMI_PORT", "PMI_ID", "PMI_RANK", "PMI_SIZE"]
            .iter()
            .for_each(|name| environment.unset(name));
    }
    if environment
        .get("PMIX_NAMESPACE")
        .is_some_and(|name| name.starts_with(WORLD_PREFIX.as_bytes()))
    {
        forget_variables(environment);
    }
    for name in MEMORY_FOLDER_VARIABLES {
        if environment
            .get(name)
            .is_some_and(|folder| folder.starts_with(MEMORY_FOLDER_PREFIX.as_bytes()))
        {
            environment.unset(name);
        }
    }
}

impl Mpi {
    pub fn expect(instructions: &Instructions, environment: Environment) -> Self {
        Self::Expected(StepContext {
            secret: instructions.secret.clone(),
            srun: instructions.rendezvous.clone(),
            environment,
        })
    }

    fn service(&self) -> Option<&Service> {
        if let Self::On(service) = self {
            Some(service)
        } else {
            None
        }
    }

    pub fn is_expected(&self) -> bool {
        matches!(self, Self::Expected(_))
    }

    /// Whether ranks elsewhere may still need this node, though its own have ended.
    pub fn is_needed(&self) -> bool {
        self.service()
            .is_some_and(|service| !service.is_ending && service.exchange.is_needed())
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
        self.service().into_iter().flat_map(
            |Service {
                 descriptors,
                 pmix,
                 links,
                 ..
             }| {
                let own = descriptors
                    .interests()
                    .chain(pmix.iter().filter_map(PmixServer::interest));
                own.chain(links.iter().flat_map(TreeLinks::interests))
            },
        )
    }

    /// An error is why the tasks cannot start. [`Self::serve`] carries out what follows from the order.
    pub fn obey(
        &mut self,
        order: MpiOrder,
        tasks: &mut [Task],
        node: &NodeSettings,
    ) -> Result<(), String> {
        match (std::mem::take(self), order) {
            (Self::Expected(given), MpiOrder::Offer(Some(offer))) => {
                let service = Service::open(given, offer, tasks, node);
                *self =
                    Self::On(Box::new(service.map_err(|error| {
                        format!("cannot offer PMI: {}", describe(&error))
                    })?));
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
