//! Shares out a job's resources to a step, and lays its ranks over the nodes.

use slalom_model::{
    Capacity, Dealing, Distribution, Fault, GresRequest, IndexSet, Job, Megabytes, MemoryRequest,
    NodeShare, Refusal, Resources, Run, Spacing, Step, StepId, StepKey, StepNode, StepSpec,
    gpus_in,
};

use super::cpus::StepCpus;
use crate::Scheduler;
use crate::explain::counted;
use crate::placement::capacity::{Arithmetic, including, scaled};
use crate::placement::{Care, DeviceNeed, cpus_near, deal, largest};

type Layout = (Vec<StepNode>, Distribution);

/// A step's request, with what it left open taken from its job.
struct Need<'a> {
    scheduler: &'a Scheduler,
    spec: &'a StepSpec,
    job: &'a Resources,
    tasks: u32,
    nodes: (u32, u32),
    tasks_per_node: Option<u32>,
    spacing: Spacing,
    gres_per_task: &'a [GresRequest],
    overcommit: bool,
}

impl Scheduler {
    /// The inner error says what the step must wait for.
    pub(super) fn lay_out(
        &self,
        job: &Job,
        run: &Run,
        spec: &StepSpec,
    ) -> Result<Result<Layout, String>, Refusal> {
        let attempt = job.current_attempt();
        let parent = spec.parent.and_then(|number| {
            self.view.step(StepKey {
                attempt,
                step: StepId::Numbered(number),
            })
        });
        // A nested step lives on its parent's share, unless it needs more than that.
        let within_parent = parent.and_then(|parent| {
            let pool: Vec<_> = parent.nodes.iter().map(|node| node.share.clone()).collect();
            self.lay_out_in(job, &pool, spec, spec.parent).ok()
        });
        within_parent.map_or_else(
            || self.lay_out_in(job, &run.allocation.nodes, spec, parent.and(spec.parent)),
            Ok,
        )
    }

    fn lay_out_in(
        &self,
        job: &Job,
        pool: &[NodeShare],
        spec: &StepSpec,
        parent: Option<u32>,
    ) -> Result<Result<Layout, String>, Refusal> {
        let is_lost = |share: &&NodeShare| {
            self.inventory
                .find(&share.node)
                .is_none_or(|index| self.inventory.slot(index).node.service.down)
        };
        let pool: Vec<&NodeShare> = pool
            .iter()
            .filter(|share| job.spec.is_unallocated || !is_lost(share))
            .collect();
        let need = Need::of(self, spec, &job.admitted().resources, &pool)?;
        let mut offers: Vec<Capacity> =
            pool.iter().map(|share| Capacity::of_share(share)).collect();
        let idle = need
            .fit(&pool, &offers)
            .ok_or_else(|| need.refusal(&pool, &offers))?;
        let is_rival = |step: &&slalom_model::Shared<Step>| {
            let own = step.spec.as_ref().filter(|own| !own.overlap);
            !spec.overlap
                && own.is_some_and(|own| own.parent == parent)
                && Some(step.key.step) != parent.map(StepId::Numbered)
        };
        let rivals: Vec<_> = self
            .view
            .steps_of(job.current_attempt())
            .filter(is_rival)
            .collect();
        if rivals.is_empty() {
            return Ok(Ok(idle));
        }
        for rival in &rivals {
            let asked = rival.spec.as_ref().map(|own| &own.resources);
            // Memory and GPUs that a step merely inherited are shared, not held.
            let holds_memory = asked.is_some_and(|asked| {
                asked
                    .memory
                    .is_some_and(|memory| memory != MemoryRequest::PerNode(Megabytes(0)))
            });
            let holds_gres = asked.is_some_and(|asked| asked.all_gres().next().is_some())
                || !job.admitted().resources.gres_per_task.is_empty();
            for share in rival
                .nodes
                .iter()
                .filter(|node| node.end.is_none())
                .map(|node| &node.share)
            {
                if let Some(position) = pool.iter().position(|own| own.node == share.node) {
                    let memory = if holds_memory {
                        share.memory
                    } else {
                        Megabytes(0)
                    };
                    offers[position].subtract(
                        &share.cpus,
                        memory,
                        if holds_gres { &share.gres } else { &[] },
                    );
                }
            }
        }
        Ok(need.fit(&pool, &offers).ok_or_else(|| {
            let names: Vec<_> = rivals
                .iter()
                .take(5)
                .map(|step| format!("{} ({})", step.key, step.name()))
                .collect();
            let more = if rivals.len() > names.len() {
                " and others"
            } else {
                ""
            };
            format!(
                "the job's resources are held by step {}{more}; --overlap would share them",
                names.join(", ")
            )
        }))
    }
}

impl<'a> Need<'a> {
    fn of(
        scheduler: &'a Scheduler,
        spec: &'a StepSpec,
        job: &'a Resources,
        pool: &[&NodeShare],
    ) -> Result<Self, Refusal> {
        let own = &spec.resources;
        if let Some(name) = own
            .required_nodes
            .iter()
            .find(|name| pool.iter().all(|share| share.node != **name))
        {
            return Err(
                Fault::NODE_CONFIGURATION.because(format!("{name} is not one of the job's nodes"))
            );
        }
        let usable = pool
            .iter()
            .enumerate()
            .filter(|(position, share)| is_usable(spec, *position, share))
            .count() as u32;
        let named = pool
            .iter()
            .filter(|share| own.required_nodes.contains(&share.node))
            .count() as u32;
        if let Some(range) = own.nodes.filter(|range| range.min > usable) {
            return Err(Fault::NODE_CONFIGURATION.because(format!(
                "the step asks for {} nodes and can have {usable}",
                range.min
            )));
        }
        if usable == 0 {
            let cause = format!(
                "--relative or --exclude leaves none of the job's {}",
                counted(pool.len() as u32, "node")
            );
            return Err(Fault::NODE_CONFIGURATION.because(cause));
        }
        let most = own
            .nodes
            .map_or(if named > 0 { named } else { usable }, |range| {
                range.max.min(usable)
            });
        let is_whole_job = most as usize == pool.len();
        let gpus =
            gpus_in(&own.gres_per_job).max(gpus_in(&own.gres_per_node).saturating_mul(most.into()));
        let is_listed_by_task = own.distribution == Some(Distribution::Arbitrary) && named > 0;
        let tasks = if is_listed_by_task {
            own.required_nodes.len() as u32
        } else {
            (own.tasks)
                .or(own.tasks_per_node.map(|each| each.saturating_mul(most)))
                .or(own
                    .tasks_per_gpu
                    .filter(|_| gpus > 0)
                    .map(|each| each.saturating_mul(gpus as u32)))
                .or(gpus
                    .checked_div(gpus_in(&own.gres_per_task))
                    .filter(|tasks| *tasks > 0)
                    .map(|tasks| tasks as u32))
                .or(is_whole_job.then(|| pool.iter().map(|share| share.tasks).sum()))
                .unwrap_or(most.saturating_mul(job.tasks_per_node.unwrap_or(1)))
        };
        if tasks == 0 {
            return Err(Fault::BAD_TASK_COUNT.because("the step would have no tasks"));
        }
        let asks_for_gres = spec.without_gres || own.all_gres().next().is_some();
        let least = own.nodes.map_or(named, |range| range.min);
        let (mut spacing, policy) = (Spacing::of(spec, job), &scheduler.policy);
        spacing.tasks_per_core = spacing
            .tasks_per_core
            .or(policy.one_task_per_core.then_some(1));
        spacing.over_sockets = spacing
            .over_sockets
            .or(policy.fills_sockets.then_some(Dealing::Block));
        Ok(Self {
            scheduler,
            spec,
            job,
            tasks,
            nodes: (least.clamp(1, tasks), most.min(tasks)),
            tasks_per_node: own.tasks_per_node,
            spacing,
            gres_per_task: if asks_for_gres {
                &own.gres_per_task
            } else {
                &job.gres_per_task
            },
            // A nested step runs where its parent's task would have, so it is not short of CPUs. Nor is one
            // whose every task has been given its node by name.
            overcommit: own.overcommit
                || job.overcommit
                || spec.parent.is_some()
                || is_listed_by_task,
        })
    }

    fn refusal(&self, pool: &[&NodeShare], offers: &[Capacity]) -> Refusal {
        let own = &self.spec.resources;
        let most_of = |gres| offers.iter().map(move |offer| offer.count(gres));
        let short = (own
            .gres_per_node
            .iter()
            .chain(self.gres_per_task)
            .find(|gres| most_of(gres).max() < Some(gres.count)))
        .or(own
            .gres_per_job
            .iter()
            .find(|gres| most_of(gres).sum::<u64>() < gres.count));
        if let Some(gres) = short {
            return Fault::INVALID_GRES.because(format!(
                "the step asks for {gres}, which is more than the job has"
            ));
        }
        if pool.iter().all(|share| {
            self.memory(share, self.spacing.cpus_per_task, 1) > share.memory && share.memory.0 > 0
        }) {
            return Fault::MEMORY_UNAVAILABLE
                .because("the step asks for more memory than the job has on any node");
        }
        let cpus = pool.iter().map(|share| share.cpus.len()).sum();
        let limit = self.scheduler.policy.launching.max_tasks_per_node;
        if self.tasks.div_ceil(self.nodes.1.max(1)) > limit {
            return Fault::BAD_TASK_COUNT.because(format!("MaxTasksPerNode is {limit}"));
        }
        let (tasks, each) = (
            counted(self.tasks, "task"),
            counted(self.spacing.cpus_per_task, "CPU"),
        );
        Fault::TOO_MANY_CPUS.because(format!(
            "{tasks} of {each} each do not fit in the job's {}",
            counted(cpus, "CPU")
        ))
    }

    fn memory(&self, held: &NodeShare, cpus: u32, gpus: u64) -> Megabytes {
        match (self.spec.resources.memory, self.job.memory) {
            (Some(MemoryRequest::PerNode(size)), _) if size.0 > 0 => size,
            (Some(MemoryRequest::PerCpu(size)), _) => Megabytes(size.0.saturating_mul(cpus.into())),
            (Some(MemoryRequest::PerGpu(size)), _) => Megabytes(size.0.saturating_mul(gpus)),
            (None, Some(MemoryRequest::PerCpu(size))) => {
                Megabytes(size.0.saturating_mul(cpus.into())).min(held.memory)
            }
            _ => held.memory,
        }
    }

    /// `per_job` is this node's part of what the step asks for in all.
    fn share(
        &self,
        held: &NodeShare,
        offer: &Capacity,
        tasks: u32,
        per_job: &[GresRequest],
        care: Care,
    ) -> Option<NodeShare> {
        let (own, inventory, policy) = (
            &self.spec.resources,
            &self.scheduler.inventory,
            &self.scheduler.policy,
        );
        let hardware = &inventory
            .slot(inventory.find(&held.node)?)
            .node
            .spec
            .hardware;
        let wanted = including(own.gres_per_node.clone(), scaled(self.gres_per_task, tasks))?;
        // A total is met by the counts for each node or task, where there are any.
        let per_job = per_job
            .iter()
            .filter(|total| wanted.iter().all(|gres| gres.name != total.name));
        let wanted: Vec<_> = wanted.iter().chain(per_job).cloned().collect();
        let is_separate = own
            .one_task_per_gpu
            .or(self.job.one_task_per_gpu)
            .unwrap_or(policy.one_task_per_gpu);
        let separate_tasks = (is_separate && !self.gres_per_task.is_empty()).then_some(tasks);
        let devices = DeviceNeed {
            hardware,
            policy,
            wanted: &wanted,
            spans_gpus: true,
            separate_tasks,
        };
        let inherits = wanted.is_empty() && !self.spec.without_gres;
        let gres = if inherits {
            held.gres.clone()
        } else {
            devices.pick(&offer.gres)?
        };
        let gpus = gpus_in(&wanted);
        let needed = tasks
            .checked_mul(self.spacing.cpus_per_task)?
            .max((gpus as u32).saturating_mul(own.cpus_per_gpu.unwrap_or(0)));
        let choice = StepCpus {
            hardware,
            spacing: self.spacing,
            held: &held.cpus,
        };
        let room = choice.room();
        if !self.overcommit && needed > room {
            return None;
        }
        let is_exact = self.spec.exact || own.cpus_per_task.is_some() || own.cpus_per_gpu.is_some();
        let count = if is_exact { needed.min(room) } else { room };
        let cpus = if is_exact {
            let minds_devices =
                care == Care::Best && !gres.is_empty() && own.cpus_near_gpus != Some(false);
            let near = if minds_devices {
                cpus_near(hardware, &gres)
            } else {
                Vec::new()
            };
            choice.pick(&offer.cpus, tasks, count, &near, care)?
        } else {
            Some(offer.cpus.clone()).filter(|cpus| cpus.len() == held.cpus.len())?
        };
        let memory = self.memory(held, count, gpus);
        let is_inherited = own
            .memory
            .is_none_or(|memory| memory == MemoryRequest::PerNode(Megabytes(0)));
        let has_room = is_inherited || held.memory.0 == 0 || memory <= offer.memory;
        has_room.then(|| NodeShare {
            node: held.node.clone(),
            cpus,
            memory,
            gres,
            tasks,
            switches: held.switches.clone(),
        })
    }

    fn fit(&self, pool: &[&NodeShare], offers: &[Capacity]) -> Option<Layout> {
        let own = &self.spec.resources;
        let is_named = |position: usize| own.required_nodes.contains(&pool[position].node);
        let mut rooms: Vec<(usize, u64)> = Vec::new();
        for (position, held) in pool
            .iter()
            .enumerate()
            .filter(|(position, share)| is_usable(self.spec, *position, share))
        {
            let fits = |tasks: u64| {
                self.share(held, &offers[position], tasks as u32, &[], Care::Any)
                    .is_some()
            };
            let most = self
                .tasks
                .min(self.tasks_per_node.unwrap_or(u32::MAX))
                .min(self.scheduler.policy.launching.max_tasks_per_node);
            if fits(1)
                && own
                    .gres_per_job
                    .iter()
                    .all(|gres| offers[position].count(gres) > 0)
            {
                rooms.push((position, largest(1, most.into(), fits)));
            }
        }
        // With more names than nodes, the names are a list to choose from.
        let named = (0..pool.len())
            .filter(|position| is_named(*position))
            .count()
            .min(self.nodes.1 as usize);
        rooms.sort_by_key(|(position, _)| !is_named(*position));
        if rooms
            .iter()
            .take_while(|(position, _)| is_named(*position))
            .count()
            < named
        {
            return None;
        }
        let most = own
            .gres_per_job
            .iter()
            .map(|gres| gres.count.max(1))
            .fold(self.nodes.1.into(), u64::min) as usize;
        let room_of =
            |rooms: &[(usize, u64)]| rooms.iter().take(most).map(|(_, room)| room).sum::<u64>();
        if room_of(&rooms) < self.tasks.into() {
            rooms.sort_by_key(|(position, room)| (!is_named(*position), std::cmp::Reverse(*room)));
        }
        rooms.truncate(most);
        rooms.sort_unstable();
        if rooms.len() < self.nodes.0 as usize {
            return None;
        }
        let nodes: Vec<&NodeShare> = rooms.iter().map(|(position, _)| pool[*position]).collect();
        let distribution = own.distribution.or(self
            .job
            .distribution
            .filter(|own| *own != Distribution::Arbitrary));
        let distribution = distribution.unwrap_or(if self.tasks as usize > nodes.len() {
            Distribution::Block
        } else {
            Distribution::Cyclic
        });
        let ranks = self.ranks(
            &nodes,
            &rooms.iter().map(|(_, room)| *room).collect::<Vec<_>>(),
            distribution,
        )?;
        let mut per_job = vec![Vec::new(); nodes.len()];
        for gres in &own.gres_per_job {
            let room: Vec<u64> = rooms
                .iter()
                .map(|(position, _)| offers[*position].count(gres))
                .collect();
            let counts = deal(gres.count, &room, Some(1))?;
            per_job.iter_mut().zip(counts).for_each(|(list, count)| {
                list.push(GresRequest {
                    count,
                    ..gres.clone()
                })
            });
        }
        let placed =
            rooms
                .iter()
                .zip(ranks)
                .zip(per_job)
                .map(|(((position, _), ranks), per_job)| {
                    Some(StepNode {
                        share: self.share(
                            pool[*position],
                            &offers[*position],
                            ranks.len(),
                            &per_job,
                            Care::Best,
                        )?,
                        ranks,
                        end: None,
                    })
                });
        Some((placed.collect::<Option<_>>()?, distribution))
    }

    fn ranks(
        &self,
        nodes: &[&NodeShare],
        room: &[u64],
        distribution: Distribution,
    ) -> Option<Vec<IndexSet>> {
        let names = &self.spec.resources.required_nodes;
        if distribution == Distribution::Arbitrary && !names.is_empty() {
            let ranks_on = |share: &&NodeShare| {
                (0..)
                    .zip(names)
                    .filter(|(_, name)| **name == share.node)
                    .map(|(rank, _)| rank)
                    .collect()
            };
            return Some(nodes.iter().map(ranks_on).collect());
        }
        let block = match distribution {
            Distribution::Plane(size) => u64::from(size.max(1)),
            Distribution::Cyclic => 1,
            Distribution::Block | Distribution::Arbitrary => u64::MAX,
        };
        // A step as large as its job sits as the job does.
        let as_job: Vec<u64> = nodes.iter().map(|share| share.tasks.into()).collect();
        let fits_as_job = as_job.iter().sum::<u64>() == u64::from(self.tasks)
            && as_job.iter().zip(room).all(|(count, room)| count <= room);
        let packs = self
            .spec
            .resources
            .packs_nodes
            .or(self.job.packs_nodes)
            .unwrap_or(self.scheduler.policy.packs_nodes);
        let mut left = match distribution {
            Distribution::Block if packs => deal(self.tasks.into(), room, None)?,
            Distribution::Plane(_) => deal(self.tasks.into(), room, Some(block))?,
            _ if fits_as_job => as_job,
            _ => deal(self.tasks.into(), room, Some(1))?,
        };
        let (mut ranks, mut next) = (vec![Vec::new(); nodes.len()], 0);
        while next < self.tasks {
            for (own, left) in ranks.iter_mut().zip(&mut left) {
                let count = block.min(*left);
                own.extend(next..next + count as u32);
                (next, *left) = (next + count as u32, *left - count);
            }
        }
        Some(ranks.into_iter().map(IndexSet::from_iter).collect())
    }
}

fn is_usable(spec: &StepSpec, position: usize, share: &NodeShare) -> bool {
    position >= spec.relative.unwrap_or(0) as usize
        && !spec.resources.excluded_nodes.contains(&share.node)
}
