//! The words after a report's name.

use jiff::tz::TimeZone;
use slalom_console::Failure;
use slalom_model::accounting::CPU;
use slalom_model::{HistoryFilter, JobFilter, Lean, Timestamp, hostlist};
use slalom_options::words::{Word, items};
use slalom_os::clock;
use slalom_protocol::About;
use slalom_render::names;
use slalom_render::tres::every_resource;

use super::Options;
use crate::sacct::job_list;

const HOUR: i64 = 3600;

pub struct Question<'a> {
    pub options: &'a Options,
    pub cluster: &'a str,
    pub clusters: Option<String>,
    /// Whole hours. The period stops just short of `until`.
    pub from: Timestamp,
    pub until: Timestamp,
    pub zone: TimeZone,
    pub resources: Vec<String>,
    pub accounts: Vec<String>,
    pub format: Vec<String>,
    jobs: JobFilter,
    pub as_tree: bool,
    pub is_grouped: bool,
    pub is_flat: bool,
    pub accounts_are_parents: bool,
    pub counts_jobs: bool,
    pub top_count: usize,
    /// The number of CPUs at which each column after the first begins. `None` has a column for each size.
    pub sizes: Option<Vec<u32>>,
}

type Reader = fn(&mut Question, &str) -> Result<(), String>;

fn ids(text: &str, id: fn(&str) -> Option<u32>) -> Result<Vec<u32>, String> {
    items(text)
        .map(|name| id(name).ok_or_else(|| format!("this host knows no {name:?}")))
        .collect()
}

fn set<T>(field: &mut T, value: T) -> Result<(), String> {
    *field = value;
    Ok(())
}

/// Each key, how many letters of it are enough, and whether it takes a value.
#[rustfmt::skip]
const KEYS: &[(&str, usize, bool, Reader)] = &[
    ("Accounts", 2, true, |own, text| set(&mut own.accounts, items(text).map(str::to_lowercase).collect())),
    ("Clusters", 1, true, |own, text| set(&mut own.clusters, Some(text.to_owned()))),
    ("End", 1, true, |own, text| own.moment(text).map(|at| own.until = own.hour_of(at.plus_seconds(HOUR - 1)))),
    ("Format", 1, true, |own, text| set(&mut own.format, items(text).map(str::to_owned).collect())),
    ("GID", 2, true, |own, text| set(&mut own.jobs.groups, ids(text, names::group_id)?)),
    ("Grouping", 2, true, grouping),
    ("Jobs", 1, true, |own, text| set(&mut own.jobs.jobs, job_list(text).map_err(|_| "it takes job ids")?)),
    ("Nodes", 1, true, |own, text| set(&mut own.jobs.nodes, hostlist::expand(text).map_err(|cause| cause.to_string())?)),
    ("Partitions", 2, true, |own, text| set(&mut own.jobs.partitions, items(text).map(str::to_owned).collect())),
    ("QOS", 1, true, |own, text| set(&mut own.jobs.qos, items(text).map(str::to_owned).collect())),
    ("Start", 1, true, |own, text| own.moment(text).map(|at| own.from = own.hour_of(at))),
    ("TopCount", 1, true, |own, text| set(&mut own.top_count, text.parse().map_err(|_| "it takes a number")?)),
    ("Users", 1, true, |own, text| set(&mut own.jobs.users, ids(text, names::user_id)?)),
    ("AcctAsParent", 4, false, |own, _| set(&mut own.accounts_are_parents, true)),
    ("All_Clusters", 3, false, |_, _| Ok(())),
    ("FlatView", 2, false, |own, _| set(&mut own.is_flat, true)),
    ("Group", 1, false, |own, _| set(&mut own.is_grouped, true)),
    ("PrintJobCount", 2, false, |own, _| set(&mut own.counts_jobs, true)),
    ("Tree", 2, false, |own, _| set(&mut own.as_tree, true)),
];

fn grouping(question: &mut Question, text: &str) -> Result<(), String> {
    if text.eq_ignore_ascii_case("individual") {
        return set(&mut question.sizes, None);
    }
    let sizes: Vec<u32> = items(text)
        .map(str::parse)
        .collect::<Result<_, _>>()
        .unwrap_or_default();
    match sizes.first().is_some_and(|first| *first > 0)
        && sizes.is_sorted_by(|one, next| one < next)
    {
        true => set(&mut question.sizes, Some(sizes)),
        false => {
            Err("it takes rising numbers of CPUs, as in 50,250,500, or `individual`".to_owned())
        }
    }
}

impl<'a> Question<'a> {
    pub fn read(options: &'a Options, words: &[String], about: &'a About) -> Result<Self, Failure> {
        let resources = match options.resources.as_slice() {
            [] => vec![CPU.to_owned()],
            [all] if all == "all" => every_resource(about).map(str::to_owned).collect(),
            named => named.to_vec(),
        };
        if let Some(unknown) = resources
            .iter()
            .find(|name| !every_resource(about).any(|own| own == *name))
        {
            return Err(Failure::fatal("No valid TRES given").hint(format_args!(
                "{unknown} is not among those of `sacctmgr show tres`"
            )));
        }
        let (
            accounts,
            format,
            jobs,
            as_tree,
            is_grouped,
            is_flat,
            accounts_are_parents,
            counts_jobs,
        ) = Default::default();
        let mut question = Self {
            options,
            cluster: &about.cluster_name,
            clusters: options.clusters.clone(),
            from: Timestamp::default(),
            until: Timestamp::default(),
            zone: TimeZone::system(),
            resources,
            accounts,
            format,
            jobs,
            as_tree,
            is_grouped,
            is_flat,
            accounts_are_parents,
            counts_jobs,
            top_count: 10,
            sizes: Some(vec![50, 250, 500, 1000]),
        };
        question.until = question.midnight_before(clock::now());
        question.from = question.midnight_before(question.until.plus_seconds(-1));
        for word in words.iter().map(|word| Word::of(word)) {
            let unknown = |cause: &str| {
                Failure::bare(format_args!(" Unknown condition: {}", word.text)).hint(cause)
            };
            let key = KEYS
                .iter()
                .find(|(name, least, takes_value, _)| match takes_value {
                    true => word.of_key(name, *least).is_some(),
                    false => word.is(name, *least),
                });
            let (.., read) = key.ok_or_else(|| unknown("`sreport --help` has examples"))?;
            read(&mut question, word.value.unwrap_or_default()).map_err(|cause| unknown(&cause))?;
        }
        question.until = question.until.max(question.from.plus_seconds(HOUR));
        Ok(question)
    }

    fn moment(&self, text: &str) -> Result<Timestamp, String> {
        Timestamp::parse(text, clock::now(), &self.zone, Lean::Past)
            .map_err(|cause| cause.to_string())
    }

    fn local(&self, at: Timestamp) -> Option<jiff::Zoned> {
        Some(
            jiff::Timestamp::from_second(at.seconds())
                .ok()?
                .to_zoned(self.zone.clone()),
        )
    }

    fn hour_of(&self, at: Timestamp) -> Timestamp {
        let past = self.local(at).map_or(0, |own| {
            i64::from(own.minute()) * 60 + i64::from(own.second())
        });
        Timestamp::from_seconds(at.seconds() - past)
    }

    fn midnight_before(&self, at: Timestamp) -> Timestamp {
        let midnight = self.local(at).and_then(|own| own.start_of_day().ok());
        midnight.map_or(at, |own| {
            Timestamp::from_seconds(own.timestamp().as_second())
        })
    }

    /// Accounts are chosen afterwards, since they include those below them.
    pub fn filter(&self) -> HistoryFilter {
        HistoryFilter {
            jobs: self.jobs.clone(),
            from: Some(self.from),
            until: Some(self.until),
            ..HistoryFilter::default()
        }
    }

    pub fn names_users(&self) -> bool {
        !self.jobs.users.is_empty()
    }

    /// Whether there is a line for each resource, rather than one for CPUs.
    pub fn is_by_resource(&self) -> bool {
        !self.options.resources.is_empty()
    }
}
