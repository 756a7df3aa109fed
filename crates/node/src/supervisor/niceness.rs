//! `PropagatePrioProcess`: how nice a step's tasks are.

/// The tasks' nice value, from the submitter's and the agent's. `None` leaves them as the agent is.
///
/// `rule` is the key's value: 0 propagates nothing, 1 the submitter's value, and 2 that value but
/// at least one more than the agent's. Only root's tasks can be less nice than the agent.
pub fn for_tasks(rule: u32, submitter: i32, agent: i32, is_root: bool) -> Option<i32> {
    match rule {
        0 => None,
        1 if is_root => Some(submitter),
        1 => Some(submitter.max(agent)),
        _ => Some(submitter.max(agent + 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::for_tasks;

    #[test]
    fn only_root_gets_ahead_of_the_agent() {
        assert_eq!(
            [0, 1, 2].map(|rule| for_tasks(rule, -5, 0, false)),
            [None, Some(0), Some(1)]
        );
        assert_eq!(
            [0, 1, 2].map(|rule| for_tasks(rule, -5, 0, true)),
            [None, Some(-5), Some(1)]
        );
        assert_eq!(
            [0, 1, 2].map(|rule| for_tasks(rule, 7, 0, false)),
            [None, Some(7), Some(7)]
        );
    }
}
