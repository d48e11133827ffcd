//! The real operator against a real API server, as its users would drive it.

/// Makes a test of each scenario on each of the [`world::Setting`]s named before it.
macro_rules! scenarios {
    ($($setting:ident => [$($scenario:ident),* $(,)?]),* $(,)?) => {$(
        mod $setting {$(
            #[test]
            fn $scenario() -> anyhow::Result<()> {
                crate::block_on(crate::scenarios::world::Setting::$setting().run(super::$scenario))
            }
        )*}
    )*};
}

mod access;
mod availability;
mod backends;
mod boot;
mod browser;
mod faults;
mod gitops;
mod goldens;
mod manifests;
mod network;
mod observability;
mod on_demand;
mod plugin;
mod promotion;
mod providers;
mod releases;
mod restarts;
mod retirement;
mod workspaces;
mod world;
