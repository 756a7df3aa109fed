//! Whether this program lies where root and every user can rely on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slalom_console::{Failure, output};

/// Its path, if all users can run it and only root can replace it: root will run it at every boot.
pub fn shared() -> Result<PathBuf, Failure> {
    let program = std::env::current_exe()
        .and_then(fs::canonicalize)
        .map_err(Failure::error)?;
    let Some(flaw) = program.ancestors().find_map(flaw) else {
        return Ok(program);
    };
    let copy = "/usr/local/bin/slalom";
    let advice = match program == Path::new(copy) {
        true => "give it and the folders above it to root, with mode 755".to_owned(),
        false => {
            format!("run `sudo install -m 755 {program:?} {copy}`, and then `sudo {copy} init`")
        }
    };
    Err(Failure::error(format_args!(
        "a cluster cannot be run from {}: {flaw}",
        program.display()
    ))
    .hint(format_args!("nothing was changed; {advice}")))
}

fn flaw(path: &Path) -> Option<String> {
    let found = path.metadata().ok()?;
    // With an ACL, the group's bits are the most that any user or group named in it may do.
    let group_is_root = found.gid() == 0 && !has_acl(path);
    let writers = if group_is_root { 0o002 } else { 0o022 };
    let needed = if found.is_dir() { 0o001 } else { 0o005 };
    let path = path.display();
    if found.uid() != 0 || found.mode() & writers != 0 {
        Some(format!(
            "someone other than root could replace it, by writing to {path}"
        ))
    } else {
        (found.mode() & needed != needed)
            .then(|| format!("other users cannot run it, since {path} is closed to them"))
    }
}

fn has_acl(path: &Path) -> bool {
    rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok()
}

/// Users will type Slurm's names, on the usual PATH.
pub fn advise_on_links(program: &Path) {
    let first = ["/usr/local/bin/sbatch", "/usr/bin/sbatch"]
        .into_iter()
        .find_map(|path| fs::canonicalize(path).ok());
    if first.as_deref() != Some(program) {
        output::hint(
            "users do not have Slalom's sbatch and the rest yet; run `slalom link /usr/local/bin`",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_an_acl_lets_another_user_replace_is_not_trusted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let set = |entries: &str| {
            let status = std::process::Command::new("setfacl")
                .args(["-m", entries])
                .arg(file.path())
                .status();
            status.is_ok_and(|status| status.success())
        };
        if !nix::unistd::geteuid().is_root() || !set("o::rx,u:65534:rx") {
            return eprintln!("skipped: it needs root and setfacl");
        }
        assert_eq!(flaw(file.path()), None);
        assert!(set("u:65534:rwx"));
        assert!(flaw(file.path()).unwrap().contains("could replace it"));
    }
}
