//! scontrol's options.

use slalom_console::Failure;
use slalom_options::{
    Given, Operands, Table, Takes, flag, optional, refused, set, standard, valued,
};
use slalom_render::json;

use super::show::Style;

/// Some verbs change these for the rest of an interactive session.
#[derive(Default)]
pub struct Options {
    pub style: Style,
    pub clusters: Option<String>,
    pub verbose: bool,
}

pub fn table() -> Table<Options> {
    let rows = [
        flag(
            "all",
            "show hidden partitions and their jobs too",
            |options: &mut Options, _| set(&mut options.style.all, true),
        )
        .short('a')
        .variables(&["SCONTROL_ALL"]),
        flag(
            "hide",
            "leave hidden partitions and details out, as by default",
            |options: &mut Options, _| {
                options.style.hide();
                Ok(())
            },
        ),
        flag(
            "details",
            "show more about each job",
            |options: &mut Options, _| set(&mut options.style.details, true),
        )
        .short('d'),
        flag(
            "future",
            "show nodes in the FUTURE state too",
            |options: &mut Options, _| set(&mut options.style.future, true),
        )
        .short('F')
        .variables(&["SCONTROL_FUTURE"]),
        flag(
            "oneliner",
            "one line for each record",
            |options: &mut Options, _| set(&mut options.style.one_line, true),
        )
        .short('o'),
        optional("json", "VERSION", "answer in JSON", json_output),
        optional("yaml", "VERSION", "answer in YAML", yaml_output),
        flag(
            "quiet",
            "print only what was asked for; the exit status tells of a refusal",
            |options: &mut Options, _| set(&mut options.style.quiet, true),
        )
        .short('Q'),
        flag(
            "verbose",
            "name each job that was changed",
            |options: &mut Options, _| set(&mut options.verbose, true),
        )
        .short('v'),
        valued(
            "clusters",
            "NAME",
            "the cluster, which must be this one",
            |options: &mut Options, given| set(&mut options.clusters, Some(given.text())),
        )
        .short('M')
        .aliases(&["cluster"])
        .variables(&["SLURM_CLUSTERS"]),
        flag("local", "only this cluster, as always", |_, _| Ok(())).variables(&["SCONTROL_LOCAL"]),
        flag(
            "federation",
            "the whole federation, which is this cluster",
            |_, _| Ok(()),
        )
        .variables(&["SCONTROL_FEDERATION"]),
        flag(
            "sibling",
            "a federation's sibling jobs too, of which there are none",
            |_, _| Ok(()),
        )
        .variables(&["SCONTROL_SIBLING"]),
        refused(
            "uid",
            Takes::Required("USER"),
            "a request is always its caller's; run scontrol as that user",
        )
        .short('u'),
    ];
    Table {
        usage: "[OPTIONS] [VERB [WORDS...]]",
        summary: "Shows and changes jobs, nodes and partitions. `scontrol help` lists the \
                  verbs.\n\
                  Without a verb it reads them from standard input.",
        examples: &[
            "scontrol show job 12",
            "scontrol update JobId=12 TimeLimit=+30",
            "scontrol update NodeName=n[1-4] State=DRAIN Reason='new disks'",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(standard(true)).collect(),
    }
}

fn json_output(options: &mut Options, given: &Given) -> Result<(), Failure> {
    json::check_parser(given)?;
    set(&mut options.style.json, true)
}

fn yaml_output(options: &mut Options, given: &Given) -> Result<(), Failure> {
    json::check_parser(given)?;
    set(&mut options.style.yaml, true)
}
