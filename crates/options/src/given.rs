//! An option as somebody gave it: its value, and where it came from.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::str::FromStr;

use slalom_console::Failure;

/// One use of an option.
#[derive(Clone, Debug)]
pub struct Given {
    pub long: &'static str,
    pub value: Option<OsString>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    CommandLine,
    Variable(&'static str),
    /// A directive, by its line in the script.
    Line(usize),
    /// A default from the file of this name, which any other use overrides.
    Default(&'static str),
    /// The site's cli_filter.lua, which has the last word.
    Filter,
}

impl Origin {
    /// The file of defaults or the filter that it stands for.
    pub fn file_name(self) -> Option<&'static str> {
        match self {
            Self::Default(name) => Some(name),
            Self::Filter => Some("cli_filter.lua"),
            Self::CommandLine | Self::Variable(_) | Self::Line(_) => None,
        }
    }
}

impl Given {
    /// Empty for a flag, or an optional value that was left out.
    pub fn raw(&self) -> &OsStr {
        self.value.as_deref().unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.raw().to_string_lossy().into_owned()
    }

    /// The items of a comma-separated value, without empty ones.
    pub fn list(&self) -> Vec<String> {
        self.text()
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Fails with `Invalid --NAME specification` and the cause as a hint.
    pub fn parse<V: FromStr<Err: Display>>(&self) -> Result<V, Failure> {
        self.text().parse().map_err(|cause| self.invalid(cause))
    }

    pub fn invalid(&self, cause: impl Display) -> Failure {
        Failure::error(format_args!("Invalid --{} specification", self.long))
            .hint(self.locate(cause))
    }

    /// The text with the option's place before it: `line 4: --time: ...`.
    pub fn locate(&self, text: impl Display) -> String {
        match self.origin {
            Origin::CommandLine => format!("--{}: {text}", self.long),
            Origin::Variable(name) => format!("{name}: {text}"),
            Origin::Line(number) => format!("line {number}: --{}: {text}", self.long),
            Origin::Default(_) | Origin::Filter => {
                let file = self.origin.file_name().unwrap_or_default();
                format!("{file}: --{}: {text}", self.long)
            }
        }
    }
}
