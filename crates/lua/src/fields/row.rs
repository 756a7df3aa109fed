//! A row of the table of fields, and a macro for each common kind of row.

use crate::JobDescription;
use crate::value::FieldValue;

/// The outcome of a write. The error is a clause about the field: "it takes a number".
pub(super) type Written = Result<(), String>;

type Reader = fn(&JobDescription) -> FieldValue;
type Writer = fn(&mut JobDescription, FieldValue) -> Written;

pub(crate) struct Field {
    pub name: &'static str,
    pub read: Reader,
    pub write: Writer,
    pub support: Support,
}

/// What becomes of a value that a script writes. The texts say why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Support {
    Works,
    /// It is accepted and reads back, but the job runs as it would without it.
    Advisory(&'static str),
    /// Any change is an error.
    Refused(&'static str),
}

impl Field {
    pub(super) const fn new(name: &'static str, read: Reader, write: Writer) -> Self {
        Self {
            name,
            read,
            write,
            support: Support::Works,
        }
    }

    pub(super) const fn read_only(name: &'static str, read: Reader) -> Self {
        Self::refused(name, read, "it cannot be changed")
    }

    pub(super) const fn refused(name: &'static str, read: Reader, why: &'static str) -> Self {
        Self {
            support: Support::Refused(why),
            ..Self::new(name, read, |_, _| Ok(()))
        }
    }

    pub(super) const fn advisory(self, why: &'static str) -> Self {
        Self {
            support: Support::Advisory(why),
            ..self
        }
    }
}

/// The parts of a description that a row can name, for reading.
pub(super) mod view {
    use slalom_model::{JobRequest, Resources, Submission};

    use crate::JobDescription;

    pub fn submission(job: &JobDescription) -> &Submission {
        &job.submission
    }

    pub fn request(job: &JobDescription) -> &JobRequest {
        &job.submission.request
    }

    pub fn resources(job: &JobDescription) -> &Resources {
        &job.submission.request.resources
    }
}

/// The same parts, for writing.
pub(super) mod edit {
    use slalom_model::{Batch, JobKind, JobRequest, Resources, Submission};

    use crate::JobDescription;

    pub fn submission(job: &mut JobDescription) -> &mut Submission {
        &mut job.submission
    }

    pub fn request(job: &mut JobDescription) -> &mut JobRequest {
        &mut job.submission.request
    }

    pub fn resources(job: &mut JobDescription) -> &mut Resources {
        job.submission.request.resources.edit()
    }

    pub fn batch(job: &mut JobDescription) -> Result<&mut Batch, String> {
        match &mut request(job).kind {
            JobKind::Batch(batch) => Ok(batch),
            JobKind::Attended | JobKind::Detached => Err("only a batch job has it".into()),
        }
    }

    /// `None` removes the note.
    pub fn keep(job: &mut JobDescription, option: slalom_model::KeptOption, text: Option<String>) {
        request(job).keep(option, text);
    }
}

/// `direct!("name", PART.FIELD, |field| READ, |value| WRITE)`: a row for one field of Slalom's.
///
/// PART is `submission`, `request` or `resources`. READ turns a reference to the field into a
/// [`FieldValue`]. WRITE turns the script's value into the field's new one, and may use `?`.
macro_rules! direct {
    ($name:literal, $part:ident . $field:ident, |$current:ident| $read:expr, |$value:ident| $write:expr) => {
        Field::new(
            $name,
            |job| {
                let $current = &view::$part(job).$field;
                $read
            },
            |job, $value| {
                edit::$part(job).$field = $write;
                Ok(())
            },
        )
    };
}

/// An optional field that is shown and parsed as text.
macro_rules! text {
    ($name:literal, $part:ident . $field:ident) => {
        direct!(
            $name,
            $part.$field,
            |text| FieldValue::from_optional_text(text.as_ref()),
            |value| value.into_parsed()?
        )
    };
}

/// An optional count of the job's resources. `$unset` is Slurm's number for "not set" in it.
macro_rules! count {
    ($name:literal, $field:ident, $unset:expr) => {
        direct!(
            $name,
            resources.$field,
            |count| FieldValue::from_count(*count, $unset),
            |value| value.into_count($unset)?
        )
    };
}

/// A flag of the job's resources, as 0 or 1. In an update it is 1 or not set.
macro_rules! flag {
    ($name:literal, $field:ident) => {
        Field::new(
            $name,
            |job| {
                let is_set = view::resources(job).$field;
                if !is_set && job.existing_job.is_some() {
                    return Integer(NO_VAL16);
                }
                Integer(is_set.into())
            },
            |job, value| {
                edit::resources(job).$field = value.into_flag()?.unwrap_or(false);
                Ok(())
            },
        )
    };
}

/// A list of nodes.
macro_rules! hosts {
    ($name:literal, $field:ident) => {
        direct!(
            $name,
            resources.$field,
            |hosts| FieldValue::from_text(hosts.to_string()),
            |value| value.into_list(hostlist::expand)?.into_iter().collect()
        )
    };
}

/// A list of GRES. Writing it removes the kept `$option`, if there is one, which would pass the old
/// request on to srun.
macro_rules! gres {
    ($name:literal, $field:ident $(, $option:ident)?) => {
        Field::new(
            $name,
            |job| {
                let requests = view::resources(job).$field.iter();
                FieldValue::from_list(requests.map(|gres| format!("gres/{gres}")))
            },
            |job, value| {
                edit::resources(job).$field = value.into_list(GresRequest::parse_list)?;
                $(edit::keep(job, slalom_model::KeptOption::$option, None);)?
                Ok(())
            },
        )
    };
}

/// An option that Slalom only keeps.
macro_rules! kept {
    ($name:literal, $option:ident) => {
        Field::new(
            $name,
            |job| {
                FieldValue::from_optional_text(
                    view::request(job).kept(slalom_model::KeptOption::$option),
                )
            },
            |job, value| {
                edit::keep(job, slalom_model::KeptOption::$option, value.into_text()?);
                Ok(())
            },
        )
    };
}

/// A count that Slalom only keeps. `$unset` is what it reads as if the job has none.
macro_rules! kept_count {
    ($name:literal, $option:ident, $unset:expr) => {
        Field::new(
            $name,
            |job| {
                let text = view::request(job).kept(slalom_model::KeptOption::$option);
                text.and_then(|text| text.parse().ok())
                    .map_or($unset, Integer)
            },
            |job, value| {
                let text = value.into_count(NO_VAL16)?.map(|count| count.to_string());
                edit::keep(job, slalom_model::KeptOption::$option, text);
                Ok(())
            },
        )
    };
}

/// A field that the job does not keep. It reads as `$unset` until the script writes it.
macro_rules! unkept {
    ($name:literal, $unset:expr) => {
        Field::new(
            $name,
            |job| job.unkept.get($name).unwrap_or($unset),
            |job, value| {
                job.unkept.set($name, value);
                Ok(())
            },
        )
    };
}

pub(super) use {count, direct, flag, gres, hosts, kept, kept_count, text, unkept};
