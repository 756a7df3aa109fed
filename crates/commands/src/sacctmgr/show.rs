//! `sacctmgr show`.

use std::collections::{BTreeMap, BTreeSet};

use slalom_console::{Failure, output};
use slalom_model::accounting::{Amounts, Association};
use slalom_model::hostlist;
use slalom_options::words::{Word, items};
use slalom_protocol::calls;
use slalom_render::page::Page;
use slalom_render::tres::{self, every_resource};
use slalom_render::{names, tree};

use super::Session;
use super::entity::Entity;
use super::fields::{self, ClusterSize, Field, Row};
use super::json;
use super::selection::Selection;

/// The Account column of a tree is aligned left, so that its indents show.
const TREE_WIDTH: i16 = -20;

// The default formats.
const ASSOCIATION: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,\
    MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const CLUSTER: &str = "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,\
    MaxWall,QOS,DefaultQOS";
const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,UsageThreshold,UsageFactor,\
    GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,\
    MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxTRESRunMinsPA%22,MaxTRESRunMinsPU%22,MaxJobsPA,MaxSubmitPA,MinTRES";
const OF_ACCOUNT: &str = "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,\
    GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const OF_USER: &str = "Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const RESOURCE: &str = "Name,Server,Type,Count,LastConsumed,Allocated,ServerType";
const FEDERATION: &str = "Federation,Cluster,ID%2,Features,FedState";
const INSTANCE: &str = "Cluster,NodeName,Start,End,InstanceId,InstanceType,Extra";

pub(super) fn show(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let mut selection = Selection::read(entity, words)?;
    selection.with_associations |= session.options.with_associations;
    let cluster_size;
    let mut rows = match entity {
        Entity::Account | Entity::User => accounts_or_users(session, &selection),
        Entity::Association => selection.associations(session),
        Entity::Cluster => {
            cluster_size = size_of_cluster(session)?;
            let mut rows = selection.associations(session);
            for row in &mut rows {
                row.cluster = Some(&cluster_size);
            }
            rows
        }
        Entity::Qos => selection.qos(session),
        Entity::Resource => selection.resources(session),
        Entity::Wckey => selection.wckeys(session),
        Entity::Tres => trackable_resources(session, &selection),
        Entity::Problem => problems(session, &selection),
        Entity::Federation | Entity::Instance => Vec::new(),
        Entity::Job => return Err(Entity::invalid("list").hint("sacct lists jobs")),
        Entity::Configuration => return super::configuration::show(session),
        Entity::RunawayJobs => {
            // The queue and history are one store, so they cannot disagree.
            output::line(format_args!(
                "Runaway Jobs: No runaway jobs found on cluster {}",
                session.about.cluster_name
            ));
            return Ok(0);
        }
        Entity::Coordinator => {
            return Err(Entity::invalid("list").hint("`show account WithCoord` lists coordinators"));
        }
    };
    if let Some(notation) = session.options.notation {
        return json::print(session, notation, &selection, &rows);
    }
    let format = if selection.format.is_empty() {
        default_format(session, &selection)?
    } else {
        selection.format.join(",")
    };
    let as_tree = selection.as_tree && entity == Entity::Association;
    let columns = items(&format)
        .map(|item| column(item, entity, as_tree))
        .collect::<Result<Vec<_>, _>>()?;
    if as_tree {
        let depths = tree::depths(rows.iter().filter_map(|row| row.association));
        for (row, depth) in rows.iter_mut().zip(depths) {
            row.indent = depth;
        }
    }
    let layout = &session.options.layout;
    let mut page = Page::default();
    layout.header(&columns, &mut page);
    for row in &rows {
        page.push(layout.row(&columns, |value| row.text(value)));
    }
    Ok(0)
}

fn default_format(session: &Session, selection: &Selection) -> Result<String, Failure> {
    let entity = selection.entity;
    let mut parts = vec![match entity {
        Entity::Account => "Account,Description,Organization",
        Entity::User if session.setting("TrackWCKey")? == "yes" => {
            "User,DefaultAccount,DefaultWCKey,AdminLevel"
        }
        Entity::User => "User,DefaultAccount,AdminLevel",
        Entity::Association if selection.without_limits => "Cluster,Account,User,Partition",
        Entity::Association => ASSOCIATION,
        Entity::Cluster if selection.without_limits => "Cluster,ControlHost,ControlPort,RPC",
        Entity::Cluster => CLUSTER,
        Entity::Qos => QOS,
        Entity::Resource => RESOURCE,
        Entity::Wckey => "WCKey,Cluster,User",
        Entity::Tres => "Type,Name,ID",
        Entity::Federation => FEDERATION,
        Entity::Instance => INSTANCE,
        _ => "Cluster,Account,User,Problem",
    }];
    match entity {
        Entity::Account if selection.with_associations => parts.push(OF_ACCOUNT),
        Entity::User if selection.with_associations => parts.push(OF_USER),
        Entity::Cluster if selection.with_federation => {
            parts.push("Federation,ID,Features,FedState")
        }
        Entity::Resource if selection.with_clusters => parts.push("Cluster,Allowed,Flags"),
        Entity::Resource => parts.push("Flags"),
        _ => {}
    }
    if selection.with_coordinators && matches!(entity, Entity::Account | Entity::User) {
        parts.push("Coordinators");
    }
    Ok(parts.join(","))
}

/// `item` is `NAME` or `NAME%WIDTH`.
fn column(item: &str, entity: Entity, as_tree: bool) -> Result<Field, Failure> {
    let (name, width) = match item.split_once('%') {
        Some((name, width)) => (name, Some(width)),
        None => (item, None),
    };
    let unknown = || Failure::bare(format_args!("Unknown field '{}'", item.to_lowercase()));
    let mut field = fields::find(name, entity).ok_or_else(unknown)?;
    if let Some(width) = width {
        let width: i16 = width
            .parse()
            .map_err(|_| unknown().hint("a width is a number, as in Account%30"))?;
        if width != 0 {
            field.width = width;
        }
    } else if as_tree && field.name == "Account" {
        field.width = TREE_WIDTH;
    }
    Ok(field)
}

/// Accounts or users by name: with each of their chosen associations, or once.
///
/// As in Slurm, a condition on associations hides no account or user, but only those associations.
fn accounts_or_users<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let name = |row: &Row<'a>| match row.account {
        Some(account) => Some(&account.name),
        None => row.user.map(|user| &user.name),
    };
    let mut rows = Vec::new();
    if selection.with_associations {
        rows = selection.associations(session);
    }
    let listed: BTreeSet<_> = rows.iter().filter_map(name).collect();
    let blank = selection.blank_row(session);
    let directory = &session.directory;
    let owners: Vec<Row> = if selection.entity == Entity::User {
        let users = directory.users.values();
        users
            .map(|user| Row {
                user: Some(user),
                ..blank
            })
            .collect()
    } else {
        let accounts = directory.accounts.values();
        accounts
            .map(|account| Row {
                account: Some(account),
                ..blank
            })
            .collect()
    };
    for row in owners {
        if !name(&row).is_some_and(|name| listed.contains(name)) && selection.matches_owner(&row) {
            rows.push(row);
        }
    }
    rows.sort_by_key(name);
    rows
}

fn size_of_cluster(session: &Session) -> Result<ClusterSize, Failure> {
    let cluster = session.client.call(calls::cluster())?;
    let all = tres::capacity(&cluster);
    let tracked = every_resource(&session.about).map(|name| (name.to_owned(), all.get(name)));
    Ok(ClusterSize {
        resources: Amounts(tracked.collect()),
        node_count: cluster.nodes.len(),
        node_list: hostlist::fold(cluster.nodes.iter().map(|node| &node.spec.name)),
    })
}

fn trackable_resources<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let rows = tres::numbered(&session.about).map(|tres| Row {
        tres: Some(tres),
        ..selection.blank_row(session)
    });
    rows.filter(|row| selection.matches(row)).collect()
}

fn problems<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let keys = session.directory.associations.keys();
    let with_users: BTreeSet<&String> = keys
        .filter(|key| key.is_user())
        .map(|key| &key.account)
        .collect();
    let mut of_accounts = Vec::new();
    let mut without_uid = BTreeMap::new();
    for row in selection.associations(session) {
        if let Some(user) = row.user {
            let row = Row {
                user: Some(user),
                problem: "User does not have a uid",
                ..selection.blank_row(session)
            };
            without_uid.insert(&user.name, row);
        } else if row.association.is_some_and(|Association { key, .. }| {
            !key.is_user() && !with_users.contains(&key.account)
        }) {
            let problem = "Account has no users";
            of_accounts.push(Row { problem, ..row });
        }
    }
    of_accounts.sort_by_key(|row| row.association.map(|association| &association.key.account));
    without_uid.retain(|name, _| names::user_id(name).is_none());
    of_accounts.extend(without_uid.into_values());
    of_accounts
}
