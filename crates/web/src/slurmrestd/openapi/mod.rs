//! The OpenAPI document, made from the table of routes. Start reading at [`document`].
//!
//! The schemas of `requests` come from their fields' rows. Those of `replies` are inferred from
//! what the real rendering code makes of sample jobs and nodes. So neither can drift from what is
//! served.

mod replies;
mod requests;

use serde_json::{Map, Value, json};

use super::routes::{ROUTES, ReplyKind, Route};
use super::versions;
use crate::http::token::{TOKEN_HEADER, USER_HEADER};

/// Where the document is served.
pub const PATHS: [&str; 3] = ["/openapi.json", "/openapi", "/openapi/v3"];

/// The statuses with which any route can fail.
#[rustfmt::skip]
const FAILURES: &[(&str, &str)] = &[
    ("400", "The request does not have the shape that this document gives."),
    ("401", "The token is missing, forged or expired."),
    ("403", "The token's user may not do this."),
    ("404", "The path names nothing that exists."),
    ("409", "The job, node or reservation is not in a state for this."),
    ("413", "The request is too large."),
    ("422", "A value cannot be used."),
    ("429", "The queue is full."),
    ("503", "The controller cannot be reached, or cannot save. Nothing was changed."),
    ("504", "The controller did not answer. The request may still have taken effect."),
];

/// The document's `components/schemas`, by name.
#[derive(Default)]
struct Schemas(Map<String, Value>);

impl Schemas {
    /// A `content` object that refers to the schema of this name, which is made if it is new.
    fn json_content(&mut self, name: &str, make_schema: impl FnOnce() -> Value) -> Value {
        self.0.entry(name).or_insert_with(make_schema);
        let reference = format!("#/components/schemas/{name}");
        json!({"application/json": {"schema": {"$ref": reference}}})
    }
}

pub fn document() -> Value {
    let mut schemas = Schemas::default();
    let mut paths = json!({});
    for route in ROUTES {
        let method = route.method.as_str().to_lowercase();
        for (version, path) in route.versions_and_paths() {
            paths[&path][&method] = operation(route, version, &path, &mut schemas);
        }
    }

    let failure_content =
        schemas.json_content("NothingReply", || replies::schema(ReplyKind::Nothing, None));
    let mut failure_responses = json!({});
    for (status, description) in FAILURES {
        failure_responses[status] = json!({"description": description, "content": failure_content});
    }

    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Slalom's REST interface",
            "version": format!("Slurm-{}", slalom_model::SLURM_VERSION),
        },
        "servers": [{"url": "/"}],
        "security": [{"user": [], "token": []}, {"token": []}, {"bearerAuth": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.0,
            "responses": failure_responses,
            "securitySchemes": {
                "user": {"type": "apiKey", "in": "header", "name": USER_HEADER},
                "token": {"type": "apiKey", "in": "header", "name": TOKEN_HEADER},
                "bearerAuth": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
            },
        },
    })
}

fn operation(route: &Route, version: &str, path: &str, schemas: &mut Schemas) -> Value {
    // `slurm`, `slurmdb`, `util` or `slalom`.
    let tag = path.split('/').nth(1).unwrap_or_default();
    let mut operation = json!({
        "operationId": format!("{tag}_{}_{}", version.replace('.', ""), route.operation),
        "summary": route.summary,
        "tags": [tag],
        "parameters": requests::parameters(route, path),
        "responses": responses(route.reply, version, schemas),
    });
    if !route.body.is_empty() {
        // Operations under different tags may share a name, but not a body.
        let has_same_name = |other: &&Route| other.operation == route.operation;
        let is_first = ROUTES
            .iter()
            .find(has_same_name)
            .is_some_and(|first| std::ptr::eq(first, route));
        let name = if is_first {
            route.operation.to_owned()
        } else {
            format!("{tag}_{}", route.operation)
        };
        let content = schemas.json_content(&name, || requests::body_schema(route));
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    operation
}

fn responses(reply: ReplyKind, version: &str, schemas: &mut Schemas) -> Value {
    let content = if reply == ReplyKind::Events {
        json!({"text/event-stream": {"schema": {"type": "string"}}})
    } else {
        let downgrade = versions::downgrade(version, reply);
        let prefix = if downgrade.is_some() { "Earlier" } else { "" };
        let name = format!("{prefix}{reply:?}Reply");
        schemas.json_content(&name, || replies::schema(reply, downgrade))
    };
    let mut responses = json!({"200": {"description": "It was done.", "content": content}});
    for (status, _) in FAILURES {
        responses[status] = json!({"$ref": format!("#/components/responses/{status}")});
    }
    responses
}
