//! Checks that this program lies where root and every user can rely on it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use slalom_console::{Failure, output};

const USUAL_PATH: &str = "/usr/local/bin/slalom";

const GROUP_WRITE: u32 = 0o020;
const OTHERS_READ: u32 = 0o004;
const OTHERS_WRITE: u32 = 0o002;
const OTHERS_EXECUTE: u32 = 0o001;

/// This program's path, if all users can run it and only root can replace it. Root will run it at
/// every boot.
pub fn trusted_path() -> Result<PathBuf, Failure> {
    let program = std::env::current_exe()
        .and_then(fs::canonicalize)
        .map_err(Failure::error)?;
    let Some(problem) = program.ancestors().find_map(permission_problem) else {
        return Ok(program);
    };
    let advice = if program == Path::new(USUAL_PATH) {
        "give it and the folders above it to root, with mode 755".to_owned()
    } else {
        format!(
            "run `sudo install -m 755 {program:?} {USUAL_PATH}`, and then `sudo {USUAL_PATH} init`"
        )
    };
    let program = program.display();
    let text = format!("a cluster cannot be run from {program}: {problem}");
    Err(Failure::error(text).hint(format_args!("nothing was changed; {advice}")))
}

/// What is wrong with the owner or the mode of the program, or of a folder above it.
fn permission_problem(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    // With an ACL, the group's bits are the most that any user or group named in it may do.
    let group_is_only_root = metadata.gid() == 0 && !has_acl(path);
    let forbidden_bits = if group_is_only_root {
        OTHERS_WRITE
    } else {
        OTHERS_WRITE | GROUP_WRITE
    };
    let needed_bits = if metadata.is_dir() {
        OTHERS_EXECUTE
    } else {
        OTHERS_EXECUTE | OTHERS_READ
    };
    let path = path.display();
    if metadata.uid() != 0 || metadata.mode() & forbidden_bits != 0 {
        return Some(format!(
            "someone other than root could replace it, by writing to {path}"
        ));
    }
    if metadata.mode() & needed_bits != needed_bits {
        return Some(format!(
            "other users cannot run it, since {path} is closed to them"
        ));
    }
    None
}

fn has_acl(path: &Path) -> bool {
    rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0_u8; 0]).is_ok()
}

/// Suggests `slalom link`, unless the first sbatch on the usual PATH is this program.
pub fn hint_if_not_linked(program: &Path) {
    let sbatch = ["/usr/local/bin/sbatch", "/usr/bin/sbatch"]
        .into_iter()
        .find_map(|path| fs::canonicalize(path).ok());
    if sbatch.as_deref() != Some(program) {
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
        let set_acl = |entries: &str| {
            let status = std::process::Command::new("setfacl")
                .args(["-m", entries])
                .arg(file.path())
                .status();
            status.is_ok_and(|status| status.success())
        };
        if !nix::unistd::geteuid().is_root() || !set_acl("o::rx,u:65534:rx") {
            eprintln!("skipped: it needs root and setfacl");
            return;
        }
        assert_eq!(permission_problem(file.path()), None);
        assert!(set_acl("u:65534:rwx"));
        let problem = permission_problem(file.path()).unwrap();
        assert!(problem.contains("could replace it"));
    }
}
