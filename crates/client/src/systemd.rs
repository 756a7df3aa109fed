//! Talking to systemd through its own commands, and writing paths as its units need them.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use nix::unistd::geteuid;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Systemd {
    System,
    /// The calling user's own.
    User,
}

/// What the program prints. If it fails, the error has its own words.
pub fn run(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let output = command(program, arguments)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().replace('\n', " ");
    ensure!(
        output.status.success(),
        "`{program} {}` failed: {}",
        arguments.join(" "),
        text(&output.stderr)
    );
    Ok(text(&output.stdout))
}

fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    // Without it, as under cron or su, systemctl does not find the user's systemd.
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", geteuid()));
    }
    command.args(arguments).stdin(Stdio::null());
    command
}

/// Many containers have systemctl and no systemd. The exit status would also count a failed unit as
/// a no.
pub fn is_running() -> bool {
    let state = command("systemctl", &["is-system-running"])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    !matches!(state.trim_ascii(), b"" | b"offline" | b"unknown")
}

impl Systemd {
    pub fn control(self, arguments: &[&str]) -> anyhow::Result<()> {
        let scope: &[&str] = if self == Self::User { &["--user"] } else { &[] };
        run("systemctl", &[scope, arguments].concat()).map(drop)
    }

    pub fn is_active(self, unit: &str) -> bool {
        self.control(&["is-active", unit]).is_ok()
    }
}

/// For a setting that takes the rest of its line. Paths that systemd refuses, or reads in two ways,
/// are refused.
pub fn literal(path: &Path) -> anyhow::Result<String> {
    let is_odd = |letter: char| letter.is_control() || "\"'\\$".contains(letter);
    let text = path
        .to_str()
        .filter(|text| !text.contains(is_odd) && !text.ends_with(' '));
    let text = text.with_context(|| {
        format!("a unit cannot name {path:?}, because of a special character in it")
    })?;
    Ok(text.replace('%', "%%"))
}

/// As one word of a command line.
pub fn quoted(path: &Path) -> anyhow::Result<String> {
    Ok(format!("\"{}\"", literal(path)?))
}
