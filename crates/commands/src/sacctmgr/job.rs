//! `sacctmgr modify job`: changes the records of jobs, also of those that ended long ago.
//!
//! It lists the jobs as sacct would, and then sends their ids, a few hundred at a time.

use slalom_console::Failure;
use slalom_model::accounting::{AMENDED_AT_A_TIME, Amendment, BILLING};
use slalom_model::{
    ExitStatus, HistoryFilter, Job, JobId, JobRef, KeptOption, TimeDirection, Timestamp,
};
use slalom_options::words::{self, Word, items};
use slalom_protocol::calls;
use slalom_render::names;
use slalom_render::time::Clock;

use super::selection::unknown_condition;
use super::session::{REQUEST_FAILED, Session, nothing_done, nothing_to_set};
use super::setting_reader::unknown_option;
use super::summary::headed;
use super::values::whole;

const HEADING: &str = " Modified jobs...";

type AmendmentReader = fn(&str) -> Result<Amendment, String>;

#[rustfmt::skip]
const KEYS: &[(&str, AmendmentReader)] = &[
    ("AdminComment", |text| Ok(Amendment::AdminComment(text.to_owned()))),
    ("Comment", |text| Ok(Amendment::Comment(text.to_owned()))),
    ("DerivedExitCode DerivedEC", derived_exit),
    ("Extra", |text| Ok(Amendment::Extra(text.to_owned()))),
    ("NewWCKey", |text| Ok(Amendment::Wckey(text.to_lowercase()))),
    ("SystemComment", |text| Ok(Amendment::SystemComment(text.to_owned()))),
    ("TRES", billing),
];

/// The number is a wait status: the exit code times 256, or else the signal.
fn derived_exit(text: &str) -> Result<Amendment, String> {
    const SIGNAL_BITS: u8 = 0x7f;
    let status = u16::try_from(whole(text)?).map_err(|_| format!("{text} is too large"))?;
    let [code, signal] = status.to_be_bytes();
    Ok(Amendment::DerivedExit(ExitStatus {
        code,
        signal: signal & SIGNAL_BITS,
    }))
}

fn billing(text: &str) -> Result<Amendment, String> {
    match Word::of(text).of_key(BILLING, usize::MAX) {
        Some(count) => Ok(Amendment::Billing(whole(count)?.into())),
        None => Err("only billing=COUNT can be set; the others are what the job held".to_owned()),
    }
}

/// Which jobs are meant.
#[derive(Default)]
struct Conditions {
    filter: HistoryFilter,
    started_from: Option<Timestamp>,
    ended_before: Option<Timestamp>,
}

impl Conditions {
    fn read(session: &Session, words: &[Word], clock: &Clock) -> Result<Self, Failure> {
        let mut conditions = Self::default();
        let jobs = &mut conditions.filter.jobs;
        for word in words {
            let bad = |cause: &dyn std::fmt::Display| unknown_condition(word).hint(cause);
            let moment = |text| {
                Timestamp::parse(text, clock.now, clock.zone(), TimeDirection::Past)
                    .map_err(|cause| bad(&cause))
            };
            if word.value.is_none() || word.of_key("JobIDs", 1).is_some() {
                let text = word.value.unwrap_or(word.text);
                let ids = JobRef::parse_list(text).ok().filter(|ids| !ids.is_empty());
                jobs.jobs.extend(ids.ok_or_else(|| {
                    Failure::fatal(format_args!("Bad job/step specified: {text}"))
                })?);
            } else if word
                .value
                .is_some_and(|value| items(value).next().is_none())
            {
                return Err(bad(&"a condition needs a value"));
            } else if let Some(users) = word.of_key("Users", 1) {
                for user in items(users) {
                    jobs.users.push(
                        names::user_id(user).ok_or_else(|| bad(&"this host knows no such user"))?,
                    );
                }
            } else if let Some(wckeys) = word.of_key("WCKeys", 1) {
                let key = KeptOption::Wckey.name();
                jobs.kept_options
                    .extend(items(wckeys).map(|wckey| (key.to_owned(), wckey.to_owned())));
            } else if let Some(clusters) = word.of_key("Clusters", 1) {
                for cluster in items(clusters) {
                    session.check_cluster(
                        cluster,
                        format_args!(" This cluster '{cluster}' doesn't exist."),
                    )?;
                }
            } else if let Some(time) = word.of_key("StartTime", 1) {
                conditions.started_from = Some(moment(time)?);
            } else if let Some(time) = word.of_key("EndTime", 1) {
                conditions.ended_before = Some(moment(time)?);
            } else {
                return Err(bad(
                    &"jobs are chosen by JobID, User, WCKey, StartTime and EndTime",
                ));
            }
        }
        conditions.filter.from = conditions.started_from;
        conditions.filter.until = conditions.ended_before;
        let names_no_period =
            conditions.started_from.is_none() && conditions.ended_before.is_none();
        if names_no_period && conditions.filter.jobs.jobs.is_empty() {
            // As in sacct.
            conditions.filter.from =
                Timestamp::parse("today", clock.now, clock.zone(), TimeDirection::Past).ok();
        }
        Ok(conditions)
    }

    fn is_in_period(&self, job: &Job) -> bool {
        let started_in_time = |from| job.run().is_some_and(|run| run.started_at >= from);
        let ended_in_time = |before| job.outcome().is_some_and(|outcome| outcome.at < before);
        self.started_from.is_none_or(started_in_time) && self.ended_before.is_none_or(ended_in_time)
    }
}

fn read_amendment(word: &Word) -> Result<Amendment, Failure> {
    let unknown = |cause: String| unknown_option(Failure::silent(1).hint(cause), word);
    let (Some((_, read)), Some(value)) =
        (words::find(word.key, KEYS.iter(), |row| row.0), word.value)
    else {
        let names: Vec<&str> = KEYS
            .iter()
            .filter_map(|row| row.0.split(' ').next())
            .collect();
        return Err(unknown(format!(
            "a job's record takes {}",
            names.join(", ")
        )));
    };
    if word.change != slalom_model::accounting::ListChange::Set {
        return Err(unknown("it is not a list, so it takes = alone".to_owned()));
    }
    read(value).map_err(unknown)
}

pub(super) fn modify(
    session: &Session,
    condition_words: &[Word],
    changes: &[Word],
) -> Result<u8, Failure> {
    let clock = Clock::read();
    let conditions = Conditions::read(session, condition_words, &clock)?;
    let amendments = changes
        .iter()
        .map(read_amendment)
        .collect::<Result<Vec<_>, _>>()?;
    if amendments.is_empty() {
        return Err(nothing_to_set());
    }
    if condition_words.is_empty() && !session.may_modify_everything() {
        return nothing_done("Aborted");
    }

    let mut jobs = session.client.history(conditions.filter.clone())?.jobs;
    jobs.retain(|job| conditions.is_in_period(job));
    if jobs.is_empty() {
        nothing_done(HEADING)?;
        return Err(Failure::bare(format_args!(
            "{REQUEST_FAILED}: Data has not changed since time specified"
        ))
        .hint("no job meets the conditions"));
    }
    check_tasks_have_own_records(&conditions.filter.jobs.jobs, &jobs)?;

    let lines = jobs
        .iter()
        .map(|job| format!("  {} submitted at {}", job.id, clock.show(job.submitted_at)));
    let ids: Vec<JobId> = jobs.iter().map(|job| job.id).collect();
    let send = |is_trial| {
        for some in ids.chunks(AMENDED_AT_A_TIME) {
            session
                .client
                .call(calls::amend_jobs(
                    some.to_vec(),
                    amendments.clone(),
                    is_trial,
                ))
                .map_err(|refusal| Failure::refused_bare(REQUEST_FAILED, &refusal))?;
        }
        Ok(())
    };
    // So that a refusal of a late job does not leave the early ones changed.
    if ids.len() > AMENDED_AT_A_TIME && session.options.is_immediate {
        send(true)?;
    }
    session.carry_out(&headed(HEADING, lines), send)
}

/// Tasks of an array that never started share a record, so one of them cannot be amended alone.
pub fn check_tasks_have_own_records(
    named: &[JobRef],
    jobs: &[slalom_model::Shared<Job>],
) -> Result<(), Failure> {
    for job in jobs {
        let Some(folded) = job.folded_tasks() else {
            continue;
        };
        let names_all = |wanted: &JobRef| {
            let has_all = wanted
                .tasks
                .as_ref()
                .is_none_or(|tasks| tasks.intersection(folded).len() == folded.len());
            wanted.matches(job) && has_all
        };
        if !named.is_empty() && !named.iter().any(names_all) {
            let label = job.label();
            return Err(Failure::error(format_args!(
                "modifying only some of {label} is not supported"
            ))
            .hint(
                "tasks that have not started share one record; name them all, or the whole array",
            ));
        }
    }
    Ok(())
}
