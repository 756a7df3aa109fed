//! Triggers and crontabs.

use std::mem::take;

use slalom_model::TriggerEvent::*;
use slalom_model::{
    CronSchedule, Digest, Fault, JobAction, JobId, NodeTransition, Owner, RetryKey, TriggerEvent,
    TriggerFilter, TriggerSpec,
};
use slalom_scheduler::{Caller, NewEntry, Operation, Submitter, authorize};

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

    /// Since it was last asked.
    fn fired(&mut self) -> String {
        let firings = take(&mut self.firings).into_iter();
        firings
            .map(|run| format!("{} {}", run.trigger.spec.program, run.argument))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Ann's table, from a schedule and options for each line. Gives the jobs.
    fn set_table(&mut self, lines: &[(&str, &str)]) -> Result<Vec<JobId>, String> {
        let entry = |(number, (schedule, options)): (u32, &(&str, &str))| {
            let mut submission = job(options);
            submission.spec.cron = Some(schedule.parse::<CronSchedule>().unwrap().into());
            submission.retry_key =
                RetryKey([(self.snapshot.next_job_id() * 10 + number) as u8; 16]);
            NewEntry {
                lines: vec![number],
                digest: Digest([schedule.len() as u8; 16]),
                submission,
            }
        };
        let entries = (1..).zip(lines).map(entry).collect();
        let text = lines
            .iter()
            .flat_map(|(schedule, _)| [schedule, "\n"])
            .collect();
        let submitter = Submitter {
            owner: owner(&ANN).into(),
            groups: Vec::new(),
        };
        let result = self.scheduler.set_crontab(&ANN, &submitter, text, entries);
        self.conclude();
        result.map_err(|refusal| refusal.hint.unwrap())?;
        Ok(self
            .snapshot
            .crontab(ANN.uid)
            .iter()
            .flat_map(|table| &table.entries)
            .map(|entry| entry.job)
            .collect())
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
fn triggers_and_crontabs_are_their_owners() {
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
    assert!(authorize(&BOB, Operation::UseCrontab(ANN.uid)).is_err());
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
            .map_err(|no| no.fault)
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

#[test]
fn an_entry_recurs_under_one_id_and_never_overlaps_itself() {
    let mut bench = Bench::new(cluster(1));
    let job = bench.set_table(&[("* * * * *", "")]).unwrap()[0];
    bench.wait_minutes(1);
    bench.wait_minutes(3);
    assert_eq!(bench.launches.len(), 1);
    bench.exit(job, 1);
    bench.restart();
    bench.connect_all();
    let next = bench.job(job).spec.begin.unwrap();
    assert!(bench.job(job).is_pending() && next > bench.now && next <= bench.now.plus_seconds(60));
    bench
        .act(&ANN, job, JobAction::Requeue { hold: false })
        .unwrap();
    bench.wait_minutes(1);
    assert_eq!(bench.launches.len(), 1, "requeue skips a run");
    bench.wait_minutes(1);
    assert_eq!(
        (
            bench.launches.len(),
            bench.job(job).attempt,
            bench.history.len()
        ),
        (2, 1, 1)
    );
    bench.act(&ANN, job, JobAction::Cancel).unwrap();
    assert!(bench.job(job).is_ended());
    assert_eq!(
        bench.snapshot.crontab(ANN.uid).unwrap().text,
        "#DISABLED: * * * * *\n"
    );
}

#[test]
fn a_new_table_keeps_unchanged_entries_and_lets_running_jobs_finish() {
    let mut bench = Bench::new(cluster(1));
    let jobs = bench
        .set_table(&[("* * * * *", ""), ("@yearly", ""), ("@monthly", "")])
        .unwrap();
    bench.wait_minutes(1);
    let refused = bench
        .set_table(&[("@daily", ""), ("0 0 1 1 mon", "nodes=1 mem=9T")])
        .unwrap_err();
    assert!(refused.starts_with("line 2: "), "{refused}");
    assert_eq!(
        (
            bench.live.len(),
            bench.snapshot.crontab(ANN.uid).unwrap().entries.len()
        ),
        (3, 3)
    );
    assert_eq!(bench.set_table(&[("@monthly", "")]).unwrap(), [jobs[2]]);
    assert!(bench.job(jobs[1]).is_ended() && !bench.job(jobs[0]).is_ended());
    bench.exit(jobs[0], 0);
    assert!(bench.job(jobs[0]).succeeded());
}
