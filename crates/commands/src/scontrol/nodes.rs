//! `scontrol update NodeName=`, with a row for each of its keys.

use std::collections::HashSet;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, GresRequest, NodeChange, NodeTransition, SyntaxError, hostlist};
use slalom_options::words::shortens;
use slalom_protocol::calls;

use super::assignment::{self, Assignment, Key, list, number};
use super::options::Options;
use super::send;

type Setter = fn(&mut NodeChange, &str) -> Result<(), SyntaxError>;

const fn key(names: &'static [&'static str], set: Setter) -> Key<Setter> {
    Key::new(names, Ok(set))
}

const fn refused(names: &'static [&'static str], why: &'static str) -> Key<Setter> {
    Key::new(names, Err(why))
}

#[rustfmt::skip]
const KEYS: &[Key<Setter>] = &[
    key(&["State"], |change, text| fill(&mut change.state, parse_state(text)?)).complains(invalid_state),
    key(&["Reason"], |change, text| fill(&mut change.reason, unquoted(text))).preferred_from(1),
    key(&["Comment"], |change, text| fill(&mut change.comment, unquoted(text))),
    key(&["Extra"], |change, text| fill(&mut change.extra, unquoted(text))),
    key(&["Features", "AvailableFeatures"], |change, text| fill(&mut change.features, list(text))),
    key(&["ActiveFeatures"], |change, text| fill(&mut change.active_features, list(text))),
    key(&["Gres"], |change, text| fill(&mut change.gres, parse_gres(text)?)),
    key(&["Weight"], |change, text| fill(&mut change.weight, number(text)?)).complains(invalid_number),
    key(&["ResumeAfter"], |change, text| fill(&mut change.resume_after, parse_resume_after(text)?))
        .complains(invalid_number),
    refused(&["CpuBind", "NodeAddr", "NodeHostname", "Topology"],
        "change it in slurm.conf, then `scontrol reconfigure`"),
    refused(&["InstanceId", "InstanceType", "CertToken"], "Slalom has no cloud nodes"),
];

/// The values of `State=`, each with the length of its shortest abbreviation.
const STATES: &[(&str, usize, NodeTransition)] = &[
    ("DOWN", 2, NodeTransition::Down),
    ("DRAIN", 3, NodeTransition::Drain),
    ("DRAINED", 6, NodeTransition::Drain),
    ("DRAINING", 6, NodeTransition::Drain),
    ("FAIL", 3, NodeTransition::Fail),
    ("FUTURE", 3, NodeTransition::Future),
    ("RESUME", 3, NodeTransition::Resume),
    ("IDLE", 2, NodeTransition::Idle),
    ("UNDRAIN", 3, NodeTransition::Undrain),
    ("CANCEL_REBOOT", 3, NodeTransition::CancelReboot),
];

fn fill<T>(field: &mut Option<T>, value: T) -> Result<(), SyntaxError> {
    *field = Some(value);
    Ok(())
}

fn invalid_number(assignment: &Assignment, name: &str) -> Failure {
    Failure::error(format_args!("Invalid value {assignment} for {name}"))
}

fn invalid_state(assignment: &Assignment, _: &str) -> Failure {
    Failure::bare(format_args!("Invalid input: {assignment}"))
        .then("Request aborted")
        .then("Valid states are: NoResp DRAIN FAIL FUTURE RESUME POWER_DOWN POWER_UP UNDRAIN")
        .then("Not all states are valid given a node's prior state")
}

fn parse_resume_after(text: &str) -> Result<i64, SyntaxError> {
    if text == "-1" {
        return Ok(-1);
    }
    number::<u32>(text).map(i64::from)
}

/// What `scontrol show node` prints can be pasted back, with its sockets: `gpu:2(S:0,1)`.
fn parse_gres(text: &str) -> Result<Vec<GresRequest>, SyntaxError> {
    let outside_brackets: String = text.split(['(', ')']).step_by(2).collect();
    GresRequest::parse_list(&outside_brackets.replace(":no_consume", ""))
}

/// Scripts often pass quotation marks through their shell, and Slurm drops them.
pub fn unquoted(text: &str) -> String {
    text.strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .unwrap_or(text)
        .to_owned()
}

pub fn parse_state(text: &str) -> Result<NodeTransition, SyntaxError> {
    for &(name, shortest, state) in STATES {
        if shortens(text, name, shortest) {
            return Ok(state);
        }
    }
    let expected = "one of DOWN, DRAIN, FAIL, FUTURE, RESUME, IDLE, UNDRAIN and CANCEL_REBOOT";
    Err(SyntaxError::not(text, expected))
}

/// The change that these words of an update ask for.
pub fn node_change(assignments: &[Assignment]) -> Result<NodeChange, Failure> {
    let mut change = NodeChange::default();
    for assignment in assignments {
        assignment::apply(KEYS, *assignment, |set| set(&mut change, assignment.value))?;
    }
    let leaves_service = matches!(
        change.state,
        Some(NodeTransition::Down | NodeTransition::Drain | NodeTransition::Fail)
    );
    let reason = change.reason.as_deref().unwrap_or_default();
    if leaves_service && reason.trim().is_empty() {
        let line = "You must specify a reason when DOWNING or DRAINING a node. Request denied";
        return Err(Failure::bare(line).hint("add Reason='...', which sinfo -R then shows"));
    }
    let may_resume = matches!(
        change.state,
        Some(NodeTransition::Down | NodeTransition::Drain)
    );
    if change.resume_after.is_some() && !may_resume {
        let line =
            "You can only specify a resume time when DOWNING or DRAINING a node. Request denied";
        return Err(Failure::bare(line));
    }
    Ok(change)
}

/// `getaddrs`.
pub fn print_addresses(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let list = &words[0];
    let names = hostlist::expand(list)
        .map_err(|cause| Failure::bare(format_args!("Invalid hostlist: {list}")).hint(cause))?;
    let names: HashSet<String> = names.into_iter().collect();
    let mut cluster = connect::client()?.call(calls::cluster())?;
    cluster.drop_private_nodes()?;
    for node in &cluster.nodes {
        if names.contains(&node.spec.name) {
            output::line(format_args!("{}: {}", node.spec.name, node.spec.address));
        }
    }
    Ok(0)
}

pub fn update(node_list: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    change_nodes("slurm_update error", node_list, node_change(assignments)?)
}

/// `node_list` is a host list or `ALL`. `doing` starts the error line.
pub fn change_nodes(doing: &str, node_list: &str, change: NodeChange) -> Result<u8, Failure> {
    let invalid = || Failure::bare(format_args!("{doing}: {}", Fault::INVALID_NODE));
    let names: Vec<_> = if node_list.eq_ignore_ascii_case("all") {
        let nodes = connect::client()?.call(calls::cluster())?.nodes;
        nodes.iter().map(|node| node.spec.name.clone()).collect()
    } else {
        hostlist::expand(node_list).map_err(|cause| invalid().hint(cause))?
    };
    if names.is_empty() {
        return Err(invalid());
    }
    send(doing, calls::change_nodes(names, change))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &[&str]) -> Result<NodeChange, Failure> {
        let assignments: Vec<_> = words.iter().copied().map(Assignment::of).collect();
        node_change(&assignments)
    }

    #[test]
    fn taking_a_node_out_of_service_needs_a_reason() {
        assert!(read(&["State=drain"]).is_err());
        assert!(read(&["State=DOWN", "Reason=\"\""]).is_err());
        let drain = read(&["state=dra", "reason=\"bad fan\""]).unwrap();
        assert_eq!(drain.reason.unwrap(), "bad fan");
        let resume = read(&["State=resume"]).unwrap();
        assert_eq!(resume.state, Some(NodeTransition::Resume));
    }
}
