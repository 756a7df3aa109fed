//! What `slalom check` says of a script that loads: the fields that it uses and Slalom lacks, and
//! the modules that it requires and Lua cannot load.
//!
//! A mistake in a branch that is seldom taken would otherwise show only when it refuses a job.
//! `tokens.rs` reads the source, and `uses.rs` finds the fields in it.

mod tokens;
mod uses;

use std::collections::BTreeSet;
use std::path::Path;

use mlua::{Function, Lua, Table, Value};

use self::tokens::Token::{self, Symbol, Text, Word};
use self::tokens::tokens_of;
use self::uses::{Object, Use, uses_in};
use crate::constants::ADVISORY_FLAGS;
use crate::fields::{self, Support};
use crate::objects::{job_desc, job_rec, partition, reservation};
use crate::{slurm_table, state};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    pub line: usize,
    /// `job_desc.container`, or `require "posix"`.
    pub subject: String,
    /// What becomes of it.
    pub note: String,
}

/// The remarks on the fields of a job_submit.lua, in the order of its lines.
pub fn check_submit_script(path: &Path) -> Result<Vec<Remark>, String> {
    remarks_on_fields(&read(path)?).map_err(|error| state::first_line_of(&error))
}

/// The remarks on the modules of any script. Those that can be found are loaded, and so run.
pub fn check_modules(path: &Path) -> Result<Vec<Remark>, String> {
    remarks_on_modules(&read(path)?).map_err(|error| state::first_line_of(&error))
}

fn read(path: &Path) -> Result<String, String> {
    match state::read_source(path) {
        Ok(source) => Ok(String::from_utf8_lossy(&source).into_owned()),
        Err(error) => Err(format!("{}: {error}", path.display())),
    }
}

fn state_with_slurm_table() -> mlua::Result<Lua> {
    let lua = state::new()?;
    slurm_table::install_for_controller(&lua, "")?;
    Ok(lua)
}

fn remarks_on_fields(source: &str) -> mlua::Result<Vec<Remark>> {
    let lua = state_with_slurm_table()?;
    let slurm: Table = lua.globals().get("slurm")?;
    let uses = uses_in(&tokens_of(source));
    // A script may keep values of its own in `slurm`.
    for found in &uses {
        if found.object == Object::Slurm && found.is_write {
            slurm.raw_set(found.field, true)?;
        }
    }
    let mut remarks = BTreeSet::new();
    for found in &uses {
        let (object, note) = match found.object {
            Object::TableOf(_) => continue,
            Object::Slurm => ("slurm", note_on_slurm_key(&slurm, found.field)?),
            Object::JobDesc => ("job_desc", note_on_job_desc(found)),
            Object::JobRec => ("job_rec", note_on_record(found, job_rec::has_field)),
            Object::Partition => ("partition", note_on_record(found, partition::has_field)),
            Object::Reservation => ("reservation", note_on_record(found, reservation::has_field)),
        };
        remarks.extend(note.map(|note| Remark {
            line: found.line,
            subject: format!("{object}.{}", found.field),
            note,
        }));
    }
    Ok(remarks.into_iter().collect())
}

const READS_AS_NIL: &str = "there is no such field, so it is nil";

fn note_on_slurm_key(slurm: &Table, key: &str) -> mlua::Result<Option<String>> {
    if ADVISORY_FLAGS.iter().any(|(name, _)| *name == key) {
        return Ok(Some("this flag has no effect".into()));
    }
    if slurm_table::LAZY_KEYS.contains(&key) || !slurm.raw_get::<Value>(key)?.is_nil() {
        return Ok(None);
    }
    if key.starts_with("ESLURM_") {
        return Ok(Some(
            "this error is not known, and is taken as slurm.ERROR".into(),
        ));
    }
    Ok(Some(READS_AS_NIL.into()))
}

fn note_on_job_desc(found: &Use) -> Option<String> {
    let support = fields::find(found.field).map(|field| field.support);
    if !found.is_write {
        let exists = support.is_some() || job_desc::OTHER_FIELDS.contains(&found.field);
        return (!exists).then(|| READS_AS_NIL.into());
    }
    match support.unwrap_or(Support::Refused("there is no such field to set")) {
        Support::Works => None,
        Support::Advisory(why) => Some(format!("setting it has no effect: {why}")),
        Support::Refused(why) => Some(format!("setting it refuses the job: {why}")),
    }
}

fn note_on_record(found: &Use, has_field: fn(&str) -> bool) -> Option<String> {
    if found.is_write {
        return Some("setting it refuses the job: only job_desc can be changed".into());
    }
    (!has_field(found.field)).then(|| READS_AS_NIL.into())
}

fn remarks_on_modules(source: &str) -> mlua::Result<Vec<Remark>> {
    let tokens = tokens_of(source);
    // A script that changes the search path finds modules that a new state would not.
    if tokens.windows(4).any(sets_search_path) {
        return Ok(Vec::new());
    }
    let lua = state::new()?;
    let quiet = lua.create_function(|_, ()| Ok(()))?;
    slurm_table::install(&lua, "", quiet.clone(), quiet)?;
    let require: Function = lua.globals().get("require")?;
    let mut remarks = Vec::new();
    for (position, (token, line)) in tokens.iter().enumerate() {
        let (Word("require"), Some(module)) = (token, string_argument(&tokens[position + 1..]))
        else {
            continue;
        };
        if let Err(error) = require.call::<()>(module) {
            let cause = state::first_line_of(&error);
            remarks.push(Remark {
                line: *line,
                subject: format!("require {module:?}"),
                note: format!("{cause}; install its build for Lua 5.4"),
            });
        }
    }
    Ok(remarks)
}

fn sets_search_path(tokens: &[(Token, usize)]) -> bool {
    let tokens = [0, 1, 2, 3].map(|position| tokens[position].0);
    matches!(
        tokens,
        [
            Word("package"),
            Symbol("."),
            Word("path" | "cpath"),
            Symbol("=")
        ]
    )
}

/// The string in `"NAME"`, `("NAME")`, or the `, "NAME")` of `pcall(require, "NAME")`.
fn string_argument<'a>(tokens: &[(Token<'a>, usize)]) -> Option<&'a str> {
    match tokens {
        [(Text(name), _), ..]
        | [
            (Symbol("(" | ","), _),
            (Text(name), _),
            (Symbol(")"), _),
            ..,
        ] => Some(name),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subjects(source: &str) -> Vec<String> {
        let remarks = remarks_on_fields(source).unwrap();
        let located = |remark: &Remark| format!("{} {}", remark.line, remark.subject);
        remarks.iter().map(located).collect()
    }

    #[test]
    fn objects_are_followed_into_helpers_loops_and_variables() {
        let source = r#"
            local function inner(x) x.container = "a" end
            local helpers = {}
            helpers.outer = function(count, y) inner(y) return y["colour"] end
            function slurm_job_submit(job, parts, uid)
                helpers.outer(math.max(1, 2), job)
                for name, part in pairs(parts) do print(part.total_cpus, part.size) end
                local chosen = parts[job.partition or names[1]]
                job.environment.X, job.comment = chosen.shape, slurm.jobs["1"].age
                return slurm.ESLURM_INVALID_QOS or slurm.ESLURM_TYPO
            end"#;
        let expected = [
            "2 job_desc.container",
            "4 job_desc.colour",
            "7 partition.size",
            "9 job_rec.age",
            "9 partition.shape",
            "10 slurm.ESLURM_TYPO",
        ];
        assert_eq!(subjects(source), expected);
    }

    #[test]
    fn comments_strings_and_other_variables_of_the_same_name_are_no_uses() {
        let source = r#"
            slurm.own = 1
            local function other(job) return job.a end
            function slurm_job_submit(job)
                -- job.b
                --[==[ ]] job.c ]==]
                print("job.d \" job.e", [[job.f]], site.job.g, slurm.own, job.name .. job.comment)
                for _, job in ipairs(list) do print(job.h) end
                if job.container == nil then local job = {} job.i = 1 end
                return job.last
            end"#;
        assert_eq!(subjects(source), ["10 job_desc.last"]);
        for end in 0..source.len() {
            subjects(&source[..end]);
        }
    }
}
