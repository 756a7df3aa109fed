//! Says so if the new links will not be the ones that run, or if they hide another Slurm.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use slalom_console::output;

use super::{is_link_to_slalom, runs, search_path};
use crate::catalog::SLURM_COMMANDS;

pub fn give(folder: &Path, program: &Path) {
    let (path, real, shown) = (
        search_path(),
        fs::canonicalize(folder).ok(),
        folder.display(),
    );
    let place = path
        .iter()
        .position(|listed| fs::canonicalize(listed).ok() == real);
    let (before, after) = path.split_at(place.unwrap_or(path.len()));
    let winner = commands_in(before).find(|command| !runs(command, program));
    let hidden = commands_in(after)
        .find(|command| !runs(command, program) && !is_link_to_slalom(command, program));
    match (place, winner, hidden) {
        (None, None, _) => output::hint(format_args!("{shown} is not on your PATH; add it")),
        (None, Some(winner), _) => output::hint(format_args!(
            "{shown} is not on your PATH, and {} is; put {shown} first to use Slalom",
            winner.display()
        )),
        (Some(_), Some(winner), _) => output::hint(format_args!(
            "{} comes earlier on your PATH, so it runs instead; put {shown} first to use Slalom",
            winner.display()
        )),
        (Some(_), None, Some(hidden)) => output::hint(format_args!(
            "these links hide another Slurm's commands, such as {}; `slalom link --remove` undoes that",
            hidden.display()
        )),
        (Some(_), None, None) => {}
    }
    if is_open_to_all(folder) && !is_open_to_all(program) {
        let program = program.display();
        output::hint(format_args!(
            "other users cannot reach {program}; for them, copy it to {shown} and link that"
        ));
    }
}

fn commands_in(folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let paths = folders.iter().flat_map(|folder| {
        SLURM_COMMANDS
            .iter()
            .map(|command| folder.join(command.name))
    });
    paths.filter(|path| path.is_file())
}

fn is_open_to_all(path: &Path) -> bool {
    path.ancestors()
        .all(|part| fs::metadata(part).is_ok_and(|part| part.permissions().mode() & 0o001 != 0))
}
