//! Whole steps of exchanges, joined in memory.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slalom_model::IndexSet;

use super::*;
use crate::world_tests::world_of;

/// Every host's exchange, joined by links that keep their order and nothing more.
struct Step {
    world: Rc<World>,
    hosts: Vec<Exchange>,
    links: BTreeMap<(usize, usize), VecDeque<Message>>,
    messages: usize,
    answers: Vec<(Asker, Answer)>,
    failures: Vec<Failure>,
    events: Vec<(usize, Event)>,
    supplies: Vec<(usize, u32)>,
}

impl Step {
    fn new(ranks: &[&str]) -> Self {
        let world = Rc::new(world_of(ranks));
        let hosts = (0..ranks.len())
            .map(|host| Exchange::new(world.clone(), host))
            .collect();
        let (links, answers, failures, events, supplies) = Default::default();
        Self {
            world,
            hosts,
            links,
            messages: 0,
            answers,
            failures,
            events,
            supplies,
        }
    }

    /// With one rank on each.
    fn of_hosts(count: u32) -> Self {
        let ranks: Vec<String> = (0..count).map(|rank| rank.to_string()).collect();
        Self::new(&ranks.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Runs `work` on one host's exchange, and collects its effects.
    fn on(&mut self, host: usize, work: impl FnOnce(&mut Exchange)) {
        work(&mut self.hosts[host]);
        while let Some(effect) = self.hosts[host].next_effect() {
            match effect {
                Effect::Answer(asker, answer) => self.answers.push((asker, answer)),
                Effect::Send(neighbours, message) => {
                    for to in neighbours {
                        assert!(World::parent(to) == Some(host) || World::parent(host) == Some(to));
                        self.links
                            .entry((host, to))
                            .or_default()
                            .push_back(message.clone());
                    }
                }
                Effect::Fail(failure) => self.failures.push(failure),
                Effect::Event(event) => self.events.push((host, event)),
                Effect::Supply { rank, .. } => self.supplies.push((host, rank)),
                _ => {}
            }
        }
    }

    /// False if nothing is under way.
    fn deliver_one(&mut self, choice: usize) -> bool {
        self.links.retain(|_, queue| !queue.is_empty());
        let count = self.links.len().max(1);
        let Some((&(from, to), queue)) = self.links.iter_mut().nth(choice % count) else {
            return false;
        };
        let message = queue.pop_front().unwrap();
        self.messages += 1;
        self.on(to, |exchange| exchange.receive(from, message));
        true
    }

    /// Makes a rank's call, and delivers no message.
    fn start_call(&mut self, rank: u32, call: Call) {
        self.on(self.world.host_of(rank).unwrap(), |exchange| {
            exchange.call(Asker::Pmi(rank), call)
        });
    }

    fn answer_for(&mut self, rank: u32) -> Option<Answer> {
        let index = self
            .answers
            .iter()
            .position(|(asker, _)| *asker == Asker::Pmi(rank))?;
        Some(self.answers.remove(index).1)
    }

    /// Makes a rank's call, and delivers all messages. Returns the answer, unless the rank must
    /// wait.
    fn call(&mut self, rank: u32, call: Call) -> Option<Answer> {
        self.start_call(rank, call);
        while self.deliver_one(0) {}
        self.answer_for(rank)
    }

    fn end(&mut self, rank: u32, code: u8) {
        self.on(self.world.host_of(rank).unwrap(), |exchange| {
            exchange.task_ended(rank, ExitStatus::code(code))
        });
        while self.deliver_one(0) {}
    }

    fn first_failure(&self) -> (&str, u8, Urgency) {
        let Failure {
            cause,
            exit,
            urgency,
        } = &self.failures[0];
        (cause, exit.code, *urgency)
    }
}

fn put(key: &str, value: &str) -> Call {
    Call::Put {
        scope: Scope::World,
        key: key.into(),
        value: value.into(),
    }
}

fn get(key: &str, owner: Option<u32>) -> Call {
    Call::Get {
        key: key.into(),
        owner,
    }
}

fn fence(ranks: &str, collect: bool) -> Call {
    Call::Fence {
        ranks: ranks.parse().unwrap(),
        arrivals: Some(1),
        collect,
        attachment: Bytes::default(),
    }
}

fn value(text: &str) -> Option<Answer> {
    Some(Answer::Value(text.into()))
}

#[test]
fn a_step_that_uses_no_mpi_sends_nothing_and_waits_for_nobody() {
    let mut step = Step::of_hosts(3);
    for rank in 0..3 {
        step.end(rank, rank as u8);
    }
    assert_eq!((step.messages, step.failures.len()), (0, 0));
    assert!(!step.hosts.iter().any(Exchange::is_needed));
}

#[test]
fn after_a_fence_without_data_a_value_is_fetched_once_for_a_host() {
    let mut step = Step::new(&["0", "1", "2-3"]);
    step.call(1, put("card", "one"));
    for rank in 0..4 {
        step.call(rank, fence("0-3", false));
    }
    step.answers.clear();
    assert_eq!(step.call(2, get("card", None)), Some(Answer::Missing));
    assert_eq!(step.call(2, get("card", Some(1))), value("one"));
    let before = step.messages;
    assert_eq!(
        (step.call(3, get("card", Some(1))), step.messages),
        (value("one"), before)
    );
    assert_eq!(step.call(3, get("other", Some(0))), Some(Answer::Missing));
}

#[test]
fn a_value_for_the_host_is_waited_for_there_and_seen_nowhere_else() {
    let mut step = Step::new(&["0-1", "2"]);
    let get = |wait| Call::GetOnHost {
        key: "leader".into(),
        wait,
    };
    assert_eq!(step.call(1, get(true)), None);
    step.call(
        0,
        Call::Put {
            scope: Scope::Host,
            key: "leader".into(),
            value: "0".into(),
        },
    );
    assert_eq!(
        (step.answer_for(1), step.call(2, get(false))),
        (value("0"), Some(Answer::Missing))
    );
}

#[test]
fn what_a_rank_has_committed_comes_from_its_own_server() {
    let mut step = Step::of_hosts(7);
    assert_eq!(step.call(6, Call::GetCommitted(2)), None);
    assert_eq!(step.supplies, [(2, 2)]);
    step.call(
        2,
        Call::Supply {
            rank: 2,
            committed: Some("card".into()),
        },
    );
    assert_eq!(step.answer_for(6), value("card"));
    step.call(6, Call::GetCommitted(3));
    step.end(3, 0);
    assert_eq!(step.answer_for(6), Some(Answer::Missing));
}

#[test]
fn a_rank_that_ends_before_a_fence_fails_the_step_in_either_order() {
    for ends_first in [true, false] {
        let mut step = Step::of_hosts(7);
        for host in 0..7 {
            step.on(host, Exchange::link);
        }
        if ends_first {
            step.end(6, 3);
        }
        step.call(2, fence("0-6", true));
        if !ends_first {
            step.end(6, 3);
        }
        assert_eq!(
            step.first_failure(),
            (
                "rank 6 on n7 ended while other ranks wait for it",
                3,
                Urgency::Now
            )
        );
    }
}

#[test]
fn every_host_hears_once_of_a_rank_that_dies() {
    let mut step = Step::of_hosts(7);
    step.call(5, Call::Begin(5));
    step.end(5, 9);
    let mut hosts: Vec<usize> = step.events.iter().map(|(host, _)| *host).collect();
    hosts.sort_unstable();
    assert_eq!(hosts, [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(
        step.first_failure(),
        ("rank 5 on n6 failed before MPI_Finalize", 9, Urgency::Soon)
    );
    step.failures.clear();
    step.call(
        2,
        Call::Abort {
            rank: 2,
            code: 14,
            message: String::new(),
        },
    );
    assert_eq!(
        step.first_failure(),
        ("rank 5 on n6 failed before MPI_Finalize", 9, Urgency::Now)
    );
}

#[test]
fn a_rank_that_only_forgets_to_finalize_harms_nobody() {
    let mut step = Step::new(&["0-1"]);
    for rank in 0..2 {
        step.call(rank, Call::Begin(rank));
    }
    step.end(1, 0);
    assert_eq!(step.failures, []);
}

#[test]
fn a_broken_tree_matters_only_to_a_rank_that_waits_for_another_host() {
    let mut step = Step::new(&["0-1", "2"]);
    step.on(0, |exchange| exchange.break_tree("gone".into()));
    for rank in 0..2 {
        step.call(rank, fence("0-1", true));
    }
    assert_eq!(step.failures, []);
    for rank in 0..2 {
        step.call(rank, fence("0-2", true));
    }
    assert_eq!(step.first_failure(), ("gone", 1, Urgency::CutOff));
}

#[test]
fn a_put_over_the_hosts_limit_is_refused() {
    let mut step = Step::of_hosts(1);
    let large = || Call::Put {
        scope: Scope::World,
        key: "key".into(),
        value: Bytes(vec![0; PUT_LIMIT_BYTES / 2]),
    };
    assert_eq!(
        [step.call(0, large()), step.call(0, large())],
        [Some(Answer::Done), Some(Answer::OverLimit)]
    );
}

#[test]
fn a_call_that_would_wait_beyond_the_limit_is_refused() {
    let get_on_host = Call::GetOnHost {
        key: "never".into(),
        wait: true,
    };
    for call in [fence("0-1", true), get("never", Some(1)), get_on_host] {
        // No message is delivered, so every call waits.
        let mut step = Step::of_hosts(2);
        for _ in 0..WAITING_CALL_LIMIT {
            step.start_call(0, call.clone());
        }
        assert_eq!(step.answer_for(0), None, "{call:?}");
        step.start_call(0, call.clone());
        assert_eq!(step.answer_for(0), Some(Answer::OverLimit), "{call:?}");
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Where a rank runs, and whether it takes part in the fences.
#[derive(Clone, Copy, Debug)]
struct Placement {
    host: usize,
    is_member: bool,
}

const HOST_COUNT: usize = 24;

fn placements() -> impl Strategy<Value = Vec<Placement>> {
    let placement = (0..HOST_COUNT, prop::bool::weighted(0.8))
        .prop_map(|(host, is_member)| Placement { host, is_member });
    prop::collection::vec(placement, 1..40)
}

fn ranks_where(placements: &[Placement], is_chosen: impl Fn(&Placement) -> bool) -> IndexSet {
    let chosen = (0..)
        .zip(placements)
        .filter(|(_, placement)| is_chosen(placement));
    chosen.map(|(rank, _)| rank).collect()
}

/// A rank's calls, each with its right answer. A member runs two rounds of put, fence and gets.
fn script_of(rank: u32, members: &IndexSet) -> VecDeque<(Call, Option<Answer>)> {
    let mut script = VecDeque::new();
    if !members.contains(rank) {
        return script;
    }
    for round in 0..2 {
        let card = |rank: u32| format!("{round}/{rank}");
        script.push_back((put(&card(rank), &card(rank)), Some(Answer::Done)));
        script.push_back((fence(&members.to_string(), true), value("")));
        for peer in members.iter() {
            script.push_back((get(&card(peer), None), value(&card(peer))));
        }
    }
    script
}

/// Runs every rank's script and ends it. `choices` decide in which order ranks and messages move.
fn run_scripts(placements: &[Placement], choices: &[u16]) {
    let layout: Vec<String> = (0..HOST_COUNT)
        .map(|host| ranks_where(placements, |placement| placement.host == host))
        .filter(|ranks| !ranks.is_empty())
        .map(|ranks| ranks.to_string())
        .collect();
    let mut step = Step::new(&layout.iter().map(String::as_str).collect::<Vec<_>>());
    for host in 0..layout.len() {
        step.on(host, Exchange::link);
    }
    let members = ranks_where(placements, |placement| placement.is_member);
    let mut running: Vec<_> = (0..step.world.size())
        .map(|rank| (rank, script_of(rank, &members), None))
        .collect();
    let mut choices = choices
        .iter()
        .cycle()
        .zip(0..100_000)
        .map(|(choice, turn)| usize::from(*choice) + turn / 64);
    while !running.is_empty() {
        let choice = choices.next().expect("the ranks are stuck");
        step.deliver_one(choice / 7);
        let index = choice % running.len();
        let (rank, script, expected) = &mut running[index];
        if expected.is_some() {
            let Some(answer) = step.answer_for(*rank) else {
                continue;
            };
            assert_eq!(Some(answer), expected.take());
        }
        if let Some((call, answer)) = script.pop_front() {
            *expected = answer;
            step.start_call(*rank, call);
        } else {
            let (rank, ..) = running.remove(index);
            step.on(step.world.host_of(rank).unwrap(), |exchange| {
                exchange.task_ended(rank, ExitStatus::default())
            });
        }
    }
    while step.deliver_one(0) {}
    assert!(step.failures.is_empty() && !step.hosts[0].is_needed());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn fences_share_every_value_whatever_the_layout_and_the_timing(
        placements in placements(),
        choices in prop::collection::vec(any::<u16>(), 64),
    ) {
        run_scripts(&placements, &choices);
    }
}
