//! Manual pages, in roff, from the option tables.

use std::fmt::Write;

use slalom_options::Row;

use crate::catalog::{COMMANDS, Command, EXAMPLES, SLURM_COMMANDS, SUMMARY, USAGE};

const DAEMONS: [&str; 4] = ["sackd", "slurmctld", "slurmd", "slurmrestd"];

/// Each page's path within `man`, and its text.
pub fn pages() -> Vec<(String, String)> {
    let own = COMMANDS
        .iter()
        .map(|command| of_command(&own_name(command), "slalom", command));
    let slurms = SLURM_COMMANDS
        .iter()
        .map(|command| of_command(command.name, command.name, command));
    own.chain(slurms)
        .chain([overview()])
        .map(|page| (page.path, page.text))
        .collect()
}

/// `man slalom why` finds it by this name too.
fn own_name(command: &Command) -> String {
    format!("slalom-{}", command.name)
}

fn section_of(name: &str) -> u8 {
    if DAEMONS.contains(&name) { 8 } else { 1 }
}

fn of_command(name: &str, program: &str, command: &Command) -> Page {
    let table = (command.table)();
    let mut page = Page::new(name, command.summary, program, table.usage, table.summary);
    let with = |limit| table.rows.iter().filter(move |row| row.limit() == limit);
    let option = |row: &Row<()>| (row.spelling(), row.help.to_owned());
    page.list("VERBS", command.verbs());
    page.list("OPTIONS", with(None).map(option));
    page.list(
        "ACCEPTED WITHOUT EFFECT",
        with(Some("advisory")).map(option),
    );
    page.list("NOT SUPPORTED", with(Some("refused")).map(option));
    let variables = with(None).filter(|row| !row.variables.is_empty());
    page.list(
        "ENVIRONMENT",
        variables.map(|row| {
            (
                row.variables.join(", "),
                format!("stands for --{}", row.long),
            )
        }),
    );
    page.examples(table.examples);
    page.text.push_str(".SH SEE ALSO\n.BR slalom (1)\n");
    page
}

fn overview() -> Page {
    let mut page = Page::new(
        "slalom",
        "a workload manager that stands in for Slurm",
        "slalom",
        USAGE,
        SUMMARY,
    );
    let entry = |name: &str, summary| (format!("{name}({})", section_of(name)), summary);
    page.list(
        "SLALOM'S COMMANDS",
        COMMANDS
            .iter()
            .map(|command| entry(&own_name(command), command.summary)),
    );
    page.list(
        "SLURM'S COMMANDS",
        SLURM_COMMANDS
            .iter()
            .map(|command| entry(command.name, command.summary)),
    );
    page.examples(EXAMPLES);
    page
}

struct Page {
    path: String,
    text: String,
}

impl Page {
    fn new(name: &str, purpose: &str, program: &str, usage: &str, summary: &str) -> Self {
        let (section, version) = (section_of(name), env!("CARGO_PKG_VERSION"));
        // Without hyphenation, so that an option can be searched for and copied.
        let mut text = format!(
            ".TH {} {section} \"\" \"Slalom {version}\" Slalom\n.nh\n.ad l\n",
            name.to_uppercase()
        );
        let _ = writeln!(text, ".SH NAME\n{name} \\- {}", escaped(purpose));
        let _ = writeln!(
            text,
            ".SH SYNOPSIS\n.B {program}\n{}\n.SH DESCRIPTION\n{}",
            escaped(usage),
            escaped(summary)
        );
        Self {
            path: format!("man{section}/{name}.{section}"),
            text,
        }
    }

    /// Nothing, if there are no entries.
    fn list(&mut self, title: &str, entries: impl IntoIterator<Item = (String, impl AsRef<str>)>) {
        for (index, (term, meaning)) in entries.into_iter().enumerate() {
            if index == 0 {
                let _ = writeln!(self.text, ".SH {title}");
            }
            // A long term may be broken after any of its choices.
            let term = escaped(&term).replace('|', "|\\:");
            let _ = writeln!(
                self.text,
                ".TP\n\\fB{term}\\fR\n{}",
                escaped(meaning.as_ref())
            );
        }
    }

    fn examples(&mut self, examples: &[&str]) {
        let _ = writeln!(
            self.text,
            ".SH EXAMPLES\n.nf\n{}\n.fi",
            escaped(&examples.join("\n"))
        );
    }
}

/// Text that roff prints as it is, so that it can be pasted into a shell.
fn escaped(text: &str) -> String {
    let glyphs = [
        ('\\', "\\e"),
        ('-', "\\-"),
        ('\'', "\\(aq"),
        ('`', "\\(ga"),
        ('~', "\\(ti"),
        ('^', "\\(ha"),
    ];
    let text = glyphs.iter().fold(text.to_owned(), |text, (plain, glyph)| {
        text.replace(*plain, glyph)
    });
    let line = |line: &str| {
        if line.starts_with('.') {
            format!("\\&{line}")
        } else {
            line.to_owned()
        }
    };
    text.lines()
        .map(str::trim)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}
