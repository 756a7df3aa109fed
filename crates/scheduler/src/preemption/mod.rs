//! Preemption: which running jobs give way to a waiting one, and how.
//!
//! A waiting job and the cluster go in; out come the *victims*, and the allocation that they leave.
//! `pass/preempt.rs` acts on that. What is being done to a victim is written in its record, so a
//! restart neither forgets it nor picks another.
//!
//! | file | question |
//! |---|---|
//! | `rules.rs` | Who may preempt whom, and in which mode? |
//! | `candidates.rs` | Which running jobs could give way to this one? |
//! | `search.rs` | Which of them should? Start reading here. |
//! | `claims.rs` | What is kept for the job while its victims leave? |
//! | `evict.rs` | How is a victim ended? Only this file changes jobs. |

mod candidates;
mod claims;
mod evict;
mod rules;
mod search;

pub(crate) use candidates::Candidates;
pub(crate) use claims::{Claims, jobs_leaving_for};
pub(crate) use evict::{as_victim, cut_off_time};
pub(crate) use rules::{may_preempt, outranks, rights_of, tier_of_applicant, tier_of_run};
pub(crate) use search::{Choice, PreemptionSearch};
