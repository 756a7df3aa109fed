//! One host's share of a step's key-value exchange: a state machine that takes calls from the ranks here and messages
//! from its neighbours in the tree, and queues what must be done about them.
//!
//! Links keep their order, and the reasoning about dead ranks rests on that.

mod fence;
mod fetch;
mod ranks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use minicbor::{Decode, Encode};
use slalom_model::{Bytes, ExitStatus};
use slalom_protocol::step::{Asker, World};
use slalom_protocol::step::{Failure, Urgency};
use slalom_protocol::{NameReply, NameRequest};

use self::fence::{FenceId, Fences, Payload};
pub use self::fetch::Fetch;
use self::ranks::RankState;
use crate::{Answer, Call, Directory, Event, Scope};

/// For all that one host's ranks put.
const PUT_LIMIT_BYTES: usize = 64 << 20;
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
    /// Upwards.
    #[n(4)]
    Ended(#[n(0)] u32, #[n(1)] ExitStatus),
    /// Outwards.
    #[n(5)]
    Event(#[n(0)] Event),
}

#[derive(Debug)]
pub enum Effect {
    Answer(Asker, Answer),
    /// The links to the neighbours are needed from now on. It comes before any `Send`.
    Link,
    Send(Vec<usize>, Message),
    /// The PMIx server is to make a [`Call::Supply`]. For a rank that has ended it must not wait for a commit.
    Supply {
        rank: u32,
        has_ended: bool,
    },
    /// For the ranks here.
    Event(Event),
    /// Whoever carries it out also answers the asker.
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
    /// What was put here, and the cache of what was put elsewhere.
    values: HashMap<(Scope, Bytes), Bytes>,
    put_bytes: usize,
    /// Put here since the last fence that collected.
    unshared: Vec<(Bytes, Bytes)>,
    awaited_keys: Vec<(Asker, Bytes)>,
    fences: Fences,
    unanswered_fetches: usize,
    awaited_supplies: Vec<Fetch>,
    /// Of the ranks here that have ever begun.
    rank_states: BTreeMap<u32, RankState>,
    /// The ranks here and below in the tree.
    ended: BTreeMap<u32, ExitStatus>,
    /// The first rank, anywhere, that failed without finalizing.
    first_death: Option<(u32, ExitStatus)>,
    is_linked: bool,
    /// Why the tree is of no more use.
    break_tree: Option<String>,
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
            break_tree: None,
            effects: VecDeque::new(),
        }
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether other hosts may still need this one, even if its own ranks have ended. The root is the first to know
    /// that they do not, and the others learn it from their links closing.
    pub fn is_needed(&self) -> bool {
        self.is_linked && self.break_tree.is_none() && self.ended.len() < self.world.size() as usize
    }

    pub fn call(&mut self, asker: Asker, call: Call) {
        let mut answer = Answer::Done;
        match call {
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
            Call::GetOnHost { key, wait } => match self.values.get(&(Scope::Host, key.clone())) {
                Some(value) => answer = Answer::Value(value.clone()),
                None if wait => return self.awaited_keys.push((asker, key)),
                None => answer = Answer::Missing,
            },
            Call::Names(request) if Directory::is_within_limit(&request) => {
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

    /// A rank here or elsewhere has begun. Until then nothing is sent.
    pub fn link(&mut self) {
        if self.world.hosts.len() > 1
            && self.break_tree.is_none()
            && !std::mem::replace(&mut self.is_linked, true)
        {
            self.effects.push_back(Effect::Link);
            self.ended
                .clone()
                .into_iter()
                .for_each(|(rank, exit)| self.send_up(Message::Ended(rank, exit)));
        }
    }

    /// A link is gone or cannot be made. That is a failure only once a rank here waits for another host.
    pub fn break_tree(&mut self, cause: String) {
        self.break_tree.get_or_insert(cause);
        self.check_cut();
    }

    fn check_cut(&mut self) {
        if let Some(cause) = self
            .break_tree
            .clone()
            .filter(|_| self.unanswered_fetches > 0 || self.fences.waits_for_others())
        {
            self.fail(cause, ExitStatus::default(), Urgency::CutOff);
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
                self.effects.extend(
                    met.map(|(asker, _)| Effect::Answer(asker, Answer::Value(value.clone()))),
                );
            }
        }
        self.values.insert((scope, key), value);
        Answer::Done
    }

    fn answer(&mut self, asker: Asker, answer: Answer) {
        self.effects.push_back(Effect::Answer(asker, answer));
    }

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
        if self.break_tree.is_none() && !neighbours.is_empty() {
            self.effects.push_back(Effect::Send(neighbours, message));
        }
    }

    fn send_up(&mut self, message: Message) {
        self.send(World::parent(self.host).into_iter().collect(), message);
    }

    fn announce(&mut self, event: Event, from: usize) {
        if let Event::Death { rank, exit } = event {
            self.first_death = self
                .first_death
                .or((!exit.is_success()).then_some((rank, exit)));
        }
        self.effects.push_back(Effect::Event(event.clone()));
        self.spread(event, from);
    }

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
