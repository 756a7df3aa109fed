//! The value of `--constraint`: `(amd&ib)|intel`, `[rack1|rack2]`, `[a*2&b*4]`.
//!
//! `&` (or `,`) and `|` bind alike, from left to right.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use super::SyntaxError;
use super::number::split_digits;

const MAX_BYTES: usize = 16 * 1024;
const MAX_DEPTH: usize = 16;
const MAX_PLANS: usize = 256;
const MARKS: [char; 8] = ['&', ',', '|', '(', ')', '[', ']', '*'];

/// It is shown and stored as it was typed. The default asks for nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    text: String,
    plans: Vec<ConstraintPlan>,
}

/// One way to satisfy a constraint with a whole job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConstraintPlan {
    every_node: FeatureTest,
    /// At least this many of the job's nodes pass each test.
    pub counts: Vec<(FeatureTest, u32)>,
}

/// A question about one node's features. The default admits every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FeatureTest {
    /// Postfix, so that a long chain needs no recursion.
    program: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Has(String),
    And,
    Or,
}

impl FeatureTest {
    pub fn admits(&self, features: &[String]) -> bool {
        // One bit for each pending answer: there is at most one for each level of nesting, and one more.
        let answers = self
            .program
            .iter()
            .fold(1u64, |answers, operation| match operation {
                Operation::Has(name) => answers << 1 | u64::from(features.contains(name)),
                Operation::And => (answers >> 1) & (answers | !1),
                Operation::Or => (answers >> 1) | (answers & 1),
            });
        answers & 1 == 1
    }

    fn join(&mut self, other: &Self, operation: Operation) {
        let needs_operation = !self.program.is_empty() && !other.program.is_empty();
        self.program.extend_from_slice(&other.program);
        self.program.extend(needs_operation.then_some(operation));
    }
}

impl ConstraintPlan {
    /// What every node of the job must satisfy.
    pub fn admits(&self, features: &[String]) -> bool {
        self.every_node.admits(features)
    }

    fn require(&mut self, other: &Self) {
        self.every_node.join(&other.every_node, Operation::And);
        self.counts.extend_from_slice(&other.counts);
    }
}

impl Constraint {
    /// The names used, each once, in the order typed.
    pub fn features(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let mut follows_star = false;
        for piece in self.text.split_inclusive(MARKS) {
            let name = piece.trim_end_matches(MARKS).trim();
            if !follows_star && !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
            follows_star = piece.ends_with('*');
        }
        names
    }

    /// The alternatives, of which one must hold for the whole job. There is at least one.
    pub fn plans(&self) -> Vec<ConstraintPlan> {
        self.plans.clone()
    }
}

impl Default for Constraint {
    fn default() -> Self {
        Self {
            text: String::new(),
            plans: vec![ConstraintPlan::default()],
        }
    }
}

type Parsed = Result<Vec<ConstraintPlan>, String>;

struct Parser<'a> {
    rest: &'a str,
}

/// The test that the plans come to, if they are just one test of every node.
fn plain(plans: &mut [ConstraintPlan]) -> Option<&mut FeatureTest> {
    match plans {
        [plan] if plan.counts.is_empty() => Some(&mut plan.every_node),
        _ => None,
    }
}

impl Parser<'_> {
    fn take(&mut self, marks: &[char]) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(marks)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Directly inside square brackets, `|` chooses once for the whole job instead of node by node.
    fn chain(&mut self, depth: usize, in_brackets: bool) -> Parsed {
        let mut plans = self.term(depth)?;
        let too_many = || format!("it has more than {MAX_PLANS} alternatives");
        loop {
            if self.take(&['&', ',']) {
                match &self.term(depth)?[..] {
                    [only] => plans.iter_mut().for_each(|plan| plan.require(only)),
                    choices if plans.len() * choices.len() > MAX_PLANS => return Err(too_many()),
                    choices => {
                        plans = plans
                            .iter()
                            .flat_map(|plan| vec![plan.clone(); choices.len()])
                            .collect();
                        plans
                            .iter_mut()
                            .zip(choices.iter().cycle())
                            .for_each(|(plan, choice)| plan.require(choice));
                    }
                }
            } else if self.take(&['|']) {
                let mut others = self.term(depth)?;
                match (plain(&mut plans), plain(&mut others)) {
                    (Some(test), Some(other)) if !in_brackets => test.join(other, Operation::Or),
                    _ => plans.append(&mut others),
                }
                if plans.len() > MAX_PLANS {
                    return Err(too_many());
                }
            } else {
                return Ok(plans);
            }
        }
    }

    fn term(&mut self, depth: usize) -> Parsed {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} deep"));
        }
        let mut plans = match [('(', ')'), ('[', ']')]
            .into_iter()
            .find(|(open, _)| self.take(&[*open]))
        {
            Some((open, close)) => {
                let plans = self.chain(depth + 1, open == '[')?;
                self.take(&[close])
                    .then_some(plans)
                    .ok_or_else(|| format!("a {open} is never closed"))?
            }
            None => {
                let (name, rest) = self
                    .rest
                    .split_at(self.rest.find(MARKS).unwrap_or(self.rest.len()));
                self.rest = rest;
                if name.split_whitespace().count() != 1 {
                    return Err("each & or | needs one feature name on either side".to_owned());
                }
                let every_node = FeatureTest {
                    program: vec![Operation::Has(name.trim().to_owned())],
                };
                vec![ConstraintPlan {
                    every_node,
                    counts: Vec::new(),
                }]
            }
        };
        if self.take(&['*']) {
            let (count, rest) = split_digits(self.rest.trim_start());
            self.rest = rest;
            let count = count
                .parse()
                .ok()
                .filter(|count| *count > 0)
                .ok_or("a number of nodes must follow *")?;
            let test = std::mem::take(
                plain(&mut plans).ok_or("a count cannot apply to counts or to [a|b]")?,
            );
            plans[0].counts.push((test, count));
        }
        Ok(plans)
    }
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
        let plans = parser.chain(0, false).map_err(wrong)?;
        match parser.rest.trim().chars().next() {
            Some(stray) => Err(wrong(format!("{stray:?} is out of place"))),
            None => Ok(Self {
                text: text.to_owned(),
                plans,
            }),
        }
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
