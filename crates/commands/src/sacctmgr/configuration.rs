//! `sacctmgr show configuration` and `sacctmgr reconfigure`: the settings that bear on accounting.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::words::Word;
use slalom_os::clock;
use slalom_protocol::calls;
use slalom_render::time::Clock;

use super::Session;

/// The keys of slurm.conf that are shown first, in Slurm's order.
const OF_CLUSTER: &[&str] = &[
    "AccountingStorageBackupHost",
    "AccountingStorageHost",
    "AccountingStorageParameters",
    "AccountingStoragePort",
    "AccountingStorageType",
    "AuthType",
    "MessageTimeout",
    "PluginDir",
    "PrivateData",
    "SlurmUser",
    "SLURM_CONF",
    "SLURM_VERSION",
    "TCPTimeout",
    "TrackWCKey",
];

/// Those of them that slurmdbd.conf has too.
const OF_BOTH: &[&str] = &["SlurmUser", "TrackWCKey"];

pub(super) fn show(session: &Session) -> Result<u8, Failure> {
    let of_cluster = session.client.call(calls::settings())?;
    let of_accounting = session.client.call(calls::accounting_settings())?;
    let pairs_of = |keys: &'static [&str]| {
        let pair = |key: &&str| of_cluster.iter().find(|(name, _)| name == key);
        keys.iter().filter_map(pair)
    };
    let now = Clock::read().show(clock::now());
    output::line(format_args!("Configuration data as of {now}"));
    for (key, value) in pairs_of(OF_CLUSTER) {
        // Slurm spells these two in another way here than scontrol does.
        match key.as_str() {
            "SlurmUser" => print_pair("SlurmUserId", value),
            "TrackWCKey" => print_pair(key, if value == "yes" { "Yes" } else { "No" }),
            _ => print_pair(key, value),
        }
    }
    output::line("");
    output::line("SlurmDBD configuration:");
    for (key, value) in of_accounting.iter().chain(pairs_of(OF_BOTH)) {
        print_pair(key, value);
    }
    Ok(0)
}

fn print_pair(key: &str, value: &str) {
    output::line(format_args!("{key:22} = {}", output::printable(value)));
}

pub(super) fn reconfigure(words: &[Word]) -> Result<u8, Failure> {
    if !words.is_empty() {
        return Err(Failure::bare("too many arguments for reconfigure keyword"));
    }
    connect::client()?
        .call(calls::reconfigure_accounting())
        .map_err(|refusal| Failure::refused_bare(" Problem reconfiguring", &refusal))?;
    Ok(0)
}
