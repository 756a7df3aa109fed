//! `scontrol show reservation`.

use slalom_console::Failure;
use slalom_model::duration;
use slalom_render::cell::{NULL, joined};
use slalom_render::reservation::{self, ReservationView};
use slalom_render::time::Clock;

use super::record::{self, Record};
use super::{Style, load_cluster};

pub fn show(name: Option<&str>, style: &Style) -> Result<u8, Failure> {
    let cluster = load_cluster("slurm_load_reservations")?;
    let clock = Clock::read();
    let mut chosen = reservation::all(&cluster);
    if let Some(name) = name {
        chosen.retain(|view| view.reservation.name == name);
        if chosen.is_empty() {
            return style.report_not_found("Reservation", name);
        }
    }
    if let Some(notation) = style.notation() {
        reservation::print_json(notation, &cluster, &chosen, clock.now)?;
    } else if chosen.is_empty() {
        return style.report_none("reservations");
    } else {
        record::print(chosen.iter().map(|view| describe(view, &clock)), style);
    }
    Ok(0)
}

fn describe(view: &ReservationView, clock: &Clock) -> Record {
    let reservation = view.reservation;
    let features = reservation.features.as_ref().map(ToString::to_string);
    let period = reservation.period_at(clock.now);
    let delay = reservation.max_start_delay_seconds;
    let mut out = Record::new();
    out.pair("ReservationName", &reservation.name)
        .pair("StartTime", clock.show(period.start))
        .pair("EndTime", clock.show(period.end))
        .pair("Duration", duration::long(period.seconds()));
    out.line()
        .pair_or("Nodes", view.node_list(), NULL)
        .pair("NodeCnt", view.node_count())
        .pair("CoreCnt", view.core_count())
        .pair_or("Features", features, NULL)
        .pair_or("PartitionName", reservation.partition.as_ref(), NULL)
        .pair("Flags", view.flags());
    for (node, cores) in view.cores() {
        out.line()
            .blanks(2)
            .pair("NodeName", node)
            .pair("CoreIDs", cores.to_string());
    }
    out.line().pair_or("TRES", view.tres(), NULL);
    out.line()
        .pair_or(
            "AllowedPartitions",
            joined(reservation.allowed_partitions.signed()),
            NULL,
        )
        .pair_or("QOS", joined(reservation.qos.signed()), NULL);
    out.line()
        .pair_or("Users", joined(reservation.users.signed()), NULL)
        .pair_or("Groups", joined(&reservation.groups), NULL)
        .pair_or("Accounts", joined(reservation.accounts.signed()), NULL)
        .pair_or("Licenses", view.licenses(), NULL)
        .pair("State", view.state(clock.now))
        .pair("BurstBuffer", NULL);
    out.line().pair_or(
        "MaxStartDelay",
        delay.map(|seconds| duration::long(seconds.into())),
        NULL,
    );
    out.line().maybe("Comment", reservation.comment.as_ref());
    out
}
