//! strigger: sets, lists and clears triggers.

mod options;

use std::ffi::OsString;
use std::path::Path;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Refusal, Trigger, TriggerSpec, hostlist};
use slalom_protocol::calls;

pub use options::table;
use options::{Mode, Options};

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let mut options = table().parse_without_operands(arguments)?;
    options.modes.dedup();
    let filter = options.filter.clone();
    let client = || connect::client_for(options.clusters.as_deref());
    let confirm = |text| {
        if options.verbose {
            output::say(text);
        }
    };
    let (doing, outcome) = match options.modes[..] {
        [Mode::Set] => {
            let call = calls::set_trigger(spec(&options)?);
            (
                "slurm_set_trigger",
                client()?.call(call).map(|()| confirm("trigger set")),
            )
        }
        [Mode::Get] => {
            let found = client()?.call(calls::triggers(filter));
            (
                "slurm_get_triggers",
                found.map(|triggers| list(&triggers, &options)),
            )
        }
        [Mode::Clear] if filter.id.or(filter.user).is_none() && filter.job.is_none() => {
            return Err(Failure::error(
                "You must specify a --id, --jobid, or --user to clear",
            ));
        }
        [Mode::Clear] => {
            let cleared = client()?.call(calls::clear_triggers(filter));
            ("slurm_clear_trigger", cleared.map(|()| confirm("cleared")))
        }
        _ => {
            return Err(Failure::error(
                "You must use exactly one of the following options: --set, --get or --clear",
            ));
        }
    };
    match outcome {
        Ok(()) => Ok(0),
        Err(Refusal { fault, .. }) if options.quiet && fault == Fault::NO_SUCH_TRIGGER => Ok(0),
        Err(refusal) => Err(Failure::refused_bare(doing, &refusal)),
    }
}

fn list(triggers: &[slalom_model::Shared<Trigger>], options: &Options) {
    if !options.without_header {
        row([
            "TRIG_ID", "RES_TYPE", "RES_ID", "TYPE", "OFFSET", "USER", "FLAGS", "PROGRAM",
        ]);
    }
    for trigger in triggers {
        show(trigger);
    }
}

fn spec(options: &Options) -> Result<TriggerSpec, Failure> {
    let filter = &options.filter;
    if filter.events.is_empty() {
        return Err(Failure::error("You must specify a trigger")
            .hint("name an event, such as --fini or --down"));
    }
    let program = options
        .program
        .clone()
        .ok_or_else(|| Failure::error("You must specify a --program value"))?;
    if filter.job.is_none() && filter.events.iter().any(|event| event.needs_job()) {
        return Err(Failure::error("You must specify a --jobid value"));
    }
    if filter.job.is_some() && filter.nodes.is_some() {
        return Err(Failure::error("--jobid and --node cannot be used together")
            .hint("a job's trigger watches its nodes"));
    }
    if filter.id.or(filter.user).is_some() {
        return Err(Failure::error(
            "--id and --user go only with --get and --clear",
        ));
    }
    if !program.starts_with('/') {
        return Err(Failure::error("The --program value must start with \"/\""));
    }
    if !program
        .split_whitespace()
        .next()
        .is_some_and(|path| Path::new(path).is_file())
    {
        return Err(Failure::error("Invalid --program value, file not found"));
    }
    Ok(TriggerSpec {
        events: filter.events.clone(),
        job: filter.job,
        nodes: filter.nodes.clone().unwrap_or_default(),
        offset_seconds: options.offset_seconds,
        program,
        is_permanent: options.is_permanent,
    })
}

fn show(
    Trigger {
        id, owner, spec, ..
    }: &Trigger,
) {
    let mut nodes: Vec<_> = spec.nodes.iter().collect();
    nodes.sort_by(|left, right| hostlist::natural_order(left, right));
    let (kind, resource) = match spec.job {
        Some(job) => ("job", job.to_string()),
        None if nodes.is_empty() => ("node", "*".to_owned()),
        None => ("node", hostlist::fold(nodes)),
    };
    let events = spec
        .events
        .iter()
        .map(|event| event.name())
        .collect::<Vec<_>>()
        .join(",");
    let (offset, flags) = (
        spec.offset_seconds.to_string(),
        if spec.is_permanent { "PERM" } else { "" },
    );
    row([
        &id.to_string(),
        kind,
        &resource,
        &events,
        &offset,
        &owner.user,
        flags,
        &output::printable(&spec.program),
    ]);
}

fn row([id, kind, resource, events, offset, user, flags, program]: [&str; 8]) {
    output::line(format_args!(
        "{id:>7} {kind:9} {resource:>7} {events:35} {offset:>6} {user:8} {flags:5} {program}"
    ));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_option_of_slurms_has_a_row() {
        slalom_test_data::assert_has_every_option("strigger", &super::table());
    }
}
