//! Tests through real processes, in one binary so that it links once. Each topic is a module.

mod examples;
mod harness;
mod personal;
mod salloc;
mod sbatch;
