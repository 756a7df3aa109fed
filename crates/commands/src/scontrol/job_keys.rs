//! The keys of `scontrol update JobId=`, one row each. A row parses its value into one change of a
//! `JobPatch`. slurmrestd's updates use the same rows.

use std::str::FromStr;

use slalom_console::Failure;
use slalom_model::JobChange::{self, Resources};
use slalom_model::{
    GresRequest, JobOptions, KeptOption, LicenseCount, MemoryRequest, NodeRange, ResourceChange,
    Sharing, Specialization, SyntaxError, TimeDirection, TimeLimit, Timestamp, duration,
};
use slalom_options::words::shortens;
use slalom_os::clock;

use super::assignment::{self, Assignment, Key, invalid_time_line, list, number};

type Parser = fn(&str) -> Result<JobChange, SyntaxError>;

const fn key(names: &'static [&'static str], parse: Parser) -> Key<Parser> {
    Key::new(names, Ok(parse))
}

const fn refused(names: &'static [&'static str], why: &'static str) -> Key<Parser> {
    Key::new(names, Err(why))
}

/// What `Nice` without a value means.
const DEFAULT_NICE: i32 = 100;

#[rustfmt::skip]
pub const KEYS: &[Key<Parser>] = &[
    key(&["Account"], |text| Ok(JobChange::Account(unless_empty(text)?))).preferred_from(1),
    key(&["AdminComment"], |text| kept(KeptOption::AdminComment, text)),
    key(&["ArrayTaskThrottle"], |text| Ok(JobChange::ArrayThrottle(Some(number(text)?).filter(|limit| *limit > 0)))),
    key(&["Comment"], |text| Ok(JobChange::Comment(unless_empty(text)?))),
    key(&["Contiguous"], |text| Ok(Resources(ResourceChange::Contiguous(yes_or_no(text)?)))),
    key(&["CoreSpec"], |text| specialization(text, Specialization::Cores)),
    key(&["CPUsPerTask"], |text| Ok(Resources(ResourceChange::CpusPerTask(count(text)?)))),
    key(&["CpusPerTres"], |text| Ok(Resources(ResourceChange::CpusPerGpu(per_gpu(text)?.map(count).transpose()?)))),
    key(&["Deadline"], deadline).complains(invalid_time),
    key(&["Dependency"], |text| Ok(JobChange::Dependency(text.parse()?))).preferred_from(1),
    key(&["EndTime"], |text| Ok(JobChange::EndTime(future_time(text)?))).complains(invalid_time),
    key(&["ExcNodeList"], |text| Ok(Resources(ResourceChange::ExcludedNodes(text.parse()?)))),
    key(&["Extra"], |text| kept(KeptOption::Extra, text)),
    key(&["Features"], |text| Ok(Resources(ResourceChange::Constraint(unless_empty(text)?)))),
    key(&["Gres", "TresPerNode"], |text| Ok(Resources(ResourceChange::GresPerNode(GresRequest::parse_list(text)?)))),
    key(&["JobName", "Name"], |text| Ok(JobChange::Name(text.to_owned()))),
    key(&["Licenses"], licenses),
    key(&["MailType"], |text| Ok(JobChange::MailEvents(text.parse()?))).complains(invalid_mail_type),
    key(&["MailUser"], |text| Ok(JobChange::MailUser(unless_empty(text)?))),
    key(&["MCSLabel"], |text| kept(KeptOption::McsLabel, text)),
    key(&["MemPerTres"], |text| Ok(Resources(ResourceChange::MemoryPerGpu(per_gpu(text)?.map(str::parse).transpose()?)))),
    key(&["MinCPUsNode"], |text| Ok(Resources(ResourceChange::MinCpusPerNode(count(text)?)))),
    key(&["MinMemoryCPU"], |text| Ok(Resources(ResourceChange::Memory(MemoryRequest::PerCpu(text.parse()?))))),
    key(&["MinMemoryNode"], |text| Ok(Resources(ResourceChange::Memory(MemoryRequest::PerNode(text.parse()?))))),
    key(&["MinTmpDiskNode"], |text| Ok(Resources(ResourceChange::TmpDisk(text.parse()?)))),
    key(&["Nice"], |text| Ok(JobChange::Nice(if text.is_empty() { DEFAULT_NICE } else { adjustment(text)? }))).complains(out_of_range),
    key(&["NumCPUs"], |text| Ok(Resources(ResourceChange::Cpus(text.parse::<NodeRange>()?.min)))),
    key(&["NumNodes", "ReqNodes"], |text| Ok(Resources(ResourceChange::Nodes(text.parse()?)))),
    key(&["NumTasks", "ReqProcs"], |text| Ok(Resources(ResourceChange::Tasks(count(text)?)))),
    key(&["OverSubscribe", "Shared"], sharing),
    key(&["Partition"], |text| Ok(JobChange::Partitions(list(text)))),
    key(&["Prefer"], |text| Ok(Resources(ResourceChange::Prefer(unless_empty(text)?)))),
    key(&["Priority"], |text| Ok(JobChange::Priority(number(text)?))).preferred_from(2),
    key(&["QOS"], |text| Ok(JobChange::Qos(unless_empty(text)?))),
    key(&["ReqCores"], |text| Ok(Resources(ResourceChange::CoresPerSocket(count(text)?)))),
    key(&["ReqNodeList", "NodeList"], |text| Ok(Resources(ResourceChange::RequiredNodes(text.parse()?)))),
    key(&["ReqSockets"], |text| Ok(Resources(ResourceChange::SocketsPerNode(count(text)?)))),
    key(&["ReqThreads"], |text| Ok(Resources(ResourceChange::ThreadsPerCore(count(text)?)))),
    key(&["Requeue"], |text| Ok(JobChange::Requeue(yes_or_no(text)?))),
    key(&["Switches"], |text| Ok(Resources(ResourceChange::Switches(text.parse()?)))),
    key(&["wait-for-switch"], |text| Ok(Resources(ResourceChange::SwitchWait(number(text)?)))),
    key(&["ReservationName"], |text| Ok(JobChange::Reservation(unless_empty(text)?))).preferred_from(3),
    key(&["ResetAccrueTime"], |_| Ok(JobChange::ResetAccrueTime)),
    key(&["SiteFactor"], |text| Ok(JobChange::SiteFactor(adjustment(text)?))).complains(out_of_range),
    key(&["StartTime", "EligibleTime"], |text| Ok(JobChange::Begin(future_time(text)?))).preferred_from(2).complains(invalid_time),
    key(&["StdErr"], |text| Ok(JobChange::Stderr(text.into()))),
    key(&["StdIn"], |text| Ok(JobChange::Stdin(text.into()))),
    key(&["StdOut"], |text| Ok(JobChange::Stdout(text.into()))),
    key(&["SystemComment"], |text| kept(KeptOption::SystemComment, text)),
    key(&["TasksPerNode"], |text| Ok(Resources(ResourceChange::TasksPerNode(count(text)?)))),
    key(&["ThreadSpec"], |text| specialization(text, Specialization::Threads)),
    key(&["TimeLimit"], time_limit).complains(without_value),
    key(&["TimeMin"], |text| Ok(JobChange::TimeMin(unless_empty(text)?.filter(|min| *min != TimeLimit::Unlimited)))).complains(without_value),
    key(&["TresPerJob"], |text| Ok(Resources(ResourceChange::GresPerJob(GresRequest::parse_list(text)?)))),
    key(&["TresPerSocket"], |text| Ok(Resources(ResourceChange::GresPerSocket(GresRequest::parse_list(text)?)))),
    key(&["TresPerTask"], tres_per_task),
    key(&["WCKey"], |text| kept(KeptOption::Wckey, text)).preferred_from(1),
    key(&["WorkDir"], work_dir),
    refused(&["BurstBuffer"], "Slalom has no burst buffers"),
    refused(&["Clusters", "ClusterFeatures"], "Slalom has no federations"),
    refused(&["DelayBoot", "Reboot"], "Slalom does not reboot nodes for a job"),
    refused(&["TresBind", "TresFreq"], "give it to srun, as --tres-bind or --gpu-freq"),
    refused(&["UserID"], "it picks one user's jobs beside JobName=, and has no meaning beside JobId="),
];

/// Parses one `KEY=VALUE`. A key may be shortened.
pub fn change(assignment: Assignment) -> Result<JobChange, Failure> {
    const SHORTEST_TIME_LIMIT: usize = "TimeL".len();
    let plain_key = assignment.key.trim_end_matches(['+', '-']);
    let sign = &assignment.key[plain_key.len()..];
    // `TimeLimit+=5` is another spelling of `TimeLimit=+5`.
    if !sign.is_empty() && shortens(plain_key, "TimeLimit", SHORTEST_TIME_LIMIT) {
        return change(Assignment {
            key: plain_key,
            value: &format!("{sign}{}", assignment.value),
        });
    }
    if !sign.is_empty() {
        let line = format!("Option {assignment} does not accept [+|-]= syntax");
        return Err(Failure::error(line));
    }
    assignment::apply(KEYS, assignment, |parse| parse(assignment.value))
}

fn invalid_time(assignment: &Assignment, _: &str) -> Failure {
    Failure::bare(invalid_time_line(assignment.value)).then("No changes specified")
}

fn without_value(_: &Assignment, name: &str) -> Failure {
    Failure::error(format_args!("Invalid {name} value"))
}

fn invalid_mail_type(assignment: &Assignment, name: &str) -> Failure {
    Failure::bare(format_args!("Invalid {name}: {}", assignment.value))
}

fn out_of_range(_: &Assignment, name: &str) -> Failure {
    let most = JobOptions::MAX_ADJUSTMENT;
    Failure::error(format_args!(
        "{name} value out of range (+/- {most}). Value ignored"
    ))
}

/// A nice value or a site factor.
fn adjustment(text: &str) -> Result<i32, SyntaxError> {
    let range = -JobOptions::MAX_ADJUSTMENT..=JobOptions::MAX_ADJUSTMENT;
    match text.parse() {
        Ok(amount) if range.contains(&amount) => Ok(amount),
        _ => Err(SyntaxError::not(text, "a whole number in that range")),
    }
}

/// The amount in `gres/gpu:AMOUNT`. An empty text gives `None`.
fn per_gpu(text: &str) -> Result<Option<&str>, SyntaxError> {
    if text.is_empty() {
        return Ok(None);
    }
    match text.split_once([':', '=']) {
        Some(("gres/gpu" | "gpu", amount)) => Ok(Some(amount)),
        _ => Err(SyntaxError::not(
            text,
            "an amount for each GPU, such as gres/gpu:2",
        )),
    }
}

/// `cpu=2,gres/gpu:1`.
fn tres_per_task(text: &str) -> Result<JobChange, SyntaxError> {
    let mut cpus = None;
    let mut gres = Vec::new();
    for item in list(text) {
        match item.split_once([':', '=']) {
            Some(("cpu", amount)) => cpus = Some(count(amount)?),
            _ => gres.push(item.parse()?),
        }
    }
    Ok(Resources(ResourceChange::PerTask { cpus, gres }))
}

/// Parses the text. An empty one gives `None`, which clears the field.
fn unless_empty<T: FromStr<Err: ToString>>(text: &str) -> Result<Option<T>, SyntaxError> {
    if text.is_empty() {
        return Ok(None);
    }
    match text.parse::<T>() {
        Ok(value) => Ok(Some(value)),
        Err(cause) => Err(SyntaxError::new(cause.to_string())),
    }
}

fn kept(option: KeptOption, text: &str) -> Result<JobChange, SyntaxError> {
    Ok(JobChange::Kept(
        option.name().to_owned(),
        unless_empty(text)?,
    ))
}

fn count(text: &str) -> Result<u32, SyntaxError> {
    match text.parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err(SyntaxError::not(text, "a count of 1 or more")),
    }
}

fn yes_or_no(text: &str) -> Result<bool, SyntaxError> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "y" | "1" => Ok(true),
        "no" | "n" | "0" => Ok(false),
        _ => Err(SyntaxError::not(text, "yes, no, 1 or 0")),
    }
}

/// `exclusive` is for slurmrestd, whose `shared` field has that third value.
fn sharing(text: &str) -> Result<JobChange, SyntaxError> {
    if text.eq_ignore_ascii_case("exclusive") {
        return Ok(Resources(ResourceChange::Sharing(Sharing::Exclusive)));
    }
    Ok(Resources(ResourceChange::Oversubscribe(yes_or_no(text)?)))
}

fn licenses(text: &str) -> Result<JobChange, SyntaxError> {
    Ok(Resources(if text.contains('|') {
        ResourceChange::LicenseChoices(LicenseCount::parse_choices(text)?)
    } else {
        ResourceChange::Licenses(LicenseCount::parse_list(text)?)
    }))
}

/// `*` and `-1` go back to what slurm.conf sets aside.
fn specialization(text: &str, unit: fn(u32) -> Specialization) -> Result<JobChange, SyntaxError> {
    let wanted = match text {
        "*" | "-1" => None,
        _ => Some(unit(number(text)?)),
    };
    Ok(Resources(ResourceChange::Specialization(wanted)))
}

fn deadline(text: &str) -> Result<JobChange, SyntaxError> {
    if text.is_empty() {
        return Ok(JobChange::Deadline(None));
    }
    Ok(JobChange::Deadline(Some(future_time(text)?)))
}

fn future_time(text: &str) -> Result<Timestamp, SyntaxError> {
    Timestamp::parse(
        text,
        clock::now(),
        &slalom_model::local_zone(),
        TimeDirection::Future,
    )
}

fn work_dir(text: &str) -> Result<JobChange, SyntaxError> {
    let path = std::path::absolute(text).map_err(|_| SyntaxError::not(text, "a folder"))?;
    Ok(JobChange::WorkDir(path.into()))
}

/// A limit, or with a sign a length to add or take, which is rounded up to minutes.
fn time_limit(text: &str) -> Result<JobChange, SyntaxError> {
    let (sign, length) = match text.split_at_checked(1) {
        Some(("+", length)) => (1, length),
        Some(("-", length)) => (-1, length),
        _ => return Ok(JobChange::TimeLimit(text.parse()?)),
    };
    let seconds = duration::parse_seconds(length)?
        .ok_or_else(|| SyntaxError::not(length, "a length to add or take"))?;
    Ok(JobChange::TimeLimitBy(sign * ((seconds + 59) / 60)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(word: &str) -> Result<JobChange, String> {
        change(Assignment::of(word)).map_err(|failure| failure.lines[0].clone())
    }

    #[test]
    fn a_time_limit_is_set_or_moved() {
        assert_eq!(
            read("timelimit=2:00:00"),
            Ok(JobChange::TimeLimit(TimeLimit::Minutes(120)))
        );
        assert_eq!(read("TimeLimit=+15"), Ok(JobChange::TimeLimitBy(15)));
        assert_eq!(read("TimeLimit=-1"), Ok(JobChange::TimeLimitBy(-1)));
        assert_eq!(read("TimeL-=1:00:00"), Ok(JobChange::TimeLimitBy(-60)));
        assert!(read("TimeLimit=+UNLIMITED").is_err() && read("TimeLimit=é").is_err());
    }

    #[test]
    fn an_empty_value_clears() {
        assert_eq!(
            read("Dependency="),
            Ok(JobChange::Dependency(Default::default()))
        );
        assert_eq!(
            read("Feature="),
            Ok(Resources(ResourceChange::Constraint(None)))
        );
        assert_eq!(
            read("ExcNodeList="),
            Ok(Resources(ResourceChange::ExcludedNodes(Default::default())))
        );
        assert_eq!(
            read("Gres="),
            Ok(Resources(ResourceChange::GresPerNode(Vec::new())))
        );
        assert_eq!(
            read("ArrayTaskThrottle=0"),
            Ok(JobChange::ArrayThrottle(None))
        );
    }

    #[test]
    fn a_key_that_is_unknown_ambiguous_or_refused_is_named() {
        for word in ["Colour=red", "time=5", "BurstBuffer=x", "=1"] {
            assert_eq!(
                read(word),
                Err(format!("Update of this parameter is not supported: {word}"))
            );
        }
    }
}
