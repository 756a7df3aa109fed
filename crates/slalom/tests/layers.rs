//! Which crates may depend on which, read from the manifests. Tests' own dependencies do not count.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const PREFIX: &str = "slalom-";

fn crates_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The names under `[dependencies]` in the manifest of `crates/FOLDER`.
fn direct_dependencies(folder: &str) -> Vec<String> {
    let manifest = fs::read_to_string(crates_folder().join(folder).join("Cargo.toml")).unwrap();
    manifest
        .lines()
        .skip_while(|line| *line != "[dependencies]")
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split(['.', ' ']).next())
        .filter(|name| !name.is_empty() && *name != "#")
        .map(str::to_owned)
        .collect()
}

/// Slalom's crates that `folder` reaches by any path, and the other crates that any of those name.
fn all_dependencies(folder: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut unread = vec![folder.to_owned()];
    while let Some(folder) = unread.pop() {
        for name in direct_dependencies(&folder) {
            if found.insert(name.clone())
                && let Some(folder) = name.strip_prefix(PREFIX)
            {
                unread.push(folder.to_owned());
            }
        }
    }
    found
}

fn assert_reaches_none_of(folder: &str, forbidden: &[&str]) {
    let reached = all_dependencies(folder);
    assert!(reached.contains("slalom-model"), "{folder}: {reached:?}");
    for name in forbidden {
        assert!(!reached.contains(*name), "{folder} depends on {name}");
    }
}

#[test]
fn commands_depend_on_no_daemon() {
    let daemons = [
        "slalom-controller",
        "slalom-daemon",
        "slalom-lua",
        "slalom-node",
        "slalom-pmi",
        "slalom-scheduler",
        "slalom-store",
    ];
    assert_reaches_none_of("commands", &daemons);
}

#[test]
fn the_http_servers_are_clients_like_any_other() {
    let daemons = ["slalom-controller", "slalom-node", "slalom-store"];
    assert_reaches_none_of("web", &daemons);
}

#[test]
fn daemons_depend_on_no_command() {
    for folder in ["controller", "node"] {
        assert_reaches_none_of(
            folder,
            &["slalom-client", "slalom-options", "slalom-render"],
        );
    }
}

#[test]
fn a_node_decides_and_stores_nothing() {
    assert_reaches_none_of("node", &["slalom-scheduler", "slalom-store"]);
}

#[test]
fn messages_and_decisions_need_no_runtime_tls_or_http() {
    for folder in ["protocol", "scheduler"] {
        assert_reaches_none_of(folder, &["hyper", "rustls", "tokio"]);
    }
}

#[test]
fn the_model_depends_on_no_other_crate_of_ours() {
    let mut reached = all_dependencies("model");
    reached.retain(|name| name.starts_with(PREFIX));
    assert_eq!(reached, BTreeSet::new());
}
