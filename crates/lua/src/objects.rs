//! What the script is handed: `job_desc` with its environment, `job_rec`, `part_list` and reservations.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{IntoLua, Lua, MetaMethod, Table, UserData, UserDataMethods, Value};
use slalom_model::environment::Environment;
use slalom_model::{
    Bytes, Job, JobState, MemoryRequest, Oversubscribe, Partition, PartitionState, Phase, Shared,
    Submission, hostlist,
};

use crate::codes::{INFINITE, NO_VAL};
use crate::datum::Datum::{self, Nil, Whole};
use crate::fields::{self, megabytes};
use crate::interpreter::{error_here, warn_of_unknown};
use crate::update::changes_in;
use crate::{Description, Setting};

#[derive(Clone)]
pub(crate) struct JobDesc {
    pub job: Rc<RefCell<Description>>,
    pub setting: Rc<Setting>,
}

struct Variables(Rc<RefCell<Description>>);

pub(crate) struct JobRec(pub Shared<Job>);

impl JobDesc {
    fn read(&self, lua: &Lua, name: &str) -> mlua::Result<Value> {
        let (job, directory) = (self.job.borrow(), self.setting.cluster.directory());
        let spec = &job.submission.spec;
        let default_account = || {
            directory
                .users
                .get(&job.owner.user)
                .map(|user| &user.default_account)
        };
        let arguments = || {
            spec.command
                .as_deref()
                .into_iter()
                .chain(spec.batch().into_iter().flat_map(|batch| &batch.arguments))
        };
        let datum = match name {
            "environment" => return Variables(self.job.clone()).into_lua(lua),
            "argv" => {
                return lua
                    .create_table_from((0..).zip(arguments().map(Bytes::to_string)))?
                    .into_lua(lua);
            }
            "argc" => Whole(arguments().count() as i64),
            "default_account" => Datum::of_text(default_account()),
            "default_qos" => {
                let account = spec.account.as_ref().or(default_account());
                let partition = spec.partitions.first().map_or("", String::as_str);
                let association =
                    account.and_then(|account| directory.find(account, &job.owner.user, partition));
                Datum::of_text(association.and_then(|own| directory.default_qos(own)))
            }
            _ => fields::find(name).map_or_else(
                || warn_of_unknown(lua, "job_desc", name),
                |field| (field.read)(&job),
            ),
        };
        datum.into_lua(lua)
    }

    fn write(&self, name: &str, value: Datum) -> Result<(), String> {
        let field = fields::find(name).ok_or("there is no such field to set")?;
        let job = &mut *self.job.borrow_mut();
        if (field.read)(job) == value {
            return Ok(());
        }
        let before = job
            .job
            .is_some()
            .then(|| ((field.read)(job), changes_in(&job.submission)));
        (field.write)(job, value)?;
        match before {
            Some((old, changes))
                if old != (field.read)(job) && changes == changes_in(&job.submission) =>
            {
                Err("it cannot be changed once a job is submitted".into())
            }
            _ => Ok(()),
        }
    }
}

impl UserData for JobDesc {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            this.read(lua, &name)
        });
        methods.add_meta_method(
            MetaMethod::NewIndex,
            |lua, this, (name, value): (String, Datum)| {
                this.write(&name, value)
                    .map_err(|cause| error_here(lua, &format!("job_desc.{name}: {cause}")))
            },
        );
    }
}

impl Variables {
    fn all(&self) -> Environment {
        Environment::parse(self.0.borrow().environment.iter().map(|entry| &**entry))
    }

    fn set(&self, name: &str, value: Datum) -> Result<(), String> {
        let (mut all, job) = (self.all(), &mut *self.0.borrow_mut());
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err("that is no name for a variable".into());
        }
        if job.job.is_some() || job.submission.spec.batch().is_none() {
            // Sites set variables without looking at the kind of job, and Slurm lets those jobs through.
            tracing::warn!(
                "job_submit.lua: {name} is not set, since only a new batch job brings its environment"
            );
            return Ok(());
        }
        match value {
            Nil => all.unset(name),
            value => all.set(name, value.text()?.unwrap_or_default()),
        }
        job.environment = all
            .iter()
            .map(|(name, value)| Bytes([name, value].join(&b'=')))
            .collect();
        Ok(())
    }
}

impl UserData for Variables {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            this.all()
                .get(&name)
                .map(|value| lua.create_string(value))
                .transpose()
        });
        methods.add_meta_method(
            MetaMethod::NewIndex,
            |lua, this, (name, value): (String, Datum)| {
                this.set(&name, value).map_err(|cause| {
                    error_here(lua, &format!("job_desc.environment.{name}: {cause}"))
                })
            },
        );
    }
}

impl JobRec {
    fn read(&self, lua: &Lua, name: &str) -> Datum {
        let job = &self.0;
        let nodes = || {
            job.allocation()
                .into_iter()
                .flat_map(|allocation| &allocation.nodes)
                .map(|share| &share.node)
        };
        match name {
            "job_state" => Whole(match &job.state {
                JobState::Completing { outcome, .. } => 0x8000 | outcome.ending.phase() as i64,
                _ if job.phase() == Phase::Configuring => 0x4000 | Phase::Running as i64,
                _ => job.phase() as i64,
            }),
            "nodes" => Datum::of_text(Some(hostlist::fold(nodes()))),
            "partition" => Datum::of_list(job.partitions()),
            "priority" => Whole(job.priority().into()),
            "time_limit" => Datum::of_limit(Some(job.time_limit)),
            "submit_time" => Datum::of_time(Some(job.submitted_at)),
            "start_time" => Datum::of_time(job.run().map(|run| run.started_at)),
            "restart_cnt" => Whole(job.attempt.into()),
            "array_job_id" => Datum::of_count(job.array.as_ref().map(|array| array.id.0), 0),
            "array_task_id" => Datum::of_count(job.array_task(), NO_VAL),
            "job_id" => Whole(job.id.0.into()),
            "resv_name" => self.read(lua, "reservation"),
            _ => {
                let Some(field) = fields::find(name) else {
                    return warn_of_unknown(lua, "job_rec", name);
                };
                let submission = Submission {
                    spec: job.effective_request(),
                    ..Submission::default()
                };
                let (owner, component) = (job.owner.clone(), job.component());
                (field.read)(&Description {
                    submission,
                    owner,
                    component,
                    ..Description::default()
                })
            }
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
            |lua, _, (name, _): (String, Value)| -> mlua::Result<()> {
                Err(error_here(
                    lua,
                    &format!("job_rec.{name}: a record cannot be changed; set it in job_desc"),
                ))
            },
        );
    }
}

struct PartRec(Shared<Partition>);

impl PartRec {
    fn read(&self, lua: &Lua, name: &str) -> Datum {
        let own = &self.0;
        let per_cpu = |memory| {
            if let Some(MemoryRequest::PerCpu(size)) = memory {
                megabytes(size)
            } else {
                Nil
            }
        };
        let per_node = |memory| {
            if let Some(MemoryRequest::PerNode(size)) = memory {
                megabytes(size)
            } else {
                Nil
            }
        };
        match name {
            "name" => Datum::of_text(Some(&own.name)),
            "nodes" => Datum::of_text(Some(hostlist::fold(&own.nodes))),
            "total_nodes" => Whole(own.nodes.len() as i64),
            "flag_default" => Whole(own.is_default.into()),
            "max_time" => Datum::of_limit(Some(own.max_time)),
            "default_time" => Datum::of_limit(own.default_time),
            "min_nodes" | "min_nodes_orig" => Whole(own.min_nodes.into()),
            "max_nodes" | "max_nodes_orig" => Datum::of_count(own.max_nodes, INFINITE),
            "max_cpus_per_node" => Datum::of_count(own.max_cpus_per_node, INFINITE),
            "def_mem_per_cpu" => per_cpu(own.default_memory),
            "def_mem_per_node" => per_node(own.default_memory),
            "max_mem_per_cpu" => per_cpu(own.max_memory),
            "max_mem_per_node" => per_node(own.max_memory),
            "max_share" | "max_oversubscribe" => {
                Whole((own.oversubscribe != Oversubscribe::Exclusive).into())
            }
            "priority_tier" | "priority" => Whole(own.priority_tier.into()),
            "priority_job_factor" => Whole(own.priority_job_factor.into()),
            "allow_accounts" => Datum::of_list(&own.allow_accounts),
            "allow_groups" => Datum::of_list(&own.allow_groups),
            "allow_qos" => Datum::of_list(&own.allow_qos),
            "allow_alloc_nodes" => Datum::of_list(&own.submit_hosts),
            "deny_accounts" => Datum::of_list(&own.deny_accounts),
            "deny_qos" => Datum::of_list(&own.deny_qos),
            "alternate" => Datum::of_text(own.alternate.as_ref()),
            "qos" => Datum::of_text(own.qos.as_ref()),
            "state_up" => Whole(match own.state {
                PartitionState::Inactive => 0,
                PartitionState::Down => 1,
                PartitionState::Drain => 2,
                PartitionState::Up => 3,
            }),
            _ => warn_of_unknown(lua, "part_list", name),
        }
    }
}

impl UserData for PartRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            Ok(this.read(lua, &name))
        });
    }
}

pub(crate) struct ResvRec(pub Shared<slalom_model::Reservation>);

impl UserData for ResvRec {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, Self(own), name: String| {
            Ok(match &*name {
                "name" => Datum::of_text(Some(&own.name)),
                "start_time" => Datum::of_time(Some(own.period.start)),
                "end_time" => Datum::of_time(Some(own.period.end)),
                "duration" => Whole((own.period.end.seconds() - own.period.start.seconds()) / 60),
                "node_list" => Datum::of_text(Some(hostlist::fold(
                    own.nodes.iter().map(|node| &node.name),
                ))),
                "node_cnt" => Whole(own.nodes.len() as i64),
                "partition" => Datum::of_text(own.partition.as_ref()),
                "features" => Datum::of_text(own.features.as_ref()),
                "licenses" => Datum::of_list(&own.licenses),
                "users" => Datum::of_list(own.users.signed()),
                "accounts" => Datum::of_list(own.accounts.signed()),
                "groups" => Datum::of_list(&own.groups),
                _ => warn_of_unknown(lua, "slurm.reservations", &name),
            })
        });
    }
}

/// The partitions that the user may use, by name.
pub(crate) fn part_list(
    lua: &Lua,
    Setting {
        caller,
        submitter,
        cluster,
    }: &Setting,
) -> mlua::Result<Table> {
    let is_open = |own: &&Shared<Partition>| {
        let is_member = own.allow_groups.is_empty()
            || own
                .allow_groups
                .iter()
                .any(|group| submitter.groups.contains(group));
        caller.is_admin || (is_member && !own.root_only)
    };
    lua.create_table_from(
        cluster
            .partitions()
            .iter()
            .filter(is_open)
            .map(|own| (own.name.as_str(), PartRec(own.clone()))),
    )
}
