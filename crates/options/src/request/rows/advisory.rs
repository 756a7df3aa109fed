//! Options that have no effect here, but whose values are checked. The job's record shows most of
//! them, as it does in Slurm, so a site's prolog or job_submit.lua may act on them.

use slalom_console::Failure;
use slalom_model::{KeptOption, duration};

use super::shared_row::{SharedRow, advisory, kept_advisory, prefixed};
use super::values::{BAD_VALUE_STATUS, any_value, choice, invalid};
use crate::request::Request;
use crate::{Given, Takes};

const GPU_FREQUENCIES: [&str; 4] = ["low", "medium", "high", "highm1"];
/// In the order and spelling in which Slurm prints them.
const PROFILE_KINDS: [&str; 4] = ["Energy", "Lustre", "Network", "Task"];

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        kept_advisory(KeptOption::BootDelay, "MINUTES",
            "nodes are never rebooted to change their features", check_boot_delay)
            .and_later_components().variables(prefixed!("DELAY_BOOT")),
        kept_advisory(KeptOption::ClusterConstraint, "FEATURES",
            "Slalom has no federations of clusters", any_value)
            .and_later_components(),
        kept_advisory(KeptOption::GpuFrequency, "FREQUENCY",
            "Slalom leaves the clocks of GPUs alone", check_gpu_frequency)
            .variables(prefixed!("GPU_FREQ")),
        kept_advisory(KeptOption::Network, "OPTIONS",
            "Slalom does not set up network hardware", any_value)
            .variables(prefixed!("NETWORK")),
        advisory("oom-kill-step", Takes::Optional("0|1"),
            "a step that runs out of memory always ends whole")
            .checked_by(|_, given| choice(given, &[("", ()), ("0", ()), ("1", ())])),
        kept_advisory(KeptOption::Profile, "KINDS",
            "Slalom records each step's totals, not a time series", profile)
            .and_later_components().variables(prefixed!("PROFILE")),
    ]
}

fn check_boot_delay(_: &mut Request, given: &Given) -> Result<(), Failure> {
    duration::parse_seconds(&given.text()).map_err(|cause| invalid(given, cause))?;
    Ok(())
}

/// `[memory=]VALUE` and `verbose`, with commas between them.
fn check_gpu_frequency(_: &mut Request, given: &Given) -> Result<(), Failure> {
    let is_known = |item: &String| {
        let value = item.strip_prefix("memory=").unwrap_or(item);
        item == "verbose" || GPU_FREQUENCIES.contains(&value) || value.parse::<u32>().is_ok()
    };
    if given.list().iter().all(is_known) {
        return Ok(());
    }
    let usage = "it takes low, medium, high, highm1 or megahertz, each also after memory=";
    Err(Failure::error(format_args!(
        "Invalid --gpu-freq argument: gpu:{}",
        given.text()
    ))
    .hint(given.locate(usage))
    .status(BAD_VALUE_STATUS))
}

/// As in Slurm, one known kind makes up for unknown ones.
fn profile(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let words = given.list();
    let is_named = |kind: &&str| words.iter().any(|word| word.eq_ignore_ascii_case(kind));
    let kinds = match ["None", "All"].into_iter().find(is_named) {
        Some(word) => word.to_owned(),
        None => Vec::from_iter(PROFILE_KINDS.into_iter().filter(is_named)).join(","),
    };
    if kinds.is_empty() {
        let usage = "it takes All, None, or some of Energy, Lustre, Network and Task";
        return Err(
            Failure::error(format_args!("invalid --profile={} option", given.text()))
                .hint(given.locate(usage))
                .status(BAD_VALUE_STATUS),
        );
    }
    request.spec.keep(KeptOption::Profile, Some(kinds));
    Ok(())
}
