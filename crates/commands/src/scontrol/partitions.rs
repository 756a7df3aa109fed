//! Creates, changes and deletes partitions.
//!
//! The controller reads the settings as it reads slurm.conf. The table here adds what only scontrol
//! has: abbreviations, and its error lines.

use slalom_config::check_partition_value;
use slalom_console::Failure;
use slalom_model::hostlist;
use slalom_options::words::shortens;
use slalom_protocol::calls;

use super::assignment::{Assignment, Key, find_key, list};
use super::send;

/// A key of slurm.conf, with its value.
type Setting = (String, String);

/// What scontrol does with a key's value before it sends it.
#[derive(Clone, Copy)]
enum Form {
    /// It checks it.
    Checked,
    /// It also spells out the first of these words that begins with it.
    Word(&'static [&'static str]),
    /// Only the controller can check it.
    Unchecked,
    /// It may have signs, as in `Nodes=+n3,-n1`.
    Nodes,
    /// A list of `KEY=VALUE` that stands for two keys of slurm.conf.
    JobDefaults,
}

const fn key(names: &'static [&'static str], form: Form) -> Key<Form> {
    Key::new(names, Ok(form))
}

const fn number(names: &'static [&'static str]) -> Key<Form> {
    key(names, Form::Checked)
}

const fn yes_or_no(names: &'static [&'static str]) -> Key<Form> {
    key(names, Form::Word(&["YES", "NO"]))
        .complains(|word, name| not_among(word, name, "YES and NO"))
}

#[rustfmt::skip]
const KEYS: &[Key<Form>] = &[
    key(&["AllocNodes"], Form::Unchecked),
    key(&["AllowAccounts"], Form::Unchecked),
    key(&["AllowGroups"], Form::Unchecked),
    key(&["AllowQos"], Form::Unchecked),
    key(&["Alternate"], Form::Unchecked),
    key(&["CpuBind"], Form::Checked).complains(invalid_input),
    yes_or_no(&["Default"]),
    key(&["DefaultTime"], Form::Checked).complains(invalid_input),
    number(&["DefCpuPerGPU"]),
    number(&["DefMemPerCPU"]),
    number(&["DefMemPerGPU"]),
    number(&["DefMemPerNode"]),
    key(&["DenyAccounts"], Form::Unchecked),
    key(&["DenyQos"], Form::Unchecked),
    yes_or_no(&["DisableRootJobs"]),
    key(&["Exclusive"], Form::Word(&["NO", "NONE", "NODE", "USER", "TOPO"]))
        .complains(|word, name| not_among(word, name, "NO, NODE, USER, TOPO")),
    yes_or_no(&["ExclusiveTopo"]),
    yes_or_no(&["ExclusiveUser"]).preferred_from(1),
    number(&["GraceTime"]),
    yes_or_no(&["Hidden"]),
    key(&["JobDefaults"], Form::JobDefaults),
    yes_or_no(&["LLN"]),
    number(&["MaxCPUsPerNode"]).preferred_from(4),
    number(&["MaxCPUsPerSocket"]),
    number(&["MaxMemPerCPU"]),
    number(&["MaxMemPerNode"]),
    number(&["MaxNodes"]),
    key(&["MaxTime"], Form::Checked).complains(invalid_input),
    number(&["MinNodes"]),
    key(&["Nodes"], Form::Nodes),
    key(&["OverSubscribe", "Shared"], Form::Word(&["YES", "NO", "FORCE", "EXCLUSIVE"]))
        .complains(|word, name| not_among(word, name, "NO, EXCLUSIVE, YES:#, and FORCE:#")),
    number(&["OverTimeLimit"]),
    yes_or_no(&["PowerDownOnIdle"]),
    key(&["PreemptMode"], Form::Checked)
        .complains(|word, _| Failure::error(format_args!("Invalid input: {word}"))),
    number(&["Priority"]).preferred_from(3),
    number(&["PriorityJobFactor"]),
    number(&["PriorityTier"]),
    key(&["QOS"], Form::Unchecked),
    yes_or_no(&["ReqResv"]),
    yes_or_no(&["RootOnly"]),
    key(&["SelectTypeParameters"], Form::Unchecked),
    key(&["State"], Form::Word(&["UP", "DOWN", "DRAIN", "INACTIVE"]))
        .complains(|word, name| not_among(word, name, "UP, DOWN, DRAIN and INACTIVE")),
    key(&["Topology"], Form::Unchecked),
    key(&["TRESBillingWeights"], Form::Unchecked).preferred_from(1),
];

fn invalid_input(assignment: &Assignment, _: &str) -> Failure {
    Failure::error(format_args!("Invalid input {assignment}"))
}

fn not_among(assignment: &Assignment, name: &str, values: &str) -> Failure {
    Failure::error(format_args!("Invalid input: {assignment}"))
        .then_error(format_args!("Acceptable {name} values are {values}"))
}

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    if name.is_empty() || name.eq_ignore_ascii_case("default") {
        let line = format!("PartitionName cannot be \"{}\".", name.to_uppercase());
        return Err(Failure::error(line));
    }
    let call = calls::create_partition(name.to_owned(), all_settings(assignments)?);
    send("Error creating the partition", call)
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let call = calls::update_partition(name.to_owned(), all_settings(assignments)?);
    send("slurm_update error", call)
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    let call = calls::delete_partition(name.to_owned());
    send(&format!("delete_partition {typed}"), call)
}

pub fn all_settings(assignments: &[Assignment]) -> Result<Vec<Setting>, Failure> {
    let mut all = Vec::new();
    for assignment in assignments {
        all.extend(settings(assignment)?);
    }
    Ok(all)
}

/// The keys of slurm.conf, with their values, that one word stands for.
fn settings(assignment: &Assignment) -> Result<Vec<Setting>, Failure> {
    let plain_key = assignment.key.trim_end_matches(['+', '-']);
    let sign = &assignment.key[plain_key.len()..];
    let key = find_key(
        KEYS,
        Assignment {
            key: plain_key,
            ..*assignment
        },
    )
    .map_err(as_errors)?;
    let name = key.names[0];
    let mut value = assignment.value;
    let complaint = || (key.complaint)(assignment, name);
    match key.effect.map_err(|why| assignment.unsupported(why))? {
        Form::Nodes if sign.is_empty() && has_signs(value) => return Ok(signed_nodes(value)),
        Form::JobDefaults => return job_defaults(value),
        Form::Nodes | Form::Unchecked => {}
        Form::Word(_) if value.is_empty() => return Err(complaint()),
        Form::Word(words) => {
            value = words
                .iter()
                .copied()
                .find(|word| shortens(value, word, 1))
                .unwrap_or(value);
            check_partition_value(name, value).map_err(|_| complaint())?;
        }
        Form::Checked => {
            check_partition_value(name, value).map_err(|cause| complaint().hint(cause))?
        }
    }
    Ok(vec![(format!("{name}{sign}"), value.to_owned())])
}

/// Slurm has `scontrol: error:` before these lines only for a partition.
fn as_errors(failure: Failure) -> Failure {
    let mut worded = Failure {
        lines: Vec::new(),
        ..failure
    };
    for line in failure.lines {
        worded = worded.then_error(line);
    }
    worded
}

fn has_signs(list: &str) -> bool {
    hostlist::split(list).next().is_some()
        && hostlist::split(list).all(|item| item.starts_with(['+', '-']))
}

/// `Nodes=+n3,-n1` is short for `Nodes+=n3 Nodes-=n1`.
fn signed_nodes(list: &str) -> Vec<Setting> {
    let mut settings = Vec::new();
    for item in hostlist::split(list) {
        let (sign, nodes) = item.split_at(1);
        settings.push((format!("Nodes{sign}"), nodes.to_owned()));
    }
    settings
}

/// The list replaces both defaults, so one that it leaves out is cleared.
fn job_defaults(text: &str) -> Result<Vec<Setting>, Failure> {
    let mut settings =
        ["DefCpuPerGPU", "DefMemPerGPU"].map(|name| (name.to_owned(), "0".to_owned()));
    for item in list(text) {
        let Assignment { key, value } = Assignment::of(&item);
        match settings
            .iter_mut()
            .find(|(name, _)| name.eq_ignore_ascii_case(key))
        {
            Some(setting) if check_partition_value(key, value).is_ok() => {
                value.clone_into(&mut setting.1)
            }
            _ => {
                return Err(
                    Failure::bare("slurm_update error: Invalid JobDefaults specification")
                        .hint("write DefCpuPerGPU=COUNT, DefMemPerGPU=SIZE or both, with a comma"),
                );
            }
        }
    }
    Ok(settings.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(word: &str) -> Option<String> {
        let settings = settings(&Assignment::of(word)).ok()?;
        let words = settings.iter().map(|(key, value)| format!("{key}={value}"));
        Some(words.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn only_signed_node_lists_are_rewritten() {
        assert_eq!(
            read("Nodes=+n[3,5],-n1").unwrap(),
            "Nodes+=n[3,5] Nodes-=n1"
        );
        for word in ["Nodes=n1,n2", "Nodes=", "Nodes=é", "MaxTime=-1"] {
            assert_eq!(read(word).unwrap(), word);
        }
    }

    #[test]
    fn keys_and_words_are_spelt_out() {
        assert_eq!(read("st=dr").unwrap(), "State=DRAIN");
        assert_eq!(read("AllowAcc+=a").unwrap(), "AllowAccounts+=a");
        assert_eq!(read("Max=1"), None);
    }
}
