//! A new Lua state, which finds the modules that the host's distribution has installed for Lua 5.4,
//! and a script's way into it.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use mlua::{Lua, LuaOptions, StdLib, Table, Value};

/// The name by which Lua's errors call the crate's own Lua code.
pub(crate) const PRELUDE_NAME: &str = "prelude";

const MAX_SOURCE_MEGABYTES: u64 = 8;
const MAX_SOURCE_BYTES: u64 = MAX_SOURCE_MEGABYTES * 1024 * 1024;
const MAX_ERROR_CHARACTERS: usize = 1000;

/// The functions of `debug` that only look. The others could lift the time limit, or reach into the
/// values that Rust has lent to the script.
const DEBUG_FUNCTIONS: [&str; 2] = ["getinfo", "traceback"];

pub(crate) fn new() -> mlua::Result<Lua> {
    // SAFETY: this allows the `debug` library, which is cut down before any script runs, and C
    // modules. Those are native code that the site's own script names, and are trusted as far as
    // the NSS modules that the same process loads.
    let lua = unsafe { Lua::unsafe_new_with(StdLib::ALL, LuaOptions::new()) };
    let package: Table = lua.globals().get("package")?;

    let whole_debug: Table = lua.globals().get("debug")?;
    let debug = lua.create_table()?;
    for name in DEBUG_FUNCTIONS {
        debug.set(name, whole_debug.get::<Value>(name)?)?;
    }
    lua.globals().set("debug", &debug)?;
    package.get::<Table>("loaded")?.set("debug", debug)?;

    let architecture = std::env::consts::ARCH;
    let for_lua = "/usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua";
    let for_c = format!(
        "/usr/lib/{architecture}-linux-gnu/lua/5.4/?.so;/usr/lib64/lua/5.4/?.so;\
         /usr/lib/lua/5.4/?.so"
    );
    extend_search_path(&package, "path", for_lua)?;
    extend_search_path(&package, "cpath", &for_c)?;
    Ok(lua)
}

/// Lua's own path has only /usr/local and the current folder. The latter is taken out: it may be
/// one that other users can write to.
fn extend_search_path(package: &Table, key: &str, more: &str) -> mlua::Result<()> {
    let own: String = package.get(key)?;
    let mut patterns: Vec<&str> = own.split(';').collect();
    patterns.retain(|pattern| pattern.starts_with('/'));
    patterns.push(more);
    package.set(key, patterns.join(";"))
}

pub(crate) fn read_source(path: &Path) -> io::Result<Arc<[u8]>> {
    let mut source = Vec::new();
    File::open(path)?
        .take(MAX_SOURCE_BYTES + 1)
        .read_to_end(&mut source)?;
    if source.len() as u64 > MAX_SOURCE_BYTES {
        return Err(io::Error::other(format!(
            "it is over {MAX_SOURCE_MEGABYTES} MB"
        )));
    }
    Ok(source.into())
}

/// Runs a script's top level. Its errors will call it `name`.
pub(crate) fn run(lua: &Lua, name: &str, source: &[u8]) -> mlua::Result<()> {
    // As when Lua reads a file itself, a byte-order mark and a `#!` line are skipped. That line is
    // made a comment, so that the other lines keep their numbers.
    let mut source = source
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(source)
        .to_vec();
    if source.starts_with(b"#") {
        source.splice(..0, *b"--");
    }
    lua.load(source).set_name(format!("={name}")).exec()
}

/// The error that a Rust callback raised, if it came from one.
pub(crate) fn innermost(error: &mlua::Error) -> &mlua::Error {
    match error {
        mlua::Error::CallbackError { cause, .. } => innermost(cause),
        other => other,
    }
}

/// An error as one line, which starts with the file and the line where those are known.
pub(crate) fn first_line_of(error: &mlua::Error) -> String {
    let message = match innermost(error) {
        mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => message,
        other => return other.to_string(),
    };
    let mut lines = message.lines();
    let mut text = lines.next().unwrap_or_default().to_owned();
    // Why a C module does not load is on the second line.
    if text.contains("error loading module") {
        text.push(' ');
        text.push_str(lines.next().unwrap_or_default().trim());
    }
    let text = text.trim_end_matches(':');
    text.chars().take(MAX_ERROR_CHARACTERS).collect()
}
