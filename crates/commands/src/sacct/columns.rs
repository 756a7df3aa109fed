//! A column of sacct or sstat.

use slalom_render::columns::{self, Overflow};

use super::record::Record;

pub type Field = columns::Field<fn(&Record) -> String>;

pub const fn text(name: &'static str, width: i16, value: fn(&Record) -> String) -> Field {
    Field {
        name,
        width,
        overflow: Overflow::Marked,
        value,
    }
}

pub const fn whole(name: &'static str, width: i16, value: fn(&Record) -> String) -> Field {
    Field {
        name,
        width,
        overflow: Overflow::Whole,
        value,
    }
}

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
