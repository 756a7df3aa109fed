//! sacct's fields, one row each. Those that show usage are in [`super::usage`].

use slalom_model::paths::{self, Stream};
use slalom_model::{Job, Sharing, Step, TimeLimit, duration};
use slalom_render::names;
use slalom_render::step::distribution_name;

use super::columns::{Field, date, text, whole};
use super::record::Record;
use super::usage;

pub const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF: &str = "JobID,State,ExitCode";
pub const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,\
    MaxRSSNode,MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,\
    NTasks,AllocCPUS,Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,\
    ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,\
    MaxDiskWriteTask,AveDiskWrite,ReqTRES,AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,\
    TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,\
    TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,TRESUsageOutTot";

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    text("Account", 10, |record| record.job.admitted.account.clone().unwrap_or_default()),
    text("AdminComment", 15, |record| record.note("admin-comment")),
    whole("AllocCPUS", 10, |record| record.allocated_or_requested().cpus.to_string()),
    text("AllocNodes", 10, |record| record.allocated().unwrap_or_default().nodes.to_string()),
    text("AllocTRES", 10, |record| record.allocated_tres().by_name(record.view.sizes)),
    whole("AssocID", 7, |record| record.job.standing.association.to_string()),
    text("Cluster", 10, |record| record.view.about.cluster_name.clone()),
    text("Comment", 14, |record| record.job_only(|job| job.spec.comment.as_deref().unwrap_or_default())),
    text("Constraints", 19, |record| record.job_only(|_| record.as_queued().features().unwrap_or_default())),
    text("Container", 19, |record| record.note("container")),
    whole("CPUTime", 10, |record| duration::long(cpu_seconds(record))),
    whole("CPUTimeRAW", 10, |record| cpu_seconds(record).to_string()),
    whole("DBIndex", -10, |record| serial_number(record.job).to_string()),
    text("DerivedExitCode", 15, |record| record.job_only(|_| record.as_queued().derived_exit())),
    whole("Elapsed", 10, |record| duration::long(record.elapsed_seconds())),
    whole("ElapsedRaw", 10, |record| record.elapsed_seconds().to_string()),
    date("Eligible", |record| record.view.clock.show_or(record.eligible_at(), "Unknown")),
    date("End", |record| record.view.clock.show_or(record.ended_at(), "Unknown")),
    text("Exclusive", 10, |record| record.job_only(|_| record.as_queued().exclusive())),
    text("ExitCode", 8, |record| record.exit().to_string()),
    text("Extra", 20, |record| record.note("extra")),
    text("FailedNode", 10, |record| record.job_only(|_| record.as_queued().failed_node().map_or("", String::as_str))),
    text("Flags", 19, |record| record.job_only(|job| job.run().map_or("", |_| "StartReceived"))),
    whole("GID", 6, |record| record.job_only(|job| job.owner.gid)),
    text("Group", 9, |record| record.job_only(|job| &job.owner.group)),
    text("JobID", -12, |record| record.with_step_id(record.as_queued().label())),
    text("JobIDRaw", -12, |record| record.with_step_id(record.job.id)),
    text("JobName", 10, |record| record.step.map_or(&*record.job.spec.name, Step::name).to_owned()),
    text("Layout", 9, |record| record.step_only(layout)),
    text("Licenses", 10, |record| record.job_only(|_| record.as_queued().licenses().unwrap_or_default())),
    text("McsLabel", 12, |record| record.note("mcs-label")),
    whole("NCPUS", 10, |record| record.allocated_or_requested().cpus.to_string()),
    text("NNodes", 8, |record| record.allocated_or_requested().nodes.to_string()),
    text("NodeList", 15, |record| record.node_list()),
    whole("NTasks", 8, |record| record.step_only(tasks)),
    text("OriginalSLUID", 14, |record| record.job_only(|job| sluid(job.id.0.into()))),
    text("OverSubscribe", 13, |record| record.job_only(oversubscribe)),
    text("Partition", 10, |record| record.job_only(|job| job.partitions().join(","))),
    whole("Planned", 10, |record| record.job_only(|_| duration::long(record.planned_seconds()))),
    whole("PlannedCPU", 10, |record| record.job_only(|_| duration::long(planned_cpu_seconds(record)))),
    whole("PlannedCPURAW", 13, |record| record.job_only(|_| planned_cpu_seconds(record))),
    whole("Priority", 10, |record| record.job_only(Job::priority)),
    text("QOS", 10, |record| record.job_only(qos)),
    whole("QOSRAW", 6, |record| record.job_only(|job| job.standing.qos)),
    text("QOSREQ", 10, |record| record.job_only(qos)),
    text("Reason", 22, |record| record.job_only(|_| record.reason())),
    whole("ReqCPUS", 8, |record| record.requested().cpus.to_string()),
    text("ReqMem", 10, |record| record.job_only(|job| job.requested.memory.show(record.view.sizes))),
    text("ReqNodes", 8, |record| record.requested().nodes.to_string()),
    text("ReqReservation", 20, |record| record.job_only(reservation)),
    text("ReqTRES", 10, |record| record.job_only(|_| record.requested_tres().by_name(record.view.sizes))),
    text("Reservation", 20, |record| record.job_only(reservation)),
    whole("Restarts", 8, |record| record.job_only(|job| job.attempt)),
    whole("SegmentSize", 11, |record| record.note("segment")),
    text("SLUID", 14, |record| record.with_step_id(sluid(serial_number(record.job)))),
    date("Start", start),
    text("State", 10, |record| record.state()),
    text("StdErr", 20, |record| stream(record, Stream::Error)),
    text("StdIn", 20, |record| stream(record, Stream::Input)),
    text("StdOut", 20, |record| stream(record, Stream::Output)),
    date("Submit", |record| record.view.clock.show(record.submitted_at())),
    text("SubmitLine", 20, submit_line),
    whole("Suspended", 10, |record| duration::long(record.suspended_seconds())),
    text("SystemComment", 15, |record| record.job_only(|_| record.as_queued().system_comment().unwrap_or_default())),
    text("Timelimit", 10, |record| time_limit(record, |minutes| TimeLimit::Minutes(minutes).to_string())),
    text("TimelimitRaw", 10, |record| time_limit(record, |minutes| minutes.to_string())),
    whole("UID", 6, uid),
    text("User", 9, |record| record.job_only(|job| &job.owner.user)),
    text("WCKey", 10, |record| record.note("wckey")),
    text("WorkDir", 20, |record| record.job_only(|job| &job.spec.work_dir)),
];

/// What Slalom does not measure or number, with the values that Slurm gives when it does not either.
const UNRECORDED: &[Field] = &[
    text("AveCPUFreq", 10, |record| record.step_only(|_| 0)),
    text("BlockID", 16, |_| String::new()),
    text("ConsumedEnergy", 14, |_| "0".into()),
    whole("ConsumedEnergyRaw", 17, |_| "0".into()),
    text("ReqCPUFreq", 10, |_| "Unknown".into()),
    text("ReqCPUFreqGov", 13, |_| "Unknown".into()),
    text("ReqCPUFreqMax", 13, |_| "Unknown".into()),
    text("ReqCPUFreqMin", 13, |_| "Unknown".into()),
    whole("ReservationId", 8, |_| String::new()),
    whole("WCKeyID", 10, |record| record.job_only(|_| 0)),
];

/// In alphabetical order, which decides what a shortened name means.
pub fn all() -> Vec<Field> {
    let mut fields = [FIELDS, usage::FIELDS, UNRECORDED].concat();
    fields.sort_by_cached_key(|field| field.name.to_ascii_lowercase());
    fields
}

/// Different for each attempt of each job.
pub fn serial_number(job: &Job) -> u64 {
    u64::from(job.attempt) << 32 | u64::from(job.id.0)
}

/// A number as Slurm spells its unique ids: `s` and 13 digits of Crockford's base 32.
pub fn sluid(number: u64) -> String {
    let digit = |place: u32| {
        char::from(b"0123456789ABCDEFGHJKMNPQRSTVWXYZ"[(number >> (5 * place)) as usize % 32])
    };
    std::iter::once('s')
        .chain((0..13).rev().map(digit))
        .collect()
}

fn cpu_seconds(record: &Record) -> i64 {
    record
        .elapsed_seconds()
        .saturating_mul(record.allocated_or_requested().cpus.into())
}

fn planned_cpu_seconds(record: &Record) -> i64 {
    record
        .planned_seconds()
        .saturating_mul(record.job.requested.cpus.into())
}

pub fn qos(job: &Job) -> &str {
    job.admitted.qos.as_deref().unwrap_or_default()
}

pub fn reservation(job: &Job) -> &str {
    job.admitted.reservation.as_deref().unwrap_or_default()
}

pub fn oversubscribe(job: &Job) -> &'static str {
    if job.admitted.resources.sharing == Sharing::Oversubscribe {
        "YES"
    } else {
        "NO"
    }
}

/// A batch script is one task, however many its job has.
pub fn tasks(step: &Step) -> u32 {
    if step.spec.is_some() {
        step.totals().tasks
    } else {
        1
    }
}

pub fn layout(step: &Step) -> &'static str {
    if step.spec.is_some() {
        distribution_name(step)
    } else {
        "Unknown"
    }
}

pub fn submit_line(record: &Record) -> String {
    match record.step {
        Some(step) => step
            .spec
            .as_ref()
            .map(|spec| spec.submit_line.to_string())
            .unwrap_or_default(),
        None => record.job.spec.submit_line.to_string(),
    }
}

fn start(record: &Record) -> String {
    record.view.clock.show_or(
        record.started_at(),
        if record.job.is_ended() {
            "None"
        } else {
            "Unknown"
        },
    )
}

fn stream(record: &Record, stream: Stream) -> String {
    record.job_only(|job| {
        let expanded = || paths::expanded(job, stream).filter(|_| record.view.expand_patterns);
        paths::pattern(job, stream)
            .map(|pattern| expanded().unwrap_or(pattern))
            .unwrap_or_default()
    })
}

fn time_limit(record: &Record, show: fn(u32) -> String) -> String {
    if let Some(step) = record.step {
        let own = step.spec.as_ref().and_then(|spec| spec.time_limit);
        return if let Some(TimeLimit::Minutes(minutes)) = own {
            show(minutes)
        } else {
            String::new()
        };
    }
    match record.job.time_limit {
        _ if record.job.spec.time_limit.is_none() && record.job.run().is_none() => {
            "Partition_Limit".into()
        }
        limit => limit.minutes().map_or_else(|| "UNLIMITED".into(), show),
    }
}

fn uid(record: &Record) -> String {
    let local = |job: &Job| {
        record
            .view
            .look_up_uids
            .then(|| names::user_id(&job.owner.user))
            .flatten()
    };
    record.job_only(|job| local(job).unwrap_or(job.owner.uid))
}
