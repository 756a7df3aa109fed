//! The routes that show, create, change and delete reservations.

use serde_json::json;
use slalom_commands::scontrol;
use slalom_model::Fault;
use slalom_protocol::calls;
use slalom_render::reservation;

use super::{NameFilter, not_found_if};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Number, Text, Time, Words};
use crate::slurmrestd::fields::{Field, field, parse_as_assignments, refused};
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
    refused("max_start_delay").key("MaxStartDelay"),
    refused("tres").key("TRES"),
];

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
    let RouteRequest { client, body, .. } = request;
    let name = body["name"].as_str().unwrap_or_default().to_owned();
    let reservations = client.call(calls::cluster())?.reservations;
    let exists = reservations
        .iter()
        .any(|reservation| reservation.name == name);
    if exists {
        let settings = parse_as_assignments(BODY, &body, scontrol::reservation_changes)?;
        client.call(calls::update_reservation(name.clone(), settings))?;
        Ok(reply_with_name(&name))
    } else {
        let settings = parse_as_assignments(BODY, &body, scontrol::new_reservation)?;
        let final_name = client.call(calls::create_reservation(name, settings))?;
        Ok(reply_with_name(&final_name))
    }
}

pub fn reply_with_name(name: &str) -> ReplyBody {
    ReplyBody::of("reservations", json!([{"name": name}]))
}

pub fn delete(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default();
    let result = request.client.call(calls::delete_reservation(name));
    result.map_err(|refusal| not_found_if(Fault::INVALID_RESERVATION, refusal))?;
    Ok(ReplyBody::default())
}
