//! sinfo's options.

use std::collections::HashSet;

use slalom_model::hostlist;
use slalom_options::{
    Operands, Row, Table, Takes, advisory, flag, optional, set, standard, valued,
};
use slalom_render::json::Notation;
use slalom_render::layout::Format;
use slalom_render::repeat::Frame;

use super::states::StateFilter;

#[derive(Default)]
pub struct Options {
    pub frame: Frame,
    pub all: bool,
    pub future: bool,
    pub dead: bool,
    pub responding: bool,
    pub nodes: HashSet<String>,
    pub partitions: Vec<String>,
    pub states: Option<StateFilter>,
    pub exact: bool,
    pub each_node: bool,
    pub reasons: bool,
    pub summary: bool,
    pub reservations: bool,
    pub format: Option<Format>,
    pub sort: Option<String>,
    pub notation: Option<Notation>,
}

const NO_FEDERATION: &str = "changes nothing, as a cluster belongs to no federation";

pub fn table() -> Table<Options> {
    let mut rows = [selection(), presentation()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>();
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

fn selection() -> Vec<Row<Options>> {
    vec![
        flag("all", "hidden partitions too", |o: &mut Options, _| {
            set(&mut o.all, true)
        })
        .short('a')
        .variables(&["SINFO_ALL"]),
        valued(
            "clusters",
            "NAMES",
            "the cluster to ask, which must be this one",
            |o: &mut Options, given| set(&mut o.frame.clusters, Some(given.text())),
        )
        .short('M')
        .aliases(&["cluster"])
        .variables(&["SLURM_CLUSTERS"]),
        flag(
            "dead",
            "only nodes that do not respond",
            |o: &mut Options, _| set(&mut o.dead, true),
        )
        .short('d'),
        flag("federation", NO_FEDERATION, |_, _| Ok(())).variables(&["SINFO_FEDERATION"]),
        flag(
            "future",
            "nodes in the FUTURE state too",
            |o: &mut Options, _| set(&mut o.future, true),
        )
        .short('F')
        .variables(&["SINFO_FUTURE"]),
        flag("hide", "no hidden partitions (the default)", |o, _| {
            set(&mut o.all, false)
        }),
        flag(
            "list-reasons",
            "why nodes are out of service",
            |o: &mut Options, _| set(&mut o.reasons, true),
        )
        .short('R'),
        flag("local", NO_FEDERATION, |_, _| Ok(())).variables(&["SINFO_LOCAL"]),
        valued(
            "nodes",
            "NODES",
            "only these nodes",
            |o: &mut Options, given| {
                set(
                    &mut o.nodes,
                    hostlist::expand(&given.text())
                        .map_err(|cause| given.invalid(cause))?
                        .into_iter()
                        .collect(),
                )
            },
        )
        .short('n'),
        valued(
            "partition",
            "NAMES",
            "only these partitions",
            |o: &mut Options, given| set(&mut o.partitions, given.list()),
        )
        .short('p')
        .aliases(&["partitions"])
        .variables(&["SINFO_PARTITION"]),
        flag(
            "reservation",
            "list reservations instead",
            |o: &mut Options, _| set(&mut o.reservations, true),
        )
        .short('T'),
        flag(
            "responding",
            "only nodes that respond",
            |o: &mut Options, _| set(&mut o.responding, true),
        )
        .short('r'),
        valued(
            "states",
            "STATES",
            "only nodes in any of these states, or all if joined by &",
            |o: &mut Options, given| set(&mut o.states, Some(StateFilter::read(&given.text())?)),
        )
        .short('t'),
    ]
}

fn presentation() -> Vec<Row<Options>> {
    vec![
        flag(
            "exact",
            "keep nodes apart that differ in size",
            |o: &mut Options, _| set(&mut o.exact, true),
        )
        .short('e'),
        valued(
            "format",
            "FORMAT",
            "columns by letter: '%9P %.6D %N'",
            |o: &mut Options, given| Format::choose(&mut o.format, given),
        )
        .short('o')
        .variables(&["SINFO_FORMAT"]),
        valued(
            "Format",
            "FIELDS",
            "columns by name: Partition:9,Nodes:.6,NodeList",
            |o: &mut Options, given| Format::choose(&mut o.format, given),
        )
        .short('O'),
        valued(
            "iterate",
            "SECONDS",
            "list again at this interval",
            |o: &mut Options, given| o.frame.iterate(given),
        )
        .short('i'),
        optional("json", "VERSION", "print JSON", |o, given| {
            set(&mut o.notation, Some(Notation::chosen(given)?))
        }),
        flag("long", "more columns", |o: &mut Options, _| {
            set(&mut o.frame.long, true)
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
            |o: &mut Options, _| set(&mut o.each_node, true),
        )
        .short('N'),
        flag("noheader", "no header", |o: &mut Options, _| {
            set(&mut o.frame.no_header, true)
        })
        .short('h'),
        valued(
            "sort",
            "KEYS",
            "order by these fields, downwards after a minus: P,-m",
            |o: &mut Options, given| set(&mut o.sort, Some(given.text())),
        )
        .short('S')
        .variables(&["SINFO_SORT"]),
        flag(
            "summarize",
            "a line for each partition",
            |o: &mut Options, _| set(&mut o.summary, true),
        )
        .short('s'),
        advisory("verbose", Takes::Nothing, "there is nothing more to report").short('v'),
        optional("yaml", "VERSION", "print YAML", |o, given| {
            set(&mut o.notation, Some(Notation::chosen(given)?))
        }),
    ]
}
