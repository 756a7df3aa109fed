//! `scontrol show` for what belongs to the cluster as a whole: its configuration, licenses and daemons.

use serde_json::json;
use slalom_client::connect;
use slalom_config::short_host_name;
use slalom_console::{Failure, output};
use slalom_model::{License, hostlist};
use slalom_os::clock;
use slalom_protocol::calls;
use slalom_render::json::{self, moment};
use slalom_render::page::Page;
use slalom_render::time::Clock;

use super::record::Record;
use super::{Style, load_cluster, not_loaded};

/// With a name, only the keys that begin with it.
pub fn config(key: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let (client, clock) = (connect::client()?, Clock::read());
    let settings = client
        .call(calls::settings())
        .map_err(|refusal| not_loaded("slurm_load_ctl_conf", &refusal))?;
    let start = key.unwrap_or_default().to_lowercase();
    let mut page = Page::default();
    page.push(format!(
        "Configuration data as of {}\n",
        clock.show(clock.now)
    ));
    for (key, value) in settings
        .iter()
        .filter(|(key, _)| key.to_lowercase().starts_with(&start))
    {
        page.push(format!("{key:23} = {}\n", output::printable(value)));
    }
    if key.is_none() {
        let pong = client.call(calls::ping()).ok();
        page.push("\n");
        for host in crate::scontrol::daemons::Standing::of(client.contact(), pong.as_ref()) {
            page.push(format!("{host}\n"));
        }
    }
    Ok(0)
}

pub fn licenses(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let mut cluster = load_cluster("slurm_load_licenses")?;
    let is_empty = cluster.licenses.is_empty();
    cluster
        .licenses
        .retain(|license| name.is_none_or(|name| license.name == name));
    let free = |license: &License| license.total.saturating_sub(license.used);
    let reserved = |license: &License| {
        let active = cluster
            .reservations
            .iter()
            .filter(|own| own.period.contains(clock::now()));
        let counts = active
            .flat_map(|own| &own.licenses)
            .filter(|own| own.name == license.name);
        counts.fold(0_u32, |sum, own| sum.saturating_add(own.count))
    };
    if let Some(notation) = style.notation() {
        let describe = |license: &License| {
            json!({
                "LicenseName": license.name, "Total": license.total, "Used": license.used, "Free": free(license),
                "Remote": false, "Reserved": reserved(license), "LastConsumed": 0, "LastDeficit": 0, "LastUpdate": 0,
            })
        };
        let times = [("last_update", moment(Some(clock::now())))];
        json::print(
            notation,
            &cluster.about.cluster_name,
            "licenses",
            &cluster.licenses,
            describe,
            &times,
        )?;
        return Ok(0);
    }
    if is_empty && !style.quiet {
        output::line("No licenses configured in Slurm.");
    }
    for license in &cluster.licenses {
        let mut out = Record::new();
        out.pair("LicenseName", &license.name)
            .line()
            .blanks((!style.one_line).into());
        out.pair("Total", license.total)
            .pair("Used", license.used)
            .pair("Free", free(license));
        output::line(
            out.pair("Reserved", reserved(license))
                .pair("Remote", "no")
                .text(style.one_line)
                .trim_end(),
        );
    }
    Ok(0)
}

/// With a name, that switch, or the switches above that node.
pub fn topology(name: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let mut switches = connect::client()?
        .call(calls::topology())
        .map_err(|refusal| not_loaded("slurm_load_topo", &refusal))?;
    if switches.is_empty() {
        output::error("No topology information available");
        return Ok(0);
    }
    if let Some(name) = name {
        switches
            .retain(|switch| switch.name == name || switch.nodes.iter().any(|node| node == name));
        if switches.is_empty() {
            return Err(Failure::error(format_args!(
                "Topology information contains no switch or node named {name}"
            )));
        }
    }
    for switch in &switches {
        let mut out = Record::new();
        out.pair("SwitchName", &switch.name)
            .pair("Level", switch.level)
            .pair("LinkSpeed", switch.link_speed);
        out.pair("Nodes", hostlist::fold(&switch.nodes));
        out.maybe(
            "Switches",
            (!switch.switches.is_empty()).then(|| hostlist::fold(&switch.switches)),
        );
        output::print(out.text(true));
    }
    Ok(0)
}

/// The daemons that should run on this host.
pub fn daemons(_: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let host = short_host_name();
    let is_here = |name: &str| name == "localhost" || name.split('.').next() == Some(&host);
    let controls = connect::client()?
        .contact()
        .controllers
        .iter()
        .any(|controller| is_here(&controller.name));
    let computes = load_cluster("slurm_load_node")?
        .nodes
        .iter()
        .any(|node| is_here(&node.spec.host));
    let daemons = [("slurmctld", controls), ("slurmd", computes)];
    output::line(
        daemons
            .into_iter()
            .filter_map(|(name, runs)| runs.then_some(name))
            .collect::<Vec<_>>()
            .join(" "),
    );
    Ok(0)
}

/// The nodes on a host, by default this one.
pub fn aliases(host: Option<&str>, _: &Style) -> Result<u8, Failure> {
    let host = host.map_or_else(short_host_name, str::to_owned);
    let nodes = load_cluster("slurm_load_node")?.nodes;
    let names: Vec<_> = nodes
        .iter()
        .filter(|node| node.spec.host == host)
        .map(|node| &*node.spec.name)
        .collect();
    if !names.is_empty() {
        output::line(names.join(" "));
    }
    Ok(0)
}
