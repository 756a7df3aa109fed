//! What is committed comes back, and a store that cannot be used is left alone.
//!
//! A function that takes a [`TestStore`] is a case, and runs on both databases once it is in
//! [`CASES`].

mod arrays;
mod commits;
mod files;
mod formats;
mod history;
mod imports;
mod lease;
mod purges;
mod site_records;
mod support;

use std::process::Command;

use support::{POSTGRES, Server, TestStore};

const CASES: &[fn(&TestStore)] = &[
    arrays::tasks_share_one_request_in_the_store_and_in_memory,
    arrays::a_request_goes_with_the_last_row_that_uses_it,
    arrays::a_request_that_fills_a_page_leaves_room_for_its_other_tasks,
    commits::a_job_moves_from_the_queue_to_history_and_both_survive_reopening,
    commits::an_earlier_attempt_is_not_loaded_even_if_the_clock_was_set_back_after_it,
    commits::a_long_commit_that_fails_at_its_end_leaves_nothing,
    commits::a_damaged_or_vanished_store_is_refused,
    formats::an_older_format_is_migrated_whole_or_not_at_all_and_a_newer_is_refused,
    formats::a_backup_goes_to_sqlite_and_back,
    formats::format_1_is_migrated_in_place_and_by_a_restore,
    formats::a_backup_replaces_a_store_of_format_1_that_cannot_be_migrated,
    history::history_is_found_by_id_task_user_and_time,
    history::accounts_and_partitions_are_found_through_their_indexes,
    history::a_scan_gives_every_job_once_in_small_pages_and_holds_nothing_between,
    history::the_steps_of_one_job_can_fill_several_pages,
    imports::an_imported_job_is_the_next_attempt_of_its_id,
    imports::an_import_that_is_given_up_leaves_nothing,
    lease::only_the_holder_of_the_last_epoch_can_commit,
    lease::a_lease_is_claimed_only_as_it_was_seen,
    purges::purging_spares_what_is_still_used,
    purges::purging_reaches_the_past_runs_of_a_job_that_is_still_live,
    purges::an_environment_goes_with_its_last_deadline_unless_a_live_job_has_it,
    purges::a_job_that_runs_again_keeps_its_environment_by_its_last_end,
    site_records::records_are_found_by_period_in_the_order_in_which_they_came,
    site_records::a_purge_takes_only_ended_records_of_its_kind,
    site_records::an_ended_job_waits_to_be_logged_once,
];

#[test]
fn on_sqlite() {
    for case in CASES {
        case(&TestStore::in_folder());
    }
}

#[test]
fn on_postgresql() {
    if !Command::new(POSTGRES).status().unwrap().success() {
        eprintln!("skipped: PostgreSQL is not installed");
        return;
    }
    let mut server = Server::start();
    for case in CASES {
        case(&server.target());
    }
    lease::a_frozen_leaders_open_transaction_does_not_block_a_takeover(&server.target());
}
