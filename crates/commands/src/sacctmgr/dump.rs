//! `sacctmgr dump`: the QOS and the tree of accounts, in the file that `sacctmgr load` reads.

use slalom_console::{Failure, output};
use slalom_model::accounting::{
    AdminLevel, Association, Directory, Limits, NO_RESOURCE, Qos, ROOT, Shares,
};
use slalom_model::duration;
use slalom_options::words::Word;

use super::values::PARENT_SHARES;
use super::{Session, keys};

const HEADING: &str = "\
# Accounts and QOS, for `sacctmgr load`. A line is KIND - 'NAME', then any number of :KEY=VALUE.
# Each account and user belongs to the Parent line before it, whose account must come earlier.
";

/// One line of the file, to which settings are added.
struct Line(String);

impl Line {
    fn new(kind: &str, name: &str) -> Self {
        Self(format!("{kind} - '{name}'"))
    }

    fn unquoted(&mut self, key: &str, value: impl std::fmt::Display) {
        self.0 += &format!(":{key}={value}");
    }

    /// Empty text is left out. A quotation ends only where its mark stands before a colon.
    fn text(&mut self, key: &str, text: &str) {
        if text.contains("':") {
            self.unquoted(key, format_args!("\"{}\"", text.replace("\":", "\" :")));
        } else if !text.is_empty() {
            self.unquoted(key, format_args!("'{text}'"));
        }
    }

    fn list<'a>(&mut self, key: &str, items: impl IntoIterator<Item = &'a str>) {
        self.text(key, &Vec::from_iter(items).join(","));
    }

    /// As plain numbers, without units, so that nothing is rounded.
    fn limits(&mut self, limits: &Limits) {
        for (limit, amounts) in limits.iter() {
            let items = amounts.iter().map(|(resource, count)| match resource {
                NO_RESOURCE => count.to_string(),
                _ => format!("{resource}={count}"),
            });
            let value = Vec::from_iter(items).join(",");
            if value.contains(':') {
                self.text(keys::name_of(limit), &value);
            } else {
                self.unquoted(keys::name_of(limit), value);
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
        self.limits(&association.limits);
        if let Some(priority) = association.priority {
            self.unquoted("Priority", priority);
        }
        self.text("QOS", &association.qos.to_string());
    }
}

fn qos_line(qos: &Qos) -> Line {
    let mut line = Line::new("QOS", &qos.name);
    line.text("Description", &qos.description);
    line.list("Flags", qos.flags.iter().map(|flag| flag.name()));
    if qos.grace_seconds > 0 {
        line.unquoted("GraceTime", qos.grace_seconds);
    }
    line.limits(&qos.limits);
    line.list("Preempt", qos.preempts.iter().map(String::as_str));
    line.list(
        "PreemptMode",
        qos.preempt_mode.iter().map(|mode| mode.name()),
    );
    if let Some(seconds) = qos.preempt_exempt_seconds {
        line.text("PreemptExemptTime", &duration::long(seconds.into()));
    }
    if qos.priority > 0 {
        line.unquoted("Priority", qos.priority);
    }
    for (key, factor) in [
        ("UsageFactor", qos.usage_factor),
        ("UsageThreshold", qos.usage_threshold),
        ("LimitFactor", qos.limit_factor),
    ] {
        if let Some(factor) = factor {
            line.unquoted(key, factor.0);
        }
    }
    line
}

fn user_line(directory: &Directory, association: &Association) -> Line {
    let key = &association.key;
    let mut line = Line::new("User", &key.user);
    line.text("Partition", &key.partition);
    if let Some(user) = directory.users.get(&key.user) {
        line.text("DefaultAccount", &user.default_account);
        if user.level != AdminLevel::None {
            line.text("AdminLevel", &user.level.to_string());
        }
        let coordinated = directory.accounts_coordinated_by(&user.name);
        line.list("Coordinator", coordinated.map(String::as_str));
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
        let mut line = Line::new("Cluster", cluster);
        line.association(root);
        lines.push(line);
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
    for Line(line) in lines {
        text += &line;
        text.push('\n');
    }
    text
}

pub(super) fn dump(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let mut path = None;
    for word in words {
        if word.value.is_none() {
            session.check_cluster(word.text)?;
        } else if let Some(file) = word.of_key("File", 1) {
            path = Some(file.to_owned());
        } else if let Some(name) = word.of_key("Cluster", 1) {
            session.check_cluster(name)?;
        } else {
            return Err(
                Failure::bare(format_args!(" Unknown option: {}", word.text))
                    .hint("write `dump CLUSTER File=NAME`"),
            );
        }
    }
    let cluster = &session.about.cluster_name;
    if path.is_none() {
        output::line(format_args!(" No filename given, using ./{cluster}.cfg."));
    }
    let path = path.unwrap_or_else(|| format!("./{cluster}.cfg"));
    std::fs::write(&path, file_text(&session.directory, cluster))
        .map_err(|cause| Failure::error(format_args!("cannot write {path}: {cause}")))?;
    Ok(0)
}
