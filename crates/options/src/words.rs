//! Words that people type: keywords that may be cut short or misspelt, and `NAME`, `Key=value` and `Key+=value`.

use slalom_model::accounting::ListChange;

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub key: &'a str,
    pub change: ListChange,
    pub value: Option<&'a str>,
}

/// Whether it is one of the names, which have blanks between them, or at least that much of the start of one.
pub fn shortens(typed: &str, names: &str, least: usize) -> bool {
    names.split(' ').any(|name| {
        typed.len() >= least.min(name.len())
            && name
                .get(..typed.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(typed))
    })
}

/// The row with exactly that name, or else the first with a name that starts so.
pub fn find<T>(
    typed: &str,
    rows: impl Iterator<Item = T> + Clone,
    names: impl Fn(&T) -> &str,
) -> Option<T> {
    let with = |least| rows.clone().find(|row| shortens(typed, names(row), least));
    with(usize::MAX).or_else(|| with(1))
}

/// The name that a slip of the fingers would explain, in any letter case.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed
        .chars()
        .take(40)
        .flat_map(char::to_lowercase)
        .collect();
    let distance = |name: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &typed);
    names
        .min_by_key(distance)
        .filter(|name| distance(name) <= 2)
}

pub fn unquoted(text: &str) -> &str {
    ['\'', '"']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(|item| unquoted(item.trim()))
        .filter(|item| !item.is_empty())
}

impl<'a> Word<'a> {
    pub fn of(text: &'a str) -> Self {
        let Some((key, value)) = text.split_once('=') else {
            return Self {
                text,
                key: text,
                change: ListChange::Set,
                value: None,
            };
        };
        let (key, change) = match (key.strip_suffix('+'), key.strip_suffix('-')) {
            (Some(key), _) => (key, ListChange::Add),
            (_, Some(key)) => (key, ListChange::Remove),
            _ => (key, ListChange::Set),
        };
        Self {
            text,
            key: key.trim(),
            change,
            value: Some(unquoted(value.trim())),
        }
    }

    /// A word without a value.
    pub fn is(&self, names: &str, least: usize) -> bool {
        self.value.is_none() && shortens(self.key, names, least)
    }

    /// The value, if this is its key.
    pub fn of_key(&self, names: &str, least: usize) -> Option<&'a str> {
        self.value.filter(|_| shortens(self.key, names, least))
    }
}
