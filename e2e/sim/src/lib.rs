//! Drives `sandyard-sim` from a test: the types of its control API, and a handle on the process.

mod faults;
mod handle;
mod internet;
mod switches;
pub mod tls;
mod views;

pub use faults::{Call, Effect, Fault, Op, Recording};
pub use handle::Simulator;
pub use internet::{Headers, Internet, MockInternet};
pub use switches::{StopOrder, Switches};
pub use views::{Aging, CommandView, SnapshotStatus, SnapshotView, VmState, VmView};

/// The first line of the binary's output starts with this, and ends with its URL.
pub const LISTENING: &str = "listening on ";

/// The control API's routes. They need no key.
pub mod routes {
    /// `GET`, `PUT`: the [`Switches`](crate::Switches).
    pub const SWITCHES: &str = "/_sim/switches";
    /// `POST` adds a [`Fault`](crate::Fault); `DELETE` removes them all.
    pub const FAULTS: &str = "/_sim/faults";
    /// `GET`, `DELETE`: the log of [`Call`](crate::Call)s.
    pub const CALLS: &str = "/_sim/calls";
    /// `GET`: a [`VmView`](crate::VmView) of each VM.
    pub const VMS: &str = "/_sim/vms";
    /// `GET`: a [`SnapshotView`](crate::SnapshotView) of each snapshot.
    pub const SNAPSHOTS: &str = "/_sim/snapshots";
    /// `POST`: an [`Aging`](crate::Aging).
    pub const AGE: &str = "/_sim/age";
}
