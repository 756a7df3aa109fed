//! The words after a report's name: its period, its conditions and its options.

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_model::accounting::{CPU, Directory, NODE};
use slalom_model::{HistoryFilter, JobFilter, TimeDirection, Timestamp, hostlist};
use slalom_options::words::{Word, items, shortens};
use slalom_protocol::About;
use slalom_render::names;
use slalom_render::time::Clock;
use slalom_render::tres::every_resource;

use super::Options;
use super::catalog::Report;
use crate::reservation_history::ReservationFilter;
use crate::sacct::job_list;

const HOUR_SECONDS: i64 = 3600;
const DEFAULT_TOP_COUNT: usize = 10;
const DEFAULT_SIZES: [u32; 4] = [50, 250, 500, 1000];

pub struct Query<'a> {
    pub options: &'a Options,
    pub client: &'a Client,
    pub directory: &'a Directory,
    pub cluster: &'a str,
    pub clusters: Option<String>,
    /// Whole hours. The period stops just short of `until`.
    pub from: Timestamp,
    pub until: Timestamp,
    pub clock: Clock,
    pub resources: Vec<String>,
    pub accounts: Vec<String>,
    pub users: Vec<String>,
    pub qos: Vec<String>,
    pub wckeys: Vec<String>,
    pub format: Vec<String>,
    /// The conditions that the controller applies.
    pub jobs: JobFilter,
    pub reservations: ReservationFilter,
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

/// The keys that every report takes.
const COMMON_KEYS: &str = "All_Clusters Clusters End Format Start";

fn set<T>(field: &mut T, value: T) -> Result<(), String> {
    *field = value;
    Ok(())
}

/// Adds each item of the text to a list.
fn add<T>(list: &mut Vec<T>, text: &str, parse: fn(&str) -> Option<T>) -> Result<(), String> {
    for item in items(text) {
        list.push(parse(item).ok_or_else(|| format!("{item:?} is not known"))?);
    }
    Ok(())
}

fn as_typed(name: &str) -> Option<String> {
    Some(name.to_owned())
}

fn in_lower_case(name: &str) -> Option<String> {
    Some(name.to_lowercase())
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok()
}

fn user_name(name_or_uid: &str) -> Option<String> {
    number(name_or_uid)
        .map(names::user_name)
        .or_else(|| as_typed(name_or_uid))
}

/// Each key, how many letters of it are enough, and whether it takes a value.
#[rustfmt::skip]
const KEYS: &[(&str, usize, bool, Reader)] = &[
    ("Accounts", 2, true, |query, text| add(&mut query.accounts, text, in_lower_case)),
    ("Associations", 2, true, |query, text| add(&mut query.jobs.associations, text, number)),
    ("Clusters", 1, true, |query, text| set(&mut query.clusters, Some(text.to_owned()))),
    ("End", 1, true, |query, text| query.set_end(text)),
    ("Format", 1, true, |query, text| add(&mut query.format, text, as_typed)),
    ("GID", 2, true, |query, text| add(&mut query.jobs.groups, text, names::group_id)),
    ("Grouping", 2, true, grouping),
    ("ID", 1, true, |query, text| add(&mut query.reservations.ids, text, number)),
    ("Jobs", 1, true, |query, text| set(&mut query.jobs.jobs, job_list(text).map_err(|_| "it takes job ids")?)),
    ("Names", 1, true, |query, text| add(&mut query.reservations.names, text, as_typed)),
    ("Nodes", 1, true, nodes),
    ("Partitions", 2, true, |query, text| add(&mut query.jobs.partitions, text, as_typed)),
    ("QOS", 1, true, |query, text| add(&mut query.qos, text, in_lower_case)),
    ("Start", 1, true, |query, text| query.set_start(text)),
    ("TopCount", 1, true, |query, text| set(&mut query.top_count, text.parse().map_err(|_| "it takes a number")?)),
    ("Users", 1, true, |query, text| add(&mut query.users, text, user_name)),
    ("Wckeys", 1, true, |query, text| add(&mut query.wckeys, text, as_typed)),
    ("AcctAsParent", 4, false, |query, _| set(&mut query.accounts_are_parents, true)),
    ("All_Clusters", 3, false, |_, _| Ok(())),
    ("FlatView", 2, false, |query, _| set(&mut query.is_flat, true)),
    ("Group", 1, false, |query, _| set(&mut query.is_grouped, true)),
    ("PrintJobCount", 2, false, |query, _| set(&mut query.counts_jobs, true)),
    ("Tree", 2, false, |query, _| set(&mut query.as_tree, true)),
];

fn nodes(query: &mut Query, text: &str) -> Result<(), String> {
    let nodes = hostlist::expand(text).map_err(|cause| cause.to_string())?;
    query.reservations.nodes.clone_from(&nodes);
    set(&mut query.jobs.nodes, nodes)
}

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

/// The resources that `--tres` names. One that is not tracked is passed over, if another is left.
fn chosen_resources(options: &Options, about: &About) -> Result<Vec<String>, Failure> {
    if options.resources.is_empty() {
        return Ok(vec![CPU.to_owned()]);
    }
    if options.resources.iter().any(|name| name == "all") {
        return Ok(every_resource(about).map(str::to_owned).collect());
    }
    let mut chosen = Vec::new();
    for name in &options.resources {
        if !every_resource(about).any(|tracked| tracked == name) {
            if !options.is_quiet {
                output::hint(format_args!(
                    "{name} is not among those of `sacctmgr show tres`"
                ));
            }
        } else if !chosen.contains(name) {
            chosen.push(name.clone());
        }
    }
    if chosen.is_empty() {
        return Err(Failure::fatal("No valid TRES given"));
    }
    Ok(chosen)
}

impl<'a> Query<'a> {
    /// For yesterday, and with no conditions.
    pub fn new(
        options: &'a Options,
        client: &'a Client,
        directory: &'a Directory,
        about: &'a About,
    ) -> Result<Self, Failure> {
        let clock = Clock::read();
        Ok(Self {
            options,
            client,
            directory,
            cluster: &about.cluster_name,
            clusters: options.clusters.clone(),
            from: clock.start_of_yesterday(),
            until: clock.midnight_before(clock.now),
            clock,
            resources: chosen_resources(options, about)?,
            accounts: Vec::new(),
            users: Vec::new(),
            qos: Vec::new(),
            wckeys: Vec::new(),
            format: Vec::new(),
            jobs: JobFilter::default(),
            reservations: ReservationFilter::default(),
            as_tree: false,
            is_grouped: false,
            is_flat: false,
            accounts_are_parents: false,
            counts_jobs: false,
            top_count: DEFAULT_TOP_COUNT,
            sizes: Some(DEFAULT_SIZES.to_vec()),
        })
    }

    pub fn read(&mut self, report: &Report, words: &[String]) -> Result<(), Failure> {
        for text in words {
            self.read_word(report, Word::of(text)).map_err(|cause| {
                Failure::bare(format_args!(" Unknown condition: {text}")).hint(cause)
            })?;
        }
        let end_of_this_hour = self
            .clock
            .hour_before(self.clock.now)
            .plus_seconds(HOUR_SECONDS);
        self.until = self.until.min(end_of_this_hour);
        self.until = self.until.max(self.from.plus_seconds(HOUR_SECONDS));
        if self.options.unit.has_percent() {
            self.refuse_nodes_in("percent format reports")?;
        }
        Ok(())
    }

    fn read_word(&mut self, report: &Report, word: Word) -> Result<(), String> {
        let own_keys = || report.keys.split_whitespace();
        let is_taken = |name: &str| {
            own_keys()
                .chain(COMMON_KEYS.split(' '))
                .any(|key| key == name)
        };
        let find = |key: &str, has_value: bool| {
            KEYS.iter().find(|(name, least, takes_value, _)| {
                *takes_value == has_value && is_taken(name) && shortens(key, name, *least)
            })
        };
        if let Some((.., read)) = find(word.key, word.value.is_some()) {
            return read(self, word.value.unwrap_or_default());
        }
        if word.value.is_none()
            && let Some((.., read)) = own_keys().next().and_then(|first| find(first, true))
        {
            return read(self, word.text);
        }
        let keys = Vec::from_iter(own_keys()).join(" ");
        Err(format!("this report takes: {keys} {COMMON_KEYS}"))
    }

    /// Fails if `--tres` names `node`. `reports` are Slurm's words for where that makes no sense.
    pub fn refuse_nodes_in(&self, reports: &str) -> Result<(), Failure> {
        if !self.options.resources.iter().any(|name| name == NODE) {
            return Ok(());
        }
        Err(Failure::fatal(format_args!(
            "TRES node usage is no longer reported in {reports}.  Please use TRES CPU instead."
        )))
    }

    /// Rounds down to the hour.
    fn set_start(&mut self, text: &str) -> Result<(), String> {
        self.from = self.clock.hour_before(self.moment(text)?);
        Ok(())
    }

    /// Rounds up to the hour.
    fn set_end(&mut self, text: &str) -> Result<(), String> {
        self.until = self
            .clock
            .hour_before(self.moment(text)?.plus_seconds(HOUR_SECONDS - 1));
        Ok(())
    }

    fn moment(&self, text: &str) -> Result<Timestamp, String> {
        Timestamp::parse(text, self.clock.now, self.clock.zone(), TimeDirection::Past)
            .map_err(|cause| cause.to_string())
    }

    /// Accounts, users, QOS and wckeys are chosen afterwards, among the rows.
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

    /// The last line of the banner.
    pub fn usage_units(&self) -> String {
        let prefix = if self.is_by_resource() {
            "TRES "
        } else {
            "CPU "
        };
        format!("Usage reported in {}", self.options.unit.describe(prefix))
    }

    /// Whether there is a line for each resource, rather than one for CPUs.
    pub fn is_by_resource(&self) -> bool {
        !self.options.resources.is_empty()
    }
}
