//! `slalom link`: symbolic links by Slurm's names.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{fs, io};

use crate::commands::SLURM_COMMANDS;
use crate::failure::Failure;
use crate::options::{Operands, Table, flag, standard};
use crate::output;

#[derive(Default)]
struct Options {
    force: bool,
}

fn table() -> Table<Options> {
    let mut rows =
        vec![flag("force", "replace programs of those names that are not Slalom", |options: &mut Options, _| {
            options.force = true;
            Ok(())
        })];
    rows.extend(standard(true));
    Table {
        usage: "link [--force] FOLDER",
        summary: "Puts Slurm's command names, and slalom, in FOLDER as links to this program.",
        examples: &["slalom link ~/.local/bin"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let [folder] = &operands[..] else {
        return Err(Failure::error("link takes one folder").hint("for example: slalom link ~/.local/bin"));
    };
    let folder = Path::new(folder);
    let failed = |error: io::Error| Failure::error(format_args!("cannot link in {}: {error}", folder.display()));
    let program = std::env::current_exe().map_err(failed)?;
    let names = SLURM_COMMANDS.iter().map(|command| command.name).chain(["slalom"]);
    let is_done = |link: &Path| fs::canonicalize(link).is_ok_and(|target| target == program);
    let links: Vec<_> = names.map(|name| folder.join(name)).filter(|link| !is_done(link)).collect();
    let is_ours = |link: &Path| fs::read_link(link).is_ok_and(|target| target.ends_with("slalom"));
    if let Some(taken) = links.iter().find(|link| !options.force && link.exists() && !is_ours(link)) {
        return Err(Failure::error(format_args!("{} is another program", taken.display()))
            .hint("nothing was changed; choose another folder, or replace it with --force"));
    }
    fs::create_dir_all(folder).map_err(failed)?;
    for link in links {
        let _ = fs::remove_file(&link);
        symlink(&program, link).map_err(failed)?;
    }
    output::line(format_args!("Linked {} commands in {}", SLURM_COMMANDS.len() + 1, folder.display()));
    Ok(0)
}
