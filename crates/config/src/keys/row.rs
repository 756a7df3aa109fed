//! One row of a table: a key, what it sets, and how it is reported and shown.
//!
//! A row begins with a macro or a constructor, which gives its status. Builder methods add the
//! rest. Each file of rows defines `type Row = Key<...>`, which the macros use.

use slalom_model::SyntaxError;

use super::value::{self, Form, NULL};
use crate::Status;

const DONE_ANYWAY: &str = "this value is what Slalom does anyway";

/// Parses a value and stores it in the target.
pub(crate) type Setter<T> = fn(&mut T, &str) -> Result<(), SyntaxError>;

/// A key that sets fields of a `T`.
///
/// Some keys take a list of words, as in `SchedulerParameters=defer,max_script_size=1k`. Each word
/// is a `Key` too, and what follows its `=` or `:` is its value.
pub(crate) struct Key<T: 'static> {
    pub name: &'static str,
    /// For a key with `words`, this is the status of any other word. If it is
    /// [`Status::Honoured`], any other word is a mistake.
    pub status: Status,
    /// Why the key is not honoured, or what happens instead.
    pub note: &'static str,
    pub words: &'static [Key<T>],
    pub shown: Shown<T>,
    /// What `scontrol show config` prints after the value: `sec`.
    pub unit: &'static str,
    /// Whether each line with this key adds a value. Otherwise the last line wins.
    pub may_repeat: bool,
    setter: Option<Setter<T>>,
    /// How the value is checked if there is no setter to parse it.
    form: Form,
}

/// What `scontrol show config` prints for a key.
pub(crate) enum Shown<T> {
    Never,
    /// The value in the file, or else this default.
    AsWrittenOr(&'static str),
    /// The words in the file, each in the table's spelling and in alphabetical order, or else this
    /// default. Slurm shows a set of flags so, however it was typed.
    FlagsOr(&'static str),
    /// This value, which is in force whatever the file says.
    Fixed(&'static str),
    /// What the function returns. With `None` there is no line.
    Computed(fn(&T) -> Option<String>),
    /// A line for each value that the function returns: `Key[0]`, `Key[1]`, ...
    Numbered(fn(&T) -> Vec<String>),
}

/// `field!("KillWait", agent.kill_wait_seconds)`: a key that sets one field, and shows it.
///
/// The field's type parses the value (see `Value`), unless a third argument gives a parser.
macro_rules! field {
    ($name:literal, $($field:ident).+) => {
        field!($name, $($field).+, $crate::keys::value::Value::parse)
    };
    ($name:literal, $($field:ident).+, $parse:expr) => {
        $crate::keys::row::setter!($name, $($field).+, $parse)
            .shows(|target| Some($crate::keys::value::Value::show(&target.$($field).+)))
    };
}

/// `setter!("StoreUrl", store.database.url, parse_url)`: like `field!`, but it is not shown.
macro_rules! setter {
    ($name:literal, $($field:ident).+, $parse:expr) => {
        Row::honoured($name, |target, text| {
            let parse: fn(&str) -> Result<_, slalom_model::SyntaxError> = $parse;
            target.$($field).+ = parse(text)?;
            Ok(())
        })
    };
}

/// `word!("CR_LLN", policy.least_loaded = true)`: a word that sets fields to fixed values.
macro_rules! word {
    ($name:literal $(, $($field:ident).+ = $value:expr)+) => {
        Row::honoured($name, |target, _| {
            $(target.$($field).+ = $value;)+
            Ok(())
        })
    };
}

pub(crate) use {field, setter, word};

/// The ways to begin a row.
impl<T> Key<T> {
    const fn new(name: &'static str, status: Status, note: &'static str) -> Self {
        Self {
            name,
            status,
            note,
            words: &[],
            shown: Shown::Never,
            unit: "",
            may_repeat: false,
            setter: None,
            form: Form::Text,
        }
    }

    pub const fn honoured(name: &'static str, setter: Setter<T>) -> Self {
        Self::new(name, Status::Honoured, "").sets(setter)
    }

    /// A key whose value is one or more of these words, and no others.
    pub const fn choice(name: &'static str, words: &'static [Self]) -> Self {
        Self::new(name, Status::Honoured, "").except(words)
    }

    pub const fn not_needed(name: &'static str, why: &'static str) -> Self {
        Self::new(name, Status::NotNeeded, why)
    }

    pub const fn unsupported(name: &'static str, instead: &'static str) -> Self {
        Self::new(name, Status::Unsupported, instead)
    }

    /// An unsupported key that would protect users. See `load/protections.rs`.
    pub const fn protective(name: &'static str, instead: &'static str) -> Self {
        Self::new(name, Status::Refused, instead)
    }

    pub const fn retired(name: &'static str) -> Self {
        Self::new(name, Status::Retired, "current Slurm has no such setting")
    }
}

/// What a row may add.
impl<T> Key<T> {
    /// These words have a status of their own. Any other word has the key's.
    pub const fn except(self, words: &'static [Self]) -> Self {
        Self { words, ..self }
    }

    /// Gives the row a setter. An unsupported word has one if a part of it does work.
    pub const fn sets(self, setter: Setter<T>) -> Self {
        Self {
            setter: Some(setter),
            ..self
        }
    }

    /// Checks the value of a key that sets nothing.
    pub const fn form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// Shows the value in the file, or else this default. An unsupported key always shows its
    /// default, because that is what is in force.
    pub const fn default(self, default: &'static str) -> Self {
        if self.is_unsupported() && self.words.is_empty() {
            return self.always_shows(default);
        }
        Self {
            shown: Shown::AsWrittenOr(default),
            ..self
        }
    }

    /// [`Self::default`] for a key that Slurm shows as `(null)` unless it is set.
    pub const fn null_default(self) -> Self {
        self.default(NULL)
    }

    /// [`Self::default`] for a key whose value must be a whole number.
    pub const fn number_default(self, default: &'static str) -> Self {
        self.form(Form::Number).default(default)
    }

    pub const fn shows_flags_or(self, default: &'static str) -> Self {
        Self {
            shown: Shown::FlagsOr(default),
            ..self
        }
    }

    pub const fn always_shows(self, in_force: &'static str) -> Self {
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

    /// The key may be repeated, and each of its values is shown on a line of its own.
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
            may_repeat: true,
            ..self
        }
    }
}

impl<T> Key<T> {
    /// Applies a value to `target`. Calls `report` with the status, subject and note of the key, or
    /// of each word in the value.
    pub fn apply(
        &self,
        target: &mut T,
        text: &str,
        report: &mut dyn FnMut(Status, &str, &str),
    ) -> Result<(), SyntaxError> {
        if !self.words.is_empty() {
            for item in value::list_items(text) {
                self.apply_word(target, item, &mut |status, word, note| {
                    report(status, &format!("{}={word}", self.name), note);
                })?;
            }
            return Ok(());
        }
        match self.setter {
            Some(setter) => setter(target, text)?,
            None => self.form.check(text)?,
        }
        if self.is_unsupported() && self.is_in_force_anyway(text) {
            report(Status::NotNeeded, self.name, DONE_ANYWAY);
        } else {
            report(self.status, self.name, self.note);
        }
        Ok(())
    }

    /// See [`Shown::FlagsOr`].
    pub fn spell_flags(&self, text: &str) -> String {
        let mut names = Vec::new();
        for word in self.words {
            if value::list_items(text).any(|typed| value::matches_word(typed, word.name)) {
                names.push(word.name);
            }
        }
        names.sort_unstable();
        names.join(",")
    }

    /// Applies one item of a list: `WORD`, `WORD=VALUE` or `WORD:VALUE`.
    fn apply_word(
        &self,
        target: &mut T,
        item: &str,
        report: &mut dyn FnMut(Status, &str, &str),
    ) -> Result<(), SyntaxError> {
        let (typed, word_value) = item.split_once(['=', ':']).unwrap_or((item, ""));
        let is_typed = |word: &&Self| value::matches_word(typed, word.name);
        if let Some(word) = self.words.iter().find(is_typed) {
            return word.apply(target, word_value, report);
        }
        if self.status == Status::Honoured {
            let names: Vec<&str> = self.words.iter().map(|word| word.name).collect();
            return Err(value::not_one_of(item, &names));
        }
        if self.is_unsupported() && means_off(item) {
            report(Status::NotNeeded, typed, DONE_ANYWAY);
        } else {
            report(self.status, typed, self.note);
        }
        Ok(())
    }

    const fn is_unsupported(&self) -> bool {
        matches!(self.status, Status::Unsupported | Status::Refused)
    }

    /// Whether this value of an unsupported key asks for what Slalom does anyway, as `UsePAM=no`
    /// does. Such a line draws no warning.
    fn is_in_force_anyway(&self, text: &str) -> bool {
        if let Shown::Fixed(in_force) = self.shown {
            return value::matches_word(text, in_force) || (means_off(text) && means_off(in_force));
        }
        // Zero switches off a flag or a count, but in a list it may name a core.
        let may_be_a_list = text == "0" && self.form == Form::Text;
        means_off(text) && !may_be_a_list
    }
}

/// Whether a value, such as `no` or `switch/none`, turns a feature off.
fn means_off(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((plugin_kind, name)) if !plugin_kind.is_empty() => name,
        _ => text,
    };
    value::is_any_of(name, &[NULL, "none", "off", "no", "false", "0"])
}
