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
    let with = |own: &str, of_associations: &str| {
        let more = [
            (selection.with_associations, of_associations),
            (selection.with_coordinators, "Coordinators"),
        ];
        more.into_iter()
            .filter(|(is_wanted, _)| *is_wanted)
            .fold(own.to_owned(), |all, (_, more)| all + "," + more)
    };
    let (mut rows, format) = match entity {
        Entity::Account => (
            owners(session, &selection),
            with("Account,Description,Organization", OF_ACCOUNT),
        ),
        Entity::User => (
            owners(session, &selection),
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
        rows.iter_mut()
            .zip(depths)
            .for_each(|(row, depth)| row.indent = depth);
    }
    let (layout, mut page) = (&session.options.layout, Page::default());
    layout.header(&columns, &mut page);
    rows.iter()
        .for_each(|row| page.push(layout.row(&columns, |value| row.text(value))));
    Ok(0)
}

fn column(item: &str, entity: Entity, as_tree: bool) -> Result<Field, Failure> {
    let (name, width) = item
        .split_once('%')
        .map_or((item, None), |(name, width)| (name, Some(width)));
    let unknown = || Failure::bare(format_args!("Unknown field '{}'", item.to_lowercase()));
    let field = fields::find(name, entity).ok_or_else(unknown)?;
    let width = width
        .map(str::parse)
        .transpose()
        .map_err(|_| unknown().hint("a width is a number, as in Account%30"))?;
    Ok(Field {
        width: width.unwrap_or(if as_tree && field.name == "Account" {
            -20
        } else {
            field.width
        }),
        ..field
    })
}

/// Accounts or users by name: with each of their associations, or once.
fn owners<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let name = |row: &Row<'a>| {
        row.account
            .map(|own| &own.name)
            .or(row.user.map(|own| &own.name))
    };
    let mut rows = selection.associations(session);
    if !(selection.as_tree && selection.with_associations) {
        rows.sort_by_key(name);
    }
    if !selection.with_associations {
        rows.dedup_by_key(|row| name(row));
        rows.iter_mut().for_each(|row| {
            (row.association, row.user) = (None, row.user.filter(|_| row.account.is_none()))
        });
    }
    rows
}

fn resources<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let configured =
        (FIRST_CONFIGURED..).zip(session.about.tracked_resources.iter().map(String::as_str));
    let rows = (1..)
        .zip(BUILT_IN_RESOURCES)
        .chain(configured)
        .map(|own| Row {
            resource: Some(own),
            ..selection.blank_row(session)
        });
    rows.filter(|row| selection.admits(row)).collect()
}

fn problems<'a>(session: &'a Session, selection: &Selection) -> Vec<Row<'a>> {
    let parents: BTreeSet<_> = session
        .directory
        .associations
        .values()
        .filter_map(|own| own.parent.as_ref())
        .collect();
    let problem = |row: Row<'a>| match row.association?.key.is_user() {
        true => names::user_id(&row.user?.name).is_none().then_some(Row {
            problem: "User does not have a uid",
            ..row
        }),
        false => (!parents.contains(&row.account?.name)).then_some(Row {
            problem: "Account has no users",
            ..row
        }),
    };
    selection
        .associations(session)
        .into_iter()
        .filter_map(problem)
        .collect()
}

fn configuration(session: &Session) -> Result<u8, Failure> {
    let is_relevant = |key: &str| {
        [
            "AccountingStor",
            "PrivateData",
            "SLURM_",
            "SlurmUser",
            "TrackWCKey",
        ]
        .iter()
        .any(|start| key.starts_with(start))
    };
    output::line(format_args!(
        "Configuration data as of {}",
        slalom_render::time::Clock::read().show(clock::now())
    ));
    for (key, value) in session
        .client
        .call(calls::settings())?
        .into_iter()
        .filter(|(key, _)| is_relevant(key))
    {
        output::line(format_args!("{key:22} = {value}"));
    }
    Ok(0)
}
