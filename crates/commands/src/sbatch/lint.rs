//! Warnings about a script that is accepted, but may not mean what its author thinks.

use slalom_options::Given;

use super::directives::{self, Header, TYPOGRAPHIC_QUOTES};
use super::script;

/// Of one kind; a generated script may repeat a mistake on every line.
const MOST_WARNINGS: usize = 10;

pub fn on(text: &[u8], header: &Header) -> Vec<String> {
    let misspelt =
        script::header_lines(text).filter_map(|(number, line)| misspelt_marker(number, line));
    let mut hints: Vec<_> = misspelt.take(MOST_WARNINGS).collect();
    hints.extend(
        header
            .options
            .iter()
            .filter_map(unexpanded)
            .take(MOST_WARNINGS),
    );
    hints.extend(late_directives(text, header.length));
    hints
}

/// `##SBATCH` and `# SBATCH` are how people switch a line off, so they draw no warning.
fn misspelt_marker(number: usize, line: &[u8]) -> Option<String> {
    let trimmed = line.trim_ascii_start();
    let (marker, rest) = trimmed.split_at(trimmed.iter().position(u8::is_ascii_whitespace)?);
    let is_near = [
        &b"#SBATCH"[..],
        b"#!SBATCH",
        b"#SBACTH",
        b"#SBTACH",
        b"#SBATH",
        b"#BATCH",
    ]
    .iter()
    .any(|near| near.eq_ignore_ascii_case(marker));
    (is_near && rest.trim_ascii_start().starts_with(b"-") && directives::directive(line).is_none())
        .then(|| format!("line {number} is ignored: a directive starts with #SBATCH, in capitals and not indented"))
}

fn unexpanded(given: &Given) -> Option<String> {
    let value = given.text();
    let starts_name = |rest: &str| {
        rest.starts_with(|next: char| next.is_ascii_alphanumeric() || "{(_".contains(next))
    };
    let is_path = matches!(
        given.long,
        "output" | "error" | "input" | "chdir" | "export-file" | "nodefile"
    );
    if value.split('$').skip(1).any(starts_name) || (is_path && value.starts_with('~')) {
        let other_way = match given.long {
            "output" | "error" | "input" => {
                "use %j, %x, %a or %u, or give the option on the command line"
            }
            _ => "give the option on the command line instead",
        };
        return Some(given.locate(format_args!(
            "no shell reads this line, so {value} stays as it is; {other_way}"
        )));
    }
    let is_quoted = value.starts_with(TYPOGRAPHIC_QUOTES) && value.ends_with(TYPOGRAPHIC_QUOTES);
    is_quoted.then(|| {
        given.locate(format_args!(
            "the typographic quotes in {value} are part of the value"
        ))
    })
}

/// Directives after the first command, apart from those in another script that this one writes.
fn late_directives(text: &[u8], header_length: usize) -> Option<String> {
    let (mut late, mut document_end, mut in_inner_header) = (Vec::new(), None, false);
    for (number, line) in script::lines(text).skip(header_length) {
        let trimmed = line.trim_ascii();
        if let Some(end) = document_end {
            document_end = Some(end).filter(|end| *end != trimmed);
        } else if let Some(rest) = directives::directive(line) {
            late.extend(
                (!in_inner_header && rest.trim_ascii_start().starts_with(b"-")).then_some(number),
            );
        } else if trimmed.windows(3).any(|bytes| bytes == b"#!/") {
            (in_inner_header, document_end) = (true, here_document_end(line));
        } else if !matches!(trimmed, [] | [b'#', ..]) {
            (in_inner_header, document_end) = (false, here_document_end(line));
        }
    }
    let cause = format!(
        "#SBATCH counts only before the first command, which is on line {}",
        header_length + 1
    );
    match late[..] {
        [] => None,
        [only] => Some(format!("line {only} is ignored: {cause}")),
        [first, ref more @ ..] => Some(format!(
            "line {first} and {} more like it are ignored: {cause}",
            more.len()
        )),
    }
}

/// The word that ends the here-document which the line starts.
fn here_document_end(line: &[u8]) -> Option<&[u8]> {
    let after = &line[line.windows(2).position(|bytes| bytes == b"<<")? + 2..];
    let word = &after[after.iter().position(|byte| !b"- \t'\"\\".contains(byte))?..];
    let word = word.split(|byte| b" \t'\";|&<>)".contains(byte)).next()?;
    word.first()
        .is_some_and(|first| !first.is_ascii_digit())
        .then_some(word)
}

#[cfg(test)]
mod tests {
    fn late(body: &str) -> Option<String> {
        super::late_directives(format!("#!/bin/sh\n{body}").as_bytes(), 1)
    }

    #[test]
    fn a_script_that_the_script_writes_has_its_own_directives() {
        assert_eq!(late("sbatch <<-'END'\n#SBATCH -t 1\n\tEND\n"), None);
        assert_eq!(late("echo \"#!/bin/sh\n#SBATCH -t 1\n\" > next.sh\n"), None);
        assert!(
            late("cat <<END\nEND\n#SBATCH -t 1\n")
                .unwrap()
                .starts_with("line 4 ")
        );
        assert!(
            late("cat <<< $((1 << 2))\n#SBATCH -t 1\n")
                .unwrap()
                .starts_with("line 3 ")
        );
    }
}
