//! Conditions, by kstatus's rules. They are only ever made from a [`Verdict`], so they cannot
//! contradict each other.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::KubeSchema;
use kube::core::object::HasStatus;
use serde::{Deserialize, Serialize};

use crate::{Health, Reason};

/// The object is as its spec asks. Always present.
pub const READY: &str = "Ready";
/// Present, and true, while the operator works on the object or waits for something.
pub const RECONCILING: &str = "Reconciling";
/// Present, and true, while someone has to act.
pub const STALLED: &str = "Stalled";
/// A Workspace's agent answered when last observed.
pub const RUNNING: &str = "Running";

/// How an object stands, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub reason: Reason,
    /// For trouble, the cause and then the cure.
    pub message: String,
}

impl Verdict {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// The part of status that every kind has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The generation of the spec that this status describes, or -1 before the first look.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// `Ready` is always there. `Reconciling` or `Stalled` is there while it is false.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    pub conditions: Vec<Condition>,
}

fn never_observed() -> i64 {
    -1
}

impl Default for Summary {
    fn default() -> Self {
        Self { observed_generation: never_observed(), conditions: Vec::new() }
    }
}

impl Summary {
    /// What follows this summary. `extra` is a condition of the kind's own, with its value.
    pub fn next(
        &self,
        generation: i64,
        verdict: &Verdict,
        extra: Option<(&str, bool, Verdict)>,
        now: Timestamp,
    ) -> Self {
        let condition = |type_: &str, value: bool, verdict: &Verdict| {
            let status = if value { "True" } else { "False" };
            let unchanged = self.get(type_).filter(|before| before.status == status);
            Condition {
                type_: type_.to_owned(),
                status: status.to_owned(),
                reason: verdict.reason.to_string(),
                message: verdict.message.clone(),
                observed_generation: Some(generation),
                last_transition_time: unchanged
                    .map_or(Time(now), |before| before.last_transition_time.clone()),
            }
        };
        let abnormal = match verdict.reason.health() {
            Health::Ready => None,
            Health::Progressing | Health::Waiting => Some(RECONCILING),
            Health::Stalled => Some(STALLED),
        };
        let mut conditions = vec![condition(READY, abnormal.is_none(), verdict)];
        conditions.extend(abnormal.map(|type_| condition(type_, true, verdict)));
        conditions.extend(extra.map(|(type_, value, verdict)| condition(type_, value, &verdict)));
        Self { observed_generation: generation, conditions }
    }

    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(|condition| condition.status == "True")
    }

    pub fn reason(&self) -> Option<Reason> {
        self.get(READY)?.reason.parse().ok()
    }

    pub fn verdict(&self) -> Option<Verdict> {
        Some(Verdict::new(self.reason()?, &self.get(READY)?.message))
    }
}

/// A kind whose status has a [`Summary`].
pub trait Summarized: kube::Resource + HasStatus {
    fn summary_of(status: &Self::Status) -> &Summary;

    fn summary(&self) -> Option<&Summary> {
        self.status().map(Self::summary_of)
    }

    /// The summary, if it is of the spec as it is now.
    fn current_summary(&self) -> Option<&Summary> {
        self.summary().filter(|summary| Some(summary.observed_generation) == self.meta().generation)
    }

    fn is_ready(&self) -> bool {
        self.current_summary().is_some_and(|summary| summary.is_true(READY))
    }
}

macro_rules! summarized {
    ($($kind:ty),*) => {$(
        impl Summarized for $kind {
            fn summary_of(status: &Self::Status) -> &Summary {
                &status.summary
            }
        }
    )*};
}
summarized!(
    crate::Provider,
    crate::GoldenImage,
    crate::Environment,
    crate::Workspace,
    crate::AccessRequest
);

#[cfg(test)]
mod tests {
    use super::*;

    fn after(summary: &Summary, reason: Reason, second: i64) -> Summary {
        summary.next(1, &Verdict::new(reason, ""), None, Timestamp::from_second(second).unwrap())
    }

    fn shape(summary: &Summary) -> Vec<(&str, &str, i64)> {
        let conditions = summary.conditions.iter();
        conditions.map(|c| (&*c.type_, &*c.status, c.last_transition_time.0.as_second())).collect()
    }

    #[test]
    fn transition_times_move_only_with_the_value() {
        let working = after(&Summary::default(), Reason::Provisioning, 1);
        assert_eq!(shape(&working), [(READY, "False", 1), (RECONCILING, "True", 1)]);
        let stalled = after(&working, Reason::StepFailed, 2);
        assert_eq!(shape(&stalled), [(READY, "False", 1), (STALLED, "True", 2)]);
        let ready = after(&stalled, Reason::Running, 3);
        assert_eq!(shape(&ready), [(READY, "True", 3)]);
        assert_eq!(after(&ready, Reason::Running, 4), ready);
    }
}
