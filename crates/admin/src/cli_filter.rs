//! Joins the commands to Lua for cli_filter.lua, since neither crate depends on the other.

use std::path::Path;

use slalom_commands::cli_filter::{FilterOptions, FilterScript};
use slalom_console::output;
use slalom_lua::{CliFilter, CliOptions};

/// The commands' `ScriptLoader`.
pub fn load(path: &Path, cluster_name: &str) -> Result<Box<dyn FilterScript>, String> {
    let filter = CliFilter::load(path, cluster_name, print)?;
    Ok(Box::new(LuaScript(filter)))
}

/// Messages for debugging, whose level is above zero, are not shown.
fn print(level: i64, text: &str) {
    for line in text.lines() {
        match level {
            ..0 => output::error(format_args!("lua: {line}")),
            0 => output::say(format_args!("lua: {line}")),
            _ => {}
        }
    }
}

struct LuaScript(CliFilter);

impl FilterScript for LuaScript {
    fn set_defaults(&self, options: &mut FilterOptions) -> Result<bool, String> {
        self.0.set_defaults(&mut LuaOptions(options))
    }

    fn before_submit(&self, options: &mut FilterOptions, offset: u32) -> Result<bool, String> {
        self.0.before_submit(&mut LuaOptions(options), offset)
    }

    fn after_submit(&self, offset: u32, job: u32, step: Option<u32>) -> Result<bool, String> {
        self.0.after_submit(offset, job, step)
    }
}

struct LuaOptions<'a, 'b>(&'a mut FilterOptions<'b>);

impl CliOptions for LuaOptions<'_, '_> {
    fn command(&self) -> &str {
        output::name()
    }

    fn words(&self) -> Vec<String> {
        self.0.words()
    }

    fn get(&self, name: &str) -> Option<String> {
        self.0.get(name)
    }

    fn set(&mut self, name: &str, value: Option<&str>) {
        self.0.set(name, value);
    }

    fn names(&self) -> Vec<&'static str> {
        self.0.names()
    }
}
