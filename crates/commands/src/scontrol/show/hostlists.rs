//! `scontrol show hostnames`, `hostlist` and `hostlistsorted`, which need no cluster.

use std::fs::File;
use std::io::{self, Read};

use slalom_console::{Failure, output};
use slalom_model::hostlist;
use slalom_render::page::Page;

use super::Style;

/// The size of the longest list that can be expanded. A device such as /dev/zero is read no
/// further.
const FILE_LIMIT_BYTES: u64 = (hostlist::MAX_HOSTS * (hostlist::MAX_NAME_BYTES + 2)) as u64;
/// How much of an invalid list the error repeats.
const MAX_CHARACTERS_QUOTED: usize = 200;

/// `hostnames`: prints each name of the list, or of the enclosing job's nodes.
pub fn expand(list: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let Some(list) = list.map(str::to_owned).or_else(nodes_of_enclosing_job) else {
        output::hint("name some hosts, or run this inside a job");
        output::error("host list is empty");
        return Ok(0);
    };
    let mut page = Page::default();
    for name in parse_list(&list)? {
        page.push(format!("{}\n", output::printable(&name)));
    }
    Ok(0)
}

fn nodes_of_enclosing_job() -> Option<String> {
    ["SLURM_JOB_NODELIST", "SLURM_NODELIST"]
        .into_iter()
        .find_map(|variable| std::env::var(variable).ok())
}

/// `hostlist`.
pub fn fold(source: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let names = read_names(source)?;
    output::line(output::printable(&hostlist::fold(&names)));
    Ok(0)
}

/// `hostlistsorted`.
pub fn sort_and_fold(source: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let mut names = read_names(source)?;
    names.sort_by(|left, right| hostlist::natural_order(left, right));
    output::line(output::printable(&hostlist::fold(&names)));
    Ok(0)
}

/// `source` is a list, the absolute path of a file, or `-` for standard input.
fn read_names(source: Option<&str>) -> Result<Vec<String>, Failure> {
    match source {
        Some("-") => parse_list(&read_file("/dev/stdin")?),
        Some(path) if path.starts_with('/') => parse_list(&read_file(path)?),
        Some(list) => parse_list(list),
        None => {
            Err(Failure::bare("invalid encode argument").hint("name some hosts, or a file of them"))
        }
    }
}

fn parse_list(list: &str) -> Result<Vec<String>, Failure> {
    hostlist::expand(list).map_err(|cause| {
        let quoted: String = list.chars().take(MAX_CHARACTERS_QUOTED).collect();
        Failure::bare(format_args!("Invalid hostlist: {quoted}")).hint(cause)
    })
}

fn read_file(path: &str) -> Result<String, Failure> {
    let text = File::open(path)
        .and_then(|file| io::read_to_string(file.take(FILE_LIMIT_BYTES)))
        .map_err(|cause| Failure::bare(format_args!("Can not open {path}")).hint(cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
