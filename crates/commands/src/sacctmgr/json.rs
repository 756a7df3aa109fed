//! `--json` and `--yaml` of `sacctmgr show`: the chosen rows, as slurmrestd lists them.

use serde_json::Value;
use slalom_console::Failure;
use slalom_protocol::calls;
use slalom_render::accounting_json::{Details, DirectoryView, Inheritance};
use slalom_render::json::{self, Notation};
use slalom_render::tres;

use super::Session;
use super::entity::Entity;
use super::fields::Row;
use super::selection::Selection;

/// The key under which the entity is listed. It fails for one that has no JSON.
pub(super) fn list_key(entity: Entity) -> Result<&'static str, Failure> {
    match entity {
        Entity::Account => Ok("accounts"),
        Entity::Association => Ok("associations"),
        Entity::Cluster => Ok("clusters"),
        Entity::Instance => Ok("instances"),
        Entity::Qos => Ok("qos"),
        Entity::Tres => Ok("TRES"),
        Entity::User => Ok("users"),
        Entity::Wckey => Ok("wckeys"),
        _ => Err(not_offered()),
    }
}

pub(super) fn not_offered() -> Failure {
    Failure::error("this listing has no JSON or YAML").hint("use --parsable2")
}

pub(super) fn print(
    session: &Session,
    notation: Notation,
    selection: &Selection,
    rows: &[Row],
) -> Result<u8, Failure> {
    let view = DirectoryView {
        directory: &session.directory,
        about: &session.about,
    };
    let key = list_key(selection.entity)?;
    let cluster_name = &session.about.cluster_name;
    if selection.entity == Entity::Cluster {
        let cluster = session.client.call(calls::cluster())?;
        let contact = session.client.contact();
        let host = contact.controllers.first().map_or("", |host| &host.address);
        let describe = |_: &Row| view.cluster(&cluster, host, contact.controller_port);
        json::print(notation, cluster_name, key, rows, describe, &[])?;
        return Ok(0);
    }
    // With its associations, an account or a user has a row for each, but is one object.
    let objects: Vec<&[Row]> = rows
        .chunk_by(|left, right| match selection.entity {
            Entity::Account => left.account == right.account,
            Entity::User => left.user == right.user,
            _ => false,
        })
        .collect();
    let describe = |rows: &&[Row]| describe(view, selection, rows).unwrap_or_default();
    json::print(notation, cluster_name, key, &objects, describe, &[])?;
    Ok(0)
}

fn describe(view: DirectoryView, selection: &Selection, rows: &[Row]) -> Option<Value> {
    let row = rows.first()?;
    let details = Details {
        associations: false,
        coordinators: selection.with_coordinators,
        wckeys: selection.with_associations,
    };
    // Only the associations that the conditions chose.
    let with_associations = |mut object: Value| {
        let associations = rows.iter().filter_map(|row| row.association);
        object["associations"] = associations
            .map(|one| view.short_association(one))
            .collect();
        object
    };
    Some(match selection.entity {
        Entity::Account => with_associations(view.account(row.account?, details)),
        Entity::User => with_associations(view.user(row.user?, details)),
        Entity::Qos => view.qos(row.qos?),
        Entity::Wckey => view.wckey(row.user?, row.wckey?.1),
        Entity::Tres => {
            let (id, name) = row.tres?;
            tres::entry_json(id, name, 0)
        }
        _ => {
            let inheritance = Inheritance {
                omits_limits: !row.inherits_limits,
                omits_parent: !row.shows_parent,
                has_raw_qos: row.shows_raw_qos,
            };
            view.association(row.association?, inheritance)
        }
    })
}
