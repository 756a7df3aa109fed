//! The value of `sinfo --states`: `idle,mix`, `idle&drain`, `~down`.

use slalom_console::Failure;
use slalom_render::node::{Base, State};

type Test = fn(State) -> bool;

/// No node is ever in those of the last row, but tools ask for them.
const NAMES: &[(&str, Test)] = &[
    ("all", |_| true),
    ("unknown unk", |state| state.base == Base::Unknown),
    ("down", |state| state.base == Base::Down),
    ("idle", |state| state.base == Base::Idle),
    ("allocated alloc", |state| state.base == Base::Allocated),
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

pub struct StateFilter {
    /// Each with the answer that it must give.
    tests: Vec<(Test, bool)>,
    needs_all: bool,
}

impl StateFilter {
    pub fn read(text: &str) -> Result<Self, Failure> {
        let test = |item: &str| {
            let name = item.trim_start_matches(['~', '!']);
            let is_named = |names: &str| {
                names
                    .split_whitespace()
                    .any(|own| own.eq_ignore_ascii_case(name))
            };
            let (_, test) = NAMES
                .iter()
                .find(|(names, _)| is_named(names))
                .ok_or_else(|| {
                    let valid: Vec<_> = NAMES
                        .iter()
                        .flat_map(|(names, _)| names.split_whitespace())
                        .collect();
                    Failure::error(format_args!("Bad state string: \"{item}\""))
                        .then_error(format_args!("valid states: {}", valid.join(",")))
                })?;
            Ok((*test, name == item))
        };
        let items = text
            .split([',', '&', '+'])
            .map(str::trim)
            .filter(|item| !item.is_empty());
        Ok(Self {
            tests: items.map(test).collect::<Result<_, Failure>>()?,
            needs_all: text.contains(['&', '+']),
        })
    }

    pub fn admits(&self, state: State) -> bool {
        let mut answers = self
            .tests
            .iter()
            .map(|(test, wanted)| test(state) == *wanted);
        if self.needs_all || self.tests.is_empty() {
            answers.all(|fits| fits)
        } else {
            answers.any(|fits| fits)
        }
    }
}
