//! The routes that show, add, change and remove accounts.

use std::fmt::Write;

use serde_json::Value;
use slalom_model::accounting::{ListChange, Setting, Subject};
use slalom_render::accounting_json::{Details, USERS_ARE_COORDINATORS};

use super::associations::{self, NEW_SETTINGS};
use super::{
    AnyOf, Batch, ERRORS, Fetched, META, NOTHING_DELETED_IS_KEPT, WARNINGS, WITH_DELETED, items,
    lower_words, required_text, shown_only,
};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, List, Object, Text, Words};
use crate::slurmrestd::fields::values::{non_empty_text, words};
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

const USERS_ARE_NO_COORDINATORS: &str = "NoUsersAreCoords";

pub const QUERY: &[Field] = &[
    field("description", Text),
    field("WithAssociations", Flag),
    field("WithCoordinators", Flag),
    field(USERS_ARE_COORDINATORS, Flag).help("Only the accounts with this flag."),
    field(USERS_ARE_NO_COORDINATORS, Flag).help("Only those without it."),
    field("DELETED", Flag).help(NOTHING_DELETED_IS_KEPT),
    field("with_assocs", Flag),
    field("with_coords", Flag),
    WITH_DELETED,
];

const COORDINATOR: &[Field] = &[
    field("name", Text),
    field("direct", Flag).help("One that is not direct is passed over."),
];

const ACCOUNT: &[Field] = &[
    field("name", Text),
    field("description", Text),
    field("organization", Text),
    field("coordinators", List(COORDINATOR)).help("Unless it is empty, it replaces the list."),
    field("flags", Words).help("UsersAreCoords or NoUsersAreCoords."),
    shown_only("associations"),
];

pub const BODY: &[Field] = &[field("accounts", List(ACCOUNT)), META, ERRORS, WARNINGS];

const ADDITION: &[Field] = &[
    field("accounts", Words),
    field("association", Object(NEW_SETTINGS)),
    field("clusters", Words),
];

const NEW_ACCOUNT: &[Field] = &[field("description", Text), field("organization", Text)];

pub const ADD_BODY: &[Field] = &[
    field("association_condition", Object(ADDITION)),
    field("account", Object(NEW_ACCOUNT)),
    META,
    ERRORS,
    WARNINGS,
];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    let details = Details {
        associations: query["WithAssociations"] == true || query["with_assocs"] == true,
        coordinators: query["WithCoordinators"] == true || query["with_coords"] == true,
        ..Details::default()
    };
    let names = AnyOf::in_path(request.path_parameter.as_ref());
    let descriptions = AnyOf::in_query(query, "description");
    let fetched = Fetched::with(&request.client)?;
    let mut accounts = Vec::new();
    for account in fetched.directory.accounts.values() {
        let excluded_by = if account.users_are_coordinators {
            USERS_ARE_NO_COORDINATORS
        } else {
            USERS_ARE_COORDINATORS
        };
        if names.matches(&account.name)
            && descriptions.matches(&account.description)
            && query[excluded_by] != true
        {
            accounts.push(account.clone());
        }
    }
    Ok(fetched.list("accounts", accounts, move |view, account| {
        view.account(account, details)
    }))
}

/// A new account goes under root.
pub fn add_or_change(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let mut batch = Batch::begin(&request.client)?;
    for account in items(&request.body["accounts"]) {
        let name = required_text(account, "name")?.to_lowercase();
        let mut settings = description_and_organization(account);
        settings.extend(flag_settings(&account["flags"])?);
        // A listing has an empty list unless it was asked for coordinators.
        let listed = items(&account["coordinators"]);
        if !listed.is_empty() {
            let direct = listed.iter().filter(|user| user["direct"] != false);
            let users = direct.map(|user| required_text(user, "name"));
            let users = users.collect::<Result<_, _>>()?;
            settings.push(Setting::Coordinators(ListChange::Set, users));
        }
        batch.add_or_change(Subject::Account(name), settings);
    }
    batch.commit(&request.client, ReplyBody::default())
}

fn description_and_organization(account: &Value) -> Vec<Setting> {
    let description = non_empty_text(&account["description"]).map(Setting::Description);
    let organization = non_empty_text(&account["organization"]).map(Setting::Organization);
    description.into_iter().chain(organization).collect()
}

pub(super) fn flag_settings(flags: &Value) -> Result<Vec<Setting>, ApiError> {
    let mut settings = Vec::new();
    for flag in words(flags) {
        match flag.as_str() {
            USERS_ARE_COORDINATORS => settings.push(Setting::UsersAreCoordinators(true)),
            USERS_ARE_NO_COORDINATORS => settings.push(Setting::UsersAreCoordinators(false)),
            _ => {
                return Err(ApiError::unusable(
                    "flags",
                    format!("{flag:.60?} cannot be set"),
                ));
            }
        }
    }
    Ok(settings)
}

/// As `sacctmgr add account`: an account that exists is left as it is.
pub fn add_with_associations(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let addition = &request.body["association_condition"];
    let mut batch = Batch::begin(&request.client)?;
    batch.check_clusters(&addition["clusters"])?;
    required_text(addition, "accounts")?;
    let mut settings = associations::new_settings(&addition["association"], &batch.fetched.about)?;
    if let Some(parent) = non_empty_text(&addition["association"]["parent"]) {
        settings.insert(0, Setting::Parent(parent.to_lowercase()));
    }
    settings.extend(description_and_organization(&request.body["account"]));

    let mut added = String::new();
    for name in lower_words(&addition["accounts"]) {
        batch.check_size()?;
        let subject = Subject::Account(name.clone());
        if !batch.has(&subject) {
            batch.add_or_change(subject, settings.clone());
            let _ = writeln!(added, "  {name}");
        }
    }
    if !added.is_empty() {
        added.insert_str(0, " Adding Account(s)\n");
    }
    batch.commit(&request.client, ReplyBody::of("added_accounts", added))
}

/// With its users' associations. It is refused if there are accounts below it.
pub fn remove(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default().to_lowercase();
    let mut batch = Batch::begin(&request.client)?;
    let mut removed = Vec::new();
    if batch.directory().accounts.contains_key(&name) {
        batch.remove(Subject::Account(name.clone()));
        removed.push(name);
    }
    batch.commit(&request.client, ReplyBody::of("removed_accounts", removed))
}
