//! What may happen to both schedulers.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use super::scheduler::{CPUS, MINUTE, NODES, Nodes, Partition, Request, Reservation};

#[derive(Clone, Debug)]
pub enum Event {
    Submit(Request),
    /// An earlier request, by this user. That makes lines of several jobs, and equal request keys.
    SubmitAgain(Index, u32),
    /// One of the running jobs.
    Exit(Index),
    Cancel(Index),
    /// Its times count from the event.
    Reserve(Reservation),
    Wait(i64),
}

/// `rare` one time in five, and else `usual`.
fn sometimes<T: Clone + std::fmt::Debug + 'static>(
    usual: T,
    rare: impl Strategy<Value = T> + 'static,
) -> impl Strategy<Value = T> {
    prop_oneof![4 => Just(usual), 1 => rare]
}

fn some_nodes() -> impl Strategy<Value = Vec<usize>> {
    let all = Vec::from_iter(0..NODES);
    prop_oneof![subsequence(all.clone(), 1), subsequence(all, 1..=NODES)]
}

prop_compose! {
    fn request()(
        uid in 1..=2_u32,
        partition in select(&[Partition::Main, Partition::Main, Partition::Shared, Partition::Low, Partition::Urgent][..]),
        nodes in prop_oneof![3 => some_nodes().prop_map(Nodes::Named), 1 => (1..=3_usize).prop_map(Nodes::Any)],
        cpus in select(&[2, 3, 5, CPUS][..]),
        memory in sometimes(100, Just(9000)),
        licenses in sometimes(0, 1..=2_u32),
        minutes in 1..12_i64,
        least_minutes in sometimes(None, (1..4_i64).prop_map(Some)),
        nice in sometimes(0, 1..3_u32),
        switch_wait_minutes in sometimes(0, 1..4_i64),
        reservation in sometimes(None, (0..2_usize).prop_map(Some)),
    ) -> Request {
        let takes_whole_nodes = matches!(partition, Partition::Shared | Partition::Urgent);
        Request {
            uid,
            partition,
            nodes: match nodes {
                Nodes::Any(count) if takes_whole_nodes => Nodes::Named((0..count).collect()),
                nodes => nodes,
            },
            cpus: if takes_whole_nodes { CPUS } else { cpus },
            memory,
            licenses,
            minutes,
            least_minutes: least_minutes.filter(|least| *least < minutes),
            nice,
            switch_wait_minutes,
            reservation,
        }
    }
}

prop_compose! {
    fn reservation()(
        nodes in some_nodes(),
        start in select(&[0, 0, 2, 5][..]),
        minutes in 2..12_i64,
        is_magnetic: bool,
    ) -> Reservation {
        Reservation {
            nodes,
            start: start * MINUTE,
            end: (start + minutes) * MINUTE,
            is_magnetic,
        }
    }
}

pub fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        12 => request().prop_map(Event::Submit),
        4 => (any::<Index>(), 1..=2_u32).prop_map(|(job, uid)| Event::SubmitAgain(job, uid)),
        3 => any::<Index>().prop_map(Event::Exit),
        1 => any::<Index>().prop_map(Event::Cancel),
        2 => reservation().prop_map(Event::Reserve),
        4 => (1..4_i64).prop_map(Event::Wait),
    ]
}
