//! Where man and the shells look for the pages and completions of the commands in a folder.

use std::env;
use std::path::{Path, PathBuf};

use slalom_console::output;

use super::home;
use crate::completion::{BASH, FISH, ZSH, script};
use crate::{catalog, manual};

/// In a comment in each file, which tells it from a real Slurm's of the same name.
pub const MARK: &str = "Written by slalom link.";
const ZSH_FILE: &str = "zsh/site-functions/_slalom";

/// Each file's path and text. `share` is empty for the usual places.
pub fn files(folder: &Path, share: &Path) -> Vec<(PathBuf, String)> {
    let (for_man, for_shells) = if share.as_os_str().is_empty() {
        usual(folder)
    } else {
        (share.into(), share.into())
    };
    // bash and fish load a file by its command's name.
    let by_name = catalog::names().flat_map(|name| {
        let bash = (
            format!("bash-completion/completions/{name}"),
            script(BASH, [name]),
        );
        [
            bash,
            (
                format!("fish/vendor_completions.d/{name}.fish"),
                script(FISH, [name]),
            ),
        ]
    });
    let scripts = by_name.chain([(ZSH_FILE.to_owned(), script(ZSH, catalog::names()))]);
    let scripts = scripts.map(|(path, text)| (for_shells.join(path), format!("{text}# {MARK}\n")));
    let pages = manual::pages().into_iter();
    pages
        .map(|(path, text)| {
            (
                for_man.join("man").join(path),
                format!(".\\\" {MARK}\n{text}"),
            )
        })
        .chain(scripts)
        .collect()
}

/// man looks beside each folder on PATH. Within a user's home, the shells look only in one place.
fn usual(folder: &Path) -> (PathBuf, PathBuf) {
    let beside = folder.parent().unwrap_or(folder).join("share");
    let own = home()
        .filter(|home| home.parent().is_some() && folder.starts_with(home))
        .map(|home| {
            let chosen = env::var_os("XDG_DATA_HOME")
                .map(PathBuf::from)
                .filter(|chosen| chosen.is_absolute());
            chosen.unwrap_or_else(|| home.join(".local/share"))
        });
    (beside.clone(), own.unwrap_or(beside))
}

/// Says where `files` went.
pub fn report(files: &[(PathBuf, String)]) {
    let (Some((page, _)), Some((zsh, _))) = (files.first(), files.last()) else {
        return;
    };
    let above = |path: &Path, levels| {
        path.ancestors()
            .nth(levels)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    output::line(format_args!(
        "Put manual pages in {}, and completions under {}",
        above(page, 2),
        above(zsh, 3)
    ));
    if !zsh.starts_with("/usr/local/share")
        && env::var("SHELL").is_ok_and(|shell| shell.ends_with("zsh"))
    {
        output::hint(format_args!(
            "for zsh, add {} to fpath in ~/.zshrc, before compinit",
            above(zsh, 1)
        ));
    }
}
