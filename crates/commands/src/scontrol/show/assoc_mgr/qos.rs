//! The record of one QOS, with what each account and each user has of it.

use slalom_model::accounting::{BILLING, Consumption, Limit, Qos, QosUse};
use slalom_protocol::About;
use slalom_render::names;

use super::Lines;
use super::limits::LimitsView;

/// One of the two lists at the end of a QOS's record.
struct List {
    title: &'static str,
    when_empty: &'static str,
    /// Slurm's ending for the names of its limits.
    ending: &'static str,
    /// In the order of [`LIMIT_NAMES`].
    limits: [Limit; 5],
}

const LIMIT_NAMES: [&str; 5] = [
    "MaxJobs",
    "MaxJobsAccrue",
    "MaxSubmitJobs",
    "MaxTRES",
    "MaxTRESRunMins",
];

const ACCOUNTS: List = List {
    title: "Account Limits",
    when_empty: "No Accounts",
    ending: "PA",
    limits: [
        Limit::MaxJobsPerAccount,
        Limit::MaxJobsAccruePerAccount,
        Limit::MaxSubmitPerAccount,
        Limit::MaxTresPerAccount,
        Limit::MaxTresRunMinsPerAccount,
    ],
};

const USERS: List = List {
    title: "User Limits",
    when_empty: "No Users",
    ending: "PU",
    limits: [
        Limit::MaxJobs,
        Limit::MaxJobsAccrue,
        Limit::MaxSubmit,
        Limit::MaxTresPerUser,
        Limit::MaxTresRunMinsPerUser,
    ],
};

pub struct QosRecord<'a> {
    pub qos: &'a Qos,
    pub consumption: &'a Consumption,
    /// `None` if it has no jobs.
    pub members: Option<&'a QosUse>,
    pub about: &'a About,
    pub is_one_line: bool,
}

impl QosRecord<'_> {
    pub fn describe(&self) -> Lines {
        let qos = self.qos;
        let limits = LimitsView {
            about: self.about,
            consumption: self.consumption,
            amounts_of: &|limit| qos.limits.of(limit).cloned().unwrap_or_default(),
        };
        let counts = [
            Limit::GrpJobs,
            Limit::GrpJobsAccrue,
            Limit::GrpSubmit,
            Limit::GrpWall,
        ];
        let mut lines = vec![
            format!("QOS={}({})", qos.name, qos.id),
            format!("UsageRaw={:.6}", self.consumption.used.get(BILLING)),
            limits.line(&counts),
        ];
        lines.extend(limits.group_resource_lines());
        lines.push(format!("MaxWallPJ={}", limits.value(Limit::MaxWall)));
        lines.extend(limits.job_resource_lines());
        lines.extend([
            format!("MinPrioThresh={} ", limits.value(Limit::MinPrioThreshold)),
            format!("MinTRESPJ={}", limits.value(Limit::MinTres)),
            format!("PreemptMode={}", preempt_mode(qos)),
            format!("Priority={}", qos.priority),
        ]);

        let mut accounts = Vec::new();
        let mut users = Vec::new();
        if let Some(members) = self.members {
            for (account, consumption) in &members.accounts {
                accounts.push((account.clone(), consumption));
            }
            for (uid, consumption) in &members.users {
                users.push((format!("{}({uid})", names::user_name(*uid)), consumption));
            }
        }
        lines.extend(self.list(&ACCOUNTS, &accounts, &limits));
        lines.extend(self.list(&USERS, &users, &limits));
        lines
    }

    fn list(&self, list: &List, members: &[(String, &Consumption)], limits: &LimitsView) -> Lines {
        let mut lines = Vec::new();
        match (self.is_one_line, members.is_empty()) {
            (true, true) => lines.push(format!("{}={}", list.title, list.when_empty)),
            (true, false) => lines.push(format!("{}=", list.title)),
            (false, true) => {
                lines.extend([list.title.to_owned(), format!("    {}", list.when_empty)])
            }
            (false, false) => lines.push(list.title.to_owned()),
        }
        for (name, consumption) in members {
            let view = LimitsView {
                consumption,
                ..*limits
            };
            let mut pairs = Vec::new();
            for (limit_name, limit) in LIMIT_NAMES.iter().zip(list.limits) {
                let value = view.with_usage(limit);
                pairs.push(format!("{limit_name}{}={value}", list.ending));
            }
            if self.is_one_line {
                lines.push(format!("{name}={{{}}}", pairs.join(" ")));
                continue;
            }
            let (counts, resources) = pairs.split_at(3);
            lines.push(format!("  {name}"));
            lines.push(format!("    {}", counts.join(" ")));
            lines.extend(resources.iter().map(|pair| format!("    {pair}")));
        }
        lines
    }
}

fn preempt_mode(qos: &Qos) -> String {
    if qos.preempt_mode().next().is_none() {
        return "OFF".to_owned();
    }
    let names: Vec<&str> = qos.preempt_mode().map(|mode| mode.name()).collect();
    names.join(",").to_uppercase()
}
