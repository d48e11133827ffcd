//! The simulator as its users meet it: a process with a vendor's API and a control API.

mod api;
mod clock;
mod faults;
mod firewall;
mod guests;
mod light;
mod limits;
mod lists;
mod sdk;
mod snapshots;
