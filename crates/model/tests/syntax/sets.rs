//! The compact sets agree with a plain one.

use std::collections::BTreeSet;

use proptest::prelude::*;
use slalom_model::syntax::{IndexSet, TaskSet};

fn strided() -> impl Strategy<Value = (TaskSet, BTreeSet<u32>)> {
    prop::collection::vec((0..60u32, 0..80u32, 1..7usize), 1..3).prop_map(|runs| {
        let typed: Vec<_> = runs
            .iter()
            .map(|(first, span, step)| format!("{first}-{}:{step}", first + span))
            .collect();
        let plain = runs
            .iter()
            .flat_map(|&(first, span, step)| (first..=first + span).step_by(step))
            .collect();
        (typed.join(",").parse().unwrap(), plain)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

    #[test]
    fn task_sets_are_sets((left, plain) in strided(), (right, other) in strided(), index in 0..140u32) {
        let results = [(left.intersection(&right), &plain & &other), (left.difference(&right), &plain - &other)];
        for (set, expected) in results {
            prop_assert!(set.iter().eq(expected.iter().copied()), "{set:?} is not {expected:?}");
            prop_assert_eq!(set.len() as usize, expected.len());
            let stored: TaskSet = minicbor::decode(&minicbor::to_vec(&set).unwrap()).unwrap();
            prop_assert_eq!(stored, expected.into_iter().collect());
        }
        prop_assert_eq!(left == right, plain == other);
        prop_assert_eq!(left.contains(index), plain.contains(&index));
        prop_assert_eq!(left.last(), plain.last().copied());
        prop_assert!(left.iter().eq(plain));
    }

    #[test]
    fn index_sets_are_sets((_, plain) in strided(), (_, other) in strided(), count in 0..140u32) {
        let set = |plain: &BTreeSet<u32>| plain.iter().copied().collect::<IndexSet>();
        let (left, right) = (set(&plain), set(&other));
        prop_assert!(left.iter().eq(plain.iter().copied()));
        prop_assert_eq!(left.len() as usize, plain.len());
        prop_assert_eq!(left.contains(count), plain.contains(&count));
        prop_assert_eq!(left.union(&right), set(&(&plain | &other)));
        prop_assert_eq!(left.difference(&right), set(&(&plain - &other)));
        prop_assert_eq!(left.intersection(&right), set(&(&plain & &other)));
        prop_assert_eq!(left.first_n(count), plain.iter().copied().take(count as usize).collect());
        prop_assert_eq!(left.to_string().parse(), Ok(left));
    }
}

#[test]
fn a_huge_array_stays_a_few_bytes() {
    let tasks: TaskSet = "1-1000000:2".parse().unwrap();
    let tasks = tasks
        .difference(&"1-1000000:4".parse().unwrap())
        .difference(&TaskSet::single(7));
    assert_eq!(tasks.len(), 249_999);
    assert!(minicbor::to_vec(&tasks).unwrap().len() < 40);
}

#[test]
fn sets_that_arrive_malformed_are_refused() {
    for runs in [
        vec![[1, 5, 0]],
        vec![[5, 1, 1]],
        vec![[1, 4, 2]],
        vec![[1, 5, 1], [3, 9, 1]],
    ] {
        assert!(minicbor::decode::<TaskSet>(&minicbor::to_vec(runs).unwrap()).is_err());
    }
    for edges in [vec![1], vec![5, 1]] {
        assert!(minicbor::decode::<IndexSet>(&minicbor::to_vec(edges).unwrap()).is_err());
    }
}

#[test]
fn a_host_list_stays_folded_and_keeps_its_order_and_repeats() {
    use slalom_model::HostList;
    let large: HostList = "n[1-100000]".parse().unwrap();
    assert_eq!(large.len(), 100_000);
    let encoded = minicbor::to_vec(&large).unwrap();
    assert!(encoded.len() < 20);
    assert_eq!(minicbor::decode::<HostList>(&encoded).unwrap(), large);

    let mixed: HostList = "b,r[1-2]n[09-10]-ib,n2,n1,n1".parse().unwrap();
    let names = [
        "b", "r1n09-ib", "r1n10-ib", "r2n09-ib", "r2n10-ib", "n2", "n1", "n1",
    ];
    assert_eq!(Vec::from_iter(mixed.iter()), names);
    // Release 0.1.0 wrote each name by itself.
    let spelt_out = minicbor::to_vec(names).unwrap();
    assert_eq!(minicbor::decode::<HostList>(&spelt_out).unwrap(), mixed);
    assert!(minicbor::decode::<HostList>(&minicbor::to_vec(["n[1-"]).unwrap()).is_err());
}
