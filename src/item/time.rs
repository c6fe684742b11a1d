//! An item's times as text.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, SecondsFormat, Utc};

use super::InvalidItem;

/// RFC 3339 has four digits for the year: 0000-01-01 and the end of 9999, from the epoch.
const EARLIEST: Duration = Duration::from_secs(62_167_219_200);
const LATEST: Duration = Duration::new(253_402_300_799, 999_999_999);

/// Reads RFC 3339, its looser ISO 8601 spellings, and RFC 2822. A time with no zone is refused:
/// a guess could lift an embargo hours early.
pub(crate) fn parse_time(text: &str) -> Result<SystemTime, InvalidItem> {
    let text = text.trim();
    DateTime::parse_from_rfc3339(text)
        .or_else(|_| text.parse())
        .or_else(|_| DateTime::parse_from_str(text, "%Y-%m-%dT%H:%M%#z"))
        .or_else(|_| DateTime::parse_from_rfc2822(text))
        .map(SystemTime::from)
        .map_err(|_| {
            InvalidItem(format!(
                "{text:?} is not a date with a time and a zone; write it like 2026-01-31T09:00:00Z"
            ))
        })
}

/// RFC 3339 in UTC. A time outside the years 0 to 9999 is shown as the nearest one inside.
pub(crate) fn format_time(time: SystemTime) -> String {
    let time = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => DateTime::<Utc>::UNIX_EPOCH + after.min(LATEST),
        Err(before) => DateTime::<Utc>::UNIX_EPOCH - before.duration().min(EARLIEST),
    };
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
