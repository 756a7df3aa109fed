//! How much is logged, which can change while the daemon runs.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use tracing::callsite::rebuild_interest_cache;
use tracing::level_filters::LevelFilter;

/// As SlurmctldDebug counts: 0 is quiet, 1 fatal, 2 error, 3 info, and more is verbose or debug.
static LEVEL: AtomicU8 = AtomicU8::new(0);
/// How often `-v` was given.
static VERBOSITY: AtomicU8 = AtomicU8::new(0);

/// `-v` adds to the configuration's level.
pub fn start(level: u8, verbosity: u8) {
    VERBOSITY.store(verbosity, Relaxed);
    set_level(level);
}

/// For a configuration that has been read again. As in Slurm, that also reopens the log file.
pub fn configure(level: u8) {
    set_level(level);
    crate::log_file::reopen();
}

fn set_level(level: u8) {
    LEVEL.store(level, Relaxed);
    rebuild_interest_cache();
}

/// `scontrol setdebug` overrides `-v` too.
pub fn set(level: u8) {
    start(level, 0);
}

/// The present level, as a number of Slurm's.
pub fn level() -> u8 {
    LEVEL.load(Relaxed).saturating_add(VERBOSITY.load(Relaxed))
}

/// Whether the event is logged at the present level.
pub fn allows(event: &tracing::Metadata) -> bool {
    let most = match level() {
        0 => LevelFilter::OFF,
        1 | 2 => LevelFilter::WARN,
        3 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    *event.level() <= most
}
