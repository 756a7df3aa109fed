//! The verbs that control the daemons: `takeover`, `reconfigure`, `setdebug` and `shutdown`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use slalom_client::connect;
use slalom_client::personal::launch::own_program;
use slalom_console::Failure;
use slalom_model::hostlist;
use slalom_options::words::shortens;
use slalom_protocol::calls;

use super::options::Options;
use super::send;

pub fn take_over(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let text = words.first().map_or("1", String::as_str);
    let Ok(index) = text.parse() else {
        return Err(Failure::error(format_args!(
            "Invalid backup index {text:?}"
        )));
    };
    send("slurm_takeover error", calls::take_over(index))
}

pub fn reconfigure(_: &mut Options, _: &[String]) -> Result<u8, Failure> {
    send("slurm_reconfigure error", calls::reconfigure())
}

pub fn set_log_level(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let text = &words[0];
    let level = slalom_config::log_level(text)
        .map_err(|cause| Failure::bare(format_args!("invalid debug level: {text}")).hint(cause))?;
    let nodes = match words.get(1) {
        Some(word) => parse_nodes_word(word)?,
        None => Vec::new(),
    };
    let call = calls::set_log_level(level, nodes);
    send("slurm_set_debug_level error", call)
}

/// Reads `Nodes=LIST`, which must name at least one node.
fn parse_nodes_word(word: &str) -> Result<Vec<String>, Failure> {
    if let Some((key, list)) = word.split_once('=')
        && shortens(key, "nodes", 4)
        && let Ok(nodes) = hostlist::expand(list)
        && !nodes.is_empty()
    {
        return Ok(nodes);
    }
    Err(Failure::bare(format_args!("Invalid option: {word}")).hint("name nodes as in Nodes=n[1-4]"))
}

pub fn shut_down(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    if let Some(word) = words.first()
        && !word.eq_ignore_ascii_case("slurmctld")
        && !word.eq_ignore_ascii_case("controller")
    {
        let line = format!("invalid shutdown argument:{word}");
        return Err(Failure::bare(line));
    }
    let client = connect::client()?;
    if client.contact().mode.commands_start_daemon {
        return stop_personal_cluster();
    }
    let agents_too = words.is_empty();
    send("slurm_shutdown error", calls::shut_down(agents_too))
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
