//! The routes that show, add, change and remove associations.

use std::collections::BTreeSet;

use serde_json::Value;
use slalom_model::accounting::{
    Association, AssociationKey, Limit, ListChange, Setting, Shares, Subject,
};
use slalom_protocol::About;
use slalom_render::accounting_json::limits::{ASSOCIATION_LIMITS, LimitPaths};
use slalom_render::accounting_json::{Inheritance, PARENT_SHARES};

use super::settings::{Given, count, limits_in, number_at, resources};
use super::{
    AnyOf, Batch, ERRORS, Fetched, META, NOTHING_DELETED_IS_KEPT, WARNINGS, accounts, items,
    lower_words, required_text, shown_only,
};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, List, Number, Object, Text, Words};
use crate::slurmrestd::fields::values::{non_empty_text, text};
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

// Slurm's names for these parameters are phrases.
const ONLY_DEFAULTS: &str = "Filter to only defaults";
const WITH_SUBACCOUNTS: &str = "Include sub acct information";
const WITH_RAW_QOS: &str = "Include the raw QOS or delta_qos";
const WITHOUT_PARENT: &str = "Exclude parent id/name";
const WITHOUT_INHERITED_LIMITS: &str = "Exclude limits from parents";

pub const QUERY: &[Field] = &[
    field("account", Text),
    field("cluster", Text),
    field("default_qos", Text),
    field("id", Text),
    field("parent_account", Text),
    field("partition", Text).help("An empty one chooses those for every partition."),
    field("qos", Text),
    field("user", Text).help("An empty one chooses the accounts' own associations."),
    field(ONLY_DEFAULTS, Flag),
    field(WITH_SUBACCOUNTS, Flag),
    field(WITH_RAW_QOS, Flag),
    field(WITHOUT_PARENT, Flag),
    field(WITHOUT_INHERITED_LIMITS, Flag),
    field("Include deleted associations", Flag).help(NOTHING_DELETED_IS_KEPT),
];

#[rustfmt::skip]
const MAXIMA: &[Field] = &[
    field("jobs", Object(&[
        field("per", Object(&[count("count"), count("accruing"), count("submitted"), count("wall_clock")])),
        count("active"),
        count("accruing"),
        count("total"),
    ])),
    field("tres", Object(&[
        resources("total"),
        field("group", Object(&[resources("minutes"), resources("active")])),
        field("minutes", Object(&[resources("total"), field("per", Object(&[resources("job")]))])),
        field("per", Object(&[resources("job"), resources("node")])),
    ])),
    field("per", Object(&[field("account", Object(&[count("wall_clock")]))])),
];

pub(super) const ASSOCIATION: &[Field] = &[
    field("account", Text).help("One that does not exist is made, unless a user is named."),
    field("user", Text),
    field("partition", Text),
    field("cluster", Text),
    field("parent_account", Text),
    field("comment", Text),
    field("default", Object(&[field("qos", Text)])),
    field("flags", Words).help("UsersAreCoords or NoUsersAreCoords, for an account's own."),
    field("is_default", Flag).help("Makes the account the user's default one."),
    field("max", Object(MAXIMA)),
    field("min", Object(&[count("priority_threshold")])),
    field("priority", Number),
    field("qos", Words).help("Names, or changes such as +high. None means the parent's."),
    field("shares_raw", Number),
    shown_only("accounting"),
    shown_only("id"),
    shown_only("lineage"),
];

pub const BODY: &[Field] = &[
    field("associations", List(ASSOCIATION)),
    META,
    ERRORS,
    WARNINGS,
];

/// The settings of the associations that come with new accounts or users.
pub(super) const NEW_SETTINGS: &[Field] = &[
    field("comment", Text),
    field("defaultqos", Text),
    field("fairshare", Number),
    field("parent", Text).help("Only for accounts."),
    field("priority", Number),
    field("qoslevel", Words),
    count("grpjobs"),
    count("grpjobsaccrue"),
    count("grpsubmitjobs"),
    count("grpwall"),
    count("maxjobs"),
    count("maxjobsaccrue"),
    count("maxsubmitjobs"),
    count("maxwalldurationperjob"),
    count("minpriothresh"),
    resources("grptres"),
    resources("grptresmins"),
    resources("grptresrunmins"),
    resources("maxtresminsperjob"),
    resources("maxtresperjob"),
    resources("maxtrespernode"),
    resources("maxtresrunmins"),
];

pub(super) const NEW_LIMITS: LimitPaths = &[
    (Limit::GrpJobs, "/grpjobs"),
    (Limit::GrpJobsAccrue, "/grpjobsaccrue"),
    (Limit::GrpSubmit, "/grpsubmitjobs"),
    (Limit::GrpWall, "/grpwall"),
    (Limit::MaxJobs, "/maxjobs"),
    (Limit::MaxJobsAccrue, "/maxjobsaccrue"),
    (Limit::MaxSubmit, "/maxsubmitjobs"),
    (Limit::MaxWall, "/maxwalldurationperjob"),
    (Limit::MinPrioThreshold, "/minpriothresh"),
    (Limit::GrpTres, "/grptres"),
    (Limit::GrpTresMins, "/grptresmins"),
    (Limit::GrpTresRunMins, "/grptresrunmins"),
    (Limit::MaxTresMins, "/maxtresminsperjob"),
    (Limit::MaxTres, "/maxtresperjob"),
    (Limit::MaxTresPerNode, "/maxtrespernode"),
    (Limit::MaxTresRunMinsPerUser, "/maxtresrunmins"),
];

/// Where an object has the settings that are no limits, as JSON pointers.
struct SettingPaths {
    default_qos: &'static str,
    qos: &'static str,
    shares: &'static str,
}

/// What a query chooses.
struct Selection {
    accounts: AnyOf,
    clusters: AnyOf,
    default_qos: AnyOf,
    ids: AnyOf,
    parents: AnyOf,
    partitions: AnyOf,
    qos: AnyOf,
    users: AnyOf,
    only_defaults: bool,
    with_subaccounts: bool,
}

impl Selection {
    fn of(query: &Value) -> Self {
        Self {
            accounts: AnyOf::in_query(query, "account"),
            clusters: AnyOf::in_query(query, "cluster"),
            default_qos: AnyOf::in_query(query, "default_qos"),
            ids: AnyOf::in_query(query, "id"),
            parents: AnyOf::in_query(query, "parent_account"),
            partitions: AnyOf::in_query(query, "partition"),
            qos: AnyOf::in_query(query, "qos"),
            users: AnyOf::in_query(query, "user"),
            only_defaults: query[ONLY_DEFAULTS] == true,
            with_subaccounts: query[WITH_SUBACCOUNTS] == true,
        }
    }

    /// In the order of the tree.
    fn keys_in(&self, fetched: &Fetched) -> Vec<AssociationKey> {
        let all = fetched.directory.tree().into_iter();
        all.filter(|(_, association)| self.matches(association, fetched))
            .map(|(_, association)| association.key.clone())
            .collect()
    }

    fn matches(&self, association: &Association, fetched: &Fetched) -> bool {
        let directory = &fetched.directory;
        let key = &association.key;
        let is_in_account = if self.with_subaccounts {
            let mut lineage = directory.lineage(association);
            lineage.any(|above| self.accounts.matches(&above.key.account))
        } else {
            self.accounts.matches(&key.account)
        };
        let parent = match &association.parent {
            Some(parent) if !key.is_user() => parent,
            _ => "",
        };
        let has_qos = || {
            let allowed = directory.allowed_qos(association);
            allowed.iter().any(|name| self.qos.matches(name))
        };
        is_in_account
            && self.clusters.matches(&fetched.about.cluster_name)
            && self.ids.matches(&association.id.to_string())
            && self.parents.matches(parent)
            && self.partitions.matches_exactly(&key.partition)
            && self.users.matches_exactly(&key.user)
            && self
                .default_qos
                .matches(directory.default_qos(association).unwrap_or_default())
            && (!self.qos.is_given() || has_qos())
            && (!self.only_defaults || fetched.view().is_default(key))
    }
}

/// How many associations a route is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    One,
    Many,
}

fn chosen(query: &Value, fetched: &Fetched, reach: Reach) -> Result<Vec<AssociationKey>, ApiError> {
    let keys = Selection::of(query).keys_in(fetched);
    if reach == Reach::One && keys.len() > 1 {
        let cause = format!(
            "{} associations match, and this route is for one",
            keys.len()
        );
        return Err(ApiError::unusable("query", cause));
    }
    Ok(keys)
}

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    list_within(request, Reach::Many)
}

pub fn show_one(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    list_within(request, Reach::One)
}

fn list_within(request: RouteRequest, reach: Reach) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    let inheritance = Inheritance {
        omits_limits: query[WITHOUT_INHERITED_LIMITS] == true,
        omits_parent: query[WITHOUT_PARENT] == true,
        has_raw_qos: query[WITH_RAW_QOS] == true,
    };
    let fetched = Fetched::with(&request.client)?;
    let keys = chosen(query, &fetched, reach)?;
    Ok(fetched.list("associations", keys, move |view, key| {
        view.association(&view.directory.associations[key], inheritance)
    }))
}

pub fn add_or_change(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    const PATHS: SettingPaths = SettingPaths {
        default_qos: "/default/qos",
        qos: "/qos",
        shares: "/shares_raw",
    };
    let mut batch = Batch::begin(&request.client)?;
    for object in items(&request.body["associations"]) {
        batch.check_clusters(&object["cluster"])?;
        let key = key_of(object)?;
        let present = batch.directory().association(&key);
        let mut settings = Vec::new();
        if !key.is_user() {
            let parent = non_empty_text(&object["parent_account"]).map(|name| name.to_lowercase());
            // Moving an account takes rights over both parents, even if they are the same.
            if parent.as_ref() != present.and_then(|present| present.parent.as_ref()) {
                settings.extend(parent.map(Setting::Parent));
            }
            settings.extend(accounts::flag_settings(&object["flags"])?);
        }
        settings.extend(plain_settings(object, &PATHS)?);
        let limits = present.map(|present| &present.limits);
        settings.extend(limits_in(
            object,
            ASSOCIATION_LIMITS,
            limits,
            &batch.fetched.about,
        )?);
        batch.add_or_change(Subject::of(&key), settings);
        if object["is_default"] == true && key.is_user() && !batch.fetched.view().is_default(&key) {
            let setting = Setting::DefaultAccount(key.account);
            batch.change(Subject::User(key.user), vec![setting]);
        }
    }
    batch.commit(&request.client, ReplyBody::default())
}

fn key_of(object: &Value) -> Result<AssociationKey, ApiError> {
    let account = required_text(object, "account")?.to_lowercase();
    let user = text(&object["user"]).unwrap_or_default();
    let partition = text(&object["partition"]).unwrap_or_default();
    if user.is_empty() && !partition.is_empty() {
        let cause = "only a user's association has a partition";
        return Err(ApiError::unusable("partition", cause));
    }
    Ok(AssociationKey::of_user(&account, &user, &partition))
}

/// From an object of [`NEW_SETTINGS`], all but the parent.
pub(super) fn new_settings(object: &Value, about: &About) -> Result<Vec<Setting>, ApiError> {
    const PATHS: SettingPaths = SettingPaths {
        default_qos: "/defaultqos",
        qos: "/qoslevel",
        shares: "/fairshare",
    };
    let mut settings = plain_settings(object, &PATHS)?;
    settings.extend(limits_in(object, NEW_LIMITS, None, about)?);
    Ok(settings)
}

fn plain_settings(object: &Value, paths: &SettingPaths) -> Result<Vec<Setting>, ApiError> {
    let mut settings = Vec::from_iter(text(&object["comment"]).map(Setting::Comment));
    if let Some(list) = object.pointer(paths.qos).filter(|list| !list.is_null()) {
        settings.extend(qos_settings(list));
    }
    if let Some(name) = object.pointer(paths.default_qos).and_then(text) {
        let name = (!name.is_empty()).then(|| name.to_lowercase());
        settings.push(Setting::DefaultQos(name));
    }
    settings.extend(
        number_at(object, "/priority")?
            .into_change()
            .map(Setting::Priority),
    );
    match number_at(object, paths.shares)? {
        Given::Nothing => {}
        Given::NoLimit => settings.push(Setting::Shares(Shares::default())),
        Given::Value(PARENT_SHARES) => settings.push(Setting::Shares(Shares::Parent)),
        Given::Value(count) => settings.push(Setting::Shares(Shares::Own(count))),
    }
    Ok(settings)
}

/// The plain names are the whole list. Those with a sign change it, or else the present one.
fn qos_settings(list: &Value) -> Vec<Setting> {
    let mut whole = Vec::new();
    let mut settings = Vec::new();
    for word in lower_words(list) {
        if let Some(name) = word.strip_prefix('+') {
            settings.push(Setting::Qos(ListChange::Add, vec![name.to_owned()]));
        } else if let Some(name) = word.strip_prefix('-') {
            settings.push(Setting::Qos(ListChange::Remove, vec![name.to_owned()]));
        } else {
            whole.push(word);
        }
    }
    if settings.is_empty() || !whole.is_empty() {
        settings.insert(0, Setting::Qos(ListChange::Set, whole));
    }
    settings
}

pub fn remove(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    remove_within(request, Reach::Many)
}

pub fn remove_one(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    remove_within(request, Reach::One)
}

/// An account's own association goes with the account, and with its users' associations.
fn remove_within(request: RouteRequest, reach: Reach) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    if ["account", "id", "user"]
        .iter()
        .all(|name| non_empty_text(&query[name]).is_none())
    {
        return Err(ApiError::unusable(
            "query",
            "it must name an account, a user or an id",
        ));
    }
    let mut batch = Batch::begin(&request.client)?;
    let mut removed = Vec::new();
    let mut removed_accounts = BTreeSet::new();
    for key in chosen(query, &batch.fetched, reach)? {
        removed.push(summary(&key, &batch.fetched));
        // In the order of the tree, an account comes before its users.
        if !removed_accounts.contains(&key.account) {
            batch.remove(Subject::of(&key));
        }
        if !key.is_user() {
            removed_accounts.insert(key.account);
        }
    }
    batch.commit(
        &request.client,
        ReplyBody::of("removed_associations", removed),
    )
}

/// The line by which replies name an association.
pub(super) fn summary(key: &AssociationKey, fetched: &Fetched) -> String {
    let cluster = &fetched.about.cluster_name;
    let AssociationKey {
        account,
        user,
        partition,
    } = key;
    if !key.is_user() {
        let association = fetched.directory.association(key);
        let parent = association.and_then(|association| association.parent.as_deref());
        return format!(
            "C = {cluster:10} A = {account} of {}",
            parent.unwrap_or_default()
        );
    }
    let line = format!("C = {cluster:10} A = {account:10} U = {user:9}");
    if partition.is_empty() {
        line
    } else {
        format!("{line} P = {partition}")
    }
}
