//! Tests through real processes, in one binary so that it links once. Each topic is a module.

mod examples;
mod harness;
mod personal;
mod queries;
mod salloc;
mod sbatch;
