//! `scontrol show KIND [NAME]`.
//!
//! [`show`] looks the kind up in a table, and calls its function. Most kinds have a file with two
//! parts: `show` loads and picks the things, and `describe` lays one out as a `Record` of
//! `Key=Value` pairs, in Slurm's order. The values and the JSON come from the `render` crate.
//! `reservation.rs` is a short one to read first.

mod assoc_mgr;
mod config;
mod daemons;
mod hostlists;
mod job;
mod license;
mod node;
mod partition;
mod record;
mod reservation;
mod resources;
mod step;
#[cfg(test)]
mod tests;
mod topology;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::Refusal;
use slalom_options::words::shortens;
use slalom_protocol::{Cluster, calls};
use slalom_render::json::Notation;

pub(super) use self::record::yes_or_no;

/// What scontrol's options say about the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub one_line: bool,
    pub details: bool,
    pub all: bool,
    pub future: bool,
    pub json: bool,
    pub yaml: bool,
    pub quiet: bool,
}

/// Takes the name that follows the kind, if there is one.
type Show = fn(Option<&str>, &Style) -> Result<u8, Failure>;

struct Kind {
    /// Its spellings, with blanks between them.
    names: &'static str,
    /// How many letters of a name are enough.
    shortest: usize,
    has_json: bool,
    show: Show,
}

const fn text_or_json(names: &'static str, shortest: usize, show: Show) -> Kind {
    Kind {
        names,
        shortest,
        has_json: true,
        show,
    }
}

const fn text_only(names: &'static str, shortest: usize, show: Show) -> Kind {
    Kind {
        names,
        shortest,
        has_json: false,
        show,
    }
}

/// The first row that matches counts. `assoc_mgr` and `topology` are not here, because they take
/// several words.
#[rustfmt::skip]
const KINDS: &[Kind] = &[
    text_or_json("jobs jobid", 1, job::show),
    text_or_json("steps stepid", 2, step::show),
    text_or_json("nodes nodename", 1, node::show),
    text_or_json("partitions partitionname", 2, partition::show),
    text_or_json("licenses licensename", 2, license::show),
    text_or_json("reservations reservationname", 1, reservation::show),
    text_or_json("resources", 4, resources::show),
    text_only("config", 1, config::show),
    text_only("daemons", 1, daemons::show),
    text_only("aliases", 1, daemons::show_aliases),
    text_only("hostnames", 5, hostlists::expand),
    text_only("hostlist", 5, hostlists::fold),
    text_only("hostlistsorted", 9, hostlists::sort_and_fold),
    text_only("topoconf", 5, |_, _| unsupported("topoconf", "there is one topology, which `scontrol show topology` prints")),
    text_only("federation burstbuffer", 1, |_, _| Ok(0)),
    text_only("frontend", 2, |_, style| style.report_none("nodes")),
    text_only("bbstat dwstat", 2, |_, _| unsupported("bbstat", "Slalom has no burst buffers")),
    text_only("slurmd", 2, super::local_node::show_agent),
];

/// `words` are what follows `show`: `KIND`, `KIND NAME` or `KIND=NAME`.
pub fn show(words: &[String], style: &Style) -> Result<u8, Failure> {
    let Some((first, rest)) = words.split_first() else {
        return Err(Failure::bare("too few arguments for keyword:show"));
    };
    if shortens(first, "assoc_mgr cache", 2) {
        return assoc_mgr::show(rest, style.one_line);
    }
    if shortens(first, "topology", 1) {
        return topology::show(rest);
    }
    let mut names: Vec<&str> = rest.iter().map(String::as_str).collect();
    let mut typed_kind = first.as_str();
    if let Some((kind, name)) = first.split_once('=') {
        typed_kind = kind;
        names.push(name);
    }
    let Some(kind) = find(typed_kind) else {
        let line = format!("invalid entity:{first} for keyword:show");
        let hint = "scontrol shows job, step, node, partition, reservation, licenses, topology, \
                    config, hostnames and hostlist";
        return Err(Failure::bare(line).hint(hint));
    };
    if names.len() > 1 {
        return Err(Failure::bare("too many arguments for keyword:show"));
    }
    if style.notation().is_some() && !kind.has_json {
        output::hint(format_args!(
            "`show {typed_kind}` has no JSON or YAML form, so this is its usual text"
        ));
    }
    (kind.show)(names.pop(), style)
}

fn find(typed: &str) -> Option<&'static Kind> {
    KINDS
        .iter()
        .find(|kind| shortens(typed, kind.names, kind.shortest))
}

impl Style {
    /// `--hide`, which undoes both `--all` and `--details`.
    pub fn hide(&mut self) {
        self.all = false;
        self.details = false;
    }

    /// `None` for plain text.
    pub fn notation(&self) -> Option<Notation> {
        if self.json {
            Some(Notation::Json)
        } else if self.yaml {
            Some(Notation::Yaml)
        } else {
            None
        }
    }

    /// Slurm says this on standard output, and tools look for it there. It would spoil JSON,
    /// though.
    fn report_not_found(&self, kind: &str, name: &str) -> Result<u8, Failure> {
        if !self.quiet {
            let line = format!("{kind} {} not found", output::printable(name));
            if self.notation().is_some() {
                output::complain(line);
            } else {
                output::line(line);
            }
        }
        Ok(1)
    }

    fn report_none(&self, things: &str) -> Result<u8, Failure> {
        if !self.quiet {
            output::line(format_args!("No {things} in the system"));
        }
        Ok(0)
    }
}

/// `slurm_function` is the name with which Slurm starts the error line.
fn load_error(slurm_function: &str, refusal: &Refusal) -> Failure {
    Failure::refused_bare(format_args!("{slurm_function} error"), refusal)
}

fn load_cluster(slurm_function: &str) -> Result<Cluster, Failure> {
    connect::client()?
        .call(calls::cluster())
        .map_err(|refusal| load_error(slurm_function, &refusal))
}

fn unsupported(kind: &str, why: &str) -> Result<u8, Failure> {
    Err(Failure::error(format_args!("show {kind} is not supported")).hint(why))
}
