//! The routes that show partitions.

use slalom_model::Fault;
use slalom_protocol::calls;
use slalom_render::partition;

use super::NameFilter;
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::router::RouteRequest;

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let cluster = request.client.call(calls::cluster())?;
    cluster.check_partitions()?;
    let names = cluster.partitions.iter().map(|partition| &partition.name);
    let fault = Fault::INVALID_PARTITION;
    let filter = NameFilter::new(request.path_parameter, names, "partition", fault)?;
    let reply = ReplyBody::streamed_list("partitions", move |write_item| {
        for view in partition::all(&cluster) {
            if filter.matches(&view.partition.name) {
                write_item(view.json())?;
            }
        }
        Ok(())
    });
    Ok(reply.with_last_update())
}
