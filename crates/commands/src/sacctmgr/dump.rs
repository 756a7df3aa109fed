//! `sacctmgr dump`: the QOS and the tree of accounts, in the file that `sacctmgr load` reads.

use std::collections::BTreeMap;

use slalom_console::Failure;
use slalom_model::accounting::{
    AdminLevel, Association, Directory, Limits, NO_RESOURCE, Qos, Shares,
};
use slalom_model::duration;
use slalom_options::words::Word;

use super::Session;
use super::keys::{self, PARENT_SHARES};

const HEADING: &str = "\
# Accounts and QOS, for `sacctmgr load`. A line is KIND - 'NAME', then any number of :KEY=VALUE.
# Each account and user belongs to the Parent line before it, whose account must come earlier.
";

struct Line(String);

impl Line {
    fn new(kind: &str, name: &str) -> Self {
        Self(format!("{kind} - '{name}'"))
    }

    fn number(&mut self, key: &str, value: Option<impl ToString>) -> &mut Self {
        self.0
            .extend(value.map(|value| format!(":{key}={}", value.to_string())));
        self
    }

    /// Empty text is left out. A quotation ends only where its mark stands before a colon.
    fn text(&mut self, key: &str, text: &str) -> &mut Self {
        let quoted = if text.contains("':") {
            format!("\"{}\"", text.replace("\":", "\" :"))
        } else {
            format!("'{text}'")
        };
        self.number(key, Some(quoted).filter(|_| !text.is_empty()))
    }

    fn list<'a>(&mut self, key: &str, items: impl IntoIterator<Item = &'a str>) -> &mut Self {
        self.text(key, &items.into_iter().collect::<Vec<_>>().join(","))
    }

    fn limits(&mut self, limits: &Limits) -> &mut Self {
        for (limit, amounts) in limits.iter() {
            let exact = amounts.iter().map(|(name, count)| {
                if name == NO_RESOURCE {
                    count.to_string()
                } else {
                    format!("{name}={count}")
                }
            });
            match exact.collect::<Vec<_>>().join(",") {
                value if value.contains(':') => self.text(keys::name_of(limit), &value),
                value => self.number(keys::name_of(limit), Some(value)),
            };
        }
        self
    }

    fn association(&mut self, own: &Association) -> String {
        let shares = match own.shares {
            Shares::Own(shares) => shares,
            Shares::Parent => PARENT_SHARES,
        };
        self.text("Comment", &own.comment)
            .text("DefaultQOS", own.default_qos.as_deref().unwrap_or_default());
        self.number("Fairshare", Some(shares))
            .limits(&own.limits)
            .number("Priority", own.priority);
        self.text("QOS", &own.qos.to_string()).0.clone()
    }
}

fn qos_line(qos: &Qos) -> String {
    let mut line = Line::new("QOS", &qos.name);
    line.text("Description", &qos.description)
        .list("Flags", qos.flags.iter().map(|flag| flag.name()));
    line.number(
        "GraceTime",
        Some(qos.grace_seconds).filter(|seconds| *seconds > 0),
    )
    .limits(&qos.limits);
    line.list("Preempt", qos.preempts.iter().map(String::as_str));
    line.list(
        "PreemptMode",
        qos.preempt_mode.iter().map(|mode| mode.name()),
    );
    line.text(
        "PreemptExemptTime",
        &qos.preempt_exempt_seconds
            .map(|own| duration::long(own.into()))
            .unwrap_or_default(),
    );
    line.number(
        "Priority",
        Some(qos.priority).filter(|priority| *priority > 0),
    );
    let factors = [
        ("UsageFactor", qos.usage_factor),
        ("UsageThreshold", qos.usage_threshold),
        ("LimitFactor", qos.limit_factor),
    ];
    factors
        .into_iter()
        .for_each(|(key, factor)| _ = line.number(key, factor.map(|factor| factor.0)));
    line.0
}

fn text(directory: &Directory, cluster: &str) -> String {
    let mut qos: Vec<_> = directory.qos.values().collect();
    qos.sort_by_key(|qos| qos.id);
    let mut lines: Vec<_> = qos.into_iter().map(|qos| qos_line(qos)).collect();
    let (tree, mut children, mut coordinated) = (
        directory.tree(),
        BTreeMap::<_, Vec<_>>::new(),
        BTreeMap::<_, Vec<_>>::new(),
    );
    tree.iter().for_each(|(_, own)| {
        children
            .entry(own.parent.as_deref())
            .or_default()
            .push(*own)
    });
    for account in directory.accounts.values() {
        account.coordinators.iter().for_each(|user| {
            coordinated
                .entry(user)
                .or_default()
                .push(account.name.as_str())
        });
    }
    lines.extend(
        tree.first()
            .map(|(_, root)| Line::new("Cluster", cluster).association(root)),
    );
    for (_, parent) in tree.iter().filter(|(_, own)| !own.key.is_user()) {
        let Some(children) = children.get(&Some(parent.key.account.as_str())) else {
            continue;
        };
        lines.push(Line::new("Parent", &parent.key.account).0);
        for own in children {
            let mut line = if own.key.is_user() {
                Line::new("User", &own.key.user)
            } else {
                Line::new("Account", &own.key.account)
            };
            line.text("Partition", &own.key.partition);
            if let Some(user) = directory.users.get(&own.key.user) {
                line.text("DefaultAccount", &user.default_account);
                line.text(
                    "AdminLevel",
                    &Some(user.level)
                        .filter(|own| *own != AdminLevel::None)
                        .map(|own| own.to_string())
                        .unwrap_or_default(),
                );
                line.list(
                    "Coordinator",
                    coordinated.get(&user.name).into_iter().flatten().copied(),
                );
            } else if let Some(account) = directory
                .accounts
                .get(&own.key.account)
                .filter(|_| !own.key.is_user())
            {
                line.text("Description", &account.description)
                    .text("Organization", &account.organization);
            }
            lines.push(line.association(own));
        }
    }
    lines
        .into_iter()
        .fold(HEADING.to_owned(), |text, line| text + &line + "\n")
}

pub(super) fn dump(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let (cluster, mut path) = (&session.about.cluster_name, None);
    for word in words {
        match (
            word.of_key("File", 1),
            word.of_key("Cluster", 1)
                .or(word.value.is_none().then_some(word.text)),
        ) {
            (Some(file), _) => path = Some(file.to_owned()),
            (_, Some(name)) => session.check_cluster(name)?,
            _ => {
                return Err(
                    Failure::bare(format_args!(" Unknown option: {}", word.text))
                        .hint("write `dump CLUSTER File=NAME`"),
                );
            }
        }
    }
    let path = path.unwrap_or_else(|| {
        slalom_console::output::line(format_args!(" No filename given, using ./{cluster}.cfg."));
        format!("./{cluster}.cfg")
    });
    let written = std::fs::write(&path, text(&session.directory, cluster));
    written
        .map(|()| 0)
        .map_err(|cause| Failure::error(format_args!("cannot write {path}: {cause}")))
}
