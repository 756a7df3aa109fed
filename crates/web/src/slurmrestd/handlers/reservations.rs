//! The routes that show, create, change and delete reservations.

use serde_json::{Value, json};
use slalom_client::Client;
use slalom_commands::scontrol;
use slalom_model::Fault;
use slalom_protocol::calls;
use slalom_render::reservation;

use super::{NameFilter, not_found_if};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{List, Number, Object, Text, Time, Words};
use crate::slurmrestd::fields::values::{RESOURCE, items, resource_counts, text};
use crate::slurmrestd::fields::{Field, field, keys_and_values, parse_pairs, refused};
use crate::slurmrestd::router::RouteRequest;

pub const BODY: &[Field] = &[
    field("name", Text).help("One is made up for a new reservation that has none."),
    field("start_time", Time).key("StartTime"),
    field("end_time", Time).key("EndTime"),
    field("duration", Number).key("Duration"),
    field("node_list", Words).key("Nodes"),
    field("node_count", Number).key("NodeCnt"),
    field("core_count", Number).key("CoreCnt"),
    field("partition", Text).key("PartitionName"),
    field("features", Text).key("Features"),
    field("licenses", Words).key("Licenses"),
    field("users", Words).key("Users"),
    field("groups", Words).key("Groups"),
    field("accounts", Words).key("Accounts"),
    field("flags", Words).key("Flags"),
    refused("burst_buffer").key("BurstBuffer"),
    field("comment", Text).key("Comment"),
    field("max_start_delay", Number).key("MaxStartDelay"),
    field("purge_completed", Object(&[field("time", Number)])).help("As PURGE_COMP, in seconds."),
    field("tres", List(RESOURCE)).help("As TRES= in scontrol."),
];

pub const SEVERAL_BODY: &[Field] = &[field("reservations", List(BODY))];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let cluster = request.client.call(calls::cluster())?;
    let reservations = cluster.reservations.iter();
    let names = reservations.map(|reservation| &reservation.name);
    let fault = Fault::INVALID_RESERVATION;
    let filter = NameFilter::new(request.path_parameter, names, "reservation", fault)?;
    let reply = ReplyBody::streamed_list("reservations", move |write_item| {
        for view in reservation::all(&cluster) {
            if filter.matches(&view.reservation.name) {
                write_item(view.json())?;
            }
        }
        Ok(())
    });
    Ok(reply.with_last_update())
}

pub fn create_or_update(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    apply(&request.client, std::slice::from_ref(&request.body))
}

pub fn create_or_update_several(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    apply(&request.client, items(&request.body["reservations"]))
}

/// The first that is refused stops the rest. Each is read only in its turn, since a short host list
/// can stand for very many names.
fn apply(client: &Client, descriptions: &[Value]) -> Result<ReplyBody, ApiError> {
    let existing = client.call(calls::cluster())?.reservations;
    let mut names = Vec::new();
    for description in descriptions {
        let name = description["name"].as_str().unwrap_or_default().to_owned();
        let pairs = scontrol_pairs(description);
        if existing.iter().any(|reservation| reservation.name == name) {
            let settings = parse_pairs(&pairs, scontrol::reservation_changes)?;
            client.call(calls::update_reservation(name.clone(), settings))?;
            names.push(name);
        } else {
            let settings = parse_pairs(&pairs, scontrol::new_reservation)?;
            names.push(client.call(calls::create_reservation(name, settings))?);
        }
    }
    Ok(reply_with_names(&names))
}

fn scontrol_pairs(description: &Value) -> Vec<(&'static str, String)> {
    let mut pairs = keys_and_values(BODY, description);
    for (key, value) in &mut pairs {
        // A bare number is seconds here, and minutes to scontrol.
        if *key == "MaxStartDelay" && value.parse::<u32>().is_ok() {
            value.insert_str(0, "0:");
        }
    }
    if let Some(seconds) = text(&description["purge_completed"]["time"]) {
        pairs.push(("Flags", format!("PURGE_COMP=0:{seconds}")));
    }
    let resources = resource_counts(&description["tres"]);
    if !resources.is_empty() {
        let counts = resources
            .iter()
            .map(|(name, count)| format!("{name}={count}"));
        pairs.push(("TRES", Vec::from_iter(counts).join(",")));
    }
    pairs
}

pub fn reply_with_names(names: &[String]) -> ReplyBody {
    let reservations = names.iter().map(|name| json!({"name": name}));
    ReplyBody::of("reservations", reservations.collect::<Value>())
}

pub fn delete(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default();
    let result = request.client.call(calls::delete_reservation(name));
    result.map_err(|refusal| not_found_if(Fault::INVALID_RESERVATION, refusal))?;
    Ok(ReplyBody::default())
}
