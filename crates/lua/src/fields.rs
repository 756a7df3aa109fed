//! The fields of `job_desc`, one to a row.

use std::convert::Infallible;

use slalom_model::{
    Batch, GresRequest, JobKind, JobSpec, LicenseCount, MailEvents, Megabytes, MemoryRequest,
    NodeRange, Resources, Sharing, hostlist,
};

use crate::Description;
use crate::codes::*;
use crate::datum::Datum::{self, Nil, Whole};

type Written = Result<(), String>;

pub(crate) struct Field {
    pub name: &'static str,
    pub read: fn(&Description) -> Datum,
    pub write: fn(&mut Description, Datum) -> Written,
}

const fn field(
    name: &'static str,
    read: fn(&Description) -> Datum,
    write: fn(&mut Description, Datum) -> Written,
) -> Field {
    Field { name, read, write }
}

const fn fixed(name: &'static str, read: fn(&Description) -> Datum) -> Field {
    field(name, read, |_, _| Err("it cannot be changed".into()))
}

/// A row for one place in the description: `$own` is what is there, and `$value` what the script assigns.
macro_rules! place {
    ($name:literal, $part:ident . $field:ident, |$own:ident| $read:expr, |$value:ident| $write:expr) => {
        field(
            $name,
            |job| {
                let $own = &job.$part().$field;
                $read
            },
            |job, $value| {
                $part(job).$field = $write;
                Ok(())
            },
        )
    };
}

macro_rules! text {
    ($name:literal, $part:ident . $field:ident) => {
        place!(
            $name,
            $part.$field,
            |own| Datum::of_text(own.as_ref()),
            |value| value.parsed()?
        )
    };
}

macro_rules! count {
    ($name:literal, $field:ident, $unset:expr) => {
        place!(
            $name,
            resources.$field,
            |own| Datum::of_count(*own, $unset),
            |value| value.count($unset)?
        )
    };
}

macro_rules! switch {
    ($name:literal, $field:ident) => {
        place!(
            $name,
            resources.$field,
            |own| Whole((*own).into()),
            |value| value.switch()?.unwrap_or(false)
        )
    };
}

macro_rules! nodes {
    ($name:literal, $field:ident) => {
        place!(
            $name,
            resources.$field,
            |own| Datum::of_text(Some(hostlist::fold(own))),
            |value| { value.list(hostlist::expand)? }
        )
    };
}

/// `$option` is the note that would pass the old request on to srun.
macro_rules! gres {
    ($name:literal, $field:ident, $option:literal) => {
        field(
            $name,
            |job| {
                Datum::of_list(
                    job.resources()
                        .$field
                        .iter()
                        .map(|gres| format!("gres/{gres}")),
                )
            },
            |job, value| {
                resources(job).$field = value.list(GresRequest::parse_list)?;
                note(job, $option, Nil)
            },
        )
    };
}

macro_rules! note {
    ($name:literal, $option:literal) => {
        field(
            $name,
            |job| Datum::of_text(job.spec().note($option)),
            |job, value| note(job, $option, value),
        )
    };
}

macro_rules! file {
    ($name:literal, $field:ident) => {
        field(
            $name,
            |job| Datum::of_text(job.spec().batch().and_then(|batch| batch.$field.as_ref())),
            |job, value| {
                batch(job)?.$field = value.text()?.map(Into::into);
                Ok(())
            },
        )
    };
}

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    text!("account", spec.account),
    text!("qos", spec.qos),
    text!("reservation", spec.reservation),
    text!("comment", spec.comment),
    text!("mail_user", spec.mail_user),
    text!("features", resources.constraint),
    text!("prefer", resources.prefer),
    text!("array_inx", submission.array),
    note!("admin_comment", "admin-comment"),
    note!("extra", "extra"),
    note!("wckey", "wckey"),
    file!("std_in", stdin),
    file!("std_out", stdout),
    file!("std_err", stderr),
    nodes!("req_nodes", required_nodes),
    nodes!("exc_nodes", excluded_nodes),
    gres!("gres", gres_per_node, "gpus-per-node"),
    gres!("tres_per_node", gres_per_node, "gpus-per-node"),
    gres!("tres_per_job", gres_per_job, "gpus"),
    gres!("tres_per_task", gres_per_task, "gpus-per-task"),
    gres!("tres_per_socket", gres_per_socket, "gpus-per-socket"),
    count!("num_tasks", tasks, NO_VAL),
    count!("cpus_per_task", cpus_per_task, NO_VAL16),
    count!("ntasks_per_node", tasks_per_node, NO_VAL16),
    count!("ntasks_per_socket", tasks_per_socket, NO_VAL16),
    count!("ntasks_per_core", tasks_per_core, NO_VAL16),
    count!("ntasks_per_tres", tasks_per_gpu, NO_VAL16),
    count!("ntasks_per_gpu", tasks_per_gpu, NO_VAL16),
    count!("pn_min_cpus", min_cpus_per_node, NO_VAL16),
    count!("sockets_per_node", sockets_per_node, NO_VAL16),
    count!("cores_per_socket", cores_per_socket, NO_VAL16),
    count!("threads_per_core", threads_per_core, NO_VAL16),
    switch!("contiguous", contiguous),
    switch!("overcommit", overcommit),
    place!("name", spec.name, |own| Datum::of_text(Some(own)), |value| value.text()?.unwrap_or_default()),
    place!("partition", spec.partitions, |own| Datum::of_list(own), |value| value.list(names)?),
    place!("licenses", resources.licenses, |own| Datum::of_list(own), |value| value.list(LicenseCount::parse_list)?),
    place!("dependency", submission.dependency, |own| Datum::of_text(Some(own).filter(|own| !own.is_empty())),
        |value| value.parsed()?.unwrap_or_default()),
    place!("work_dir", spec.work_dir, |own| Datum::of_text(Some(own)),
        |value| value.text()?.filter(|path| path.starts_with('/')).ok_or("it takes a full path")?.into()),
    place!("time_limit", spec.time_limit, |own| Datum::of_limit(*own), |value| value.limit()?),
    place!("time_min", spec.time_min, |own| Datum::of_limit(*own), |value| value.limit()?),
    place!("begin_time", spec.begin, |own| Datum::of_time(*own), |value| value.time()?),
    place!("deadline", spec.deadline, |own| Datum::of_time(*own), |value| value.time()?),
    place!("requeue", spec.requeue, |own| Whole(own.map_or(NO_VAL16, i64::from)), |value| value.switch()?),
    place!("nice", spec.nice, |own| Whole(if *own == 0 { NO_VAL } else { NICE_OFFSET + i64::from(*own) }),
        |value| value.number(NO_VAL)?.map_or(0, |nice| (i64::from(nice) - NICE_OFFSET) as i32)),
    place!("shared", resources.sharing, |own| sharing_code(*own), |value| sharing(value)?),
    place!("oversubscribe", resources.sharing, |own| sharing_code(*own), |value| sharing(value)?),
    place!("mail_type", spec.mail_events, |own| mail_bits(*own), |value| mail_events(value.whole()?.unwrap_or(0))),
    place!("pn_min_tmp_disk", resources.tmp_disk, |own| own.map_or(Whole(NO_VAL), megabytes), |value| size(value)?),
    place!("cpus_per_tres", resources.cpus_per_gpu, |own| per_gpu(own.map(u64::from)),
        |value| Datum::of_text(gpu_count(value)?).count(NO_VAL)?),
    field("priority", |job| Datum::of_count(job.submission.hold.then_some(0).or(job.spec().priority), NO_VAL), priority),
    field("min_nodes", |job| Datum::of_count(job.resources().nodes.map(|range| range.min), NO_VAL), min_nodes),
    field("max_nodes", |job| Datum::of_count(job.resources().nodes.map(|range| range.max), NO_VAL), max_nodes),
    field("min_cpus", least_cpus, min_cpus),
    field("bitflags", flag_bits, flags),
    field("script", |job| Datum::of_text(Some(&job.script)), script),
    field("pn_min_memory", packed_memory, pn_min_memory),
    field("min_mem_per_node",
        |job| if let Some(MemoryRequest::PerNode(own)) = job.resources().memory { megabytes(own) } else { Nil },
        |job, value| memory(job, MemoryRequest::PerNode, size(value)?)),
    field("min_mem_per_cpu",
        |job| if let Some(MemoryRequest::PerCpu(own)) = job.resources().memory { megabytes(own) } else { Nil },
        |job, value| memory(job, MemoryRequest::PerCpu, size(value)?)),
    field("mem_per_tres",
        |job| if let Some(MemoryRequest::PerGpu(own)) = job.resources().memory { per_gpu(Some(own.0)) } else { Nil },
        |job, value| memory(job, MemoryRequest::PerGpu, size(Datum::of_text(gpu_count(value)?))?)),
    fixed("user_id", |job| Whole(job.owner.uid.into())),
    fixed("group_id", |job| Whole(job.owner.gid.into())),
    fixed("user_name", |job| Datum::of_text(Some(&job.owner.user))),
    fixed("alloc_node", |job| Datum::of_text(Some(&job.spec().submit_host))),
    fixed("submit_line", |job| Datum::of_text(Some(&job.spec().submit_line))),
    fixed("job_id", |job| job.job.as_ref().map_or(Nil, |job| Whole(job.id.0.into()))),
    fixed("het_job_offset", |job| Datum::of_count(job.component, NO_VAL)),
    fixed("cron_job", |job| Datum::Flag(job.spec().cron.is_some())),
    // No job here can ask for these.
    fixed("max_cpus", |_| Whole(NO_VAL)),
    fixed("core_spec", |_| Whole(NO_VAL16)),
    fixed("reboot", |_| Whole(NO_VAL16)),
    fixed("burst_buffer", |_| Nil),
    fixed("batch_features", |_| Nil),
    fixed("container", |_| Nil),
    fixed("network", |_| Nil),
];

pub(crate) fn find(name: &str) -> Option<&'static Field> {
    FIELDS.iter().find(|field| field.name == name)
}

impl Description {
    fn submission(&self) -> &slalom_model::Submission {
        &self.submission
    }

    fn spec(&self) -> &JobSpec {
        &self.submission.spec
    }

    fn resources(&self) -> &Resources {
        &self.submission.spec.resources
    }
}

fn submission(job: &mut Description) -> &mut slalom_model::Submission {
    &mut job.submission
}

fn spec(job: &mut Description) -> &mut JobSpec {
    &mut job.submission.spec
}

fn resources(job: &mut Description) -> &mut Resources {
    job.submission.spec.resources.edit()
}

fn batch(job: &mut Description) -> Result<&mut Batch, String> {
    match &mut spec(job).kind {
        JobKind::Batch(batch) => Ok(batch),
        JobKind::Attended | JobKind::Detached => Err("only a batch job has it".into()),
    }
}

fn names(list: &str) -> Result<Vec<String>, Infallible> {
    Ok(list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect())
}

fn note(job: &mut Description, option: &str, value: Datum) -> Written {
    match value.text()? {
        Some(text) => spec(job).notes.insert(option.to_owned(), text),
        None => spec(job).notes.remove(option),
    };
    Ok(())
}

fn script(job: &mut Description, value: Datum) -> Written {
    batch(job)?;
    job.script = value
        .text()?
        .filter(|text| text.starts_with("#!"))
        .ok_or("a script starts with #!")?
        .into();
    Ok(())
}

fn priority(job: &mut Description, value: Datum) -> Written {
    let priority = value.number(NO_VAL)?;
    (job.submission.hold, spec(job).priority) = (
        priority == Some(0),
        priority.filter(|priority| *priority > 0),
    );
    Ok(())
}

fn min_nodes(job: &mut Description, value: Datum) -> Written {
    let (min, nodes) = (value.count(NO_VAL)?, &mut resources(job).nodes);
    *nodes = min.map(|min| NodeRange {
        min,
        max: nodes.map_or(min, |old| old.max.max(min)),
    });
    Ok(())
}

fn max_nodes(job: &mut Description, value: Datum) -> Written {
    let nodes = &mut resources(job).nodes;
    *nodes = match value.count(NO_VAL)? {
        Some(max) => Some(NodeRange {
            min: nodes.map_or(1, |old| old.min.min(max)),
            max,
        }),
        None => nodes.map(|old| NodeRange {
            max: old.min,
            ..old
        }),
    };
    Ok(())
}

fn least_cpus(job: &Description) -> Datum {
    let Resources {
        tasks,
        nodes,
        tasks_per_node,
        cpus_per_task,
        ..
    } = *job.resources();
    let by_nodes = nodes
        .map_or(1, |range| range.min)
        .saturating_mul(tasks_per_node.unwrap_or(1));
    let is_said = job.job.is_none() || tasks.is_some();
    Datum::of_count(
        is_said.then(|| {
            tasks
                .unwrap_or(by_nodes)
                .saturating_mul(cpus_per_task.unwrap_or(1))
        }),
        NO_VAL,
    )
}

/// CPUs are given to tasks, so it is their number that changes, or their size if there is one.
fn min_cpus(job: &mut Description, value: Datum) -> Written {
    let own = resources(job);
    match (value.count(NO_VAL)?, own.tasks) {
        (None, _) => {}
        (Some(cpus), Some(tasks)) => own.cpus_per_task = Some(cpus.div_ceil(tasks.max(1))),
        (Some(cpus), None) => {
            own.tasks = Some(cpus.div_ceil(own.cpus_per_task.unwrap_or(1).max(1)))
        }
    }
    Ok(())
}

pub(crate) fn megabytes(size: Megabytes) -> Datum {
    Whole(size.0.cast_signed())
}

fn size(value: Datum) -> Result<Option<Megabytes>, String> {
    match value
        .whole()?
        .filter(|size| ![NO_VAL, i64::MAX].contains(size))
        .map(i64::unsigned_abs)
    {
        Some(size) if size > Megabytes::MAX.0 => Err(format!("{size} MB is too large")),
        size => Ok(size.map(Megabytes)),
    }
}

/// Unsetting one kind of request leaves another kind alone.
fn memory(
    job: &mut Description,
    kind: fn(Megabytes) -> MemoryRequest,
    size: Option<Megabytes>,
) -> Written {
    let is_other = |old: &MemoryRequest| {
        std::mem::discriminant(old) != std::mem::discriminant(&kind(Megabytes(0)))
    };
    resources(job).memory = size.map(kind).or(job.resources().memory.filter(is_other));
    Ok(())
}

fn packed_memory(job: &Description) -> Datum {
    match job.resources().memory {
        Some(MemoryRequest::PerNode(own)) => megabytes(own),
        Some(MemoryRequest::PerCpu(own)) => Datum::Real(MEM_PER_CPU + own.0 as f64),
        Some(MemoryRequest::PerGpu(_)) | None => Datum::Real(NO_VAL64),
    }
}

fn pn_min_memory(job: &mut Description, value: Datum) -> Written {
    if matches!(value, Datum::Real(packed) if (MEM_PER_CPU..NO_VAL64).contains(&packed)) {
        return Err(
            "a sum with slurm.MEM_PER_CPU loses its last digits; set min_mem_per_cpu".into(),
        );
    }
    resources(job).memory = size(value)?.map(MemoryRequest::PerNode);
    Ok(())
}

fn per_gpu(count: Option<u64>) -> Datum {
    Datum::of_text(count.map(|count| format!("gres/gpu:{count}")))
}

fn gpu_count(value: Datum) -> Result<Option<u64>, String> {
    match value.parsed::<GresRequest>()? {
        Some(gres) if gres.name != slalom_model::GPU => Err("it takes gres/gpu:NUMBER".into()),
        gres => Ok(gres.map(|gres| gres.count)),
    }
}

const SHARING: [Sharing; 3] = [
    Sharing::Exclusive,
    Sharing::Oversubscribe,
    Sharing::ExclusiveUser,
];

fn sharing_code(sharing: Sharing) -> Datum {
    Whole(
        (0..)
            .zip(SHARING)
            .find(|(_, known)| *known == sharing)
            .map_or(NO_VAL16, |(code, _)| code),
    )
}

fn sharing(value: Datum) -> Result<Sharing, String> {
    let known = |code: u32| {
        SHARING
            .get(code as usize)
            .copied()
            .ok_or_else(|| "it takes 0, 1, 2 or NO_VAL16".into())
    };
    value
        .number(NO_VAL16)?
        .map_or(Ok(Sharing::Unspecified), known)
}

fn mail_bits(events: MailEvents) -> Datum {
    Whole(
        MAIL.iter()
            .filter(|(.., event)| events.contains(*event))
            .map(|(_, bit, _)| bit)
            .sum(),
    )
}

fn mail_events(bits: i64) -> MailEvents {
    MAIL.iter()
        .filter(|(_, bit, _)| bits & bit != 0)
        .fold(MailEvents::NONE, |all, (.., event)| all.union(*event))
}

fn flag_bits(job: &Description) -> Datum {
    let either =
        |choice: Option<bool>, yes, no| choice.map_or(0, |choice| if choice { yes } else { no });
    let own = job.resources();
    Whole(
        either(
            job.spec().kill_on_invalid_dependency,
            KILL_INV_DEP,
            NO_KILL_INV_DEP,
        ) | either(own.cpus_near_gpus, GRES_ENFORCE_BIND, GRES_DISABLE_BIND)
            | either(Some(own.spread), SPREAD_JOB, 0)
            | either(Some(own.fewest_nodes), USE_MIN_NODES, 0),
    )
}

fn flags(job: &mut Description, value: Datum) -> Written {
    let bits = value.whole()?.unwrap_or(0);
    let either = |yes: i64, no: i64| (bits & (yes | no) != 0).then_some(bits & yes != 0);
    spec(job).kill_on_invalid_dependency = either(KILL_INV_DEP, NO_KILL_INV_DEP);
    let own = resources(job);
    own.cpus_near_gpus = either(GRES_ENFORCE_BIND, GRES_DISABLE_BIND);
    (own.spread, own.fewest_nodes) = (bits & SPREAD_JOB != 0, bits & USE_MIN_NODES != 0);
    if flag_bits(job) == Whole(bits) {
        Ok(())
    } else {
        Err(format!("{bits:#x} has flags that are not supported"))
    }
}
