//! A case that few seeds come upon, since it takes a node that is gone for good.

use fastrand::Rng;
use slalom_controller::engine::Engine;
use slalom_model::Timestamp;
use slalom_store::Store;

use crate::configuration::SlurmConf;
use crate::disk::{Disk, SimulatedSurroundings};

#[test]
fn timers_go_on_after_the_clock_is_set_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = Rng::with_seed(0);
    let mut disk = Disk::default();
    let config = SlurmConf::choose(&mut random).original;
    let start = Timestamp::from_seconds(1_000_000);
    let store = Store::open_unlocked(folder.path()).unwrap();
    let mut engine = Engine::new(store, config, start).unwrap();
    let count_down_nodes_at = |seconds| {
        let clock = start.plus_seconds(seconds);
        let mut around = SimulatedSurroundings::new(clock, &mut disk, &mut random);
        engine.run_batch([], &mut around).unwrap();
        let nodes = engine.scheduler().view().nodes();
        nodes.filter(|node| node.service.down).count()
    };
    // No agent ever connects, and SlurmdTimeout is 60 seconds.
    assert_eq!(
        [0, -3600, -3541, -3540].map(count_down_nodes_at),
        [0, 0, 0, 3]
    );
}
