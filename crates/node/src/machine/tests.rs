//! Hosts that are read from made-up sysfs trees, each kept as lines of `PATH = TEXT`.

use std::fs::{self, File};
use std::io::Write;

use tempfile::TempDir;

use super::*;

pub const TWO_SOCKETS: &str = include_str!("trees/two_sockets.txt");

/// Writes a tree's files into a temporary folder, which stands for `/`.
pub fn root(tree: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, line) in tree
        .lines()
        .filter_map(|line| line.strip_prefix('/')?.split_once(" = "))
    {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        writeln!(
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap(),
            "{line}"
        )
        .unwrap();
    }
    root
}

/// The host with two sockets, with one line of its tree replaced.
fn topology(old: &str, new: &str) -> Topology {
    assert!(TWO_SOCKETS.contains(old));
    Topology::read(root(&TWO_SOCKETS.replace(old, new)).path())
}

fn shape([cpus, sockets, cores_per_socket, threads_per_core]: [u32; 4]) -> Hardware {
    Hardware {
        cpus,
        boards: 1,
        sockets,
        cores_per_socket,
        threads_per_core,
        ..Hardware::default()
    }
}

#[test]
fn the_shape_is_that_of_the_cpus_that_are_online_and_allowed() {
    assert_eq!(topology("", "").shape(), shape([8, 2, 2, 2]));
    assert_eq!(
        topology("cpu/online = 0-7", "cpu/online = 0-3").shape(),
        shape([4, 2, 2, 1])
    );
    assert_eq!(
        topology("Cpus_allowed_list:\t0-7", "Cpus_allowed_list:\t1,5").shape(),
        shape([2, 1, 1, 2])
    );
    assert_eq!(
        topology("cpu/online = 0-7", "cpu/online = 0-6").shape(),
        shape([7, 1, 7, 1])
    );
    assert_eq!(Topology::read(root("").path()).shape(), shape([1, 1, 1, 1]));
}

#[test]
fn a_nodes_cpus_stand_for_the_hosts_socket_by_socket() {
    let kernel = |topology: &Topology, counts, cpus: &str| {
        let share = NodeShare {
            cpus: cpus.parse().unwrap(),
            ..NodeShare::default()
        };
        let machine = Machine::new(topology, shape(counts));
        format!(
            "{} on {}",
            machine.kernel_cpus(&share),
            machine.memory_near(&machine.threads_of(&share.cpus))
        )
    };
    let host = topology("", "");
    assert_eq!(kernel(&host, [8, 2, 2, 2], "0-2"), "0,2,4 on 0");
    assert_eq!(kernel(&host, [8, 2, 2, 2], "3-4"), "1,6 on 0-1");
    assert_eq!(
        kernel(&host, [4, 2, 2, 2], "2"),
        "1,5 on 1",
        "a CPU for each core"
    );
    assert_eq!(
        kernel(&host, [2, 2, 1, 1], "1"),
        "1 on 1",
        "fewer cores than there are"
    );
    assert_eq!(
        kernel(&host, [4, 4, 1, 1], "0-3"),
        "0-3 on 0-1",
        "only CPUs= was given"
    );
    assert_eq!(
        kernel(&host, [64, 1, 64, 1], "8-9,63"),
        "0,4,7 on 0-1",
        "more than there are"
    );
    let host = topology("has_memory = 0-1", "has_memory = 0");
    assert_eq!(kernel(&host, [8, 2, 2, 2], "4"), "1 on 0");
}
