//! GPUs in made-up sysfs trees. What needs a stand-in for NVML is in the tests through real
//! processes.

use nvml_wrapper::error::NvmlError;
use slalom_os::visible_gpus::VisibleGpus;

use super::*;
use crate::machine::tests::{TWO_SOCKETS, root};

const AMD_GPUS: &str = include_str!("../machine/trees/amd_gpus.txt");
const NVIDIA_ON_BUS: &str = "
/sys/bus/pci/devices/0000:01:00.0/vendor = 0x10de
/sys/bus/pci/devices/0000:01:00.0/class = 0x030200
";

/// One AMD GPU on a bus of its own. `more` are more of its properties.
fn amd_node(node: u32, location: u32, more: &[&str]) -> String {
    let folder = format!("/sys/class/kfd/kfd/topology/nodes/{node}");
    let mut tree = format!("{folder}/gpu_id = 7\n{folder}/name = ip discovery\n");
    let common = [
        format!("location_id {location}"),
        format!("drm_render_minor {}", 128 + node),
    ];
    for property in common
        .iter()
        .map(String::as_str)
        .chain(more.iter().copied())
    {
        tree += &format!("{folder}/properties = {property}\n");
    }
    tree
}

/// AMD GPUs whose UUIDs end in these numbers, each on the bus of its number.
fn amd_cards(ids: &[u32]) -> HostGpus {
    let nodes = (1..)
        .zip(ids)
        .map(|(node, id)| amd_node(node, id << 8, &[&format!("unique_id {id}")]));
    HostGpus {
        cards: amd::find(root(&nodes.collect::<String>()).path()),
        fault: None,
    }
}

/// Each card as its index, the last digit of its UUID, and the driver's number or a `?`.
fn summary(gpus: &HostGpus) -> String {
    let show = |gpu: &Device| {
        let number = gpu
            .number
            .map_or("?".to_owned(), |number| number.to_string());
        let state = if gpu.is_missing { "missing" } else { &number };
        format!(
            "{}:{}:{state}",
            gpu.index,
            &gpu.uuid.as_ref().unwrap()[19..]
        )
    };
    gpus.devices().map(show).collect::<Vec<_>>().join(" ")
}

#[test]
fn amd_gpus_are_found_with_their_types_files_and_cores() {
    let root = root(&[TWO_SOCKETS, AMD_GPUS].concat());
    let gpus = HostGpus {
        cards: amd::find(root.path()),
        fault: None,
    };
    let gpus = gpus.with_cores(root.path(), &Topology::read(root.path()));
    let show = |gpu: &Device| {
        format!(
            "{} {} {} {}",
            gpu.index,
            gpu.kind.as_ref().unwrap(),
            gpu.files[0],
            gpu.cores
        )
    };
    let expected = [
        "0 mi210 /dev/dri/renderD129 2-3",
        "1 navi10 /dev/dri/renderD128 0-1",
        "2 mi210 /dev/dri/renderD130 ",
    ];
    assert_eq!(gpus.devices().map(show).collect::<Vec<_>>(), expected);
}

#[test]
fn an_amd_card_is_named_by_its_product() {
    let pci = "/sys/bus/pci/devices/0000:03:00.0";
    let libdrm = format!(
        "{pci}/revision = 0xc8\n/usr/share/libdrm/amdgpu.ids = 744C,\tC8,\tAMD Radeon RX 7900 XTX\n"
    );
    for (device_id, more, name) in [
        (0x74a1, String::new(), "mi300x"),
        (
            0x740c,
            format!("{pci}/product_name = AMD INSTINCT MI250X (MCM) OAM\n"),
            "mi250x",
        ),
        (
            0xffff,
            format!("{pci}/product_name = AMD Instinct MI999X\n"),
            "mi999x",
        ),
        (0x744c, libdrm, "radeon_rx_7900_xtx"),
        (0x744c, String::new(), "gfx1100"),
    ] {
        let node = amd_node(
            1,
            0x300,
            &[
                &format!("device_id {device_id}"),
                "gfx_target_version 110000",
            ],
        );
        assert_eq!(
            amd::find(root(&(node + &more)).path())[0]
                .device
                .kind
                .as_deref(),
            Some(name)
        );
    }
}

#[test]
fn amd_partitions_that_share_an_id_are_told_apart_and_keep_their_numbers() {
    let find = |partitions: &[u32]| {
        let nodes = partitions
            .iter()
            .map(|partition| amd_node(9 + partition, 0x300 + partition, &["unique_id 5"]));
        HostGpus {
            cards: amd::find(root(&nodes.collect::<String>()).path()),
            fault: None,
        }
    };
    let mut later = find(&[0, 2]);
    later.keep_indexes(&find(&[0, 1, 2]).cards);
    let found: Vec<_> = later
        .devices()
        .map(|gpu| (gpu.index, gpu.number, gpu.uuid.clone()))
        .collect();
    assert_eq!(found, [(0, Some(0), None), (2, Some(1), None)]);
}

#[test]
fn a_card_keeps_its_index_as_others_go_and_come() {
    let mut known = amd_cards(&[2, 3, 4]);
    for (present, expected) in [
        (&[3, 4][..], "0:2:missing 1:3:? 2:4:?"),
        (&[], "0:2:missing 1:3:missing 2:4:missing"),
        (&[2, 3, 4], "0:2:0 1:3:1 2:4:2"),
        (&[1, 2, 3, 4], "0:2:1 1:3:2 2:4:3 3:1:0"),
    ] {
        let mut found = amd_cards(present);
        found.keep_indexes(&known.cards);
        assert_eq!(summary(&found), expected);
        assert_eq!(found.fault.is_some(), expected.contains("missing"));
        known = found;
    }
}

#[test]
fn the_saved_cards_hold_for_one_boot_and_a_damaged_file_is_passed_over() {
    let spool = root("");
    let gpus = amd_cards(&(1..=80).collect::<Vec<_>>());
    gpus.save(spool.path(), "first boot").unwrap();
    assert_eq!(HostGpus::load(spool.path(), "first boot"), gpus.cards);
    assert_eq!(HostGpus::load(spool.path(), "second boot"), []);
    std::fs::write(spool.path().join("gpus"), "damaged").unwrap();
    assert_eq!(HostGpus::load(spool.path(), "first boot"), []);
}

#[test]
fn amds_variables_narrow_each_other_in_turn() {
    let cards = amd_cards(&[0xa, 0xb, 0xc, 0xd]).cards;
    for (variables, shown) in [
        ("", "0-3"),
        ("ROCR_VISIBLE_DEVICES=", ""),
        ("ROCR_VISIBLE_DEVICES=0, GPU-000000000000000C", "0,2"),
        ("ROCR_VISIBLE_DEVICES=1,GPU-0000,2", "1"),
        ("ROCR_VISIBLE_DEVICES=3,1\nHIP_VISIBLE_DEVICES=0", "3"),
        ("CUDA_VISIBLE_DEVICES=1,9,2", "1"),
        ("CUDA_VISIBLE_DEVICES=1\nHIP_VISIBLE_DEVICES=2", "2"),
        ("GPU_DEVICE_ORDINAL=0,3", "0,3"),
    ] {
        assert_eq!(
            visible::select(&VisibleGpus::parse(variables), &cards)
                .0
                .to_string(),
            shown,
            "{variables}"
        );
    }
}

#[test]
fn a_cards_number_or_uuid_shows_all_its_mig_instances() {
    let card = |index, address: &str, uuid: &str, parent: Option<&str>| Card {
        device: Device {
            uuid: Some(uuid.into()),
            ..new_device(index, nvidia::VARIABLE)
        },
        address: address.into(),
        parent_uuid: parent.map(Into::into),
        partition: 0,
    };
    let cards = [
        card(0, "a", "MIG-1", Some("GPU-a")),
        card(1, "a", "MIG-2", Some("GPU-a")),
        card(2, "b", "GPU-b", None),
    ];
    for (list, shown) in [
        ("0", "0-1"),
        ("1", "2"),
        ("GPU-a", "0-1"),
        ("MIG-2,GPU-b", "1-2"),
        ("NoDevFiles", ""),
    ] {
        let variables = VisibleGpus::parse(&format!(
            "CUDA_VISIBLE_DEVICES={list}\nROCR_VISIBLE_DEVICES=\n"
        ));
        assert_eq!(
            visible::select(&variables, &cards).0.to_string(),
            shown,
            "{list}"
        );
    }
}

#[test]
fn the_processors_graphics_do_not_stand_in_for_nvidia_cards_that_fail() {
    let outcome = |error: NvmlError, bus: &str| {
        let found = HostGpus::choose(
            nvidia::explain_failure(&error, root(bus).path()),
            amd_cards(&[1]).cards,
        );
        (found.cards.len(), found.fault.is_some())
    };
    assert_eq!(outcome(NvmlError::LibRmVersionMismatch, ""), (0, true));
    assert_eq!(
        outcome(NvmlError::DriverNotLoaded, NVIDIA_ON_BUS),
        (0, true)
    );
    assert_eq!(outcome(NvmlError::DriverNotLoaded, ""), (1, false));
}

#[test]
fn a_mig_instance_has_a_file_for_each_of_its_two_levels() {
    let minors = "config 1\ngpu0/gi1/access 12\ngpu0/gi1/ci0/access 13\ngpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\n";
    let files = nvidia::instance_files(minors, 1, [1, 0]).unwrap();
    assert_eq!(
        files,
        [
            "/dev/nvidia-caps/nvidia-cap147",
            "/dev/nvidia-caps/nvidia-cap148"
        ]
    );
    assert_eq!(nvidia::instance_files(minors, 1, [1, 1]), None);
}

#[test]
fn the_bus_shows_the_cards_that_have_a_driver_and_answer() {
    let driver = "sys/bus/pci/drivers/amdgpu";
    let config = |bus: u32| format!("{driver}/0000:0{bus}:00.0/config");
    let root = root(&format!(
        "/{driver}/unbind = -\n/{} = a sound header\n/{} = a sound header",
        config(1),
        config(2)
    ));
    let before = BusCards::read(root.path());
    assert!(before.includes_all(&amd_cards(&[1, 2])));
    assert!(!before.includes_all(&amd_cards(&[1, 2, 3])));

    std::fs::write(root.path().join(config(2)), [0xff; 64]).unwrap();
    let after = BusCards::read(root.path());
    assert!(!after.includes_all(&amd_cards(&[1, 2])));
    let mut left = amd_cards(&[1]);
    left.keep_indexes(&amd_cards(&[1, 2]).cards);
    assert!(
        after.includes_all(&left),
        "a card that is known to be missing is not looked for"
    );

    let power = root.path().join(config(2)).with_file_name("power");
    std::fs::create_dir(&power).unwrap();
    std::fs::write(power.join("runtime_status"), "suspended\n").unwrap();
    assert_eq!(
        BusCards::read(root.path()),
        before,
        "a card that sleeps is not read"
    );
}
