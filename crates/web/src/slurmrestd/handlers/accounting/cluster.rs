//! The routes that show the cluster as a whole: its record, resources, shares and licenses.

use slalom_model::accounting::DirectoryFilter;
use slalom_protocol::calls;
use slalom_render::{accounting_json, license};

use super::{AnyOf, Fetched, lower_words};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::Text;
use crate::slurmrestd::fields::values::words;
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

pub const SHARES_QUERY: &[Field] = &[
    field("accounts", Text).help("Only these accounts."),
    field("users", Text).help("Only these users, beside the accounts."),
];

/// Only root's association, which every part of the directory has.
fn fetch_root(request: &RouteRequest) -> Result<Fetched, ApiError> {
    let call = calls::directory(Some(DirectoryFilter::default()));
    let (directory, about) = request.client.call(call)?;
    Ok(Fetched { directory, about })
}

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let fetched = fetch_root(&request)?;
    let mut clusters = Vec::new();
    if AnyOf::in_path(request.path_parameter.as_ref()).matches(&fetched.about.cluster_name) {
        clusters.push(request.client.call(calls::cluster())?);
    }
    Ok(fetched.list("clusters", clusters, move |view, cluster| {
        let contact = request.client.contact();
        let host = contact.controllers.first().map_or("", |host| &host.address);
        view.cluster(cluster, host, contact.controller_port)
    }))
}

pub fn resources(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let about = fetch_root(&request)?.about;
    Ok(ReplyBody::of("TRES", accounting_json::resources(&about)))
}

pub fn shares(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let accounts = lower_words(&request.query["accounts"]);
    let users = words(&request.query["users"]);
    let listing = request.client.call(calls::shares(accounts, users))?;
    let shares = accounting_json::shares::listing(&listing.holders, &listing.about);
    Ok(ReplyBody::of("shares", shares))
}

pub fn licenses(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let cluster = request.client.call(calls::cluster())?;
    let licenses = cluster.licenses.iter();
    let described: Vec<_> = licenses.map(|item| license::json(item, &cluster)).collect();
    Ok(ReplyBody::of("licenses", described).with_last_update())
}
