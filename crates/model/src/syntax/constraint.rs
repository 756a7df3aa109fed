//! The value of `--constraint`: `(amd&ib)|intel`, `[rack1|rack2]`, `[a*2&b*4]`.
//!
//! | written | means |
//! |---|---|
//! | `a&b` or `a,b` | each node has both features |
//! | `a\|b` | each node has at least one of them |
//! | `[a\|b]` | all the job's nodes have `a`, or all have `b` |
//! | `a*2` | at least two of the job's nodes have `a` |
//!
//! `&` and `|` have the same precedence, and apply from left to right. Parsing multiplies the
//! choices out into a list of alternatives, so that the scheduler need only try each in turn.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::SyntaxError;
use super::number::split_digits;

const MAX_BYTES: usize = 16 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_ALTERNATIVES: usize = 256;
/// The characters that end a feature's name.
const PUNCTUATION: [char; 8] = ['&', ',', '|', '(', ')', '[', ']', '*'];

/// It is shown and stored as it was typed. The default asks for nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    text: String,
    alternatives: Vec<ConstraintAlternative>,
}

/// One alternative: a way for a whole job to satisfy a constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConstraintAlternative {
    every_node: FeatureTest,
    /// Tests, each with how many of the job's nodes must pass it.
    pub counts: Vec<(FeatureTest, u32)>,
}

/// A condition on one node's features. The default matches every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FeatureTest {
    /// In postfix order, so that a long chain needs no recursion: `a&b` is `a`, `b`, `And`.
    program: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Has(String),
    And,
    Or,
}

/// A stack of up to 64 booleans that needs no allocation. The top is the lowest bit.
struct BitStack(u64);

impl BitStack {
    fn push(&mut self, value: bool) {
        self.0 = self.0 << 1 | u64::from(value);
    }

    fn pop(&mut self) -> bool {
        let top = self.0 & 1 == 1;
        self.0 >>= 1;
        top
    }
}

impl FeatureTest {
    pub fn matches(&self, features: &[String]) -> bool {
        if self.program.is_empty() {
            return true;
        }
        // The stack holds at most one value for each level of nesting and two more, so it fits.
        let mut stack = BitStack(0);
        for operation in &self.program {
            let value = match operation {
                Operation::Has(name) => features.contains(name),
                Operation::And => stack.pop() & stack.pop(),
                Operation::Or => stack.pop() | stack.pop(),
            };
            stack.push(value);
        }
        stack.pop()
    }

    /// Makes this test `self OPERATION other`. If one of them is empty, it becomes the other.
    fn combine(&mut self, operation: Operation, other: &Self) {
        let has_two_operands = !self.program.is_empty() && !other.program.is_empty();
        self.program.extend_from_slice(&other.program);
        if has_two_operands {
            self.program.push(operation);
        }
    }
}

impl ConstraintAlternative {
    /// Whether a node with these features may be one of the job's. `counts` are not looked at.
    pub fn matches(&self, features: &[String]) -> bool {
        self.every_node.matches(features)
    }

    fn also_require(&mut self, other: &Self) {
        self.every_node.combine(Operation::And, &other.every_node);
        self.counts.extend_from_slice(&other.counts);
    }
}

impl Constraint {
    /// The names of the features that it mentions, each once, in the order typed.
    pub fn features(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let mut is_count = false;
        for piece in self.text.split_inclusive(PUNCTUATION) {
            let name = piece.trim_end_matches(PUNCTUATION).trim();
            if !is_count && !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
            is_count = piece.ends_with('*');
        }
        names
    }

    /// Whether one node with these features would do.
    pub fn is_met_by(&self, features: &[String]) -> bool {
        let mut alternatives = self.alternatives.iter();
        alternatives.any(|alternative| alternative.matches(features))
    }

    /// The alternatives, of which one must hold for the whole job. There is at least one.
    pub fn alternatives(&self) -> Vec<ConstraintAlternative> {
        self.alternatives.clone()
    }
}

impl Default for Constraint {
    fn default() -> Self {
        Self {
            text: String::new(),
            alternatives: vec![ConstraintAlternative::default()],
        }
    }
}

/// The alternatives that a part of the text comes to, or why it is wrong.
type Parsed = Result<Vec<ConstraintAlternative>, String>;

/// What `|` chooses for.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    EachNode,
    /// Directly inside square brackets.
    WholeJob,
}

/// A recursive descent parser for:
///
/// ```text
/// expression = term { ("&" | "," | "|") term }
/// term       = (NAME | "(" expression ")" | "[" expression "]") [ "*" COUNT ]
/// ```
struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// Consumes this character, if it is the next after any white space.
    fn take(&mut self, character: char) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(character) else {
            return false;
        };
        self.rest = rest;
        true
    }

    fn expression(&mut self, depth: usize, choice: Choice) -> Parsed {
        let mut alternatives = self.term(depth)?;
        loop {
            if self.take('&') || self.take(',') {
                alternatives = both(alternatives, &self.term(depth)?)?;
            } else if self.take('|') {
                alternatives = either(alternatives, self.term(depth)?, choice)?;
            } else {
                return Ok(alternatives);
            }
        }
    }

    fn term(&mut self, depth: usize) -> Parsed {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} deep"));
        }
        let mut alternatives;
        if self.take('(') {
            alternatives = self.expression(depth + 1, Choice::EachNode)?;
            if !self.take(')') {
                return Err("a ( is never closed".to_owned());
            }
        } else if self.take('[') {
            alternatives = self.expression(depth + 1, Choice::WholeJob)?;
            if !self.take(']') {
                return Err("a [ is never closed".to_owned());
            }
        } else {
            alternatives = self.feature()?;
        }
        if self.take('*') {
            let count = self.count()?;
            let test =
                only_test(&mut alternatives).ok_or("a count cannot apply to counts or to [a|b]")?;
            let test = std::mem::take(test);
            alternatives[0].counts.push((test, count));
        }
        Ok(alternatives)
    }

    fn feature(&mut self) -> Parsed {
        let end = self.rest.find(PUNCTUATION).unwrap_or(self.rest.len());
        let (name, rest) = self.rest.split_at(end);
        self.rest = rest;
        if name.split_whitespace().count() != 1 {
            return Err("each & or | needs one feature name on either side".to_owned());
        }
        Ok(vec![ConstraintAlternative {
            every_node: FeatureTest {
                program: vec![Operation::Has(name.trim().to_owned())],
            },
            counts: Vec::new(),
        }])
    }

    fn count(&mut self) -> Result<u32, String> {
        let (digits, rest) = split_digits(self.rest.trim_start());
        self.rest = rest;
        match digits.parse() {
            Ok(count) if count > 0 => Ok(count),
            _ => Err("a number of nodes must follow *".to_owned()),
        }
    }
}

/// The test that every node must pass, if the alternatives say no more than that.
fn only_test(alternatives: &mut [ConstraintAlternative]) -> Option<&mut FeatureTest> {
    match alternatives {
        [only] if only.counts.is_empty() => Some(&mut only.every_node),
        _ => None,
    }
}

/// `left & right`: each alternative on the left, combined with each on the right.
fn both(left: Vec<ConstraintAlternative>, right: &[ConstraintAlternative]) -> Parsed {
    check_alternatives(left.len() * right.len())?;
    let mut combinations = Vec::new();
    for alternative in left {
        // The last copy is the original, so a long chain such as `a&b&c` clones nothing.
        let copies = std::iter::repeat_n(alternative, right.len());
        for (mut combination, other) in copies.zip(right) {
            combination.also_require(other);
            combinations.push(combination);
        }
    }
    Ok(combinations)
}

/// `left | right`: one test for each node where that can express it, and else more alternatives.
fn either(
    mut left: Vec<ConstraintAlternative>,
    mut right: Vec<ConstraintAlternative>,
    choice: Choice,
) -> Parsed {
    if choice == Choice::EachNode
        && let Some(left_test) = only_test(&mut left)
        && let Some(right_test) = only_test(&mut right)
    {
        left_test.combine(Operation::Or, right_test);
    } else {
        left.append(&mut right);
    }
    check_alternatives(left.len())?;
    Ok(left)
}

fn check_alternatives(count: usize) -> Result<(), String> {
    if count > MAX_ALTERNATIVES {
        return Err(format!("it has more than {MAX_ALTERNATIVES} alternatives"));
    }
    Ok(())
}

impl FromStr for Constraint {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let wrong = |cause: String| {
            SyntaxError::not(
                text,
                format_args!("a constraint such as (amd&ib)|intel: {cause}"),
            )
        };
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        if text.len() > MAX_BYTES {
            return Err(wrong(format!("it is longer than {MAX_BYTES} bytes")));
        }
        let mut parser = Parser { rest: text };
        let alternatives = parser.expression(0, Choice::EachNode).map_err(wrong)?;
        if let Some(stray) = parser.rest.trim().chars().next() {
            return Err(wrong(format!("{stray:?} is out of place")));
        }
        Ok(Self {
            text: text.to_owned(),
            alternatives,
        })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl<C> Encode<C> for Constraint {
    fn encode<W: encode::Write>(
        &self,
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        encoder.str(&self.text)?.ok()
    }
}

impl<'b, C> Decode<'b, C> for Constraint {
    fn decode(decoder: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        decoder.str()?.parse().map_err(decode::Error::message)
    }
}
