//! The routes that show and change nodes.

use slalom_commands::scontrol;
use slalom_model::{Fault, hostlist};
use slalom_protocol::calls;
use slalom_render::node;

use super::{NameFilter, not_found_if, nothing_to_change, required_words};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Number, Text, Words};
use crate::slurmrestd::fields::{Field, field, parse_as_assignments, refused};
use crate::slurmrestd::router::RouteRequest;

pub const BODY: &[Field] = &[
    field("name", Words).help("The nodes, unless the path names them."),
    field("state", Words).key("State"),
    field("reason", Text).key("Reason"),
    field("comment", Text).key("Comment"),
    field("extra", Text).key("Extra"),
    field("features", Words).key("Features"),
    field("features_act", Words).key("ActiveFeatures"),
    field("weight", Number).key("Weight"),
    refused("address").key("NodeAddr"),
    refused("hostname").key("NodeHostname"),
    refused("topology_str").key("Topology"),
    field("gres", Text).key("Gres"),
    field("resume_after", Number).key("ResumeAfter"),
];

/// A node in the state FUTURE is shown only if the path names it.
pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let mut cluster = request.client.call(calls::cluster())?;
    cluster.drop_private_nodes()?;
    let shows_future_nodes = request.path_parameter.is_some();
    let names = cluster.nodes.iter().map(|node| &node.spec.name);
    let filter = NameFilter::new(request.path_parameter, names, "node", Fault::INVALID_NODE)?;
    let reply = ReplyBody::streamed_list("nodes", move |write_item| {
        for view in node::all(&cluster) {
            let node = &view.node;
            if filter.matches(&node.spec.name) && (shows_future_nodes || !node.service.future) {
                write_item(view.json())?;
            }
        }
        Ok(())
    });
    Ok(reply.with_last_update())
}

/// The nodes are a host list, in the path or else in the body.
pub fn update(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let list = match request.path_parameter {
        Some(list) => list,
        None => required_words(&request.body, "name")?.join(","),
    };
    let names = hostlist::expand(&list)
        .map_err(|cause| ApiError::not_found(Fault::INVALID_NODE, cause.to_string()))?;
    let change = parse_as_assignments(BODY, &request.body, scontrol::node_change)?;
    if change == Default::default() {
        return Err(nothing_to_change());
    }
    let result = request.client.call(calls::change_nodes(names, change));
    result.map_err(|refusal| not_found_if(Fault::INVALID_NODE, refusal))?;
    Ok(ReplyBody::default())
}
