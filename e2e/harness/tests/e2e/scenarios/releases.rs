//! Regions, schedules and what a revision says of itself.
