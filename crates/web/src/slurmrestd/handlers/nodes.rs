//! The routes for the controller itself, nodes, partitions and reservations.

use std::time::Instant;

use serde_json::{Value, json};
use slalom_commands::scontrol;
use slalom_model::{Fault, hostlist};
use slalom_protocol::calls;
use slalom_render::{node, partition, reservation};

use crate::http::error::Problem;
use crate::http::reply::Answer;
use crate::slurmrestd::fields::{self as field, Field, Kind, field};
use crate::slurmrestd::router::Call;

pub const NODE_BODY: &[Field] = &[
    field("state", Kind::Words).key("State"),
    field("reason", Kind::Text).key("Reason"),
    field("comment", Kind::Text).key("Comment"),
    field("extra", Kind::Text).key("Extra"),
    field("features", Kind::Words).key("Features"),
    field("features_act", Kind::Words).key("ActiveFeatures"),
    field("weight", Kind::Number).key("Weight"),
    field("address", Kind::Any).key("NodeAddr").help("Refused."),
    field("hostname", Kind::Any)
        .key("NodeHostname")
        .help("Refused."),
    field("gres", Kind::Any).key("Gres").help("Refused."),
    field("resume_after", Kind::Any)
        .key("ResumeAfter")
        .help("Refused."),
];

pub const RESERVATION_BODY: &[Field] = &[
    field("name", Kind::Text).help("One is made up for a new reservation that has none."),
    field("start_time", Kind::Moment).key("StartTime"),
    field("end_time", Kind::Moment).key("EndTime"),
    field("duration", Kind::Number).key("Duration"),
    field("node_list", Kind::Words).key("Nodes"),
    field("node_count", Kind::Number).key("NodeCnt"),
    field("core_count", Kind::Number).key("CoreCnt"),
    field("partition", Kind::Text).key("PartitionName"),
    field("features", Kind::Text).key("Features"),
    field("licenses", Kind::Words).key("Licenses"),
    field("users", Kind::Words).key("Users"),
    field("groups", Kind::Words).key("Groups"),
    field("accounts", Kind::Words).key("Accounts"),
    field("flags", Kind::Words).key("Flags"),
    field("burst_buffer", Kind::Any)
        .key("BurstBuffer")
        .help("Refused."),
    field("comment", Kind::Any).key("Comment").help("Refused."),
    field("max_start_delay", Kind::Any)
        .key("MaxStartDelay")
        .help("Refused."),
    field("tres", Kind::Any).key("TRES").help("Refused."),
];

pub fn ping(call: Call) -> Result<Answer, Problem> {
    let began = Instant::now();
    let pong = match call.client.call_once(calls::ping()) {
        Err(refusal)
            if refusal.fault == Fault::UNREACHABLE || refusal.fault == Fault::TIMED_OUT =>
        {
            None
        }
        answer => Some(answer?),
    };
    let (hosts, latency) = (
        scontrol::Standing::of(call.client.contact(), pong.as_ref()),
        began.elapsed(),
    );
    Ok(Answer::default().with(
        "pings",
        hosts
            .iter()
            .map(|host| host.json(latency))
            .collect::<Value>(),
    ))
}

pub fn statistics(call: Call) -> Result<Answer, Problem> {
    let seen = call.client.call(calls::diagnostics())?;
    Ok(Answer::default().with(
        "statistics",
        slalom_commands::sdiag::json::statistics(&seen),
    ))
}

/// Whether a thing of that name is asked for, once it is sure that one is among `names`.
fn chooser(
    subject: Option<String>,
    names: Vec<&String>,
    kind: &str,
    fault: Fault,
) -> Result<impl Fn(&String) -> bool + use<>, Problem> {
    if let Some(wanted) = subject.as_ref().filter(|wanted| !names.contains(wanted)) {
        return Err(Problem::missing(
            fault,
            format!("there is no {kind} {wanted:?}"),
        ));
    }
    Ok(move |name: &String| subject.as_ref().is_none_or(|wanted| wanted == name))
}

pub fn nodes(call: Call) -> Result<Answer, Problem> {
    let (mut cluster, is_named) = (call.client.call(calls::cluster())?, call.subject.is_some());
    cluster.drop_private_nodes()?;
    let is_chosen = chooser(
        call.subject,
        cluster.nodes.iter().map(|node| &node.spec.name).collect(),
        "node",
        Fault::INVALID_NODE,
    )?;
    let answer = Answer::listing("nodes", move |sink| {
        let mut views = node::all(&cluster);
        views.retain(|view| {
            is_chosen(&view.node.spec.name) && (is_named || !view.node.service.future)
        });
        views.iter().try_for_each(|view| sink(view.json()))
    });
    Ok(answer.dated())
}

pub fn update_node(call: Call) -> Result<Answer, Problem> {
    let nodes = hostlist::expand(&call.subject.unwrap_or_default());
    let nodes = nodes.map_err(|cause| Problem::missing(Fault::INVALID_NODE, cause.to_string()))?;
    let change = field::with_assignments(NODE_BODY, &call.body, scontrol::node_change)?;
    if change == Default::default() {
        return Err(Problem::unusable("body", "it names nothing to change"));
    }
    done(
        call.client.call(calls::change_nodes(nodes, change)),
        Fault::INVALID_NODE,
    )
}

pub fn partitions(call: Call) -> Result<Answer, Problem> {
    let cluster = call.client.call(calls::cluster())?;
    cluster.check_partitions()?;
    let names = cluster
        .partitions
        .iter()
        .map(|partition| &partition.name)
        .collect();
    let is_chosen = chooser(call.subject, names, "partition", Fault::INVALID_PARTITION)?;
    let answer = Answer::listing("partitions", move |sink| {
        partition::all(&cluster)
            .iter()
            .filter(|view| is_chosen(&view.partition.name))
            .try_for_each(|view| sink(view.json()))
    });
    Ok(answer.dated())
}

pub fn reservations(call: Call) -> Result<Answer, Problem> {
    let cluster = call.client.call(calls::cluster())?;
    let names = cluster
        .reservations
        .iter()
        .map(|reservation| &reservation.name)
        .collect();
    let is_chosen = chooser(
        call.subject,
        names,
        "reservation",
        Fault::INVALID_RESERVATION,
    )?;
    let answer = Answer::listing("reservations", move |sink| {
        let views = reservation::all(&cluster);
        views
            .iter()
            .filter(|view| is_chosen(&view.reservation.name))
            .try_for_each(|view| sink(view.json()))
    });
    Ok(answer.dated())
}

pub fn set_reservation(call: Call) -> Result<Answer, Problem> {
    let name = call.body["name"].as_str().unwrap_or_default().to_owned();
    let create = !call
        .client
        .call(calls::cluster())?
        .reservations
        .iter()
        .any(|reservation| reservation.name == name);
    let read = if create {
        scontrol::new_reservation
    } else {
        scontrol::reservation_changes
    };
    let settings = field::with_assignments(RESERVATION_BODY, &call.body, read)?;
    if create {
        return Ok(reserved(
            call.client
                .call(calls::create_reservation(name, settings))?,
        ));
    }
    call.client
        .call(calls::update_reservation(name.clone(), settings))?;
    Ok(reserved(name))
}

pub fn reserved(name: String) -> Answer {
    Answer::default().with("reservations", json!([{"name": name}]))
}

pub fn delete_reservation(call: Call) -> Result<Answer, Problem> {
    done(
        call.client
            .call(calls::delete_reservation(call.subject.unwrap_or_default())),
        Fault::INVALID_RESERVATION,
    )
}

/// `missing` is the fault for a name in the path that names nothing.
fn done(reply: Result<(), slalom_model::Refusal>, missing: Fault) -> Result<Answer, Problem> {
    match reply {
        Ok(_) => Ok(Answer::default()),
        Err(refusal) if refusal.fault == missing => Err(Problem::missing(
            missing,
            crate::http::error::cause(&refusal),
        )),
        Err(refusal) => Err(refusal.into()),
    }
}
