//! No value of any key makes loading panic, or gives a configuration that contradicts itself.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use slalom_config::{Status, keys};

use crate::load_with;

/// Up to three pairs, of keys that are honoured in this file or line. Most values are small
/// numbers. The rest are extremes, special words and stray punctuation.
fn pairs(place: &'static str) -> impl Strategy<Value = String> {
    let keys = keys()
        .into_iter()
        .filter(|key| key.place == place && key.status == Status::Honoured);
    let value = prop_oneof![
        6 => "[0-9]{1,2}",
        2 => "65535|4294967295|18446744073709551615|-1|UNLIMITED|YES|ALL|DEFAULT|gpu|gpu:a:3,gpu:1|FORCE:|n\\[1-3\\]",
        1 => r#"[-\[\]():,=\\#" né0-9]{0,5}"#,
    ];
    let pair = (select(keys.map(|key| key.name).collect::<Vec<_>>()), value)
        .prop_map(|(key, value)| format!("{key}={value}"));
    prop::collection::vec(pair, 0..4).prop_map(|pairs| pairs.join(" "))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(2605),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_values_are_refused_or_sound(
        settings in pairs("slurm.conf"),
        node in pairs("a NodeName line"),
        partition in pairs("a PartitionName line"),
        gres in pairs("gres.conf"),
    ) {
        let text = format!("{settings}\nNodeName=n[1-3] Gres=gpu:2 {node}\nPartitionName=p Nodes=ALL {partition}");
        match load_with(&text, &[("gres.conf", &format!("Name=gpu {gres}"))]) {
            Err(error) => prop_assert!(error.hint().starts_with("/etc/test/")),
            Ok(config) => {
                prop_assert!(config.shown().len() > 150);
                let mut members = config.partitions.iter().flat_map(|partition| &partition.nodes);
                prop_assert!(members.all(|name| config.node(name).is_some()));
                for hardware in config.nodes.iter().map(|node| &node.hardware) {
                    let threads = hardware.sockets * hardware.cores_per_socket * hardware.threads_per_core;
                    prop_assert!(threads.is_multiple_of(hardware.cpus));
                    let mut gpus = hardware.gres.iter().filter(|gres| gres.name == "gpu");
                    prop_assert!(gpus.all(|gres| gres.count == u64::from(gres.devices.len())));
                }
            }
        }
    }
}
