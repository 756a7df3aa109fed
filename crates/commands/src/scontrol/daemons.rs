//! The verbs that are about the daemons themselves.

use std::fmt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use slalom_client::connect;
use slalom_client::personal::launch::own_program;
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_options::words::shortens;
use slalom_protocol::calls::{self, Pong};
use slalom_render::json;

use super::options::Options;
use super::order;

/// One SlurmctldHost line, as the leader sees it.
#[derive(Default)]
pub struct Standing {
    name: String,
    mode: String,
    is_up: bool,
}

impl Standing {
    pub fn of(contact: &Contact, pong: Option<&Pong>) -> Vec<Self> {
        let describe = |(place, host): (u32, &slalom_config::ControllerHost)| Self {
            name: host.name.clone(),
            mode: match (place, contact.controllers.len()) {
                (0, _) => "primary".into(),
                (_, 2) => "backup".into(),
                _ => format!("backup{place}"),
            },
            is_up: pong
                .is_some_and(|pong| pong.rank == place || pong.standbys.contains(&host.name)),
        };
        (0..).zip(&contact.controllers).map(describe).collect()
    }

    pub fn json(&self, latency: Duration) -> Value {
        json!({
            "hostname": self.name, "pinged": self.state(), "responding": self.is_up,
            "latency": latency.as_micros() as u64, "mode": self.mode, "primary": self.mode == "primary",
        })
    }

    fn state(&self) -> &'static str {
        if self.is_up { "UP" } else { "DOWN" }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "Slurmctld({}) at {} is {}",
            self.mode,
            self.name,
            self.state()
        )
    }
}

pub fn ping(options: &mut Options, _: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    let (contact, began) = (client.contact(), Instant::now());
    let answer = match contact.site {
        // A personal cluster is there whenever it is asked for.
        Site::Personal(_) => client.call(calls::ping()),
        Site::Cluster(_) => client.call_once(calls::ping()),
    };
    let latency = began.elapsed();
    answer
        .as_ref()
        .err()
        .and_then(|refusal| refusal.hint.as_ref())
        .into_iter()
        .for_each(output::hint);
    let hosts = Standing::of(contact, answer.as_ref().ok());
    if let Some(notation) = options.style.notation() {
        let describe = |host: &Standing| host.json(latency);
        json::print(
            notation,
            &contact.cluster_name,
            "pings",
            &hosts,
            describe,
            &[],
        )?;
    } else {
        hosts.iter().for_each(output::line);
    }
    if let Ok(Pong { rank, .. }) = answer
        && let Some(leader) = hosts.get(rank as usize).filter(|_| hosts.len() > 1)
    {
        output::hint(format_args!("{} leads", leader.name));
    }
    Ok(answer.is_err().into())
}

pub fn take_over(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let index = words.first().map_or("1", String::as_str);
    let rank = index
        .parse()
        .map_err(|_| Failure::error(format_args!("Invalid backup index {index:?}")))?;
    order("slurm_takeover error", calls::take_over(rank))
}

pub fn reconfigure(_: &mut Options, _: &[String]) -> Result<u8, Failure> {
    order("slurm_reconfigure error", calls::reconfigure())
}

pub fn set_log_level(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let invalid =
        |cause| Failure::bare(format_args!("invalid debug level: {}", words[0])).hint(cause);
    let level = slalom_config::log_level(&words[0]).map_err(invalid)?;
    let nodes = words.get(1).map(|word| {
        let list = word
            .split_once('=')
            .filter(|(key, _)| shortens(key, "nodes", 4));
        let nodes = list
            .and_then(|(_, list)| slalom_model::hostlist::expand(list).ok())
            .filter(|nodes| !nodes.is_empty());
        nodes.ok_or_else(|| {
            Failure::bare(format_args!("Invalid option: {word}"))
                .hint("name nodes as in Nodes=n[1-4]")
        })
    });
    order(
        "slurm_set_debug_level error",
        calls::set_log_level(level, nodes.transpose()?.unwrap_or_default()),
    )
}

pub fn shut_down(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let means_controller =
        |word: &&String| shortens(word, "slurmctld", 9) || shortens(word, "controller", 10);
    if let Some(word) = words.iter().find(|word| !means_controller(word)) {
        return Err(Failure::bare(format_args!(
            "invalid shutdown argument:{word}"
        )));
    }
    let client = connect::client()?;
    if let Site::Personal(_) = client.contact().site {
        return stop_personal_cluster();
    }
    order("slurm_shutdown error", calls::shut_down(words.is_empty()))
}

/// Runs `slalom stop`, which reads the node's spool to learn whether jobs still need a daemon.
fn stop_personal_cluster() -> Result<u8, Failure> {
    let ended = own_program()
        .and_then(|program| Command::new(program).arg0("slalom").arg("stop").output())
        .map_err(|error| Failure::error(format_args!("stopping the personal cluster: {error}")))?;
    if ended.status.success() {
        return Ok(0);
    }
    let complaint = String::from_utf8_lossy(&ended.stderr);
    let cause = complaint.lines().last().unwrap_or_default();
    Err(Failure::error(cause.trim_start_matches("slalom: error: ")))
}
