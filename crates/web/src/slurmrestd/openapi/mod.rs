//! The OpenAPI document. Requests' schemas come from their fields' rows, and replies' from what the code that renders
//! them makes of sample jobs and nodes, so neither can drift from what is served.

use serde_json::{Map, Value, json};
use slalom_commands::sacct::selection::Named;
use slalom_commands::{sacct, scontrol, sdiag};
use slalom_model::{ArrayTasks, Fault, HistoryFilter, Shared};
use slalom_protocol::{Acted, Cluster};
use slalom_render::job::JobView;
use slalom_render::{job_json, json, node, partition, reservation, samples};

use crate::http::error::Problem;
use crate::http::reply::{self as answer, Answer};
use crate::slurmrestd::fields::{Field, Kind};
use crate::slurmrestd::handlers::jobs;
use crate::slurmrestd::handlers::submit;
use crate::slurmrestd::router::{TOKEN_HEADER, USER_HEADER};
use crate::slurmrestd::routes::{ROUTES, Route};
use crate::slurmrestd::versions::{self, Respelling};

pub const PATHS: [&str; 3] = ["/openapi.json", "/openapi", "/openapi/v3"];

const FAILURES: &[(&str, &str)] = &[
    (
        "400",
        "The request does not have the shape that this document gives.",
    ),
    ("401", "The token is missing, forged or expired."),
    ("403", "The token's user may not do this."),
    ("404", "The path names nothing that exists."),
    (
        "409",
        "The job, node or reservation is not in a state for this.",
    ),
    ("413", "The request is too large."),
    ("422", "A value cannot be used."),
    ("429", "The queue is full."),
    (
        "503",
        "The controller cannot be reached, or cannot save. Nothing was changed.",
    ),
    (
        "504",
        "The controller did not answer. The request may still have taken effect.",
    ),
];

/// What a route answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Nothing,
    Pings,
    Statistics,
    Submitted,
    Jobs,
    States,
    Updated,
    Cancelled,
    Nodes,
    Partitions,
    Reservations,
    Reserved,
    History,
    Events,
}

impl Shape {
    fn specimen(self) -> Answer {
        let cluster = Cluster {
            reservations: vec![Shared::default()],
            ..samples::cluster()
        };
        let (scene, machines) = (samples::scene(), samples::machines());
        let running = samples::running(samples::pending(1, "sample"), &["n1"]);
        let jobs = [running, samples::array(2, 2, ArrayTasks::One(1))].map(Shared::new);
        let views = jobs.iter().map(|job| JobView::new(job, &scene));
        let acted = Acted {
            job: "1".into(),
            refusal: Some(Fault::INVALID_JOB.into()),
            messages: Vec::new(),
        };
        let list = |key, items: Value| Answer::default().with(key, items);
        match self {
            Self::Nothing | Self::Events => Answer::default(),
            Self::Pings => list(
                "pings",
                json!([scontrol::Standing::default().json(Default::default())]),
            ),
            Self::Statistics => list(
                "statistics",
                sdiag::json::statistics(&samples::diagnostics()),
            ),
            Self::Submitted => submit::submitted(1, &[]),
            Self::Jobs => list(
                "jobs",
                views
                    .map(|view| job_json::describe(view, &machines))
                    .collect(),
            )
            .with("last_backfill", json::moment(None))
            .dated(),
            Self::States => list(
                "jobs",
                views.map(|view| job_json::state(view.job)).collect(),
            ),
            Self::Updated => list("results", json!([jobs::updated(&acted)])),
            Self::Cancelled => list("status", json!([jobs::cancelled(&acted)])),
            Self::Nodes => list(
                "nodes",
                node::all(&cluster).iter().map(|one| one.json()).collect(),
            )
            .dated(),
            Self::Partitions => list(
                "partitions",
                partition::all(&cluster)
                    .iter()
                    .map(|one| one.json())
                    .collect(),
            )
            .dated(),
            Self::Reservations => list(
                "reservations",
                reservation::all(&cluster)
                    .iter()
                    .map(|one| one.json())
                    .collect(),
            )
            .dated(),
            Self::Reserved => crate::slurmrestd::handlers::nodes::reserved(String::new()),
            Self::History => {
                let view = sacct::view(
                    &Default::default(),
                    &HistoryFilter::default(),
                    samples::scene(),
                );
                list(
                    "jobs",
                    jobs.iter()
                        .map(|job| sacct::describe(&view, &Named::new(&[]), job, &[]))
                        .collect(),
                )
            }
        }
    }

    fn schema(self, respelling: Option<Respelling>) -> Value {
        let mut whole = self
            .specimen()
            .warn([String::new()])
            .fields(answer::meta("", ""));
        if let (Some(respell), Some(Value::Array(items))) = (respelling, whole.values_mut().next())
        {
            items.iter_mut().for_each(respell);
        }
        whole.insert("errors".into(), json!([Problem::unusable("", "").entry()]));
        schema_of(&[&whole.into()])
    }
}

/// The narrowest schema that admits each of the values. With none to go by, it admits anything.
fn schema_of(values: &[&Value]) -> Value {
    let name = |value: &&Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let types = std::collections::BTreeSet::from_iter(values.iter().map(name));
    let mut schema = match Vec::from_iter(types.clone())[..] {
        [] | ["null"] => return json!({}),
        [only] => json!({"type": only}),
        _ => json!({"type": types}),
    };
    if types.contains("array") {
        schema["items"] = schema_of(&Vec::from_iter(
            values.iter().filter_map(|value| value.as_array()).flatten(),
        ));
    }
    let objects: Vec<_> = values
        .iter()
        .filter_map(|value| value.as_object())
        .collect();
    for key in objects.iter().flat_map(|object| object.keys()) {
        schema["properties"][key] = schema_of(&Vec::from_iter(
            objects.iter().filter_map(|object| object.get(key)),
        ));
    }
    schema
}

/// Puts the schema among the components, unless it is there, and refers to it.
fn content(schemas: &mut Map<String, Value>, name: &str, schema: impl FnOnce() -> Value) -> Value {
    schemas.entry(name).or_insert_with(schema);
    json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{name}")}}})
}

fn parameter(field: &Field) -> Value {
    let schema =
        json!({"type": if matches!(field.kind, Kind::Flag) { "boolean" } else { "string" }});
    json!({"name": field.name, "in": "query", "description": field.described(), "schema": schema})
}

fn operation(route: &Route, version: &str, path: &str, schemas: &mut Map<String, Value>) -> Value {
    let tag = path.split('/').nth(1).unwrap_or_default();
    let subject = path.split(['{', '}']).nth(1);
    let subject = subject.map(
        |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
    );
    let answer = match route.shape {
        Shape::Events => json!({"text/event-stream": {"schema": {"type": "string"}}}),
        shape => {
            let respelling = versions::respelling(version, shape);
            let age = if respelling.is_some() { "Earlier" } else { "" };
            content(schemas, &format!("{age}{shape:?}Reply"), || {
                shape.schema(respelling)
            })
        }
    };
    let failures = FAILURES.iter().map(|(status, _)| {
        (
            *status,
            json!({"$ref": format!("#/components/responses/{status}")}),
        )
    });
    let success = (
        "200",
        json!({"description": "It was done.", "content": answer}),
    );
    let mut operation = json!({
        "operationId": format!("{tag}_{}_{}", version.replace('.', ""), route.operation),
        "summary": route.summary,
        "tags": [tag],
        "parameters": subject.into_iter().chain(route.query.iter().map(parameter)).collect::<Value>(),
        "responses": std::iter::once(success).chain(failures).collect::<Value>(),
    });
    if !route.body.is_empty() {
        let body = content(schemas, route.operation, || {
            let mut schema = Kind::Object(route.body).schema(!route.passes_over_unknown_fields());
            schema["type"] = "object".into();
            schema
        });
        operation["requestBody"] = json!({"required": true, "content": body});
    }
    operation
}

pub fn document() -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    for route in ROUTES {
        for (version, path) in route.paths() {
            paths[&path][route.method.as_str().to_lowercase()] =
                operation(route, version, &path, &mut schemas);
        }
    }
    let failure = content(&mut schemas, "NothingReply", || Shape::Nothing.schema(None));
    let responses = FAILURES
        .iter()
        .map(|(status, text)| (*status, json!({"description": text, "content": failure})));
    let header = |name| json!({"type": "apiKey", "in": "header", "name": name});
    let bearer = json!({"type": "http", "scheme": "bearer", "bearerFormat": "JWT"});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Slalom's REST interface", "version": format!("Slurm-{}", slalom_model::SLURM_VERSION)},
        "servers": [{"url": "/"}],
        "security": [{"user": [], "token": []}, {"token": []}, {"bearerAuth": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": responses.collect::<Value>(),
            "securitySchemes": {"user": header(USER_HEADER), "token": header(TOKEN_HEADER), "bearerAuth": bearer},
        },
    })
}
