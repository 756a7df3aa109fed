//! Shows replays side by side, as one HTML page that needs no other file.
//!
//! The page has a table of their measures and three plots. `plots.rs` computes the plots' lines,
//! and this file writes them as SVG.

mod plots;

use std::fmt::{self, Write};

use html_escape::encode_text;

use self::plots::{POINTS, Plot, TICKS};
use crate::{Replay, TITLES};

/// One for each replay, from a palette that colour-blind readers can tell apart.
const COLOURS: [&str; 6] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
];
const STYLE: &str = "\
    body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}\
    table{border-collapse:collapse}\
    th,td{padding:.3rem .8rem;text-align:right;border-bottom:1px solid #8884}\
    th:first-child{text-align:left}\
    h2{font-size:1.05rem;margin:2rem 0 0}\
    svg{width:100%}\
    text{font-size:12px;fill:currentColor}\
    line{stroke:#8884}\
    polyline{fill:none;stroke-width:1.5}";

/// A plot's size, and the edges of the area for its lines. The labels are outside that area.
const VIEW_BOX: &str = "0 0 960 256";
const LEFT: f64 = 64.0;
const RIGHT: f64 = 930.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 230.0;

/// The page. Each replay comes with its name, such as that of its policy.
pub fn report(title: &str, replays: &[(String, Replay)]) -> String {
    let mut page = String::new();
    write_page(&mut page, title, replays).expect("writing to a string does not fail");
    page
}

fn write_page(page: &mut String, title: &str, replays: &[(String, Replay)]) -> fmt::Result {
    let title = encode_text(title);
    let headings = TITLES.join("<th>");
    writeln!(
        page,
        "<!doctype html><html lang=en><meta charset=utf-8>\
         <meta name=color-scheme content='light dark'>\
         <meta name=viewport content='width=device-width'>\
         <title>{title}</title><style>{STYLE}</style>\
         <h1>{title}</h1><table><tr><th>policy<th>{headings}"
    )?;
    for ((name, replay), colour) in replays.iter().zip(COLOURS.iter().cycle()) {
        let name = encode_text(name);
        let cells = replay.measures().cells().join("<td>");
        writeln!(
            page,
            "<tr><th><span style='color:{colour}'>■</span> {name}<td>{cells}"
        )?;
    }
    writeln!(page, "</table>")?;

    let replays: Vec<&Replay> = replays.iter().map(|(_, replay)| replay).collect();
    write_plot(page, &plots::cpus_in_use(&replays))?;
    write_plot(page, &plots::jobs_waiting(&replays))?;
    write_plot(page, &plots::wait_distribution(&replays))
}

fn write_plot(page: &mut String, plot: &Plot) -> fmt::Result {
    let to_x = |share: f64| LEFT + share * (RIGHT - LEFT);
    let to_y = |share: f64| BOTTOM - share * (BOTTOM - TOP);
    let title = plot.title;
    writeln!(
        page,
        "<h2>{title}</h2><svg viewBox='{VIEW_BOX}' role=img aria-label='{title}'>"
    )?;
    for (tick, share) in TICKS.into_iter().enumerate() {
        let (x, y) = (to_x(share), to_y(share));
        write!(page, "<line x1='{LEFT}' x2='{RIGHT}' y1='{y}' y2='{y}'/>")?;
        write_label(page, &plot.y_labels[tick], (LEFT - 8.0, y + 4.0), "end")?;
        write_label(page, &plot.x_labels[tick], (x, BOTTOM + 20.0), "middle")?;
        writeln!(page)?;
    }
    for (line, colour) in plot.lines.iter().zip(COLOURS.iter().cycle()) {
        let mut points = Vec::new();
        for (index, value) in line.iter().enumerate() {
            let x = to_x(index as f64 / (POINTS - 1) as f64);
            points.push(format!("{x:.1},{:.1}", to_y(*value)));
        }
        let points = points.join(" ");
        writeln!(page, "<polyline stroke='{colour}' points='{points}'/>")?;
    }
    writeln!(page, "</svg>")
}

fn write_label(page: &mut String, text: &str, (x, y): (f64, f64), anchor: &str) -> fmt::Result {
    write!(
        page,
        "<text x='{x}' y='{y}' text-anchor='{anchor}'>{text}</text>"
    )
}
