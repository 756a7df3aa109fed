//! Splits arguments into options and operands, with getopt_long's rules and messages.
//!
//! So it reads `-Hn4`, `-J=x` (whose value is `=x`), `--job name`, any unambiguous shortening of a
//! long name, and optional values only when they are attached.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use slalom_console::{Failure, output};

use crate::{Given, Origin, Row, Table, Takes, words};

/// Where the words that are not options may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operands {
    /// Options may follow operands.
    Mixed,
    /// The first operand is a program, and all that follows is its own.
    EndOptions,
}

impl<T> Table<T> {
    /// Gives the options, and then the operands.
    pub fn lex(
        &self,
        arguments: Vec<OsString>,
        origin: Origin,
    ) -> Result<(Vec<Given>, Vec<OsString>), Failure> {
        let mut options = Vec::new();
        let mut operands = Vec::new();
        let mut rest = arguments.into_iter();
        while let Some(argument) = rest.next() {
            match argument.as_bytes() {
                b"--" => break,
                [b'-', b'-', word @ ..] => options.push(self.long_option(word, &mut rest, origin)?),
                [b'-', letters @ ..] if !letters.is_empty() => {
                    self.short_options(letters, &mut rest, origin, &mut options)?;
                }
                _ => {
                    operands.push(argument);
                    if self.operands == Operands::EndOptions {
                        break;
                    }
                }
            }
        }
        operands.extend(rest);
        Ok((options, operands))
    }

    fn long_option(
        &self,
        word: &[u8],
        rest: &mut impl Iterator<Item = OsString>,
        origin: Origin,
    ) -> Result<Given, Failure> {
        let mut halves = word.splitn(2, |byte| *byte == b'=');
        let name = String::from_utf8_lossy(halves.next().unwrap_or_default());
        let attached = halves
            .next()
            .map(|value| OsStr::from_bytes(value).to_owned());
        let row = self.row_named(&name, &String::from_utf8_lossy(word), origin)?;
        let misuse = |what| self.misuse(format!("option '--{}' {what}", row.long), origin);
        let value = match (row.takes, attached) {
            (Takes::Nothing, Some(_)) => return Err(misuse("doesn't allow an argument")),
            (Takes::Required(_), None) => {
                Some(rest.next().ok_or_else(|| misuse("requires an argument"))?)
            }
            (_, attached) => attached,
        };
        Ok(Given {
            long: row.long,
            value,
            origin,
        })
    }

    /// The row for a long name, or a shortening of one. `typed` is the whole word, for messages.
    fn row_named(&self, name: &str, typed: &str, origin: Origin) -> Result<&Row<T>, Failure> {
        if let Some(row) = self
            .rows
            .iter()
            .find(|row| row.long == name || row.aliases.contains(&name))
        {
            return Ok(row);
        }
        // An old spelling never makes a shortening of a current one ambiguous.
        let mut fitting: Vec<_> = self
            .rows
            .iter()
            .filter(|row| row.long.starts_with(name))
            .collect();
        if fitting.is_empty() {
            fitting.extend(
                self.rows
                    .iter()
                    .filter(|row| row.aliases.iter().any(|alias| alias.starts_with(name))),
            );
        }
        match fitting[..] {
            [row] => Ok(row),
            [] => {
                let failure = self.misuse(format!("unrecognized option '--{typed}'"), origin);
                let names = self.rows.iter().map(|row| row.long);
                Err(match words::nearest(name, names) {
                    Some(long) => failure.hint(format_args!("did you mean --{long}?")),
                    None => failure,
                })
            }
            _ => {
                let choices: String = fitting
                    .iter()
                    .map(|row| format!(" '--{}'", row.long))
                    .collect();
                Err(self.misuse(
                    format!("option '--{typed}' is ambiguous; possibilities:{choices}"),
                    origin,
                ))
            }
        }
    }

    /// A word of letters, such as `Hn4`. The first option that takes a value takes the rest of it.
    fn short_options(
        &self,
        mut letters: &[u8],
        rest: &mut impl Iterator<Item = OsString>,
        origin: Origin,
        options: &mut Vec<Given>,
    ) -> Result<(), Failure> {
        while let [first, tail @ ..] = letters {
            let letter = String::from_utf8_lossy(letters)
                .chars()
                .next()
                .unwrap_or(char::from(*first));
            let row = self.rows.iter().find(|row| row.short == Some(letter));
            let row =
                row.ok_or_else(|| self.misuse(format!("invalid option -- '{letter}'"), origin))?;
            let missing =
                || self.misuse(format!("option requires an argument -- '{letter}'"), origin);
            let (value, left) = match (row.takes, tail) {
                (Takes::Nothing, _) => (None, tail),
                (Takes::Optional(_), []) => (None, tail),
                (Takes::Required(_), []) => (Some(rest.next().ok_or_else(missing)?), tail),
                (_, value) => (Some(OsStr::from_bytes(value).to_owned()), &[][..]),
            };
            options.push(Given {
                long: row.long,
                value,
                origin,
            });
            letters = left;
        }
        Ok(())
    }

    /// getopt's two lines about a wrong option.
    fn misuse(&self, problem: String, origin: Origin) -> Failure {
        let name = output::name();
        let failure = Failure::bare(format_args!("{name}: {problem}"))
            .then(format_args!("Try \"{name} --help\" for more information"))
            .status(self.misuse_status);
        match origin {
            Origin::Line(number) => failure.hint(format_args!("line {number}: {problem}")),
            _ => failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{flag, optional, valued};

    fn lex(operands: Operands, line: &str) -> String {
        let rows = vec![
            flag("hold", "", |(), _| Ok(())).short('H'),
            valued("job-name", "NAME", "", |(), _| Ok(())).short('J'),
            valued("jobid", "ID", "", |(), _| Ok(())).aliases(&["holder"]),
            optional("no-kill", "off", "", |(), _| Ok(())).short('k'),
        ];
        let table = Table {
            usage: "",
            summary: "",
            examples: &[],
            operands,
            misuse_status: 1,
            rows,
        };
        match table.lex(
            line.split(' ').map(OsString::from).collect(),
            Origin::CommandLine,
        ) {
            Ok((options, operands)) => {
                let options: Vec<_> = options
                    .iter()
                    .map(|given| format!("{}<{}>", given.long, given.text()))
                    .collect();
                format!("{} {operands:?}", options.join(" "))
            }
            Err(failure) => failure.lines[0].split_once(": ").unwrap().1.to_owned(),
        }
    }

    #[test]
    fn values_attach_as_getopt_attaches_them() {
        assert_eq!(
            lex(Operands::Mixed, "-HJ=x -koff -k off"),
            r#"hold<> job-name<=x> no-kill<off> no-kill<> ["off"]"#
        );
        assert_eq!(
            lex(Operands::Mixed, "--job-n -H --hol --holde=1"),
            "job-name<-H> hold<> jobid<1> []"
        );
    }

    #[test]
    fn a_program_keeps_its_own_options() {
        assert_eq!(
            lex(Operands::EndOptions, "-H run -H"),
            r#"hold<> ["run", "-H"]"#
        );
        assert_eq!(
            lex(Operands::Mixed, "run -H -- -H"),
            r#"hold<> ["run", "-H"]"#
        );
    }

    #[test]
    fn misuse_gets_getopts_words() {
        assert_eq!(
            lex(Operands::Mixed, "--job"),
            "option '--job' is ambiguous; possibilities: '--job-name' '--jobid'"
        );
        assert_eq!(
            lex(Operands::Mixed, "--hold=1"),
            "option '--hold' doesn't allow an argument"
        );
        assert_eq!(lex(Operands::Mixed, "-Hé"), "invalid option -- 'é'");
        assert_eq!(
            lex(Operands::Mixed, "-J"),
            "option requires an argument -- 'J'"
        );
    }
}
