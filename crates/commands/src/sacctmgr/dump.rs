//! `sacctmgr dump`: the QOS and the tree of accounts, in the file that `sacctmgr load` reads.

use std::fmt;

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    AdminLevel, Amounts, Association, Directory, Factor, Limit, Limits, NO_RESOURCE, Qos, ROOT,
    Shares,
};
use slalom_model::duration;
use slalom_options::words::Word;

use super::Session;
use super::values::{PARENT_SHARES, amount};

const HEADING: &str = "\
# Accounts and QOS, for `sacctmgr load`. A line is KIND - 'NAME', then any number of :KEY=VALUE.
# Each account and user belongs to the Parent line before it, whose account must come earlier.
";

/// The limits of an association, with their keys, in the order of Slurm's dumps.
const OF_ASSOCIATION: &[(Limit, &str)] = &[
    (Limit::GrpTresMins, "GrpTRESMins"),
    (Limit::GrpTresRunMins, "GrpTRESRunMins"),
    (Limit::GrpTres, "GrpTRES"),
    (Limit::GrpJobs, "GrpJobs"),
    (Limit::GrpJobsAccrue, "GrpJobsAccrue"),
    (Limit::GrpSubmit, "GrpSubmitJobs"),
    (Limit::GrpWall, "GrpWall"),
    (Limit::MaxTresMins, "MaxTRESMinsPerJob"),
    (Limit::MaxTresRunMinsPerUser, "MaxTRESRunMins"),
    (Limit::MaxTres, "MaxTRESPerJob"),
    (Limit::MaxTresPerNode, "MaxTRESPerNode"),
    (Limit::MaxJobs, "MaxJobs"),
    (Limit::MaxJobsAccrue, "MaxJobsAccrue"),
    (Limit::MaxSubmit, "MaxSubmitJobs"),
    (Limit::MaxWall, "MaxWallDurationPerJob"),
    (Limit::MinPrioThreshold, "MinPrioThresh"),
];

/// Those of a QOS that come before its LimitFactor.
const OF_QOS_GROUP: &[(Limit, &str)] = &[
    (Limit::GrpJobsAccrue, "GrpJobsAccrue"),
    (Limit::GrpJobs, "GrpJobs"),
    (Limit::GrpSubmit, "GrpSubmitJobs"),
    (Limit::GrpTres, "GrpTRES"),
    (Limit::GrpTresMins, "GrpTRESMins"),
    (Limit::GrpTresRunMins, "GrpTRESRunMins"),
    (Limit::GrpWall, "GrpWall"),
];

const OF_QOS_OTHERS: &[(Limit, &str)] = &[
    (Limit::MaxJobsPerAccount, "MaxJobsPA"),
    (Limit::MaxJobs, "MaxJobsPU"),
    (Limit::MaxJobsAccruePerAccount, "MaxJobsAccruePA"),
    (Limit::MaxJobsAccrue, "MaxJobsAccruePU"),
    (Limit::MaxSubmitPerAccount, "MaxSubmitJobsPA"),
    (Limit::MaxSubmit, "MaxSubmitJobsPU"),
    (Limit::MaxTresMins, "MaxTRESMinsPerJob"),
    (Limit::MaxTresPerAccount, "MaxTRESPerAccount"),
    (Limit::MaxTres, "MaxTRESPerJob"),
    (Limit::MaxTresPerNode, "MaxTRESPerNode"),
    (Limit::MaxTresPerUser, "MaxTRESPerUser"),
    (Limit::MaxTresRunMinsPerAccount, "MaxTRESRunMinsPerAccount"),
    (Limit::MaxTresRunMinsPerUser, "MaxTRESRunMinsPerUser"),
    (Limit::MaxWall, "MaxWallDurationPerJob"),
    (Limit::MinPrioThreshold, "MinPrioThresh"),
    (Limit::MinTres, "MinTRESPerJob"),
];

/// With a unit only if nothing is rounded by that.
fn exact(resource: &str, count: u64) -> String {
    let shown = Amounts::show_one(resource, count);
    if amount(resource, &shown) == Ok(Some(count)) {
        return shown;
    }
    count.to_string()
}

/// One line of the file, to which settings are added.
pub(super) struct Line {
    pub kind: &'static str,
    pub name: String,
    /// Each key, and its value as the file has it.
    pub settings: Vec<(&'static str, String)>,
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} - '{}'", self.kind, self.name)?;
        for (key, value) in &self.settings {
            write!(out, ":{key}={value}")?;
        }
        Ok(())
    }
}

impl Line {
    fn new(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            settings: Vec::new(),
        }
    }

    fn unquoted(&mut self, key: &'static str, value: impl fmt::Display) {
        self.settings.push((key, value.to_string()));
    }

    /// Empty text is left out. Slurm's loader has no way to read a quotation mark or a line break
    /// in a value, so those become a backtick, as in Slurm, and a blank.
    fn text(&mut self, key: &'static str, text: &str) {
        if !text.is_empty() {
            let text = text
                .replace(['\'', '"'], "`")
                .replace(char::is_control, " ");
            self.unquoted(key, format_args!("'{text}'"));
        }
    }

    fn list<'a>(&mut self, key: &'static str, items: impl IntoIterator<Item = &'a str>) {
        self.text(key, &Vec::from_iter(items).join(","));
    }

    /// With six decimals, unless that would round it.
    fn factor(&mut self, key: &'static str, factor: Option<Factor>) {
        let Some(Factor(factor)) = factor else {
            return;
        };
        let shown = format!("{factor:.6}");
        if shown.parse() == Ok(factor) {
            self.unquoted(key, shown);
        } else {
            self.unquoted(key, factor);
        }
    }

    fn limits(&mut self, keys: &[(Limit, &'static str)], limits: &Limits) {
        for (limit, key) in keys {
            let Some(amounts) = limits.of(*limit) else {
                continue;
            };
            let items = amounts.iter().map(|(resource, count)| match resource {
                NO_RESOURCE => count.to_string(),
                _ => format!("{resource}={}", exact(resource, count)),
            });
            let value = Vec::from_iter(items).join(",");
            if value.contains(':') {
                self.text(key, &value);
            } else {
                self.unquoted(key, value);
            }
        }
    }

    fn association(&mut self, association: &Association) {
        self.text("Comment", &association.comment);
        if let Some(name) = &association.default_qos {
            self.text("DefaultQOS", name);
        }
        match association.shares {
            Shares::Own(shares) => self.unquoted("Fairshare", shares),
            Shares::Parent => self.unquoted("Fairshare", PARENT_SHARES),
        }
        self.limits(OF_ASSOCIATION, &association.limits);
        if let Some(priority) = association.priority {
            self.unquoted("Priority", priority);
        }
        self.text("QOS", &association.qos.to_string());
    }
}

pub(super) fn qos_line(qos: &Qos) -> Line {
    let mut line = Line::new("QOS", &qos.name);
    line.text("Description", &qos.description);
    line.list("Flags", qos.flags().iter().map(|flag| flag.name()));
    if qos.grace_seconds > 0 {
        line.unquoted("GraceTime", qos.grace_seconds);
    }
    line.limits(OF_QOS_GROUP, &qos.limits);
    line.factor("LimitFactor", qos.limit_factor);
    line.limits(OF_QOS_OTHERS, &qos.limits);
    line.list("Preempt", qos.preempts.iter().map(String::as_str));
    let modes = Vec::from_iter(qos.preempt_mode().map(|mode| mode.name()));
    line.text("PreemptMode", &modes.join(",").to_lowercase());
    if let Some(seconds) = qos.preempt_exempt_seconds {
        // Slurm writes a bare number of seconds here, and reads one as minutes.
        line.text("PreemptExemptTime", &duration::long(seconds.into()));
    }
    if qos.priority > 0 {
        line.unquoted("Priority", qos.priority);
    }
    line.factor("UsageFactor", qos.usage_factor);
    line.factor("UsageThreshold", qos.usage_threshold);
    line
}

/// The line of a user's association, of an account, or for root of the cluster.
pub(super) fn association_line(
    directory: &Directory,
    association: &Association,
    cluster: &str,
) -> Line {
    if association.key.is_user() {
        return user_line(directory, association);
    }
    if association.key.account != ROOT {
        return account_line(directory, association);
    }
    let mut line = Line::new("Cluster", cluster);
    line.association(association);
    line
}

fn user_line(directory: &Directory, association: &Association) -> Line {
    let key = &association.key;
    let mut line = Line::new("User", &key.user);
    line.text("Partition", &key.partition);
    if let Some(user) = directory.users.get(&key.user) {
        line.text("DefaultAccount", &user.default_account);
        line.text(
            "DefaultWCKey",
            user.default_wckey.as_deref().unwrap_or_default(),
        );
        if user.level != AdminLevel::None {
            line.text("AdminLevel", &user.level.to_string());
        }
        let coordinated = directory.accounts_coordinated_by(&user.name);
        line.list("Coordinator", coordinated.map(String::as_str));
        line.list("WCKeys", user.wckeys.keys().map(String::as_str));
    }
    line.association(association);
    line
}

fn account_line(directory: &Directory, association: &Association) -> Line {
    let name = &association.key.account;
    let mut line = Line::new("Account", name);
    if let Some(account) = directory.accounts.get(name) {
        line.text("Description", &account.description);
        line.text("Organization", &account.organization);
        if account.users_are_coordinators {
            line.text("Flags", "UsersAreCoords");
        }
    }
    line.association(association);
    line
}

/// The lines of the users and accounts directly below an account.
fn lines_below(directory: &Directory, account: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for association in directory.within(account) {
        if association.key.is_user() {
            lines.push(user_line(directory, association));
        }
    }
    for name in directory.subaccounts(account) {
        if let Some(association) = directory.of_account(name) {
            lines.push(account_line(directory, association));
        }
    }
    lines
}

fn file_text(directory: &Directory, cluster: &str) -> String {
    let mut all_qos: Vec<_> = directory.qos.values().collect();
    all_qos.sort_by_key(|qos| qos.id);
    let mut lines: Vec<Line> = all_qos.into_iter().map(|qos| qos_line(qos)).collect();
    if let Some(root) = directory.of_account(ROOT) {
        lines.push(association_line(directory, root, cluster));
    }
    for (_, Association { key, .. }) in directory.tree() {
        if key.is_user() {
            continue;
        }
        let below = lines_below(directory, &key.account);
        if !below.is_empty() {
            lines.push(Line::new("Parent", &key.account));
            lines.extend(below);
        }
    }
    let mut text = HEADING.to_owned();
    for line in lines {
        text += &format!("{line}\n");
    }
    text
}

pub(super) fn dump(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut path = None;
    let mut named_cluster = None;
    for word in words {
        if word.value.is_none() {
            named_cluster = Some(word.text);
        } else if let Some(file) = word.of_key("File", 1) {
            path = Some(file.to_owned());
        } else if let Some(name) = word.of_key("Cluster", 1) {
            named_cluster = Some(name);
        } else {
            return Err(
                Failure::bare(format_args!(" Unknown option: {}", word.text))
                    .hint("write `dump CLUSTER File=NAME`"),
            );
        }
    }
    let cluster = &session.about.cluster_name;
    let Some(name) = named_cluster else {
        return Err(Failure::bare(" We need a cluster to dump.")
            .hint(format_args!("write `dump {cluster}`")));
    };
    session.check_cluster(name, format_args!(" Cluster {name} doesn't exist."))?;
    if path.is_none() {
        output::line(format_args!(" No filename given, using ./{cluster}.cfg."));
    }
    let path = path.unwrap_or_else(|| format!("./{cluster}.cfg"));
    std::fs::write(&path, file_text(&session.directory, cluster))
        .map_err(|cause| Failure::error(format_args!("cannot write {path}: {cause}")))?;
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_is_dumped() {
        for limit in Limit::ALL {
            let is_in = |keys: &[(Limit, &str)]| keys.iter().any(|(listed, _)| listed == limit);
            assert!(is_in(OF_QOS_GROUP) || is_in(OF_QOS_OTHERS), "{limit:?}");
            assert_eq!(is_in(OF_ASSOCIATION), !limit.is_only_for_qos(), "{limit:?}");
        }
    }
}
