//! Options for what a job is called, where and when it may run, and who hears of it.

use jiff::tz::TimeZone;
use slalom_console::Failure;
use slalom_model::{ArraySpec, Dependency, Fault, Lean, MailEvents, Timestamp};
use slalom_os::clock;

use super::{Request, choice, invalid, not_numeric, parsed, set, switched, text};
use crate::{Given, Row, flag, optional, valued};

const MAX_NICE: i32 = i32::MAX - 2;
const TOP_PRIORITY: u32 = u32::MAX - 2;

pub fn rows() -> Vec<Row<Request>> {
    type R = Request;
    vec![
        valued(
            "job-name",
            "NAME",
            "the job's name in listings",
            |job: &mut R, given| set(&mut job.spec.name, given.text()),
        )
        .short('J'),
        valued(
            "partition",
            "NAMES",
            "run in whichever of these partitions is free first",
            |job: &mut R, given| set(&mut job.spec.partitions, given.list()),
        )
        .short('p'),
        valued(
            "account",
            "NAME",
            "the account to charge",
            |job: &mut R, given| set(&mut job.spec.account, text(given)),
        )
        .short('A'),
        valued(
            "qos",
            "NAME",
            "the quality of service",
            |job: &mut R, given| set(&mut job.spec.qos, text(given)),
        )
        .short('q'),
        valued(
            "reservation",
            "NAME",
            "use the resources of this reservation",
            |job, given| set(&mut job.spec.reservation, text(given)),
        ),
        valued(
            "clusters",
            "NAMES",
            "the cluster to ask, which must be this one",
            |_, _| Ok(()),
        )
        .short('M')
        .aliases(&["cluster"]),
        valued(
            "time",
            "LIMIT",
            "end the job after M, H:M:S or D-H:M:S",
            |job: &mut R, given| set(&mut job.spec.time_limit, Some(parsed(given)?)),
        )
        .short('t'),
        valued(
            "time-min",
            "LIMIT",
            "the least time that the job can do with",
            |job, given| set(&mut job.spec.time_min, Some(parsed(given)?)),
        ),
        valued(
            "begin",
            "TIME",
            "do not start before 16:00, now+1hour, 2030-01-20, ...",
            |job: &mut R, given| set(&mut job.spec.begin, Some(moment(given)?)),
        )
        .short('b'),
        valued(
            "deadline",
            "TIME",
            "give up once the job cannot end by then",
            |job, given| set(&mut job.spec.deadline, Some(moment(given)?)),
        ),
        valued(
            "signal",
            "[B:]SIGNAL[@SECONDS]",
            "send a warning before the time limit",
            |job, given| set(&mut job.spec.warning, Some(parsed(given)?)),
        ),
        valued(
            "array",
            "INDICES[%LIMIT]",
            "run once for each index, as in 0-99%10",
            array,
        )
        .short('a'),
        valued(
            "dependency",
            "CONDITIONS",
            "wait for other jobs, as in afterok:12",
            dependency,
        )
        .short('d'),
        valued(
            "kill-on-invalid-dep",
            "yes|no",
            "cancel the job if its dependency cannot be met",
            |job, given| {
                set(
                    &mut job.spec.kill_on_invalid_dependency,
                    Some(choice(given, &[("yes", true), ("no", false)])?),
                )
            },
        ),
        flag("hold", "wait for `scontrol release`", |job: &mut R, _| {
            set(&mut job.hold, true)
        })
        .short('H'),
        optional(
            "immediate",
            "SECONDS",
            "give up unless the resources come in this time",
            immediate,
        )
        .short('I'),
        optional(
            "nice",
            "AMOUNT",
            "lower the job's priority, by 100 unless told",
            nice,
        ),
        valued(
            "priority",
            "NUMBER|TOP",
            "set the job's priority (administrators only)",
            priority,
        ),
        optional(
            "no-kill",
            "off",
            "keep the job when one of its nodes fails",
            |job: &mut R, given| {
                let words = [("", true), ("set", true), ("off", false), ("no", false)];
                set(
                    &mut job.spec.survives_node_failure,
                    switched(given).map_or_else(|| choice(given, &words), Ok)?,
                )
            },
        )
        .short('k'),
        valued(
            "wait-all-nodes",
            "0|1",
            "start only when every node is ready, as jobs always do",
            |_, given| choice(given, &[("0", ()), ("1", ())]),
        ),
        valued(
            "mail-type",
            "EVENTS",
            "send mail on BEGIN, END, FAIL, ALL, ...",
            mail_type,
        ),
        valued(
            "mail-user",
            "ADDRESS",
            "who gets that mail",
            |job, given| set(&mut job.spec.mail_user, text(given)),
        ),
        valued(
            "comment",
            "TEXT",
            "a remark to keep with the job",
            |job, given| set(&mut job.spec.comment, text(given)),
        ),
        valued(
            "extra",
            "TEXT",
            "another text to keep with the job",
            R::note,
        ),
        valued("wckey", "KEY", "a label for accounting", R::note),
        flag(
            "test-only",
            "say when the job would start, and submit nothing",
            |job, _| set(&mut job.test_only, true),
        ),
        flag("quiet", "print only errors", |job: &mut R, _| {
            set(&mut job.quiet, true)
        })
        .short('Q'),
        flag("verbose", "say more", |job: &mut R, _| {
            job.verbosity = job.verbosity.saturating_add(1);
            Ok(())
        })
        .short('v'),
    ]
}

fn moment(given: &Given) -> Result<Timestamp, Failure> {
    Timestamp::parse(
        &given.text(),
        clock::now(),
        &TimeZone::system(),
        Lean::Future,
    )
    .map_err(|cause| invalid(given, cause))
}

fn array(job: &mut Request, given: &Given) -> Result<(), Failure> {
    job.array = text(given)
        .and_then(|text| job.or_reject(given, Fault::INVALID_ARRAY, text.parse::<ArraySpec>()));
    Ok(())
}

fn dependency(job: &mut Request, given: &Given) -> Result<(), Failure> {
    job.dependency = job
        .or_reject(given, Fault::DEPENDENCY, given.text().parse::<Dependency>())
        .unwrap_or_default();
    job.note(given)
}

fn immediate(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let seconds = text(given)
        .map_or(Ok(1), |text| text.parse::<u32>())
        .map_err(|_| not_numeric(given))?;
    set(
        &mut job.patience_seconds,
        Some(seconds).filter(|seconds| *seconds > 0),
    )
}

fn nice(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let amount = text(given).map_or(Some(100), |text| text.parse().ok());
    let amount = amount
        .filter(|amount| (-MAX_NICE..=MAX_NICE).contains(amount))
        .ok_or_else(|| {
            Failure::error(format_args!(
                "Invalid --nice value, out of range (+/- {MAX_NICE})"
            ))
            .hint(given.locate(format_args!(
                "{:?} is not a whole number in that range",
                given.text()
            )))
            .status(255)
        })?;
    set(&mut job.spec.nice, amount)
}

fn priority(job: &mut Request, given: &Given) -> Result<(), Failure> {
    match given.raw().eq_ignore_ascii_case("top") {
        true => set(&mut job.spec.priority, Some(TOP_PRIORITY)),
        false => match parsed::<u32>(given)? {
            0 => set(&mut job.hold, true),
            priority => set(&mut job.spec.priority, Some(priority.min(TOP_PRIORITY))),
        },
    }
}

/// Uses add up, apart from NONE, which starts afresh. As in Slurm, one known event makes up for unknown ones.
fn mail_type(job: &mut Request, given: &Given) -> Result<(), Failure> {
    let (known, unknown): (Vec<_>, Vec<_>) = given
        .list()
        .into_iter()
        .partition(|word| word.parse::<MailEvents>().is_ok());
    let events: MailEvents = match known.is_empty() {
        true => parsed(given)?,
        false => known
            .join(",")
            .parse()
            .map_err(|cause| invalid(given, cause))?,
    };
    job.hints.extend(
        unknown
            .iter()
            .map(|word| given.locate(format_args!("{word} is no event, and is left out"))),
    );
    job.spec.mail_events = if events.is_empty() {
        events
    } else {
        job.spec.mail_events.union(events)
    };
    Ok(())
}
