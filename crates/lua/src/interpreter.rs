//! One Lua state with the script loaded, and the limits within which it runs.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{AppDataRefMut, Function, HookTriggers, Lua, Value, VmState};
use slalom_model::Refusal;

use crate::constants::SUCCESS;
use crate::errors::fault_of;
use crate::objects::{JobDesc, JobRec, part_list};
use crate::state::PRELUDE_NAME;
use crate::value::FieldValue;
use crate::{CallContext, JobDescription, slurm_table, state};

/// For loading the script, and for each call.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(5);
const INSTRUCTIONS_PER_TIME_CHECK: u32 = 10_000;
const MAX_MEMORY_MEGABYTES: usize = 128;
/// How many different remarks on the script's use of fields are logged.
const MAX_REMARKS: usize = 1000;
/// How many stack frames are searched for one that is in the script.
const MAX_FRAMES_SEARCHED: usize = 4;

/// The name by which Lua's errors call the site's script.
pub(crate) const SCRIPT_NAME: &str = "job_submit.lua";

pub(crate) const SUBMIT_FUNCTION: &str = "slurm_job_submit";
pub(crate) const MODIFY_FUNCTION: &str = "slurm_job_modify";

/// What a script that ran to its end decided: the job as it left it and its messages to the user,
/// or its refusal.
pub(crate) type Verdict = Result<(JobDescription, Vec<String>), Refusal>;

pub(crate) struct Interpreter {
    lua: Lua,
}

/// The call that is under way. It is kept in the Lua state, where callbacks can find it.
pub(crate) struct CurrentCall {
    began_at: Instant,
    /// What the script has said to the user so far, in lines.
    pub messages: String,
    /// `None` while the script is being loaded.
    pub context: Option<Rc<CallContext>>,
}

impl CurrentCall {
    fn begin(lua: &Lua, context: Option<Rc<CallContext>>) {
        lua.set_app_data(Self {
            began_at: Instant::now(),
            messages: String::new(),
            context,
        });
    }

    pub fn of(lua: &Lua) -> AppDataRefMut<'_, Self> {
        lua.app_data_mut()
            .expect("it is set before any Lua code runs")
    }
}

/// What [`log_once`] has logged.
#[derive(Default)]
struct LoggedRemarks(BTreeSet<String>);

impl Interpreter {
    /// Runs the script's top level, and checks that it defines both functions.
    pub fn load(source: &[u8], cluster_name: &str) -> Result<Self, String> {
        let lua = state::new().map_err(|error| cause_of(&error))?;
        CurrentCall::begin(&lua, None);
        lua.set_app_data(LoggedRemarks::default());
        run_top_level(&lua, source, cluster_name).map_err(|error| cause_of(&error))?;
        for name in [SUBMIT_FUNCTION, MODIFY_FUNCTION] {
            if lua.globals().raw_get::<Function>(name).is_err() {
                return Err(format!("{SCRIPT_NAME}: it has no function {name}"));
            }
        }
        Ok(Self { lua })
    }

    /// Calls the script for a submission, or for an update if the job exists. It is an error if the
    /// script fails, but not if it refuses the job.
    pub fn call(&self, job: JobDescription, context: CallContext) -> Result<Verdict, String> {
        let job_desc = JobDesc {
            job: Rc::new(RefCell::new(job)),
            context: Rc::new(context),
        };
        CurrentCall::begin(&self.lua, Some(job_desc.context.clone()));
        let code = match self
            .call_function(&job_desc)
            .map_err(|error| cause_of(&error))?
        {
            Value::Integer(code) => code,
            Value::Number(code) => code as i64,
            _ => SUCCESS,
        };
        let said = std::mem::take(&mut CurrentCall::of(&self.lua).messages);
        let messages: Vec<String> = said.lines().map(|line| line.replace('\t', " ")).collect();
        if code == SUCCESS {
            return Ok(Ok((job_desc.job.take(), messages)));
        }
        let mut refusal = Refusal::from(fault_of(code));
        if messages.is_empty() {
            refusal.hint = Some(format!(
                "the site's job_submit.lua refused it, with code {code}"
            ));
        }
        refusal.messages = messages;
        Ok(Err(refusal))
    }

    fn call_function(&self, job_desc: &JobDesc) -> mlua::Result<Value> {
        let partitions = part_list(&self.lua, &job_desc.context)?;
        let uid = job_desc.context.caller_uid;
        let existing_job = job_desc.job.borrow().existing_job.clone();
        match existing_job {
            Some(job) => {
                let modify: Function = self.lua.globals().get(MODIFY_FUNCTION)?;
                let job_rec = JobRec::new(job, &job_desc.context);
                modify.call((job_desc.clone(), job_rec, partitions, uid))
            }
            None => {
                let submit: Function = self.lua.globals().get(SUBMIT_FUNCTION)?;
                submit.call((job_desc.clone(), partitions, uid))
            }
        }
    }
}

fn run_top_level(lua: &Lua, source: &[u8], cluster_name: &str) -> mlua::Result<()> {
    lua.set_memory_limit(MAX_MEMORY_MEGABYTES * 1024 * 1024)?;
    let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_TIME_CHECK);
    lua.set_global_hook(triggers, |lua, _| {
        check_time(lua)?;
        Ok(VmState::Continue)
    })?;
    slurm_table::install_for_controller(lua, cluster_name)?;
    state::run(lua, SCRIPT_NAME, source)
}

/// Fails once the current call has used up its time.
pub(crate) fn check_time(lua: &Lua) -> mlua::Result<()> {
    let elapsed = CurrentCall::of(lua).began_at.elapsed();
    if elapsed > TIME_LIMIT {
        return Err(error_in_script(lua, 0, &timeout_cause()));
    }
    Ok(())
}

pub(crate) fn timeout_cause() -> String {
    format!("it ran for more than {} seconds", TIME_LIMIT.as_secs())
}

/// An error for a callback to return. It begins with the line of the script that made the call.
pub(crate) fn error_at_caller(lua: &Lua, cause: &str) -> mlua::Error {
    error_in_script(lua, 1, cause)
}

/// An error that begins with the file and line of the nearest stack frame, from `first_level` up,
/// that is in the site's code.
fn error_in_script(lua: &Lua, first_level: usize, cause: &str) -> mlua::Error {
    let location_of = |frame: &mlua::debug::Debug| {
        let file = frame.source().short_src?.into_owned();
        let line = frame.current_line()?;
        (file != PRELUDE_NAME).then(|| format!("{file}:{line}"))
    };
    for level in first_level..first_level + MAX_FRAMES_SEARCHED {
        if let Some(location) = lua.inspect_stack(level, location_of).flatten() {
            return mlua::Error::runtime(format!("{location}: {cause}"));
        }
    }
    mlua::Error::runtime(cause)
}

/// The value of a field that does not exist here. Scripts probe for the fields of other versions of
/// Slurm, so it is nil and no error. Each such field is logged once.
pub(crate) fn unknown_field(lua: &Lua, object: &str, field: &str) -> FieldValue {
    let remark = format!("reads \"{object}.{field}\", which is not known here; it gets nil");
    log_once(lua, remark);
    FieldValue::Nil
}

/// Logs a remark on the script, unless this state has logged the same before.
pub(crate) fn log_once(lua: &Lua, remark: String) {
    if let Some(mut logged) = lua.app_data_mut::<LoggedRemarks>()
        && logged.0.len() < MAX_REMARKS
        && logged.0.insert(remark.clone())
    {
        let remark = remark.replace(char::is_control, " ");
        tracing::warn!("{SCRIPT_NAME}: {remark}");
    }
}

fn cause_of(error: &mlua::Error) -> String {
    match state::innermost(error) {
        mlua::Error::MemoryError(_) => {
            format!("it used more than {MAX_MEMORY_MEGABYTES} MB of memory")
        }
        other => state::first_line_of(other),
    }
}
