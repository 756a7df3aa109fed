//! Prometheus's text format.

use std::fmt::{Display, Write};

use slalom_protocol::{BOUNDS_MICROSECONDS, Histogram};

pub(super) struct Page(String);

/// `{key="value"}`.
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

    /// Each sample is what follows the name, and a value.
    pub fn family(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        samples
            .into_iter()
            .for_each(|(labels, value)| _ = writeln!(self.0, "{name}{labels} {value}"));
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family("gauge", name, help, [("", value)]);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family("counter", name, help, [("", value)]);
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        let seconds = |microseconds: u64| (microseconds as f64 / 1e6).to_string();
        let (bounds, mut so_far) = (
            BOUNDS_MICROSECONDS
                .map(seconds)
                .into_iter()
                .chain(["+Inf".into()]),
            0,
        );
        let buckets = bounds.zip(histogram.buckets).map(|(bound, count)| {
            so_far += count;
            (
                format!("_bucket{}", label("le", &bound)),
                so_far.to_string(),
            )
        });
        let (sum, count) = (
            seconds(histogram.total_microseconds),
            histogram.count().to_string(),
        );
        self.family(
            "histogram",
            name,
            help,
            buckets.chain([("_sum".into(), sum), ("_count".into(), count)]),
        );
    }
}
