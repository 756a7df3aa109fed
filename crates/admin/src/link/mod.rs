//! `slalom link`: symbolic links by Slurm's names, and the manual pages and completions that go with them.

mod advice;
mod manuals;

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::{AccessFlags, access};
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, optional, set, standard};

use crate::catalog;

/// In packaging/launcher.c, which a wheel has in place of each link.
const LAUNCHER_MARK: &str = "cannot start the slalom beside";
/// No launcher, manual page or script of ours is larger.
const MARKED_LIMIT_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Options {
    force: bool,
    remove: bool,
    /// Empty for the usual places.
    manuals: Option<PathBuf>,
}

pub fn table() -> Table<Options> {
    let rows = [
        optional(
            "manuals",
            "FOLDER",
            "add manual pages and completions, in the usual places or under FOLDER",
            |options: &mut Options, given| set(&mut options.manuals, Some(given.raw().into())),
        ),
        flag(
            "force",
            "replace programs and pages of those names that are not Slalom's",
            |options: &mut Options, _| set(&mut options.force, true),
        ),
        flag(
            "remove",
            "take them all away again",
            |options: &mut Options, _| set(&mut options.remove, true),
        ),
    ];
    Table {
        usage: "link [OPTIONS] [FOLDER]",
        summary: "Puts Slurm's command names, and slalom, in FOLDER as links to this program. Without FOLDER they go\n\
                  beside the program if that is on PATH and can be written to, or else in ~/.local/bin.",
        examples: &[
            "slalom link",
            "slalom link --manuals ~/.local/bin",
            "slalom link --remove",
        ],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows: rows.into_iter().chain(standard(true)).collect(),
    }
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let program = env::current_exe().map_err(Failure::error)?;
    let folder = match &operands[..] {
        [] => usual_folder(&program)?,
        [folder] => std::path::absolute(folder).map_err(Failure::error)?,
        _ => {
            return Err(Failure::error("link takes one folder")
                .hint("for example: slalom link ~/.local/bin"));
        }
    };
    let links: Vec<_> = catalog::names().map(|name| folder.join(name)).collect();
    let share = options.manuals.or(options.remove.then(PathBuf::new));
    let files = share.map_or(Vec::new(), |share| manuals::files(&folder, &share));
    let paths = || links.iter().chain(files.iter().map(|(path, _)| path));
    let is_placed = |path: &Path| is_link_to_slalom(path, &program) || bears(path, manuals::MARK);

    if options.remove && !options.force && is_beside(&folder, Path::new("/usr/bin/slalom")) {
        return Err(Failure::error("the links in /usr/bin are a package's")
            .hint("nothing was changed; remove the package, or add --force"));
    }
    if options.remove {
        let placed: Vec<_> = paths().filter(|path| is_placed(path)).collect();
        placed.iter().try_for_each(|path| {
            fs::remove_file(path).map_err(|error| failed("remove", path, &error))
        })?;
        output::line(format_args!("Removed {} links and files", placed.len()));
        return Ok(0);
    }
    // A link that leads nowhere may be another program's, on a disk that is away.
    let is_taken = |path: &&PathBuf| {
        path.symlink_metadata().is_ok() && !is_placed(path) && !runs(path, &program)
    };
    if let Some(taken) = paths().find(is_taken).filter(|_| !options.force) {
        let what = if links.contains(taken) {
            "is another program"
        } else {
            "is another program's"
        };
        return Err(Failure::error(format_args!("{} {what}", taken.display()))
            .hint("nothing was changed; choose another folder, or replace it with --force"));
    }
    // Links beside the program still work when their folder is moved, or packaged.
    let target = program
        .file_name()
        .filter(|_| is_beside(&folder, &program))
        .map_or(&*program, Path::new);
    for link in links.iter().filter(|link| !runs(link, &program)) {
        replace(link, |link| symlink(target, link))?;
    }
    output::line(format_args!(
        "Linked {} commands in {}",
        links.len(),
        folder.display()
    ));
    files
        .iter()
        .try_for_each(|(path, text)| replace(path, |path| fs::write(path, text)))?;
    manuals::report(&files);
    advice::give(&folder, &program);
    Ok(0)
}

fn usual_folder(program: &Path) -> Result<PathBuf, Failure> {
    let is_fit =
        |folder: &PathBuf| is_beside(folder, program) && access(folder, AccessFlags::W_OK).is_ok();
    let folder = search_path()
        .into_iter()
        .find(is_fit)
        .or_else(|| Some(home()?.join(".local/bin")));
    folder.ok_or_else(|| {
        Failure::error("name a folder for the links").hint("there is no home folder to put them in")
    })
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn is_beside(folder: &Path, program: &Path) -> bool {
    fs::canonicalize(folder).is_ok_and(|folder| program.parent() == Some(&folder))
}

/// Whether calling `path` starts this very program.
fn runs(path: &Path, program: &Path) -> bool {
    fs::canonicalize(path).is_ok_and(|file| {
        file == program || file.with_file_name("slalom") == program && bears(&file, LAUNCHER_MARK)
    })
}

/// To this copy or another, even one that has gone.
fn is_link_to_slalom(path: &Path, program: &Path) -> bool {
    fs::read_link(path).is_ok_and(|target| target.ends_with("slalom") || runs(path, program))
}

fn bears(path: &Path, mark: &str) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() < MARKED_LIMIT_BYTES)
        && fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(mark))
}

/// Whatever is there goes first, so that nothing is written through a link.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Failure> {
    let removed = fs::remove_file(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => path.parent().map_or(Ok(()), fs::create_dir_all),
        _ => Err(error),
    });
    removed
        .and_then(|()| make(path))
        .map_err(|error| failed("write", path, &error))
}

fn failed(doing: &str, path: &Path, error: &io::Error) -> Failure {
    Failure::error(format_args!("cannot {doing} {}: {error}", path.display()))
}
