//! Finds a libpmix to load.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::geteuid;

use super::Setup;
use super::library::Library;

const SYSTEM_LIBRARY: &str = "libpmix.so.2";

/// Loads the library that a server would try first. Returns its name, or why it does not load.
pub fn try_library(configured: Option<&Path>) -> Result<String, String> {
    let path = configured.unwrap_or(SYSTEM_LIBRARY.as_ref());
    Library::load(path.as_os_str())
        .map(|_| path.display().to_string())
        .map_err(|error| error.to_string())
}

/// Loads the configured library, if there is one. Otherwise it tries the system's, and then one
/// that a task has loaded, which is how the library of a conda prefix or a wheel is found.
pub fn find_library(setup: &Setup) -> Result<Library, libloading::Error> {
    if let Some(path) = &setup.library {
        return Library::load(path.as_os_str());
    }
    Library::load(SYSTEM_LIBRARY.as_ref())
        .or_else(|error| load_a_tasks_library(&setup.world.name).ok_or(error))
}

fn load_a_tasks_library(world: &str) -> Option<Library> {
    for process in fs::read_dir("/proc").ok()?.flatten() {
        if !is_task(&process, world) {
            continue;
        }
        let maps = fs::read_to_string(process.path().join("maps")).unwrap_or_default();
        for path in pmix_libraries_in(&maps) {
            if let Ok(library) = Library::load(path.as_ref()) {
                return Some(library);
            }
        }
    }
    None
}

/// Whether this entry of /proc is a process of our user's that has the world's variables.
fn is_task(process: &fs::DirEntry, world: &str) -> bool {
    if !process
        .metadata()
        .is_ok_and(|metadata| metadata.uid() == geteuid().as_raw())
    {
        return false;
    }
    let wanted = format!("PMIX_NAMESPACE={world}");
    let variables = fs::read(process.path().join("environ")).unwrap_or_default();
    variables
        .split(|byte| *byte == 0)
        .any(|variable| variable == wanted.as_bytes())
}

fn pmix_libraries_in(maps: &str) -> BTreeSet<&str> {
    let paths = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let is_pmix = |path: &&str| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with("libpmix"))
    };
    paths.filter(is_pmix).collect()
}
