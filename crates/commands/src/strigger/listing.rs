//! The table that `strigger --get` prints.

use slalom_console::output;
use slalom_model::{Shared, Trigger, hostlist};

const HEADER: [&str; 8] = [
    "TRIG_ID", "RES_TYPE", "RES_ID", "TYPE", "OFFSET", "USER", "FLAGS", "PROGRAM",
];

pub fn print(triggers: &[Shared<Trigger>], with_header: bool) {
    if with_header {
        print_row(HEADER);
    }
    for trigger in triggers {
        print_trigger(trigger);
    }
}

fn print_trigger(trigger: &Trigger) {
    let spec = &trigger.spec;
    let mut nodes: Vec<_> = spec.nodes.iter().collect();
    nodes.sort_by(|left, right| hostlist::natural_order(left, right));
    let (kind, resource) = match spec.job {
        Some(job) => ("job", job.to_string()),
        None if nodes.is_empty() => ("node", "*".to_owned()),
        None => ("node", hostlist::fold(nodes)),
    };
    let events: Vec<_> = spec.events.iter().map(|event| event.name()).collect();
    print_row([
        &trigger.id.to_string(),
        kind,
        &resource,
        &events.join(","),
        &spec.offset_seconds.to_string(),
        &trigger.owner.user,
        if spec.is_permanent { "PERM" } else { "" },
        &output::printable(&spec.program),
    ]);
}

fn print_row(cells: [&str; 8]) {
    let [id, kind, resource, events, offset, user, flags, program] = cells;
    output::line(format_args!(
        "{id:>7} {kind:9} {resource:>7} {events:35} {offset:>6} {user:8} {flags:5} {program}"
    ));
}
