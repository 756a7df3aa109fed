//! The value of `sinfo --states`: `idle,mix`, `idle&drain`, `~down`.

use slalom_console::Failure;
use slalom_options::words;
use slalom_render::node::{Base, State};

type StateTest = fn(State) -> bool;

/// Each state's names, with blanks between them, and the test for it. No node is ever in the states
/// of the last row, but tools ask for them.
const STATES: &[(&str, StateTest)] = &[
    ("unknown unk", |state| state.base == Base::Unknown),
    ("down", |state| state.base == Base::Down),
    ("idle", |state| state.base == Base::Idle),
    ("allocated alloc", |state| {
        matches!(state.base, Base::Allocated | Base::Mixed)
    }),
    ("mixed mix", |state| state.base == Base::Mixed),
    ("future futr", |state| state.base == Base::Future),
    ("drain", |state| state.draining),
    ("drained", |state| state.draining && !state.is_busy()),
    ("draining drng", |state| state.draining && state.is_busy()),
    ("no_respond not_responding", |state| state.silent),
    ("completing comp", |state| state.completing),
    ("fail", |state| state.failing),
    ("failing failg", |state| state.failing && state.is_busy()),
    ("reboot_requested reboot boot", |state| {
        state.reboot_requested
    }),
    ("reboot_issued reboot^ boot^", |state| state.reboot_issued),
    ("maint maintenance", |state| state.maintenance),
    ("reserved resv", |state| state.reserved),
    (
        "blocked cloud dynamic_future dynamic_norm external inval invalid invalid_reg npc perfctrs \
         planned plnd power_down power_up powered_down powering_down powering_up",
        |_| false,
    ),
];

/// As the error for an unknown state lists them.
const LISTED_STATES: &str = "unknown,down,idle,allocated,mixed,future,drain,drained,draining,\
    no_respond,reserved,planned,blocked,cloud,completing,powering_down,powered_down,power_down,\
    powering_up,power_up,inval,fail,maint,reboot,reboot^,external,dynamic_future,dynamic_norm";

/// One item of the list.
struct Condition {
    test: StateTest,
    /// It was written with `~` or `!` in front.
    is_negated: bool,
}

pub struct StateFilter {
    conditions: Vec<Condition>,
    /// The list has a `&` or `+`, so a node must meet every condition rather than any.
    needs_all: bool,
}

impl StateFilter {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut conditions = Vec::new();
        for item in text.split([',', '&', '+']).map(str::trim) {
            if item.is_empty() {
                continue;
            }
            let name = item.trim_start_matches(['~', '!']);
            let test = test_named(name).ok_or_else(|| bad_state(item))?;
            conditions.push(Condition {
                test,
                is_negated: name != item,
            });
        }
        Ok(Self {
            conditions,
            needs_all: text.contains(['&', '+']),
        })
    }

    /// An empty list matches no node.
    pub fn matches(&self, state: State) -> bool {
        let is_met = |condition: &Condition| (condition.test)(state) != condition.is_negated;
        if self.needs_all && !self.conditions.is_empty() {
            self.conditions.iter().all(is_met)
        } else {
            self.conditions.iter().any(is_met)
        }
    }
}

/// A name may be cut short, and then means the first state that begins so.
fn test_named(wanted: &str) -> Option<StateTest> {
    if wanted.eq_ignore_ascii_case("all") {
        return Some(|_| true);
    }
    if wanted.is_empty() {
        return None;
    }
    let mut named = Vec::new();
    for (names, test) in STATES {
        named.extend(names.split_whitespace().map(|name| (name, *test)));
    }
    let (_, test) = words::find(wanted, named.into_iter(), |(name, _)| name)?;
    Some(test)
}

fn bad_state(item: &str) -> Failure {
    Failure::error(format_args!("Bad state string: \"{item}\""))
        .then_error(format_args!("valid states: {LISTED_STATES}"))
}
