//! Why a job waits, in plain sentences.

use slalom_model::{
    Fault, GPU, Hold, Job, JobId, JobState, Link, Megabytes, MemoryRequest, PendingReason, Refusal,
    Resources, Shared, Timestamp, duration, hostlist,
};

use crate::Scheduler;
use crate::admission::describe;
use crate::placement::largest;

/// `1 CPU`, `2 CPUs`.
pub(crate) fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(4);
    let shown = names.take(4).collect::<Vec<_>>().join(", ");
    if more == 0 {
        shown
    } else {
        format!("{shown} and {more} more")
    }
}

impl Scheduler {
    /// Nothing for a job that is not pending.
    pub fn explain(&self, id: JobId) -> Result<Vec<String>, Refusal> {
        let job = self.view.job(id).ok_or(Fault::INVALID_JOB)?;
        let JobState::Pending { reason, .. } = &job.state else {
            return Ok(Vec::new());
        };
        let mut sentences = vec![self.explain_reason(&job, reason)];
        let is_queued = matches!(reason, PendingReason::Resources | PendingReason::Priority);
        if job.components.is_some() {
            self.explain_component(&job, is_queued, &mut sentences);
        } else if is_queued {
            self.explain_queue(&job, &mut sentences);
        }
        let finish = |sentence: String| {
            let mut letters = sentence.chars();
            letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .chain(['.'])
                .collect()
        };
        Ok(sentences.into_iter().map(finish).collect())
    }

    /// A clause, without a capital or a full stop.
    pub(crate) fn explain_reason(&self, job: &Job, reason: &PendingReason) -> String {
        let label = job
            .array
            .as_ref()
            .filter(|_| job.folded_tasks().is_some())
            .map_or(job.label(), |array| array.id.to_string());
        let name = job.admitted().partitions.first().map_or("", String::as_str);
        let Some(index) = self.find_partition(name) else {
            return format!(
                "partition {name:?} no longer exists; move the job with `scontrol update JobId={label} Partition=NAME`"
            );
        };
        let (partition, reach) = (&self.view.partitions[index], &self.reaches[index]);
        match reason {
            PendingReason::None | PendingReason::Resources | PendingReason::Priority => {
                format!("it needs {}", describe(job))
            }
            PendingReason::Held(Hold::Admin) => {
                "an administrator has put it on hold, and only one can release it".to_owned()
            }
            PendingReason::Held(Hold::LaunchFailed) => {
                format!(
                    "it is on hold because its node failed under it; `scontrol release {label}` tries again"
                )
            }
            PendingReason::Held(Hold::ReservationEnded) => {
                format!(
                    "its reservation ended before it could start; `scontrol release {label}` lets it run outside"
                )
            }
            PendingReason::Reservation | PendingReason::NodesReserved { .. } => {
                self.explain_reserved(job, reason)
            }
            PendingReason::Held(_) => {
                format!("it is on hold; `scontrol release {label}` lets it go")
            }
            PendingReason::BeginTime => {
                format!(
                    "its --begin time is {}",
                    self.when(job.spec.begin.unwrap_or(self.now))
                )
            }
            PendingReason::Dependency => format!("it waits for {}", job.awaited),
            PendingReason::DependencyNeverSatisfied => format!(
                "its dependency {} can never be met; cancel it, or clear that with `scontrol update JobId={label} Dependency=`",
                job.awaited
            ),
            PendingReason::ArrayTaskLimit => {
                let most = self.view.array_throttle(job).unwrap_or(0);
                let raise = format!(
                    "`scontrol update JobId={} ArrayTaskThrottle=N` changes that",
                    job.family()
                );
                format!(
                    "its array may run only {} at a time; {raise}",
                    counted(most, "task")
                )
            }
            PendingReason::Licenses => self.explain_licenses(job),
            PendingReason::PartitionDown | PendingReason::PartitionInactive => {
                format!("partition {name:?} is not starting jobs")
            }
            PendingReason::PartitionTimeLimit => {
                format!(
                    "its time limit of {} is over the {} that partition {name:?} allows",
                    job.time_limit, partition.max_time
                )
            }
            PendingReason::PartitionNodeLimit => {
                let most = partition
                    .max_nodes
                    .unwrap_or(u32::MAX)
                    .min(reach.nodes.len());
                let nodes = counted(job.requested.nodes, "node");
                format!(
                    "it needs {nodes}, and a job in partition {name:?} can have from {} to {most}",
                    partition.min_nodes.max(1)
                )
            }
            PendingReason::PartitionConfig => {
                format!(
                    "it needs {}, and partition {name:?} has {}",
                    counted(job.requested.cpus, "CPU"),
                    reach.cpus
                )
            }
            PendingReason::Limit(_)
            | PendingReason::InvalidAccount
            | PendingReason::InvalidQos
            | PendingReason::UsageThreshold => self.cluster().explain_accounting(job, reason),
            PendingReason::BadConstraints => {
                match job
                    .admitted()
                    .resources
                    .required_nodes
                    .iter()
                    .find(|node| self.inventory.find(node).is_none())
                {
                    Some(node) => format!(
                        "it asks for {node}, which is no longer in the cluster; \
                         `scontrol update JobId={label} ReqNodeList=` lets it run elsewhere"
                    ),
                    None => format!(
                        "partition {name:?} no longer has nodes with {}",
                        describe(job)
                    ),
                }
            }
            PendingReason::NodesUnavailable(nodes) => {
                let first = hostlist::expand(nodes)
                    .ok()
                    .and_then(|names| self.inventory.find(names.first()?));
                let cause = first
                    .filter(|_| !self.policy.private.nodes)
                    .map(|index| &self.inventory.slot(index).node)
                    .map(|node| match (&node.service.reason, node.link) {
                        (Some(reason), _) => format!(" ({}: {})", node.spec.name, reason.text),
                        (None, Link::Up) => String::new(),
                        (None, _) => format!(" (the agent on {} is not connected)", node.spec.name),
                    });
                format!(
                    "it cannot run without nodes that are out of service: {nodes}{}",
                    cause.unwrap_or_default()
                )
            }
        }
    }

    fn explain_licenses(&self, job: &Job) -> String {
        let wanted = &job.admitted().resources.licenses;
        if let Some((name, total)) = self.view.lacking_license(wanted) {
            format!("the cluster now has {total} licenses called {name:?}, which is too few")
        } else if let Some(license) = self.view.short_license(wanted) {
            format!(
                "{} of the {} {} licenses are in use",
                license.used, license.total, license.name
            )
        } else {
            "it waits for licenses".to_owned()
        }
    }

    /// The reason that it shows may be another component's.
    fn explain_component(&self, job: &Job, is_queued: bool, sentences: &mut Vec<String>) {
        let is_kept_back = |job: &Job| {
            !matches!(
                job.state,
                JobState::Pending {
                    reason: PendingReason::None,
                    ..
                }
            )
        };
        let components = self.view.components(job);
        match components.iter().find(|other| is_kept_back(other)) {
            _ if is_kept_back(&self.view.jobs[&job.id]) => {}
            Some(other) => {
                *sentences = vec![format!(
                    "it starts together with {}, which is not ready",
                    other.label()
                )]
            }
            None if is_queued => {
                let partitions = self.open_partitions(job).unwrap_or_default();
                let is_free = self
                    .allocate(job, &partitions, &self.free_for(job))
                    .is_some();
                sentences.push(match is_free {
                    true => format!(
                        "that is free, but all {} components must have room at once",
                        components.len()
                    ),
                    false => "that is not free now".to_owned(),
                });
            }
            None => {}
        }
    }

    pub(crate) fn when(&self, at: Timestamp) -> String {
        format!(
            "{} from now",
            duration::short((at.seconds() - self.now.seconds()).max(0))
        )
    }

    fn explain_queue(&self, job: &Shared<Job>, sentences: &mut Vec<String>) {
        let Ok(partitions) = self.open_partitions(job) else {
            return;
        };
        let is_private = |other: &Job| self.policy.private.jobs && other.owner.uid != job.owner.uid;
        if let leaving @ [_, ..] = &self.making_way_for(job)[..] {
            let label = |other: &Job| {
                if is_private(other) {
                    "another user's job".to_owned()
                } else {
                    other.label()
                }
            };
            let leaving = listed(leaving.iter().map(|id| label(&self.view.jobs[id])));
            return sentences.push(format!(
                "room is being made by preemption; it waits for {leaving} to end"
            ));
        }
        if let Some(until) = self.patience_ends_at(job).filter(|until| *until > self.now) {
            sentences.push(format!(
                "it holds out for its --switches until {}",
                self.when(until)
            ));
        }
        let claim = self.claim(job, &partitions);
        let competes = |other: &&Shared<Job>| {
            self.open_partitions(other)
                .is_ok_and(|own| !self.claim(other, &own).intersection(&claim).is_empty())
        };
        let own = self.place_of(job);
        let mut ahead: Vec<_> = self
            .index
            .queue
            .jobs()
            .filter(|other| self.place_of(other) < own)
            .filter(competes)
            .collect();
        ahead.sort_by_cached_key(|other| self.place_of(other));
        let named = |other: &Job| match is_private(other) {
            true => "another user's job".to_owned(),
            false => format!(
                "{} ({}, {})",
                other.label(),
                other.spec.name,
                other.owner.user
            ),
        };
        if !ahead.is_empty() {
            let count = ahead
                .iter()
                .fold(0_u32, |sum, job| sum.saturating_add(job.count()));
            let verb = if count == 1 { "is" } else { "are" };
            sentences.push(format!(
                "{} {verb} ahead of it: {}",
                counted(count, "job"),
                listed(ahead.iter().map(|job| named(job)))
            ));
        }
        let alone = self
            .plan_alone(job)
            .map(|plan| (self.in_the_way(&plan), plan));
        if let Some((holders, plan)) = alone.as_ref().filter(|(holders, _)| !holders.is_empty()) {
            let holders = listed(holders.iter().map(|id| named(&self.view.jobs[id])));
            sentences.push(format!(
                "what it needs on {} is held by {holders}",
                plan.room.allocations[0].node_list()
            ));
        }
        let first_in_line = alone
            .filter(|_| ahead.is_empty())
            .map(|(_, plan)| plan.start());
        sentences.push(match first_in_line.or(job.planned_start().map(|planned| planned.at)) {
            Some(Some(at)) if ahead.is_empty() => format!("it should start {} at the latest", self.when(at)),
            Some(Some(at)) => format!("by the time limits of those before it, it starts {}", self.when(at)),
            Some(None) => "there is no telling when it will start, because a job in the way has no time limit".into(),
            None => "it is too far back in the queue to have a planned start".into(),
        });
        if ahead.is_empty() {
            sentences.extend(
                self.smaller_request(job, &partitions)
                    .map(|option| format!("with {option} it would start now")),
            );
        }
    }

    /// The least change to one option that fits in what is free.
    fn smaller_request(&self, job: &Job, partitions: &[usize]) -> Option<String> {
        type Shrink = fn(&mut Resources, u64);
        let own = &job.admitted().resources;
        let gpus =
            slalom_model::gpus_in(&own.gres_per_node).max(slalom_model::gpus_in(&own.gres_per_job));
        let memory = match own.memory {
            Some(MemoryRequest::PerNode(size)) => size.0,
            _ => 0,
        };
        let choices: [(&str, &str, u64, Shrink); 5] = [
            (
                "--nodes=",
                "",
                own.nodes.map_or(0, |range| range.min.into()),
                |own, count| {
                    own.nodes = Some(slalom_model::NodeRange {
                        min: count as u32,
                        max: count as u32,
                    });
                },
            ),
            (
                "--ntasks=",
                "",
                own.tasks.unwrap_or(0).into(),
                |own, count| own.tasks = Some(count as u32),
            ),
            (
                "--cpus-per-task=",
                "",
                own.cpus_per_task.unwrap_or(0).into(),
                |own, count| own.cpus_per_task = Some(count as u32),
            ),
            ("--mem=", "M", memory, |own, size| {
                own.memory = Some(MemoryRequest::PerNode(Megabytes(size)))
            }),
            (
                if own.gres_per_job.is_empty() {
                    "--gres=gpu:"
                } else {
                    "--gpus="
                },
                "",
                gpus,
                |own, count| {
                    let lists = own.gres_per_node.iter_mut().chain(&mut own.gres_per_job);
                    lists
                        .filter(|gres| gres.name == GPU)
                        .for_each(|gres| gres.count = count);
                },
            ),
        ];
        let free = self.free_for(job);
        choices
            .into_iter()
            .find_map(|(option, unit, asked, shrink)| {
                let fits = |amount| {
                    let mut smaller = job.clone();
                    shrink(smaller.spec.edit().resources.edit(), amount);
                    self.allocate(&smaller, partitions, &free).is_some()
                };
                (asked > 1 && fits(1))
                    .then(|| format!("{option}{}{unit}", largest(1, asked - 1, fits)))
            })
    }
}
