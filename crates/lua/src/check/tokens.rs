//! Cuts Lua source into tokens. Lua itself has compiled the source, so nothing is checked here.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// A string, without its quotes. Escapes are left as they are.
    Text(&'a str),
    Symbol(&'a str),
}

/// The symbols that would otherwise be taken for `.`, `:` or `=`.
const LONG_SYMBOLS: [&str; 7] = ["...", "..", "::", "==", "~=", "<=", ">="];

/// Each token, with the number of its line.
pub(super) fn tokens_of(source: &str) -> Vec<(Token<'_>, usize)> {
    let mut tokens = Vec::new();
    let mut line = 1;
    let mut rest = source;
    while !rest.is_empty() {
        let (token, length) = first_token(rest);
        tokens.extend(token.map(|token| (token, line)));
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    tokens
}

/// The token with which the text begins, and its length. Blanks and comments are no token.
fn first_token(text: &str) -> (Option<Token<'_>>, usize) {
    if let Some(comment) = text.strip_prefix("--") {
        let length = match long_string(comment) {
            Some((_, length)) => length,
            None => comment.find('\n').unwrap_or(comment.len()),
        };
        return (None, "--".len() + length);
    }
    if let Some((contents, length)) = long_string(text).or_else(|| quoted_string(text)) {
        return (Some(Token::Text(contents)), length);
    }
    let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let word_length = text.len() - text.trim_start_matches(is_in_word).len();
    if word_length > 0 {
        return (Some(Token::Word(&text[..word_length])), word_length);
    }
    let blank_length = text.len() - text.trim_start().len();
    if blank_length > 0 {
        return (None, blank_length);
    }
    let length = match LONG_SYMBOLS
        .iter()
        .find(|symbol| text.starts_with(**symbol))
    {
        Some(symbol) => symbol.len(),
        None => text.chars().next().map_or(0, char::len_utf8),
    };
    (Some(Token::Symbol(&text[..length])), length)
}

/// `[[...]]` or `[==[...]==]`: its contents, and its whole length.
fn long_string(text: &str) -> Option<(&str, usize)> {
    let after_bracket = text.strip_prefix('[')?;
    let after_signs = after_bracket.trim_start_matches('=');
    let body = after_signs.strip_prefix('[')?;
    let closing = format!("]{}]", "=".repeat(after_bracket.len() - after_signs.len()));
    match body.find(&closing) {
        Some(end) => Some((&body[..end], end + 2 * closing.len())),
        None => Some((body, text.len())),
    }
}

fn quoted_string(text: &str) -> Option<(&str, usize)> {
    let quote = text.bytes().next().filter(|byte| b"\"'".contains(byte))?;
    let mut is_escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if byte == quote && !is_escaped {
            return Some((&text[1..index], index + 1));
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    Some((&text[1..], text.len()))
}
