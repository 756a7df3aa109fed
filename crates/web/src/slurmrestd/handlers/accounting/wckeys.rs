//! The routes that show, add and remove users' wckeys.

use slalom_model::Shared;
use slalom_model::accounting::{Directory, ListChange, Setting, Subject, User};

use super::{
    AnyOf, Batch, ERRORS, Fetched, META, WARNINGS, WITH_DELETED, items, required_text, shown_only,
};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, List, Text};
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

pub const QUERY: &[Field] = &[
    field("cluster", Text),
    field("id", Text),
    field("name", Text),
    field("only_defaults", Flag),
    field("user", Text),
    WITH_DELETED,
];

pub(super) const WCKEY: &[Field] = &[
    field("name", Text),
    field("user", Text),
    field("cluster", Text),
    shown_only("accounting"),
    shown_only("flags"),
    shown_only("id"),
];

pub const BODY: &[Field] = &[field("wckeys", List(WCKEY)), META, ERRORS, WARNINGS];

/// The user and the name of each wckey whose id matches.
fn with_ids(directory: &Directory, ids: &AnyOf) -> Vec<(Shared<User>, String)> {
    let mut found = Vec::new();
    for user in directory.users.values() {
        for (name, id) in &user.wckeys {
            if ids.matches(&id.to_string()) {
                found.push((user.clone(), name.clone()));
            }
        }
    }
    found
}

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    let [clusters, mut ids, names, users] =
        ["cluster", "id", "name", "user"].map(|name| AnyOf::in_query(query, name));
    if request.path_parameter.is_some() {
        ids = AnyOf::in_path(request.path_parameter.as_ref());
    }
    let fetched = Fetched::with(&request.client)?;
    let mut wckeys = with_ids(&fetched.directory, &ids);
    wckeys.retain(|(user, name)| {
        clusters.matches(&fetched.about.cluster_name)
            && names.matches(name)
            && users.matches_exactly(&user.name)
            && (query["only_defaults"] != true || user.default_wckey.as_ref() == Some(name))
    });
    Ok(fetched.list("wckeys", wckeys, |view, (user, name)| {
        view.wckey(user, name)
    }))
}

pub fn add(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let mut batch = Batch::begin(&request.client)?;
    for wckey in items(&request.body["wckeys"]) {
        batch.check_clusters(&wckey["cluster"])?;
        let setting = Setting::Wckeys(ListChange::Add, vec![required_text(wckey, "name")?]);
        batch.change(Subject::User(required_text(wckey, "user")?), vec![setting]);
    }
    batch.commit(&request.client, ReplyBody::default())
}

pub fn remove(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let id = request.path_parameter.unwrap_or_default();
    let mut batch = Batch::begin(&request.client)?;
    let mut removed = Vec::new();
    for (user, name) in with_ids(batch.directory(), &AnyOf::in_path(Some(&id))) {
        let cluster = &batch.fetched.about.cluster_name;
        removed.push(format!(
            "C = {cluster:10} W = {name:20} U = {:9}",
            user.name
        ));
        let setting = Setting::Wckeys(ListChange::Remove, vec![name]);
        batch.change(Subject::User(user.name.clone()), vec![setting]);
    }
    batch.commit(&request.client, ReplyBody::of("deleted_wckeys", removed))
}
