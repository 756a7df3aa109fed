//! The type of a field of sacct or sstat.
//!
//! The constructors differ in what happens to a value that is too wide for its column. A negative
//! width aligns the column to the left.

use slalom_render::columns::{self, Overflow};

use super::record::Record;

pub type Field = columns::Field<fn(&Record) -> String>;

/// A value that is too wide is cut, and ends in `+`.
pub const fn text(name: &'static str, width: i16, value: fn(&Record) -> String) -> Field {
    Field {
        name,
        width,
        overflow: Overflow::Marked,
        value,
    }
}

/// A count or a duration, which is printed whole however wide it is.
pub const fn number(name: &'static str, width: i16, value: fn(&Record) -> String) -> Field {
    Field {
        name,
        width,
        overflow: Overflow::Whole,
        value,
    }
}

/// A date and time, which is cut without a mark.
pub const fn date(name: &'static str, value: fn(&Record) -> String) -> Field {
    Field {
        name,
        width: 19,
        overflow: Overflow::Cut,
        value,
    }
}

#[cfg(test)]
mod tests {
    use super::super::fields::all;
    use slalom_render::columns::choose;

    fn chosen(format: &str) -> Option<String> {
        let columns = choose(&all(), format).ok()?;
        Some(
            columns
                .iter()
                .map(|column| format!("{}%{}", column.name, column.width))
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    #[test]
    fn names_may_be_short_old_or_in_any_case() {
        assert_eq!(
            chosen("job, sTaTe%-20,,time,Reserved").unwrap(),
            "JobID%-12 State%-20 Timelimit%10 Planned%10"
        );
        assert_eq!(choose(&all(), "ALL").unwrap().len(), all().len());
    }

    #[test]
    fn a_wrong_name_or_width_is_refused() {
        for format in [
            "nodes",
            "%5",
            "é",
            "State%abc",
            "State%99999999999",
            "jobid state",
        ] {
            assert_eq!(chosen(format), None, "{format}");
        }
    }
}
