//! The keys of slurm.conf about the controller: its hosts, user, files and mail.

use slalom_model::SyntaxError;
use slalom_model::accounting::BUILT_IN_RESOURCES;

use super::monitoring::{parse_pool_switch, parse_thread_count};
use super::row::{Key, field, setter, word};
use super::scheduling::READS_SNAPSHOTS;
use super::value::{self, number};
use crate::{Config, ControllerHost};

type Row = Key<Config>;

/// Positions in [`Config::controllers`].
const PRIMARY: usize = 0;
const BACKUP: usize = 1;

/// Each level's number is its position.
const LOG_LEVELS: [&str; 10] = [
    "quiet", "fatal", "error", "info", "verbose", "debug", "debug2", "debug3", "debug4", "debug5",
];
const HIGHEST_LOG_LEVEL: u8 = LOG_LEVELS.len() as u8 - 1;

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    field!("ClusterName", cluster_name, |text| Ok(text.to_lowercase())),
    Row::honoured("SlurmctldHost", add_controllers).shows_each(show_controllers),
    Row::honoured("ControlMachine", |config, text| set_name(config, PRIMARY, text)),
    Row::honoured("ControlAddr", |config, text| set_address(config, PRIMARY, text)),
    Row::honoured("BackupController", |config, text| set_name(config, BACKUP, text)),
    Row::honoured("BackupAddr", |config, text| set_address(config, BACKUP, text)),
    field!("SlurmctldPort", controller_port, |text| Ok(value::port_range(text)?.0)),
    Row::not_needed("CommunicationParameters", "it tunes Slurm's own protocol").except(COMMUNICATION).null_default(),
    field!("SlurmUser", slurm_user).shows(|config| show_user(&config.slurm_user)),
    field!("StateSaveLocation", state_dir),
    field!("SlurmctldPidFile", controller_files.pid_file),
    field!("SlurmctldLogFile", controller_files.log_file),
    setter!("SlurmctldDebug", controller_files.log_level, log_level)
        .shows(|config| show_log_level(config.controller_files.log_level)),
    field!("MessageTimeout", message_timeout_seconds, |text| number(text, 1, u16::MAX.into())).unit("sec"),
    field!("MailProg", mail_program),
    field!("MailDomain", mail_domain),
    setter!("AccountingStorageTRES", tracked_resources, parse_tracked_resources).shows(show_tracked_resources),
];

const COMMUNICATION: &[Row] = &[
    word!("NoCtldInAddrAny", listen_on_own_address = true),
    word!("NoInAddrAny", agent.listens_on_own_address = true),
];

/// The words of SlurmctldParameters.
#[rustfmt::skip]
pub(super) const PARAMETERS: &[Row] = &[
    word!("allow_user_triggers", policy.hooks.allows_user_triggers = true),
    word!("preempt_send_user_signal", policy.preemption.sends_user_signal = true),
    word!("user_resv_delete", policy.users_may_delete_reservations = true),
    setter!("THREADPOOL", pool.is_enabled, parse_pool_switch),
    setter!("THREADPOOL_PREALLOCATE", pool.preallocate, parse_thread_count),
    setter!("THREADPOOL_PRESERVE", pool.preserve, parse_thread_count),
    Row::not_needed("enable_configless", "the controller always serves its configuration"),
    Row::not_needed("enable_rpc_queue", READS_SNAPSHOTS),
    Row::not_needed("rl_enable", READS_SNAPSHOTS),
];

/// `NAME` or `NAME(ADDRESS)`, or a list of them.
fn add_controllers(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    let is_usable = |part: &str| !part.is_empty() && !part.contains(['(', ')']);
    for item in value::list_items(text) {
        let with_address = item.strip_suffix(')').and_then(|item| item.split_once('('));
        let (name, address) = with_address.unwrap_or((item, item));
        if !is_usable(name) || !is_usable(address) {
            let expected = "a host: write NAME or NAME(ADDRESS)";
            return Err(SyntaxError::not(item, expected));
        }
        config.controllers.push(ControllerHost {
            name: name.to_owned(),
            address: address.to_owned(),
        });
    }
    Ok(())
}

/// Applies ControlMachine or BackupController, unless SlurmctldHost has already named that host.
fn set_name(config: &mut Config, position: usize, text: &str) -> Result<(), SyntaxError> {
    if config.controllers.len() == position {
        add_controllers(config, text)?;
    }
    Ok(())
}

/// Applies ControlAddr or BackupAddr, unless the host already has an address.
fn set_address(config: &mut Config, position: usize, text: &str) -> Result<(), SyntaxError> {
    if let Some(host) = config.controllers.get_mut(position)
        && host.address == host.name
    {
        host.address = text.to_owned();
    }
    Ok(())
}

fn show_controllers(config: &Config) -> Vec<String> {
    let show = |host: &ControllerHost| {
        if host.address == host.name {
            host.name.clone()
        } else {
            format!("{}({})", host.name, host.address)
        }
    };
    config.controllers.iter().map(show).collect()
}

/// `root(0)`, or the name alone if this host does not know it.
pub(super) fn show_user(name: &str) -> Option<String> {
    match nix::unistd::User::from_name(name) {
        Ok(Some(user)) => Some(format!("{name}({})", user.uid)),
        _ => Some(name.to_owned()),
    }
}

/// Parses a level's name or number, from 0 (quiet) to 9 (debug5).
pub fn log_level(text: &str) -> Result<u8, SyntaxError> {
    for (level, name) in (0..).zip(LOG_LEVELS) {
        if name.eq_ignore_ascii_case(text) {
            return Ok(level);
        }
    }
    match text.parse::<u8>() {
        Ok(level) => Ok(level.min(HIGHEST_LOG_LEVEL)),
        Err(_) => Err(value::not_one_of(text, &LOG_LEVELS)),
    }
}

pub(super) fn show_log_level(level: u8) -> Option<String> {
    let name = LOG_LEVELS.get(usize::from(level))?;
    Some(name.to_string())
}

fn parse_tracked_resources(text: &str) -> Result<Vec<String>, SyntaxError> {
    let names = value::list_items(text).filter(|name| !value::is_any_of(name, &BUILT_IN_RESOURCES));
    Ok(names.map(str::to_lowercase).collect())
}

fn show_tracked_resources(config: &Config) -> Option<String> {
    let mut names = BUILT_IN_RESOURCES.to_vec();
    names.extend(config.tracked_resources.iter().map(String::as_str));
    Some(names.join(","))
}
