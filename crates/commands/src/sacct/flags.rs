//! How a job came to start: the Flags field, and the value of `--flags`.

use slalom_model::Job;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flag {
    /// An srun or salloc that did not have to wait.
    SchedSubmit,
    SchedMain,
    SchedBackfill,
    /// Accounting has the job's record, as it has every job's.
    StartReceived,
}

impl Flag {
    /// Each flag, its name, and its name in JSON.
    const NAMES: [(Self, &str, &str); 4] = [
        (Self::SchedSubmit, "SchedSubmit", "STARTED_ON_SUBMIT"),
        (Self::SchedMain, "SchedMain", "STARTED_ON_SCHEDULE"),
        (Self::SchedBackfill, "SchedBackfill", "STARTED_ON_BACKFILL"),
        (Self::StartReceived, "StartReceived", "START_RECEIVED"),
    ];

    pub fn named(typed: &str) -> Option<Self> {
        let mut rows = Self::NAMES.into_iter();
        let (flag, ..) = rows.find(|(_, name, _)| name.eq_ignore_ascii_case(typed))?;
        Some(flag)
    }

    pub fn is_set(self, job: &Job) -> bool {
        self == Self::StartReceived || Some(self) == Self::of_start(job)
    }

    /// The names of those that are set.
    pub fn names_of(job: &Job) -> Vec<&'static str> {
        let set = Self::NAMES.iter().filter(|(flag, ..)| flag.is_set(job));
        set.map(|(_, name, _)| *name).collect()
    }

    pub fn json_names_of(job: &Job) -> Vec<&'static str> {
        let set = Self::NAMES.iter().filter(|(flag, ..)| flag.is_set(job));
        set.map(|(.., name)| *name).collect()
    }

    fn of_start(job: &Job) -> Option<Self> {
        let started_at = job.run()?.started_at;
        if job.request.batch().is_none() && started_at == job.submitted_at {
            Some(Self::SchedSubmit)
        } else if job.accounting.was_backfilled {
            Some(Self::SchedBackfill)
        } else {
            Some(Self::SchedMain)
        }
    }
}
