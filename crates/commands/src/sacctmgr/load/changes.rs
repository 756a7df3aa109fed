//! Says what a load changes, from the directory before it and after it.
//!
//! Two versions of a thing are compared by their lines in a dump, so every key of a dump is covered.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::{Association, Directory};

use crate::sacctmgr::dump::{Line, association_line, qos_line};

/// How a setting that is not set is shown. It is also what lifts one.
const NOT_SET: &str = "-1";

/// A line for each setting that changes, then lines such as ` Adding 3 account(s)`.
pub(super) fn summary(old: &Directory, new: &Directory, cluster: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, new_qos) in &new.qos {
        if let Some(old_qos) = old.qos.get(name) {
            lines.extend(changed_settings(&qos_line(old_qos), &qos_line(new_qos)));
        }
    }
    let line_in = |directory: &Directory, association: &Association| {
        let mut line = association_line(directory, association, cluster);
        if let Some(parent) = &association.parent {
            line.settings.push(("Parent", parent.clone()));
        }
        line
    };
    for (_, new_association) in new.tree() {
        if let Some(old_association) = old.association(&new_association.key) {
            let before = line_in(old, old_association);
            let after = line_in(new, new_association);
            lines.extend(changed_settings(&before, &after));
        }
    }
    // A user's own settings are in the line of each of their associations.
    let mut seen = BTreeSet::new();
    lines.retain(|line| seen.insert(line.clone()));

    lines.extend(count_missing("Adding", new, old));
    lines.extend(count_missing("Deleting", old, new));
    lines
}

fn changed_settings(old: &Line, new: &Line) -> Vec<String> {
    let mut values: BTreeMap<&str, (&str, &str)> = BTreeMap::new();
    for (key, value) in &old.settings {
        values.insert(key, (value.trim_matches('\''), NOT_SET));
    }
    for (key, value) in &new.settings {
        values.entry(key).or_insert((NOT_SET, NOT_SET)).1 = value.trim_matches('\'');
    }
    let Line { kind, name, .. } = new;
    let mut lines = Vec::new();
    for (key, (before, after)) in values {
        if before != after {
            lines.push(format!(
                " Changed {key:<21} for {kind:<7} {name:<10} {before:>8} -> {after}"
            ));
        }
    }
    lines
}

/// A line for each kind of thing that is in `present` and not in `other`.
fn count_missing(verb: &str, present: &Directory, other: &Directory) -> Vec<String> {
    let qos = present.qos.keys();
    let accounts = present.accounts.keys();
    let of_users = present.associations.keys().filter(|key| key.is_user());
    let counts = [
        (
            "QOS",
            qos.filter(|name| !other.qos.contains_key(*name)).count(),
        ),
        (
            "account(s)",
            accounts
                .filter(|name| !other.accounts.contains_key(*name))
                .count(),
        ),
        (
            "user association(s)",
            of_users
                .filter(|key| other.association(key).is_none())
                .count(),
        ),
    ];
    let mut lines = Vec::new();
    for (kind, count) in counts {
        if count > 0 {
            lines.push(format!(" {verb} {count} {kind}"));
        }
    }
    lines
}
