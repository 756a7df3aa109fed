//! `job_rec`: a job that exists, as `slurm_job_modify` and `slurm.jobs` show it.

use mlua::{Lua, MetaMethod, UserData, UserDataMethods, Value};
use slalom_model::{Job, JobState, Phase, Shared, Submission, hostlist};

use crate::constants::{JOB_COMPLETING, JOB_CONFIGURING, NO_VAL};
use crate::interpreter::{error_at_caller, unknown_field};
use crate::value::FieldValue::{self, Integer};
use crate::{JobDescription, fields};

pub(crate) struct JobRec(pub Shared<Job>);

impl JobRec {
    /// Besides these fields, a record has all those of `job_desc`.
    fn read(&self, lua: &Lua, name: &str) -> FieldValue {
        let job = &self.0;
        match name {
            "job_id" => Integer(job.id.0.into()),
            "job_state" => Integer(state_code(job)),
            "nodes" => node_list(job),
            "partition" => FieldValue::from_list(job.partitions()),
            "priority" => Integer(job.priority().into()),
            "time_limit" => FieldValue::from_time_limit(Some(job.time_limit)),
            "submit_time" => FieldValue::from_time(Some(job.submitted_at)),
            "start_time" => FieldValue::from_time(job.run().map(|run| run.started_at)),
            "restart_cnt" => Integer(job.attempt.into()),
            "array_job_id" => FieldValue::from_count(job.array.as_ref().map(|array| array.id.0), 0),
            "array_task_id" => FieldValue::from_count(job.array_task(), NO_VAL),
            "resv_name" => self.read(lua, "reservation"),
            _ => match fields::find(name) {
                Some(field) => (field.read)(&describe(job)),
                None => unknown_field(lua, "job_rec", name),
            },
        }
    }
}

impl UserData for JobRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(this.read(lua, &name))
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
