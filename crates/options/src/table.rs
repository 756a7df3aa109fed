//! Option tables. One row describes an option for the command line, `#SBATCH` lines, variables, help and the manual.
//!
//! Arguments are read as getopt_long reads them: `-Hn4`, `-J=x` (whose value is `=x`), `--job name`, any unambiguous
//! shortening of a long name, and optional values only when they are attached.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::str::FromStr;

use slalom_console::{Failure, output};

pub use crate::lexer::Operands;

/// A command's options, which fill in a `T`.
pub struct Table<T> {
    /// What follows the command's name in the usage line.
    pub usage: &'static str,
    pub summary: &'static str,
    pub examples: &'static [&'static str],
    pub operands: Operands,
    /// The exit status for an unknown option or a missing value.
    pub misuse_status: u8,
    pub rows: Vec<Row<T>>,
}

pub struct Row<T> {
    pub long: &'static str,
    /// Older spellings, which help does not show.
    pub aliases: &'static [&'static str],
    pub short: Option<char>,
    pub takes: Takes,
    pub variables: &'static [&'static str],
    /// For an option that is advisory or refused, the reason.
    pub help: &'static str,
    pub effect: Effect<T>,
}

/// With the value's name, for help.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Required(&'static str),
    Optional(&'static str),
}

pub type Setter<T> = fn(&mut T, &Given) -> Result<(), Failure>;

pub enum Effect<T> {
    Works(Setter<T>),
    /// Accepted with a warning.
    Advisory,
    Refused,
    Help,
    Version,
}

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
}

impl<T> Row<T> {
    fn new(long: &'static str, takes: Takes, help: &'static str, effect: Effect<T>) -> Self {
        Self {
            long,
            aliases: &[],
            short: None,
            takes,
            variables: &[],
            help,
            effect,
        }
    }

    pub fn short(self, letter: char) -> Self {
        Self {
            short: Some(letter),
            ..self
        }
    }

    pub fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn variables(self, variables: &'static [&'static str]) -> Self {
        Self { variables, ..self }
    }
}

pub fn flag<T>(long: &'static str, help: &'static str, set: Setter<T>) -> Row<T> {
    Row::new(long, Takes::Nothing, help, Effect::Works(set))
}

pub fn valued<T>(
    long: &'static str,
    value: &'static str,
    help: &'static str,
    set: Setter<T>,
) -> Row<T> {
    Row::new(long, Takes::Required(value), help, Effect::Works(set))
}

pub fn optional<T>(
    long: &'static str,
    value: &'static str,
    help: &'static str,
    set: Setter<T>,
) -> Row<T> {
    Row::new(long, Takes::Optional(value), help, Effect::Works(set))
}

pub fn advisory<T>(long: &'static str, takes: Takes, why: &'static str) -> Row<T> {
    Row::new(long, takes, why, Effect::Advisory)
}

pub fn refused<T>(long: &'static str, takes: Takes, why: &'static str) -> Row<T> {
    Row::new(long, takes, why, Effect::Refused)
}

/// The usual body of a [`Setter`].
pub fn set<V>(field: &mut V, value: V) -> Result<(), Failure> {
    *field = value;
    Ok(())
}

/// `--help`, `--usage` and `-V, --version`. In some commands `-h` means something else.
pub fn standard<T>(h_is_help: bool) -> [Row<T>; 3] {
    let help = Row::new("help", Takes::Nothing, "show this help", Effect::Help);
    [
        if h_is_help { help.short('h') } else { help },
        Row::new("usage", Takes::Nothing, "show this help", Effect::Help),
        Row::new(
            "version",
            Takes::Nothing,
            "show the version",
            Effect::Version,
        )
        .short('V'),
    ]
}

impl Table<()> {
    /// For one of Slalom's own commands that has no options but the [`standard`] ones.
    pub fn plain(
        usage: &'static str,
        summary: &'static str,
        examples: &'static [&'static str],
    ) -> Self {
        Self {
            usage,
            summary,
            examples,
            operands: Operands::Mixed,
            misuse_status: 1,
            rows: standard(true).into(),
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
        }
    }
}

impl<T> Table<T> {
    /// The same table with options that set nothing, so that all commands' tables have one type.
    pub fn inert(self) -> Table<()> {
        let inert = |Row {
                         long,
                         aliases,
                         short,
                         takes,
                         variables,
                         help,
                         effect,
                     }| {
            let effect = match effect {
                Effect::Works(_) => Effect::Works(|(), _| Ok(())),
                Effect::Advisory => Effect::Advisory,
                Effect::Refused => Effect::Refused,
                Effect::Help => Effect::Help,
                Effect::Version => Effect::Version,
            };
            Row {
                long,
                aliases,
                short,
                takes,
                variables,
                help,
                effect,
            }
        };
        let Self {
            usage,
            summary,
            examples,
            operands,
            misuse_status,
            rows,
        } = self;
        Table {
            usage,
            summary,
            examples,
            operands,
            misuse_status,
            rows: rows.into_iter().map(inert).collect(),
        }
    }

    /// The options that variables stand for, in the table's order. An empty variable sets only a flag.
    pub fn given_by_variables(&self) -> Vec<Given> {
        let mut found = Vec::new();
        for row in &self.rows {
            for name in row.variables {
                let Some(value) = std::env::var_os(name) else {
                    continue;
                };
                let is_off = ["0", "no", "false"]
                    .iter()
                    .any(|word| value.eq_ignore_ascii_case(word));
                let value = match row.takes {
                    Takes::Nothing if is_off => continue,
                    Takes::Required(_) if value.is_empty() => continue,
                    Takes::Nothing => None,
                    Takes::Optional(_) | Takes::Required(_) => {
                        Some(value).filter(|value| !value.is_empty())
                    }
                };
                found.push(Given {
                    long: row.long,
                    value,
                    origin: Origin::Variable(name),
                });
            }
        }
        found
    }

    /// Applies options in order, and gives the warnings for the advisory ones. Help ends the command.
    pub fn apply(&self, target: &mut T, options: &[Given]) -> Result<Vec<String>, Failure> {
        let mut warnings = Vec::new();
        for given in options {
            let Some(row) = self.rows.iter().find(|row| row.long == given.long) else {
                continue;
            };
            match row.effect {
                Effect::Works(set) => set(target, given)?,
                Effect::Advisory => {
                    warnings.push(given.locate(format_args!("it has no effect: {}", row.help)))
                }
                Effect::Refused => {
                    return Err(
                        Failure::error(format_args!("--{} is not supported", row.long))
                            .hint(given.locate(row.help)),
                    );
                }
                Effect::Help => return Err(finish_with(self.help())),
                Effect::Version => {
                    return Err(finish_with(format!(
                        "slurm {}\n",
                        slalom_model::SLURM_VERSION
                    )));
                }
            }
        }
        Ok(warnings)
    }

    /// The usual order: variables, then the command line. Gives the operands too, and prints any warnings.
    pub fn parse(&self, arguments: Vec<OsString>) -> Result<(T, Vec<OsString>), Failure>
    where
        T: Default,
    {
        let (typed, operands) = self.lex(arguments, Origin::CommandLine)?;
        let mut target = T::default();
        self.apply(&mut target, &[self.given_by_variables(), typed].concat())?
            .iter()
            .for_each(output::hint);
        Ok((target, operands))
    }

    /// For a command that takes only options.
    pub fn parse_without_operands(&self, arguments: Vec<OsString>) -> Result<T, Failure>
    where
        T: Default,
    {
        let (target, operands) = self.parse(arguments)?;
        let Some(stray) = operands.first() else {
            return Ok(target);
        };
        Err(
            Failure::error(format_args!("Unrecognized option: {}", stray.display()))
                .status(self.misuse_status),
        )
    }
}

fn finish_with(text: String) -> Failure {
    output::print(text);
    Failure::silent(0)
}
