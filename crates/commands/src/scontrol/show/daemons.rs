//! `scontrol show daemons` and `aliases`: what slurm.conf puts on a host.

use slalom_client::connect;
use slalom_config::short_host_name;
use slalom_console::{Failure, output};

use super::{Style, load_cluster};

/// Prints the daemons that should run on this host.
pub fn show(_: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let host = short_host_name();
    let is_here = |name: &str| name == "localhost" || name.split('.').next() == Some(&host);
    let mut daemons = Vec::new();
    let client = connect::client()?;
    let controllers = &client.contact().controllers;
    if controllers
        .iter()
        .any(|controller| is_here(&controller.name))
    {
        daemons.push("slurmctld");
    }
    let nodes = load_cluster("slurm_load_node")?.nodes;
    if nodes.iter().any(|node| is_here(&node.spec.host)) {
        daemons.push("slurmd");
    }
    output::line(daemons.join(" "));
    Ok(0)
}

/// Prints the nodes on a host, by default this one.
pub fn show_aliases(host: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let host = host.map_or_else(short_host_name, str::to_owned);
    let nodes = load_cluster("slurm_load_node")?.nodes;
    let names: Vec<_> = nodes
        .iter()
        .filter(|node| node.spec.host == host)
        .map(|node| node.spec.name.as_str())
        .collect();
    if !names.is_empty() {
        output::line(names.join(" "));
    }
    Ok(0)
}
