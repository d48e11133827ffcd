//! What the controller may expect of any provider, and what is peculiar to each.

/// Makes a test of each of the suite's cases. `$fixture` gives a case its [`account::Account`].
macro_rules! suite {
    ($fixture:path) => {
        suite!($fixture, without snapshots);
        suite!(
            $fixture:
            forks_start_from_the_snapshot_and_share_nothing,
            a_snapshot_cannot_be_booted_as_an_image,
            a_deleted_golden_cannot_be_forked_but_its_forks_live_on
        );
    };
    ($fixture:path, without snapshots) => {
        suite!(
            $fixture:
            a_new_vm_reads_back_as_asked,
            a_list_holds_only_the_installations_own,
            a_name_finds_the_first_vm_that_got_it,
            a_missing_image_leaves_nothing,
            an_uploaded_program_runs,
            a_stop_keeps_files_and_ends_processes,
            a_pause_keeps_processes_where_there_is_one,
            nothing_but_start_wakes_a_vm,
            the_port_is_reachable,
            a_lease_is_renewed_where_there_is_one,
            deleting_twice_is_no_error
        );
    };
    ($fixture:path: $($case:ident),*) => {$(
        #[test]
        fn $case() -> anyhow::Result<()> {
            super::block_on($fixture(super::cases::$case))
        }
    )*};
}

mod account;
mod blaxel;
mod boxcompute;
mod cases;
mod copies;
mod docker;
mod docker_copies;
mod docker_engine;
mod docker_images;
mod e2b;
mod e2b_oddities;
mod openapi;
mod runtime;
mod runtime_oddities;
mod vercel;
mod vercel_faults;

use sandyard_e2e::{eventually, unique, with_cleanup};
use sandyard_providers::ErrorKind;

use crate::block_on;

/// `None` for a success.
fn failure<T>(outcome: sandyard_providers::Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind)
}
