//! Every reason that a condition can give.

/// How kstatus, and so Flux, Argo CD and `kubectl wait`, should judge an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It is as its spec asks.
    Ready,
    /// Work is under way and going to plan.
    Progressing,
    /// Something is in the way that often clears by itself, such as an object not yet applied.
    Waiting,
    /// Someone has to act.
    Stalled,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
pub enum Reason {
    Available,
    Running,
    Stopped,
    Suspended,
    Published,
    Retired,
    Granted,

    Connecting,
    Provisioning,
    ImagePreparing,
    Waking,
    Stopping,
    Building,
    Snapshotting,
    Verifying,
    Promoting,
    GoldenImageNotReady,
    Retiring,
    Deleting,

    ProviderNotFound,
    GoldenImageNotFound,
    EnvironmentNotFound,
    SecretNotFound,
    ConfigMapNotFound,
    NamespaceNotServed,
    ProviderUnavailable,
    Throttled,
    QuotaExceeded,
    AgentUnreachable,
    ClusterUnavailable,
    InUse,
    SourceNotReady,
    KeyUnverified,

    Unauthorized,
    PaymentRequired,
    ForcedExpiry,
    Unsupported,
    NamespaceNotAllowed,
    ProviderRemoved,
    ProviderMismatch,
    ReferenceDeleted,
    RevisionNotFound,
    GoldenImageFailed,
    InvalidData,
    InvalidSchedule,
    KeyRejected,
    RegionUnavailable,
    ScrubFailed,
    ImageNotFound,
    NameTaken,
    AgentFailed,
    CheckoutFailed,
    StepFailed,
    CheckFailed,
    SecretOnDisk,
    TimedOut,
    Interrupted,
    SnapshotFailed,
    SnapshotNotFound,
    WrongSnapshot,
    VmLost,
    WorkspaceNotFound,
    PolicyMissing,
    NotAnOwner,
    ServiceNotFound,
    KeptStopped,
}

impl Reason {
    pub fn health(self) -> Health {
        use Reason::*;
        match self {
            Available | Running | Stopped | Suspended | Published | Retired | Granted => {
                Health::Ready
            }
            Connecting | Provisioning | ImagePreparing | Stopping | Building | Snapshotting
            | Verifying | GoldenImageNotReady | Retiring | Deleting | Waking | Promoting => {
                Health::Progressing
            }
            ProviderNotFound | GoldenImageNotFound | EnvironmentNotFound | SecretNotFound
            | ConfigMapNotFound | ProviderUnavailable | Throttled | AgentUnreachable
            | ClusterUnavailable | InUse | QuotaExceeded | SourceNotReady | KeyUnverified
            | NamespaceNotServed => Health::Waiting,
            Unauthorized | PaymentRequired | ForcedExpiry | Unsupported | NamespaceNotAllowed
            | ProviderRemoved | ProviderMismatch | ReferenceDeleted | RevisionNotFound
            | GoldenImageFailed | InvalidData | ImageNotFound | NameTaken | AgentFailed
            | CheckoutFailed | StepFailed | CheckFailed | SecretOnDisk | TimedOut | Interrupted
            | SnapshotFailed | SnapshotNotFound | WrongSnapshot | VmLost | WorkspaceNotFound
            | PolicyMissing | NotAnOwner | ServiceNotFound | KeptStopped | InvalidSchedule
            | KeyRejected | RegionUnavailable | ScrubFailed => Health::Stalled,
        }
    }

    /// Whether a person should hear of it.
    pub fn is_trouble(self) -> bool {
        matches!(self.health(), Health::Waiting | Health::Stalled)
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::Reason;

    #[test]
    fn the_manual_explains_every_reason() {
        let manual = include_str!("../../../docs/conditions.md");
        let missing: Vec<_> =
            Reason::iter().filter(|reason| !manual.contains(&format!("`{reason}`"))).collect();
        assert_eq!(missing, []);
    }
}
