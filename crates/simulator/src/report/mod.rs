//! Replays side by side, as one HTML page that needs nothing else.

use std::fmt::Write;

use html_escape::encode_text;

use crate::measures::rough_duration;
use crate::{Replay, Served, TITLES};

const POINTS: usize = 160;
const COLOURS: [&str; 6] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
];
const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}\
    table{border-collapse:collapse}th,td{padding:.3rem .8rem;text-align:right;border-bottom:1px solid #8884}\
    th:first-child{text-align:left}h2{font-size:1.05rem;margin:2rem 0 0}svg{width:100%}\
    text{font-size:12px;fill:currentColor}line{stroke:#8884}polyline{fill:none;stroke-width:1.5}";

/// A plot's corners: left, top, right and bottom.
const FRAME: [f64; 4] = [64.0, 10.0, 930.0, 230.0];

struct Plot {
    title: &'static str,
    /// For each replay, values at equal steps from left to right, from 0 at the bottom to 1 at the top.
    lines: Vec<Vec<f64>>,
    /// Five labels for each axis.
    across: [String; 5],
    upward: [String; 5],
}

pub fn report(title: &str, replays: &[(String, Replay)]) -> String {
    let title = encode_text(title);
    let mut page = format!(
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=color-scheme content='light dark'>\
         <meta name=viewport content='width=device-width'><title>{title}</title><style>{STYLE}</style>\
         <h1>{title}</h1><table><tr><th>policy<th>{}\n",
        TITLES.join("<th>")
    );
    for ((name, replay), colour) in replays.iter().zip(COLOURS.iter().cycle()) {
        let cells = replay.measures().cells().join("<td>");
        let _ = writeln!(
            page,
            "<tr><th><span style='color:{colour}'>■</span> {}<td>{cells}",
            encode_text(name)
        );
    }
    page += "</table>\n";
    let replays: Vec<_> = replays.iter().map(|(_, replay)| replay).collect();
    [utilisation(&replays), backlog(&replays), waits(&replays)]
        .iter()
        .for_each(|plot| draw(plot, &mut page));
    page
}

fn labels(label: impl Fn(f64) -> String) -> [String; 5] {
    [0.0, 0.25, 0.5, 0.75, 1.0].map(label)
}

/// The mean, in each of equal periods, of a quantity to which each job adds a weight from one moment to another.
fn over_time(
    replays: &[&Replay],
    part: impl Fn(&Replay, &Served) -> (i64, i64, f64),
) -> (Vec<Vec<f64>>, [String; 5]) {
    let first = replays
        .iter()
        .map(|replay| replay.span().0)
        .min()
        .unwrap_or(0);
    let length = (replays
        .iter()
        .map(|replay| replay.span().1)
        .max()
        .unwrap_or(0)
        - first)
        .max(1) as f64;
    let line = |replay: &&Replay| {
        let mut means = vec![0.0; POINTS];
        for (from, until, weight) in replay.served.iter().map(|job| part(replay, job)) {
            let [from, until] =
                [from, until].map(|at| (at - first) as f64 / length * POINTS as f64);
            for (period, mean) in means
                .iter_mut()
                .enumerate()
                .take(until.ceil() as usize)
                .skip(from as usize)
            {
                *mean += weight * (until.min(period as f64 + 1.0) - from.max(period as f64));
            }
        }
        means
    };
    let moment = |share: f64| match share * length {
        seconds if length > 4.0 * 86_400.0 => format!("day {:.0}", seconds / 86_400.0),
        seconds => rough_duration(seconds),
    };
    (replays.iter().map(line).collect(), labels(moment))
}

fn utilisation(replays: &[&Replay]) -> Plot {
    let (lines, across) = over_time(replays, |replay, job| {
        (
            job.started(),
            job.ended(),
            f64::from(job.cpus) / replay.cpus as f64,
        )
    });
    Plot {
        title: "CPUs in use",
        lines,
        across,
        upward: labels(|share| format!("{:.0}%", share * 100.0)),
    }
}

fn backlog(replays: &[&Replay]) -> Plot {
    let (mut lines, across) = over_time(replays, |_, job| (job.submitted, job.started(), 1.0));
    let top = (lines
        .iter()
        .flatten()
        .fold(1.0_f64, |top, value| top.max(*value))
        / 4.0)
        .ceil()
        * 4.0;
    lines.iter_mut().flatten().for_each(|value| *value /= top);
    Plot {
        title: "Jobs waiting",
        lines,
        across,
        upward: labels(|share| format!("{:.0}", share * top)),
    }
}

fn waits(replays: &[&Replay]) -> Plot {
    let longest = replays
        .iter()
        .map(|replay| replay.measures().max_wait_seconds)
        .max()
        .unwrap_or(0)
        .max(10) as f64;
    let line = |replay: &&Replay| {
        let mut waits: Vec<_> = replay.served.iter().map(|job| job.wait_seconds).collect();
        waits.sort_unstable();
        let within = |limit: f64| {
            waits.partition_point(|wait| *wait as f64 <= limit) as f64 / waits.len().max(1) as f64
        };
        (0..POINTS)
            .map(|point| within(longest.powf(point as f64 / (POINTS - 1) as f64)))
            .collect()
    };
    Plot {
        title: "Jobs that started within a given wait",
        lines: replays.iter().map(line).collect(),
        across: labels(|share| rough_duration(longest.powf(share))),
        upward: labels(|share| format!("{:.0}%", share * 100.0)),
    }
}

fn draw(plot: &Plot, page: &mut String) {
    let [left, top, right, bottom] = FRAME;
    let (x, y) = (
        |share: f64| left + share * (right - left),
        |share: f64| bottom - share * (bottom - top),
    );
    let _ = writeln!(
        page,
        "<h2>{0}</h2><svg viewBox='0 0 960 256' role=img aria-label='{0}'>",
        plot.title
    );
    for (quarter, (across, upward)) in plot.across.iter().zip(&plot.upward).enumerate() {
        let (x, y) = (x(quarter as f64 / 4.0), y(quarter as f64 / 4.0));
        let _ = writeln!(
            page,
            "<line x1='{left}' x2='{right}' y1='{y}' y2='{y}'/><text x='{}' y='{}' text-anchor='end'>{upward}</text>\
             <text x='{x}' y='{}' text-anchor='middle'>{across}</text>",
            left - 8.0,
            y + 4.0,
            bottom + 20.0
        );
    }
    for (line, colour) in plot.lines.iter().zip(COLOURS.iter().cycle()) {
        let point = |(step, value): (usize, &f64)| {
            format!(
                "{:.1},{:.1}",
                x(step as f64 / (POINTS - 1) as f64),
                y(*value)
            )
        };
        let points: Vec<_> = line.iter().enumerate().map(point).collect();
        let _ = writeln!(
            page,
            "<polyline stroke='{colour}' points='{}'/>",
            points.join(" ")
        );
    }
    page.push_str("</svg>\n");
}
