//! `scontrol show assoc_mgr`: each limit of the associations and QOS, with what is in use in brackets.

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::{
    Amounts, Association, BILLING, Consumption, Directory, Limit, Limits, Measure, NO_RESOURCE,
    Qos, Shareholder,
};
use slalom_options::words::{Word, items};
use slalom_protocol::About;
use slalom_protocol::calls;
use slalom_render::names;
use slalom_render::tres::every_resource;

struct Figures<'a> {
    about: &'a About,
    consumption: &'a Consumption,
    limit: &'a dyn Fn(Limit) -> Amounts,
}

impl Figures<'_> {
    /// `N` stands for no limit.
    fn with_use(&self, limit: Limit) -> String {
        let (most, own) = ((self.limit)(limit), self.consumption);
        let one = |resource: &str| {
            let in_use = match limit.measure() {
                Measure::Running => own.running.to_string(),
                Measure::Submitted => own.submitted.to_string(),
                Measure::Wall => format!("{:.2}", own.used.get(resource) / 60.0),
                Measure::Minutes => ((own.used.get(resource) / 60.0) as u64).to_string(),
                Measure::MinutesLeft => own.minutes_left.get(resource).to_string(),
                _ => own.held.get(resource).to_string(),
            };
            format!(
                "{}({in_use})",
                most.0.get(resource).map_or("N".to_owned(), u64::to_string)
            )
        };
        let each = || {
            every_resource(self.about)
                .map(|name| format!("{name}={}", one(name)))
                .collect::<Vec<_>>()
                .join(",")
        };
        format!(
            "{}={}",
            limit.name(),
            if limit.is_by_resource() {
                each()
            } else {
                one(NO_RESOURCE)
            }
        )
    }

    fn plain(&self, limit: Limit) -> String {
        let most = (self.limit)(limit);
        let each = most.iter().map(|(name, count)| {
            if name == NO_RESOURCE {
                count.to_string()
            } else {
                format!("{name}={count}")
            }
        });
        each.collect::<Vec<_>>().join(",")
    }

    fn lines(&self) -> Vec<String> {
        let counts = [Limit::GrpJobs, Limit::GrpSubmit, Limit::GrpWall]
            .map(|limit| self.with_use(limit))
            .join(" ");
        let resources = [Limit::GrpTres, Limit::GrpTresMins, Limit::GrpTresRunMins]
            .map(|limit| self.with_use(limit));
        let of_jobs = [
            ("MaxWallPJ", Limit::MaxWall),
            ("MaxTRESPJ", Limit::MaxTres),
            ("MaxTRESPN", Limit::MaxTresPerNode),
            ("MaxTRESMinsPJ", Limit::MaxTresMins),
            ("MinPrioThresh", Limit::MinPrioThreshold),
        ];
        [counts]
            .into_iter()
            .chain(resources)
            .chain(of_jobs.map(|(name, limit)| format!("{name}={}", self.plain(limit))))
            .collect()
    }
}

fn with_id(user: &str) -> String {
    names::user_id(user).map_or_else(|| user.to_owned(), |uid| format!("{user}({uid})"))
}

fn association(holder: &Shareholder, directory: &Directory, about: &About) -> Vec<String> {
    let Shareholder {
        association: own,
        share,
        consumption,
    } = holder;
    let figures = Figures {
        about,
        consumption,
        limit: &|limit| directory.limit(own, limit),
    };
    let Association {
        id, key, shares, ..
    } = &**own;
    let (user, priority) = (
        with_id(&key.user),
        directory.inherited(own, |own| own.priority).unwrap_or(0),
    );
    let parent = directory
        .parent(own)
        .filter(|_| !key.is_user())
        .map(|own| format!("{}({})", own.key.account, own.id));
    let is_default = directory
        .users
        .get(&key.user)
        .is_some_and(|user| user.default_account == key.account);
    let first = [
        format!(
            "ClusterName={} Account={} UserName={user} Partition={} Priority={priority} ID={id}",
            about.cluster_name, key.account, key.partition
        ),
        format!(
            "SharesRaw/Norm/Factor={shares}/{:.2}/{:.2}",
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
            "ParentAccount={} DefAssoc={}",
            parent.unwrap_or_default(),
            if is_default { "Yes" } else { "No" }
        ),
    ];
    let own = [Limit::MaxJobs, Limit::MaxSubmit].map(|limit| {
        match figures.plain(limit).is_empty() || !key.is_user() {
            true => format!("{}={}", limit.name(), figures.plain(limit)),
            false => figures.with_use(limit),
        }
    });
    first
        .into_iter()
        .chain(figures.lines())
        .chain([own.join(" ")])
        .collect()
}

fn qos(qos: &Qos, consumption: &Consumption, about: &About) -> Vec<String> {
    let limits: &Limits = &qos.limits;
    let figures = Figures {
        about,
        consumption,
        limit: &|limit| limits.of(limit).cloned().unwrap_or_default(),
    };
    let first = [
        format!("QOS={}({})", qos.name, qos.id),
        format!("UsageRaw={:.6}", consumption.used.get(BILLING)),
    ];
    let last = [
        format!("MinTRESPJ={}", figures.plain(Limit::MinTres)),
        format!("Priority={}", qos.priority),
    ];
    first
        .into_iter()
        .chain(figures.lines())
        .chain(last)
        .collect()
}

/// `words` are `users=`, `accounts=`, `qos=` and `flags=`.
pub fn show(words: &[String], is_one_line: bool) -> Result<u8, Failure> {
    let mut lists: [Vec<String>; 4] = Default::default();
    for word in words.iter().map(|word| Word::of(word)) {
        let keys = ["users", "accounts", "qos", "flags"]
            .into_iter()
            .enumerate();
        let (at, value) = keys
            .into_iter()
            .find_map(|(at, key)| Some((at, word.of_key(key, 1)?)))
            .ok_or_else(|| {
                Failure::bare(format_args!(
                    "invalid entity: {} for keyword:show assoc_mgr",
                    word.text
                ))
                .hint("it takes users=, accounts=, qos= and flags=users,assoc,qos")
            })?;
        lists[at].extend(items(value).map(|name| {
            if at == 0 {
                name.to_owned()
            } else {
                name.to_lowercase()
            }
        }));
    }
    let [users, accounts, qos_names, flags] = lists;
    let client = connect::client()?;
    let ((directory, about), listing) = (
        client.call(calls::directory(None))?,
        client.call(calls::shares(accounts, users.clone()))?,
    );
    let allows = |list: &[String], name: &String| list.is_empty() || list.contains(name);
    let of_users = directory
        .users
        .values()
        .filter(|user| allows(&users, &user.name));
    let of_users = of_users.map(|own| {
        vec![format!(
            "UserName={} DefAccount={} AdminLevel={}",
            with_id(&own.name),
            own.default_account,
            own.level
        )]
    });
    let of_qos = listing
        .qos
        .iter()
        .filter(|(own, _)| allows(&qos_names, &own.name));
    let sections: [(&str, &str, Vec<_>); 3] = [
        ("users", "User", of_users.collect()),
        (
            "assoc",
            "Association",
            listing
                .holders
                .iter()
                .map(|own| association(own, &directory, &about))
                .collect(),
        ),
        (
            "qos",
            "QOS",
            of_qos
                .map(|(own, consumption)| qos(own, consumption, &about))
                .collect(),
        ),
    ];
    output::line("Current Association Manager state");
    for (flag, title, records) in sections {
        if flags.is_empty()
            || flags
                .iter()
                .any(|typed| flag.starts_with(typed) || typed.starts_with(flag))
        {
            output::line(format_args!("\n{title} Records\n"));
            records.iter().for_each(|lines| {
                output::line(lines.join(if is_one_line { " " } else { "\n    " }))
            });
        }
    }
    Ok(0)
}
