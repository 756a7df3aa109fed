//! Tests through real processes, in one binary so that it links once. Each topic is a module.

mod agent;
mod binding;
mod control;
mod controller;
mod docs;
mod examples;
mod explanations;
mod harness;
mod heterogeneous;
mod hooks;
mod limits;
mod mpi;
mod personal;
mod queries;
mod salloc;
mod sbatch;
mod srun;
mod step_tools;
