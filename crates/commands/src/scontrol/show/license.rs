//! `scontrol show licenses`.

use slalom_console::{Failure, output};
use slalom_model::License;
use slalom_os::clock;
use slalom_protocol::Cluster;
use slalom_render::json::{self, moment};
use slalom_render::license::reserved_count;
use slalom_render::time::Clock;

use super::record::Record;
use super::{Style, load_cluster};

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let mut cluster = load_cluster("slurm_load_licenses")?;
    let has_licenses = !cluster.licenses.is_empty();
    if let Some(name) = name {
        cluster.licenses.retain(|license| license.name == name);
    }
    if let Some(notation) = style.notation() {
        json::print(
            notation,
            &cluster.about.cluster_name,
            "licenses",
            &cluster.licenses,
            |license| slalom_render::license::json(license, &cluster),
            &[("last_update", moment(Some(clock::now())))],
        )?;
        return Ok(0);
    }
    cluster
        .licenses
        .sort_by(|left, right| left.name.cmp(&right.name));
    if !has_licenses && !style.quiet {
        output::line("No licenses configured in Slurm.");
    }
    for license in &cluster.licenses {
        // Unlike other records, licenses have no blank line between them.
        let text = describe(license, &cluster, style).text(style.one_line);
        output::line(text.trim_end());
    }
    Ok(0)
}

fn describe(license: &License, cluster: &Cluster, style: &Style) -> Record {
    let mut out = Record::new();
    out.pair("LicenseName", &license.name);
    out.line()
        .blanks(if style.one_line { 0 } else { 1 })
        .pair("Total", license.total)
        .pair("Used", license.used)
        .pair("Free", license.free())
        .pair("Reserved", reserved_count(license, cluster))
        .pair(
            "Remote",
            if license.remote.is_some() {
                "yes"
            } else {
                "no"
            },
        );
    if let Some(remote) = license.remote {
        out.line()
            .blanks(if style.one_line { 0 } else { 1 })
            .pair("LastConsumed", remote.last_consumed)
            .pair("LastDeficit", remote.deficit)
            .pair("LastUpdate", Clock::read().show(remote.updated_at));
    }
    out
}
