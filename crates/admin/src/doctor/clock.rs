//! Whether this host's clock agrees with the controller's.

use super::finding::{Finding, fault, ok, unknown, warning};
use super::host::Host;

/// Times are shown in whole seconds, so less than this is seldom seen.
const WARNING_SKEW_MS: i64 = 2000;
const FAULT_SKEW_MS: i64 = 30_000;

const USE_NTP: &str =
    "keep time by NTP on both hosts, as with `timedatectl set-ntp true`; jobs' times depend on it";

pub fn check(host: &Host) -> Vec<Finding> {
    let Ok(controller) = &host.controller else {
        return vec![unknown("there is no controller to compare it with")];
    };
    let Some(skew_ms) = controller.clock_skew_ms else {
        let text = "the controller is of an older version, which does not tell its time";
        return vec![unknown(text)];
    };
    let rounded_seconds = (skew_ms.abs() + 500) / 1000;
    let direction = if skew_ms > 0 { "ahead of" } else { "behind" };
    let text = format!("it is {rounded_seconds} s {direction} the controller's");
    let finding = match skew_ms.abs() {
        FAULT_SKEW_MS.. => fault(text, USE_NTP),
        WARNING_SKEW_MS.. => warning(text, USE_NTP),
        _ => ok("it agrees with the controller's"),
    };
    vec![finding]
}

pub fn check_personal(_: &Host) -> Vec<Finding> {
    vec![ok("one host has one clock")]
}
