//! sdiag: shows what the controller has counted about its own work.
//!
//! `main` fetches the controller's `Diagnostics` and its health probes. `text.rs` prints them in
//! Slurm's layout, and `json.rs` as JSON, which slurmrestd serves too.

pub mod json;
mod text;

use std::cmp::Reverse;
use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, optional, set, standard, valued};
use slalom_protocol::{Calls, calls};
use slalom_render::json::{Notation, print_one};

/// The order of the two lists of requests: by type and by user.
#[derive(Clone, Copy, Default)]
enum SortBy {
    #[default]
    Count,
    Id,
    TotalTime,
    MeanTime,
}

#[derive(Default)]
pub struct Options {
    cluster: Option<String>,
    notation: Option<Notation>,
    sort_by: SortBy,
    reset: bool,
}

pub fn table() -> Table<Options> {
    let rows = [
        flag(
            "all",
            "show the figures, which is the default",
            |options: &mut Options, _| set(&mut options.reset, false),
        )
        .short('a'),
        valued(
            "cluster",
            "NAME",
            "the cluster to ask, which must be this one",
            |options: &mut Options, given| set(&mut options.cluster, Some(given.text())),
        )
        .short('M')
        .aliases(&["clusters"])
        .variables(&["SLURM_CLUSTERS"]),
        optional(
            "json",
            "VERSION",
            "print JSON",
            |options: &mut Options, given| {
                set(&mut options.notation, Some(Notation::chosen(given)?))
            },
        ),
        optional(
            "yaml",
            "VERSION",
            "print YAML",
            |options: &mut Options, given| {
                set(&mut options.notation, Some(Notation::chosen(given)?))
            },
        ),
        flag(
            "no-trunc",
            "changes nothing, as no line is cut short",
            |_, _| Ok(()),
        ),
        flag(
            "reset",
            "start counting afresh; for operators",
            |options: &mut Options, _| set(&mut options.reset, true),
        )
        .short('r'),
        flag(
            "sort-by-id",
            "order requests by number",
            |options: &mut Options, _| set(&mut options.sort_by, SortBy::Id),
        )
        .short('i'),
        flag(
            "sort-by-time",
            "order requests by total time",
            |options: &mut Options, _| set(&mut options.sort_by, SortBy::TotalTime),
        )
        .short('t'),
        flag(
            "sort-by-time2",
            "order requests by mean time",
            |options: &mut Options, _| set(&mut options.sort_by, SortBy::MeanTime),
        )
        .short('T'),
    ];
    Table {
        usage: "[OPTIONS]",
        summary: "Shows how much the controller has done, and how long it took.",
        examples: &["sdiag", "sdiag -t", "sdiag --json"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(standard(true)).collect(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let options = table().parse_without_operands(arguments)?;
    let client = connect::client_for(options.cluster.as_deref())?;
    if options.reset {
        client
            .call(calls::reset_diagnostics())
            .map_err(|refusal| Failure::refused_bare("slurm_reset_statistics", &refusal))?;
        output::line("Reset scheduling statistics");
        return Ok(0);
    }
    let mut diagnostics = client
        .call(calls::diagnostics())
        .map_err(|refusal| Failure::refused_bare("slurm_get_statistics", &refusal))?;
    for calls in [
        &mut diagnostics.counts.by_kind,
        &mut diagnostics.counts.by_user,
    ] {
        sort(calls, options.sort_by);
    }
    // Not everyone may see the probes' details. Without them, their section is left out.
    let probes = client.call_once(calls::health()).unwrap_or_default();
    match options.notation {
        Some(notation) => {
            let extra_keys = [("slalom", json::slalom_statistics(&diagnostics, &probes))];
            print_one(
                notation,
                &client.contact().cluster_name,
                "statistics",
                json::statistics(&diagnostics),
                &extra_keys,
            )?;
        }
        None => output::print(text::report(&diagnostics, &probes)),
    }
    Ok(0)
}

/// Largest first, and by id among equals.
fn sort(calls: &mut [Calls], sort_by: SortBy) {
    let weight = |calls: &Calls| match sort_by {
        SortBy::Count => calls.count,
        SortBy::Id => 0,
        SortBy::TotalTime => calls.time.total,
        SortBy::MeanTime => calls.mean_time(),
    };
    calls.sort_by_key(|calls| (Reverse(weight(calls)), calls.id));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("sdiag", &super::table());
    }
}
