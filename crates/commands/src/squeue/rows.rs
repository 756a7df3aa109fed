//! Puts squeue's rows in order.
//!
//! One record can hold many waiting tasks of an array, and `--array` gives each a row. Only the
//! first row of each record is sorted. The other tasks are merged in while printing, so a million
//! of them take next to no memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slalom_render::job::JobView;
use slalom_render::order::{Key, Order};

use super::job_fields::Getter;

/// The values of the `--sort` fields, and then the job's id to break ties.
type SortKey<'a> = (Vec<Key<'a>>, i64);

/// The indexes of a record's array tasks that have no row yet.
type Tasks<'a> = Box<dyn Iterator<Item = u32> + 'a>;

/// A row that is yet to be printed. Rows compare by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row<'a> {
    key: SortKey<'a>,
    record_index: usize,
    task: Option<u32>,
}

/// Calls `print` for each record in order or, with `each_task`, for each task of each record.
pub fn for_each_in_order<'a>(
    records: &[JobView<'a>],
    order: &Order<Getter>,
    each_task: bool,
    mut print: impl FnMut(JobView<'a>),
) {
    let view_of = |record_index: usize, task| JobView {
        task,
        ..records[record_index]
    };
    let row_of = |record_index, task| Row {
        key: sort_key(view_of(record_index, task), order),
        record_index,
        task,
    };

    let mut first_rows = Vec::with_capacity(records.len());
    let mut remaining_tasks = Vec::with_capacity(records.len());
    for (record_index, record) in records.iter().enumerate() {
        let mut tasks = if each_task {
            tasks_in_order(*record, order)
        } else {
            None
        };
        let first_task = tasks.as_mut().and_then(Iterator::next);
        first_rows.push(row_of(record_index, first_task.or(record.task)));
        remaining_tasks.push(tasks);
    }
    first_rows.sort_unstable();

    let mut first_rows = first_rows.into_iter().peekable();
    // The next row of each record whose first has been printed, with the least on top.
    let mut later_rows: BinaryHeap<Reverse<Row>> = BinaryHeap::new();
    loop {
        let first_row = match later_rows.peek() {
            Some(Reverse(later)) => first_rows.next_if(|first| first < later),
            None => first_rows.next(),
        };
        let Some(row) = first_row.or_else(|| later_rows.pop().map(|Reverse(later)| later)) else {
            break;
        };
        print(view_of(row.record_index, row.task));
        if let Some(tasks) = &mut remaining_tasks[row.record_index]
            && let Some(task) = tasks.next()
        {
            later_rows.push(Reverse(row_of(row.record_index, Some(task))));
        }
    }
}

fn sort_key<'a>(view: JobView<'a>, order: &Order<Getter>) -> SortKey<'a> {
    (order.keys(|getter| getter(view)), view.rank())
}

/// The tasks that a record holds, in the order of their rows. `None` if it is a single job or task.
///
/// They differ only in their index, so that order is either ascending or descending.
fn tasks_in_order<'a>(record: JobView<'a>, order: &Order<Getter>) -> Option<Tasks<'a>> {
    let tasks = record.job.folded_tasks()?;
    let key_of = |task| sort_key(JobView { task, ..record }, order);
    if key_of(tasks.first()) > key_of(tasks.last()) {
        let ascending: Vec<u32> = tasks.iter().collect();
        Some(Box::new(ascending.into_iter().rev()))
    } else {
        Some(Box::new(tasks.iter()))
    }
}
