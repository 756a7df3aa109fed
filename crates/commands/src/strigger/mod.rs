//! `strigger`: sets, lists and clears triggers.
//!
//! A trigger runs a program on the controller's host when something happens to a job or a node.
//! [`main`] turns `--set`, `--get` or `--clear` into one call. `options.rs` has a row for each
//! event, and `listing.rs` prints the table.

mod listing;
mod options;

use std::ffi::OsString;
use std::path::Path;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Refusal, TriggerSpec};
use slalom_protocol::calls;

pub use options::table;
use options::{Mode, Options};

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let mut options = table().parse_without_operands(arguments)?;
    options.modes.dedup();
    match options.modes[..] {
        [Mode::Set] => set(&options),
        [Mode::Get] => get(&options),
        [Mode::Clear] => clear(&options),
        _ => Err(Failure::error(
            "You must use exactly one of the following options: --set, --get or --clear",
        )),
    }
}

fn set(options: &Options) -> Result<u8, Failure> {
    let trigger = trigger_spec(options)?;
    let client = connect::client_for(options.clusters.as_deref())?;
    if let Err(refusal) = client.call(calls::set_trigger(trigger)) {
        return on_refusal("slurm_set_trigger", &refusal, options);
    }
    if options.verbose {
        output::say("trigger set");
    }
    Ok(0)
}

fn get(options: &Options) -> Result<u8, Failure> {
    let client = connect::client_for(options.clusters.as_deref())?;
    match client.call(calls::triggers(options.filter.clone())) {
        Ok(triggers) => listing::print(&triggers, !options.without_header),
        Err(refusal) => return on_refusal("slurm_get_triggers", &refusal, options),
    }
    Ok(0)
}

fn clear(options: &Options) -> Result<u8, Failure> {
    let filter = &options.filter;
    if filter.id.is_none() && filter.job.is_none() && filter.user.is_none() {
        return Err(Failure::error(
            "You must specify a --id, --jobid, or --user to clear",
        ));
    }
    let client = connect::client_for(options.clusters.as_deref())?;
    if let Err(refusal) = client.call(calls::clear_triggers(filter.clone())) {
        return on_refusal("slurm_clear_trigger", &refusal, options);
    }
    if options.verbose {
        output::say("cleared");
    }
    Ok(0)
}

/// `slurm_function` is the name with which Slurm starts the error line.
fn on_refusal(slurm_function: &str, refusal: &Refusal, options: &Options) -> Result<u8, Failure> {
    if options.quiet && refusal.fault == Fault::NO_SUCH_TRIGGER {
        return Ok(0);
    }
    Err(Failure::refused_bare(slurm_function, refusal))
}

/// The trigger that the options of `--set` describe.
fn trigger_spec(options: &Options) -> Result<TriggerSpec, Failure> {
    let filter = &options.filter;
    if filter.events.is_empty() {
        return Err(Failure::error("You must specify a trigger")
            .hint("name an event, such as --fini or --down"));
    }
    let Some(program) = &options.program else {
        return Err(Failure::error("You must specify a --program value"));
    };
    if filter.job.is_none() && filter.events.iter().any(|event| event.needs_job()) {
        return Err(Failure::error("You must specify a --jobid value"));
    }
    if filter.job.is_some() && filter.nodes.is_some() {
        return Err(Failure::error("--jobid and --node cannot be used together")
            .hint("a job's trigger watches its nodes"));
    }
    if filter.id.is_some() || filter.user.is_some() {
        return Err(Failure::error(
            "--id and --user go only with --get and --clear",
        ));
    }
    if !program.starts_with('/') {
        return Err(Failure::error("The --program value must start with \"/\""));
    }
    // Arguments may follow the path.
    let path = program.split_whitespace().next().unwrap_or_default();
    if !Path::new(path).is_file() {
        return Err(Failure::error("Invalid --program value, file not found"));
    }
    Ok(TriggerSpec {
        events: filter.events.clone(),
        job: filter.job,
        nodes: filter.nodes.clone().unwrap_or_default(),
        offset_seconds: options.offset_seconds,
        program: program.clone(),
        is_permanent: options.is_permanent,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("strigger", &super::table());
    }
}
