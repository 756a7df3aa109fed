//! The schema of each kind of reply, inferred from a sample that the real rendering code makes.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use slalom_commands::sacct::selection::NamedIds;
use slalom_commands::{sacct, scontrol, sdiag};
use slalom_model::accounting::{AssociationShares, Consumption, FairShare, ROOT};
use slalom_model::{ArrayTasks, Fault, GresShare, HistoryFilter, Job, License, NodeShare, Shared};
use slalom_protocol::{Acted, Cluster};
use slalom_render::accounting_json::{self, Details, DirectoryView, Inheritance, shares};
use slalom_render::job::JobView;
use slalom_render::job_json::StepUse;
use slalom_render::{job_json, license, node, partition, reservation, samples};

use crate::http::{ApiError, ReplyBody};
use crate::slurmrestd::handlers::{cancel, config, jobs, requeue, reservations, submit};
use crate::slurmrestd::routes::ReplyKind;
use crate::slurmrestd::versions::{self, Downgrade};

pub fn schema(kind: ReplyKind, downgrade: Option<Downgrade>) -> Value {
    // The sample gets one warning and one error, so that their lists have a schema too.
    let reply = sample(kind).with_warnings([String::new()]);
    let mut fields = reply.into_fields(versions::meta("", ""));
    let error = ApiError::unusable("", "").to_json();
    fields.insert("errors".into(), json!([error]));
    // A reply's list is its first field.
    if let Some(downgrade) = downgrade
        && let Some(Value::Array(items)) = fields.values_mut().next()
    {
        for item in items {
            downgrade(item);
        }
    }
    infer_schema(&[&fields.into()])
}

fn sample(kind: ReplyKind) -> ReplyBody {
    let cluster = Cluster {
        reservations: vec![Shared::default()],
        ..samples::cluster()
    };
    let directory = samples::directory();
    let root_user = &directory.users[ROOT];
    let view = DirectoryView {
        directory: &directory,
        about: &cluster.about,
    };
    let details = Details {
        associations: true,
        coordinators: true,
        wckeys: true,
    };
    match kind {
        ReplyKind::Nothing | ReplyKind::Events => ReplyBody::default(),
        ReplyKind::Pings => {
            let ping = scontrol::ControllerStatus::default().json(Default::default());
            list("pings", [ping])
        }
        ReplyKind::Statistics => {
            let statistics = sdiag::json::statistics(&samples::diagnostics());
            ReplyBody::of("statistics", statistics)
        }
        ReplyKind::Submitted => submit::reply(1, &[]),
        ReplyKind::Jobs => {
            let context = samples::context();
            let machines = samples::machines();
            let describe = |job: Shared<Job>| {
                job_json::describe(JobView::new(&job, &context), &machines, &StepUse::default())
            };
            jobs::with_listing_times(list("jobs", sample_jobs().map(describe)))
        }
        ReplyKind::States => list("jobs", job_json::task_states(&sample_jobs()[0])),
        ReplyKind::Updated => jobs::update_reply(&[sample_result()]),
        ReplyKind::Cancelled => cancel::reply(&[sample_result()]),
        ReplyKind::Requeued => requeue::reply(),
        ReplyKind::Resources => {
            let share = NodeShare {
                gres: vec![GresShare::default()],
                ..NodeShare::default()
            };
            list("nodes", [job_json::layout(&share, &samples::machines())])
        }
        ReplyKind::Amended => ReplyBody::of("results", [""]),
        ReplyKind::Config => config::reply(view, &cluster, "", 0),
        ReplyKind::Hostnames => ReplyBody::of("hostnames", [""]),
        ReplyKind::Hostlist => ReplyBody::of("hostlist", ""),
        ReplyKind::Nodes => {
            let views = node::all(&cluster);
            list("nodes", views.iter().map(|view| view.json())).with_last_update()
        }
        ReplyKind::Partitions => {
            let views = partition::all(&cluster);
            list("partitions", views.iter().map(|view| view.json())).with_last_update()
        }
        ReplyKind::Reservations => {
            let views = reservation::all(&cluster);
            list("reservations", views.iter().map(|view| view.json())).with_last_update()
        }
        ReplyKind::Reserved => reservations::reply_with_names(&[String::new()]),
        ReplyKind::History => {
            let options = sacct::Options::default();
            let view = sacct::view(&options, &HistoryFilter::default(), samples::context());
            let describe =
                |job: Shared<Job>| sacct::describe(&view, &NamedIds::new(&[]), &job, &[]);
            list("jobs", sample_jobs().map(describe))
        }
        ReplyKind::Licenses => {
            let sample = License {
                name: String::new(),
                total: 0,
                used: 0,
                remote: None,
            };
            list("licenses", [license::json(&sample, &cluster)]).with_last_update()
        }
        ReplyKind::Shares => {
            let holder = AssociationShares {
                association: Shared::default(),
                share: FairShare::default(),
                consumption: Consumption::default(),
            };
            ReplyBody::of("shares", shares::listing(&[holder], view.about))
        }
        ReplyKind::Accounts => list(
            "accounts",
            [view.account(&directory.accounts[ROOT], details)],
        ),
        ReplyKind::Users => list("users", [view.user(root_user, details)]),
        ReplyKind::Associations => {
            let all = directory.associations.values();
            list(
                "associations",
                all.map(|one| view.association(one, Inheritance::default())),
            )
        }
        ReplyKind::Qos => list("qos", directory.qos.values().map(|qos| view.qos(qos))),
        ReplyKind::Wckeys => list(
            "wckeys",
            root_user
                .wckeys
                .keys()
                .map(|name| view.wckey(root_user, name)),
        ),
        ReplyKind::Tres => list("TRES", accounting_json::resources(view.about)),
        ReplyKind::Clusters => list("clusters", [view.cluster(&cluster, "", 0)]),
        ReplyKind::AddedAccounts => ReplyBody::of("added_accounts", ""),
        ReplyKind::AddedUsers => ReplyBody::of("added_users", ""),
        ReplyKind::RemovedAccounts => ReplyBody::of("removed_accounts", [""]),
        ReplyKind::RemovedUsers => ReplyBody::of("removed_users", [""]),
        ReplyKind::RemovedAssociations => ReplyBody::of("removed_associations", [""]),
        ReplyKind::RemovedQos => ReplyBody::of("removed_qos", [""]),
        ReplyKind::RemovedWckeys => ReplyBody::of("deleted_wckeys", [""]),
    }
}

fn list(key: &str, items: impl IntoIterator<Item = Value>) -> ReplyBody {
    ReplyBody::of(key, Value::from_iter(items))
}

/// A running job and a waiting task of an array, so that a field has each type that it can have.
fn sample_jobs() -> [Shared<Job>; 2] {
    let running = samples::running(samples::pending(1, "sample"), &["n1"]);
    let array_task = samples::array(2, 2, ArrayTasks::One(1));
    [running, array_task].map(Shared::new)
}

fn sample_result() -> Acted {
    Acted {
        job: "1".into(),
        refusal: Some(Fault::INVALID_JOB.into()),
        messages: Vec::new(),
    }
}

/// The narrowest schema that admits each of the values. With none, or only nulls, it admits
/// anything.
fn infer_schema(values: &[&Value]) -> Value {
    let types: BTreeSet<&str> = values.iter().map(|value| json_type(value)).collect();
    let types: Vec<&str> = types.into_iter().collect();
    let mut schema = match types[..] {
        [] | ["null"] => return json!({}),
        [only] => json!({"type": only}),
        _ => json!({"type": types}),
    };
    if types.contains(&"array") {
        let arrays = values.iter().filter_map(|value| value.as_array());
        let items: Vec<&Value> = arrays.flatten().collect();
        schema["items"] = infer_schema(&items);
    }
    let objects: Vec<_> = values
        .iter()
        .filter_map(|value| value.as_object())
        .collect();
    for key in objects.iter().flat_map(|object| object.keys()) {
        let values_of_key: Vec<&Value> = objects
            .iter()
            .filter_map(|object| object.get(key))
            .collect();
        schema["properties"][key] = infer_schema(&values_of_key);
    }
    schema
}

fn json_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
