//! The manual pages and completion scripts to install, and where man and the shells look for them.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use slalom_console::output;

use super::home_folder;
use super::ownership::DOCUMENT_MARKER;
use crate::completion::{BASH, FISH, ZSH, script};
use crate::{catalog, manual};

const ZSH_FILE: &str = "zsh/site-functions/_slalom";

/// The value of `--manuals`: a folder like /usr/share, under which the files go.
pub enum ShareFolder {
    /// Wherever man and the shells look, given the folder that has the links.
    Usual,
    Named(PathBuf),
}

impl From<&OsStr> for ShareFolder {
    fn from(value: &OsStr) -> Self {
        if value.is_empty() {
            Self::Usual
        } else {
            Self::Named(value.into())
        }
    }
}

/// Each file's path and text. The pages come first, and zsh's script last.
pub fn files(link_folder: &Path, share_folder: &ShareFolder) -> Vec<(PathBuf, String)> {
    let (for_man, for_shells) = match share_folder {
        ShareFolder::Named(folder) => (folder.clone(), folder.clone()),
        ShareFolder::Usual => (usual_for_man(link_folder), usual_for_shells(link_folder)),
    };
    let mut files = Vec::new();
    for page in manual::pages() {
        let text = format!(".\\\" {DOCUMENT_MARKER}\n{}", page.text);
        files.push((for_man.join("man").join(page.path), text));
    }
    let mut add_script = |path: &str, text: String| {
        let text = format!("{text}# {DOCUMENT_MARKER}\n");
        files.push((for_shells.join(path), text));
    };
    // bash and fish load a file by its command's name. zsh has one file for all.
    for name in catalog::program_names() {
        let bash_file = format!("bash-completion/completions/{name}");
        let fish_file = format!("fish/vendor_completions.d/{name}.fish");
        add_script(&bash_file, script(BASH, [name]));
        add_script(&fish_file, script(FISH, [name]));
    }
    add_script(ZSH_FILE, script(ZSH, catalog::program_names()));
    files
}

/// man looks in the `share` beside each folder on PATH.
fn usual_for_man(link_folder: &Path) -> PathBuf {
    link_folder.parent().unwrap_or(link_folder).join("share")
}

/// Within a user's home, the shells look only in the XDG data folder.
fn usual_for_shells(link_folder: &Path) -> PathBuf {
    let is_above_links = |home: &PathBuf| home.parent().is_some() && link_folder.starts_with(home);
    let Some(home) = home_folder().filter(is_above_links) else {
        return usual_for_man(link_folder);
    };
    match env::var_os("XDG_DATA_HOME").map(PathBuf::from) {
        Some(data_home) if data_home.is_absolute() => data_home,
        _ => home.join(".local/share"),
    }
}

/// Says where the [`files`] went.
pub fn print_locations(files: &[(PathBuf, String)]) {
    let (Some((page, _)), Some((zsh_script, _))) = (files.first(), files.last()) else {
        return;
    };
    // These are SHARE/man/man1/PAGE and SHARE/zsh/site-functions/_slalom.
    let man_folder = ancestor(page, 2).display();
    let share_folder = ancestor(zsh_script, 3).display();
    output::line(format_args!(
        "Put manual pages in {man_folder}, and completions under {share_folder}"
    ));
    let zsh_looks_there = zsh_script.starts_with("/usr/local/share");
    let uses_zsh = env::var("SHELL").is_ok_and(|shell| shell.ends_with("zsh"));
    if uses_zsh && !zsh_looks_there {
        let functions_folder = ancestor(zsh_script, 1).display();
        output::hint(format_args!(
            "for zsh, add {functions_folder} to fpath in ~/.zshrc, before compinit"
        ));
    }
}

fn ancestor(path: &Path, levels: usize) -> &Path {
    path.ancestors().nth(levels).unwrap_or(path)
}
