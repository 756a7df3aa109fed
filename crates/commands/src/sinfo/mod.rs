//! sinfo: lists partitions and their nodes.

mod fields;
mod json;
mod lines;
mod options;
mod states;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::Write;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_protocol::Cluster;
use slalom_protocol::calls;
use slalom_render::layout::{Format, Layout};
use slalom_render::order::Order;
use slalom_render::page::Page;
use slalom_render::time::Clock;
use slalom_render::{partition, reservation};

use fields::{FIELDS, Value};
use options::Options;
pub use options::table;

const DEFAULT: &str = "%#P %.5a %.10l %.6D %.6t %N";
const LONG: &str = "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N";
const SUMMARY: &str = "%#P %.5a %.10l %.16F %N";
const NODES: &str = "%#N %.6D %.#P %6t";
const NODES_LONG: &str = "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E";
const REASONS: &str = "%20E %9u %19H %N";
const REASONS_LONG: &str = "%20E %12U %19H %6t %N";

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    if let Some(operand) = operands.first() {
        output::hint(format_args!(
            "{operand:?} has no effect: name nodes with -n, and partitions with -p"
        ));
    }
    let (mut layout, order) = arrangement(&options)?;
    let client = connect::client_for(options.frame.clusters.as_deref())?;
    options.frame.repeat(|| {
        let mut cluster = client
            .call(calls::cluster())
            .map_err(|refusal| Failure::refused_bare("slurm_load_partitions", &refusal))?;
        if !options.reservations {
            cluster
                .check_partitions()
                .map_err(|refusal| Failure::refused_bare("slurm_load_partitions", &refusal))?;
            cluster
                .drop_private_nodes()
                .map_err(|refusal| Failure::refused_bare("slurm_load_node", &refusal))?;
        }
        let (clock, name) = (Clock::read(), &cluster.about.cluster_name);
        match options.notation {
            Some(notation) if options.reservations => {
                return reservation::print_json(
                    notation,
                    &cluster,
                    &reservation::all(&cluster),
                    clock.now,
                );
            }
            Some(notation) => return json::print(notation, &cluster, &options, &clock),
            None if options.reservations => reservation::print_table(
                &reservation::all(&cluster),
                !options.frame.no_header,
                &clock,
            ),
            None => {
                options.frame.open_table(&clock, name);
                tabulate(
                    &cluster,
                    &options,
                    &mut layout,
                    &order,
                    &clock,
                    &mut Page::default(),
                );
            }
        }
        Ok(())
    })
}

fn arrangement(options: &Options) -> Result<(Layout<Value>, Order<Value>), Failure> {
    options.frame.check(options.format.as_ref())?;
    let long = options.frame.long;
    let format = match &options.format {
        Some(format) if format.typed => format.clone(),
        _ if options.summary => Format::letters(SUMMARY),
        _ if options.each_node => Format::letters(if long { NODES_LONG } else { NODES }),
        _ if options.reasons => Format::letters(if long { REASONS_LONG } else { REASONS }),
        Some(format) => format.clone(),
        None => Format::letters(if long { LONG } else { DEFAULT }),
    };
    let sort = options
        .sort
        .as_deref()
        .unwrap_or(if options.each_node { "N" } else { "#P,-t" });
    Ok((Layout::read(&format, &FIELDS)?, Order::read(sort, &FIELDS)?))
}

fn tabulate(
    cluster: &Cluster,
    options: &Options,
    layout: &mut Layout<Value>,
    order: &Order<Value>,
    clock: &Clock,
    out: &mut impl Write,
) {
    let partitions = partition::all(cluster);
    let shown: Vec<_> = layout.fields().map(|field| &field.value).collect();
    let mut lines = lines::merge(&partitions, &shown, options, clock);
    lines.sort_by_cached_key(|line| order.keys(|value| (value.of)(line)));
    layout.fit(|value| {
        lines
            .iter()
            .map(|line| (value.of)(line).text().chars().count())
            .max()
            .unwrap_or(0)
    });
    if !options.frame.no_header {
        layout.header(out);
    }
    lines
        .iter()
        .for_each(|line| layout.line(out, |field| (field.value.of)(line)));
}
