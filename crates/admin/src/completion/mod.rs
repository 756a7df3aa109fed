//! Completion for bash, zsh and fish. Each shell's script only asks `slalom complete WORD...`, whose last word is the
//! one under the cursor, and the answer comes from the option tables and their lexer. So the shells agree with one
//! another, and with whichever version is installed.
//!
//! The answer's first line is `words`, `files`, `folders` or `programs`, a tab, and the start of the word that is to
//! stay, such as `--output=`. After `words` each line is a candidate for the rest, a tab, and its meaning.

mod candidates;
mod cursor;

use std::ffi::OsString;

use slalom_console::{Failure, output};
use slalom_options::Table;

use crate::catalog;
use candidates::Values;

/// The word after `slalom` that the scripts use. It is not for people, so help leaves it out.
pub const QUERY_COMMAND: &str = "complete";

pub const BASH: &str = include_str!("slalom.bash");
pub const ZSH: &str = include_str!("slalom.zsh");
pub const FISH: &str = include_str!("slalom.fish");

/// One of the scripts above, for the commands of these names.
pub fn script<'a>(template: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    template.replace(
        "COMMAND_NAMES",
        &names.into_iter().collect::<Vec<_>>().join(" "),
    )
}

pub fn table() -> Table<()> {
    let summary = "Prints a script that has the shell complete the options of slalom and of Slurm's commands.\n\
                   `slalom link --manuals` puts such scripts where the shells look for them.";
    let examples = &[
        "source <(slalom completions bash)",
        "source <(slalom completions zsh)",
        "slalom completions fish | source",
    ];
    Table::plain("completions bash|zsh|fish", summary, examples)
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let template = match &table().parse(arguments)?.1[..] {
        [shell] if shell == "bash" => BASH,
        [shell] if shell == "zsh" => ZSH,
        [shell] if shell == "fish" => FISH,
        _ => return Err(Failure::error("name one shell: bash, zsh or fish")),
    };
    output::print(script(template, catalog::names()));
    Ok(0)
}

pub fn answer(arguments: &[OsString]) {
    let words: Vec<_> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let Some((current, before)) = words.split_last() else {
        return;
    };
    let (values, rest) = cursor::after(before, current);
    let (kind, candidates) = match values {
        Values::Words(candidates) => ("words", candidates),
        Values::Files => ("files", Vec::new()),
        Values::Folders => ("folders", Vec::new()),
        Values::Programs => ("programs", Vec::new()),
    };
    let mut text = format!(
        "{kind}\t{}\n",
        output::printable(&current[..current.len() - rest.len()])
    );
    // bash puts a candidate on the command line without quoting it.
    let is_plain = |word: &str| {
        word.chars()
            .all(|letter| letter.is_alphanumeric() || "-_=+./".contains(letter))
    };
    for (word, meaning) in candidates
        .iter()
        .filter(|(word, _)| word.starts_with(rest) && is_plain(word))
    {
        text += &format!("{word}\t{}\n", output::printable(meaning));
    }
    output::print(text);
}
