//! The routes that show, add, change and remove QOS.

use serde_json::Value;
use slalom_model::accounting::{Factor, ListChange, Qos, Setting, Subject};
use slalom_protocol::About;
use slalom_render::accounting_json::limits::QOS_LIMITS;
use slalom_render::accounting_json::{NO_PREEMPT_MODE, PREEMPT_MODES, QOS_FLAGS};

use super::settings::{Given, count, limits_in, name_of, number_at, resources};
use super::{
    AnyOf, Batch, ERRORS, Fetched, META, NOTHING_DELETED_IS_KEPT, WARNINGS, WITH_DELETED, items,
    lower_words,
};
use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::fields::FieldType::{Flag, Fraction, List, Number, Object, Text, Words};
use crate::slurmrestd::fields::values::{non_empty_text, words};
use crate::slurmrestd::fields::{Field, field};
use crate::slurmrestd::router::RouteRequest;

pub const QUERY: &[Field] = &[
    field("description", Text),
    field("id", Text),
    field("name", Text),
    field("preempt_mode", Text),
    field("Include deleted QOS", Flag).help(NOTHING_DELETED_IS_KEPT),
    WITH_DELETED,
];

const BY_ACCOUNT_AND_USER: Field = field("per", Object(&[count("account"), count("user")]));

#[rustfmt::skip]
const MAXIMA: &[Field] = &[
    field("active_jobs", Object(&[count("accruing"), count("count")])),
    field("jobs", Object(&[count("count"), field("active_jobs", Object(&[BY_ACCOUNT_AND_USER])), BY_ACCOUNT_AND_USER])),
    field("tres", Object(&[
        resources("total"),
        field("minutes", Object(&[
            resources("total"),
            field("per", Object(&[resources("qos"), resources("job"), resources("account"), resources("user")])),
        ])),
        field("per", Object(&[resources("account"), resources("job"), resources("node"), resources("user")])),
    ])),
    field("wall_clock", Object(&[field("per", Object(&[count("qos"), count("job")]))])),
    field("accruing", Object(&[BY_ACCOUNT_AND_USER])),
];

#[rustfmt::skip]
const LIMITS: &[Field] = &[
    field("grace_time", Number).help("In seconds."),
    field("factor", Fraction),
    field("max", Object(MAXIMA)),
    field("min", Object(&[
        count("priority_threshold"),
        field("tres", Object(&[field("per", Object(&[resources("job")]))])),
    ])),
];

const PREEMPTION: &[Field] = &[
    field("list", Words),
    field("mode", Words),
    field("exempt_time", Number).help("In seconds."),
];

pub(super) const QOS: &[Field] = &[
    field("name", Text),
    field("id", Number).help("It says which QOS to change, if there is no name."),
    field("description", Text),
    field("flags", Words)
        .help("They replace the present ones, unless ADD or REMOVE is among them."),
    field("limits", Object(LIMITS)),
    field("preempt", Object(PREEMPTION)),
    field("priority", Number),
    field("usage_factor", Fraction),
    field("usage_threshold", Fraction),
];

pub const BODY: &[Field] = &[field("qos", List(QOS)), META, ERRORS, WARNINGS];

pub fn list(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let query = &request.query;
    let in_path = AnyOf::in_path(request.path_parameter.as_ref());
    let [names, ids, descriptions, modes] =
        ["name", "id", "description", "preempt_mode"].map(|name| AnyOf::in_query(query, name));
    let fetched = Fetched::with(&request.client)?;
    let mut chosen = Vec::new();
    for qos in fetched.directory.qos.values() {
        let has_mode = if qos.preempt_mode().next().is_none() {
            modes.matches(NO_PREEMPT_MODE)
        } else {
            qos.preempt_mode().any(|mode| modes.matches(mode.name()))
        };
        if in_path.matches(&qos.name)
            && names.matches(&qos.name)
            && ids.matches(&qos.id.to_string())
            && descriptions.matches(&qos.description)
            && has_mode
        {
            chosen.push(qos.clone());
        }
    }
    chosen.sort_by_key(|qos| qos.id);
    Ok(fetched.list("qos", chosen, |view, qos| view.qos(qos)))
}

pub fn add_or_change(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let mut batch = Batch::begin(&request.client)?;
    let mut changes = Vec::new();
    // All are added first, since one may preempt another that comes later in the list.
    for object in items(&request.body["qos"]) {
        let name = name_in(object, &batch)?;
        let present = batch.directory().qos.get(&name).map(|qos| &**qos);
        let settings = settings_in(object, present, &batch.fetched.about)?;
        let subject = Subject::Qos(name);
        batch.add_or_change(subject.clone(), Vec::new());
        changes.push((subject, settings));
    }
    for (subject, settings) in changes {
        batch.change(subject, settings);
    }
    batch.commit(&request.client, ReplyBody::default())
}

fn name_in(object: &Value, batch: &Batch) -> Result<String, ApiError> {
    if let Some(name) = non_empty_text(&object["name"]) {
        return Ok(name.to_lowercase());
    }
    let mut all = batch.directory().qos.values();
    match all.find(|qos| object["id"] == qos.id) {
        Some(qos) => Ok(qos.name.clone()),
        None => Err(ApiError::unusable(
            "name",
            "a QOS needs a name, or the id of one that exists",
        )),
    }
}

fn settings_in(
    object: &Value,
    present: Option<&Qos>,
    about: &About,
) -> Result<Vec<Setting>, ApiError> {
    let mut settings = limits_in(object, QOS_LIMITS, present.map(|qos| &qos.limits), about)?;
    settings.extend(non_empty_text(&object["description"]).map(Setting::Description));
    settings.extend(flags_setting(&object["flags"])?);
    settings.extend(
        number_at(object, "/priority")?
            .into_change()
            .map(Setting::Priority),
    );
    if let Some(seconds) = number_at(object, "/limits/grace_time")?.into_change() {
        settings.push(Setting::GraceSeconds(seconds.unwrap_or(0)));
    }
    for (path, setting) in [
        ("/limits/factor", Setting::LimitFactor as fn(_) -> _),
        ("/usage_factor", Setting::UsageFactor),
        ("/usage_threshold", Setting::UsageThreshold),
    ] {
        settings.extend(factor_at(object, path)?.into_change().map(setting));
    }

    let preemption = &object["preempt"];
    if !preemption["list"].is_null() {
        settings.push(Setting::Preempts(
            ListChange::Set,
            lower_words(&preemption["list"]),
        ));
    }
    if !preemption["mode"].is_null() {
        settings.push(mode_setting(&preemption["mode"], present)?);
    }
    let exempt_seconds = number_at(object, "/preempt/exempt_time")?.into_change();
    settings.extend(exempt_seconds.map(Setting::PreemptExemptSeconds));
    Ok(settings)
}

fn factor_at(object: &Value, path: &str) -> Result<Given<Factor>, ApiError> {
    let mut value = object.pointer(path).unwrap_or(&Value::Null);
    if value["infinite"] == true {
        return Ok(Given::NoLimit);
    }
    if value.is_object() && value["set"] != false {
        value = &value["number"];
    }
    match value.as_f64() {
        None => Ok(Given::Nothing),
        Some(-1.0) => Ok(Given::NoLimit),
        Some(..0.0) => Err(ApiError::unusable(&name_of(path), "it cannot be negative")),
        Some(number) => Ok(Given::Value(Factor(number))),
    }
}

fn flags_setting(list: &Value) -> Result<Option<Setting>, ApiError> {
    if list.is_null() {
        return Ok(None);
    }
    let mut change = ListChange::Set;
    let mut flags = Vec::new();
    for word in words(list) {
        match word.to_uppercase().as_str() {
            "NOT_SET" => return Ok(None),
            "ADD" => change = ListChange::Add,
            "REMOVE" => change = ListChange::Remove,
            // It tells that a partition has the QOS.
            "PARTITION_QOS" => {}
            word => flags.push(named(QOS_FLAGS, word, "flags")?),
        }
    }
    Ok(Some(Setting::Flags(change, flags)))
}

/// The present modes that JSON has no word for stay.
fn mode_setting(list: &Value, present: Option<&Qos>) -> Result<Setting, ApiError> {
    let mut modes = Vec::from_iter(present.into_iter().flat_map(Qos::preempt_mode));
    modes.retain(|mode| PREEMPT_MODES.iter().all(|(listed, _)| listed != mode));
    for word in words(list) {
        if !word.eq_ignore_ascii_case(NO_PREEMPT_MODE) {
            modes.push(named(PREEMPT_MODES, &word, "preempt.mode")?);
        }
    }
    Ok(Setting::PreemptMode(modes))
}

fn named<T: Copy>(table: &[(T, &str)], word: &str, field: &str) -> Result<T, ApiError> {
    if let Some((value, _)) = table
        .iter()
        .find(|(_, name)| name.eq_ignore_ascii_case(word))
    {
        return Ok(*value);
    }
    let names: Vec<&str> = table.iter().map(|(_, name)| *name).collect();
    let cause = format!("{word:.60?} is none of {}", names.join(", "));
    Err(ApiError::unusable(field, cause))
}

pub fn remove(request: RouteRequest) -> Result<ReplyBody, ApiError> {
    let name = request.path_parameter.unwrap_or_default().to_lowercase();
    let mut batch = Batch::begin(&request.client)?;
    let mut removed = Vec::new();
    if batch.directory().qos.contains_key(&name) {
        batch.remove(Subject::Qos(name.clone()));
        removed.push(name);
    }
    batch.commit(&request.client, ReplyBody::of("removed_qos", removed))
}
