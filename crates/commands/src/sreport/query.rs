//! The words after a report's name: its period, its conditions and its options.

use jiff::tz::TimeZone;
use slalom_console::Failure;
use slalom_model::accounting::CPU;
use slalom_model::{HistoryFilter, JobFilter, TimeDirection, Timestamp, hostlist};
use slalom_options::words::{Word, items, shortens};
use slalom_os::clock;
use slalom_protocol::About;
use slalom_render::names;
use slalom_render::tres::every_resource;

use super::Options;
use crate::sacct::job_list;

const HOUR_SECONDS: i64 = 3600;
const DEFAULT_TOP_COUNT: usize = 10;
const DEFAULT_SIZES: [u32; 4] = [50, 250, 500, 1000];

pub struct Query<'a> {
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
    /// The number of CPUs at which each column after the first begins. `None` has a column for each
    /// size.
    pub sizes: Option<Vec<u32>>,
}

type Reader = fn(&mut Query, &str) -> Result<(), String>;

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
    ("Accounts", 2, true, |query, text| set(&mut query.accounts, items(text).map(str::to_lowercase).collect())),
    ("Clusters", 1, true, |query, text| set(&mut query.clusters, Some(text.to_owned()))),
    ("End", 1, true, |query, text| query.set_end(text)),
    ("Format", 1, true, |query, text| set(&mut query.format, items(text).map(str::to_owned).collect())),
    ("GID", 2, true, |query, text| set(&mut query.jobs.groups, ids(text, names::group_id)?)),
    ("Grouping", 2, true, grouping),
    ("Jobs", 1, true, |query, text| set(&mut query.jobs.jobs, job_list(text).map_err(|_| "it takes job ids")?)),
    ("Nodes", 1, true, |query, text| set(&mut query.jobs.nodes, hostlist::expand(text).map_err(|cause| cause.to_string())?)),
    ("Partitions", 2, true, |query, text| set(&mut query.jobs.partitions, items(text).map(str::to_owned).collect())),
    ("QOS", 1, true, |query, text| set(&mut query.jobs.qos, items(text).map(str::to_owned).collect())),
    ("Start", 1, true, |query, text| query.set_start(text)),
    ("TopCount", 1, true, |query, text| set(&mut query.top_count, text.parse().map_err(|_| "it takes a number")?)),
    ("Users", 1, true, |query, text| set(&mut query.jobs.users, ids(text, names::user_id)?)),
    ("AcctAsParent", 4, false, |query, _| set(&mut query.accounts_are_parents, true)),
    ("All_Clusters", 3, false, |_, _| Ok(())),
    ("FlatView", 2, false, |query, _| set(&mut query.is_flat, true)),
    ("Group", 1, false, |query, _| set(&mut query.is_grouped, true)),
    ("PrintJobCount", 2, false, |query, _| set(&mut query.counts_jobs, true)),
    ("Tree", 2, false, |query, _| set(&mut query.as_tree, true)),
];

fn grouping(query: &mut Query, text: &str) -> Result<(), String> {
    if text.eq_ignore_ascii_case("individual") {
        return set(&mut query.sizes, None);
    }
    let sizes: Vec<u32> = items(text)
        .map(str::parse)
        .collect::<Result<_, _>>()
        .unwrap_or_default();
    let are_rising = sizes.is_sorted_by(|one, next| one < next);
    if !are_rising || sizes.first().is_none_or(|first| *first == 0) {
        return Err(
            "it takes rising numbers of CPUs, as in 50,250,500, or `individual`".to_owned(),
        );
    }
    set(&mut query.sizes, Some(sizes))
}

impl<'a> Query<'a> {
    pub fn read(options: &'a Options, words: &[String], about: &'a About) -> Result<Self, Failure> {
        let resources = match options.resources.as_slice() {
            [] => vec![CPU.to_owned()],
            [all] if all == "all" => every_resource(about).map(str::to_owned).collect(),
            named => named.to_vec(),
        };
        if let Some(unknown) = resources
            .iter()
            .find(|name| !every_resource(about).any(|tracked| tracked == *name))
        {
            return Err(Failure::fatal("No valid TRES given").hint(format_args!(
                "{unknown} is not among those of `sacctmgr show tres`"
            )));
        }

        let mut query = Self {
            options,
            cluster: &about.cluster_name,
            clusters: options.clusters.clone(),
            from: Timestamp::default(),
            until: Timestamp::default(),
            zone: TimeZone::system(),
            resources,
            accounts: Vec::new(),
            format: Vec::new(),
            jobs: JobFilter::default(),
            as_tree: false,
            is_grouped: false,
            is_flat: false,
            accounts_are_parents: false,
            counts_jobs: false,
            top_count: DEFAULT_TOP_COUNT,
            sizes: Some(DEFAULT_SIZES.to_vec()),
        };
        // By default, yesterday.
        query.until = query.midnight_before(clock::now());
        query.from = query.midnight_before(query.until.plus_seconds(-1));
        for word in words.iter().map(|word| Word::of(word)) {
            let unknown = |cause: &str| {
                Failure::bare(format_args!(" Unknown condition: {}", word.text)).hint(cause)
            };
            let key = KEYS.iter().find(|(name, least, takes_value, _)| {
                *takes_value == word.value.is_some() && shortens(word.key, name, *least)
            });
            let (.., read) = key.ok_or_else(|| unknown("`sreport --help` has examples"))?;
            read(&mut query, word.value.unwrap_or_default()).map_err(|cause| unknown(&cause))?;
        }
        query.until = query.until.max(query.from.plus_seconds(HOUR_SECONDS));
        Ok(query)
    }

    /// Rounds down to the hour.
    fn set_start(&mut self, text: &str) -> Result<(), String> {
        self.from = self.hour_of(self.moment(text)?);
        Ok(())
    }

    /// Rounds up to the hour.
    fn set_end(&mut self, text: &str) -> Result<(), String> {
        self.until = self.hour_of(self.moment(text)?.plus_seconds(HOUR_SECONDS - 1));
        Ok(())
    }

    fn moment(&self, text: &str) -> Result<Timestamp, String> {
        Timestamp::parse(text, clock::now(), &self.zone, TimeDirection::Past)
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
        let past = self.local(at).map_or(0, |time| {
            i64::from(time.minute()) * 60 + i64::from(time.second())
        });
        Timestamp::from_seconds(at.seconds() - past)
    }

    fn midnight_before(&self, at: Timestamp) -> Timestamp {
        let midnight = self.local(at).and_then(|time| time.start_of_day().ok());
        midnight.map_or(at, |time| {
            Timestamp::from_seconds(time.timestamp().as_second())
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

    /// The position in the path of the highest account that `Accounts=` names.
    pub fn named_account_in(&self, path: &[String]) -> Option<usize> {
        path.iter()
            .position(|account| self.accounts.contains(account))
    }

    pub fn names_users(&self) -> bool {
        !self.jobs.users.is_empty()
    }

    /// Whether there is a line for each resource, rather than one for CPUs.
    pub fn is_by_resource(&self) -> bool {
        !self.options.resources.is_empty()
    }
}
