//! `scontrol update NodeName=`, `reboot` and `cancel_reboot`.

use slalom_client::connect;
use slalom_console::Failure;
use slalom_model::{Fault, NodeChange, NodeTransition, SyntaxError, hostlist};
use slalom_options::words::shortens;
use slalom_protocol::calls;

use super::assignment::{self, Assignment, Key, list, number};
use super::options::Options;
use super::order;

type Setter = fn(&mut NodeChange, &str) -> Result<(), SyntaxError>;

const fn key(names: &'static [&'static str], set: Setter) -> Key<Setter> {
    Key {
        names,
        effect: Ok(set),
    }
}

const fn refused(names: &'static [&'static str], why: &'static str) -> Key<Setter> {
    Key {
        names,
        effect: Err(why),
    }
}

pub const KEYS: &[Key<Setter>] = &[
    key(&["State"], |change, text| {
        fill(&mut change.state, transition(text)?)
    }),
    key(&["Reason"], |change, text| {
        fill(&mut change.reason, unquoted(text))
    }),
    key(&["Comment"], |change, text| {
        fill(&mut change.comment, unquoted(text))
    }),
    key(&["Extra"], |change, text| {
        fill(&mut change.extra, unquoted(text))
    }),
    key(
        &["Features", "AvailableFeatures", "ActiveFeatures"],
        |change, text| fill(&mut change.features, list(text)),
    ),
    key(&["Weight"], |change, text| {
        fill(&mut change.weight, number(text)?)
    }),
    refused(
        &["CpuBind", "Gres", "NodeAddr", "NodeHostname", "Topology"],
        "change it in slurm.conf, then `scontrol reconfigure`",
    ),
    refused(
        &["ResumeAfter"],
        "resume the node with State=RESUME when it is ready",
    ),
    refused(
        &["InstanceId", "InstanceType", "CertToken"],
        "Slalom has no cloud nodes",
    ),
];

/// With the number of letters that are enough.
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

fn fill<T>(slot: &mut Option<T>, value: T) -> Result<(), SyntaxError> {
    *slot = Some(value);
    Ok(())
}

/// Scripts often pass quotation marks through their shell, and Slurm drops them.
fn unquoted(text: &str) -> String {
    text.strip_prefix('"')
        .and_then(|text| text.strip_suffix('"'))
        .unwrap_or(text)
        .to_owned()
}

fn transition(text: &str) -> Result<NodeTransition, SyntaxError> {
    let found = STATES
        .iter()
        .find(|(name, shortest, _)| shortens(text, name, *shortest));
    let states = "one of DOWN, DRAIN, FAIL, FUTURE, RESUME, IDLE, UNDRAIN and CANCEL_REBOOT";
    found
        .map(|(_, _, state)| *state)
        .ok_or_else(|| SyntaxError::not(text, states))
}

pub fn change(assignments: &[Assignment]) -> Result<NodeChange, Failure> {
    let mut change = NodeChange::default();
    for assignment in assignments {
        assignment::apply(KEYS, *assignment, |set| set(&mut change, assignment.value))?;
    }
    let leaves_service = matches!(
        change.state,
        Some(NodeTransition::Down | NodeTransition::Drain | NodeTransition::Fail)
    );
    if leaves_service
        && change
            .reason
            .as_ref()
            .is_none_or(|reason| reason.trim().is_empty())
    {
        return Err(Failure::bare(
            "You must specify a reason when DOWNING or DRAINING a node. Request denied",
        )
        .hint("add Reason='...', which sinfo -R then shows"));
    }
    Ok(change)
}

fn send(doing: &str, names: &str, change: NodeChange) -> Result<u8, Failure> {
    let invalid = || Failure::bare(format_args!("{doing}: {}", Fault::INVALID_NODE));
    let nodes: Vec<_> = if names.eq_ignore_ascii_case("all") {
        connect::client()?
            .call(calls::cluster())?
            .nodes
            .iter()
            .map(|node| node.spec.name.clone())
            .collect()
    } else {
        hostlist::expand(names).map_err(|cause| invalid().hint(cause))?
    };
    if nodes.is_empty() {
        Err(invalid())
    } else {
        order(doing, calls::change_nodes(nodes, change))
    }
}

pub fn update(names: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    send("slurm_update error", names, change(assignments)?)
}

pub fn cancel_reboot(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let change = NodeChange {
        state: Some(NodeTransition::CancelReboot),
        ..NodeChange::default()
    };
    send("slurm_update error", &words[0], change)
}

pub fn reboot(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let (names, change) = reboot_request(words)?;
    send("scontrol_reboot_nodes error", names, change)
}

fn reboot_request(words: &[String]) -> Result<(&str, NodeChange), Failure> {
    let (mut asap, mut next, mut reason, mut names) = (false, None, None, Vec::new());
    for word in words {
        match Assignment::of(word) {
            _ if word.eq_ignore_ascii_case("asap") => asap = true,
            _ if !word.contains('=') => names.push(word.as_str()),
            assignment if assignment.is("Reason", 3) => reason = Some(unquoted(assignment.value)),
            assignment if assignment.is("NextState", 4) => match transition(assignment.value) {
                Ok(state @ (NodeTransition::Down | NodeTransition::Resume)) => next = Some(state),
                _ => {
                    let invalid =
                        Failure::bare(format_args!("Invalid state: {}", assignment.value));
                    return Err(invalid.then("Valid states: DOWN, RESUME"));
                }
            },
            _ => {
                return Err(Failure::error(format_args!("{word} is not supported"))
                    .hint("reboot takes NextState= and Reason="));
            }
        }
    }
    let (then_down, then_resume) = (
        next == Some(NodeTransition::Down),
        next == Some(NodeTransition::Resume),
    );
    let state = Some(NodeTransition::Reboot {
        asap,
        then_down,
        then_resume,
    });
    match names[..] {
        [names] => Ok((
            names,
            NodeChange {
                state,
                reason,
                ..NodeChange::default()
            },
        )),
        [] => Err(Failure::bare("Missing node list. Specify ALL|<NodeList>")),
        _ => Err(Failure::bare("too many arguments for keyword:reboot")
            .hint("separate the nodes with commas")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_a_node_out_of_service_needs_a_reason() {
        let read = |words: &[&str]| {
            change(
                &words
                    .iter()
                    .copied()
                    .map(Assignment::of)
                    .collect::<Vec<_>>(),
            )
        };
        assert!(read(&["State=drain"]).is_err() && read(&["State=DOWN", "Reason=\"\""]).is_err());
        assert_eq!(
            read(&["state=dra", "reason=\"bad fan\""])
                .unwrap()
                .reason
                .unwrap(),
            "bad fan"
        );
        assert_eq!(
            read(&["State=resume"]).unwrap().state,
            Some(NodeTransition::Resume)
        );
    }

    #[test]
    fn a_reboot_takes_its_words_in_any_order() {
        let words = ["n[1-2]", "nextstate=resume", "ASAP"].map(String::from);
        let (names, change) = reboot_request(&words).unwrap();
        let state = NodeTransition::Reboot {
            asap: true,
            then_down: false,
            then_resume: true,
        };
        assert_eq!((names, change.state), ("n[1-2]", Some(state)));
        assert!(reboot_request(&words[1..]).is_err());
    }
}
