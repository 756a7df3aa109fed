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
}

impl Field {
    pub(super) const fn new(name: &'static str, read: Reader, write: Writer) -> Self {
        Self { name, read, write }
    }

    pub(super) const fn read_only(name: &'static str, read: Reader) -> Self {
        Self::new(name, read, |_, _| Err("it cannot be changed".into()))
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

/// A flag of the job's resources, as 0 or 1.
macro_rules! flag {
    ($name:literal, $field:ident) => {
        direct!(
            $name,
            resources.$field,
            |flag| Integer((*flag).into()),
            |value| value.into_flag()?.unwrap_or(false)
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

/// The file for one of a batch job's standard streams.
macro_rules! stream {
    ($name:literal, $field:ident) => {
        Field::new(
            $name,
            |job| {
                let batch = view::request(job).batch();
                FieldValue::from_optional_text(batch.and_then(|batch| batch.$field.as_ref()))
            },
            |job, value| {
                edit::batch(job)?.$field = value.into_text()?.map(Into::into);
                Ok(())
            },
        )
    };
}

pub(super) use {count, direct, flag, gres, hosts, kept, stream, text};
