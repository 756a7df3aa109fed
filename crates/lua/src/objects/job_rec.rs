//! `job_rec`: a job that exists, as `slurm_job_modify` and `slurm.jobs` show it.
//!
//! It has the fields of [`FIELDS`], and all those of `job_desc`.

use std::rc::Rc;

use mlua::{IntoLua, Lua, MetaMethod, UserData, UserDataMethods, Value};
use slalom_model::accounting::{Amounts, BUILT_IN_RESOURCES};
use slalom_model::{
    ExitStatus, Job, JobState, KeptOption, Phase, Shared, Submission, Totals, hostlist,
};

use super::job_desc::argv;
use crate::constants::{JOB_COMPLETING, JOB_CONFIGURING, NICE_OFFSET, NO_VAL, NO_VAL16};
use crate::interpreter::{error_at_caller, unknown_field};
use crate::value::FieldValue::{self, Integer, Nil};
use crate::{CallContext, Cluster, JobDescription, fields};

/// Slurm's id for the first resource of AccountingStorageTRES.
const FIRST_CONFIGURED_RESOURCE: u32 = 1001;

type Reader = fn(&Job, &dyn Cluster) -> FieldValue;

#[rustfmt::skip]
const FIELDS: &[(&str, Reader)] = &[
    ("job_id", |job, _| Integer(job.id.0.into())),
    ("job_state", |job, _| Integer(state_code(job))),
    ("partition", |job, _| FieldValue::from_list(job.partitions())),
    ("resv_name", |job, _| FieldValue::from_optional_text(job.admitted.reservation.as_ref())),
    ("priority", |job, _| Integer(job.priority().into())),
    ("direct_set_prio", |job, _| Integer((job.hold.is_some() || job.request.priority.is_some()).into())),
    ("nice", |job, _| Integer(NICE_OFFSET + i64::from(job.request.nice))),
    ("site_factor", |job, _| Integer(job.request.site_factor.into())),
    ("restart_cnt", |job, _| Integer(job.restart_count().into())),
    ("system_comment", |job, _| FieldValue::from_optional_text(job.request.kept(KeptOption::SystemComment))),
    ("script", |job, cluster| FieldValue::from_optional_text(cluster.script_of(job))),

    ("time_limit", |job, _| FieldValue::from_time_limit(Some(job.time_limit))),
    ("submit_time", |job, _| FieldValue::from_time(Some(job.submitted_at))),
    ("start_time", |job, _| FieldValue::from_time(job.run().map(|run| run.started_at))),
    ("end_time", |job, _| end_time(job)),
    ("exit_code", |job, _| wait_status(job.outcome().map(|outcome| outcome.exit))),
    ("derived_ec", |job, _| wait_status(job.run().map(|run| run.derived_exit))),

    ("nodes", |job, _| node_list(job)),
    ("batch_host", |job, _| first_node(job)),
    ("min_nodes", |job, _| Integer(job.admitted.totals.nodes.into())),
    ("min_cpus", |job, _| Integer(job.admitted.totals.cpus.into())),
    ("pn_min_cpus", |job, _| cpus_per_node(job)),
    ("total_nodes", |job, _| FieldValue::from_count(allocated(job).map(|totals| totals.nodes), 0)),
    ("total_cpus", |job, _| FieldValue::from_count(allocated(job).map(|totals| totals.cpus), 0)),
    ("tres_req_str", |job, cluster| by_id(job, Some(&job.admitted.totals), cluster)),
    ("tres_alloc_str", |job, cluster| by_id(job, allocated(job).as_ref(), cluster)),
    ("tres_fmt_req_str", |job, cluster| by_name(job, Some(&job.admitted.totals), cluster)),
    ("tres_fmt_alloc_str", |job, cluster| by_name(job, allocated(job).as_ref(), cluster)),
    ("gres_req", |job, cluster| by_name(job, Some(&job.admitted.totals), cluster)),

    ("array_job_id", |job, _| FieldValue::from_count(job.array.as_ref().map(|array| array.id.0), 0)),
    ("array_task_id", |job, _| FieldValue::from_count(job.array_task(), NO_VAL)),
    ("array_task_cnt", |job, _| job.array.as_ref().map_or(Nil, |_| Integer(job.count().into()))),
    ("het_job_id", leader_id),
    ("pack_job_id", leader_id),
    ("het_job_id_set", component_ids),
    ("pack_job_id_set", component_ids),

    // These tell of what does not happen here.
    ("best_switch", |_, _| Integer(1)),
    ("wait4switch_start", |_, _| Integer(0)),
    ("resizing", |_, _| Integer(0)),
    ("gres_used", |_, _| Nil),
    ("origin_cluster", |_, _| Nil),
    ("original_sluid", |_, _| Nil),
];

/// The fields of `job_desc` that a record has as zero if they are not set.
const ZERO_IF_UNSET: [&str; 8] = [
    "delay_boot",
    "het_job_offset",
    "max_nodes",
    "pack_job_offset",
    "reboot",
    "req_switch",
    "time_min",
    "wait4switch",
];

pub(crate) fn has_field(name: &str) -> bool {
    name == "argv" || find(name).is_some() || fields::find(name).is_some()
}

fn find(name: &str) -> Option<Reader> {
    let (_, read) = FIELDS.iter().find(|(known, _)| *known == name)?;
    Some(*read)
}

pub(crate) struct JobRec {
    job: Shared<Job>,
    context: Rc<CallContext>,
}

impl JobRec {
    pub fn new(job: Shared<Job>, context: &Rc<CallContext>) -> Self {
        let context = context.clone();
        Self { job, context }
    }

    fn read(&self, lua: &Lua, name: &str) -> FieldValue {
        if let Some(read) = find(name) {
            return read(&self.job, &*self.context.cluster);
        }
        let Some(field) = fields::find(name) else {
            return unknown_field(lua, "job_rec", name);
        };
        match (field.read)(&describe(&self.job)) {
            Integer(NO_VAL | NO_VAL16) if ZERO_IF_UNSET.contains(&name) => Integer(0),
            value => value,
        }
    }
}

impl UserData for JobRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            if name == "argv" {
                let words = argv(&this.job.request);
                return lua.create_table_from((0..).zip(words))?.into_lua(lua);
            }
            this.read(lua, &name).into_lua(lua)
        });
        methods.add_meta_method(
            MetaMethod::NewIndex,
            |lua, _, (name, _): (String, Value)| {
                let cause =
                    format!("job_rec.{name}: a record cannot be changed; set it in job_desc");
                Err::<(), _>(error_at_caller(lua, &cause))
            },
        );
    }
}

/// Slurm's number for a state. Completing and configuring are flags on top of another state.
fn state_code(job: &Job) -> i64 {
    if let JobState::Completing { outcome, .. } = &job.state {
        return JOB_COMPLETING | outcome.ending.phase() as i64;
    }
    match job.phase() {
        Phase::Configuring => JOB_CONFIGURING | Phase::Running as i64,
        Phase::SpecialExit => Phase::Pending as i64,
        phase => phase as i64,
    }
}

fn node_list(job: &Job) -> FieldValue {
    let Some(allocation) = job.allocation() else {
        return FieldValue::Nil;
    };
    let names = allocation.nodes.iter().map(|share| &share.node);
    FieldValue::from_text(hostlist::fold(names))
}

/// The job as if it had been submitted with all that admission filled in.
fn describe(job: &Job) -> JobDescription {
    JobDescription {
        submission: Submission {
            request: job.effective_request(),
            ..Submission::default()
        },
        owner: job.owner.clone(),
        component: job.component(),
        ..JobDescription::default()
    }
}

fn first_node(job: &Job) -> FieldValue {
    let share = job
        .allocation()
        .and_then(|allocation| allocation.nodes.first());
    FieldValue::from_optional_text(share.map(|share| &share.node))
}

fn cpus_per_node(job: &Job) -> FieldValue {
    let resources = &job.admitted.resources;
    let tasks = resources.tasks_per_node.unwrap_or(1);
    let for_tasks = tasks.saturating_mul(resources.cpus_per_task.unwrap_or(1));
    let cpus = for_tasks.max(resources.min_cpus_per_node.unwrap_or(1));
    Integer(cpus.into())
}

/// When it ended, or else when its time is up.
fn end_time(job: &Job) -> FieldValue {
    let ended_at = job.outcome().map(|outcome| outcome.at);
    FieldValue::from_time(ended_at.or_else(|| job.run()?.limit_reached_at(job.time_limit)))
}

/// As wait(2) packs it.
fn wait_status(exit: Option<ExitStatus>) -> FieldValue {
    let exit = exit.unwrap_or_default();
    Integer(i64::from(exit.code) << 8 | i64::from(exit.signal))
}

fn leader_id(job: &Job, _: &dyn Cluster) -> FieldValue {
    FieldValue::from_count(job.components.map(|components| components.leader.0), 0)
}

fn component_ids(job: &Job, _: &dyn Cluster) -> FieldValue {
    let Some(components) = job.components else {
        return Nil;
    };
    let first = components.leader.0;
    FieldValue::from_text(format!("{first}-{}", first + components.count - 1))
}

fn allocated(job: &Job) -> Option<Totals> {
    Some(job.allocation()?.totals())
}

/// `1=2,2=200,4=1,5=2`.
fn by_id(job: &Job, totals: Option<&Totals>, cluster: &dyn Cluster) -> FieldValue {
    let resources = tracked_amounts(job, totals, cluster).into_iter();
    FieldValue::from_list(resources.map(|(id, _, count)| format!("{id}={count}")))
}

/// `cpu=2,mem=200M,node=1,billing=2`.
fn by_name(job: &Job, totals: Option<&Totals>, cluster: &dyn Cluster) -> FieldValue {
    let resources = tracked_amounts(job, totals, cluster).into_iter();
    FieldValue::from_list(
        resources.map(|(_, name, count)| format!("{name}={}", Amounts::show_one(name, count))),
    )
}

/// The id, name and count of each tracked resource of which there is some.
fn tracked_amounts<'a>(
    job: &Job,
    totals: Option<&Totals>,
    cluster: &'a dyn Cluster,
) -> Vec<(u32, &'a str, u64)> {
    let Some(totals) = totals else {
        return Vec::new();
    };
    let amounts = Amounts::of(totals, &job.admitted.resources.licenses);
    let configured = cluster.tracked_resources().iter().map(String::as_str);
    (1..)
        .zip(BUILT_IN_RESOURCES)
        .chain((FIRST_CONFIGURED_RESOURCE..).zip(configured))
        .map(|(id, name)| (id, name, amounts.get(name)))
        .filter(|(_, _, count)| *count > 0)
        .collect()
}
