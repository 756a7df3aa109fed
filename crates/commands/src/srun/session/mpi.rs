//! srun's part in MPI: it says what the world is, introduces the supervisors to each other when a rank begins, asks
//! the controller for published names, and ends the step when a rank has failed the others.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use slalom_config::MpiOffer;
use slalom_model::{ExitStatus, IndexSet, Step};
use slalom_protocol::calls;
use slalom_protocol::step::{
    Asker, Failure, FromSrun, Host, MpiNews, MpiOrder, Offer, Program, Rendezvous, Urgency,
    WORLD_PREFIX, World,
};
use slalom_protocol::{NameReply, NameRequest};

use super::{Event, Session};
use crate::srun::wording;

/// How long ranks outlive one that has failed, unless they wait for it in a fence.
const GRACE: Duration = Duration::from_secs(2);
/// Each takes a thread and a connection while it waits.
const NAME_REQUESTS_LIMIT: usize = 4096;

#[derive(Default)]
pub struct Mpi {
    hosts: Vec<Host>,
    /// Of the hosts that listen.
    addresses: Vec<Option<Rendezvous>>,
    is_linking: bool,
    /// The first that finished without listening.
    absent: Option<usize>,
    name_requests: usize,
    /// The first, which is the cause of the others.
    failure: Option<Failure>,
    pub deadline: Option<Instant>,
    /// Set if the step was ended for a failure. Tasks that were killed for it say nothing of the cause.
    pub exit: Option<ExitStatus>,
}

fn world(step: &Step, hosts: &[Host], programs: &[Program]) -> World {
    let mut left = IndexSet::below(step.world_size());
    let mut applications = Vec::new();
    for program in programs {
        let ranks = program
            .ranks
            .as_ref()
            .map_or_else(|| left.clone(), |ranks| ranks.intersection(&left));
        left = left.difference(&ranks);
        applications.extend(Some(ranks).filter(|ranks| !ranks.is_empty()));
    }
    let name = format!(
        "{WORLD_PREFIX}{}.{:016x}",
        step.key,
        u64::from_be_bytes(slalom_protocol::random())
    );
    World {
        name,
        hosts: hosts.to_vec(),
        applications,
    }
}

impl Session<'_> {
    /// It must be the first thing after the welcome. The first part of a heterogeneous step chooses for all.
    pub(super) fn offer_mpi(&mut self, step: &Step) {
        let options = &self.srun.options;
        let choice = match options.is_launcher() || !step.key.step.is_listed() {
            true => MpiOffer::Nothing,
            false => options
                .mpi
                .unwrap_or(self.srun.client.contact().mpi_default),
        };
        let hosts = step.nodes.iter().map(|node| Host {
            node: node.share.node.clone(),
            ranks: node.ranks.clone(),
        });
        (self.mpi.hosts, self.mpi.addresses) = (hosts.collect(), vec![None; step.nodes.len()]);
        let offer = (choice != MpiOffer::Nothing).then(|| Offer {
            world: world(step, &self.mpi.hosts, &self.programs),
            has_pmi: choice != MpiOffer::Pmix,
            has_pmix: choice != MpiOffer::Pmi,
        });
        self.outbound
            .broadcast(&FromSrun::Mpi(MpiOrder::Offer(offer)));
    }

    pub(super) fn take_mpi_news(&mut self, host: usize, news: MpiNews) {
        match news {
            MpiNews::Listening(address) => self.introduce(host, address),
            MpiNews::Names(asker, request) => self.ask_for_names(host, asker, request),
            MpiNews::Failed(failure) => self.rank_failed(failure),
        }
    }

    /// A host is told of its parent once both listen.
    fn introduce(&mut self, host: usize, address: Rendezvous) {
        if !std::mem::replace(&mut self.mpi.is_linking, true) {
            let order = if self.mpi.absent.is_some() {
                MpiOrder::Disband
            } else {
                MpiOrder::Link
            };
            self.outbound.broadcast(&FromSrun::Mpi(order));
        }
        let addresses = &mut self.mpi.addresses;
        addresses[host] = Some(address);
        for child in World::children_among(host, addresses.len()).chain([host]) {
            let parent = World::parent(child).filter(|_| addresses[child].is_some());
            if let Some(address) = parent.and_then(|parent| addresses[parent].clone()) {
                self.outbound
                    .send_to(child, &FromSrun::Mpi(MpiOrder::Parent(address)));
            }
        }
    }

    pub(super) fn mpi_host_finished(&mut self, host: usize) {
        if self.mpi.addresses[host].is_none() && self.mpi.absent.is_none() {
            self.mpi.absent = Some(host);
            self.mpi
                .is_linking
                .then(|| self.outbound.broadcast(&FromSrun::Mpi(MpiOrder::Disband)));
        }
    }

    fn ask_for_names(&mut self, host: usize, asker: Asker, request: NameRequest) {
        let (client, events) = (self.srun.client.clone(), self.sender.clone());
        let request = calls::mpi_names(self.keys[0], request);
        let ask = move || {
            let reply = client
                .follow(request, ControlFlow::Break)
                .unwrap_or(NameReply::Unavailable);
            let _ = events.send(Event::Names(host, asker, reply));
        };
        self.mpi.name_requests += 1;
        if self.mpi.name_requests > NAME_REQUESTS_LIMIT
            || std::thread::Builder::new().spawn(ask).is_err()
        {
            self.pass_on_names(host, asker, NameReply::OverLimit);
        }
    }

    pub(super) fn pass_on_names(&mut self, host: usize, asker: Asker, reply: NameReply) {
        self.mpi.name_requests -= 1;
        self.outbound
            .send_to(host, &FromSrun::Mpi(MpiOrder::Names(asker, reply)));
    }

    fn rank_failed(&mut self, mut failure: Failure) {
        if let Some(host) = self
            .mpi
            .absent
            .filter(|_| failure.urgency == Urgency::CutOff)
        {
            let Host { node, ranks } = &self.mpi.hosts[host];
            let (named, them) = (
                wording::tasks(ranks).replace("task", "rank"),
                if ranks.len() == 1 { "it" } else { "them" },
            );
            failure.cause = format!("{named} on {node} ended while other ranks wait for {them}");
            failure.exit = failure.exit.worst(self.progress.exit_of(ranks));
        }
        if failure.urgency != Urgency::Soon {
            self.mpi.failure.get_or_insert(failure);
            self.end_for_mpi();
        } else if self.srun.options.kill_on_bad_exit != Some(false) {
            self.mpi.failure.get_or_insert(failure);
            self.mpi.deadline.get_or_insert(self.clock.now() + GRACE);
        }
    }

    pub(super) fn end_for_mpi(&mut self) {
        self.mpi.deadline = None;
        if let Some(Failure { cause, exit, .. }) = self
            .mpi
            .failure
            .take()
            .filter(|_| self.progress.is_running())
        {
            self.console.say(&format!("error: {cause}"));
            self.mpi.exit = Some(exit);
            self.progress.terminate();
        }
    }
}
