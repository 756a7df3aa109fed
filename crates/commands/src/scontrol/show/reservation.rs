//! `scontrol show reservation`.

use slalom_console::Failure;
use slalom_model::duration;
use slalom_render::cell::{NULL, joined};
use slalom_render::reservation::{self, ReservationView};
use slalom_render::time::Clock;

use super::record::{self, Record};
use super::{Style, load_cluster};

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let (cluster, clock) = (load_cluster("slurm_load_reservations")?, Clock::read());
    let mut chosen = reservation::all(&cluster);
    chosen.retain(|view| name.is_none_or(|name| view.reservation.name == name));
    match (style.notation(), name) {
        (_, Some(name)) if chosen.is_empty() => return style.not_found("Reservation", name),
        (Some(notation), _) => reservation::print_json(notation, &cluster, &chosen, clock.now)?,
        (None, _) if chosen.is_empty() => return style.none("reservations"),
        (None, _) => record::print(chosen.iter().map(|view| describe(view, &clock)), style),
    }
    Ok(0)
}

fn describe(view: &ReservationView, clock: &Clock) -> Record {
    let (own, mut out) = (view.reservation, Record::new());
    out.pair("ReservationName", &own.name)
        .pair("StartTime", clock.show(own.period.start))
        .pair("EndTime", clock.show(own.period.end))
        .pair("Duration", duration::long(own.period.seconds()));
    out.line()
        .pair_or("Nodes", view.node_list(), NULL)
        .pair("NodeCnt", view.node_count())
        .pair("CoreCnt", view.core_count())
        .pair_or(
            "Features",
            own.features.as_ref().map(ToString::to_string),
            NULL,
        )
        .pair_or("PartitionName", own.partition.as_ref(), NULL)
        .pair("Flags", view.flags());
    for (node, cores) in view.cores() {
        out.line()
            .blanks(2)
            .pair("NodeName", node)
            .pair("CoreIDs", cores.to_string());
    }
    out.line().pair_or("TRES", view.tres(), NULL);
    out.line()
        .pair_or("Users", joined(own.users.signed()), NULL)
        .pair_or("Groups", joined(&own.groups), NULL)
        .pair_or("Accounts", joined(own.accounts.signed()), NULL)
        .pair_or("Licenses", joined(&own.licenses), NULL)
        .pair("State", view.state(clock.now))
        .pair("BurstBuffer", NULL);
    out.line().pair("MaxStartDelay", NULL);
    out
}
