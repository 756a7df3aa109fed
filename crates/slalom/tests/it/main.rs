//! Tests through real processes, in one binary so that it links once. Each topic is a module.

mod accounts;
mod agent;
mod binding;
mod control;
mod controller;
mod docs;
mod examples;
mod explanations;
mod faults;
mod harness;
mod heterogeneous;
mod hooks;
mod launching;
mod limits;
mod mpi;
mod personal;
mod policy;
mod queries;
mod salloc;
mod sbatch;
mod simulate;
mod srun;
mod standing;
mod step_tools;
mod submit_hook;
