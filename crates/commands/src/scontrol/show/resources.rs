//! `scontrol show resources JOB`: the cores, memory and generic resources that a job holds on each
//! of its nodes.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, JobFilter, JobRef, NodeShare};
use slalom_protocol::calls;
use slalom_render::job::{narrow, one_named};
use slalom_render::job_json::{self, Machines};
use slalom_render::json;

use super::Style;

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let id = name.ok_or_else(|| Failure::bare("missing JobId"))?;
    let not_found = || {
        Failure::error(format_args!(
            "JobId={id} lookup failed: {}",
            Fault::INVALID_JOB
        ))
    };
    let wanted = JobRef::parse_list(id).ok().filter(|ids| ids.len() == 1);
    let wanted = wanted.ok_or_else(not_found)?;
    let filter = JobFilter {
        jobs: wanted.clone(),
        ..JobFilter::default()
    };
    let client = connect::client()?;
    let with_steps = false;
    let mut listing = client.call(calls::jobs(filter, with_steps))?;
    narrow(&mut listing.jobs, &wanted);
    let job = one_named(&listing.jobs, id).ok_or_else(not_found)?;
    let shares = job_json::held_shares(job);
    if shares.is_empty() {
        return Err(Failure::error(format_args!("JobId={id} not running")));
    }

    let machines = Machines::load(&client)?;
    if let Some(notation) = style.notation() {
        let describe = |share: &NodeShare| job_json::layout(share, &machines);
        json::print(
            notation,
            &listing.about.cluster_name,
            "nodes",
            shares,
            describe,
            &[],
        )?;
    } else {
        for share in shares {
            print(share, &machines);
        }
    }
    Ok(0)
}

fn print(share: &NodeShare, machines: &Machines) {
    output::line(format_args!(
        "Node={} AbstractCores={} Memory={}",
        share.node,
        machines.core_mask(share),
        share.memory.0
    ));
    for gres in &share.gres {
        let mut line = format!(" Gres={} ", gres.name);
        if let Some(kind) = &gres.kind {
            line.push_str(&format!("Type={kind} "));
        }
        line.push_str(&format!("Count={} ", gres.count));
        if !gres.devices.is_empty() {
            line.push_str(&format!("Index={}", gres.devices));
        }
        output::line(line);
    }
}
