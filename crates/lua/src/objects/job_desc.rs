//! `job_desc`: the job that is being submitted, or the changes to one.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{IntoLua, Lua, MetaMethod, UserData, UserDataMethods, Value};
use slalom_model::accounting::Directory;
use slalom_model::{JobPatch, JobRequest};

use super::environment::JobEnvironment;
use crate::fields::Support;
use crate::interpreter::{error_at_caller, log_once, unknown_field};
use crate::value::FieldValue;
use crate::{CallContext, JobDescription, fields};

/// The fields that are no rows in `fields/`, because they are tables or need the cluster.
pub(crate) const OTHER_FIELDS: [&str; 5] = [
    "environment",
    "argv",
    "argc",
    "default_account",
    "default_qos",
];

/// Its clones share the job, so the interpreter sees what the script has written.
#[derive(Clone)]
pub(crate) struct JobDesc {
    pub job: Rc<RefCell<JobDescription>>,
    pub context: Rc<CallContext>,
}

impl JobDesc {
    fn read(&self, lua: &Lua, name: &str) -> mlua::Result<Value> {
        let job = self.job.borrow();
        let request = &job.submission.request;
        let directory = self.context.cluster.directory();
        let value = match name {
            "environment" => return JobEnvironment(self.job.clone()).into_lua(lua),
            // As in C, it is numbered from 0.
            "argv" => {
                return lua
                    .create_table_from((0..).zip(argv(request)))?
                    .into_lua(lua);
            }
            "argc" => FieldValue::Integer(argv(request).len() as i64),
            "default_account" => FieldValue::from_optional_text(default_account(&job, directory)),
            "default_qos" => default_qos(&job, directory),
            _ => match fields::find(name) {
                Some(field) => (field.read)(&job),
                None => unknown_field(lua, "job_desc", name),
            },
        };
        value.into_lua(lua)
    }

    fn write(&self, lua: &Lua, name: &str, value: FieldValue) -> Result<(), String> {
        let field = fields::find(name).ok_or("there is no such field to set")?;
        let job = &mut *self.job.borrow_mut();
        let old_value = (field.read)(job);
        // Scripts often assign a field its own value, also one that cannot be changed.
        if value == old_value {
            return Ok(());
        }
        match field.support {
            Support::Works => {}
            Support::Advisory(why) => {
                log_once(lua, format!("job_desc.{name} has no effect: {why}"));
                return (field.write)(job, value);
            }
            Support::Refused(why) => return Err(why.into()),
        }
        if job.existing_job.is_none() {
            return (field.write)(job, value);
        }
        // In an update, a field that no patch can carry would be dropped without a word.
        let old_patch = JobPatch::from_submission(&job.submission);
        (field.write)(job, value)?;
        let has_changed = (field.read)(job) != old_value;
        if has_changed && JobPatch::from_submission(&job.submission) == old_patch {
            return Err("it cannot be changed once a job is submitted".into());
        }
        Ok(())
    }
}

impl UserData for JobDesc {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Index, |lua, this, name: String| {
            this.read(lua, &name)
        });
        methods.add_meta_method(
            MetaMethod::NewIndex,
            |lua, this, (name, value): (String, FieldValue)| {
                this.write(lua, &name, value)
                    .map_err(|cause| error_at_caller(lua, &format!("job_desc.{name}: {cause}")))
            },
        );
    }
}

/// The command, and then the batch script's arguments.
pub(super) fn argv(request: &JobRequest) -> Vec<String> {
    let mut words = Vec::new();
    if let Some(command) = &request.command {
        words.push(command.to_string());
    }
    if let Some(batch) = request.batch() {
        words.extend(batch.arguments.iter().map(ToString::to_string));
    }
    words
}

fn default_account<'a>(job: &JobDescription, directory: &'a Directory) -> Option<&'a String> {
    Some(&directory.users.get(&job.owner.user)?.default_account)
}

/// The default QOS of the association that the job would run under in its first partition.
fn default_qos(job: &JobDescription, directory: &Directory) -> FieldValue {
    let request = &job.submission.request;
    let Some(account) = request.account.as_ref().or(default_account(job, directory)) else {
        return FieldValue::Nil;
    };
    let partition = request.partitions.first().map_or("", String::as_str);
    match directory.find(account, &job.owner.user, partition) {
        Some(association) => FieldValue::from_optional_text(directory.default_qos(association)),
        None => FieldValue::Nil,
    }
}
