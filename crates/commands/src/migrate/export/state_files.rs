//! Reads from Slurm's StateSaveLocation the two things that no command shows: a waiting job's
//! environment, and where one of its script's arguments ends and the next begins.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Slurm saves its jobs five seconds after a change, or later if it is busy.
const SAVE_DELAY: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const COUNT_BYTES: usize = 4;

pub struct StateFiles {
    folder: PathBuf,
    /// Each script's path with its arguments, by all those words joined with spaces.
    commands: HashMap<Vec<u8>, BTreeSet<Vec<Vec<u8>>>>,
    /// Why the file that has those could not be read.
    failure: Option<String>,
}

impl StateFiles {
    /// `shown` are the jobs' commands, as squeue shows them. It first waits for Slurm to save a job
    /// that was submitted at `last_submission`.
    pub fn read(folder: &Path, shown: &HashSet<&[u8]>, last_submission: SystemTime) -> Self {
        let path = folder.join("job_state");
        let began = Instant::now();
        // Slurm takes the file away for a moment whenever it writes a new one.
        let read = loop {
            let modified = path.metadata().and_then(|file| file.modified());
            let is_late = shown.is_empty() || began.elapsed() >= SAVE_DELAY;
            if is_late || modified.is_ok_and(|at| at >= last_submission) {
                let read = std::fs::read(&path);
                if is_late || read.is_ok() {
                    break read;
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        let mut commands: HashMap<_, BTreeSet<_>> = HashMap::new();
        let jobs = read.as_deref().unwrap_or_default();
        for start in 0..jobs.len() {
            let Some(words) = words_at(&jobs[start..]) else {
                continue;
            };
            let joined = words.join(&b' ');
            if shown.contains(&words[0][..]) || shown.contains(&joined[..]) {
                commands.entry(joined).or_default().insert(words);
            }
        }
        Self {
            folder: folder.to_owned(),
            commands,
            failure: read
                .err()
                .map(|error| format!("{}: {error}", path.display())),
        }
    }

    /// The variables as `NAME=VALUE`, each ended by a zero byte. An array has one for all its tasks.
    pub fn environment(&self, job: u32) -> io::Result<Vec<u8>> {
        let path = self
            .folder
            .join(format!("hash.{}/job.{job}/environment", job % 10));
        let file = std::fs::read(path)?;
        match file.split_first_chunk::<COUNT_BYTES>() {
            Some((count, variables))
                if u32::from_ne_bytes(*count) as usize
                    == memchr::memchr_iter(0, variables).count() =>
            {
                Ok(variables.to_vec())
            }
            _ => Err(io::Error::other("its file is damaged")),
        }
    }

    /// The script's path and its arguments, or why they are not known.
    ///
    /// `command` is what squeue shows: the path, which older versions follow with the arguments.
    /// `submit_line` ends with the script's name and the arguments, all without their quotes.
    pub fn words_of(&self, command: &[u8], submit_line: &[u8]) -> Result<Vec<Vec<u8>>, &str> {
        if let Some(failure) = &self.failure {
            return Err(failure);
        }
        let name = command
            .rsplit(|byte| *byte == b'/')
            .next()
            .unwrap_or(command);
        let mut tails: Vec<&[u8]> = memchr::memmem::find_iter(submit_line, name)
            .map(|start| &submit_line[start + name.len()..])
            .filter(|tail| tail.is_empty() || tail.starts_with(b" "))
            .collect();
        if submit_line.is_empty() {
            tails.push(b"");
        }
        let known = tails
            .iter()
            .filter_map(|tail| self.commands.get(&[command, tail].concat()));
        let mut found = known.flatten();
        match (found.next(), found.next()) {
            (Some(words), None) => Ok(words.clone()),
            (Some(_), Some(_)) => Err("another job's differ from them only in their quotes"),
            (None, _) => Err("its state file does not have them"),
        }
    }
}

/// A list of words, if one begins here. The file has a list as a count and then each word's length
/// and bytes, with a zero at the end. Numbers have four bytes, the highest first.
fn words_at(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (count, mut rest) = number_at(bytes)?;
    let mut words = Vec::new();
    for _ in 0..count {
        let (length, after) = number_at(rest)?;
        let (word, after) = after.split_at_checked(length)?;
        let word = word.strip_suffix(b"\0").filter(|word| !word.contains(&0))?;
        words.push(word.to_vec());
        rest = after;
    }
    (count > 0).then_some(words)
}

fn number_at(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (number, rest) = bytes.split_first_chunk::<COUNT_BYTES>()?;
    Some((u32::from_be_bytes(*number) as usize, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words that are found for a job, joined by bars, if Slurm's file has these commands.
    fn found(commands: &[&[&str]], command: &str, submit_line: &str) -> Option<String> {
        let mut file = vec![0xff; 7];
        for words in commands {
            file.extend((words.len() as u32).to_be_bytes());
            for word in *words {
                file.extend((word.len() as u32 + 1).to_be_bytes());
                file.extend([word.as_bytes(), b"\0"].concat());
            }
            file.extend([0, 0, 0, 0, 0xfe]);
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("job_state"), file).unwrap();
        let state = StateFiles::read(
            folder.path(),
            &[command.as_bytes()].into(),
            SystemTime::UNIX_EPOCH,
        );
        let words = state
            .words_of(command.as_bytes(), submit_line.as_bytes())
            .ok()?;
        Some(String::from_utf8(words.join(&b'|')).unwrap())
    }

    #[test]
    fn arguments_keep_their_spaces_whichever_way_the_command_is_shown() {
        let commands: &[&[&str]] = &[
            &["/h/job.sh", "a b", "c"],
            &["/h/job.sh"],
            &["/h/job.sh", "c"],
        ];
        let line = "sbatch -J job.sh ./job.sh a b c";
        assert_eq!(
            found(commands, "/h/job.sh", line).unwrap(),
            "/h/job.sh|a b|c"
        );
        assert_eq!(
            found(commands, "/h/job.sh a b c", line).unwrap(),
            "/h/job.sh|a b|c"
        );
        assert_eq!(
            found(commands, "/h/job.sh", "sbatch job.sh").unwrap(),
            "/h/job.sh"
        );
    }

    #[test]
    fn a_path_may_be_relative() {
        let words = found(
            &[&["./job.sh", "-n", "5"]],
            "./job.sh",
            "sbatch ./job.sh -n 5",
        );
        assert_eq!(words.unwrap(), "./job.sh|-n|5");
    }

    #[test]
    fn arguments_that_could_be_another_jobs_are_in_doubt() {
        let commands: &[&[&str]] = &[&["/h/job.sh", "a b"], &["/h/job.sh", "a", "b"]];
        assert_eq!(found(commands, "/h/job.sh", "sbatch job.sh a b"), None);
        assert_eq!(found(commands, "/h/job.sh", "sbatch job.sh x"), None);
    }
}
