//! Creating, changing and deleting partitions. The controller reads the settings as it reads slurm.conf.

use slalom_console::Failure;
use slalom_model::hostlist;
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::order;

/// `Nodes=+n3,-n1` is short for `Nodes+=n3 Nodes-=n1`.
fn settings(assignment: &Assignment) -> Vec<(String, String)> {
    let Assignment { key, value } = *assignment;
    let signed = |item: &str| {
        Some((
            format!("{key}{}", item.get(..1)?),
            item.strip_prefix(['+', '-'])?.to_owned(),
        ))
    };
    let steps: Option<Vec<_>> = hostlist::split(value).map(signed).collect();
    let steps = steps.filter(|steps| !steps.is_empty() && key.eq_ignore_ascii_case("Nodes"));
    steps.unwrap_or_else(|| vec![(key.to_owned(), value.to_owned())])
}

fn all_settings(assignments: &[Assignment]) -> Vec<(String, String)> {
    assignments.iter().flat_map(settings).collect()
}

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    if name.is_empty() || name.eq_ignore_ascii_case("default") {
        return Err(Failure::error(format_args!(
            "PartitionName cannot be \"{}\".",
            name.to_uppercase()
        )));
    }
    order(
        "Error creating the partition",
        calls::create_partition(name.to_owned(), all_settings(assignments)),
    )
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    order(
        "slurm_update error",
        calls::update_partition(name.to_owned(), all_settings(assignments)),
    )
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    order(
        &format!("delete_partition {typed}"),
        calls::delete_partition(name.to_owned()),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_signed_node_lists_are_rewritten() {
        let read = |word| {
            settings(&Assignment::of(word))
                .iter()
                .map(|(key, value)| format!("{key}={value} "))
                .collect::<String>()
        };
        assert_eq!(read("Nodes=+n[3,5],-n1"), "Nodes+=n[3,5] Nodes-=n1 ");
        for word in ["Nodes=n1,n2", "Nodes=", "Nodes=é", "MaxTime=-1"] {
            assert_eq!(read(word).trim_end(), word);
        }
    }
}
