//! The words of scontrol, sacctmgr and sreport: keywords that may be cut short or misspelt, and
//! `NAME`, `Key=value` and `Key+=value`.

use slalom_model::accounting::ListChange;

/// How many wrong, missing or swapped letters a misspelling may have.
const MAX_TYPOS: usize = 2;
/// No name is longer, and comparing more would let a huge word cost much time.
const COMPARED_LETTERS: usize = 40;

/// `NAME`, `Key=value`, `Key+=value` or `Key-=value`.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub key: &'a str,
    pub change: ListChange,
    pub value: Option<&'a str>,
}

/// Whether `typed` is one of the blank-separated `names`, or at least the first `least` letters of
/// one, in any letter case.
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
    let first_shortened_to = |least| rows.clone().find(|row| shortens(typed, names(row), least));
    first_shortened_to(usize::MAX).or_else(|| first_shortened_to(1))
}

/// The name of which `typed` is most likely a misspelling, in any letter case.
pub fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed
        .chars()
        .take(COMPARED_LETTERS)
        .flat_map(char::to_lowercase)
        .collect();
    let distance = |name: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &typed);
    names
        .min_by_key(distance)
        .filter(|name| distance(name) <= MAX_TYPOS)
}

pub fn unquoted(text: &str) -> &str {
    ['\'', '"']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// The items of a comma-separated list, without quotes and without empty ones.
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

    /// Whether it has no value, and [`shortens`] one of the names.
    pub fn is(&self, names: &str, least: usize) -> bool {
        self.value.is_none() && shortens(self.key, names, least)
    }

    /// The value, if the key [`shortens`] one of the names.
    pub fn of_key(&self, names: &str, least: usize) -> Option<&'a str> {
        if shortens(self.key, names, least) {
            self.value
        } else {
            None
        }
    }
}
