//! `scontrol show assoc_mgr`: the users, associations and QOS, with their limits.
//!
//! A limit on a group of jobs is shown as `LIMIT(IN_USE)`, where `N` stands for no limit.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::{
    Amounts, AssociationShares, BILLING, Consumption, Directory, Limit, Measure, NO_RESOURCE, Qos,
    User,
};
use slalom_options::words::{Word, items};
use slalom_protocol::{About, calls};
use slalom_render::names;
use slalom_render::tres::every_resource;

/// The lines of one user, association or QOS.
type Lines = Vec<String>;

/// What the words after `assoc_mgr` ask for. An empty list means all.
#[derive(Default)]
struct Selection {
    users: Vec<String>,
    accounts: Vec<String>,
    qos: Vec<String>,
    /// `flags=`: which of the three sections to print.
    sections: Vec<String>,
}

pub fn show(words: &[String], is_one_line: bool) -> Result<u8, Failure> {
    let selection = Selection::parse(words)?;
    let client = connect::client()?;
    let (directory, about) = client.call(calls::directory(None))?;
    let call = calls::shares(selection.accounts.clone(), selection.users.clone());
    let shares = client.call(call)?;

    output::line("Current Association Manager state");
    if selection.has_section("users") {
        let users = directory.users.values();
        let chosen = users.filter(|user| is_listed(&selection.users, &user.name));
        print_section("User", chosen.map(|user| describe_user(user)), is_one_line);
    }
    if selection.has_section("assoc") {
        let holders = shares.holders.iter();
        let records = holders.map(|holder| describe_association(holder, &directory, &about));
        print_section("Association", records, is_one_line);
    }
    if selection.has_section("qos") {
        let records = shares
            .qos
            .iter()
            .filter(|(qos, _)| is_listed(&selection.qos, &qos.name))
            .map(|(qos, consumption)| describe_qos(qos, consumption, &about));
        print_section("QOS", records, is_one_line);
    }
    Ok(0)
}

impl Selection {
    fn parse(words: &[String]) -> Result<Self, Failure> {
        let mut selection = Self::default();
        for text in words {
            let word = Word::of(text);
            if let Some(value) = word.of_key("users", 1) {
                selection.users.extend(items(value).map(str::to_owned));
            } else if let Some(value) = word.of_key("accounts", 1) {
                selection
                    .accounts
                    .extend(items(value).map(str::to_lowercase));
            } else if let Some(value) = word.of_key("qos", 1) {
                selection.qos.extend(items(value).map(str::to_lowercase));
            } else if let Some(value) = word.of_key("flags", 1) {
                selection
                    .sections
                    .extend(items(value).map(str::to_lowercase));
            } else {
                let line = format!("invalid entity: {} for keyword:show assoc_mgr", word.text);
                let hint = "it takes users=, accounts=, qos= and flags=users,assoc,qos";
                return Err(Failure::bare(line).hint(hint));
            }
        }
        Ok(selection)
    }

    /// A flag may be shorter or longer than the section's name, as in `user` and `associations`.
    fn has_section(&self, name: &str) -> bool {
        let is_meant = |flag: &String| name.starts_with(flag) || flag.starts_with(name);
        self.sections.is_empty() || self.sections.iter().any(is_meant)
    }
}

fn is_listed(chosen: &[String], name: &String) -> bool {
    chosen.is_empty() || chosen.contains(name)
}

fn print_section(title: &str, records: impl Iterator<Item = Lines>, is_one_line: bool) {
    output::line(format_args!("\n{title} Records\n"));
    let separator = if is_one_line { " " } else { "\n    " };
    for lines in records {
        output::line(lines.join(separator));
    }
}

fn describe_user(user: &User) -> Lines {
    vec![format!(
        "UserName={} DefAccount={} AdminLevel={}",
        name_with_uid(&user.name),
        user.default_account,
        user.level
    )]
}

fn name_with_uid(user: &str) -> String {
    match names::user_id(user) {
        Some(uid) => format!("{user}({uid})"),
        None => user.to_owned(),
    }
}

fn describe_association(holder: &AssociationShares, directory: &Directory, about: &About) -> Lines {
    let AssociationShares {
        association,
        share,
        consumption,
    } = holder;
    let key = &association.key;
    let priority = directory.inherited(association, |ancestor| ancestor.priority);
    let parent = match directory.parent(association) {
        Some(parent) if !key.is_user() => format!("{}({})", parent.key.account, parent.id),
        _ => String::new(),
    };
    let user = directory.users.get(&key.user);
    let is_default = user.is_some_and(|user| user.default_account == key.account);
    let mut lines = vec![
        format!(
            "ClusterName={} Account={} UserName={} Partition={} Priority={} ID={}",
            about.cluster_name,
            key.account,
            name_with_uid(&key.user),
            key.partition,
            priority.unwrap_or(0),
            association.id
        ),
        format!(
            "SharesRaw/Norm/Factor={}/{:.2}/{:.2}",
            association.shares,
            share.shares,
            share.factor.unwrap_or(0.0)
        ),
        format!(
            "UsageRaw/Norm/Efctv={:.2}/{:.2}/{:.2}",
            consumption.used.get(BILLING),
            share.usage_overall,
            share.usage
        ),
        format!(
            "ParentAccount={parent} DefAssoc={}",
            if is_default { "Yes" } else { "No" }
        ),
    ];

    let limits = LimitsView {
        about,
        consumption,
        amounts_of: &|limit| directory.limit(association, limit),
    };
    lines.extend(limits.common_lines());
    // These count one user's jobs, so what is in use means nothing for an account.
    let per_user = [Limit::MaxJobs, Limit::MaxSubmit].map(|limit| {
        let value = limits.value(limit);
        if key.is_user() && !value.is_empty() {
            limits.pair_with_usage(limit)
        } else {
            format!("{}={value}", limit.name())
        }
    });
    lines.push(per_user.join(" "));
    lines
}

fn describe_qos(qos: &Qos, consumption: &Consumption, about: &About) -> Lines {
    let limits = LimitsView {
        about,
        consumption,
        amounts_of: &|limit| qos.limits.of(limit).cloned().unwrap_or_default(),
    };
    let mut lines = vec![
        format!("QOS={}({})", qos.name, qos.id),
        format!("UsageRaw={:.6}", consumption.used.get(BILLING)),
    ];
    lines.extend(limits.common_lines());
    lines.push(format!("MinTRESPJ={}", limits.value(Limit::MinTres)));
    lines.push(format!("Priority={}", qos.priority));
    lines
}

/// The limits of one association or QOS, beside what its jobs use.
struct LimitsView<'a> {
    about: &'a About,
    consumption: &'a Consumption,
    amounts_of: &'a dyn Fn(Limit) -> Amounts,
}

impl LimitsView<'_> {
    /// The lines that associations and QOS both have.
    fn common_lines(&self) -> Lines {
        let counts = [Limit::GrpJobs, Limit::GrpSubmit, Limit::GrpWall];
        vec![
            counts.map(|limit| self.pair_with_usage(limit)).join(" "),
            self.pair_with_usage(Limit::GrpTres),
            self.pair_with_usage(Limit::GrpTresMins),
            self.pair_with_usage(Limit::GrpTresRunMins),
            format!("MaxWallPJ={}", self.value(Limit::MaxWall)),
            format!("MaxTRESPJ={}", self.value(Limit::MaxTres)),
            format!("MaxTRESPN={}", self.value(Limit::MaxTresPerNode)),
            format!("MaxTRESMinsPJ={}", self.value(Limit::MaxTresMins)),
            format!("MinPrioThresh={}", self.value(Limit::MinPrioThreshold)),
        ]
    }

    /// Such as `10` or `cpu=8,node=2`. It is empty if the limit is not set.
    fn value(&self, limit: Limit) -> String {
        let mut parts = Vec::new();
        for (resource, count) in (self.amounts_of)(limit).iter() {
            if resource == NO_RESOURCE {
                parts.push(count.to_string());
            } else {
                parts.push(format!("{resource}={count}"));
            }
        }
        parts.join(",")
    }

    /// Such as `GrpJobs=10(3)` or `GrpTRES=cpu=8(2),mem=N(100)`.
    fn pair_with_usage(&self, limit: Limit) -> String {
        let amounts = (self.amounts_of)(limit);
        let with_usage = |resource: &str| {
            let in_use = self.in_use(limit, resource);
            match amounts.0.get(resource) {
                Some(most) => format!("{most}({in_use})"),
                None => format!("N({in_use})"),
            }
        };
        if !limit.is_by_resource() {
            return format!("{}={}", limit.name(), with_usage(NO_RESOURCE));
        }
        let parts: Vec<_> = every_resource(self.about)
            .map(|resource| format!("{resource}={}", with_usage(resource)))
            .collect();
        format!("{}={}", limit.name(), parts.join(","))
    }

    fn in_use(&self, limit: Limit, resource: &str) -> String {
        let consumption = self.consumption;
        let minutes_used = consumption.used.get(resource) / 60.0;
        match limit.measure() {
            Measure::Running => consumption.running.to_string(),
            Measure::Submitted => consumption.submitted.to_string(),
            Measure::Wall => format!("{minutes_used:.2}"),
            Measure::Minutes => (minutes_used as u64).to_string(),
            Measure::MinutesLeft => consumption.minutes_left.get(resource).to_string(),
            _ => consumption.held.get(resource).to_string(),
        }
    }
}
