//! The lines that `verbose` in `--cpu-bind`, `--mem-bind` and `--gpu-bind` has each task print.

use slalom_model::IndexSet;

#[derive(Debug)]
pub enum VerboseLine {
    Plain(String),
    /// The text before and after the task's pid, which is known only once it has started.
    AroundPid(String, String),
}

impl VerboseLine {
    /// `is_set` says that the task is really held to `set`.
    pub(super) fn of_mask(title: &str, task: &str, set: &IndexSet, is_set: bool) -> Self {
        Self::AroundPid(
            format!("{title} - {task} ["),
            format!(
                "]: mask {}{}\n",
                mask(set),
                if is_set { " set" } else { "" }
            ),
        )
    }

    pub fn line(&self, pid: i32) -> String {
        match self {
            Self::Plain(line) => line.clone(),
            Self::AroundPid(before, after) => format!("{before}{pid}{after}"),
        }
    }
}

/// The set as a hexadecimal mask of any length, such as `0x3`.
pub fn mask(set: &IndexSet) -> String {
    let highest = set.iter().next_back().unwrap_or(0);
    let mut text = String::from("0x");
    for position in (0..=highest / 4).rev() {
        let bits = (0..4).filter(|bit| set.contains(position * 4 + bit));
        let digit = bits.map(|bit| 1 << bit).sum();
        text.extend(char::from_digit(digit, 16));
    }
    text
}

/// The word for it in `SLURM_CPU_BIND` and `SLURM_MEM_BIND`.
pub fn verbosity(is_verbose: bool) -> &'static str {
    if is_verbose { "verbose" } else { "quiet" }
}
