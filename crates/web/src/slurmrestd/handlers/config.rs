//! The route `config`, which lists all that the routes in `accounting` do, at one moment.

use serde_json::Value;
use slalom_protocol::{Cluster, calls};
use slalom_render::accounting_json::{self, Details, DirectoryView, Inheritance};

use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::router::RouteRequest;

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let (directory, about) = request.client.call(calls::directory(None))?;
    let view = DirectoryView {
        directory: &directory,
        about: &about,
    };
    let cluster = request.client.call(calls::cluster())?;
    let contact = request.client.contact();
    let host = contact.controllers.first().map_or("", |host| &host.address);
    Ok(reply(view, &cluster, host, contact.controller_port))
}

pub fn reply(view: DirectoryView, cluster: &Cluster, host: &str, port: u16) -> ReplyBody {
    let directory = view.directory;
    let details = Details {
        associations: true,
        coordinators: true,
        wckeys: true,
    };
    let mut wckeys = Vec::new();
    for user in directory.users.values() {
        wckeys.extend(user.wckeys.keys().map(|name| view.wckey(user, name)));
    }
    let accounts = directory
        .accounts
        .values()
        .map(|account| view.account(account, details));
    let users = directory
        .users
        .values()
        .map(|user| view.user(user, details));
    let qos = directory.qos.values().map(|qos| view.qos(qos));
    let associations = directory
        .associations
        .values()
        .map(|one| view.association(one, Inheritance::default()));
    ReplyBody::of("clusters", [view.cluster(cluster, host, port)])
        .with("tres", accounting_json::resources(view.about))
        .with("accounts", Value::from_iter(accounts))
        .with("users", Value::from_iter(users))
        .with("qos", Value::from_iter(qos))
        .with("wckeys", wckeys)
        .with("associations", Value::from_iter(associations))
}
