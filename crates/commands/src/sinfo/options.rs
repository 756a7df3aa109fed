//! sinfo's options.

use std::collections::HashSet;

use slalom_console::Failure;
use slalom_options::{
    Operands, Origin, Row, Table, Takes, advisory, flag, optional, set, standard, valued,
};
use slalom_render::json::Notation;
use slalom_render::layout::Format;
use slalom_render::names;
use slalom_render::repeat::Frame;

use super::states::StateFilter;

#[derive(Default)]
pub struct Options {
    pub frame: Frame,
    /// `--all`: hidden partitions too.
    pub all: bool,
    pub future: bool,
    pub dead: bool,
    pub responding: bool,
    /// An empty list matches no node, and no partition.
    pub nodes: Option<HashSet<String>>,
    pub partitions: Option<Vec<String>>,
    /// Where `--all` and `--partition` last came from. The two cannot come from the same place.
    all_origin: Option<Origin>,
    partitions_origin: Option<Origin>,
    pub states: Option<StateFilter>,
    pub exact: bool,
    /// `--Node`.
    pub each_node: bool,
    /// `--list-reasons`.
    pub reasons: bool,
    pub summary: bool,
    pub reservations: bool,
    pub format: Option<Format>,
    pub sort: Option<String>,
    /// `--json` or `--yaml`.
    pub notation: Option<Notation>,
}

const NO_FEDERATION: &str = "changes nothing, as a cluster belongs to no federation";

pub fn table() -> Table<Options> {
    let mut rows = selection_rows();
    rows.extend(output_rows());
    rows.extend(standard(false));
    Table {
        usage: "[OPTION...]",
        summary: "Lists partitions and the state of their nodes, with alike nodes on one line.",
        examples: &[
            "sinfo",
            "sinfo -R",
            "sinfo -N -O NodeList,CPUsState,Gres,GresUsed:30",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

/// The options that choose partitions and nodes.
fn selection_rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "all",
            "hidden partitions too",
            |options: &mut Options, given| {
                options.all = true;
                options.partitions = None;
                options.all_origin = Some(given.origin);
                check_all_or_partition(options)
            },
        )
        .short('a')
        .variables(&["SINFO_ALL"]),
        valued(
            "clusters",
            "NAMES",
            "the cluster to ask, which must be this one",
            |options: &mut Options, given| set(&mut options.frame.clusters, Some(given.text())),
        )
        .short('M')
        .aliases(&["cluster"])
        .variables(&["SLURM_CLUSTERS"]),
        flag(
            "dead",
            "only nodes that do not respond",
            |options: &mut Options, _| set(&mut options.dead, true),
        )
        .short('d'),
        flag("federation", NO_FEDERATION, |_, _| Ok(())).variables(&["SINFO_FEDERATION"]),
        flag(
            "future",
            "nodes in the FUTURE state too",
            |options: &mut Options, _| set(&mut options.future, true),
        )
        .short('F')
        .variables(&["SINFO_FUTURE"]),
        flag(
            "hide",
            "no hidden partitions (the default)",
            |options, _| set(&mut options.all, false),
        ),
        flag(
            "list-reasons",
            "why nodes are out of service",
            |options: &mut Options, _| set(&mut options.reasons, true),
        )
        .short('R'),
        flag("local", NO_FEDERATION, |_, _| Ok(())).variables(&["SINFO_LOCAL"]),
        valued(
            "nodes",
            "NODES",
            "only these nodes",
            |options: &mut Options, given| {
                let nodes = names::nodes(given)?;
                set(&mut options.nodes, Some(nodes.into_iter().collect()))
            },
        )
        .short('n'),
        valued(
            "partition",
            "NAMES",
            "only these partitions",
            |options: &mut Options, given| {
                options.partitions = Some(given.list());
                options.partitions_origin = Some(given.origin);
                check_all_or_partition(options)
            },
        )
        .short('p')
        .aliases(&["partitions"])
        .variables(&["SINFO_PARTITION"]),
        flag(
            "reservation",
            "list reservations instead",
            |options: &mut Options, _| set(&mut options.reservations, true),
        )
        .short('T'),
        flag(
            "responding",
            "only nodes that respond",
            |options: &mut Options, _| set(&mut options.responding, true),
        )
        .short('r'),
        valued(
            "states",
            "STATES",
            "only nodes in any of these states, or all if joined by +",
            |options: &mut Options, given| {
                set(
                    &mut options.states,
                    Some(StateFilter::parse(&given.text())?),
                )
            },
        )
        .short('t'),
    ]
}

fn check_all_or_partition(options: &Options) -> Result<(), Failure> {
    let both = match (&options.all_origin, &options.partitions_origin) {
        (Some(Origin::CommandLine), Some(Origin::CommandLine)) => "-a and -p",
        (Some(Origin::Variable(_)), Some(Origin::Variable(_))) => "SINFO_ALL and SINFO_PARTITION",
        _ => return Ok(()),
    };
    Err(Failure::error(format_args!(
        "Conflicting options, {both}, specified. Please choose one or the other."
    )))
}

/// The options that say how they are shown.
fn output_rows() -> Vec<Row<Options>> {
    vec![
        flag(
            "exact",
            "keep nodes apart that differ in size",
            |options: &mut Options, _| set(&mut options.exact, true),
        )
        .short('e'),
        valued(
            "format",
            "FORMAT",
            "columns by letter: '%9P %.6D %N'",
            |options: &mut Options, given| Format::choose(&mut options.format, given),
        )
        .short('o')
        .variables(&["SINFO_FORMAT"]),
        valued(
            "Format",
            "FIELDS",
            "columns by name: Partition:9,Nodes:.6,NodeList",
            |options: &mut Options, given| Format::choose(&mut options.format, given),
        )
        .short('O'),
        valued(
            "iterate",
            "SECONDS",
            "list again at this interval",
            |options: &mut Options, given| {
                options.frame.iterate(given, "Error: invalid entry for ")
            },
        )
        .short('i'),
        optional("json", "VERSION", "print JSON", |options, given| {
            set(&mut options.notation, Some(Notation::chosen(given)?))
        }),
        flag("long", "more columns", |options: &mut Options, _| {
            set(&mut options.frame.long, true)
        })
        .short('l'),
        flag(
            "noconvert",
            "changes nothing, as sizes are always in megabytes",
            |_, _| Ok(()),
        ),
        flag(
            "Node",
            "a line for each node in each partition",
            |options: &mut Options, _| set(&mut options.each_node, true),
        )
        .short('N'),
        flag("noheader", "no header", |options: &mut Options, _| {
            set(&mut options.frame.no_header, true)
        })
        .short('h'),
        valued(
            "sort",
            "KEYS",
            "order by these fields, downwards after a minus: P,-m",
            |options: &mut Options, given| set(&mut options.sort, Some(given.text())),
        )
        .short('S')
        .variables(&["SINFO_SORT"]),
        flag(
            "summarize",
            "a line for each partition",
            |options: &mut Options, _| set(&mut options.summary, true),
        )
        .short('s'),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
        optional("yaml", "VERSION", "print YAML", |options, given| {
            set(&mut options.notation, Some(Notation::chosen(given)?))
        }),
    ]
}
