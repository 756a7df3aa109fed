//! `sacctmgr modify job`: what can be changed in a job's record, however long ago the job ended.

use minicbor::{Decode, Encode};

use crate::{ExitStatus, Fault, Job, JobState, KeptOption, Refusal};

/// How many jobs one request may amend.
pub const AMENDED_AT_A_TIME: usize = 256;

/// The longest text, which is also what Slurm's database holds.
const TEXT_LIMIT_BYTES: usize = 65_535;

/// An empty text clears its field.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Amendment {
    #[n(0)]
    Comment(#[n(0)] String),
    #[n(1)]
    AdminComment(#[n(0)] String),
    #[n(2)]
    SystemComment(#[n(0)] String),
    #[n(3)]
    Extra(#[n(0)] String),
    #[n(4)]
    Wckey(#[n(0)] String),
    #[n(5)]
    DerivedExit(#[n(0)] ExitStatus),
    /// What the job's allocation is billed.
    #[n(6)]
    Billing(#[n(0)] u64),
}

impl Amendment {
    /// Whether a job's owner may make it. An operator may make any.
    pub fn is_for_owners(&self) -> bool {
        matches!(
            self,
            Self::Comment(_) | Self::Extra(_) | Self::Wckey(_) | Self::DerivedExit(_)
        )
    }

    pub fn apply_to(&self, job: &mut Job) -> Result<(), Refusal> {
        let (option, text) = match self {
            Self::AdminComment(text) => (KeptOption::AdminComment, text),
            Self::SystemComment(text) => (KeptOption::SystemComment, text),
            Self::Extra(text) => (KeptOption::Extra, text),
            Self::Wckey(text) => (KeptOption::Wckey, text),
            Self::Comment(text) => {
                job.request.edit().comment = unless_empty(text)?;
                return Ok(());
            }
            Self::DerivedExit(status) => {
                let JobState::Ended { run: Some(run), .. } = &mut job.state else {
                    return Err(has_not_run(job, "DerivedExitCode"));
                };
                run.derived_exit = *status;
                forget_printed(job, "DerivedExitCode");
                return Ok(());
            }
            Self::Billing(billing) => {
                if !job.is_ended() || job.run().is_none() {
                    return Err(has_not_run(job, "TRES"));
                }
                job.accounting.billed_thousandths = Some(billing.saturating_mul(1000));
                forget_printed(job, "AllocTRES");
                return Ok(());
            }
        };
        job.request.edit().keep(option, unless_empty(text)?);
        Ok(())
    }
}

/// What Slurm printed of an imported job would hide the amendment.
fn forget_printed(job: &mut Job, field: &str) {
    if let Some(imported) = &mut job.imported {
        imported.printed.remove(field);
    }
}

fn unless_empty(text: &str) -> Result<Option<String>, Refusal> {
    if text.len() > TEXT_LIMIT_BYTES || text.contains('\0') {
        let cause = format!("a text has up to {TEXT_LIMIT_BYTES} bytes, none of them zero");
        return Err(Fault::INVALID_VALUE.because(cause));
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

fn has_not_run(job: &Job, key: &str) -> Refusal {
    let label = job.label();
    Fault::INVALID_VALUE.because(format!(
        "{key} is for a job that has run and ended, which {label} has not"
    ))
}
