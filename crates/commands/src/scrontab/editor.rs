//! `scrontab -e`: lets the user edit the table in a temporary file.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;

use slalom_client::Client;
use slalom_console::{Failure, output};
use slalom_protocol::calls;
use tempfile::TempPath;

use super::{install, read_file};

/// What a user who has no table starts from.
const TEMPLATE: &str = "\
# Each entry is a job that recurs. #SCRON lines hold sbatch's options for the entry that follows them.
#
# minute (0-59)  hour (0-23)  day (1-31)  month (1-12, jan)  weekday (0-7, sun)  command
#
# #SCRON --time=10 --output=backup.log --open-mode=append
# 30 2 * * mon-fri  ./backup.sh
";

/// What was typed is never lost: a table that is refused is edited again, or else left in its file.
pub fn edit(client: &Client, uid: u32) -> Result<(), Failure> {
    let stored = client.call(calls::crontab(uid))?;
    let old_text = stored.unwrap_or_else(|| TEMPLATE.to_owned());
    let mut file = temporary_copy(&old_text)
        .map_err(|error| Failure::error(format_args!("cannot make a file to edit: {error}")))?;
    loop {
        run_editor(&file)?;
        let Err(failure) = install_if_changed(client, uid, &file, &old_text) else {
            return Ok(());
        };
        let status = failure.report();
        if !wants_another_try() {
            file.disable_cleanup(true);
            let hint = format!("your edits are in {}", file.display());
            return Err(Failure::silent(status).hint(hint));
        }
    }
}

fn temporary_copy(text: &str) -> io::Result<TempPath> {
    let file = tempfile::Builder::new().prefix("scrontab-").tempfile()?;
    let path = file.into_temp_path();
    std::fs::write(&path, text)?;
    Ok(path)
}

fn run_editor(file: &Path) -> Result<(), Failure> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .filter_map(|variable| std::env::var(variable).ok())
        .find(|value| !value.is_empty())
        .unwrap_or_else(|| "vi".to_owned());
    // A shell runs it, because the variable may hold arguments too.
    let status = Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$0\"")])
        .arg(file)
        .status();
    if !status.is_ok_and(|status| status.success()) {
        let line = format!("{editor} failed, so the crontab was not changed");
        return Err(Failure::error(line));
    }
    Ok(())
}

fn install_if_changed(
    client: &Client,
    uid: u32,
    file: &Path,
    old_text: &str,
) -> Result<(), Failure> {
    let text = read_file(file)?;
    if text == old_text {
        return Ok(());
    }
    install(client, uid, text)
}

fn wants_another_try() -> bool {
    if !io::stdin().is_terminal() {
        return false;
    }
    output::complain("Edit it again? (y/n)");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && answer.trim_start().starts_with(['y', 'Y'])
}
