//! CliFilterPlugins: what a site or a user puts between the options of sbatch, salloc or srun and
//! the job.
//!
//! A command makes [`CliFilters`] from its configuration, and then calls, in this order:
//!
//! 1. [`CliFilters::defaults`], for options that are weaker than any that the user gives. They come
//!    from `~/.slurm/defaults` (`user_defaults.rs`) and from the site's cli_filter.lua.
//! 2. [`CliFilters::before_submit`] for each component. The script may change its options, which it
//!    sees through `options.rs`, or stop the command.
//! 3. [`CliFilters::after_submit`], once the job has its id.
//!
//! Without the key, each of these returns at once. The commands do not depend on Lua, so their
//! `main` is handed a [`ScriptLoader`].

mod options;
mod user_defaults;

use std::ffi::OsString;
use std::path::Path;

use slalom_config::{CliFilterPlugin, Contact};
use slalom_console::{Failure, output};
use slalom_model::JobId;
use slalom_options::{Given, Origin, Table};

pub use self::options::FilterOptions;

const SCRIPT_NAME: &str = "cli_filter.lua";

/// Loads the script at a path, for the cluster of that name. The error has the line and the cause.
pub type ScriptLoader = fn(&Path, &str) -> Result<Box<dyn FilterScript>, String>;

/// The functions of cli_filter.lua. Each gives whether the command may go on, or else the error
/// that the script raised.
pub trait FilterScript {
    fn set_defaults(&self, options: &mut FilterOptions) -> Result<bool, String>;
    fn before_submit(&self, options: &mut FilterOptions, offset: u32) -> Result<bool, String>;
    fn after_submit(&self, offset: u32, job: u32, step: Option<u32>) -> Result<bool, String>;
}

#[derive(Default)]
pub struct CliFilters {
    /// In the order in which they run.
    plugins: Vec<CliFilterPlugin>,
    script: Option<Box<dyn FilterScript>>,
    cluster_name: String,
    /// The script or program, and its arguments.
    words: Vec<OsString>,
}

impl CliFilters {
    pub fn load(
        contact: &Contact,
        load_script: ScriptLoader,
        words: &[OsString],
    ) -> Result<Self, Failure> {
        let plugins = &contact.hooks.cli_filters;
        if plugins.is_empty() {
            return Ok(Self::default());
        }
        let mut script = None;
        if let Some(path) = contact.hooks.cli_filter_script(&contact.site) {
            script = Some(load_script(&path, &contact.cluster_name).map_err(|cause| {
                Failure::fatal("failed to initialize cli_filter plugin").hint(cause)
            })?);
        }
        Ok(Self {
            plugins: plugins.clone(),
            script,
            cluster_name: contact.cluster_name.clone(),
            words: words.to_vec(),
        })
    }

    /// The options that go before all others of each component.
    pub fn defaults<T: Default>(&self, table: &Table<T>) -> Result<Vec<Given>, Failure> {
        let mut given = Vec::new();
        for plugin in &self.plugins {
            match (plugin, &self.script) {
                (CliFilterPlugin::UserDefaults, _) => {
                    let origin = Origin::Default(user_defaults::FILE_NAME);
                    let mut options = FilterOptions::new(table, &mut given, origin, &self.words);
                    user_defaults::apply(&mut options, &self.cluster_name);
                }
                (CliFilterPlugin::Lua, Some(script)) => {
                    let origin = Origin::Default(SCRIPT_NAME);
                    let mut options = FilterOptions::new(table, &mut given, origin, &self.words);
                    obey("setup_defaults", script.set_defaults(&mut options))?;
                }
                (CliFilterPlugin::Lua, None) => {}
            }
        }
        Ok(given)
    }

    /// `given` has all the options of the component at `offset`, weakest first.
    pub fn before_submit<T: Default>(
        &self,
        table: &Table<T>,
        offset: usize,
        given: &mut Vec<Given>,
    ) -> Result<(), Failure> {
        let Some(script) = &self.script else {
            return Ok(());
        };
        // The script is not shown values that the command is about to refuse.
        if table.apply(&mut T::default(), given).is_err() {
            return Ok(());
        }
        let mut options = FilterOptions::new(table, given, Origin::Filter, &self.words);
        obey(
            "pre_submit",
            script.before_submit(&mut options, offset as u32),
        )
    }

    /// It is too late for the script to stop anything.
    pub fn after_submit(&self, component_count: usize, job: JobId, step: Option<u32>) {
        let Some(script) = &self.script else {
            return;
        };
        for offset in 0..component_count as u32 {
            let _ = obey("post_submit", script.after_submit(offset, job.0, step));
        }
    }
}

/// As in Slurm, an error in the script is printed, and the command goes on.
fn obey(function: &str, answer: Result<bool, String>) -> Result<(), Failure> {
    match answer {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::error("cli_filter plugin terminated with error")),
        Err(cause) => {
            output::error(format_args!("cli_filter_p_{function}/lua: {cause}"));
            Ok(())
        }
    }
}
