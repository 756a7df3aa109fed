//! The calendar of a crontab.

use jiff::tz::TimeZone;
use proptest::prelude::*;
use slalom_model::{CronSchedule, Timestamp};

fn berlin() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn runs(schedule: &str, after: &str, count: usize) -> Vec<String> {
    let schedule: CronSchedule = schedule.parse().unwrap();
    let after = Timestamp(after.parse::<jiff::Timestamp>().unwrap().as_millisecond());
    let shown = |at: Timestamp| {
        jiff::Timestamp::from_millisecond(at.0)
            .unwrap()
            .to_zoned(berlin())
    };
    let times = std::iter::successors(Some(after), |at| schedule.next(*at, &berlin()))
        .skip(1)
        .take(count);
    times
        .map(|at| shown(at).strftime("%F %R %Z").to_string())
        .collect()
}

#[test]
fn words_names_and_both_kinds_of_day() {
    let now = "2026-01-01T12:00+01";
    assert_eq!(runs("@FIKA", now, 1), ["2026-01-01 15:00 CET"]);
    assert_eq!(runs("@weekly", now, 1), runs("0 0 * * 7", now, 1));
    assert_eq!(
        runs("0 9 * Jan sat-sun", now, 2),
        ["2026-01-03 09:00 CET", "2026-01-04 09:00 CET"]
    );
    assert_eq!(
        runs("0 0 6 * mon", now, 2),
        ["2026-01-05 00:00 CET", "2026-01-06 00:00 CET"]
    );
    assert_eq!(runs("0 0 29 2 *", now, 1), ["2028-02-29 00:00 CET"]);
    for wrong in [
        "@reboot",
        "* * * *",
        "60 * * * *",
        "5-1 * * * *",
        "*/0 * * * *",
        "0 0 30 2 *",
        "1,,2 * * * *",
    ] {
        assert!(wrong.parse::<CronSchedule>().is_err(), "{wrong}");
    }
}

#[test]
fn a_daily_entry_runs_once_on_the_days_when_the_clocks_change() {
    assert_eq!(
        runs("30 2 * * *", "2026-03-28T12:00Z", 2),
        ["2026-03-29 03:30 CEST", "2026-03-30 02:30 CEST"]
    );
    assert_eq!(
        runs("30 2 * * *", "2026-10-24T12:00Z", 2),
        ["2026-10-25 02:30 CEST", "2026-10-26 02:30 CET"]
    );
}

#[test]
fn an_entry_for_every_hour_keeps_its_pace_when_the_clocks_change() {
    assert_eq!(
        runs("*/30 * * * *", "2026-03-29T01:15+01", 2),
        ["2026-03-29 01:30 CET", "2026-03-29 03:00 CEST"]
    );
    let autumn = [
        "2026-10-25 02:30 CEST",
        "2026-10-25 02:00 CET",
        "2026-10-25 02:30 CET",
        "2026-10-25 03:00 CET",
    ];
    assert_eq!(runs("*/30 * * * *", "2026-10-25T02:15+02", 4), autumn);
}

/// A field, and the values that it stands for.
fn field(least: i8, most: i8) -> impl Strategy<Value = (String, Vec<i8>)> {
    let range = (least..=most, least..=most, 1..9_usize).prop_map(|(one, other, step)| {
        let (first, last) = (one.min(other), one.max(other));
        (
            format!("{first}-{last}/{step},{one}"),
            (first..=last).step_by(step).chain([one]).collect(),
        )
    });
    prop_oneof![Just(("*".to_owned(), (least..=most).collect())), range]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_next_time_is_the_first_minute_that_matches(
        fields in [field(0, 59), field(0, 23), field(1, 28), field(1, 12), field(0, 6)],
        after in 1_700_000_000_000..2_000_000_000_000_i64,
    ) {
        let text = fields.each_ref().map(|(text, _)| text.as_str()).join(" ");
        let [minutes, hours, days, months, weekdays] = &fields;
        let civil = |minute: i64| TimeZone::UTC.to_datetime(jiff::Timestamp::from_second(minute * 60).unwrap());
        let mut minute = after / 60_000 + 1;
        loop {
            let time = civil(minute);
            let (day, weekday) = (days.0 == "*" || days.1.contains(&time.day()), weekdays.1.contains(&time.weekday().to_sunday_zero_offset()));
            let is_day = if days.0 == "*" || weekdays.0 == "*" { day && weekday } else { day || weekday };
            match is_day && months.1.contains(&time.month()) {
                true if hours.1.contains(&time.hour()) && minutes.1.contains(&time.minute()) => break,
                true => minute += 1,
                false => minute += 1440 - minute % 1440,
            }
        }
        let next = text.parse::<CronSchedule>().unwrap().next(Timestamp(after), &TimeZone::UTC);
        prop_assert_eq!(next, Some(Timestamp(minute * 60_000)), "{}", text);
    }

    #[test]
    fn no_schedule_makes_it_panic(text in "([-*/,0-9a-z@é]{1,6} ){4}[-*/,0-9a-z]{1,6}", after: i64) {
        let next = text.parse::<CronSchedule>().ok().and_then(|schedule| schedule.next(Timestamp(after), &berlin()));
        prop_assert!(next.is_none_or(|next| next.0 > after));
    }
}
