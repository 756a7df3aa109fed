//! Turns a page into the one bash script that a reader who followed it would have typed.
//!
//! CONTRIBUTING.md describes the kinds of block and the comments that steer them.

use std::fmt::Write;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

/// Not commands. Any other language is refused, so that a slip of the pen cannot hide a block from
/// the tests.
const PASSIVE_LANGUAGES: [&str; 8] = [
    "text", "ini", "json", "lua", "python", "rust", "toml", "yaml",
];

const PRELUDE: &str = r#"set -Eeuo pipefail
trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
trap 'for pid in $(jobs -p); do kill "$pid" || :; done' EXIT
await() { until "$@" &> /dev/null; do sleep 0.05; done; }
shown=$PWD/../shown
mkdir "$shown"
"#;

#[derive(Debug)]
pub struct Script {
    pub text: String,
    /// What the page shows under each `$` line. The real output of number N goes to `../shown/N`.
    pub shown: Vec<String>,
}

enum Mark {
    NotRun,
    File(String),
}

impl Script {
    pub fn of(page: &str) -> Result<Self, String> {
        let mut script = Self {
            text: PRELUDE.to_owned(),
            shown: Vec::new(),
        };
        let (mut events, mut mark) = (Parser::new(page).into_offset_iter(), None);
        while let Some((event, span)) = events.next() {
            let line = page[..span.start].matches('\n').count() + 1;
            let added = match (event, mark.take()) {
                (Event::Start(Tag::CodeBlock(kind)), mark) => {
                    let language = if let CodeBlockKind::Fenced(language) = &kind {
                        language
                    } else {
                        ""
                    };
                    script.add_block(line, language, &inner_text(&mut events), mark)
                }
                (_, Some(_)) => {
                    Err("the comment before this is not followed by a block".to_owned())
                }
                (Event::Start(Tag::HtmlBlock), None) => script
                    .add_comment(line, &inner_text(&mut events))
                    .map(|next| mark = next),
                _ => Ok(()),
            };
            added.map_err(|cause| format!("line {line}: {cause}"))?;
        }
        Ok(script)
    }

    fn add(&mut self, line: usize, commands: &str) {
        writeln!(self.text, "echo '== line {line}'\n{commands}").unwrap();
    }

    fn add_comment(&mut self, line: usize, html: &str) -> Result<Option<Mark>, String> {
        let comment = html
            .trim()
            .strip_prefix("<!--")
            .and_then(|rest| rest.strip_suffix("-->"));
        match comment.and_then(|comment| comment.trim().split_once(':')) {
            Some(("not run", reason)) if !reason.is_empty() => Ok(Some(Mark::NotRun)),
            Some(("file", name)) => Ok(Some(Mark::File(name.trim().to_owned()))),
            Some(("test", commands)) => {
                self.add(line, commands);
                Ok(None)
            }
            _ => Err("a comment is `not run: REASON`, `file: NAME` or `test: COMMANDS`".to_owned()),
        }
    }

    fn add_block(
        &mut self,
        line: usize,
        language: &str,
        body: &str,
        mark: Option<Mark>,
    ) -> Result<(), String> {
        match (mark, language) {
            (Some(Mark::NotRun), _) => {}
            (Some(Mark::File(name)), _) => {
                self.add(
                    line,
                    &format!("cat > {name} << 'END OF BLOCK'\n{body}END OF BLOCK\nchmod +x {name}"),
                );
            }
            (None, "sh") => self.add(line, body),
            (None, "console") => {
                let session = body
                    .strip_prefix("$ ")
                    .ok_or("a console block begins with `$ `")?;
                session
                    .split("\n$ ")
                    .for_each(|exchange| self.add_exchange(line, exchange));
            }
            (None, language) if PASSIVE_LANGUAGES.contains(&language) => {}
            (None, _) => {
                return Err(format!(
                    "a block's language is sh, console or one of {PASSIVE_LANGUAGES:?}"
                ));
            }
        }
        Ok(())
    }

    /// A command may fail only if the page shows it reporting an error.
    fn add_exchange(&mut self, line: usize, exchange: &str) {
        let (command, output) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let allowance = if output.contains("error: ") {
            " || :"
        } else {
            ""
        };
        self.add(
            line,
            &format!(
                "{{ {command}\n}} &> \"$shown/{}\"{allowance}",
                self.shown.len()
            ),
        );
        self.shown.push(output.to_owned());
    }
}

fn inner_text<'a, T>(events: &mut impl Iterator<Item = (Event<'a>, T)>) -> String {
    let parts = events.map_while(|(event, _)| match event {
        Event::End(TagEnd::CodeBlock | TagEnd::HtmlBlock) => None,
        Event::Text(text) | Event::Html(text) => Some(text.into_string()),
        _ => Some(String::new()),
    });
    parts.collect()
}

/// Any run of blanks and line ends is like any other, and `...` stands for any text.
pub fn is_as_shown(printed: &str, shown: &str) -> bool {
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let (printed, mut parts) = (
        squeezed(printed),
        Vec::from_iter(shown.split("...").map(squeezed)).into_iter(),
    );
    let rest = parts.next().and_then(|first| printed.strip_prefix(&first));
    let Some(last) = parts.next_back() else {
        return rest == Some("");
    };
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(&part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(&last))
}

#[test]
fn no_block_is_left_out_by_accident() {
    let slips = [
        "```\nsinfo\n```",
        "```bash\nsinfo\n```",
        "    sinfo",
        "```console\nsinfo\n```",
        "<!-- not run: -->\n```sh\nsinfo\n```",
        "<!-- not run: slow -->\nWords.\n\n```sh\nsinfo\n```",
        "<!-- tset: sinfo -->",
    ];
    slips
        .iter()
        .for_each(|page| assert!(Script::of(page).is_err(), "{page}"));
    let text = Script::of(
        "<!-- not run: slow -->\n```sh\nsinfo\n```\n\n- Then:\n  ```sh\n  squeue\n  ```",
    )
    .unwrap()
    .text;
    assert!(
        text.ends_with("\nsqueue\n\n") && !text.contains("sinfo"),
        "{text}"
    );
}

#[test]
fn shown_output_may_leave_out_only_what_it_marks() {
    assert!(
        ["a b c", "a ... c", "... b ...", "a\n  b c\n"]
            .iter()
            .all(|shown| is_as_shown("a  b\nc\n", shown))
    );
    assert!(
        !["a b", "b ...", "... b", "... c ... b ...", ""]
            .iter()
            .any(|shown| is_as_shown("a  b\nc\n", shown))
    );
}
