//! The keys about accounting: what is enforced, what is stored, and what is private.

use super::row::{Key, field, word};
use super::table::Table;
use super::unsupported::COMPLETION_LOG;
use super::value::NULL;
use crate::{CompletionLogKind, Config, Enforcement};

type Row = Key<Config>;

pub(super) const KEYS: &[Row] = &[
    Row::choice("AccountingStorageEnforce", ENFORCEMENTS).shows(show_enforcement),
    Row::choice("AccountingStoreFlags", STORE_FLAGS).shows_flags_or(NULL),
    Row::choice("PrivateData", PRIVATE_DATA).shows_flags_or("none"),
    Row::unsupported("JobCompType", COMPLETION_LOG)
        .except(COMPLETION_LOGS)
        .null_default(),
    field!("JobCompLoc", completion_log.location),
    field!("TrackWCKey", policy.track_wckey).shows(show_tracking),
    Row::choice("LicenseParameters", LICENSE_PARAMETERS).null_default(),
];

/// The one key that is read from slurmdbd.conf. There it covers only what slurmdbd would serve.
pub(crate) const SLURMDBD: Table<Config> = Table {
    location: "slurmdbd.conf",
    has_default_lines: false,
    sections: &[&[Row::choice("PrivateData", SLURMDBD_PRIVATE_DATA)]],
};

const EVERYTHING: Enforcement = Enforcement {
    associations: true,
    limits: true,
    qos: true,
    safe: true,
    wckeys: true,
};
const ALL_IS_RECORDED: &str = "every job and step is recorded";
const ALWAYS_KEPT: &str = "history always keeps it";

#[rustfmt::skip]
const ENFORCEMENTS: &[Row] = &[
    word!("none", policy.enforce = Enforcement::default()),
    word!("0", policy.enforce = Enforcement::default()),
    word!("associations", policy.enforce.associations = true),
    word!("1", policy.enforce.associations = true),
    word!("limits", policy.enforce.associations = true, policy.enforce.limits = true),
    word!("2", policy.enforce.associations = true, policy.enforce.limits = true),
    word!("qos", policy.enforce.associations = true, policy.enforce.qos = true),
    word!("safe", policy.enforce.associations = true, policy.enforce.limits = true, policy.enforce.safe = true),
    word!("all", policy.enforce = EVERYTHING),
    word!("wckeys", policy.enforce.associations = true, policy.enforce.wckeys = true),
    word!("wckey", policy.enforce.associations = true, policy.enforce.wckeys = true),
    Row::unsupported("nojobs", ALL_IS_RECORDED),
    Row::unsupported("nosteps", ALL_IS_RECORDED),
];

#[rustfmt::skip]
const LICENSE_PARAMETERS: &[Row] = &[
    word!("RemoteFuzzyMatch", policy.finds_remote_licenses_by_name = true),
];

#[rustfmt::skip]
const STORE_FLAGS: &[Row] = &[
    word!("job_env", store.keeps_environments = true),
    Row::not_needed("job_comment", ALWAYS_KEPT),
    Row::not_needed("job_extra", ALWAYS_KEPT),
    Row::not_needed("job_script", ALWAYS_KEPT),
    Row::unsupported("no_stdio", "history keeps the names of each job's output files"),
];

#[rustfmt::skip]
const COMPLETION_LOGS: &[Row] = &[
    word!("jobcomp/none", completion_log.kind = None),
    word!("jobcomp/filetxt", completion_log.kind = Some(CompletionLogKind::File)),
    word!("jobcomp/script", completion_log.kind = Some(CompletionLogKind::Script)),
];

const PRIVATE_DATA: &[Row] = &[
    Row::not_needed("none", "nothing is private unless it is named"),
    word!("accounts", policy.private.accounts = true),
    word!("account", policy.private.accounts = true),
    Row::honoured("all", |config, _| {
        config.policy.private.hide_all();
        Ok(())
    }),
    word!("jobs", policy.private.jobs = true),
    word!("job", policy.private.jobs = true),
    word!("usage", policy.private.usage = true),
    word!("users", policy.private.users = true),
    word!("user", policy.private.users = true),
    Row::not_needed("cloud", "every node is listed"),
    word!("events", policy.private.events = true),
    word!("event", policy.private.events = true),
    word!("nodes", policy.private.nodes = true),
    word!("node", policy.private.nodes = true),
    word!("partitions", policy.private.partitions = true),
    word!("partition", policy.private.partitions = true),
    word!("reservations", policy.private.reservations = true),
    word!("reservation", policy.private.reservations = true),
];

const SLURMDBD_PRIVATE_DATA: &[Row] = &[
    Row::not_needed("none", "nothing is private unless it is named"),
    word!("accounts", policy.private.accounts = true),
    word!("account", policy.private.accounts = true),
    Row::honoured("all", |config, _| {
        config.policy.private.hide_accounting();
        Ok(())
    }),
    word!("jobs", policy.private.history = true),
    word!("job", policy.private.history = true),
    word!("usage", policy.private.reports = true),
    word!("users", policy.private.users = true),
    word!("user", policy.private.users = true),
    word!("events", policy.private.events = true),
    word!("event", policy.private.events = true),
    word!("reservations", policy.private.reservation_history = true),
    word!("reservation", policy.private.reservation_history = true),
    Row::not_needed("cloud", "every node is listed"),
    Row::not_needed("nodes", "it has an effect only in slurm.conf"),
    Row::not_needed("partitions", "it has an effect only in slurm.conf"),
];

fn show_tracking(config: &Config) -> Option<String> {
    let answer = if config.policy.tracks_wckeys() {
        "yes"
    } else {
        "no"
    };
    Some(answer.to_owned())
}

fn show_enforcement(config: &Config) -> Option<String> {
    let enforce = config.policy.enforce;
    let mut words = Vec::new();
    for (is_set, word) in [
        (enforce.associations, "associations"),
        (enforce.limits, "limits"),
        (enforce.qos, "qos"),
        (enforce.safe, "safe"),
        (enforce.wckeys, "wckeys"),
    ] {
        if is_set {
            words.push(word);
        }
    }
    if words.is_empty() {
        words.push("none");
    }
    Some(words.join(","))
}
