//! `scontrol ping`: which of the controllers in slurm.conf are up, as the leader sees it.

use std::fmt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use slalom_client::connect;
use slalom_config::Contact;
use slalom_console::{Failure, output};
use slalom_model::Fault;
use slalom_protocol::calls::{self, Pong};
use slalom_render::json;

use super::options::Options;

/// The state of the controller of one SlurmctldHost line.
#[derive(Default)]
pub struct ControllerStatus {
    host_name: String,
    /// Slurm's name for the line's position: `primary`, `backup`, `backup2` and so on.
    mode: String,
    is_up: bool,
}

impl ControllerStatus {
    /// One for each SlurmctldHost line. Without a `pong` from the leader, all are down.
    pub fn of(contact: &Contact, pong: Option<&Pong>) -> Vec<Self> {
        let mut controllers = Vec::new();
        for (index, host) in (0..).zip(&contact.controllers) {
            let mode = if index == 0 {
                "primary".into()
            } else if contact.controllers.len() == 2 {
                "backup".into()
            } else {
                format!("backup{index}")
            };
            let is_up =
                pong.is_some_and(|pong| pong.rank == index || pong.standbys.contains(&host.name));
            controllers.push(Self {
                host_name: host.name.clone(),
                mode,
                is_up,
            });
        }
        controllers
    }

    pub fn json(&self, latency: Duration) -> Value {
        let status = if self.is_up {
            "No error".to_owned()
        } else {
            Fault::UNREACHABLE.to_string()
        };
        json!({
            "hostname": self.host_name,
            "pinged": self.state(),
            "responding": self.is_up,
            "latency": latency.as_micros() as u64,
            "mode": self.mode,
            "primary": self.mode == "primary",
            "status": status,
        })
    }

    fn state(&self) -> &'static str {
        if self.is_up { "UP" } else { "DOWN" }
    }
}

impl fmt::Display for ControllerStatus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            host_name, mode, ..
        } = self;
        write!(out, "Slurmctld({mode}) at {host_name} is {}", self.state())
    }
}

pub fn ping(options: &mut Options, _: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    let contact = client.contact();
    let sent_at = Instant::now();
    // A personal cluster counts as up if it can be started.
    let answer = if contact.mode.commands_start_daemon {
        client.call(calls::ping())
    } else {
        client.call_once(calls::ping())
    };
    let latency = sent_at.elapsed();
    if let Err(refusal) = &answer
        && let Some(hint) = &refusal.hint
    {
        output::hint(hint);
    }

    let controllers = ControllerStatus::of(contact, answer.as_ref().ok());
    if let Some(notation) = options.style.notation() {
        let describe = |controller: &ControllerStatus| controller.json(latency);
        let cluster = &contact.cluster_name;
        json::print(notation, cluster, "pings", &controllers, describe, &[])?;
    } else {
        for controller in &controllers {
            output::line(controller);
        }
    }

    let Ok(pong) = answer else {
        return Ok(1);
    };
    if controllers.len() > 1
        && let Some(leader) = controllers.get(pong.rank as usize)
    {
        output::hint(format_args!("{} leads", leader.host_name));
    }
    Ok(0)
}
