//! Completion for bash, zsh and fish.
//!
//! Each shell's script only runs `slalom complete WORD...`, whose last word is the one under the
//! cursor. The answer comes from the option tables and their lexer, so the shells agree with one
//! another and with whichever version is installed. Start reading at [`answer`]: `cursor` finds out
//! what is expected at the cursor, and `candidates` lists the values that it can have.
//!
//! The answer's first line is `words`, `files`, `folders` or `programs`, a tab, and the start of
//! the word that is to stay, such as `--output=`. After `words`, each further line is a candidate
//! for the rest of the word, a tab, and its description.

mod candidates;
mod cursor;

use std::ffi::OsString;
use std::fmt::Write;

use slalom_console::{Failure, output};
use slalom_options::Table;

use self::candidates::Candidates;
use crate::catalog;

/// The word after `slalom` that the scripts use. It is not for people, so help leaves it out.
pub const QUERY_COMMAND: &str = "complete";

pub const BASH: &str = include_str!("slalom.bash");
pub const ZSH: &str = include_str!("slalom.zsh");
pub const FISH: &str = include_str!("slalom.fish");

/// One of the scripts above, made to complete the commands of these names.
pub fn script<'a>(template: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    template.replace("COMMAND_NAMES", &names.join(" "))
}

pub fn table() -> Table<()> {
    let summary = "Prints a script that has the shell complete the options of slalom and of \
        Slurm's commands.\n\
        `slalom link --manuals` puts such scripts where the shells look for them.";
    let examples = &[
        "source <(slalom completions bash)",
        "source <(slalom completions zsh)",
        "slalom completions fish | source",
    ];
    Table::plain("completions bash|zsh|fish", summary, examples)
}

/// `slalom completions SHELL`, which prints that shell's script.
pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let ((), operands) = table().parse(arguments)?;
    let template = match &operands[..] {
        [shell] if shell == "bash" => BASH,
        [shell] if shell == "zsh" => ZSH,
        [shell] if shell == "fish" => FISH,
        _ => return Err(Failure::error("name one shell: bash, zsh or fish")),
    };
    output::print(script(template, catalog::program_names()));
    Ok(0)
}

/// `slalom complete WORD...`, which answers a script.
pub fn answer(arguments: &[OsString]) {
    let words: Vec<String> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let Some((current_word, earlier_words)) = words.split_last() else {
        return;
    };
    let completion = cursor::complete(earlier_words, current_word);
    let (kind, candidates) = match completion.candidates {
        Candidates::Words(candidates) => ("words", candidates),
        Candidates::Files => ("files", Vec::new()),
        Candidates::Folders => ("folders", Vec::new()),
        Candidates::Programs => ("programs", Vec::new()),
    };
    let kept = &current_word[..current_word.len() - completion.replaces.len()];
    let mut text = format!("{kind}\t{}\n", output::printable(kept));
    for (word, description) in candidates {
        if word.starts_with(completion.replaces) && needs_no_quotes(&word) {
            let _ = writeln!(text, "{word}\t{}", output::printable(&description));
        }
    }
    output::print(text);
}

/// Only such words are offered, because bash puts a candidate on the command line unquoted.
fn needs_no_quotes(word: &str) -> bool {
    word.chars()
        .all(|letter| letter.is_alphanumeric() || "-_=+./".contains(letter))
}
