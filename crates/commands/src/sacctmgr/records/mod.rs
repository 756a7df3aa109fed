//! `sacctmgr show event`, `show reservation` and `show transaction`: the site's records.
//!
//! The controller sends the records of a period a page at a time. The other conditions are applied
//! here, and each line is printed as it comes. Each of the three has a file with its conditions and
//! its fields; this one has what they share.

mod events;
mod reservations;
mod transactions;

use slalom_console::Failure;
use slalom_model::accounting::{Amounts, MEMORY};
use slalom_model::{
    FactKind, Megabytes, SiteRecord, SiteRecordId, SiteRecordQuery, SizeStyle, TimeDirection,
    Timestamp,
};
use slalom_options::words::{self, Word, items};
use slalom_protocol::calls;
use slalom_render::columns::{Field, Layout, Overflow};
use slalom_render::page::Page;
use slalom_render::time::Clock;

use super::session::Session;

const LAST_MILLISECOND: i64 = 999;

type Show = fn(&Session, &[Word]) -> Result<u8, Failure>;

/// What shows the records that the word names, if it names any.
pub(super) fn listing_named(word: &Word) -> Option<Show> {
    if word.is("events", 1) {
        Some(events::show)
    } else if word.is("reservations", 5) {
        Some(reservations::show)
    } else if word.is("transactions txn", 2) {
        Some(transactions::show)
    } else {
        None
    }
}

/// The conditions that all three listings take.
struct Common {
    clock: Clock,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    /// `Clusters=` names only others.
    is_for_other_clusters: bool,
    format: Vec<String>,
}

impl Common {
    /// Reads the shared conditions, and gives each other word to `read_own`, which says whether it
    /// knows it.
    fn read(
        session: &Session,
        words: &[Word],
        mut read_own: impl FnMut(&Word) -> Result<bool, Failure>,
    ) -> Result<Self, Failure> {
        let mut common = Self {
            clock: Clock::read(),
            start: None,
            end: None,
            is_for_other_clusters: false,
            format: Vec::new(),
        };
        for word in words {
            if word.is("where", 5) || word.is("All_Clusters", 5) {
                continue;
            }
            if let Some(text) = word.of_key("Start", 1) {
                common.start = Some(common.moment(text)?);
            } else if let Some(text) = word.of_key("End", 1) {
                common.end = Some(Timestamp(
                    common.moment(text)?.0.saturating_add(LAST_MILLISECOND),
                ));
            } else if let Some(text) = word.of_key("Format", 1) {
                common.format.extend(items(text).map(str::to_owned));
            } else if let Some(text) = word.of_key("Clusters", 1) {
                let own = &session.about.cluster_name;
                let is_named = items(text).any(|name| name.eq_ignore_ascii_case(own));
                common.is_for_other_clusters = !is_named && !text.is_empty();
            } else if !read_own(word)? {
                let line = format!(" Unknown condition: {}", word.text);
                return Err(Failure::bare(line));
            }
        }
        Ok(common)
    }

    /// The start of the second that the text names.
    fn moment(&self, text: &str) -> Result<Timestamp, Failure> {
        let clock = &self.clock;
        match Timestamp::parse(text, clock.now, clock.zone(), TimeDirection::Past) {
            Ok(at) => Ok(Timestamp::from_seconds(at.seconds())),
            Err(cause) => {
                let line = format!("Invalid time specification (pos=0): {text}");
                Err(Failure::bare(line).hint(cause))
            }
        }
    }

    /// `Start=`, or else the midnight at which yesterday began.
    fn start_or_yesterday(&self) -> Timestamp {
        self.start
            .unwrap_or_else(|| self.clock.start_of_yesterday())
    }

    /// Visits the records of these kinds from a time until `End=`.
    fn each_record(
        &self,
        session: &Session,
        kinds: &[FactKind],
        from: Timestamp,
        mut visit: impl FnMut(SiteRecordId, SiteRecord),
    ) -> Result<(), Failure> {
        if self.is_for_other_clusters {
            return Ok(());
        }
        let mut query = SiteRecordQuery::new(kinds, from, self.end.unwrap_or(Timestamp::NEVER));
        loop {
            let page = session.client.call(calls::site_records(query.clone()))?;
            if page.is_empty() {
                return Ok(());
            }
            query.pass(&page);
            for (id, record) in page {
                visit(id, record);
            }
        }
    }
}

/// A field, with its spellings between blanks.
type NamedField<V> = (&'static str, Field<V>);

const fn field<V>(names: &'static str, title: &'static str, width: i16, value: V) -> NamedField<V> {
    let field = Field {
        name: title,
        width,
        overflow: Overflow::Marked,
        value,
    };
    (names, field)
}

/// A table that is being printed. Its header waits for the first page of records, so that a refusal
/// comes without one.
struct Listing<'a, V> {
    layout: &'a Layout,
    columns: Vec<Field<V>>,
    page: Page,
    has_header: bool,
}

impl<'a, V: Copy> Listing<'a, V> {
    fn new(
        session: &'a Session,
        fields: &[NamedField<V>],
        format: &[String],
        default_format: &str,
    ) -> Result<Self, Failure> {
        let mut chosen: Vec<&str> = format.iter().map(String::as_str).collect();
        if chosen.is_empty() {
            chosen.extend(items(default_format));
        }
        let mut columns = Vec::new();
        for item in chosen {
            let unknown = || Failure::bare(format_args!("Unknown field '{}'", item.to_lowercase()));
            let (name, width) = match item.split_once('%') {
                Some((name, width)) => (name, Some(width.parse().map_err(|_| unknown())?)),
                None => (item, None),
            };
            let found = words::find(name, fields.iter(), |(names, _)| names);
            let (_, field) = found.ok_or_else(unknown)?;
            let width = width.unwrap_or(field.width);
            columns.push(Field { width, ..*field });
        }
        Ok(Self {
            layout: &session.options.layout,
            columns,
            page: Page::default(),
            has_header: false,
        })
    }

    fn print_header_once(&mut self) {
        if !self.has_header {
            self.has_header = true;
            self.layout.header(&self.columns, &mut self.page);
        }
    }

    fn print_row(&mut self, value: impl Fn(V) -> String) {
        self.print_header_once();
        self.page.push(self.layout.row(&self.columns, value));
    }

    /// Gives the exit status.
    fn finish(mut self) -> u8 {
        self.print_header_once();
        0
    }
}

/// `billing=8,cpu=8,mem=16000M`, in the order of the names.
fn show_resources<'a>(names: impl Iterator<Item = &'a str>, resources: &Amounts) -> String {
    let mut names: Vec<&str> = names.collect();
    names.sort_unstable();
    let mut pairs = Vec::new();
    for name in names {
        let count = resources.get(name);
        if name == MEMORY {
            pairs.push(format!(
                "{name}={}",
                Megabytes(count).show(SizeStyle::Exact)
            ));
        } else {
            pairs.push(format!("{name}={count}"));
        }
    }
    pairs.join(",")
}

/// An empty list in a condition means all.
fn is_empty_or_any<T>(list: &[T], test: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

/// `what` is Slurm's name for the condition.
fn number<T: std::str::FromStr>(text: &str, what: &str) -> Result<T, Failure> {
    text.parse()
        .map_err(|_| Failure::error(format_args!("Invalid value for {what} ({text})")))
}

fn host_list(text: &str) -> Result<Vec<String>, Failure> {
    slalom_model::hostlist::expand(text).map_err(Failure::error)
}
