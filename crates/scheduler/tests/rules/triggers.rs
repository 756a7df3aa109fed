//! When a trigger runs its program, and who may set and clear it.

use std::mem::take;

use slalom_model::TriggerEvent::*;
use slalom_model::{
    Fault, JobAction, NodeTransition, Owner, TriggerEvent, TriggerFilter, TriggerSpec,
};
use slalom_scheduler::{Caller, Operation, authorize};

use crate::bench::*;

fn on(event: TriggerEvent) -> TriggerSpec {
    TriggerSpec {
        events: vec![event],
        program: format!("/{}", event.name()),
        ..TriggerSpec::default()
    }
}

fn owner(caller: &Caller) -> Owner {
    Owner {
        uid: caller.uid,
        gid: caller.gid,
        ..Owner::default()
    }
}

impl Bench {
    fn set_trigger(&mut self, caller: &Caller, spec: TriggerSpec) -> Result<(), Fault> {
        let result = self
            .scheduler
            .set_trigger(caller, owner(caller).into(), spec);
        self.conclude();
        result.map_err(|refusal| refusal.fault)
    }

    /// The programs that have been run since it was last asked, with their arguments.
    fn fired(&mut self) -> String {
        let firings = take(&mut self.firings).into_iter();
        firings
            .map(|run| format!("{} {}", run.trigger.spec.program, run.argument))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[test]
fn each_change_to_a_node_sets_off_its_own_triggers() {
    let mut bench = Bench::new(cluster(1));
    let job = bench.submit("");
    for event in [Down, Drained, Draining, Failing, Up, Resumed] {
        bench
            .set_trigger(
                &ADMIN,
                TriggerSpec {
                    is_permanent: true,
                    ..on(event)
                },
            )
            .unwrap();
    }
    bench.set_trigger(&ADMIN, on(Reconfigured)).unwrap();
    bench.scheduler.reconfigure(bench.setup.clone());
    bench.conclude();
    assert_eq!(bench.fired(), "/reconfig reconfig");
    bench.set_node("n1", NodeTransition::Drain).unwrap();
    assert_eq!(bench.fired(), "/draining n1");
    bench.exit(job, 0);
    assert_eq!(bench.fired(), "/drained n1");
    for (state, fired) in [
        (NodeTransition::Resume, "/resume n1"),
        (NodeTransition::Fail, "/fail n1"),
        (NodeTransition::Down, "/down n1"),
        (NodeTransition::Resume, "/up n1, /resume n1"),
    ] {
        bench.restart();
        bench.set_node("n1", state).unwrap();
        assert_eq!(bench.fired(), fired);
    }
}

#[test]
fn offsets_count_from_the_event_through_a_restart() {
    let mut bench = Bench::new(cluster(1));
    let job = bench.submit("time=10");
    for (event, offset_seconds) in [
        (TimeLimit, -120),
        (TimeLimit, 30),
        (Finished, 60),
        (Down, 0),
    ] {
        bench
            .set_trigger(
                &ADMIN,
                TriggerSpec {
                    job: Some(job),
                    offset_seconds,
                    ..on(event)
                },
            )
            .unwrap();
    }
    for (seconds, fired) in [
        (479, ""),
        (1, "/time 1"),
        (120, ""),
        (30, "/time 1"),
        (29, ""),
        (1, "/fini 1"),
    ] {
        bench.restart();
        bench.connect_all();
        bench.wait_seconds(seconds);
        assert_eq!(bench.fired(), fired);
    }
    assert_eq!(bench.snapshot.triggers(&TriggerFilter::default()), []);
}

#[test]
fn a_jobs_trigger_watches_only_its_nodes_and_an_arrays_waits_for_all_tasks() {
    let mut bench = Bench::new(cluster(2));
    let job = bench.submit("array=0-1");
    for event in [Down, Finished] {
        bench
            .set_trigger(
                &ADMIN,
                TriggerSpec {
                    job: Some(job),
                    ..on(event)
                },
            )
            .unwrap();
    }
    bench.set_node("n2", NodeTransition::Down).unwrap();
    bench.exit("1_0", 0);
    assert_eq!(bench.fired(), "");
    bench.set_node("n1", NodeTransition::Down).unwrap();
    assert_eq!(bench.fired(), "/down 1");
    bench.act(&ANN, job, JobAction::Cancel).unwrap();
    assert_eq!(bench.fired(), "/fini 1");
}

#[test]
fn a_permanent_idle_trigger_runs_once_for_each_idle_spell() {
    let mut bench = Bench::new(cluster(2));
    let job = bench.submit("");
    bench
        .set_trigger(
            &ADMIN,
            TriggerSpec {
                offset_seconds: 600,
                is_permanent: true,
                ..on(Idle)
            },
        )
        .unwrap();
    bench.wait_minutes(5);
    bench.exit(job, 0);
    for (minutes, fired) in [(4, ""), (1, "/idle n2"), (5, "/idle n1"), (60, "")] {
        bench.wait_minutes(minutes);
        assert_eq!(bench.fired(), fired);
    }
}

#[test]
fn a_trigger_is_its_owners() {
    let mut bench = Bench::new(cluster(1));
    let remote_root = Caller {
        is_admin: false,
        ..ADMIN
    };
    for (caller, users_may, may) in [
        (&ANN, false, false),
        (&ANN, true, true),
        (&remote_root, true, false),
    ] {
        assert_eq!(
            authorize(caller, Operation::SetTrigger { users_may }).is_ok(),
            may
        );
    }

    let spec = TriggerSpec {
        job: Some(bench.submit("")),
        ..on(Finished)
    };
    assert_eq!(
        bench.set_trigger(&BOB, spec.clone()),
        Err(Fault::ACCESS_DENIED)
    );
    assert_eq!(bench.set_trigger(&ANN, spec.clone()), Ok(()));
    assert_eq!(bench.set_trigger(&ANN, spec), Err(Fault::DUPLICATE_TRIGGER));
    let mut clear = |caller| {
        bench
            .scheduler
            .clear_triggers(caller, &TriggerFilter::default())
            .map_err(|refusal| refusal.fault)
    };
    assert_eq!(
        [&BOB, &ANN, &ANN].map(&mut clear),
        [
            Err(Fault::ACCESS_DENIED),
            Ok(()),
            Err(Fault::NO_SUCH_TRIGGER)
        ]
    );
}
