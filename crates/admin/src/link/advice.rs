//! Hints for when the new links will not be the ones that run, or hide another Slurm.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use slalom_console::output;

use super::folders_on_path;
use super::ownership::{is_link_to_slalom, runs_program};
use crate::catalog::SLURM_COMMANDS;

const OTHERS_EXECUTE: u32 = 0o001;

/// `folder` has the links, which lead to `program`.
pub fn print_hints(folder: &Path, program: &Path) {
    if let Some(hint) = hint_about_path(folder, program) {
        output::hint(hint);
    }
    if is_reachable_by_all(folder) && !is_reachable_by_all(program) {
        let folder = folder.display();
        let program = program.display();
        output::hint(format_args!(
            "other users cannot reach {program}; for them, copy it to {folder} and link that"
        ));
    }
}

fn hint_about_path(folder: &Path, program: &Path) -> Option<String> {
    let on_path = folders_on_path();
    let real_folder = fs::canonicalize(folder).ok();
    let position = on_path
        .iter()
        .position(|listed| fs::canonicalize(listed).ok() == real_folder);
    let (earlier, later) = on_path.split_at(position.unwrap_or(on_path.len()));
    let is_on_path = position.is_some();
    let folder = folder.display();

    if let Some(other) = slurm_commands_in(earlier).find(|path| !runs_program(path, program)) {
        let other = other.display();
        let problem = if is_on_path {
            format!("{other} comes earlier on your PATH, so it runs instead")
        } else {
            format!("{folder} is not on your PATH, and {other} is")
        };
        return Some(format!("{problem}; put {folder} first to use Slalom"));
    }
    if !is_on_path {
        return Some(format!("{folder} is not on your PATH; add it"));
    }
    let hidden = slurm_commands_in(later)
        .find(|path| !runs_program(path, program) && !is_link_to_slalom(path, program))?;
    Some(format!(
        "these links hide another Slurm's commands, such as {}; `slalom link --remove` undoes that",
        hidden.display()
    ))
}

/// The files in these folders that have the name of one of Slurm's commands.
fn slurm_commands_in(folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let paths = folders.iter().flat_map(|folder| {
        SLURM_COMMANDS
            .iter()
            .map(|command| folder.join(command.name))
    });
    paths.filter(|path| path.is_file())
}

/// Whether all users may execute it, and may search each folder above it.
fn is_reachable_by_all(path: &Path) -> bool {
    path.ancestors().all(|ancestor| {
        fs::metadata(ancestor)
            .is_ok_and(|metadata| metadata.permissions().mode() & OTHERS_EXECUTE != 0)
    })
}
