//! Prints the last lines of a job's error output.

use slalom_console::output;
use slalom_model::Job;
use slalom_model::paths::{self, Stream};

use crate::logs;

const MAX_BYTES: u64 = 16 << 10;
const MAX_LINES: usize = 10;
const MAX_LINE_CHARACTERS: usize = 300;

pub fn print(job: &Job) {
    let Some(path) = paths::expanded(job, Stream::Error) else {
        return;
    };
    let lines = logs::tail(job, path.as_path(), MAX_BYTES).map(|(text, _)| last_lines(&text));
    let path = output::printable(&path.to_string()).into_owned();
    output::line(match lines {
        Ok(lines) if lines.is_empty() => format!("It wrote nothing to {path}."),
        Ok(lines) => format!("\nThe end of {path}:\n    {}", lines.join("\n    ")),
        Err(cause) => format!("Its error output, {path}, cannot be read here: {cause}."),
    });
}

fn last_lines(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let first = lines.len().saturating_sub(MAX_LINES);
    lines[first..].iter().copied().map(as_displayed).collect()
}

/// Of a line that a progress bar has drawn over, only the last version. Control characters are
/// spelled out.
fn as_displayed(line: &str) -> String {
    let last_version = line.rsplit('\r').find(|version| !version.is_empty());
    let characters = last_version.unwrap_or_default().chars();
    output::printable_line(&characters.take(MAX_LINE_CHARACTERS).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_move_the_cursor() {
        let lines = last_lines("10%\r100%\r\n\x1b[2Ja\tb\u{9b}\x08\n\n");
        assert_eq!(lines, ["100%", "\\u{1b}[2Ja\tb\\u{9b}\\u{8}"]);
    }

    #[test]
    fn only_the_end_is_shown() {
        let text: String = (1..=50).map(|number| format!("{number}\n")).collect();
        assert_eq!(last_lines(&text).join(" "), "41 42 43 44 45 46 47 48 49 50");
    }
}
