//! sinfo: lists partitions and their nodes, or reservations.
//!
//! The controller sends the whole cluster, and all filtering happens here. Nodes that look alike in
//! the chosen columns share a line. Start at `print_table`.
//!
//! | file | its job |
//! |---|---|
//! | `options.rs`, `states.rs` | the table of options, and the value of `--states` |
//! | `lines.rs` | filters the nodes, and groups them into lines |
//! | `fields.rs` | one row for each column of `--format` and `--Format` |
//! | `json.rs` | `--json` and `--yaml` |

mod fields;
mod json;
mod lines;
mod options;
mod states;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::Write;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_protocol::{Cluster, calls};
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::page::Page;
use slalom_render::time::Clock;
use slalom_render::{partition, reservation};

use fields::{Column, FIELDS};
use options::Options;
pub use options::table;

const DEFAULT_FORMAT: &str = "%#P %.5a %.10l %.6D %.6t %N";
const LONG_FORMAT: &str = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N";
const SUMMARY_FORMAT: &str = "%#P %.5a %.10l %.16F %N";
const NODES_FORMAT: &str = "%#N %.6D %.#P %6t";
const NODES_LONG_FORMAT: &str = "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E";
const REASONS_FORMAT: &str = "%20E %9u %19H %N";
const REASONS_LONG_FORMAT: &str = "%20E %12U %19H %6t %N";

/// By partition, in the order of slurm.conf, and then by state.
const DEFAULT_SORT: &str = "#P,-t";
/// By node name.
const NODES_SORT: &str = "N";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    if let Some(operand) = operands.first() {
        output::hint(format_args!(
            "{operand:?} has no effect: name nodes with -n, and partitions with -p"
        ));
    }
    let (mut layout, order) = layout_and_order(&options)?;
    let client = options.frame.client()?;
    options
        .frame
        .repeat(|| list(&client, &options, &mut layout, &order))
}

fn list(
    client: &Client,
    options: &Options,
    layout: &mut Layout<Column>,
    order: &Order<Column>,
) -> Result<(), Failure> {
    let mut cluster = client
        .call(calls::cluster())
        .map_err(|refusal| Failure::refused_bare("slurm_load_partitions", &refusal))?;
    if options.reservations {
        return list_reservations(&cluster, options);
    }
    cluster
        .check_partitions()
        .map_err(|refusal| Failure::refused_bare("slurm_load_partitions", &refusal))?;
    cluster
        .drop_private_nodes()
        .map_err(|refusal| Failure::refused_bare("slurm_load_node", &refusal))?;

    let clock = Clock::read();
    if let Some(notation) = options.notation {
        return json::print(notation, &cluster, options, &clock);
    }
    options
        .frame
        .open_table(&clock, &cluster.about.cluster_name);
    print_table(
        &cluster,
        options,
        layout,
        order,
        &clock,
        &mut Page::default(),
    );
    Ok(())
}

fn list_reservations(cluster: &Cluster, options: &Options) -> Result<(), Failure> {
    let clock = Clock::read();
    let reservations = reservation::all(cluster);
    if let Some(notation) = options.notation {
        return reservation::print_json(notation, cluster, &reservations, clock.now);
    }
    options
        .frame
        .open_table(&clock, &cluster.about.cluster_name);
    reservation::print_table(&reservations, !options.frame.no_header, &clock);
    Ok(())
}

/// The columns and the sort order. A format on the command line comes first, then one that an
/// option implies, and then `SINFO_FORMAT`. That variable does override plain `--long`.
fn layout_and_order(options: &Options) -> Result<(Layout<Column>, Order<Column>), Failure> {
    options.frame.check(options.format.as_ref())?;
    let long = options.frame.long;
    let format = match &options.format {
        Some(format) if format.typed => format.clone(),
        _ if options.summary => Format::letters(SUMMARY_FORMAT),
        _ if options.each_node => Format::letters(if long {
            NODES_LONG_FORMAT
        } else {
            NODES_FORMAT
        }),
        _ if options.reasons => Format::letters(if long {
            REASONS_LONG_FORMAT
        } else {
            REASONS_FORMAT
        }),
        Some(format) => format.clone(),
        None => Format::letters(if long { LONG_FORMAT } else { DEFAULT_FORMAT }),
    };
    let sort = match &options.sort {
        Some(sort) => sort.as_str(),
        None if options.each_node => NODES_SORT,
        None => DEFAULT_SORT,
    };
    Ok((Layout::read(&format, &FIELDS)?, Order::read(sort, &FIELDS)?))
}

fn print_table(
    cluster: &Cluster,
    options: &Options,
    layout: &mut Layout<Column>,
    order: &Order<Column>,
    clock: &Clock,
    out: &mut impl Write,
) {
    let partitions = partition::all(cluster);
    let shown: Vec<_> = layout.fields().map(|field| &field.value).collect();
    let is_named = options.frame.clusters.is_some();
    let name = is_named.then_some(cluster.about.cluster_name.as_str());
    let mut lines = lines::group_nodes(&partitions, &shown, options, clock, name);
    lines.sort_by_cached_key(|line| order.keys(|column| (column.cell)(line)));
    layout.fit(|column| {
        let widths = lines
            .iter()
            .map(|line| (column.cell)(line).text().chars().count());
        widths.max().unwrap_or(0)
    });
    if !options.frame.no_header {
        layout.header(out);
    }
    for line in &lines {
        layout.line(out, |field| (field.value.cell)(line));
    }
}
