//! A listing's lines in order. An array's tasks are merged in as they are printed, so a million cost no memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slalom_render::job::JobView;
use slalom_render::order::{Key, Order};

use super::job_fields::Value;

type Tasks<'a> = Box<dyn Iterator<Item = u32> + 'a>;

/// Calls `line` for each record in order or, with `each_task`, for each of the tasks that they fold.
pub fn in_order<'a>(
    records: &[JobView<'a>],
    order: &Order<Value>,
    each_task: bool,
    mut line: impl FnMut(JobView<'a>),
) {
    let keys = |view: JobView<'a>| (order.keys(|value| value(view)), view.rank());
    let mut waiting: Vec<Option<Tasks>> = records
        .iter()
        .map(|record| each_task.then(|| tasks(*record, &keys)).flatten())
        .collect();
    let mut advance = |place: usize| {
        let task = waiting[place].as_mut()?.next()?;
        Some((
            keys(JobView {
                task: Some(task),
                ..records[place]
            }),
            place,
            Some(task),
        ))
    };
    let first = |(place, record): (usize, &JobView<'a>)| {
        advance(place).unwrap_or_else(|| (keys(*record), place, record.task))
    };
    let mut firsts: Vec<_> = records.iter().enumerate().map(first).collect();
    firsts.sort_unstable();
    // The next task of each record that has begun to be listed.
    let (mut firsts, mut later) = (firsts.into_iter().peekable(), BinaryHeap::new());
    loop {
        let first = firsts.next_if(|first| later.peek().is_none_or(|Reverse(task)| first < task));
        let Some((_, place, task)) = first.or_else(|| later.pop().map(|Reverse(task)| task)) else {
            break;
        };
        line(JobView {
            task,
            ..records[place]
        });
        later.extend(advance(place).map(Reverse));
    }
}

/// Tasks of one record differ only in their index, so they are in order either upwards or downwards.
fn tasks<'a>(
    record: JobView<'a>,
    keys: &impl Fn(JobView<'a>) -> (Vec<Key<'a>>, i64),
) -> Option<Tasks<'a>> {
    let tasks = record.job.folded_tasks()?;
    let of = |task| keys(JobView { task, ..record });
    Some(match of(tasks.first()) > of(tasks.last()) {
        true => Box::new(tasks.iter().collect::<Vec<_>>().into_iter().rev()),
        false => Box::new(tasks.iter()),
    })
}
