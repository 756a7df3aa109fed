//! A key as one row of a table, from which its parsing, its report and its documentation all follow.

use std::sync::Arc;

use slalom_model::SyntaxError;

use crate::files::lexer::Pair;
use crate::keys::value::{self, Form, NULL};
use crate::report::{Findings, Line, Status};

const DONE_ANYWAY: &str = "this value is what Slalom does anyway";

pub(crate) type Setter<T> = fn(&mut T, &str) -> Result<(), SyntaxError>;

/// A key that is applied to a `T`, or one word of such a key's value.
pub(crate) struct Key<T: 'static> {
    pub name: &'static str,
    pub status: Status,
    pub note: &'static str,
    /// Words of the value that have a status of their own. An honoured key takes no others.
    pub words: &'static [Key<T>],
    pub shown: Shown<T>,
    pub unit: &'static str,
    /// Each line adds a value, where otherwise the last would win.
    pub repeats: bool,
    set: Option<Setter<T>>,
    form: Form,
}

/// A key's line in `scontrol show config`.
pub(crate) enum Shown<T> {
    Never,
    /// What the file says, or else this default.
    Written(&'static str),
    /// What is in force whatever the file says.
    Fixed(&'static str),
    Computed(fn(&T) -> Option<String>),
    /// `Key[0]`, `Key[1]`, ...
    Numbered(fn(&T) -> Vec<String>),
}

/// A row that reads and shows one field, by its type or with the reader given. `Row` is the table's kind of [`Key`].
macro_rules! field {
    ($name:literal, $($field:ident).+) => {
        field!($name, $($field).+, $crate::keys::value::Value::read)
    };
    ($name:literal, $($field:ident).+, $read:expr) => {
        $crate::keys::table::setter!($name, $($field).+, $read)
            .shows(|target| Some($crate::keys::value::Value::show(&target.$($field).+)))
    };
}

/// A row that sets one field with the reader given, and shows nothing.
macro_rules! setter {
    ($name:literal, $($field:ident).+, $read:expr) => {
        Row::honoured($name, |target, text| {
            let read: fn(&str) -> Result<_, slalom_model::SyntaxError> = $read;
            target.$($field).+ = read(text)?;
            Ok(())
        })
    };
}

/// A word that sets fields to fixed values.
macro_rules! word {
    ($name:literal $(, $($field:ident).+ = $value:expr)+) => {
        Row::honoured($name, |target, _| {
            $(target.$($field).+ = $value;)+
            Ok(())
        })
    };
}

pub(crate) use {field, setter, word};

impl<T> Key<T> {
    const fn new(name: &'static str, status: Status, note: &'static str) -> Self {
        Self {
            name,
            status,
            note,
            words: &[],
            shown: Shown::Never,
            unit: "",
            repeats: false,
            set: None,
            form: Form::Text,
        }
    }

    pub const fn honoured(name: &'static str, set: Setter<T>) -> Self {
        Self {
            set: Some(set),
            ..Self::new(name, Status::Honoured, "")
        }
    }

    /// Its value is one or more of these words.
    pub const fn choice(name: &'static str, words: &'static [Self]) -> Self {
        Self::new(name, Status::Honoured, "").except(words)
    }

    pub const fn not_needed(name: &'static str, why: &'static str) -> Self {
        Self::new(name, Status::NotNeeded, why)
    }

    pub const fn unsupported(name: &'static str, instead: &'static str) -> Self {
        Self::new(name, Status::Unsupported, instead)
    }

    /// An unsupported key that protects users. A cluster runs without it only if AcceptUnsupported names it.
    pub const fn protective(name: &'static str, instead: &'static str) -> Self {
        Self::new(name, Status::Refused, instead)
    }

    pub const fn retired(name: &'static str) -> Self {
        Self::new(name, Status::Retired, "current Slurm has no such setting")
    }

    pub const fn except(self, words: &'static [Self]) -> Self {
        Self { words, ..self }
    }

    /// The part of an unsupported word that does work.
    pub const fn implies(self, set: Setter<T>) -> Self {
        Self {
            set: Some(set),
            ..self
        }
    }

    pub const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// An unsupported key is always shown at its default, because that is what is in force.
    pub const fn default(self, default: &'static str) -> Self {
        match self.status {
            Status::Unsupported | Status::Refused if self.words.is_empty() => self.always(default),
            _ => Self {
                shown: Shown::Written(default),
                ..self
            },
        }
    }

    pub const fn null(self) -> Self {
        self.default(NULL)
    }

    /// A whole number, with its default.
    pub const fn number(self, default: &'static str) -> Self {
        self.form(Form::Number).default(default)
    }

    pub const fn always(self, in_force: &'static str) -> Self {
        Self {
            shown: Shown::Fixed(in_force),
            ..self
        }
    }

    pub const fn shows(self, show: fn(&T) -> Option<String>) -> Self {
        Self {
            shown: Shown::Computed(show),
            ..self
        }
    }

    pub const fn shows_each(self, show: fn(&T) -> Vec<String>) -> Self {
        Self {
            shown: Shown::Numbered(show),
            ..self.repeated()
        }
    }

    pub const fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    pub const fn repeated(self) -> Self {
        Self {
            repeats: true,
            ..self
        }
    }

    /// Sets the target, and tells `report` the status, subject and note of the key or of each word in its value.
    pub fn apply(
        &self,
        target: &mut T,
        text: &str,
        report: &mut dyn FnMut(Status, &str, &str),
    ) -> Result<(), SyntaxError> {
        if self.words.is_empty() {
            self.set
                .map_or_else(|| self.form.check(text), |set| set(target, text))?;
            match self.is_unsupported() && self.asks_for_nothing(text) {
                true => report(Status::NotNeeded, self.name, DONE_ANYWAY),
                false => report(self.status, self.name, self.note),
            }
            return Ok(());
        }
        for item in value::items(text) {
            let (typed, argument) = item.split_once(['=', ':']).unwrap_or((item, ""));
            let mut report = |status, word: &str, note: &str| {
                report(status, &format!("{}={word}", self.name), note)
            };
            match self
                .words
                .iter()
                .find(|word| value::names_word(typed, word.name))
            {
                Some(word) => word.apply(target, argument, &mut report)?,
                None if self.is_unsupported() && is_off(item) => {
                    report(Status::NotNeeded, typed, DONE_ANYWAY)
                }
                None if self.status != Status::Honoured => report(self.status, typed, self.note),
                None => {
                    let words: Vec<&str> = self.words.iter().map(|word| word.name).collect();
                    return Err(SyntaxError::not(
                        item,
                        format_args!("one of {}", words.join(", ")),
                    ));
                }
            }
        }
        Ok(())
    }

    fn is_unsupported(&self) -> bool {
        matches!(self.status, Status::Unsupported | Status::Refused)
    }

    fn asks_for_nothing(&self, text: &str) -> bool {
        match self.shown {
            Shown::Fixed(in_force) => {
                value::names_word(text, in_force) || (is_off(text) && is_off(in_force))
            }
            // Zero switches off a flag or a count, but in a list it may name a core.
            _ => is_off(text) && (text != "0" || self.form != Form::Text),
        }
    }
}

/// Whether a value, such as `no` or `switch/none`, turns a feature off.
fn is_off(text: &str) -> bool {
    let name = text
        .split_once('/')
        .filter(|(kind, _)| !kind.is_empty())
        .map_or(text, |(_, name)| name);
    value::is_any_of(name, &[NULL, "none", "off", "no", "false", "0"])
}

/// The keys of one kind of file or line. They are applied in the table's order, whatever order they were typed in.
pub(crate) struct Table<T: 'static> {
    /// Where the keys are written: `slurm.conf`, `a NodeName line`.
    pub place: &'static str,
    /// DEFAULT lines apply, so an empty value is passed on to clear what they gave.
    pub has_defaults: bool,
    pub sections: &'static [&'static [Key<T>]],
}

impl<T> Table<T> {
    pub fn keys(&self) -> impl Iterator<Item = &'static Key<T>> + use<T> {
        self.sections.iter().copied().flatten()
    }

    pub fn find(&self, name: &str) -> Result<(usize, &'static Key<T>), SyntaxError> {
        self.position(name)
            .ok_or_else(|| crate::keys::unknown(name, self.place))
    }

    fn position(&self, name: &str) -> Option<(usize, &'static Key<T>)> {
        self.keys()
            .enumerate()
            .find(|(_, key)| key.name.eq_ignore_ascii_case(name))
    }

    /// Applies every pair of these lines, and returns the value that each key was given.
    pub fn apply<'a>(
        &self,
        target: &mut T,
        lines: impl IntoIterator<Item = &'a Arc<Line>>,
        findings: &mut Findings,
    ) -> Vec<(&'static str, &'a str)> {
        let mut given = Vec::new();
        for line in lines {
            for pair in findings
                .accept(line, "", crate::files::lexer::pairs(&line.text))
                .unwrap_or_default()
            {
                if findings.have_given_up() {
                    return Vec::new();
                }
                let row = findings.accept(line, "", self.row_of(&pair));
                given.extend(row.map(|(position, key)| (position, key, pair.value, line)));
            }
        }
        given.sort_by_key(|(position, ..)| *position);
        let mut applied = Vec::with_capacity(given.len());
        for (place, &(position, key, text, line)) in given.iter().enumerate() {
            if let Some((.., later)) = given
                .get(place + 1)
                .filter(|next| next.0 == position && !key.repeats)
            {
                findings.add(
                    line,
                    Status::Doubtful,
                    key.name,
                    format_args!("it is given again at {later}, which wins"),
                );
            } else if text.is_empty() && !self.has_defaults {
                findings.add(
                    line,
                    Status::NotNeeded,
                    key.name,
                    "it has no value, so the default holds",
                );
            } else {
                let outcome = key.apply(target, text, &mut |status, subject, note| {
                    findings.add(line, status, subject, note)
                });
                applied.extend(
                    findings
                        .accept(line, key.name, outcome)
                        .map(|()| (key.name, text)),
                );
            }
        }
        applied
    }

    fn row_of(&self, pair: &Pair) -> Result<(usize, &'static Key<T>), SyntaxError> {
        let row = self.find(pair.key)?;
        match pair
            .value
            .split_once('=')
            .filter(|_| pair.is_detached)
            .and_then(|(next, _)| self.position(next))
        {
            Some((_, next)) => Err(SyntaxError::new(format!(
                "{} has no value before {}",
                row.1.name, next.name
            ))),
            None => Ok(row),
        }
    }
}
