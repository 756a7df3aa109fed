//! `sacctmgr add resource`, `modify resource` and `delete resource`: licenses that a server hands out.
//!
//! A resource has two parts. Its own settings, such as `Count`, describe the server. `Allowed` is
//! this cluster's part, and a command means that when it has `Cluster=`.

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    DEFAULT_SERVER, Edit, ListChange, Resource, Setting, Subject, Verb,
};
use slalom_options::words::{Word, shortens};

use super::add::{NOTHING_NEW, Named};
use super::entity::Entity;
use super::modify::NOTHING_MODIFIED;
use super::selection::Selection;
use super::session::{Plan, Session, edit_each, nothing_done};
use super::setting_reader::read_settings;
use super::summary::{self, headed, settings_lines};

/// What `add resource` was given.
struct Addition {
    names: Vec<String>,
    server: String,
    has_type: bool,
    /// The cluster's part, if the command names the cluster.
    allowed: Option<u32>,
    /// The resource's own.
    settings: Vec<Setting>,
}

impl Addition {
    fn read(session: &Session, words: &[Word]) -> Result<Self, Failure> {
        let named = Named::parse(Entity::Resource, words);
        let mut server = DEFAULT_SERVER.to_owned();
        let mut has_type = false;
        let mut rest = Vec::new();
        for word in &named.rest {
            if let Some(name) = word.of_key("Server", 1) {
                server = name.to_lowercase();
            } else if let Some(kind) = word.of_key("Type", 1) {
                if !shortens(kind, "License", 1) {
                    return Err(Failure::bare(format_args!(
                        " Unknown resource type: '{kind}'  Valid resources is License."
                    )));
                }
                has_type = true;
            } else {
                rest.push(*word);
            }
        }
        let mut settings = read_settings(session, Entity::Resource, &rest)?;
        if named.names.is_empty() {
            return Err(Failure::bare(" Need name of resource to add."));
        }
        for cluster in &named.clusters {
            session.check_cluster(
                cluster,
                format_args!(" This cluster '{cluster}' doesn't exist."),
            )?;
        }

        let mut allowed = settings.iter().rev().find_map(|setting| match setting {
            Setting::Allowed(part) => *part,
            _ => None,
        });
        settings.retain(|setting| !is_of_cluster(setting));
        if named.clusters.is_empty() && allowed.take().is_some() {
            output::hint("Allowed has no effect without Cluster=");
        }
        if !named.clusters.is_empty() && allowed.is_none() {
            return Err(
                Failure::bare(" Need to designate a resource's Allowed for a cluster.")
                    .hint("Allowed=100 gives the cluster all of it"),
            );
        }
        Ok(Self {
            names: named.names,
            server,
            has_type,
            allowed,
            settings,
        })
    }

    /// The lines below ` Settings`, which are about the last resource.
    fn settings_lines(&self, name: &str, existing: Option<&Resource>) -> Vec<String> {
        let mut lines = vec![
            format!("  Name           = {name}"),
            format!("  Server         = {}", self.server),
        ];
        let mut echoed = match existing {
            Some(resource) => vec![
                Setting::Count(resource.count),
                Setting::LastConsumed(resource.last_consumed),
                Setting::ResourceFlags(ListChange::Set, resource.flags.iter().copied().collect()),
            ],
            None => vec![Setting::Description(name.to_owned())],
        };
        echoed.extend_from_slice(&self.settings);
        for line in settings_lines(summary::OF_RESOURCE, &echoed) {
            let is_empty = line.ends_with("= ");
            lines.push(if is_empty { line + "(null)" } else { line });
        }
        let kind = if self.has_type || existing.is_some() {
            "License"
        } else {
            "Unknown"
        };
        lines.push(format!("  Type           = {kind}"));
        lines
    }
}

fn is_of_cluster(setting: &Setting) -> bool {
    matches!(setting, Setting::Allowed(_))
}

/// Adds resources, or gives those that exist to the cluster.
pub(super) fn add(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let addition = Addition::read(session, words)?;
    let has_count = addition
        .settings
        .iter()
        .any(|setting| matches!(setting, Setting::Count(_)));
    let mut edits = Vec::new();
    let mut summary = vec![" Adding Resource(s)".to_owned()];
    let mut echoed = Vec::new();
    for name in &addition.names {
        let full_name = format!("{name}@{}", addition.server);
        let existing = session
            .directory
            .resources
            .get(&full_name)
            .map(|resource| &**resource);
        let verb = match existing {
            None if has_count => Verb::Add,
            None => {
                return Err(Failure::bare(format_args!(
                    " Need to designate a resource count to initially add '{name}'."
                )));
            }
            Some(resource) if resource.allowed.is_none() && addition.allowed.is_some() => {
                Verb::Change
            }
            Some(_) => continue,
        };
        summary.push(format!("  {full_name}"));
        if let Some(allowed) = addition.allowed {
            summary.push(format!(
                "   Cluster - {}\t{allowed}",
                session.about.cluster_name
            ));
        }
        echoed = addition.settings_lines(name, existing);
        edits.push(Edit {
            verb,
            subject: Subject::Resource(full_name),
            settings: [
                &addition.settings[..],
                &[Setting::Allowed(addition.allowed)],
            ]
            .concat(),
        });
    }
    if edits.is_empty() {
        return nothing_done(NOTHING_NEW);
    }
    summary.extend(headed(" Settings", echoed));
    session.commit_or(" Problem adding system resource", &Plan { edits, summary })
}

pub(super) fn modify(
    session: &Session,
    selection: &Selection,
    settings: &[Setting],
) -> Result<Plan, Failure> {
    let names_cluster = selection.has_condition_on("Cluster");
    if !names_cluster && settings.iter().any(is_of_cluster) {
        return Err(Failure::bare(
            "Can't change \"allowed\" without specifying a cluster.",
        ));
    }
    if names_cluster
        && settings
            .iter()
            .any(|setting| matches!(setting, Setting::Count(_)))
    {
        return Err(Failure::bare(
            "Can't change \"count\" on a cluster-based resource. Remove cluster selection.",
        ));
    }
    let is_label =
        |setting: &Setting| matches!(setting, Setting::Description(_) | Setting::ServerType(_));
    let resources = chosen(session, selection);
    let mut lines = Vec::new();
    for resource in &resources {
        if !settings.iter().all(is_of_cluster) {
            lines.push(format!("  {}", resource.full_name()));
        }
        if !settings.iter().all(is_label) {
            lines.extend(cluster_line(session, resource));
        }
    }
    let mut summary = headed(" Modified server resource ...", lines);
    if resources.is_empty() {
        summary.push(NOTHING_MODIFIED.to_owned());
    }
    let edits = edit_each(Verb::Change, resources.into_iter().map(subject), settings);
    Ok(Plan { edits, summary })
}

/// With `Cluster=`, the resources stay, and are only taken from the cluster.
pub(super) fn delete(session: &Session, selection: &Selection) -> Result<Plan, Failure> {
    let names_cluster = selection.has_condition_on("Cluster");
    let resources = chosen(session, selection);
    let mut lines = Vec::new();
    for resource in &resources {
        if !names_cluster {
            lines.push(format!("  {}", resource.full_name()));
        }
        lines.extend(cluster_line(session, resource));
    }
    let subjects = resources.into_iter().map(subject);
    let edits = if names_cluster {
        edit_each(Verb::Change, subjects, &[Setting::Allowed(None)])
    } else {
        edit_each(Verb::Remove, subjects, &[])
    };
    let summary = headed(" Deleting resource(s)...", lines);
    Ok(Plan { edits, summary })
}

/// With `Cluster=`, only those that the cluster has been given.
fn chosen<'a>(session: &'a Session, selection: &Selection) -> Vec<&'a Resource> {
    let rows = selection.resources(session).into_iter();
    let mut resources: Vec<&Resource> = rows.filter_map(|row| row.resource).collect();
    if selection.has_condition_on("Cluster") {
        resources.retain(|resource| resource.allowed.is_some());
    }
    resources
}

fn subject(resource: &Resource) -> Subject {
    Subject::Resource(resource.full_name())
}

fn cluster_line(session: &Session, resource: &Resource) -> Option<String> {
    resource.allowed?;
    let cluster = &session.about.cluster_name;
    Some(format!("  Cluster - {cluster}\t- {}", resource.full_name()))
}
