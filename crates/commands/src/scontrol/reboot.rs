//! `scontrol reboot` and `scontrol cancel_reboot`.

use slalom_console::Failure;
use slalom_model::{NodeChange, NodeTransition};

use super::assignment::Assignment;
use super::nodes::{change_nodes, parse_state, unquoted};
use super::options::Options;

pub fn reboot(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let (node_list, change) = parse_reboot(words)?;
    change_nodes("scontrol_reboot_nodes error", node_list, change)
}

pub fn cancel(_: &mut Options, words: &[String]) -> Result<u8, Failure> {
    let change = NodeChange {
        state: Some(NodeTransition::CancelReboot),
        ..NodeChange::default()
    };
    change_nodes("slurm_update error", &words[0], change)
}

/// Returns the node list as it was typed, and the change that asks for the reboot.
fn parse_reboot(words: &[String]) -> Result<(&str, NodeChange), Failure> {
    let mut asap = false;
    let mut is_forced = false;
    let mut next_state = None;
    let mut reason = None;
    let mut node_lists = Vec::new();
    for word in words {
        let assignment = Assignment::of(word);
        if word.eq_ignore_ascii_case("asap") {
            asap = true;
        } else if word.eq_ignore_ascii_case("force") {
            is_forced = true;
        } else if !word.contains('=') {
            node_lists.push(word.as_str());
        } else if assignment.is("Reason", 3) {
            reason = Some(unquoted(assignment.value));
        } else if assignment.is("NextState", 4) {
            next_state = Some(parse_next_state(assignment.value)?);
        } else {
            return Err(Failure::error(format_args!("{word} is not supported"))
                .hint("reboot takes NextState= and Reason="));
        }
    }

    let change = NodeChange {
        state: Some(NodeTransition::Reboot {
            asap: asap || is_forced,
            then_down: next_state == Some(NodeTransition::Down),
            then_resume: next_state == Some(NodeTransition::Resume),
        }),
        reason,
        ends_jobs: is_forced,
        ..NodeChange::default()
    };
    match node_lists[..] {
        [node_list] => Ok((node_list, change)),
        [] => Err(Failure::bare("Missing node list. Specify ALL|<NodeList>")),
        _ => Err(Failure::bare("too many arguments for keyword:reboot")
            .hint("separate the nodes with commas")),
    }
}

fn parse_next_state(text: &str) -> Result<NodeTransition, Failure> {
    if let Ok(state @ (NodeTransition::Down | NodeTransition::Resume)) = parse_state(text) {
        return Ok(state);
    }
    Err(Failure::bare(format_args!("Invalid state: {text}")).then(" Valid states: DOWN, RESUME"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reboot_takes_its_words_in_any_order() {
        let words = ["n[1-2]", "nextstate=resume", "ASAP"].map(String::from);
        let (node_list, change) = parse_reboot(&words).unwrap();
        let state = NodeTransition::Reboot {
            asap: true,
            then_down: false,
            then_resume: true,
        };
        assert_eq!((node_list, change.state), ("n[1-2]", Some(state)));
        assert!(parse_reboot(&words[1..]).is_err());
    }
}
