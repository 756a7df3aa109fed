//! Manual pages, in roff, from the option tables. `slalom link --manuals` installs them.

use std::fmt::Write;

use slalom_options::Row;

use crate::catalog::{Command, EXAMPLES, SLALOM_COMMANDS, SLURM_COMMANDS, SUMMARY, USAGE};

/// Their pages are in section 8, and all others in section 1.
const DAEMONS: [&str; 4] = ["sackd", "slurmctld", "slurmd", "slurmrestd"];

/// Characters that roff would interpret or typeset, and what prints each as it is. The backslash
/// comes first, since the other replacements contain one.
const ROFF_ESCAPES: [(char, &str); 6] = [
    ('\\', "\\e"),
    ('-', "\\-"),
    ('\'', "\\(aq"),
    ('`', "\\(ga"),
    ('~', "\\(ti"),
    ('^', "\\(ha"),
];

pub struct Page {
    /// Relative to a `man` folder.
    pub path: String,
    pub text: String,
}

/// A page for each command, and one for `slalom` itself.
pub fn pages() -> Vec<Page> {
    let mut pages = Vec::new();
    for command in SLALOM_COMMANDS {
        pages.push(command_page(&subcommand_name(command), "slalom", command));
    }
    for command in SLURM_COMMANDS {
        pages.push(command_page(command.name, command.name, command));
    }
    pages.push(overview_page());
    pages
}

/// The name of the page of one of Slalom's own commands. `man slalom why` finds `slalom-why` too.
fn subcommand_name(command: &Command) -> String {
    format!("slalom-{}", command.name)
}

fn section_of(name: &str) -> u8 {
    if DAEMONS.contains(&name) { 8 } else { 1 }
}

/// `name` is the page's, and `program` the first word of its synopsis.
fn command_page(name: &str, program: &str, command: &Command) -> Page {
    let table = (command.table)();
    let rows_with = |limit| table.rows.iter().filter(move |row| row.limit() == limit);
    let option_entry = |row: &Row<()>| (row.spelling(), row.help);
    let variable_entry = |row: &Row<()>| {
        let meaning = format!("stands for --{}", row.long);
        (row.variables.join(", "), meaning)
    };
    let working = rows_with(None).map(option_entry);
    let advisory = rows_with(Some("advisory")).map(option_entry);
    let refused = rows_with(Some("refused")).map(option_entry);
    let variables = rows_with(None)
        .filter(|row| !row.variables.is_empty())
        .map(variable_entry);

    let mut page = Page::new(name, command.summary, program, table.usage, table.summary);
    page.add_list("VERBS", command.verbs());
    page.add_list("OPTIONS", working);
    page.add_list("ACCEPTED WITHOUT EFFECT", advisory);
    page.add_list("NOT SUPPORTED", refused);
    page.add_list("ENVIRONMENT", variables);
    page.add_examples(table.examples);
    page.text.push_str(".SH SEE ALSO\n.BR slalom (1)\n");
    page
}

fn overview_page() -> Page {
    let reference = |name: &str| format!("{name}({})", section_of(name));
    let slalom_commands = SLALOM_COMMANDS
        .iter()
        .map(|command| (reference(&subcommand_name(command)), command.summary));
    let slurm_commands = SLURM_COMMANDS
        .iter()
        .map(|command| (reference(command.name), command.summary));

    let purpose = "a workload manager that stands in for Slurm";
    let mut page = Page::new("slalom", purpose, "slalom", USAGE, SUMMARY);
    page.add_list("SLALOM'S COMMANDS", slalom_commands);
    page.add_list("SLURM'S COMMANDS", slurm_commands);
    page.add_examples(EXAMPLES);
    page
}

impl Page {
    /// A page with its NAME, SYNOPSIS and DESCRIPTION.
    fn new(name: &str, purpose: &str, program: &str, usage: &str, description: &str) -> Self {
        let section = section_of(name);
        let title = name.to_uppercase();
        let version = env!("CARGO_PKG_VERSION");
        let mut text = format!(".TH {title} {section} \"\" \"Slalom {version}\" Slalom\n");
        // No hyphenation or justification, so that an option can be searched for and copied.
        text.push_str(".nh\n.ad l\n");
        let _ = writeln!(text, ".SH NAME\n{name} \\- {}", escape(purpose));
        let _ = writeln!(text, ".SH SYNOPSIS\n.B {program}\n{}", escape(usage));
        let _ = writeln!(text, ".SH DESCRIPTION\n{}", escape(description));
        Self {
            path: format!("man{section}/{name}.{section}"),
            text,
        }
    }

    /// Adds a section of terms and their meanings, unless there are none.
    fn add_list(
        &mut self,
        title: &str,
        entries: impl IntoIterator<Item = (String, impl AsRef<str>)>,
    ) {
        for (index, (term, meaning)) in entries.into_iter().enumerate() {
            if index == 0 {
                let _ = writeln!(self.text, ".SH {title}");
            }
            // `\:` lets a long term be broken after any of its choices.
            let term = escape(&term).replace('|', "|\\:");
            let meaning = escape(meaning.as_ref());
            let _ = writeln!(self.text, ".TP\n\\fB{term}\\fR\n{meaning}");
        }
    }

    fn add_examples(&mut self, examples: &[&str]) {
        let examples = escape(&examples.join("\n"));
        let _ = writeln!(self.text, ".SH EXAMPLES\n.nf\n{examples}\n.fi");
    }
}

/// Makes roff print the text as it is, so that it can be pasted into a shell.
fn escape(text: &str) -> String {
    let mut text = text.to_owned();
    for (character, replacement) in ROFF_ESCAPES {
        text = text.replace(character, replacement);
    }
    let mut lines = Vec::new();
    for line in text.lines().map(str::trim) {
        // A line that starts with a dot would be a roff request.
        let guard = if line.starts_with('.') { "\\&" } else { "" };
        lines.push(format!("{guard}{line}"));
    }
    lines.join("\n")
}
