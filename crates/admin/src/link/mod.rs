//! `slalom link`: symbolic links with Slurm's command names, and the manual pages and completions
//! that go with them.
//!
//! Start reading at [`main`], which lists the paths and then installs or removes them. `ownership`
//! tells Slalom's files from those of a real Slurm, which are replaced only with `--force`.
//! `manuals` says where the pages and completions go, and `advice` warns about the user's PATH.

mod advice;
mod manuals;
mod ownership;

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use nix::unistd::{AccessFlags, access};
use slalom_console::{Failure, output};
use slalom_options::{Operands, Table, flag, optional, set, standard};

use self::manuals::ShareFolder;
use self::ownership::{runs_program, was_installed_by_link};
use crate::catalog;
use crate::failures::cannot;

const PACKAGED_PROGRAM: &str = "/usr/bin/slalom";

#[derive(Default)]
pub struct Options {
    force: bool,
    remove: bool,
    manuals: Option<ShareFolder>,
}

#[rustfmt::skip]
pub fn table() -> Table<Options> {
    let mut rows = vec![
        optional("manuals", "FOLDER",
            "add manual pages and completions, in the usual places or under FOLDER",
            |options: &mut Options, given| set(&mut options.manuals, Some(given.raw().into()))),
        flag("force", "replace programs and pages of those names that are not Slalom's",
            |options, _| set(&mut options.force, true)),
        flag("remove", "take them all away again",
            |options, _| set(&mut options.remove, true)),
    ];
    rows.extend(standard(true));
    Table {
        usage: "link [OPTIONS] [FOLDER]",
        summary: "Puts Slurm's command names, and slalom, in FOLDER as links to this program. \
            Without FOLDER they go\n\
            beside the program if that is on PATH and can be written to, or else in ~/.local/bin.",
        examples: &["slalom link", "slalom link --manuals ~/.local/bin", "slalom link --remove"],
        operands: Operands::Mixed,
        misuse_status: 1,
        rows,
    }
}

/// What is to be installed or removed.
struct Targets {
    /// This binary.
    program: PathBuf,
    folder: PathBuf,
    links: Vec<PathBuf>,
    /// Manual pages and completions, each with its text.
    documents: Vec<(PathBuf, String)>,
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let (options, operands) = table().parse(arguments)?;
    let program = env::current_exe().map_err(Failure::error)?;
    let folder = match &operands[..] {
        [] => default_folder(&program)?,
        [folder] => std::path::absolute(folder).map_err(Failure::error)?,
        _ => {
            return Err(Failure::error("link takes one folder")
                .hint("for example: slalom link ~/.local/bin"));
        }
    };
    let links = catalog::program_names()
        .map(|name| folder.join(name))
        .collect();
    let documents = match &options.manuals {
        Some(share_folder) => manuals::files(&folder, share_folder),
        None if options.remove => manuals::files(&folder, &ShareFolder::Usual),
        None => Vec::new(),
    };
    let targets = Targets {
        program,
        folder,
        links,
        documents,
    };
    if options.remove {
        targets.remove(options.force)?;
    } else {
        targets.install(options.force)?;
    }
    Ok(0)
}

impl Targets {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let documents = self.documents.iter().map(|(path, _)| path);
        self.links.iter().chain(documents)
    }

    fn remove(&self, force: bool) -> Result<(), Failure> {
        if !force && is_folder_of(&self.folder, Path::new(PACKAGED_PROGRAM)) {
            return Err(Failure::error("the links in /usr/bin are a package's")
                .hint("nothing was changed; remove the package, or add --force"));
        }
        let installed: Vec<&PathBuf> = self
            .paths()
            .filter(|path| was_installed_by_link(path, &self.program))
            .collect();
        for path in &installed {
            fs::remove_file(path).map_err(|error| cannot("remove", path, error))?;
        }
        output::line(format_args!("Removed {} links and files", installed.len()));
        Ok(())
    }

    fn install(&self, force: bool) -> Result<(), Failure> {
        if !force {
            self.refuse_foreign_files()?;
        }
        // Relative links beside the program still work when their folder is moved, or packaged.
        let link_target = match self.program.file_name() {
            Some(name) if is_folder_of(&self.folder, &self.program) => Path::new(name),
            _ => &self.program,
        };
        for link in &self.links {
            if !runs_program(link, &self.program) {
                replace(link, || symlink(link_target, link))?;
            }
        }
        let count = self.links.len();
        let folder = self.folder.display();
        output::line(format_args!("Linked {count} commands in {folder}"));
        for (path, text) in &self.documents {
            replace(path, || fs::write(path, text))?;
        }
        manuals::print_locations(&self.documents);
        advice::print_hints(&self.folder, &self.program);
        Ok(())
    }

    fn refuse_foreign_files(&self) -> Result<(), Failure> {
        for path in self.paths() {
            // A link that leads nowhere counts: it may be another program's, on an unmounted disk.
            let is_foreign = path.symlink_metadata().is_ok()
                && !was_installed_by_link(path, &self.program)
                && !runs_program(path, &self.program);
            if !is_foreign {
                continue;
            }
            let what = if self.links.contains(path) {
                "is another program"
            } else {
                "is another program's"
            };
            return Err(Failure::error(format_args!("{} {what}", path.display()))
                .hint("nothing was changed; choose another folder, or replace it with --force"));
        }
        Ok(())
    }
}

/// The program's own folder if that is on PATH and writable, or else ~/.local/bin.
fn default_folder(program: &Path) -> Result<PathBuf, Failure> {
    for folder in folders_on_path() {
        if is_folder_of(&folder, program) && access(&folder, AccessFlags::W_OK).is_ok() {
            return Ok(folder);
        }
    }
    match home_folder() {
        Some(home) => Ok(home.join(".local/bin")),
        None => Err(Failure::error("name a folder for the links")
            .hint("there is no home folder to put them in")),
    }
}

fn home_folder() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}

fn folders_on_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn is_folder_of(folder: &Path, program: &Path) -> bool {
    fs::canonicalize(folder).is_ok_and(|folder| program.parent() == Some(&folder))
}

/// Creates `path`. Whatever is there is removed first, so that nothing is written through a link.
fn replace(path: &Path, create: impl FnOnce() -> io::Result<()>) -> Result<(), Failure> {
    let cleared = match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            path.parent().map_or(Ok(()), fs::create_dir_all)
        }
        removed => removed,
    };
    cleared
        .and_then(|()| create())
        .map_err(|error| cannot("write", path, error))
}
