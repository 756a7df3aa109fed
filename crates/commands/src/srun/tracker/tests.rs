//! The tracker's rules, without processes.

use slalom_model::{Attempt, JobId, StepId, Timestamp, Usage};

use super::*;

const RULES: Rules = Rules {
    kill_on_bad_exit: false,
    wait: None,
    launch_timeout: Duration::from_secs(60),
    on_interrupt: OnInterrupt::ShowTasks,
    survives_node_failure: false,
    waits_for_children: false,
    failed_tasks: FailureLines::All,
};

/// A step with ranks 0-1 on n1 and 2-3 on n2, and a clock that only the test moves.
struct Step {
    tracker: StepTracker,
    now: Instant,
}

impl Step {
    fn new(rules: Rules) -> Self {
        let key = StepKey {
            attempt: Attempt {
                job: JobId(7),
                number: 0,
            },
            step: StepId::Numbered(0),
        };
        let nodes = [("n1".into(), (0..2).into()), ("n2".into(), (2..4).into())];
        let now = Instant::now();
        let tracker = StepTracker::new(key, nodes.into_iter(), rules, now);
        Self { tracker, now }
    }

    fn running(rules: Rules) -> Self {
        let mut step = Self::new(rules);
        for node in 0..2 {
            assert!(step.tracker.accept_node(node));
            step.event(node, "0-3", TaskEvent::Started);
        }
        step
    }

    fn event(&mut self, node: usize, ranks: &str, event: TaskEvent) -> Vec<Action> {
        self.tracker
            .on_task_event(node, &ranks.parse().unwrap(), event, self.now);
        self.tracker.take_actions()
    }

    fn after(&mut self, milliseconds: u64) -> Vec<Action> {
        self.now += Duration::from_millis(milliseconds);
        self.tracker.on_time_passed(self.now);
        self.tracker.take_actions()
    }

    fn signal(&mut self, signal: Signal) -> Vec<Action> {
        self.tracker.on_signal(signal, self.now);
        self.tracker.take_actions()
    }
}

fn exited(code: u8) -> TaskEvent {
    TaskEvent::Exited(ExitStatus::code(code))
}

#[test]
fn the_status_is_the_highest_and_failures_are_named() {
    let mut step = Step::running(RULES);
    assert_eq!(
        step.event(0, "0-1", exited(200)),
        [Action::Error(
            "n1: tasks 0-1: Exited with exit code 200".into()
        )]
    );
    assert_eq!(
        step.event(1, "2", TaskEvent::Exited(ExitStatus::signal(9))),
        [Action::Error("n2: task 2: Killed".into())]
    );
    assert_eq!(step.event(1, "3", exited(0)), []);
    step.tracker.on_node_finished(0);
    assert!(!step.tracker.is_over());
    step.tracker.on_node_finished(1);
    assert!(step.tracker.is_over() && step.tracker.has_every_node_finished());
    assert_eq!(step.tracker.exit().shell_status(), 200);
}

#[test]
fn nothing_moves_backwards_and_a_node_speaks_only_for_itself() {
    let mut step = Step::running(RULES);
    step.event(0, "0-1", exited(0));
    for late in [
        TaskEvent::Started,
        exited(3),
        TaskEvent::NotStarted(ExitStatus::code(2)),
    ] {
        assert_eq!(step.event(0, "0-9", late), []);
    }
    step.event(1, "2-3", exited(0));
    assert!(!step.tracker.accept_node(0));
    step.tracker.on_node_finished(0);
    step.tracker.on_node_lost(0, "late");
    assert_eq!(step.tracker.take_actions(), []);
    assert_eq!(step.tracker.exit(), ExitStatus::default());
    assert!(!step.tracker.is_over());
}

#[test]
fn one_interrupt_shows_the_tasks_two_end_the_step_and_a_third_waits_for_nobody() {
    let mut step = Step::running(RULES);
    step.event(0, "0-1", exited(0));
    step.event(0, "0", TaskEvent::Drained);
    let states = [
        "task 0: exited",
        "tasks 2-3: running",
        "task 1: waiting for I/O",
    ];
    let shown = states.map(|state| Action::SayNow(format!("StepId=7.0 {state}")));
    assert_eq!(step.signal(Signal::INT)[1..], shown);
    step.after(1500);
    assert_eq!(step.signal(Signal::INT)[1..], shown);
    step.after(500);
    assert_eq!(
        step.signal(Signal::INT)[1..],
        [
            Action::Signal(Signal::INT),
            Action::Terminate,
            Action::Cancel
        ]
    );
    assert!(!step.tracker.is_over());
    step.after(5000);
    assert_eq!(
        step.signal(Signal::INT)[1..],
        [Action::Signal(Signal::KILL)]
    );
    assert!(step.tracker.is_over());
    assert_eq!(step.tracker.exit().shell_status(), 137);
}

#[test]
fn a_term_that_comes_twice_at_once_leaves_the_tasks_their_grace() {
    let mut step = Step::running(RULES);
    assert_eq!(
        step.signal(Signal::TERM),
        [Action::Terminate, Action::CancelStep]
    );
    assert_eq!(step.signal(Signal::TERM), []);
    step.after(2000);
    assert!(
        step.signal(Signal::TERM)
            .contains(&Action::Signal(Signal::KILL))
    );
}

#[test]
fn other_signals_are_forwarded() {
    assert_eq!(
        Step::running(RULES).signal(Signal(libc::SIGUSR2)),
        [Action::Signal(Signal(libc::SIGUSR2))]
    );
    let mut step = Step::running(Rules {
        on_interrupt: OnInterrupt::Forward,
        ..RULES
    });
    assert_eq!(step.signal(Signal::INT)[1..], [Action::Signal(Signal::INT)]);
}

#[test]
fn a_bad_exit_ends_the_others_only_when_asked() {
    assert!(
        !Step::running(RULES)
            .event(0, "0", exited(1))
            .contains(&Action::Terminate)
    );
    let mut step = Step::running(Rules {
        kill_on_bad_exit: true,
        ..RULES
    });
    assert_eq!(step.event(0, "0", exited(0)), []);
    assert!(step.event(0, "1", exited(1)).contains(&Action::Terminate));
    assert!(!step.event(1, "2", exited(1)).contains(&Action::Terminate));
}

#[test]
fn the_wait_counts_from_the_first_exit() {
    let mut step = Step::running(Rules {
        wait: Some(Duration::from_secs(2)),
        ..RULES
    });
    assert_eq!(step.after(9000), []);
    step.event(0, "0", exited(0));
    assert_eq!(step.after(1500), []);
    step.event(0, "1", exited(0));
    assert!(step.after(500).contains(&Action::Terminate));
}

#[test]
fn a_silent_node_fails_the_step_and_is_not_taken_later() {
    let mut step = Step::new(RULES);
    step.tracker.accept_node(0);
    let named = Action::Error("n2: tasks 2-3: the node did not answer within 60 s".into());
    assert_eq!(step.after(60_000), [named, Action::Terminate]);
    assert!(!step.tracker.accept_node(1));
    step.event(0, "0-1", exited(0));
    step.tracker.on_node_finished(0);
    assert!(step.tracker.is_over());
    assert!(!step.tracker.has_every_node_finished());
    assert_eq!(step.tracker.exit(), ExitStatus::code(1));
}

#[test]
fn the_controller_speaks_for_a_node_that_cannot() {
    let end = |trouble| StepEnd {
        exit: ExitStatus::default(),
        at: Timestamp(0),
        usage: Usage::default(),
        trouble,
    };
    let mut step = Step::running(RULES);
    step.tracker.on_node_end_recorded(0, &end(None));
    assert_eq!(step.tracker.take_actions(), []);
    step.tracker
        .on_node_end_recorded(1, &end(Some(Trouble::Lost("the node is down".into()))));
    assert_eq!(
        step.tracker.take_actions(),
        [
            Action::Error("Node failure on n2".into()),
            Action::Error("n2: tasks 2-3: the node is down".into()),
            Action::Terminate
        ]
    );
}

#[test]
fn the_time_that_a_prolog_takes_is_not_held_against_the_nodes() {
    let step = Step::new(RULES);
    let began = step.now;
    let mut tracker = step.tracker;
    let later = began + 2 * RULES.launch_timeout;
    tracker.set_awaiting_prolog(true, began);
    tracker.on_time_passed(later);
    tracker.set_awaiting_prolog(false, later);
    assert!(!tracker.is_over());
    tracker.on_time_passed(later + RULES.launch_timeout);
    assert!(tracker.is_over());
}
