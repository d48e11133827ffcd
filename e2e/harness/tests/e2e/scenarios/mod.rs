//! The real operator against a real API server, as its users would drive it.

/// Makes a test of each scenario in each setting named before it. That is a [`world::Setting`], a
/// vendor, or one of the groups of vendors in `on!`.
macro_rules! scenarios {
    ($($setting:ident => $scenarios:tt),* $(,)?) => {$( on!($setting $scenarios); )*};
}

macro_rules! on {
    (everywhere $list:tt) => {
        on!(group everywhere $list: docker vercel runtime blaxel e2b boxcompute);
    };
    (hosted $list:tt) => {
        on!(group hosted $list: vercel runtime blaxel e2b boxcompute);
    };
    (with_snapshots $list:tt) => {
        on!(group with_snapshots $list: docker vercel runtime blaxel e2b);
    };
    (with_pause $list:tt) => {
        on!(group with_pause $list: docker runtime blaxel e2b);
    };
    (group $group:ident $list:tt: $($vendor:ident)*) => {
        mod $group {
            use super::*;
            $( on!(vendor $vendor $list); )*
        }
    };
    (vendor $vendor:ident $list:tt) => {
        on!(tests $vendor at(stringify!($vendor)) $list);
    };
    (tests $module:ident $setting:ident $args:tt [$($scenario:ident),* $(,)?]) => {
        mod $module {$(
            #[test]
            fn $scenario() -> anyhow::Result<()> {
                crate::block_on(crate::scenarios::world::Setting::$setting $args.run(super::$scenario))
            }
        )*}
    };
    ($setting:ident $list:tt) => {
        on!(tests $setting $setting() $list);
    };
}

mod access;
mod availability;
mod backends;
mod boot;
mod browser;
mod faults;
mod gitops;
mod goldens;
mod loopback;
mod manifests;
mod network;
mod observability;
mod on_demand;
mod outbound;
mod own_operator;
mod plugin;
mod promotion;
mod providers;
mod releases;
mod restarts;
mod retirement;
mod rights;
mod secrecy;
mod vendors;
mod workspaces;
mod world;
