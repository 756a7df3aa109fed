//! `sacctmgr show`.

use std::collections::BTreeSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::BUILT_IN_RESOURCES;
use slalom_options::words::{Word, items};
use slalom_os::clock;
use slalom_protocol::calls;
use slalom_render::page::Page;
use slalom_render::tres::FIRST_CONFIGURED;
use slalom_render::{names, tree};

use super::Session;
use super::entity::Entity;
use super::fields::{self, Field, Row};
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
    MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxTRESRunMinsPA,MaxTRESRunMinsPU,MaxJobsPA,MaxSubmitPA,MinTRES";
const OF_ACCOUNT: &str = "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,\
    GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const OF_USER: &str = "Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";

pub(super) fn show(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let mut selection = Selection::read(entity, words)?;
    selection.with_associations |= session.options.with_associations;
    let with = |basic: &str, of_associations: &str| {
        let mut parts = vec![basic];
        if selection.with_associations {
            parts.push(of_associations);
        }
        if selection.with_coordinators {
            parts.push("Coordinators");
        }
        parts.join(",")
    };
    let (mut rows, format) = match entity {
        Entity::Account => (
            accounts_or_users(session, &selection),
            with("Account,Description,Organization", OF_ACCOUNT),
        ),
        Entity::User => (
            accounts_or_users(session, &selection),
            with("User,DefaultAccount,AdminLevel", OF_USER),
        ),
        Entity::Association => (selection.associations(session), ASSOCIATION.to_owned()),
        Entity::Cluster => (selection.associations(session), CLUSTER.to_owned()),
        Entity::Qos => (selection.qos(session), QOS.to_owned()),
        Entity::Resource => (resources(session, &selection), "Type,Name,ID".to_owned()),
        Entity::Problem => (
            problems(session, &selection),
            "Cluster,Account,User,Problem".to_owned(),
        ),
        Entity::Configuration => return configuration(session),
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
    let format = if selection.format.is_empty() {
        format
    } else {
        selection.format.join(",")
    };
    let columns = items(&format)
        .map(|item| column(item, entity, selection.as_tree))
        .collect::<Result<Vec<_>, _>>()?;
    if selection.as_tree {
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

/// `item` is `NAME` or `NAME%WIDTH`.
fn column(item: &str, entity: Entity, as_tree: bool) -> Result<Field, Failure> {
    let (name, width) = match item.split_once('%') {
        Some((name, width)) => (name, Some(width)),
        None => (item, None),
    };
    let unknown = || Failure::bare(format_args!("Unknown field '{}'", item.to_lowercase()));
    let mut field = fields::find(name, entity).ok_or_else(unknown)?;
    if let Some(width) = width {
        field.width = width
            .parse()
            .map_err(|_| unknown().hint("a width is a number, as in Account%30"))?;
    } else if as_tree && field.name == "Account" {
        field.width = TREE_WIDTH;
    }
    Ok(field)
}

/// Accounts or users by name: with each of their associations, or once.
fn accounts_or_users<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let name = |row: &Row<'a>| match row.account {
        Some(account) => Some(&account.name),
        None => row.user.map(|user| &user.name),
    };
    let mut rows = selection.associations(session);
    if !(selection.as_tree && selection.with_associations) {
        rows.sort_by_key(name);
    }
    if !selection.with_associations {
        rows.dedup_by_key(|row| name(row));
        for row in &mut rows {
            row.association = None;
            if row.account.is_some() {
                row.user = None;
            }
        }
    }
    rows
}

fn resources<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let built_in = (1..).zip(BUILT_IN_RESOURCES);
    let tracked = session.about.tracked_resources.iter().map(String::as_str);
    let configured = (FIRST_CONFIGURED..).zip(tracked);
    let rows = built_in.chain(configured).map(|resource| Row {
        resource: Some(resource),
        ..selection.blank_row(session)
    });
    rows.filter(|row| selection.matches(row)).collect()
}

fn problems<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let associations = session.directory.associations.values();
    let parents: BTreeSet<&String> = associations
        .filter_map(|association| association.parent.as_ref())
        .collect();
    let problem_of = |row: &Row| {
        if row.association?.key.is_user() {
            let uid = names::user_id(&row.user?.name);
            uid.is_none().then_some("User does not have a uid")
        } else {
            let is_empty = !parents.contains(&row.account?.name);
            is_empty.then_some("Account has no users")
        }
    };
    let mut rows = Vec::new();
    for row in selection.associations(session) {
        if let Some(problem) = problem_of(&row) {
            rows.push(Row { problem, ..row });
        }
    }
    rows
}

fn configuration(session: &Session) -> Result<u8, Failure> {
    const KEY_PREFIXES: [&str; 5] = [
        "AccountingStor",
        "PrivateData",
        "SLURM_",
        "SlurmUser",
        "TrackWCKey",
    ];
    let now = slalom_render::time::Clock::read().show(clock::now());
    output::line(format_args!("Configuration data as of {now}"));
    for (key, value) in session.client.call(calls::settings())? {
        if KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
            output::line(format_args!("{key:22} = {value}"));
        }
    }
    Ok(0)
}
