//! One Lua state with the script loaded, its `slurm` table, and its limits.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem::take;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mlua::{Function, HookTriggers, IntoLua, Lua, Table, Value, VmState};
use slalom_model::{JobFilter, Phase, Refusal, TimeLimit};

use crate::codes::{self, CONSTANTS, ERROR, ERRORS, MAIL, MEM_PER_CPU, NO_VAL64, UNSPECIFIED};
use crate::datum::Datum;
use crate::objects::{JobDesc, JobRec, ResvRec, part_list};
use crate::{Description, Setting};

pub(crate) const PATIENCE: Duration = Duration::from_secs(5);
const MEMORY_LIMIT_BYTES: usize = 128 << 20;
const MESSAGES_LIMIT_BYTES: usize = 64 << 10;
const UNKNOWN_NAMES_LIMIT: usize = 1000;
const FUNCTIONS: [&str; 2] = ["slurm_job_submit", "slurm_job_modify"];

/// The description as the script left it, and what the script said to the user.
pub(crate) type Answer = Result<(Description, Vec<String>), Refusal>;

pub(crate) struct Interpreter(Lua);

/// The call that is under way.
struct Call {
    began: Instant,
    messages: String,
    setting: Option<Rc<Setting>>,
}

#[derive(Default)]
struct UnknownNames(BTreeSet<String>);

fn with_call<T>(lua: &Lua, action: impl FnOnce(&mut Call) -> T) -> T {
    action(
        &mut lua
            .app_data_mut::<Call>()
            .expect("it is set before any code runs"),
    )
}

/// With the place in the script that called into Rust.
pub(crate) fn error_here(lua: &Lua, cause: &str) -> mlua::Error {
    located(lua, 1, cause)
}

fn located(lua: &Lua, first_level: usize, cause: &str) -> mlua::Error {
    let place = |frame: &mlua::debug::Debug| {
        let file = frame.source().short_src?.into_owned();
        Some(format!(
            "{file}:{}: ",
            frame.current_line().filter(|_| file != "prelude")?
        ))
    };
    let place = (first_level..first_level + 4).find_map(|level| lua.inspect_stack(level, place)?);
    mlua::Error::runtime(format!("{}{cause}", place.unwrap_or_default()))
}

/// Scripts probe for the fields of other versions, so reading one gives nil, and a line in the log the first time.
pub(crate) fn warn_of_unknown(lua: &Lua, object: &str, name: &str) -> Datum {
    let name = format!("{object}.{name}");
    if let Some(mut known) = lua.app_data_mut::<UnknownNames>()
        && known.0.len() < UNKNOWN_NAMES_LIMIT
        && known.0.insert(name.clone())
    {
        tracing::error!("job_submit.lua reads {name:?}, which is not known here; it gets nil");
    }
    Datum::Nil
}

fn check_time(lua: &Lua) -> mlua::Result<()> {
    match with_call(lua, |call| call.began.elapsed() > PATIENCE) {
        true => Err(located(
            lua,
            0,
            &format!("it ran for more than {} seconds", PATIENCE.as_secs()),
        )),
        false => Ok(()),
    }
}

fn log(_: &Lua, (level, text): (i64, mlua::LuaString)) -> mlua::Result<()> {
    let text = text
        .to_string_lossy()
        .trim_end()
        .replace(char::is_control, " ");
    match level {
        ..0 => tracing::error!("lua: {text}"),
        0 => tracing::info!("lua: {text}"),
        _ => tracing::debug!("lua: {text}"),
    }
    Ok(())
}

fn tell(lua: &Lua, text: mlua::LuaString) -> mlua::Result<()> {
    if with_call(lua, |call| call.messages.len()) + text.as_bytes().len() > MESSAGES_LIMIT_BYTES {
        return Err(error_here(lua, "its messages to the user are over 64 kB"));
    }
    with_call(lua, |call| {
        call.messages.extend([&*text.to_string_lossy(), "\n"])
    });
    Ok(())
}

/// What the `slurm` table does not hold.
fn look_up(lua: &Lua, (_, name): (Table, String)) -> mlua::Result<Value> {
    match &*name {
        "jobs" => {
            let live = JobFilter {
                phases: Phase::LIVE.to_vec(),
                ..JobFilter::default()
            };
            let jobs = with_call(lua, |call| {
                call.setting
                    .as_ref()
                    .map(|setting| setting.cluster.select(&live).0)
            });
            let by_id = jobs
                .into_iter()
                .flatten()
                .map(|job| (job.id.to_string(), JobRec(job)));
            lua.create_table_from(by_id)?.into_lua(lua)
        }
        "reservations" => {
            let all = with_call(lua, |call| {
                call.setting
                    .as_ref()
                    .map(|setting| setting.cluster.reservations().to_vec())
            });
            lua.create_table_from(
                all.into_iter()
                    .flatten()
                    .map(|own| (own.name.clone(), ResvRec(own))),
            )?
            .into_lua(lua)
        }
        // As nil it would let through the job that it was meant to refuse.
        _ if name.starts_with("ESLURM_") => ERROR.into_lua(lua),
        _ => warn_of_unknown(lua, "slurm", &name).into_lua(lua),
    }
}

fn slurm_table(lua: &Lua, cluster_name: &str) -> mlua::Result<Table> {
    let slurm = lua.create_table_from(
        CONSTANTS
            .iter()
            .copied()
            .chain(MAIL.iter().map(|(name, bit, _)| (*name, *bit))),
    )?;
    ERRORS
        .iter()
        .try_for_each(|(name, code, _)| slurm.set(format!("ESLURM_{name}"), *code))?;
    for (name, value) in [
        ("NO_VAL64", NO_VAL64),
        ("INFINITE64", NO_VAL64),
        ("MEM_PER_CPU", MEM_PER_CPU),
    ] {
        slurm.set(name, value)?;
    }
    slurm.set("CLUSTER_NAME", cluster_name)?;
    let minutes = |_: &Lua, text: String| Ok(Datum::of_limit(text.parse::<TimeLimit>().ok()));
    slurm.set("time_str2mins", lua.create_function(minutes)?)?;
    slurm.set_metatable(Some(
        lua.create_table_from([("__index", lua.create_function(look_up)?)])?,
    ))?;
    Ok(slurm)
}

/// One line, which starts with the file and the line where those are known.
fn cause_of(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => cause_of(cause),
        mlua::Error::MemoryError(_) => format!(
            "it used more than {} MB of memory",
            MEMORY_LIMIT_BYTES >> 20
        ),
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message
            .lines()
            .next()
            .unwrap_or_default()
            .chars()
            .take(1000)
            .collect(),
        other => other.to_string(),
    }
}

pub(crate) fn broken(cause: &str) -> Refusal {
    tracing::error!("the submit hook failed: {cause}");
    UNSPECIFIED.because(format!(
        "the site's job_submit.lua failed, so tell an administrator: {cause}"
    ))
}

impl Interpreter {
    pub fn load(source: &[u8], cluster_name: &str) -> Result<Self, String> {
        let lua = Lua::new();
        lua.set_app_data(Call {
            began: Instant::now(),
            messages: String::new(),
            setting: None,
        });
        lua.set_app_data(UnknownNames::default());
        // As Lua does when it reads a file itself, but keeping the numbers of the lines.
        let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
        let source = if source.starts_with(b"#") {
            [b"--", source].concat()
        } else {
            source.to_vec()
        };
        let run = || {
            lua.set_memory_limit(MEMORY_LIMIT_BYTES)?;
            let often = HookTriggers::new().every_nth_instruction(10_000);
            lua.set_global_hook(often, |lua, _| check_time(lua).map(|()| VmState::Continue))?;
            lua.globals()
                .set("slurm", slurm_table(&lua, cluster_name)?)?;
            let natives = (
                lua.create_function(log)?,
                lua.create_function(tell)?,
                lua.create_function(|lua, ()| check_time(lua))?,
            );
            lua.load(include_str!("prelude.lua"))
                .set_name("=prelude")
                .call::<()>(natives)?;
            lua.load(source).set_name("=job_submit.lua").exec()
        };
        run().map_err(|error| cause_of(&error))?;
        match FUNCTIONS
            .iter()
            .find(|name| lua.globals().raw_get::<Function>(**name).is_err())
        {
            Some(name) => Err(format!("job_submit.lua: it has no function {name}")),
            None => Ok(Self(lua)),
        }
    }

    /// It fails if the script did, which may have left the state full or half changed.
    pub fn call(&self, job: Description, setting: Setting) -> Result<Answer, String> {
        let (lua, record) = (&self.0, job.job.clone());
        let desc = JobDesc {
            job: Rc::new(RefCell::new(job)),
            setting: Rc::new(setting),
        };
        lua.set_app_data(Call {
            began: Instant::now(),
            messages: String::new(),
            setting: Some(desc.setting.clone()),
        });
        let run = || {
            let (partitions, uid) = (part_list(lua, &desc.setting)?, desc.setting.caller.uid);
            let function: Function = lua
                .globals()
                .get(FUNCTIONS[usize::from(record.is_some())])?;
            match record.clone() {
                Some(job) => function.call::<Value>((desc.clone(), JobRec(job), partitions, uid)),
                None => function.call((desc.clone(), partitions, uid)),
            }
        };
        let code = match run().map_err(|error| cause_of(&error))? {
            Value::Integer(code) => code,
            Value::Number(code) => code as i64,
            _ => 0,
        };
        let said = with_call(lua, |call| take(&mut call.messages));
        let messages = said
            .lines()
            .map(|line| line.replace('\t', " "))
            .collect::<Vec<_>>();
        if code == 0 {
            return Ok(Ok((desc.job.take(), messages)));
        }
        let hint = messages
            .is_empty()
            .then(|| format!("the site's job_submit.lua refused it, with code {code}"));
        Ok(Err(Refusal {
            hint,
            messages,
            ..codes::fault_of(code).into()
        }))
    }
}
