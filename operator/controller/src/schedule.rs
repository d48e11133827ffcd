//! Cron lines. They work on a newer `jiff` than Kubernetes' times do, and it stays in here.

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff_zoned::tz::TimeZone;
use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use sandyard_api::golden::Schedule;

/// The first time that the schedule names after `time`.
pub fn next_after(schedule: &Schedule, time: Timestamp) -> Result<Timestamp, Verdict> {
    let invalid = |message| Verdict::new(Reason::InvalidSchedule, message);
    let (line, zone) =
        (schedule.cron.trim(), schedule.time_zone.as_deref().unwrap_or("UTC").trim());
    let zone = TimeZone::get(zone).map_err(|_| {
        invalid(format!("There is no time zone {zone:?}. Use a name such as Europe/Berlin."))
    })?;
    let bad_line = |cause: &dyn std::fmt::Display| {
        let cause = cause.to_string();
        let cure = "Give five fields, such as \"0 4 * * *\".";
        invalid(format!(
            "The cron line {line:?} is unusable: {}. {cure}",
            cause.trim_end_matches('.')
        ))
    };
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let cron = parser.parse(line).map_err(|error| bad_line(&error))?;
    let start = jiff_zoned::Timestamp::from_second(time.as_second()).unwrap_or_default();
    let next = cron.find_next_occurrence(&start.to_zoned_datetime(zone), false).ok();
    next.and_then(|next| Timestamp::from_second(next.timestamp().as_second()).ok())
        .ok_or_else(|| bad_line(&"that time never comes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, zone: Option<&str>, after: &str) -> Result<String, String> {
        let schedule = Schedule { cron: cron.into(), time_zone: zone.map(Into::into) };
        let next = next_after(&schedule, after.parse().unwrap());
        next.map(|time| time.to_string()).map_err(|verdict| verdict.message)
    }

    #[test]
    fn a_line_is_read_in_its_zone_across_a_change_of_clocks() {
        let berlin = Some("Europe/Berlin");
        for (cron, zone, after, expected) in [
            ("0 4 * * *\r\n", None, "2027-01-05T04:00:00.5Z", "2027-01-06T04:00:00Z"),
            ("@daily", None, "2027-01-05T04:00:00Z", "2027-01-06T00:00:00Z"),
            ("0 4 * * 0", None, "2027-01-05T04:00:00Z", "2027-01-10T04:00:00Z"),
            ("0 4 * * *", berlin, "2027-03-27T03:00:00Z", "2027-03-28T02:00:00Z"),
            // Half past two is skipped in spring, and comes twice in autumn.
            ("30 2 * * *", berlin, "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z"),
            ("30 2 * * *", berlin, "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"),
        ] {
            assert_eq!(next(cron, zone, after).as_deref(), Ok(expected), "{cron} after {after}");
        }
    }

    #[test]
    fn a_bad_line_or_zone_is_named() {
        for (cron, zone, named) in [
            ("0 25 * * *", None, "0 25 * * *"),
            ("0 0 4 * * *", None, "0 0 4 * * *"),
            ("0 0 30 2 *", None, "0 0 30 2 *"),
            ("0 4 * * *", Some("Europe/Atlantis"), "Europe/Atlantis"),
        ] {
            let message = next(cron, zone, "2027-01-05T00:00:00Z").unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }
}
