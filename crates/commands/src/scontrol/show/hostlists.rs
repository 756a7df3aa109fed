//! `scontrol show hostnames` and `hostlist`, which need no cluster.

use slalom_console::{Failure, output};
use slalom_model::hostlist;
use slalom_render::page::Page;

use super::Style;

pub fn expand(list: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let own = || {
        ["SLURM_JOB_NODELIST", "SLURM_NODELIST"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok())
    };
    let Some(list) = list.map(str::to_owned).or_else(own) else {
        output::hint("name some hosts, or run this inside a job");
        output::error("host list is empty");
        return Ok(0);
    };
    let mut page = Page::default();
    names(&list)?
        .iter()
        .for_each(|name| page.push(format!("{}\n", output::printable(name))));
    Ok(0)
}

pub fn fold(list: Option<&str>, sorted: bool) -> Result<u8, Failure> {
    let list = list.ok_or_else(|| {
        Failure::bare("invalid encode argument").hint("name some hosts, or a file of them")
    })?;
    let mut names = match list {
        "-" => names(&read("/dev/stdin")?)?,
        path if path.starts_with('/') => names(&read(path)?)?,
        list => names(list)?,
    };
    if sorted {
        names.sort_by(|left, right| hostlist::natural_order(left, right));
    }
    output::line(output::printable(&hostlist::fold(&names)));
    Ok(0)
}

fn names(list: &str) -> Result<Vec<String>, Failure> {
    let shown: String = list.chars().take(200).collect();
    hostlist::expand(list)
        .map_err(|cause| Failure::bare(format_args!("Invalid hostlist: {shown}")).hint(cause))
}

fn read(path: &str) -> Result<String, Failure> {
    // The longest list that can be expanded, so that a device without end is refused rather than read for ever.
    let limit_bytes = (hostlist::MAX_HOSTS * (hostlist::MAX_NAME_BYTES + 2)) as u64;
    let text = std::fs::File::open(path)
        .and_then(|file| std::io::read_to_string(std::io::Read::take(file, limit_bytes)));
    let text =
        text.map_err(|cause| Failure::bare(format_args!("Can not open {path}")).hint(cause))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
