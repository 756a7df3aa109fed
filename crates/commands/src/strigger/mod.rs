//! strigger: sets, lists and clears triggers.

mod options;

use std::ffi::OsString;
use std::path::Path;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::{Fault, Refusal, Trigger, TriggerSpec, hostlist};
use slalom_protocol::{Reply, Request};

pub use options::table;
use options::{Mode, Options};

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let mut options = table().parse_without_operands(arguments)?;
    options.modes.dedup();
    let filter = options.filter.clone();
    let (doing, request) = match options.modes[..] {
        [Mode::Set] => ("slurm_set_trigger", Request::SetTrigger(spec(&options)?)),
        [Mode::Get] => ("slurm_get_triggers", Request::Triggers(filter)),
        [Mode::Clear] if filter.id.or(filter.user).is_none() && filter.job.is_none() => {
            return Err(Failure::error(
                "You must specify a --id, --jobid, or --user to clear",
            ));
        }
        [Mode::Clear] => ("slurm_clear_trigger", Request::ClearTriggers(filter)),
        _ => {
            return Err(Failure::error(
                "You must use exactly one of the following options: --set, --get or --clear",
            ));
        }
    };
    let client = connect::client_for(options.clusters.as_deref())?;
    match client.call(request) {
        Ok(Reply::Triggers(triggers)) => {
            if !options.without_header {
                row([
                    "TRIG_ID", "RES_TYPE", "RES_ID", "TYPE", "OFFSET", "USER", "FLAGS", "PROGRAM",
                ]);
            }
            triggers.iter().for_each(|trigger| show(trigger));
        }
        Ok(_) if options.verbose => output::say(if options.modes[0] == Mode::Set {
            "trigger set"
        } else {
            "cleared"
        }),
        Ok(_) => {}
        Err(Refusal { fault, .. }) if options.quiet && fault == Fault::NO_SUCH_TRIGGER => {}
        Err(refusal) => return Err(Failure::refused_bare(doing, &refusal)),
    }
    Ok(0)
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
