//! The routes that show, add, change and remove users. A user exists for as long as they have an
//! association.

use std::fmt::Write;

use serde_json::Value;
use slalom_model::accounting::{AdminLevel, AssociationKey, ListChange, Setting, Subject};
use slalom_render::accounting_json::Details;

use super::associations::{self, NEW_SETTINGS};
use super::wckeys::WCKEY;
use super::{
    AnyOf, Batch, ERRORS, Fetched, META, WARNINGS, WITH_DELETED, items, lower_words, required_text,
    shown_only,
};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, List, Number, Object, Text, Words};
use crate::slurmrestd::fields::values::{non_empty_text, words};
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

/// It bounds the product of a request's lists of users, accounts and partitions.
const MAX_NEW_ASSOCIATIONS: usize = 100_000;

pub const QUERY: &[Field] = &[
    field("admin_level", Text),
    field("default_account", Text),
    field("default_wckey", Text),
    field("with_assocs", Flag),
    field("with_coords", Flag),
    field("with_wckeys", Flag),
    field("without_defaults", Flag).help("It has no effect: the defaults are always given."),
    WITH_DELETED,
];

const DEFAULTS: &[Field] = &[
    field("account", Text).help("A new user also gets an association with it."),
    field("wckey", Text),
    shown_only("qos"),
];

const MEMBERSHIP: &[Field] = &[
    field("account", Text),
    field("partition", Text),
    field("cluster", Text),
    shown_only("user"),
    shown_only("id"),
];

const USER: &[Field] = &[
    field("name", Text),
    field("old_name", Text).help("The user to rename."),
    field("administrator_level", Words).help("None, Operator or Administrator."),
    field("default", Object(DEFAULTS)),
    field("associations", List(MEMBERSHIP)).help("Those that the user lacks are added."),
    field("wckeys", List(WCKEY)).help("Those that the user lacks are added."),
    shown_only("coordinators"),
    shown_only("flags"),
];

pub const BODY: &[Field] = &[field("users", List(USER)), META, ERRORS, WARNINGS];

const ADDITION: &[Field] = &[
    field("users", Words),
    field("accounts", Words),
    field("partitions", Words),
    field("wckeys", Words),
    field("association", Object(NEW_SETTINGS)),
    field("clusters", Words),
];

/// As in Slurm, these hold only for users who are new.
const NEW_USER: &[Field] = &[
    field("adminlevel", Words),
    field("defaultaccount", Text),
    field("defaultwckey", Text),
    field("defaultqos", Number).help("It has no effect: set the association's defaultqos."),
];

pub const ADD_BODY: &[Field] = &[
    field("association_condition", Object(ADDITION)),
    field("user", Object(NEW_USER)),
    META,
    ERRORS,
    WARNINGS,
];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    let details = Details {
        associations: query["with_assocs"] == true,
        coordinators: query["with_coords"] == true,
        wckeys: query["with_wckeys"] == true,
    };
    let names = AnyOf::in_path(request.path_parameter.as_ref());
    let level = level_in(query, "admin_level")?;
    let default_accounts = AnyOf::in_query(query, "default_account");
    let default_wckeys = AnyOf::in_query(query, "default_wckey");
    let fetched = Fetched::with(&request.client)?;
    let mut users = Vec::new();
    for user in fetched.directory.users.values() {
        if names.matches_exactly(&user.name)
            && level.is_none_or(|level| level == user.level)
            && default_accounts.matches(&user.default_account)
            && default_wckeys.matches(user.default_wckey.as_deref().unwrap_or_default())
        {
            users.push(user.clone());
        }
    }
    Ok(fetched.list("users", users, move |view, user| view.user(user, details)))
}

fn level_in(object: &Value, name: &str) -> Result<Option<AdminLevel>, ApiError> {
    let text = non_empty_text(&object[name]).unwrap_or_default();
    match text.to_lowercase().as_str() {
        "" | "not set" => Ok(None),
        "none" => Ok(Some(AdminLevel::None)),
        "operator" => Ok(Some(AdminLevel::Operator)),
        "admin" | "administrator" => Ok(Some(AdminLevel::Administrator)),
        _ => Err(ApiError::unusable(
            name,
            "it takes None, Operator or Administrator",
        )),
    }
}

pub fn add_or_change(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let mut batch = Batch::begin(&request.client)?;
    for user in items(&request.body["users"]) {
        let new_name = required_text(user, "name")?;
        let name = non_empty_text(&user["old_name"]).unwrap_or_else(|| new_name.clone());
        let subject = Subject::User(name.clone());
        if name != new_name && !batch.has(&subject) {
            return Err(ApiError::unusable(
                "old_name",
                format!("there is no {subject}"),
            ));
        }
        add_associations(&mut batch, &name, user)?;
        if !batch.has(&subject) {
            let cause = format!("{subject} is new, and so needs default.account or associations");
            return Err(ApiError::unusable("default.account", cause));
        }
        let wckeys = items(&user["wckeys"]).iter();
        let wckeys = wckeys.map(|wckey| required_text(wckey, "name"));
        let mut settings = user_settings(
            level_in(user, "administrator_level")?,
            &user["default"]["account"],
            &user["default"]["wckey"],
            wckeys.collect::<Result<_, _>>()?,
        );
        if name != new_name {
            settings.push(Setting::NewName(new_name));
        }
        batch.change(subject, settings);
    }
    batch.commit(&request.client, ReplyBody::default())
}

/// Adds those that the object lists and, for a new user, one with their default account.
fn add_associations(batch: &mut Batch, name: &str, user: &Value) -> Result<(), ApiError> {
    let is_new = !batch.has(&Subject::User(name.to_owned()));
    let mut keys = Vec::new();
    for membership in items(&user["associations"]) {
        batch.check_clusters(&membership["cluster"])?;
        let account = required_text(membership, "account")?.to_lowercase();
        let partition = non_empty_text(&membership["partition"]).unwrap_or_default();
        keys.push(AssociationKey::of_user(&account, name, &partition));
    }
    if is_new && let Some(account) = non_empty_text(&user["default"]["account"]) {
        let account = account.to_lowercase();
        if keys.iter().all(|key| key.account != account) {
            keys.push(AssociationKey::of_user(&account, name, ""));
        }
    }
    for key in keys {
        batch.add_or_change(Subject::Association(key), Vec::new());
    }
    Ok(())
}

fn user_settings(
    level: Option<AdminLevel>,
    default_account: &Value,
    default_wckey: &Value,
    mut wckeys: Vec<String>,
) -> Vec<Setting> {
    let mut settings = Vec::from_iter(level.map(Setting::Level));
    if let Some(account) = non_empty_text(default_account) {
        settings.push(Setting::DefaultAccount(account.to_lowercase()));
    }
    let default_wckey = non_empty_text(default_wckey);
    wckeys.extend(default_wckey.clone());
    if !wckeys.is_empty() {
        settings.push(Setting::Wckeys(ListChange::Add, wckeys));
    }
    if default_wckey.is_some() {
        settings.push(Setting::DefaultWckey(default_wckey));
    }
    settings
}

/// As `sacctmgr add user`: an association that exists is left as it is.
pub fn add_with_associations(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let addition = &request.body["association_condition"];
    let new_user = &request.body["user"];
    let mut batch = Batch::begin(&request.client)?;
    batch.check_clusters(&addition["clusters"])?;
    required_text(addition, "users")?;
    let users = words(&addition["users"]);
    let mut accounts = lower_words(&addition["accounts"]);
    if accounts.is_empty() {
        accounts = lower_words(&new_user["defaultaccount"]);
    }
    let mut partitions = words(&addition["partitions"]);
    if partitions.is_empty() {
        partitions.push(String::new());
    }
    let pairs = users.len().saturating_mul(accounts.len());
    if pairs.saturating_mul(partitions.len()) > MAX_NEW_ASSOCIATIONS {
        let cause = format!("one request adds at most {MAX_NEW_ASSOCIATIONS} associations");
        return Err(ApiError::unusable("association_condition", cause));
    }
    let settings = associations::new_settings(&addition["association"], &batch.fetched.about)?;
    let wckeys = words(&addition["wckeys"]);
    let level = level_in(new_user, "adminlevel")?;

    let mut added = String::new();
    for user in &users {
        batch.check_size()?;
        let subject = Subject::User(user.clone());
        let is_new = !batch.has(&subject);
        if is_new && accounts.is_empty() {
            let cause = format!("{subject} is new, and so needs an account");
            return Err(ApiError::unusable("accounts", cause));
        }
        for account in &accounts {
            for partition in &partitions {
                batch.check_size()?;
                let key = AssociationKey::of_user(account, user, partition);
                let line = associations::summary(&key, &batch.fetched);
                let association = Subject::Association(key);
                if !batch.has(&association) {
                    batch.add_or_change(association, settings.clone());
                    let _ = writeln!(added, "  {line}");
                }
            }
        }
        let own_settings = if is_new {
            let [account, wckey] = ["defaultaccount", "defaultwckey"].map(|name| &new_user[name]);
            user_settings(level, account, wckey, wckeys.clone())
        } else {
            user_settings(None, &Value::Null, &Value::Null, wckeys.clone())
        };
        batch.change(subject, own_settings);
    }
    if !added.is_empty() {
        added.insert_str(0, " Associations =\n");
    }
    batch.commit(&request.client, ReplyBody::of("added_users", added))
}

pub fn remove(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default();
    let mut batch = Batch::begin(&request.client)?;
    let keys: Vec<_> = batch
        .directory()
        .associations_of_user(&name)
        .cloned()
        .collect();
    let removed = Vec::from_iter((!keys.is_empty()).then_some(name));
    for key in keys {
        batch.remove(Subject::Association(key));
    }
    batch.commit(&request.client, ReplyBody::of("removed_users", removed))
}
