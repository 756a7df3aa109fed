//! One host's part of a step's key-value exchange, as a state machine with no I/O.
//!
//! [`Call`]s from the ranks here and [`Message`]s from the neighbours in the tree go in, and
//! [`Effect`]s come out for the supervisor to carry out. Start at [`Exchange::call`]. [`fence`] and
//! [`fetch`] are the two ways in which values reach another host, and [`ranks`] decides when a
//! rank's end fails the step.
//!
//! Each link delivers its messages in order, and the reasoning about ended ranks rests on that.

mod fence;
mod fetch;
mod ranks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, ExitStatus};
use slalom_protocol::step::{Asker, Failure, Urgency, World};
use slalom_protocol::{NameReply, NameRequest};

use self::fence::{FenceId, Fences, Payload};
pub use self::fetch::Fetch;
use self::ranks::RankState;
use crate::{Answer, Call, Event, PublishedNames, Scope};

/// For all that one host's ranks put.
const PUT_LIMIT_BYTES: usize = 64 << 20;
/// The most fences, fetches or gets of this host's ranks that may wait, of each kind. One more is
/// answered with [`Answer::OverLimit`].
const WAITING_CALL_LIMIT: usize = 1 << 16;
const SPAWN_HINT: &str = "srun cannot add ranks to a step; start the program with mpirun inside the job, \
                          or start a second srun and use MPI_Comm_connect";

/// Between neighbours in the tree.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Message {
    /// Upwards: all of the fence's ranks below the sender have come.
    #[n(0)]
    Arrived(#[n(0)] FenceId, #[n(1)] Payload),
    /// Downwards, with everybody's data.
    #[n(1)]
    Released(#[n(0)] FenceId, #[n(1)] Payload),
    #[n(2)]
    Fetch(#[n(0)] Fetch),
    #[n(3)]
    Fetched(#[n(0)] Fetch, #[n(1)] Option<Bytes>),
    /// Upwards: the task of this rank has ended.
    #[n(4)]
    Ended(#[n(0)] u32, #[n(1)] ExitStatus),
    /// To every neighbour but the one that it came from.
    #[n(5)]
    Event(#[n(0)] Event),
}

/// Something for the supervisor to do.
#[derive(Debug)]
pub enum Effect {
    Answer(Asker, Answer),
    /// The links to the neighbours are needed from now on. It comes before any `Send`.
    Link,
    Send(Vec<usize>, Message),
    /// Ask the PMIx server for what the rank has committed, which it gives with [`Call::Supply`].
    /// For a rank that has ended it must not wait for a commit.
    Supply {
        rank: u32,
        has_ended: bool,
    },
    /// For the ranks here.
    Event(Event),
    /// Pass it to the controller. The supervisor then answers the asker itself.
    Names(Asker, NameRequest),
    Log(String),
    Error {
        text: String,
        hint: &'static str,
    },
    Fail(Failure),
}

pub struct Exchange {
    world: Rc<World>,
    host: usize,
    /// What was put here, and the cache of what was put elsewhere. [`PUT_LIMIT_BYTES`] bounds each
    /// host's part.
    values: HashMap<(Scope, Bytes), Bytes>,
    put_bytes: usize,
    /// What was put here since the last fence of the whole world that collected.
    unshared: Vec<(Bytes, Bytes)>,
    /// The gets that wait for a value of this host's.
    awaited_keys: Vec<(Asker, Bytes)>,
    fences: Fences,
    /// How many fetches of this host's ranks are under way.
    unanswered_fetches: usize,
    /// The fetches, from any host, that wait for the PMIx server here. Each counts at its origin as
    /// unanswered.
    awaited_supplies: Vec<Fetch>,
    /// The ranks here that have ever begun.
    rank_states: BTreeMap<u32, RankState>,
    /// The ranks here and below in the tree whose tasks have ended.
    ended: BTreeMap<u32, ExitStatus>,
    /// The first rank, anywhere, that failed without finalizing.
    first_death: Option<(u32, ExitStatus)>,
    is_linked: bool,
    /// Why the tree is of no more use.
    tree_fault: Option<String>,
    /// The supervisor takes them all in each round of its loop.
    effects: VecDeque<Effect>,
}

impl Exchange {
    pub fn new(world: Rc<World>, host: usize) -> Self {
        Self {
            world,
            host,
            values: HashMap::new(),
            put_bytes: 0,
            unshared: Vec::new(),
            awaited_keys: Vec::new(),
            fences: Fences::default(),
            unanswered_fetches: 0,
            awaited_supplies: Vec::new(),
            rank_states: BTreeMap::new(),
            ended: BTreeMap::new(),
            first_death: None,
            is_linked: false,
            tree_fault: None,
            effects: VecDeque::new(),
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether other hosts may still need this one, even if its own ranks have ended. The root is
    /// the first to know that they do not, and the others learn it from their links closing.
    pub fn is_needed(&self) -> bool {
        self.is_linked && self.tree_fault.is_none() && self.ended.len() < self.world.size() as usize
    }

    /// Takes a call from a rank on this host. Its answer comes as an effect, at once or later.
    pub fn call(&mut self, asker: Asker, call: Call) {
        let mut answer = Answer::Done;
        match call {
            // These give their answers themselves.
            Call::Fence {
                ranks,
                arrivals,
                collect,
                attachment,
            } => {
                return self.enter_fence(asker, ranks, arrivals, collect, attachment);
            }
            Call::Get { key, owner } => return self.get(asker, key, owner),
            Call::GetCommitted(rank) => return self.fetch(asker, rank, None),
            Call::GetOnHost { key, wait } => return self.get_on_host(asker, key, wait),
            Call::Names(request) if PublishedNames::is_within_limit(&request) => {
                return self.effects.push_back(Effect::Names(asker, request));
            }

            Call::Names(_) => answer = Answer::Names(NameReply::OverLimit),
            Call::Begin(rank) => self.begin(rank, asker),
            Call::Finalize(rank) => self.finalize(rank),
            Call::Put { scope, key, value } => answer = self.put(scope, key, value),
            Call::Supply { rank, committed } => self.supply(rank, committed),
            Call::Notify(event) => self.spread(event, self.host),
            Call::Abort {
                rank,
                code,
                message,
            } => self.abort(rank, code, &message),
            Call::Spawn(rank) => {
                let text = format!(
                    "{} called MPI_Comm_spawn, which is not supported",
                    self.world.describe(rank)
                );
                self.effects.push_back(Effect::Error {
                    text,
                    hint: SPAWN_HINT,
                });
                answer = Answer::Unsupported;
            }
            Call::Log(text) => self.effects.push_back(Effect::Log(text)),
            Call::Fail(cause) => self.fail(cause, ExitStatus::default(), Urgency::Now),
        }
        self.answer(asker, answer);
    }

    fn get_on_host(&mut self, asker: Asker, key: Bytes, wait: bool) {
        match self.values.get(&(Scope::Host, key.clone())) {
            Some(value) => self.answer(asker, Answer::Value(value.clone())),
            None if !wait => self.answer(asker, Answer::Missing),
            None if self.awaited_keys.len() >= WAITING_CALL_LIMIT => {
                self.answer(asker, Answer::OverLimit)
            }
            None => self.awaited_keys.push((asker, key)),
        }
    }

    pub fn receive(&mut self, neighbour: usize, message: Message) {
        match message {
            Message::Arrived(id, payload) => self.arrive(id, neighbour, payload),
            Message::Released(id, payload) => self.release(id, payload),
            Message::Fetch(fetch) => self.route_fetch(fetch),
            Message::Fetched(fetch, value) => self.route_fetched(fetch, value),
            Message::Ended(rank, exit) => self.note_end(rank, exit),
            Message::Event(event) => self.announce(event, neighbour),
        }
    }

    /// Asks for the links to the neighbours, once a rank here or elsewhere has begun. Until then
    /// nothing is sent.
    pub fn link(&mut self) {
        if self.is_linked || self.world.hosts.len() <= 1 || self.tree_fault.is_some() {
            return;
        }
        self.is_linked = true;
        self.effects.push_back(Effect::Link);
        for (rank, exit) in self.ended.clone() {
            self.send_up(Message::Ended(rank, exit));
        }
    }

    /// Notes that a link is gone or cannot be made. That fails the step only once a rank here waits
    /// for another host.
    pub fn break_tree(&mut self, cause: String) {
        self.tree_fault.get_or_insert(cause);
        self.fail_if_cut_off();
    }

    fn fail_if_cut_off(&mut self) {
        if let Some(cause) = &self.tree_fault
            && (self.unanswered_fetches > 0 || self.fences.waits_for_other_hosts())
        {
            self.fail(cause.clone(), ExitStatus::default(), Urgency::CutOff);
        }
    }

    fn put(&mut self, scope: Scope, key: Bytes, value: Bytes) -> Answer {
        let size_bytes = 2 * size_of::<Bytes>() + key.len() + value.len();
        if self.put_bytes + size_bytes > PUT_LIMIT_BYTES {
            return Answer::OverLimit;
        }
        self.put_bytes += size_bytes;
        match scope {
            Scope::World => self.unshared.push((key.clone(), value.clone())),
            Scope::Host => {
                let met = self
                    .awaited_keys
                    .extract_if(.., |(_, awaited)| *awaited == key);
                for (asker, _) in met {
                    self.effects
                        .push_back(Effect::Answer(asker, Answer::Value(value.clone())));
                }
            }
        }
        self.values.insert((scope, key), value);
        Answer::Done
    }

    fn answer(&mut self, asker: Asker, answer: Answer) {
        self.effects.push_back(Effect::Answer(asker, answer));
    }

    /// Fails the step, with exit code 1 if `exit` is a success.
    fn fail(&mut self, cause: String, exit: ExitStatus, urgency: Urgency) {
        let exit = if exit.is_success() {
            ExitStatus::code(1)
        } else {
            exit
        };
        self.effects.push_back(Effect::Fail(Failure {
            cause,
            exit,
            urgency,
        }));
    }

    fn send(&mut self, neighbours: Vec<usize>, message: Message) {
        self.link();
        if self.tree_fault.is_none() && !neighbours.is_empty() {
            self.effects.push_back(Effect::Send(neighbours, message));
        }
    }

    fn send_up(&mut self, message: Message) {
        self.send(World::parent(self.host).into_iter().collect(), message);
    }

    /// Gives an event to the ranks here, and passes it on.
    fn announce(&mut self, event: Event, from: usize) {
        if let Event::Death { rank, exit } = event
            && !exit.is_success()
        {
            self.first_death.get_or_insert((rank, exit));
        }
        self.effects.push_back(Effect::Event(event.clone()));
        self.spread(event, from);
    }

    /// Sends an event to every neighbour but `from`.
    fn spread(&mut self, event: Event, from: usize) {
        let neighbours = self
            .world
            .children(self.host)
            .chain(World::parent(self.host));
        self.send(
            neighbours.filter(|neighbour| *neighbour != from).collect(),
            Message::Event(event),
        );
    }
}
