//! The rules of a step's progress, without processes.

use slalom_model::{Attempt, JobId, StepId, Timestamp, Usage};

use super::*;

const RULES: Rules = Rules {
    kill_on_bad_exit: false,
    wait: None,
    launch_timeout: Duration::from_secs(60),
    on_interrupt: OnInterrupt::ShowTasks,
};

/// Ranks 0-1 on n1, and 2-3 on n2.
struct Step(Progress, Instant);

impl Step {
    fn new(rules: Rules) -> Self {
        let key = StepKey {
            attempt: Attempt {
                job: JobId(7),
                number: 0,
            },
            step: StepId::Numbered(0),
        };
        let (hosts, now) = (
            [("n1".into(), (0..2).into()), ("n2".into(), (2..4).into())],
            Instant::now(),
        );
        Self(Progress::new(key, hosts.into_iter(), rules, now), now)
    }

    fn running(rules: Rules) -> Self {
        let mut step = Self::new(rules);
        for host in 0..2 {
            assert!(step.0.host_replied(host));
            step.event(host, "0-3", TaskEvent::Started);
        }
        step
    }

    fn event(&mut self, host: usize, ranks: &str, event: TaskEvent) -> Vec<Action> {
        self.0
            .tasks_changed(host, &ranks.parse().unwrap(), event, self.1);
        self.0.take_actions()
    }

    fn after(&mut self, milliseconds: u64) -> Vec<Action> {
        self.1 += Duration::from_millis(milliseconds);
        self.0.time_passed(self.1);
        self.0.take_actions()
    }

    fn signal(&mut self, signal: Signal) -> Vec<Action> {
        self.0.signalled(signal, self.1);
        self.0.take_actions()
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
    step.0.host_finished(0);
    assert!(!step.0.is_over());
    step.0.host_finished(1);
    assert!(step.0.is_over() && step.0.is_complete());
    assert_eq!(step.0.exit().shell_status(), 200);
}

#[test]
fn nothing_moves_backwards_and_a_host_speaks_only_for_itself() {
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
    assert!(!step.0.host_replied(0));
    step.0.host_finished(0);
    step.0.host_lost(0, "late");
    assert_eq!(
        (step.0.take_actions(), step.0.exit(), step.0.is_over()),
        (vec![], ExitStatus::default(), false)
    );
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
    let shown = states.map(|state| Action::Answer(format!("StepId=7.0 {state}")));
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
    assert!(!step.0.is_over());
    step.after(5000);
    assert_eq!(
        step.signal(Signal::INT)[1..],
        [Action::Signal(Signal::KILL)]
    );
    assert_eq!(
        (step.0.is_over(), step.0.exit().shell_status()),
        (true, 137)
    );
}

#[test]
fn a_term_that_comes_twice_at_once_leaves_the_tasks_their_grace() {
    let mut step = Step::running(RULES);
    assert_eq!(
        step.signal(Signal::TERM),
        [Action::Terminate, Action::Cancel]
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
    step.0.host_replied(0);
    let named = Action::Error("n2: tasks 2-3: the node did not answer within 60 s".into());
    assert_eq!(step.after(60_000), [named, Action::Terminate]);
    assert!(!step.0.host_replied(1));
    step.event(0, "0-1", exited(0));
    step.0.host_finished(0);
    assert_eq!(
        (step.0.is_over(), step.0.is_complete(), step.0.exit()),
        (true, false, ExitStatus::code(1))
    );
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
    step.0.host_ended(0, &end(None));
    assert_eq!(step.0.take_actions(), []);
    step.0
        .host_ended(1, &end(Some(Trouble::Lost("the node is down".into()))));
    assert_eq!(
        step.0.take_actions(),
        [
            Action::Error("n2: tasks 2-3: the node is down".into()),
            Action::Terminate
        ]
    );
}

#[test]
fn the_time_that_a_prolog_takes_is_not_held_against_the_nodes() {
    let Step(mut progress, began) = Step::new(RULES);
    let later = began + 2 * RULES.launch_timeout;
    progress.set_awaiting_prolog(true, began);
    progress.time_passed(later);
    progress.set_awaiting_prolog(false, later);
    assert!(!progress.is_over());
    progress.time_passed(later + RULES.launch_timeout);
    assert!(progress.is_over());
}
