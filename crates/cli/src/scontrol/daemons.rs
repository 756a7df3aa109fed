//! The verbs that are about the daemons themselves.

use std::time::Instant;

use serde_json::json;
use slalom_config::Site;
use slalom_wire::Request;

use super::assignment::abbreviates;
use super::options::Options;
use super::order;
use crate::failure::Failure;
use crate::render::json::{self, Notation};
use crate::{connect, output};

pub fn ping(options: &mut Options, _: &[String]) -> Result<u8, Failure> {
    let client = connect::client()?;
    let (contact, began) = (client.contact(), Instant::now());
    let answer = match contact.site {
        // A personal cluster is there whenever it is asked for.
        Site::Personal(_) => client.call(Request::Ping),
        Site::Cluster(_) => client.call_once(Request::Ping),
    };
    let latency_microseconds = u64::try_from(began.elapsed().as_micros()).unwrap_or(u64::MAX);
    answer.as_ref().err().and_then(|refusal| refusal.hint.as_ref()).into_iter().for_each(output::hint);
    let host = contact.controllers.first().map_or("localhost", |host| &host.name);
    let state = if answer.is_ok() { "UP" } else { "DOWN" };
    if options.style.json || options.style.yaml {
        let ping = json!({
            "hostname": host, "pinged": state, "responding": answer.is_ok(), "latency": latency_microseconds,
            "mode": "primary", "primary": true,
        });
        let notation = if options.style.json { Notation::Json } else { Notation::Yaml };
        json::print(notation, &contact.cluster_name, "pings", &[ping], Clone::clone, &[])?;
    } else {
        output::line(format_args!("Slurmctld(primary) at {host} is {state}"));
    }
    Ok(answer.is_err().into())
}

pub fn reconfigure(_: &mut Options, _: &[String]) -> Result<u8, Failure> {
    order("slurm_reconfigure error", Request::Reconfigure)
}

pub fn shut_down(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let means_controller = |word: &&String| abbreviates(word, "slurmctld", 9) || abbreviates(word, "controller", 10);
    if let Some(word) = words.iter().find(|word| !means_controller(word)) {
        return Err(Failure::bare(format_args!("invalid shutdown argument:{word}")));
    }
    order("slurm_shutdown error", Request::Shutdown { agents_too: words.is_empty() })
}
