//! Finds the fields of Slurm's objects that a script reads and writes, without running it.
//!
//! It follows an object from the parameters of `slurm_job_submit` and `slurm_job_modify` into
//! variables, loops over `pairs`, and the parameters of the script's own functions. It does not see
//! a field whose name is computed, or an object that was put in a table.

use std::collections::BTreeMap;

use super::tokens::Token::{self, Symbol, Text, Word};
use crate::interpreter::{MODIFY_FUNCTION, SUBMIT_FUNCTION};

/// An object reaches one more level of helper functions in each pass.
const MAX_PASSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Object {
    Slurm,
    JobDesc,
    JobRec,
    Partition,
    Reservation,
    /// A table of such objects.
    TableOf(&'static Object),
}

const PARTITIONS: Object = Object::TableOf(&Object::Partition);

pub(super) struct Use<'a> {
    pub object: Object,
    pub field: &'a str,
    pub is_write: bool,
    pub line: usize,
}

/// The object that a function's parameter is given, by the function's name and the position. `None`
/// if callers give it different ones.
type Parameters<'a> = BTreeMap<(&'a str, usize), Option<Object>>;

pub(super) fn uses_in<'a>(tokens: &[(Token<'a>, usize)]) -> Vec<Use<'a>> {
    let mut parameters = Parameters::from([
        ((SUBMIT_FUNCTION, 0), Some(Object::JobDesc)),
        ((SUBMIT_FUNCTION, 1), Some(PARTITIONS)),
        ((MODIFY_FUNCTION, 0), Some(Object::JobDesc)),
        ((MODIFY_FUNCTION, 1), Some(Object::JobRec)),
        ((MODIFY_FUNCTION, 2), Some(PARTITIONS)),
    ]);
    let mut uses = Vec::new();
    for _ in 0..MAX_PASSES {
        let mut pass = Pass {
            tokens,
            parameters: parameters.clone(),
            blocks: vec![BTreeMap::from([("slurm", Some(Object::Slurm))])],
            loop_variables: BTreeMap::new(),
            uses: Vec::new(),
        };
        for position in 0..tokens.len() {
            pass.visit(position);
        }
        uses = pass.uses;
        if pass.parameters == parameters {
            break;
        }
        parameters = pass.parameters;
    }
    uses
}

/// Variables by name. One that holds none of Slurm's objects is `None`, and hides any outer one.
type Variables<'a> = BTreeMap<&'a str, Option<Object>>;

struct Pass<'t, 'a> {
    tokens: &'t [(Token<'a>, usize)],
    parameters: Parameters<'a>,
    /// The blocks that are open, outermost first.
    blocks: Vec<Variables<'a>>,
    /// Those of a `for` whose `do` is still to come.
    loop_variables: Variables<'a>,
    uses: Vec<Use<'a>>,
}

/// A variable and the keys after it, as in `part_list[name].max_time`.
struct Path<'a> {
    /// What the whole stands for.
    object: Option<Object>,
    /// The position of the token after it.
    end: usize,
    /// The fields of objects that it passes through, and the position after each.
    fields: Vec<(Object, &'a str, usize)>,
}

impl<'a> Pass<'_, 'a> {
    fn token(&self, position: usize) -> Token<'a> {
        self.tokens
            .get(position)
            .map_or(Symbol(""), |(token, _)| *token)
    }

    fn before(&self, position: usize) -> Token<'a> {
        self.token(position.wrapping_sub(1))
    }

    fn visit(&mut self, position: usize) {
        match self.token(position) {
            Word("function") => self.open_function(position),
            Word("for") => self.read_loop_variables(position + 1),
            Word("do") => self.blocks.push(std::mem::take(&mut self.loop_variables)),
            Word("if" | "repeat") => self.blocks.push(Variables::new()),
            Word("end" | "until") if self.blocks.len() > 1 => drop(self.blocks.pop()),
            Word("local") => self.declare(position + 1),
            Word(name) => {
                if self.token(position + 1) == Symbol("(") {
                    self.note_call(name, position + 2);
                }
                if !matches!(self.before(position), Symbol("." | ":")) {
                    self.note_uses(position);
                }
            }
            Text(_) | Symbol(_) => {}
        }
    }

    /// The names in `a, b, c`, and the position after them.
    fn names(&self, mut position: usize) -> (Vec<&'a str>, usize) {
        let mut names = Vec::new();
        while let Word(name) = self.token(position) {
            names.push(name);
            position += 1;
            if self.token(position) != Symbol(",") {
                break;
            }
            position += 1;
        }
        (names, position)
    }

    /// Its name is the last one in `function a.b(...)`, or the one before `= function(...)`.
    fn open_function(&mut self, keyword: usize) {
        let mut bracket = keyword;
        while !matches!(self.token(bracket), Symbol("(" | "")) {
            bracket += 1;
        }
        let name = match self.before(bracket) {
            Word("function") => self.before(keyword.wrapping_sub(1)),
            name => name,
        };
        let mut variables = Variables::new();
        for (index, parameter) in self.names(bracket + 1).0.into_iter().enumerate() {
            let given = match name {
                Word(name) => self.parameters.get(&(name, index)).copied(),
                _ => None,
            };
            variables.insert(parameter, given.flatten());
        }
        self.blocks.push(variables);
    }

    /// In `for key, value in pairs(TABLE)`, the second is one of the table's objects.
    fn read_loop_variables(&mut self, start: usize) {
        let (names, end) = self.names(start);
        self.loop_variables = names.iter().map(|name| (*name, None)).collect();
        let head = [0, 1, 2].map(|offset| self.token(end + offset));
        if head == [Word("in"), Word("pairs"), Symbol("(")]
            && let Some(Object::TableOf(item)) = self.path(end + head.len()).object
            && let Some(value) = names.get(1)
        {
            self.loop_variables.insert(value, Some(*item));
        }
    }

    /// `local a, b = VALUE`. Only the first name can become one of Slurm's objects.
    fn declare(&mut self, start: usize) {
        let (names, end) = self.names(start);
        let mut object = None;
        if self.token(end) == Symbol("=") {
            object = self.path(end + 1).object;
        }
        if let Some(block) = self.blocks.last_mut() {
            for name in names {
                block.insert(name, object.take());
            }
        }
    }

    fn note_call(&mut self, function: &'a str, first_argument: usize) {
        if matches!(function, SUBMIT_FUNCTION | MODIFY_FUNCTION) {
            return;
        }
        let mut position = first_argument;
        for index in 0.. {
            let path = self.path(position);
            position = self.end_of_expression(position);
            if path.object.is_some() && path.end == position {
                let known = self
                    .parameters
                    .entry((function, index))
                    .or_insert(path.object);
                if *known != path.object {
                    *known = None;
                }
            }
            if self.token(position) != Symbol(",") {
                return;
            }
            position += 1;
        }
    }

    /// The position of the next comma or closing bracket that is not inside other brackets.
    fn end_of_expression(&self, mut position: usize) -> usize {
        let mut depth = 0;
        loop {
            match self.token(position) {
                Symbol("") => return position,
                Symbol("," | ")" | "]" | "}") if depth == 0 => return position,
                Symbol("(" | "[" | "{") => depth += 1,
                Symbol(")" | "]" | "}") => depth -= 1,
                _ => {}
            }
            position += 1;
        }
    }

    fn note_uses(&mut self, position: usize) {
        for (object, field, end) in self.path(position).fields {
            self.uses.push(Use {
                object,
                field,
                is_write: self.token(end) == Symbol("="),
                line: self.tokens[end - 1].1,
            });
        }
    }

    fn path(&self, start: usize) -> Path<'a> {
        let variable = match self.token(start) {
            Word(name) => self.blocks.iter().rev().find_map(|block| block.get(name)),
            _ => None,
        };
        let mut path = Path {
            object: variable.copied().flatten(),
            end: start + 1,
            fields: Vec::new(),
        };
        while let Some(object) = path.object {
            let (key, end) = match [0, 1, 2].map(|offset| self.token(path.end + offset)) {
                [Symbol("."), Word(key), _] => (Some(key), path.end + 2),
                [Symbol("["), Text(key), Symbol("]")] => (Some(key), path.end + 3),
                [Symbol("["), ..] => (None, self.end_of_expression(path.end + 1) + 1),
                _ => break,
            };
            path.end = end;
            path.object = match (object, key) {
                (Object::TableOf(item), _) => Some(*item),
                (Object::Slurm, Some("jobs")) => Some(Object::TableOf(&Object::JobRec)),
                (Object::Slurm, Some("reservations")) => {
                    Some(Object::TableOf(&Object::Reservation))
                }
                _ => None,
            };
            path.fields.extend(key.map(|key| (object, key, end)));
        }
        path
    }
}
