//! Creates, changes and deletes partitions.
//!
//! There is no table of keys here: the controller reads the settings as it reads slurm.conf.

use slalom_console::Failure;
use slalom_model::hostlist;
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::send;

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    if name.is_empty() || name.eq_ignore_ascii_case("default") {
        let line = format!("PartitionName cannot be \"{}\".", name.to_uppercase());
        return Err(Failure::error(line));
    }
    let settings = assignments.iter().flat_map(settings).collect();
    let call = calls::create_partition(name.to_owned(), settings);
    send("Error creating the partition", call)
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let settings = assignments.iter().flat_map(settings).collect();
    let call = calls::update_partition(name.to_owned(), settings);
    send("slurm_update error", call)
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    let call = calls::delete_partition(name.to_owned());
    send(&format!("delete_partition {typed}"), call)
}

/// The keys and values that one word stands for: itself, unless it is a list of signed nodes.
fn settings(assignment: &Assignment) -> Vec<(String, String)> {
    let Assignment { key, value } = *assignment;
    let has_signs = hostlist::split(value).next().is_some()
        && hostlist::split(value).all(|item| item.starts_with(['+', '-']));
    if !key.eq_ignore_ascii_case("Nodes") || !has_signs {
        return vec![(key.to_owned(), value.to_owned())];
    }
    // `Nodes=+n3,-n1` is short for `Nodes+=n3 Nodes-=n1`.
    let mut settings = Vec::new();
    for item in hostlist::split(value) {
        let (sign, nodes) = item.split_at(1);
        settings.push((format!("{key}{sign}"), nodes.to_owned()));
    }
    settings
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
