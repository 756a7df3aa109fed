//! Reads the options that a waiting job was *typed* with: in its script's directives, in sbatch's
//! variables, and on the command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use memchr::memmem;
use slalom_model::environment::Environment;
use slalom_options::{Given, Origin};

use super::cause_of;
use crate::migrate::folder::Row;
use crate::sbatch;

/// What sbatch writes before the command of `--wrap`, at the end of a comment.
const BEFORE_WRAPPED: &[u8] = b"--wrap.\n\n";

/// For each component, the weakest first. What cannot be read is added to `causes_to_hold`.
pub fn typed_options(
    leader: &Row,
    variables: &Environment,
    causes_to_hold: &mut Vec<String>,
) -> Vec<Vec<Given>> {
    let directives = sbatch::read_directives(leader.bytes("Script").to_vec());
    let mut components = directives.unwrap_or_else(|failure| {
        let cause = cause_of(&failure);
        causes_to_hold.push(format!("its directives cannot be read ({cause})"));
        vec![Vec::new()]
    });
    let table = sbatch::table();
    let by_variables = table.given_by(|name| Some(OsStr::from_bytes(variables.get(name)?).into()));
    for options in &mut components {
        options.extend_from_slice(&by_variables);
    }

    // Slurm keeps the line without its quotes, so each word with a dash is read by itself.
    let words = option_words(leader);
    let mut offset = 0;
    for (position, word) in words.iter().enumerate() {
        if word == ":" {
            offset += 1;
        }
        if !word.as_bytes().starts_with(b"-") {
            continue;
        }
        let lex = |count| {
            let words = words[position..].iter().take(count).cloned();
            table.lex(words.collect(), Origin::CommandLine)
        };
        match lex(1).or_else(|_| lex(2)) {
            Ok((options, _)) => {
                components.resize(components.len().max(offset + 1), Vec::new());
                components[offset].extend(options);
            }
            Err(_) if word.as_bytes().starts_with(b"--") => {
                let option = word.display();
                causes_to_hold.push(format!("Slalom does not know its option {option}"));
            }
            Err(_) => {}
        }
    }
    components
}

/// The command line up to the script's name, without the texts that are known to be values.
fn option_words(leader: &Row) -> Vec<OsString> {
    let mut line = leader.bytes("SubmitLine").to_vec();
    let arguments: Vec<_> = script_words(leader).skip(1).collect();
    let arguments = arguments.join(&b' ');
    if line.ends_with(&arguments) {
        line.truncate(line.len() - arguments.len());
    }
    let script = leader.bytes("Script");
    if let Some(start) = memmem::find(script, BEFORE_WRAPPED) {
        remove_text(
            &mut line,
            script[start + BEFORE_WRAPPED.len()..].trim_ascii_end(),
        );
    }
    for column in ["Name", "Comment"] {
        remove_text(&mut line, leader.bytes(column));
    }
    let mut words: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
    // If the arguments are not known, they begin after the first word that names the script.
    if script_words(leader).next().is_none() {
        let path = leader.bytes("Command").split(|byte| *byte == b' ').next();
        let name = path.map(file_name);
        if let Some(position) = words.iter().position(|word| Some(file_name(word)) == name) {
            words.truncate(position);
        }
    }
    words
        .iter()
        .map(|word| OsStr::from_bytes(word).into())
        .collect()
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| *byte == b'/').next().unwrap_or(path)
}

/// Puts a single letter in the place of a text with white space in it, where that first occurs.
pub fn remove_text(line: &mut Vec<u8>, text: &[u8]) {
    if text.iter().any(u8::is_ascii_whitespace)
        && let Some(start) = memmem::find(line, text)
    {
        line.splice(start..start + text.len(), *b"x");
    }
}

/// The script's path, and then its arguments. There are none if they could not be read from Slurm.
pub fn script_words(row: &Row) -> impl Iterator<Item = &[u8]> {
    let ended_words = row.bytes("ScriptWords").split_inclusive(|byte| *byte == 0);
    ended_words.map(|word| word.strip_suffix(b"\0").unwrap_or(word))
}
