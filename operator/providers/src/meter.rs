//! What is reported of each request that goes out.

use std::time::Duration;

pub type Meter = Box<dyn Fn(Reading) + Send + Sync>;

pub struct Reading {
    pub is_write: bool,
    pub outcome: Outcome,
    /// From when it was sent, so without the wait for its turn.
    pub took: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// The vendor dealt with it, if only to say that there is no such VM.
    Ok,
    /// No answer came, the vendor failed, or it turned the account away.
    Error,
    Throttled,
}

impl Outcome {
    pub(crate) fn of_status(status: u16) -> Self {
        match status {
            401..=403 | 408 | 500.. => Self::Error,
            _ => Self::Ok,
        }
    }
}
