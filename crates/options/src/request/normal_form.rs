//! An option's value as Slurm spells it back, whichever way it was typed: `--time=90` is
//! `01:30:00`, and `--mem=2048` is `2G`.

use slalom_model::{
    GresRequest, MailEvents, Megabytes, SwitchLimit, TimeDirection, TimeLimit, Timestamp, duration,
};
use slalom_os::clock;

use crate::Given;

impl Given {
    /// A value that cannot be parsed, or that has just one spelling, stays as it was typed.
    pub fn normal_form(&self) -> String {
        let form = match self.value {
            Some(_) => normal_value(self.long, &self.text()),
            None => Some(implied_value(self.long).to_owned()),
        };
        form.unwrap_or_else(|| self.text())
    }
}

/// What an option stands for without a value.
fn implied_value(long: &'static str) -> &'static str {
    match long {
        "exclusive" | "oversubscribe" | "requeue" | "no-requeue" => long,
        "immediate" | "kill-on-bad-exit" => "1",
        "nice" => "100",
        "propagate" => "ALL",
        "pty" => "",
        _ => "set",
    }
}

fn normal_value(long: &str, text: &str) -> Option<String> {
    match long {
        "time" | "time-min" => match text.parse::<TimeLimit>().ok()?.seconds() {
            Some(seconds) => Some(duration::long(seconds)),
            None => Some("UNLIMITED".to_owned()),
        },
        "mem" | "mem-per-cpu" | "mem-per-gpu" | "tmp" => {
            let size = text.parse::<Megabytes>().ok()?.to_string();
            Some(size.trim_end_matches('M').to_owned())
        }
        "begin" | "deadline" => {
            let zone = slalom_model::local_zone();
            let time = Timestamp::parse(text, clock::now(), &zone, TimeDirection::Future).ok()?;
            Some(time.iso(&zone))
        }
        "gres" if !text.eq_ignore_ascii_case("none") => {
            GresRequest::parse_list(text).ok()?;
            let prefixed = |item: &str| format!("gres/{}", item.trim_start_matches("gres/"));
            Some(text.split(',').map(prefixed).collect::<Vec<_>>().join(","))
        }
        "nodes" => {
            let (min, max) = text.split_once('-')?;
            (min == max).then(|| min.to_owned())
        }
        "mail-type" => Some(text.parse::<MailEvents>().ok()?.to_string()),
        "open-mode" => Some(text.chars().next()?.to_lowercase().to_string()),
        "switches" => {
            let limit: SwitchLimit = text.parse().ok()?;
            let wait = duration::long(limit.wait_seconds?.into());
            Some(format!("{}@{wait}", limit.count))
        }
        _ => None,
    }
}
