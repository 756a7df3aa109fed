//! Nodes named by a list, or by a file of lists in which `NAME*COUNT` repeats a name.

use std::path::Path;

use slalom_console::Failure;
use slalom_model::{Fault, SyntaxError, hostlist};

use crate::request::Invocation;

/// Enough for the most names that a list may stand for, one to a line.
const LIMIT_BYTES: u64 = 32 << 20;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// In the order written, with repeats. A file that names no node is a mistake, since the job would
/// run on any. The failure has Slurm's first line, and the cause as its hint.
pub fn read(path: &Path, invocation: &Invocation) -> Result<Vec<String>, Failure> {
    let name = path.display();
    let bytes = invocation.read_file(path, LIMIT_BYTES).map_err(|error| {
        Failure::error(format_args!(
            "slurm_allocate_resources error opening file {name}, {error}"
        ))
    })?;
    let mut names = Vec::new();
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches(BYTE_ORDER_MARK).lines();
    for (index, line) in lines.flat_map(|line| line.split('\r')).enumerate() {
        let list = line.split_once('#').map_or(line, |(list, _)| list);
        add(list, &mut names).map_err(|cause| {
            Failure::from(
                Fault::INVALID_NODE.because(format!("{name}, line {}: {cause}", index + 1)),
            )
        })?;
    }
    if names.is_empty() {
        return Err(Failure::error("Hostlist is empty!").hint(format_args!("{name} names no node")));
    }
    Ok(names)
}

pub fn expand(list: &str) -> Result<Vec<String>, SyntaxError> {
    let mut names = Vec::new();
    add(list, &mut names)?;
    Ok(names)
}

fn add(list: &str, names: &mut Vec<String>) -> Result<(), SyntaxError> {
    for item in hostlist::split(list) {
        let (hosts, repeats) = item.split_once('*').unwrap_or((item, "1"));
        let repeats: usize = repeats
            .parse()
            .map_err(|_| SyntaxError::not(item, "a node and a count, as in n1*4"))?;
        for host in hostlist::expand(hosts)? {
            if names.len().saturating_add(repeats) > hostlist::MAX_HOSTS {
                return Err(SyntaxError::new(format!(
                    "a list may name at most {} nodes",
                    hostlist::MAX_HOSTS
                )));
            }
            names.extend(std::iter::repeat_n(host, repeats));
        }
    }
    Ok(())
}
