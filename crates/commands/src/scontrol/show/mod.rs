//! `scontrol show`: picks the kind of thing to show, and which ones.

mod assoc_mgr;
mod cluster;
mod hostlists;
mod job;
mod node;
mod partition;
mod record;
mod reservation;
mod step;
#[cfg(test)]
mod tests;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::Refusal;
use slalom_options::words::shortens;
use slalom_protocol::Cluster;
use slalom_protocol::calls;
use slalom_render::json::Notation;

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

/// The spellings of each kind, how many letters of one are enough, and whether it can be shown as JSON.
const KINDS: &[(&str, usize, bool, Show)] = &[
    ("jobs jobid", 1, true, job::show),
    ("steps stepid", 2, true, step::show),
    ("nodes nodename", 1, true, node::show),
    ("partitions partitionname", 2, true, partition::show),
    ("licenses licensename", 2, true, cluster::licenses),
    ("reservations reservationname", 1, true, reservation::show),
    ("config", 1, false, cluster::config),
    ("daemons", 1, false, cluster::daemons),
    ("aliases", 2, false, cluster::aliases),
    ("hostnames", 5, false, hostlists::expand),
    ("hostlist", 5, false, |list, _| hostlists::fold(list, false)),
    ("hostlistsorted", 9, false, |list, _| {
        hostlists::fold(list, true)
    }),
    ("topology topoconf", 1, false, cluster::topology),
    ("federation burstbuffer", 1, false, |_, _| Ok(0)),
    ("frontend", 2, false, |_, style| style.none("nodes")),
    ("bbstat dwstat", 2, false, |_, _| {
        unsupported("bbstat", "Slalom has no burst buffers")
    }),
    ("slurmd", 2, false, |_, _| {
        unsupported(
            "slurmd",
            "`scontrol show node` gives what each agent last reported",
        )
    }),
];

/// `words` are what follows `show`.
pub fn show(words: &[String], style: &Style) -> Result<u8, Failure> {
    let (word, rest) = words
        .split_first()
        .ok_or_else(|| Failure::bare("too few arguments for keyword:show"))?;
    let (kind, attached) = word
        .split_once('=')
        .map_or((word.as_str(), None), |(kind, name)| (kind, Some(name)));
    if shortens(word, "assoc_mgr cache", 2) {
        return assoc_mgr::show(rest, style.one_line);
    }
    let (_, _, has_json, show) = find(kind).ok_or_else(|| {
        Failure::bare(format_args!("invalid entity:{word} for keyword:show "))
            .hint("scontrol shows job, step, node, partition, reservation, licenses, topology, config, hostnames and hostlist")
    })?;
    let mut names = attached.into_iter().chain(rest.iter().map(String::as_str));
    let name = names.next();
    if names.next().is_some() {
        return Err(Failure::bare("too many arguments for keyword:show"));
    }
    if style.notation().is_some() && !has_json {
        output::hint(format_args!(
            "`show {kind}` has no JSON or YAML form, so this is its usual text"
        ));
    }
    show(name, style)
}

fn find(kind: &str) -> Option<&'static (&'static str, usize, bool, Show)> {
    KINDS
        .iter()
        .find(|(names, shortest, ..)| shortens(kind, names, *shortest))
}

impl Style {
    pub fn notation(&self) -> Option<Notation> {
        self.json
            .then_some(Notation::Json)
            .or(self.yaml.then_some(Notation::Yaml))
    }

    /// Slurm says this on standard output, and tools look for it there.
    fn not_found(&self, kind: &str, name: &str) -> Result<u8, Failure> {
        let line = format!("{kind} {} not found", output::printable(name));
        match self.notation() {
            _ if self.quiet => {}
            Some(_) => output::complain(line),
            None => output::line(line),
        }
        Ok(1)
    }

    fn none(&self, things: &str) -> Result<u8, Failure> {
        if !self.quiet {
            output::line(format_args!("No {things} in the system"));
        }
        Ok(0)
    }
}

/// `call` is the name of the function that fails in Slurm.
fn not_loaded(call: &str, refusal: &Refusal) -> Failure {
    Failure::refused_bare(format_args!("{call} error"), refusal)
}

fn load_cluster(call: &str) -> Result<Cluster, Failure> {
    connect::client()?
        .call(calls::cluster())
        .map_err(|refusal| not_loaded(call, &refusal))
}

fn unsupported(kind: &str, why: &str) -> Result<u8, Failure> {
    Err(Failure::error(format_args!("show {kind} is not supported")).hint(why))
}
