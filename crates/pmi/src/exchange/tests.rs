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

    /// A rank for each.
    fn of_hosts(count: u32) -> Self {
        let ranks: Vec<String> = (0..count).map(|rank| rank.to_string()).collect();
        Self::new(&ranks.iter().map(String::as_str).collect::<Vec<_>>())
    }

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

    fn begin(&mut self, rank: u32, call: Call) {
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

    fn call(&mut self, rank: u32, call: Call) -> Option<Answer> {
        self.begin(rank, call);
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
    (0..3).for_each(|rank| step.end(rank, rank as u8));
    assert_eq!((step.messages, step.failures.len()), (0, 0));
    assert!(!step.hosts.iter().any(Exchange::is_needed));
}

#[test]
fn after_a_fence_without_data_a_value_is_fetched_once_for_a_host() {
    let mut step = Step::new(&["0", "1", "2-3"]);
    step.call(1, put("card", "one"));
    (0..4).for_each(|rank| drop(step.call(rank, fence("0-3", false))));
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
        (0..7).for_each(|host| step.on(host, Exchange::link));
        ends_first.then(|| step.end(6, 3));
        step.call(2, fence("0-6", true));
        (!ends_first).then(|| step.end(6, 3));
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
    (0..2).for_each(|rank| drop(step.call(rank, Call::Begin(rank))));
    step.end(1, 0);
    assert_eq!(step.failures, []);
}

#[test]
fn a_broken_tree_matters_only_to_a_rank_that_waits_for_another_host() {
    let mut step = Step::new(&["0-1", "2"]);
    step.on(0, |exchange| exchange.break_tree("gone".into()));
    (0..2).for_each(|rank| drop(step.call(rank, fence("0-1", true))));
    assert_eq!(step.failures, []);
    (0..2).for_each(|rank| drop(step.call(rank, fence("0-2", true))));
    assert_eq!(step.first_failure(), ("gone", 1, Urgency::CutOff));
}

#[test]
fn a_host_takes_only_so_much() {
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

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Some of the ranks run rounds of put, fence and get, and end, while messages and ranks move in any order.
    #[test]
    fn fences_share_every_value_whatever_the_layout_and_the_timing(
        places in prop::collection::vec((0..24_usize, prop::bool::weighted(0.8)), 1..40),
        choices in prop::collection::vec(any::<u16>(), 64),
    ) {
        let on_host = |host| (0..).zip(&places).filter(|(_, place)| place.0 == host).map(|(rank, _)| rank).collect();
        let used = (0..24).map(on_host).filter(|ranks: &IndexSet| !ranks.is_empty());
        let layout: Vec<String> = used.map(|ranks| ranks.to_string()).collect();
        let mut step = Step::new(&layout.iter().map(String::as_str).collect::<Vec<_>>());
        (0..layout.len()).for_each(|host| step.on(host, Exchange::link));
        let members: IndexSet = (0..).zip(&places).filter(|(_, place)| place.1).map(|(rank, _)| rank).collect();
        let script = |rank: u32| (0..2).flat_map(|round| {
            let card = move |rank| format!("{round}/{rank}");
            let together = (fence(&members.to_string(), true), value(""));
            let own = [(put(&card(rank), &card(rank)), Some(Answer::Done)), together];
            own.into_iter().chain(members.iter().map(move |peer| (get(&card(peer), None), value(&card(peer)))))
        }).filter(|_| members.contains(rank)).collect::<VecDeque<_>>();
        let mut running: Vec<_> = (0..step.world.size()).map(|rank| (rank, script(rank), None)).collect();
        let mut choices = choices.iter().cycle().zip(0..100_000).map(|(choice, turn)| usize::from(*choice) + turn / 64);
        while !running.is_empty() {
            let choice = choices.next().expect("the ranks are stuck");
            step.deliver_one(choice / 7);
            let index = choice % running.len();
            let (rank, script, expected) = &mut running[index];
            if expected.is_some() {
                let Some(answer) = step.answer_for(*rank) else { continue };
                prop_assert_eq!(Some(answer), expected.take());
            }
            if let Some((call, answer)) = script.pop_front() {
                *expected = answer;
                step.begin(*rank, call);
            } else {
                let (rank, ..) = running.remove(index);
                step.on(step.world.host_of(rank).unwrap(), |exchange| exchange.task_ended(rank, ExitStatus::default()));
            }
        }
        while step.deliver_one(0) {}
        prop_assert!(step.failures.is_empty() && !step.hosts[0].is_needed());
    }
}
