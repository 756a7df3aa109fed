//! sdiag: what the controller has counted about itself.

pub mod json;
mod text;

use std::cmp::Reverse;
use std::ffi::OsString;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, optional, set, standard, valued};
use slalom_protocol::Calls;
use slalom_protocol::calls;
use slalom_render::json::{Notation, print_one};

#[derive(Clone, Copy, Default)]
enum Sorting {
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
    sorting: Sorting,
    resets: bool,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let rows = [
        flag("all", "show the figures, which is the default", |o: &mut Options, _| set(&mut o.resets, false)).short('a'),
        valued("cluster", "NAME", "the cluster to ask, which must be this one",
            |o: &mut Options, given| set(&mut o.cluster, Some(given.text()))).short('M').aliases(&["clusters"]).variables(&["SLURM_CLUSTERS"]),
        optional("json", "VERSION", "print JSON", |o: &mut Options, given| set(&mut o.notation, Some(Notation::chosen(given)?))),
        optional("yaml", "VERSION", "print YAML", |o: &mut Options, given| set(&mut o.notation, Some(Notation::chosen(given)?))),
        flag("no-trunc", "changes nothing, as no line is cut short", |_, _| Ok(())),
        flag("reset", "start counting afresh; for operators", |o: &mut Options, _| set(&mut o.resets, true)).short('r'),
        flag("sort-by-id", "order requests by number", |o: &mut Options, _| set(&mut o.sorting, Sorting::Id)).short('i'),
        flag("sort-by-time", "order requests by total time", |o: &mut Options, _| set(&mut o.sorting, Sorting::TotalTime)).short('t'),
        flag("sort-by-time2", "order requests by mean time", |o: &mut Options, _| set(&mut o.sorting, Sorting::MeanTime)).short('T'),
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
    if options.resets {
        client
            .call(calls::reset_diagnostics())
            .map_err(|refusal| Failure::refused_bare("slurm_reset_statistics", &refusal))?;
        output::line("Reset scheduling statistics");
        return Ok(0);
    }
    let mut seen = client
        .call(calls::diagnostics())
        .map_err(|refusal| Failure::refused_bare("slurm_get_statistics", &refusal))?;
    for calls in [&mut seen.counts.by_kind, &mut seen.counts.by_user] {
        sort(calls, options.sorting);
    }
    // The probes' details are not for everyone.
    let parts = client.call_once(calls::health()).unwrap_or_default();
    match options.notation {
        Some(notation) => {
            let own = [("slalom", json::own(&seen, &parts))];
            print_one(
                notation,
                &client.contact().cluster_name,
                "statistics",
                json::statistics(&seen),
                &own,
            )?;
        }
        None => output::print(text::report(&seen, &parts)),
    }
    Ok(0)
}

fn sort(calls: &mut [Calls], sorting: Sorting) {
    let weight = |calls: &Calls| match sorting {
        Sorting::Count => calls.count,
        Sorting::Id => 0,
        Sorting::TotalTime => calls.time.total,
        Sorting::MeanTime => calls.mean_time(),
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
