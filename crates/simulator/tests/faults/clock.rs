//! What few seeds come upon, since it takes a node that is gone for good.

use fastrand::Rng;
use slalom_controller::Engine;
use slalom_model::Timestamp;
use slalom_store::Store;

use crate::disk::{Around, Disk};

#[test]
fn timers_go_on_after_the_clock_is_set_back() {
    let (folder, mut chance, mut disk) = (
        tempfile::tempdir().unwrap(),
        Rng::with_seed(0),
        Disk::default(),
    );
    let (config, start) = (
        crate::configuration::SlurmConf::choose(&mut chance).original,
        Timestamp::from_seconds(1_000_000),
    );
    let mut engine =
        Engine::new(Store::open_unlocked(folder.path()).unwrap(), config, start).unwrap();
    let mut count_down_nodes_at = |seconds| {
        engine
            .step(
                [],
                &mut Around::new(start.plus_seconds(seconds), &mut disk, &mut chance),
            )
            .unwrap();
        engine
            .scheduler
            .view()
            .nodes()
            .filter(|node| node.service.down)
            .count()
    };
    assert_eq!(
        [0, -3600, -3541, -3540].map(&mut count_down_nodes_at),
        [0, 0, 0, 3]
    );
}
