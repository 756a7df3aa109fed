//! The routes and the process mapping that the servers take from a [`World`].

use slalom_protocol::step::{Host, World};

/// A world with one host for each list of ranks.
pub(crate) fn world_of(ranks: &[&str]) -> World {
    let host = |(ranks, number): (&&str, u32)| Host {
        node: format!("n{number}"),
        ranks: ranks.parse().unwrap(),
    };
    World {
        name: "world".into(),
        hosts: ranks.iter().zip(1..).map(host).collect(),
        applications: Vec::new(),
    }
}

#[test]
fn the_mapping_folds_what_repeats() {
    assert_eq!(
        world_of(&["0-1", "2-3"]).process_mapping(1024).unwrap(),
        "(vector,(0,2,2))"
    );
    assert_eq!(
        world_of(&["0,2,4", "1,3,5"]).process_mapping(1024).unwrap(),
        "(vector,(0,2,1))"
    );
    assert_eq!(
        world_of(&["0-2", "3", "4"]).process_mapping(1024).unwrap(),
        "(vector,(0,1,3),(1,2,1))"
    );
}

#[test]
fn a_long_mapping_is_cut_to_its_period_or_left_out() {
    let ranks_where = |test: fn(&u32) -> bool| {
        let ranks: slalom_model::IndexSet = (0..901).filter(test).collect();
        ranks.to_string()
    };
    let cyclic = world_of(&[
        &ranks_where(|rank| rank % 2 == 0),
        &ranks_where(|rank| rank % 2 == 1),
    ]);
    assert_eq!(cyclic.process_mapping(1024).unwrap(), "(vector,(0,2,1))");

    fn is_irregular(rank: &u32) -> bool {
        rank.count_ones().is_multiple_of(2)
    }
    let irregular = world_of(&[
        &ranks_where(is_irregular),
        &ranks_where(|rank| !is_irregular(rank)),
    ]);
    assert_eq!(irregular.process_mapping(1024), None);
}

#[test]
fn a_route_climbs_only_as_far_as_it_must() {
    let route = |from, to| {
        let hops = std::iter::successors(Some(from), |at| {
            (*at != to).then(|| World::next_hop(*at, to))
        });
        hops.collect::<Vec<_>>()
    };
    assert_eq!(route(5, 9), [5, 1, 0, 2, 9]);
    assert_eq!(route(21, 6), [21, 5, 1, 6]);
}
