//! The global table `slurm`: its constants, its functions, and the cluster's jobs and reservations.

use std::rc::Rc;

use mlua::{Function, IntoLua, Lua, LuaString, Table, Value};
use slalom_model::TimeLimit;

use crate::constants::{ADVISORY_FLAGS, CONSTANTS, ERROR, MAIL_EVENTS, MEM_PER_CPU, NO_VAL64};
use crate::errors::ERRORS;
use crate::interpreter::{CurrentCall, check_time, error_at_caller, unknown_field};
use crate::objects::{JobRec, ResvRec};
use crate::state::PRELUDE_NAME;
use crate::value::{SIGNED_INFINITE, SIGNED_NO_VAL};
use crate::{CallContext, documents};

/// The keys that [`missing_key`] builds.
pub(crate) const LAZY_KEYS: [&str; 2] = ["jobs", "reservations"];
/// The most that one call may say to the user.
const MAX_MESSAGE_KILOBYTES: usize = 64;

/// Creates the table with what every kind of script has, and runs `prelude.lua`.
///
/// `log` takes a level and a text, and `tell_user` a text.
pub(crate) fn install(
    lua: &Lua,
    cluster_name: &str,
    log: Function,
    tell_user: Function,
) -> mlua::Result<Table> {
    let slurm = lua.create_table_from(CONSTANTS.iter().chain(ADVISORY_FLAGS).copied())?;
    for (name, bit, _) in MAIL_EVENTS {
        slurm.set(*name, *bit)?;
    }
    for (name, code, _) in ERRORS {
        slurm.set(format!("ESLURM_{name}"), *code)?;
    }
    slurm.set("NO_VAL64", NO_VAL64)?;
    slurm.set("INFINITE64", NO_VAL64)?;
    slurm.set("MEM_PER_CPU", MEM_PER_CPU)?;
    slurm.set("CLUSTER_NAME", cluster_name)?;
    slurm.set("time_str2mins", lua.create_function(time_to_minutes)?)?;
    documents::install(lua, &slurm)?;
    lua.globals().set("slurm", &slurm)?;
    lua.load(include_str!("prelude.lua"))
        .set_name(format!("={PRELUDE_NAME}"))
        .call::<()>((log, tell_user))?;
    Ok(slurm)
}

/// Creates the table for job_submit.lua, and runs `limits.lua`.
pub(crate) fn install_for_controller(lua: &Lua, cluster_name: &str) -> mlua::Result<()> {
    let log = lua.create_function(log)?;
    let slurm = install(lua, cluster_name, log, lua.create_function(tell_user)?)?;
    slurm.set("get_qos_priority", lua.create_function(qos_priority)?)?;
    let metatable = lua.create_table_from([("__index", lua.create_function(missing_key)?)])?;
    slurm.set_metatable(Some(metatable))?;
    lua.load(include_str!("limits.lua"))
        .set_name(format!("={PRELUDE_NAME}"))
        .call(lua.create_function(|lua, ()| check_time(lua))?)
}

fn current_context(lua: &Lua) -> Option<Rc<CallContext>> {
    CurrentCall::of(lua).context.clone()
}

/// Zero for a QOS that does not exist.
fn qos_priority(lua: &Lua, name: String) -> mlua::Result<u32> {
    let Some(context) = current_context(lua) else {
        return Ok(0);
    };
    let qos = context.cluster.directory().qos.get(&name);
    Ok(qos.map_or(0, |qos| qos.priority))
}

/// As in Slurm, text that is no time and an unlimited time give negative numbers.
fn time_to_minutes(_: &Lua, text: String) -> mlua::Result<i64> {
    Ok(match text.parse::<TimeLimit>() {
        // As a job's limit, zero means that there is none.
        Ok(_) if text.chars().all(|letter| "0:-".contains(letter)) => 0,
        Ok(limit) => limit.minutes().map_or(SIGNED_INFINITE, i64::from),
        Err(_) => SIGNED_NO_VAL,
    })
}

/// Writes one line to the controller's log.
fn log(_: &Lua, (level, text): (i64, LuaString)) -> mlua::Result<()> {
    let text = text.to_string_lossy();
    let line = text.trim_end().replace(char::is_control, " ");
    match level {
        ..0 => tracing::error!("lua: {line}"),
        0 => tracing::info!("lua: {line}"),
        _ => tracing::debug!("lua: {line}"),
    }
    Ok(())
}

fn tell_user(lua: &Lua, text: LuaString) -> mlua::Result<()> {
    let bytes = CurrentCall::of(lua).messages.len() + text.as_bytes().len();
    if bytes > MAX_MESSAGE_KILOBYTES * 1024 {
        let cause = format!("its messages to the user are over {MAX_MESSAGE_KILOBYTES} kB");
        return Err(error_at_caller(lua, &cause));
    }
    let line = text.to_string_lossy() + "\n";
    CurrentCall::of(lua).messages.push_str(&line);
    Ok(())
}

/// Lua calls this for a key that the table does not hold. `jobs` and `reservations` are built here,
/// only when a script asks. While the script is being loaded they are empty.
fn missing_key(lua: &Lua, (_, name): (Table, String)) -> mlua::Result<Value> {
    match (name.as_str(), current_context(lua)) {
        ("jobs" | "reservations", None) => lua.create_table()?.into_lua(lua),
        ("jobs", Some(context)) => {
            let jobs = context.cluster.live_jobs().into_iter();
            let by_id = jobs.map(|job| (job.id.to_string(), JobRec::new(job, &context)));
            lua.create_table_from(by_id)?.into_lua(lua)
        }
        ("reservations", Some(context)) => {
            let reservations = context.cluster.reservations().iter();
            let by_name = reservations.map(|reservation| {
                (
                    reservation.name.clone(),
                    ResvRec::new(reservation.clone(), &context),
                )
            });
            lua.create_table_from(by_name)?.into_lua(lua)
        }
        // If an unknown error code were nil, returning it would let in the job that it refuses.
        _ if name.starts_with("ESLURM_") => ERROR.into_lua(lua),
        _ => unknown_field(lua, "slurm", &name).into_lua(lua),
    }
}
