//! The time zone of this process.

use jiff::tz::TimeZone;

/// When the C library has summer time begin and end, if `TZ` names one and gives no rule.
const DEFAULT_SUMMER_RULE: &str = "M3.2.0,M11.1.0";

/// The zone that `TZ` or the system names, as the C library reads it, or else UTC.
///
/// Use this and not `TimeZone::system`, which takes `TZ=CET-1CEST` for UTC.
pub fn local_zone() -> TimeZone {
    if let Ok(zone) = TimeZone::try_system() {
        return zone;
    }
    let name = std::env::var("TZ").unwrap_or_default();
    TimeZone::posix(&format!("{name},{DEFAULT_SUMMER_RULE}")).unwrap_or(TimeZone::UTC)
}
