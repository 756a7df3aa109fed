//! A full cluster with a mixed queue, under fair-share and backfill.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use slalom_model::accounting::{AssociationKey, Edit, Subject, Verb};
use slalom_model::{JobFilter, Phase};
use slalom_protocol::calls;

use crate::Options;
use crate::controller::Controller;
use crate::figures::{Samples, note, report_figure, report_time, timed, wait_for_count};
use crate::fleet::{Ends, Fleet, Launched};
use crate::jobs::{USERS, in_parallel, mixed, occupy, owner_of, submit, submit_all};

const POLICY: &str = "\
SchedulerType=sched/backfill
AccountingStorageEnforce=associations
PriorityType=priority/multifactor
PriorityWeightFairShare=100000
PriorityWeightAge=1000";
const ACCOUNTS: u32 = 10;
/// Nodes are freed at this interval however slow the answers are, so that a stall counts for each
/// node that it delays.
const FREEING_INTERVAL: Duration = Duration::from_millis(10);
/// Each user lists once in this time. A window is as long, unless the queue is short enough to be a
/// mere trial.
const LISTING_INTERVAL: Duration = Duration::from_secs(5);
const TRIAL_JOBS: u32 = 100;
/// Whether users list, window by window. A steady drift in the throughput cancels out.
const WINDOWS: [bool; 8] = [false, true, true, false, false, true, true, false];

fn add_users(controller: &Controller) -> Result<()> {
    let account = |number: u32| format!("team{}", number % ACCOUNTS);
    let key = |user| AssociationKey {
        account: account(user),
        user: owner_of(user).to_string(),
        ..Default::default()
    };
    let subjects = (0..ACCOUNTS)
        .map(account)
        .map(Subject::Account)
        .chain((0..USERS).map(key).map(Subject::Association));
    let edits = subjects.map(|subject| Edit {
        verb: Verb::Add,
        subject,
        settings: Vec::new(),
    });
    controller.call(calls::edit_directory(edits.collect(), false))
}

pub fn busy(options: &Options) -> Result<()> {
    let controller = Controller::start(options, options.nodes, POLICY)?;
    add_users(&controller)?;
    let fleet = Fleet::connected(&controller, Ends::WhenTold)?;
    let mut running = occupy(&controller, &fleet)?;
    let watch = controller.stopwatch();
    let waiting = submit_all(&controller, 0..options.jobs / 10, |number| {
        mixed(number, options.nodes)
    })?;
    controller.check_pending(waiting)?;
    note(format!(
        "{waiting} mixed jobs were queued in {:.1?}; {}",
        watch.began.elapsed(),
        watch.cpu_times()
    ));

    fastrand::Rng::with_seed(0).shuffle(&mut running);
    let freed =
        running.split_off(running.len() - (options.nodes / 5).min(waiting.div_ceil(10)) as usize);
    running.extend(refill(&controller, &fleet, &freed)?);
    let interval = if waiting > TRIAL_JOBS {
        LISTING_INTERVAL
    } else {
        LISTING_INTERVAL / 50
    };
    list_during_churn(&controller, &fleet, running, waiting, interval)
}

/// Frees nodes one by one, and gives what was launched on them.
fn refill(controller: &Controller, fleet: &Fleet, freed: &[Launched]) -> Result<Vec<Launched>> {
    let watch = controller.stopwatch();
    let mut freed_at = HashMap::new();
    for job in freed {
        freed_at.insert(job.node, Instant::now());
        fleet.end(job);
        // The first is freed alone, so that wide jobs cannot take them all.
        wait_for_count(controller.limit, 1, || fleet.saved_ends());
        sleep(FREEING_INTERVAL);
    }
    let saved = wait_for_count(controller.limit, freed.len() as u32, || fleet.saved_ends());
    ensure!(
        saved as usize == freed.len(),
        "{saved} of {} ends were saved in time",
        freed.len()
    );
    let cpu_times = watch.cpu_times();
    let launches: Vec<_> =
        std::iter::from_fn(|| fleet.next_launch(FREEING_INTERVAL * 30)).collect();
    // A wide job has waited for other nodes too, and only its first node hears of it.
    let narrow = launches.iter().filter(|launch| launch.width == 1);
    let times: Vec<_> = narrow
        .filter_map(|launch| Some(launch.at - freed_at.remove(&launch.node)?))
        .collect();
    let samples = Samples::of(times)?;
    let what = format!(
        "from a freed node of {} to its next job, 99%",
        controller.nodes
    );
    report_time(what, samples.percentile(99), Duration::from_millis(10));
    note(format!("{samples}; {cpu_times}"));
    let idle = controller
        .call(calls::cluster())?
        .nodes
        .iter()
        .filter(|node| node.jobs == 0)
        .count();
    let others = freed_at.len();
    let backfilled = controller.diagnostics()?.counts.backfilled;
    note(format!(
        "{others} more went to wide jobs or stand idle ({idle} do); {backfilled} jobs were backfilled"
    ));
    Ok(launches)
}

/// Each user's `squeue --me`, spread evenly over `interval`. It gives each one's length and time.
fn list_once_each(controller: &Controller, interval: Duration) -> Result<Vec<(usize, Duration)>> {
    let list = |user: u32| {
        sleep(interval * user / USERS);
        let filter = JobFilter {
            users: vec![owner_of(user)],
            phases: Phase::LIVE.to_vec(),
            ..JobFilter::default()
        };
        let (listing, took) = timed(|| controller.call(calls::jobs(filter, false)))?;
        ensure!(
            listing
                .jobs
                .iter()
                .all(|job| job.owner.uid == owner_of(user)),
            "a listing has another's job"
        );
        Ok((listing.jobs.len(), took))
    };
    scope(|scope| {
        let users: Vec<_> = (0..USERS)
            .map(|user| scope.spawn(move || list(user)))
            .collect();
        users
            .into_iter()
            .map(|user| user.join().expect("no user panics"))
            .collect()
    })
}

/// For each job that is submitted the oldest running one is ended, so the nodes stay busy and the
/// queue stays long.
fn list_during_churn(
    controller: &Controller,
    fleet: &Fleet,
    running: Vec<Launched>,
    first_number: u32,
    interval: Duration,
) -> Result<()> {
    let running = Mutex::new(running);
    let next = AtomicU32::new(first_number);
    let is_over = AtomicBool::new(false);
    let churn = || {
        while !is_over.load(Relaxed) {
            let first = running.lock().expect("no holder panics").pop();
            if let Some(job) = first.or_else(|| fleet.next_launch(Duration::from_millis(5))) {
                fleet.end(&job);
                submit(
                    controller,
                    mixed(next.fetch_add(1, Relaxed), controller.nodes),
                )?;
            }
        }
        Ok(())
    };
    // Jobs completed and seconds taken, without listings and with them.
    let mut totals = [(0.0, 0.0); 2];
    let mut listings = Vec::new();
    let watch = controller.stopwatch();
    let mut observe = || {
        sleep(interval);
        for (done, has_listings) in WINDOWS.into_iter().enumerate() {
            if watch.began.elapsed() > controller.limit {
                note(format!(
                    "STOPPED at the limit, after {done} of {} windows",
                    WINDOWS.len()
                ));
                break;
            }
            let before = fleet.saved_ends();
            let began = Instant::now();
            if has_listings {
                listings.extend(list_once_each(controller, interval)?);
            }
            sleep(interval.saturating_sub(began.elapsed()));
            let (jobs, seconds) = &mut totals[usize::from(has_listings)];
            *jobs += f64::from(fleet.saved_ends() - before);
            *seconds += began.elapsed().as_secs_f64();
        }
        anyhow::Ok(())
    };
    scope(|scope| {
        let submitters = scope.spawn(|| in_parallel(churn));
        let observed = observe();
        is_over.store(true, Relaxed);
        submitters
            .join()
            .expect("no submitter panics")
            .and(observed)
    })?;
    let samples = Samples::of(listings.iter().map(|(_, took)| *took).collect())?;
    let length = listings.iter().map(|(length, _)| length).sum::<usize>() / listings.len();
    let [alone, listed] = totals.map(|(jobs, seconds)| jobs / seconds);
    ensure!(alone + listed > 0.0, "no job was completed");
    let what = format!("the cost of {USERS} users who list {length} jobs every {interval:?}");
    let cost = 1.0 - listed / alone;
    report_figure(what, format!("{:.0}%", cost * 100.0), "20%", cost < 0.2);
    note(format!(
        "{alone:.0} jobs a second are submitted and run without them, and {listed:.0} with; {}",
        watch.cpu_times()
    ));
    note(format!("listings, {samples}"));
    Ok(())
}
