//! Options for what a job is called, where and when it may run, and who hears of it.

use slalom_console::Failure;
use slalom_model::{
    ArraySpec, Dependency, Fault, KeptOption, MailEvents, TimeDirection, Timestamp, local_zone,
};
use slalom_os::clock;

use super::shared_row::{SharedRow, flag, kept, optional, prefixed, valued};
use super::values::{
    BAD_VALUE_STATUS, any_value, choice, invalid, not_numeric, parsed, switched, text,
};
use crate::request::Command::{Salloc, Sbatch, Srun};
use crate::request::Request;
use crate::{Given, Origin, set};

/// For a bare `--nice`.
const DEFAULT_NICE: i32 = 100;
/// How far a wrong time is searched for a part that is right.
const LONGEST_TIME_BYTES: usize = 40;
const MAX_NICE: i32 = i32::MAX - 2;
const TOP_PRIORITY: u32 = u32::MAX - 2;

#[rustfmt::skip]
pub fn rows() -> Vec<SharedRow> {
    vec![
        valued("job-name", "NAME", "the job's name in listings",
            |request, given| set(&mut request.spec.name, given.text()))
            .short('J').and_later_components()
            .read_by(Sbatch, &["SBATCH_JOB_NAME"]).read_by(Srun, &["SLURM_JOB_NAME"]),
        valued("partition", "NAMES", "run in whichever of these partitions is free first",
            |request, given| set(&mut request.spec.partitions, given.list()))
            .short('p').variables(prefixed!("PARTITION")),
        valued("account", "NAME", "the account to charge",
            |request, given| set(&mut request.spec.account, text(given)))
            .short('A').and_later_components().variables(prefixed!("ACCOUNT")),
        valued("qos", "NAMES", "the quality of service, or the best of several",
            |request, given| set(&mut request.spec.qos, text(given)))
            .short('q').and_later_components().variables(prefixed!("QOS")),
        valued("reservation", "NAMES", "run in the first of these reservations that has room",
            |request, given| set(&mut request.spec.reservation, text(given)))
            .and_later_components().variables(prefixed!("RESERVATION")),
        valued("clusters", "NAMES", "the cluster to ask, which must be this one", any_value)
            .short('M').aliases(&["cluster"]).whole_command()
            .read_by(Sbatch, &["SLURM_CLUSTERS", "SBATCH_CLUSTERS"])
            .read_by(Salloc, &["SLURM_CLUSTERS", "SALLOC_CLUSTERS"])
            .read_by(Srun, &["SLURM_CLUSTERS"]),
        valued("time", "LIMIT", "end the job after M, H:M:S or D-H:M:S",
            |request, given| set(&mut request.spec.time_limit, Some(parsed(given)?)))
            .short('t').and_later_components().variables(prefixed!("TIMELIMIT")),
        valued("time-min", "LIMIT", "the least time that the job can do with",
            |request, given| set(&mut request.spec.time_min, Some(parsed(given)?)))
            .and_later_components(),
        valued("begin", "TIME", "do not start before 16:00, now+1hour, 2030-01-20, ...",
            |request, given| set(&mut request.spec.begin, Some(moment(given)?)))
            .short('b').and_later_components(),
        valued("deadline", "TIME", "give up once the job cannot end by then",
            |request, given| set(&mut request.spec.deadline, Some(moment(given)?)))
            .and_later_components(),
        valued("signal", "[B:]SIGNAL[@SECONDS]", "send a warning before the time limit",
            |request, given| set(&mut request.spec.warning, Some(parsed(given)?)))
            .and_later_components().variables(prefixed!("SIGNAL")),
        valued("array", "INDICES[%LIMIT]", "run once for each index, as in 0-99%10", array)
            .short('a').only(&[Sbatch]).read_by(Sbatch, &["SBATCH_ARRAY_INX"]),
        kept(KeptOption::Dependency, "CONDITIONS", "wait for other jobs, as in afterok:12",
            dependency)
            .short('d').and_later_components().read_by(Srun, &["SLURM_DEPENDENCY"]),
        valued("kill-on-invalid-dep", "yes|no", "cancel the job if its dependency cannot be met",
            kill_on_invalid_dependency)
            .only(&[Sbatch]),
        flag("hold", "wait for `scontrol release`", |request, _| set(&mut request.hold, true))
            .short('H').and_later_components(),
        optional("immediate", "SECONDS", "give up unless the resources come in this time",
            immediate)
            .short('I').only(&[Salloc, Srun]).whole_command()
            .read_by(Salloc, &["SALLOC_IMMEDIATE"]).read_by(Srun, &["SLURM_IMMEDIATE"]),
        optional("nice", "AMOUNT", "lower the job's priority, by 100 unless told", nice)
            .and_later_components(),
        valued("priority", "NUMBER|TOP", "set the job's priority (administrators only)", priority)
            .and_later_components(),
        optional("no-kill", "off", "keep the job when one of its nodes fails", no_kill)
            .short('k').and_later_components().variables(prefixed!("NO_KILL")),
        valued("wait-all-nodes", "0|1", "start only when every node is ready, as jobs always do",
            check_wait_all_nodes)
            .only(&[Sbatch, Salloc]).and_later_components()
            .read_by(Sbatch, &["SBATCH_WAIT_ALL_NODES"])
            .read_by(Salloc, &["SALLOC_WAIT_ALL_NODES"]),
        valued("mail-type", "EVENTS", "send mail on BEGIN, END, FAIL, ALL, ...", mail_type),
        valued("mail-user", "ADDRESS", "who gets that mail",
            |request, given| set(&mut request.spec.mail_user, text(given))),
        valued("comment", "TEXT", "a remark to keep with the job",
            |request, given| set(&mut request.spec.comment, text(given)))
            .and_later_components(),
        kept(KeptOption::Extra, "TEXT", "another text to keep with the job", any_value),
        kept(KeptOption::Wckey, "KEY", "a label for accounting", any_value)
            .and_later_components().variables(prefixed!("WCKEY")),
        flag("test-only", "say when the job would start, and submit nothing",
            |request, _| set(&mut request.test_only, true))
            .only(&[Sbatch, Srun]).whole_command(),
        flag("quiet", "print only errors", |request, _| set(&mut request.quiet, true))
            .short('Q').whole_command(),
        flag("verbose", "say more", verbose)
            .short('v').whole_command().variables(prefixed!("DEBUG")),
    ]
}

fn moment(given: &Given) -> Result<Timestamp, Failure> {
    let zone = local_zone();
    let parse = |text: &str| Timestamp::parse(text, clock::now(), &zone, TimeDirection::Future);
    let typed = given.text();
    parse(&typed).map_err(|cause| {
        let mut ends = (1..typed.len().min(LONGEST_TIME_BYTES)).rev();
        let understood =
            ends.find(|end| typed.get(..*end).is_some_and(|start| parse(start).is_ok()));
        let line = format!(
            "Invalid time specification (pos={}): {typed}",
            understood.unwrap_or(0)
        );
        let mut failure = invalid(given, cause);
        failure.lines.insert(0, line);
        failure
    })
}

fn array(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.array = match text(given) {
        Some(text) => request.or_reject(given, Fault::INVALID_ARRAY, text.parse::<ArraySpec>()),
        None => None,
    };
    Ok(())
}

fn dependency(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let dependency =
        request.or_reject(given, Fault::DEPENDENCY, given.text().parse::<Dependency>());
    set(&mut request.dependency, dependency.unwrap_or_default())
}

fn kill_on_invalid_dependency(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let kills = choice(given, &[("yes", true), ("no", false)])?;
    set(&mut request.spec.kill_on_invalid_dependency, Some(kills))
}

/// A bare `--immediate` is one second, and zero switches it off.
fn immediate(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let seconds: u32 = match text(given) {
        Some(text) => text.parse().map_err(|_| not_numeric(given))?,
        None => 1,
    };
    request.immediate_seconds = (seconds > 0).then_some(seconds);
    let text = request.immediate_seconds.map(|seconds| seconds.to_string());
    request.spec.keep(KeptOption::Immediate, text);
    Ok(())
}

fn nice(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let Some(typed) = text(given) else {
        return set(&mut request.spec.nice, DEFAULT_NICE);
    };
    if let Ok(amount) = typed.parse()
        && (-MAX_NICE..=MAX_NICE).contains(&amount)
    {
        return set(&mut request.spec.nice, amount);
    }
    let line = format!("Invalid --nice value, out of range (+/- {MAX_NICE})");
    let cause = format!("{typed:?} is not a whole number in that range");
    Err(Failure::error(line)
        .hint(given.locate(cause))
        .status(BAD_VALUE_STATUS))
}

/// Priority zero holds the job.
fn priority(request: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.raw().eq_ignore_ascii_case("top") {
        return set(&mut request.spec.priority, Some(TOP_PRIORITY));
    }
    let out_of_range = |line: String| Err(Failure::error(line).status(BAD_VALUE_STATUS));
    let priority: i64 = parsed(given)?;
    match u32::try_from(priority) {
        Ok(0) => set(&mut request.hold, true),
        Ok(priority @ ..=TOP_PRIORITY) => set(&mut request.spec.priority, Some(priority)),
        _ if priority < 0 => out_of_range("Priority must be >= 0".to_owned()),
        _ => out_of_range(format!("Priority must be < {}", TOP_PRIORITY + 1)),
    }
}

fn check_wait_all_nodes(_: &mut Request, given: &Given) -> Result<(), Failure> {
    if given.text().parse::<u32>().is_err() {
        return Err(not_numeric(given));
    }
    choice(given, &[("0", ()), ("1", ())])
}

fn no_kill(request: &mut Request, given: &Given) -> Result<(), Failure> {
    request.spec.survives_node_failure = match switched(given) {
        Some(is_on) => is_on,
        None => choice(
            given,
            &[("", true), ("set", true), ("off", false), ("no", false)],
        )?,
    };
    Ok(())
}

/// Uses add up, apart from NONE, which starts afresh. As in Slurm, one known event makes up for
/// unknown ones.
fn mail_type(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let (known, unknown): (Vec<_>, Vec<_>) = given
        .list()
        .into_iter()
        .partition(|word| word.parse::<MailEvents>().is_ok());
    let list = if known.is_empty() {
        given.text()
    } else {
        known.join(",")
    };
    let events: MailEvents = list.parse().map_err(|cause| invalid(given, cause))?;
    for word in unknown {
        let hint = given.locate(format_args!("{word} is no event, and is left out"));
        request.hints.push(hint);
    }
    request.spec.mail_events = if events.is_empty() {
        events
    } else {
        request.spec.mail_events.union(events)
    };
    Ok(())
}

/// `SBATCH_DEBUG=2` is `-vv`.
fn verbose(request: &mut Request, given: &Given) -> Result<(), Failure> {
    let mut levels = 1;
    if let Origin::Variable(name) = given.origin {
        let value = std::env::var(name).unwrap_or_default();
        levels = value.parse().unwrap_or(levels);
    }
    request.verbosity = request.verbosity.saturating_add(levels);
    Ok(())
}
