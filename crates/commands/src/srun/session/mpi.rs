//! srun's part in MPI. The ranks' own data never passes through it.
//!
//! - It tells the supervisors what the *world* is: the ranks of each node and of each program.
//! - When a rank begins to use MPI, it links the supervisors into a tree.
//! - It passes requests about published names on to the controller.
//! - It ends the step when a rank has failed in a way that leaves the others stuck.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use slalom_config::MpiOffer;
use slalom_model::{ExitStatus, IndexSet, Step};
use slalom_protocol::step::{
    Asker, Failure, FromSrun, Host, MpiNews, MpiOrder, Offer, Program, Rendezvous, Urgency,
    WORLD_PREFIX, World,
};
use slalom_protocol::{NameReply, NameRequest, calls};

use super::Session;
use crate::step_io::Event;

/// How long ranks outlive one that has failed, unless they wait for it in a fence.
const FAILURE_GRACE: Duration = Duration::from_secs(2);
/// Each takes a thread and a connection while it waits.
const MAX_OPEN_NAME_REQUESTS: usize = 4096;

pub struct MpiState {
    /// Each node's name and ranks.
    nodes: Vec<Host>,
    /// For each node, where its supervisor listens for its children in the tree, once it does.
    addresses: Vec<Option<Rendezvous>>,
    /// Whether any supervisor listens.
    is_linking: bool,
    /// The first node that finished without listening. The tree cannot be completed without it.
    missing_node: Option<usize>,
    open_name_requests: usize,
    /// The first failure, which is the cause of any others.
    failure: Option<Failure>,
    /// When the step is to be ended for that failure.
    pub deadline: Option<Instant>,
    /// srun's status if it ended the step for a failure. The statuses of the tasks that it killed
    /// would say nothing about the cause.
    pub exit: Option<ExitStatus>,
}

impl MpiState {
    pub fn new(step: &Step) -> Self {
        let nodes = step.nodes.iter().map(|node| Host {
            node: node.share.node.clone(),
            ranks: node.ranks.clone(),
        });
        Self {
            nodes: nodes.collect(),
            addresses: vec![None; step.nodes.len()],
            is_linking: false,
            missing_node: None,
            open_name_requests: 0,
            failure: None,
            deadline: None,
            exit: None,
        }
    }
}

fn describe_world(step: &Step, nodes: &[Host], programs: &[Program]) -> World {
    // An application is the ranks of one program. A rank belongs to the first that names it.
    let mut applications = Vec::new();
    let mut unassigned = IndexSet::below(step.world_size());
    for program in programs {
        let ranks = match &program.ranks {
            Some(ranks) => ranks.intersection(&unassigned),
            None => unassigned.clone(),
        };
        unassigned = unassigned.difference(&ranks);
        if !ranks.is_empty() {
            applications.push(ranks);
        }
    }
    let suffix = u64::from_be_bytes(slalom_protocol::random());
    World {
        name: format!("{WORLD_PREFIX}{}.{suffix:016x}", step.key),
        hosts: nodes.to_vec(),
        applications,
    }
}

impl Session<'_> {
    /// Tells the supervisors which interfaces to offer the tasks. This must be the first message
    /// after the welcome. The first part of a heterogeneous step chooses for all.
    pub(super) fn offer_mpi(&mut self, step: &Step) {
        let options = &self.setup.options;
        let interfaces = if options.is_launcher() || !step.key.step.is_listed() {
            MpiOffer::Nothing
        } else {
            options
                .mpi
                .unwrap_or(self.setup.client.contact().mpi_default)
        };
        let mut offer = None;
        if interfaces != MpiOffer::Nothing {
            offer = Some(Offer {
                world: describe_world(step, &self.mpi.nodes, &self.programs),
                has_pmi: interfaces != MpiOffer::Pmix,
                has_pmix: interfaces != MpiOffer::Pmi,
            });
        }
        self.outbound
            .send_to_all(&FromSrun::Mpi(MpiOrder::Offer(offer)));
    }

    pub(super) fn on_mpi_news(&mut self, node: usize, news: MpiNews) {
        match news {
            MpiNews::Listening(address) => self.on_listening(node, address),
            MpiNews::Names(asker, request) => self.on_name_request(node, asker, request),
            MpiNews::Failed(failure) => self.on_rank_failed(failure),
        }
    }

    /// The first supervisor to listen makes all the others listen too. Each is told its parent's
    /// address once both listen.
    fn on_listening(&mut self, node: usize, address: Rendezvous) {
        if !self.mpi.is_linking {
            self.mpi.is_linking = true;
            let order = match self.mpi.missing_node {
                Some(_) => MpiOrder::Disband,
                None => MpiOrder::Link,
            };
            self.outbound.send_to_all(&FromSrun::Mpi(order));
        }
        let addresses = &mut self.mpi.addresses;
        addresses[node] = Some(address);
        for child in World::children_among(node, addresses.len()).chain([node]) {
            if addresses[child].is_some()
                && let Some(parent) = World::parent(child)
                && let Some(parent_address) = &addresses[parent]
            {
                let order = MpiOrder::Parent(parent_address.clone());
                self.outbound.send_to(child, &FromSrun::Mpi(order));
            }
        }
    }

    pub(super) fn on_mpi_node_finished(&mut self, node: usize) {
        if self.mpi.addresses[node].is_some() || self.mpi.missing_node.is_some() {
            return;
        }
        self.mpi.missing_node = Some(node);
        if self.mpi.is_linking {
            self.outbound.send_to_all(&FromSrun::Mpi(MpiOrder::Disband));
        }
    }

    /// Asks the controller on a thread. The answer comes back as an [`Event::MpiNames`].
    fn on_name_request(&mut self, node: usize, asker: Asker, request: NameRequest) {
        let client = self.setup.client.clone();
        let events = self.event_sender.clone();
        let call = calls::mpi_names(self.step_keys[0], request);
        let ask = move || {
            let reply = client
                .follow(call, ControlFlow::Break)
                .unwrap_or(NameReply::Unavailable);
            let _ = events.blocking_send(Event::MpiNames(node, asker, reply));
        };
        self.mpi.open_name_requests += 1;
        if self.mpi.open_name_requests > MAX_OPEN_NAME_REQUESTS
            || std::thread::Builder::new().spawn(ask).is_err()
        {
            self.on_name_reply(node, asker, NameReply::OverLimit);
        }
    }

    pub(super) fn on_name_reply(&mut self, node: usize, asker: Asker, reply: NameReply) {
        self.mpi.open_name_requests -= 1;
        let order = MpiOrder::Names(asker, reply);
        self.outbound.send_to(node, &FromSrun::Mpi(order));
    }

    fn on_rank_failed(&mut self, mut failure: Failure) {
        // The supervisor knows only that the tree is broken. srun knows which node it lacks.
        if failure.urgency == Urgency::CutOff
            && let Some(missing_node) = self.mpi.missing_node
        {
            let Host { node, ranks } = &self.mpi.nodes[missing_node];
            failure.cause = if ranks.len() == 1 {
                format!("rank {ranks} on {node} ended while other ranks wait for it")
            } else {
                format!("ranks {ranks} on {node} ended while other ranks wait for them")
            };
            failure.exit = failure.exit.worst(self.tracker.exit_of(ranks));
        }
        if failure.urgency != Urgency::Soon {
            self.mpi.failure.get_or_insert(failure);
            self.end_step_for_mpi_failure();
        } else if self.setup.options.kill_on_bad_exit != Some(false) {
            self.mpi.failure.get_or_insert(failure);
            self.mpi
                .deadline
                .get_or_insert(self.clock.now() + FAILURE_GRACE);
        }
    }

    pub(super) fn end_step_for_mpi_failure(&mut self) {
        self.mpi.deadline = None;
        if let Some(failure) = self.mpi.failure.take()
            && self.tracker.is_running()
        {
            self.console.say(&format!("error: {}", failure.cause));
            self.mpi.exit = Some(failure.exit);
            self.tracker.terminate();
        }
    }
}
