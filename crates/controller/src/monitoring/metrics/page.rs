//! Prometheus's text format.

use std::fmt::{Display, Write};

use slalom_protocol::{BOUNDS_MICROSECONDS, Histogram};

pub(super) struct Page(String);

/// Gives `{key="value"}`, with the value escaped.
pub(super) fn label(key: &str, value: &str) -> String {
    format!(
        "{{{key}=\"{}\"}}",
        value
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}

impl Page {
    pub fn of(write: impl FnOnce(&mut Self)) -> String {
        let mut page = Self(String::new());
        write(&mut page);
        page.0
    }

    /// Writes one metric. Each sample is what follows the metric's name, such as labels, and a
    /// value.
    pub fn family(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(self.0, "{name}{labels} {value}");
        }
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family("gauge", name, help, [("", value)]);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family("counter", name, help, [("", value)]);
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        let seconds = |microseconds: u64| (microseconds as f64 / 1e6).to_string();
        let bounds = BOUNDS_MICROSECONDS
            .map(seconds)
            .into_iter()
            .chain(["+Inf".into()]);
        let mut samples = Vec::new();
        let mut running_total = 0;
        for (bound, count) in bounds.zip(histogram.buckets) {
            running_total += count;
            samples.push((
                format!("_bucket{}", label("le", &bound)),
                running_total.to_string(),
            ));
        }
        samples.push(("_sum".into(), seconds(histogram.total_microseconds)));
        samples.push(("_count".into(), histogram.count().to_string()));
        self.family("histogram", name, help, samples);
    }
}
