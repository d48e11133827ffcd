//! Vendor errors in one dialect, sorted by what the caller should do next.

use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// For people, and shown in status: short, free of secrets, and the same for the same fault.
    pub message: String,
}

impl Error {
    /// For a snapshot of ours that is asked for as an image, where the vendor would allow that.
    pub(crate) fn not_an_image(reference: &str) -> Self {
        let message = format!("{reference} holds a golden's disk, which can only be forked");
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing changed. Try again later.
    Transient,
    /// A write may have landed, or may yet. Look before repeating it.
    Ambiguous,
    /// The whole account must slow down.
    Throttled {
        retry_after: Duration,
    },
    /// The VM is no longer in the state that the call assumed. Observe it again.
    StateChanged,
    /// The vendor is still pulling or preparing the image.
    ImagePreparing,
    /// The key is wrong, or not good for this account.
    Unauthorized,
    /// The account has no credit.
    Billing,
    /// The account has all the VMs or storage that its plan allows.
    Quota,
    /// The VM already has its one route, and the caller did not say which that is.
    RouteTaken,
    /// A VM of that name exists. Its tags tell whose it is.
    NameTaken,
    ImageNotFound,
    /// The golden to fork, or its snapshot, is gone or out of reach of this region.
    SnapshotNotFound,
    SnapshotFailed,
    /// The VM's disk is gone, so it can never start again.
    Unresumable,
    /// The plan allows this boot no longer lease.
    LeaseCapped,
    ProgramNotFound,
    /// The vendor cannot do this, or refuses it as asked. Only an edit helps.
    Unsupported,
}
