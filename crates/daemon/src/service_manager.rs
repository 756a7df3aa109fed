//! What a daemon tells systemd: that it is ready, and that it is not stuck. Without systemd it says
//! nothing.

use sd_notify::NotifyState;

use crate::progress;

const PINGS_PER_WATCHDOG_TIME: u32 = 4;

pub fn say_ready() {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!("cannot tell systemd that the daemon is ready: {error}");
    }
}

/// Under a unit's `WatchdogSec`, systemd restarts a daemon whose pings stop. This runs on the
/// connections' thread, so they stop if either that or the engine is stuck.
pub async fn ping_watchdog() {
    let Some(watchdog_time) = sd_notify::watchdog_enabled() else {
        return;
    };
    let mut was_stuck = false;
    loop {
        let is_stuck = progress::is_any_thread_stuck();
        if !is_stuck {
            // A ping that is lost has the effect that it should.
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        } else if !was_stuck {
            tracing::error!("the scheduler is stuck, so systemd's watchdog is no longer pinged");
        }
        was_stuck = is_stuck;
        tokio::time::sleep(watchdog_time / PINGS_PER_WATCHDOG_TIME).await;
    }
}
