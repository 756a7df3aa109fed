//! The syntax that all the files share: comments, continuation lines, and `Key=Value` pairs.

use slalom_model::SyntaxError;

pub(crate) struct Pair<'a> {
    pub key: &'a str,
    pub value: &'a str,
    /// White space came after `=`, so the value may really be the next pair.
    pub is_detached: bool,
}

/// Each line that says something, with the number of the line on which it begins.
pub(crate) fn logical_lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut physical = (1..).zip(
        text.trim_start_matches('\u{feff}')
            .lines()
            .flat_map(|line| line.split('\r')),
    );
    let joined = std::iter::from_fn(move || {
        let (number, first) = physical.next()?;
        let mut line = without_comment(first).trim().to_owned();
        while line.ends_with('\\') {
            line.pop();
            let next = physical
                .next()
                .map_or("", |(_, next)| without_comment(next));
            // A list that is continued after a comma may be indented.
            line.push_str(if line.ends_with(',') {
                next.trim()
            } else {
                next.trim_end()
            });
        }
        Some((
            number,
            if line.contains("\\#") {
                line.replace("\\#", "#")
            } else {
                line
            },
        ))
    });
    joined.filter(|(_, line)| !line.trim().is_empty())
}

fn without_comment(line: &str) -> &str {
    let starts_comment = |at: &usize| !line[..*at].ends_with('\\');
    let Some(first) = line
        .match_indices('#')
        .map(|(at, _)| at)
        .find(starts_comment)
    else {
        return line;
    };
    let is_quoted = line[..first].matches('"').count() % 2 == 1;
    match line[first..].find('"').filter(|_| is_quoted) {
        Some(closing) => {
            &line[..line[first + closing..]
                .find('#')
                .map_or(line.len(), |at| first + closing + at)]
        }
        None => &line[..first],
    }
}

/// The word that says what kind of line this is.
pub(crate) fn first_key(line: &str) -> &str {
    split_key(line.trim_start()).0
}

fn split_key(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|character: char| character == '=' || character.is_whitespace())
            .unwrap_or(text.len()),
    )
}

pub(crate) fn pairs(line: &str) -> Result<Vec<Pair<'_>>, SyntaxError> {
    if let Some(control) = line
        .chars()
        .find(|character| character.is_control() && *character != '\t')
    {
        return Err(SyntaxError::new(format!(
            "the line holds the control character {control:?}"
        )));
    }
    let (mut pairs, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let (key, after_key) = split_key(rest);
        let after_sign = after_key
            .trim_start()
            .strip_prefix('=')
            .filter(|_| !key.is_empty())
            .ok_or_else(|| {
                let advice = if pairs.is_empty() {
                    ""
                } else {
                    "; a list has no spaces, and other text needs quotes round it"
                };
                SyntaxError::not(rest, format_args!("of the form Key=Value{advice}"))
            })?;
        let start = after_sign.trim_start();
        if start.starts_with(['“', '”', '„', '‘', '’']) {
            return Err(SyntaxError::new(format!(
                "the value of {key} has typographic quotes; write \" instead"
            )));
        }
        let (value, after_value) = match start.strip_prefix('"') {
            Some(quoted) => quoted
                .split_once('"')
                .ok_or_else(|| SyntaxError::new("a quote is never closed"))?,
            None => start.split_once(char::is_whitespace).unwrap_or((start, "")),
        };
        pairs.push(Pair {
            key,
            value,
            is_detached: start.len() < after_sign.len() && !start.starts_with('"'),
        });
        rest = after_value.trim_start();
    }
    Ok(pairs)
}
