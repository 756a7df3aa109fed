//! The settings that say when a reservation is in force.

use slalom_model::ReservationFlag::{ForceStart, Hourly, TimeFloat, Weekly};
use slalom_model::accounting::ListChange;
use slalom_model::{
    Fault, Floating, Period, Refusal, Reservation, ReservationSetting, Timestamp, duration,
};

use crate::cluster::ClusterView;

/// A start that is this little in the past is taken to mean now.
const LATENESS_SECONDS: i64 = 600;

const HOUR_SECONDS: i64 = 3600;
const DAY_SECONDS: i64 = 24 * HOUR_SECONDS;
const LONGEST_SECONDS: i64 = 100 * 365 * DAY_SECONDS;

const CANNOT_SKIP: Fault =
    Fault::from_text("Reservation given is not skipable, try deleting instead");

/// Applies and checks those of the settings. `new` must have its flags already.
pub(super) fn set_period(
    cluster: &ClusterView,
    new: &mut Reservation,
    old: Option<&Reservation>,
    settings: &[ReservationSetting],
) -> Result<(), Refusal> {
    if old.is_some_and(|old| old.has(TimeFloat) != new.has(TimeFloat)) {
        return Err(Fault::INVALID_TIME.because("TIME_FLOAT cannot be added or taken off later"));
    }
    new.period = changed_period(cluster, new, old, settings)?;
    if new.has(TimeFloat) {
        new.floating = Some(changed_floating(cluster, new, settings));
    }
    if new.has(ForceStart) {
        let coming = new.periods(cluster.now, &cluster.policy.zone).next();
        new.period = coming.unwrap_or(new.period);
    }
    check_period(cluster, new, old)
}

/// A new start keeps the length, unless that or the end is given too.
fn changed_period(
    cluster: &ClusterView,
    new: &Reservation,
    old: Option<&Reservation>,
    settings: &[ReservationSetting],
) -> Result<Period, Refusal> {
    use ReservationSetting::{End, Length, Skip, Start};

    let has_begun = old.is_some_and(|old| old.period.start <= cluster.now && !old.has(TimeFloat));
    let may_start_in_past = new.has(ForceStart) && new.recurrence().is_some();
    let mut start = new.period.start;
    let mut seconds = new.period.seconds();
    let mut end = None;
    for setting in settings {
        match *setting {
            Start(at) => {
                let is_moved = at != new.period.start;
                if is_moved && has_begun {
                    return Err(
                        Fault::RESERVATION_STARTED.because("only its end can still be moved")
                    );
                }
                let is_past = at < cluster.now.plus_seconds(-LATENESS_SECONDS);
                if is_moved && is_past && !may_start_in_past {
                    return Err(Fault::INVALID_TIME.because("the start is in the past"));
                }
                start = Timestamp::from_seconds(at.seconds());
            }
            End(at) => end = Some(Timestamp::from_seconds(at.seconds())),
            Length(ListChange::Set, length) => seconds = length,
            Length(ListChange::Add, more) => seconds = seconds.saturating_add(more),
            Length(ListChange::Remove, less) => seconds = seconds.saturating_sub(less),
            Skip => {
                let Some(next) = new.periods(new.period.end, &cluster.policy.zone).next() else {
                    return Err(CANNOT_SKIP.because("only a reservation that recurs can skip"));
                };
                start = next.start;
            }
            _ => {}
        }
    }
    Ok(Period {
        start,
        end: end.unwrap_or(start.plus_seconds(seconds)),
    })
}

fn changed_floating(
    cluster: &ClusterView,
    new: &Reservation,
    settings: &[ReservationSetting],
) -> Floating {
    let mut floating = new.floating.unwrap_or_default();
    for setting in settings {
        match setting {
            ReservationSetting::Start(at) => {
                floating.lead_seconds = at.seconds().saturating_sub(cluster.now.seconds()).max(0);
            }
            ReservationSetting::End(_) => floating.has_fixed_end = true,
            ReservationSetting::Length(..) => floating.has_fixed_end = false,
            _ => {}
        }
    }
    floating
}

fn check_period(
    cluster: &ClusterView,
    new: &Reservation,
    old: Option<&Reservation>,
) -> Result<(), Refusal> {
    let period = new.period;
    // One that exists may be given an end in the past, which ends it.
    let is_over_when_made = old.is_none() && period.end <= cluster.now;
    let has_a_date = jiff::Timestamp::from_millisecond(period.end.0).is_ok();
    if period.end <= period.start || is_over_when_made || !has_a_date {
        return Err(Fault::INVALID_TIME
            .because("the end must come after the start and after now, and before the year 9999"));
    }
    let longest_seconds = match new.recurrence() {
        None => LONGEST_SECONDS,
        Some(Hourly) => HOUR_SECONDS,
        Some(Weekly) => 7 * DAY_SECONDS,
        Some(_) => DAY_SECONDS,
    };
    if period.seconds() > longest_seconds {
        return Err(Fault::INVALID_TIME.because(format!(
            "such a reservation lasts at most {} at a time",
            duration::long(longest_seconds)
        )));
    }
    Ok(())
}
