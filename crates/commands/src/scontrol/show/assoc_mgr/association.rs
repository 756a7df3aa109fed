//! The record of one association.

use std::collections::HashMap;

use slalom_model::accounting::{Association, AssociationShares, BILLING, Directory, Limit, Shares};
use slalom_protocol::About;

use super::limits::LimitsView;
use super::{Lines, NULL, name_with_uid};

/// Slurm's number for `Fairshare=parent`.
const PARENTS_SHARES: u32 = i32::MAX.unsigned_abs();

pub struct Associations<'a> {
    directory: &'a Directory,
    about: &'a About,
    /// By account: the sum of the shares that compete just below it.
    level_shares: HashMap<&'a str, u64>,
}

impl<'a> Associations<'a> {
    pub fn new(directory: &'a Directory, about: &'a About) -> Self {
        let mut level_shares: HashMap<&str, u64> = HashMap::new();
        for association in directory.associations.values() {
            if let Shares::Own(shares) = association.shares {
                let level = level_of(directory, association);
                *level_shares.entry(level).or_default() += u64::from(shares);
            }
        }
        Self {
            directory,
            about,
            level_shares,
        }
    }

    pub fn describe(&self, holder: &AssociationShares) -> Lines {
        let mut lines = self.identity_lines(holder);
        let association = &holder.association;
        let limits = LimitsView {
            about: self.about,
            consumption: &holder.consumption,
            amounts_of: &|limit| self.directory.limit(association, limit),
        };
        lines.push(limits.line(&[Limit::GrpJobs, Limit::GrpJobsAccrue]));
        lines.push(limits.line(&[Limit::GrpSubmit, Limit::GrpWall]));
        lines.extend(limits.group_resource_lines());
        lines.push(format!(
            "MaxJobs={} MaxJobsAccrue={} MaxSubmitJobs={} MaxWallPJ={}",
            limits.with_usage_if_set(Limit::MaxJobs),
            limits.with_usage_if_set(Limit::MaxJobsAccrue),
            limits.with_usage_if_set(Limit::MaxSubmit),
            limits.value(Limit::MaxWall),
        ));
        lines.extend(limits.job_resource_lines());
        let threshold = limits.value(Limit::MinPrioThreshold);
        lines.push(format!("MinPrioThresh={threshold}"));
        let comment = Some(association.comment.as_str()).filter(|comment| !comment.is_empty());
        lines.push(format!("Comment={}", comment.unwrap_or(NULL)));
        lines
    }

    /// Whose it is, where it is in the tree, and its share.
    fn identity_lines(&self, holder: &AssociationShares) -> Lines {
        let AssociationShares {
            association,
            share,
            consumption,
        } = holder;
        let directory = self.directory;
        let key = &association.key;
        let priority = directory.inherited(association, |ancestor| ancestor.priority);
        let parent = match directory.parent(association) {
            Some(parent) if !key.is_user() => format!("{}({})", parent.key.account, parent.id),
            _ => String::new(),
        };
        let user = directory.users.get(&key.user);
        let is_default = user.is_some_and(|user| user.default_account == key.account);
        let raw_shares = match association.shares {
            Shares::Own(shares) => shares,
            Shares::Parent => PARENTS_SHARES,
        };
        let level_shares = self.level_shares.get(level_of(directory, association));
        vec![
            format!(
                "ClusterName={} Account={} UserName={} Partition={} Priority={} ID={}",
                self.about.cluster_name,
                key.account,
                name_with_uid(&key.user),
                key.partition,
                priority.unwrap_or(0),
                association.id
            ),
            format!(
                "SharesRaw/Norm/Level/Factor={raw_shares}/{:.2}/{}/{:.2}",
                share.shares,
                level_shares.unwrap_or(&0),
                share.factor.unwrap_or(0.0)
            ),
            format!(
                "UsageRaw/Norm/Efctv={:.2}/{:.2}/{:.2}",
                consumption.used.get(BILLING),
                share.usage_overall,
                share.usage
            ),
            format!(
                "ParentAccount={parent} Lineage={} DefAssoc={}",
                lineage(directory, association),
                if is_default { "Yes" } else { "No" }
            ),
        ]
    }
}

/// The account below which the association competes: the nearest above it that has shares of its
/// own. It is empty for root.
fn level_of<'a>(directory: &'a Directory, association: &'a Association) -> &'a str {
    let mut above = directory.lineage(association).skip(1);
    let found =
        above.find(|ancestor| ancestor.shares != Shares::Parent || ancestor.parent.is_none());
    found.map_or("", |ancestor| &ancestor.key.account)
}

/// `/science/lab/0-ann/gpu/`: its accounts below root, its user and its partition.
fn lineage(directory: &Directory, association: &Association) -> String {
    let mut parts = Vec::new();
    for ancestor in directory.lineage(association) {
        let key = &ancestor.key;
        if !key.partition.is_empty() {
            parts.push(format!("{}/", key.partition));
        }
        if key.is_user() {
            parts.push(format!("0-{}/", key.user));
        } else if ancestor.parent.is_some() {
            parts.push(format!("{}/", key.account));
        }
    }
    parts.push("/".to_owned());
    parts.reverse();
    parts.concat()
}
