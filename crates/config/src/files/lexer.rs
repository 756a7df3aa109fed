//! Splits text into lines without comments, and a line into `Key=Value` pairs.

use slalom_model::SyntaxError;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// What word processors and web pages put in place of `"`.
const TYPOGRAPHIC_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

pub(crate) struct Pair<'a> {
    pub key: &'a str,
    pub value: &'a str,
    /// The value is unquoted and has white space before it. So in `Feature= CPUs=4` the "value"
    /// may really be the next pair.
    pub has_space_before_value: bool,
}

/// The lines that are not blank, each with the number of the line on which it begins.
///
/// Comments are removed, a line that ends in `\` is joined to the next, and `\#` becomes `#`.
pub(crate) fn logical_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let physical_lines = text
        .trim_start_matches(BYTE_ORDER_MARK)
        .lines()
        .flat_map(|line| line.split('\r'));
    let mut numbered = (1..).zip(physical_lines);
    let joined = std::iter::from_fn(move || {
        let (number, first) = numbered.next()?;
        let mut line = without_comment(first).trim().to_owned();
        while line.ends_with('\\') {
            line.pop();
            let (_, next) = numbered.next().unwrap_or_default();
            let next = without_comment(next).trim_end();
            if line.ends_with(',') {
                // The rest of a list may be indented.
                line.push_str(next.trim_start());
            } else {
                line.push_str(next);
            }
        }
        if line.contains("\\#") {
            line = line.replace("\\#", "#");
        }
        Some((number, line))
    });
    joined.filter(|(_, line)| !line.trim().is_empty())
}

/// Cuts the line at its first `#` that is neither escaped nor inside quotes.
fn without_comment(line: &str) -> &str {
    let mut hashes = line.match_indices('#').map(|(at, _)| at);
    let Some(hash) = hashes.find(|at| !line[..*at].ends_with('\\')) else {
        return line;
    };
    let is_quoted = line[..hash].matches('"').count() % 2 == 1;
    if is_quoted && let Some(distance) = line[hash..].find('"') {
        let closing_quote = hash + distance;
        return match line[closing_quote..].find('#') {
            Some(distance) => &line[..closing_quote + distance],
            None => line,
        };
    }
    &line[..hash]
}

/// The first key of a line, which says what kind of line it is: `NodeName`, `Include`, ...
pub(crate) fn first_key(line: &str) -> &str {
    let (key, _) = split_key(line.trim_start());
    key
}

/// The key at the start of the text, and the rest.
fn split_key(text: &str) -> (&str, &str) {
    let end = text.find(|character: char| character == '=' || character.is_whitespace());
    text.split_at(end.unwrap_or(text.len()))
}

/// The value at the start of the text, without its quotes, and the rest.
fn split_value(text: &str) -> Result<(&str, &str), SyntaxError> {
    match text.strip_prefix('"') {
        Some(quoted) => quoted
            .split_once('"')
            .ok_or_else(|| SyntaxError::new("a quote is never closed")),
        None => Ok(text.split_once(char::is_whitespace).unwrap_or((text, ""))),
    }
}

/// The pairs of one line, in order. There may be white space on either side of `=`.
pub(crate) fn pairs(line: &str) -> Result<Vec<Pair<'_>>, SyntaxError> {
    let is_forbidden = |character: &char| character.is_control() && *character != '\t';
    if let Some(control) = line.chars().find(is_forbidden) {
        let sentence = format!("the line holds the control character {control:?}");
        return Err(SyntaxError::new(sentence));
    }
    let mut pairs = Vec::new();
    let mut rest = line.trim();
    while !rest.is_empty() {
        let (key, after_key) = split_key(rest);
        let after_equals = match after_key.trim_start().strip_prefix('=') {
            Some(after_equals) if !key.is_empty() => after_equals,
            _ if pairs.is_empty() => return Err(SyntaxError::not(rest, "of the form Key=Value")),
            _ => return Err(SyntaxError::not(rest, PAIR_AFTER_SPACE)),
        };
        let from_value = after_equals.trim_start();
        if from_value.starts_with(TYPOGRAPHIC_QUOTES) {
            let sentence = format!("the value of {key} has typographic quotes; write \" instead");
            return Err(SyntaxError::new(sentence));
        }
        let (value, after_value) = split_value(from_value)?;
        pairs.push(Pair {
            key,
            value,
            has_space_before_value: from_value.len() < after_equals.len()
                && !from_value.starts_with('"'),
        });
        rest = after_value.trim_start();
    }
    Ok(pairs)
}

/// What is expected after a pair. Text that is no pair is most often the rest of the last value.
const PAIR_AFTER_SPACE: &str =
    "of the form Key=Value; a list has no spaces, and other text needs quotes round it";
