//! The global table `slurm`: its constants, its functions, and the cluster's jobs and reservations.

use mlua::{IntoLua, Lua, LuaString, Table, Value};
use slalom_model::TimeLimit;

use crate::constants::{CONSTANTS, ERROR, ERRORS, MAIL_EVENTS, MEM_PER_CPU, NO_VAL64};
use crate::interpreter::{CurrentCall, PRELUDE_NAME, check_time, error_at_caller, unknown_field};
use crate::objects::{JobRec, ResvRec};
use crate::value::FieldValue;

/// The most that one call may say to the user.
const MAX_MESSAGE_KILOBYTES: usize = 64;

/// Creates the table, and runs `prelude.lua`, which adds the logging functions to it.
pub(crate) fn install(lua: &Lua, cluster_name: &str) -> mlua::Result<()> {
    let slurm = lua.create_table_from(CONSTANTS.iter().copied())?;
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
    let metatable = lua.create_table_from([("__index", lua.create_function(missing_key)?)])?;
    slurm.set_metatable(Some(metatable))?;
    lua.globals().set("slurm", slurm)?;

    let prelude_arguments = (
        lua.create_function(log)?,
        lua.create_function(tell_user)?,
        lua.create_function(|lua, ()| check_time(lua))?,
    );
    lua.load(include_str!("prelude.lua"))
        .set_name(format!("={PRELUDE_NAME}"))
        .call(prelude_arguments)
}

fn time_to_minutes(_: &Lua, text: String) -> mlua::Result<FieldValue> {
    Ok(FieldValue::from_time_limit(text.parse::<TimeLimit>().ok()))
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
    let context = CurrentCall::of(lua).context.clone();
    let cluster = context.as_ref().map(|context| &context.cluster);
    match name.as_str() {
        "jobs" => {
            let jobs = cluster
                .map(|cluster| cluster.live_jobs())
                .unwrap_or_default();
            let by_id = jobs
                .into_iter()
                .map(|job| (job.id.to_string(), JobRec(job)));
            lua.create_table_from(by_id)?.into_lua(lua)
        }
        "reservations" => {
            let reservations = cluster
                .map(|cluster| cluster.reservations())
                .unwrap_or_default();
            let by_name = reservations
                .iter()
                .map(|reservation| (reservation.name.clone(), ResvRec(reservation.clone())));
            lua.create_table_from(by_name)?.into_lua(lua)
        }
        // If an unknown error code were nil, returning it would let in the job that it refuses.
        _ if name.starts_with("ESLURM_") => ERROR.into_lua(lua),
        _ => unknown_field(lua, "slurm", &name).into_lua(lua),
    }
}
