//! The keys of slurm.conf that set something and have no file for their topic.

use slalom_model::MemoryRequest::{self, PerCpu, PerNode};
use slalom_model::accounting::BUILT_IN_RESOURCES;
use slalom_model::{SyntaxError, TaskSet, TimeLimit};

use super::parameters;
use crate::keys::table::{Key, field, setter, word};
use crate::keys::value::{self, Form, Value, number, set_memory};
use crate::settings::defaults::RESOURCE_LIMITS;
use crate::{Config, ControllerHost, EnforceLimits};

type Row = Key<Config>;

/// Slurm keeps the top bits of a job id for federations.
const MAX_JOB_ID: u32 = 67_108_863;
const LOG_LEVELS: [&str; 10] = [
    "quiet", "fatal", "error", "info", "verbose", "debug", "debug2", "debug3", "debug4", "debug5",
];

pub(super) const CONTROLLER: &[Row] = &[
    field!("ClusterName", cluster_name, |text| Ok(text.to_lowercase())),
    Row::honoured("SlurmctldHost", add_controller).shows_each(show_controllers),
    Row::honoured("ControlMachine", |config, text| {
        name_controller(config, 0, text)
    }),
    Row::honoured("ControlAddr", |config, text| {
        address_controller(config, 0, text)
    }),
    Row::honoured("BackupController", |config, text| {
        name_controller(config, 1, text)
    }),
    Row::honoured("BackupAddr", |config, text| {
        address_controller(config, 1, text)
    }),
    field!("SlurmctldPort", controller_port, |text| Ok(
        value::port_range(text)?.0
    )),
    Row::not_needed("CommunicationParameters", "it tunes Slurm's own protocol")
        .except(parameters::COMMUNICATION)
        .null(),
    field!("SlurmUser", slurm_user).shows(|config| Some(show_user(&config.slurm_user))),
    field!("StateSaveLocation", state_dir),
    field!("SlurmctldPidFile", controller_files.pid_file),
    field!("SlurmctldLogFile", controller_files.log_file),
    setter!("SlurmctldDebug", controller_files.log_level, log_level)
        .shows(|config| show_log_level(config.controller_files.log_level)),
    field!("MessageTimeout", message_timeout_seconds, |text| number(
        text,
        1,
        u16::MAX.into()
    ))
    .unit("sec"),
    field!("MailProg", mail_program),
    field!("MailDomain", mail_domain),
    setter!(
        "AccountingStorageTRES",
        tracked_resources,
        tracked_resources
    )
    .shows(show_tracked_resources),
];

pub(super) const POLICY: &[Row] = &[
    field!("FirstJobId", policy.first_job_id, |text| number(
        text, 1, MAX_JOB_ID
    )),
    field!("MaxArraySize", policy.max_array_size, |text| Ok(u32::read(
        text
    )?
    .min(TaskSet::MAX_INDEX + 1))),
    field!("MaxJobCount", policy.max_job_count, |text| number(
        text,
        1,
        u32::MAX
    )),
    field!("MaxStepCount", policy.max_step_count, |text| number(
        text,
        1,
        u32::MAX
    )),
    field!("MinJobAge", policy.min_job_age_seconds).unit("sec"),
    field!("SlurmdTimeout", policy.node_timeout_seconds).unit("sec"),
    setter!("ReturnToService", policy.return_to_service, |text| number(
        text, 0, 2
    ))
    .shows(|config| Some(config.policy.return_to_service.to_string())),
    field!("JobRequeue", policy.requeue),
    field!("DisableRootJobs", disable_root_jobs).shows(|config| {
        Some(
            if config.disable_root_jobs {
                "yes"
            } else {
                "no"
            }
            .to_owned(),
        )
    }),
    field!("RequeueExit", policy.requeue_exit_codes),
    field!("RequeueExitHold", policy.requeue_hold_exit_codes),
    setter!(
        "OverTimeLimit",
        policy.over_time_limit,
        value::grace_minutes
    )
    .shows(show_over_time_limit),
    Row::choice("EnforcePartLimits", ENFORCEMENT).shows(|config| {
        Some(format!("{:?}", config.policy.enforce_partition_limits).to_uppercase())
    }),
    Row::choice("SchedulerType", parameters::SCHEDULERS).shows(|config| {
        Some(
            if config.policy.strategy == crate::Strategy::Fcfs {
                "sched/builtin"
            } else {
                "sched/backfill"
            }
            .to_owned(),
        )
    }),
    Row::unsupported("SchedulerParameters", "the scheduler has no such option")
        .except(parameters::SCHEDULER)
        .null(),
    Row::unsupported("DependencyParameters", "dependencies have no such option")
        .except(parameters::DEPENDENCY)
        .null(),
    Row::unsupported("SlurmdParameters", "agents have no such option")
        .except(parameters::AGENT)
        .null(),
    Row::choice("SelectType", parameters::SELECTORS).shows(parameters::show_selector),
    Row::choice("SelectTypeParameters", parameters::SELECTION).shows(parameters::show_selection),
    Row::honoured("DefMemPerCPU", |config, text| {
        set_memory(&mut config.policy.default_memory, PerCpu, text)
    })
    .shows(|config| show_per_cpu(config.policy.default_memory)),
    Row::honoured("DefMemPerNode", |config, text| {
        set_memory(&mut config.policy.default_memory, PerNode, text)
    })
    .shows(|config| show_per_node(config.policy.default_memory)),
    Row::honoured("MaxMemPerCPU", |config, text| {
        set_memory(&mut config.policy.max_memory, PerCpu, text)
    })
    .shows(|config| show_per_cpu(config.policy.max_memory)),
    Row::honoured("MaxMemPerNode", |config, text| {
        set_memory(&mut config.policy.max_memory, PerNode, text)
    })
    .shows(|config| show_per_node(config.policy.max_memory)),
    setter!(
        "DefCpuPerGPU",
        policy.default_cpus_per_gpu,
        value::optional_count
    ),
    setter!(
        "DefMemPerGPU",
        policy.default_memory_per_gpu,
        value::optional_size
    ),
    field!("GresTypes", policy.gres_types),
    field!("Licenses", policy.licenses),
];

pub(super) const AGENT: &[Row] = &[
    field!("SlurmdUser", agent.user).shows(|config| Some(show_user(&config.agent.user))),
    field!("SlurmdPort", agent.port),
    field!("SlurmdSpoolDir", agent.spool_dir),
    field!("TmpFS", agent.tmp_dir),
    field!("SlurmdPidFile", agent.files.pid_file),
    field!("SlurmdLogFile", agent.files.log_file),
    setter!("SlurmdDebug", agent.files.log_level, log_level)
        .shows(|config| show_log_level(config.agent.files.log_level)),
    field!("KillWait", agent.kill_wait_seconds).unit("sec"),
    field!("UnkillableStepTimeout", agent.unkillable_timeout_seconds).unit("sec"),
    field!("UnkillableStepProgram", agent.unkillable_program),
    field!("JobFileAppend", agent.append_output),
    setter!("PropagateResourceLimits", agent.propagated_limits, |text| {
        resource_limits(text, true)
    })
    .default("ALL"),
    setter!(
        "PropagateResourceLimitsExcept",
        agent.propagated_limits,
        |text| resource_limits(text, false)
    )
    .null(),
    field!("GetEnvTimeout", agent.login_timeout_seconds).unit("sec"),
    Row::honoured("JobAcctGatherFrequency", set_usage_interval).default("30"),
    field!("RebootProgram", agent.reboot_program),
    setter!("SrunPortRange", agent.srun_ports, |text| Ok(Some(
        value::port_range(text)?
    )
    .filter(|ports| ports.0 > 0)))
    .shows(|config| {
        Some(
            config
                .agent
                .srun_ports
                .map_or("0-0".into(), |(first, last)| format!("{first}-{last}")),
        )
    }),
];

const ENFORCEMENT: &[Row] = &[
    word!("ALL", policy.enforce_partition_limits = EnforceLimits::All),
    word!("ANY", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("YES", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("TRUE", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("1", policy.enforce_partition_limits = EnforceLimits::Any),
    word!("NO", policy.enforce_partition_limits = EnforceLimits::No),
    word!("FALSE", policy.enforce_partition_limits = EnforceLimits::No),
    word!("0", policy.enforce_partition_limits = EnforceLimits::No),
];

/// `NAME` or `NAME(ADDRESS)`, or a list of them.
fn add_controller(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    for item in value::items(text) {
        let (name, address) = item
            .strip_suffix(')')
            .and_then(|item| item.split_once('('))
            .unwrap_or((item, item));
        if [name, address]
            .iter()
            .any(|part| part.is_empty() || part.contains(['(', ')']))
        {
            return Err(SyntaxError::not(
                item,
                "a host: write NAME or NAME(ADDRESS)",
            ));
        }
        config.controllers.push(ControllerHost {
            name: name.to_owned(),
            address: address.to_owned(),
        });
    }
    Ok(())
}

/// The old keys give way to SlurmctldHost, which is applied before them.
fn name_controller(config: &mut Config, rank: usize, text: &str) -> Result<(), SyntaxError> {
    if config.controllers.len() == rank {
        add_controller(config, text)
    } else {
        Ok(())
    }
}

fn address_controller(config: &mut Config, rank: usize, text: &str) -> Result<(), SyntaxError> {
    if let Some(host) = config
        .controllers
        .get_mut(rank)
        .filter(|host| host.address == host.name)
    {
        host.address = text.to_owned();
    }
    Ok(())
}

fn show_controllers(config: &Config) -> Vec<String> {
    let show = |ControllerHost { name, address }: &ControllerHost| match name == address {
        true => name.clone(),
        false => format!("{name}({address})"),
    };
    config.controllers.iter().map(show).collect()
}

fn show_user(name: &str) -> String {
    match nix::unistd::User::from_name(name) {
        Ok(Some(user)) => format!("{name}({})", user.uid),
        _ => name.to_owned(),
    }
}

/// From 0 (quiet) to 9 (debug5).
pub fn log_level(text: &str) -> Result<u8, SyntaxError> {
    let named = (0..)
        .zip(LOG_LEVELS)
        .find(|(_, name)| name.eq_ignore_ascii_case(text))
        .map(|(level, _)| level);
    named
        .or_else(|| text.parse().ok().map(|level: u8| level.min(9)))
        .ok_or_else(|| SyntaxError::not(text, format_args!("one of {}", LOG_LEVELS.join(", "))))
}

fn show_log_level(level: u8) -> Option<String> {
    LOG_LEVELS
        .get(usize::from(level))
        .map(|name| (*name).to_owned())
}

fn tracked_resources(text: &str) -> Result<Vec<String>, SyntaxError> {
    Ok(value::items(text)
        .filter(|name| !value::is_any_of(name, &BUILT_IN_RESOURCES))
        .map(str::to_lowercase)
        .collect())
}

fn show_tracked_resources(config: &Config) -> Option<String> {
    let names = BUILT_IN_RESOURCES
        .into_iter()
        .chain(config.tracked_resources.iter().map(String::as_str));
    Some(names.collect::<Vec<_>>().join(","))
}

fn show_over_time_limit(config: &Config) -> Option<String> {
    Some(match config.policy.over_time_limit {
        TimeLimit::Minutes(minutes) => format!("{minutes} min"),
        unlimited => unlimited.to_string(),
    })
}

fn show_per_cpu(memory: Option<MemoryRequest>) -> Option<String> {
    if let Some(PerCpu(size)) = memory {
        Some(size.0.to_string())
    } else {
        None
    }
}

fn show_per_node(memory: Option<MemoryRequest>) -> Option<String> {
    match memory {
        Some(PerNode(size)) => Some(size.0.to_string()),
        Some(_) => None,
        None => Some("UNLIMITED".to_owned()),
    }
}

/// The limits that a list names, or if `is_wanted` is false all the others.
fn resource_limits(text: &str, is_wanted: bool) -> Result<Vec<String>, SyntaxError> {
    let upper = text.to_ascii_uppercase().replace("RLIMIT_", "");
    let named: Vec<&str> = match upper.as_str() {
        "ALL" => RESOURCE_LIMITS.to_vec(),
        "NONE" => Vec::new(),
        list => Form::Words(RESOURCE_LIMITS)
            .check(list)
            .map(|()| value::items(list).collect())?,
    };
    Ok(RESOURCE_LIMITS
        .iter()
        .filter(|name| named.contains(name) == is_wanted)
        .map(|name| (*name).to_owned())
        .collect())
}

/// `30`, or `task=30,energy=60`. The other intervals belong to plugins that are reported by their own keys.
fn set_usage_interval(config: &mut Config, text: &str) -> Result<(), SyntaxError> {
    for item in value::items(text) {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", item));
        Form::Words(&["task", "energy", "network", "filesystem"]).check(kind)?;
        let seconds = u32::read(seconds)?;
        if kind.eq_ignore_ascii_case("task") {
            config.agent.usage_interval_seconds = seconds;
        }
    }
    Ok(())
}
