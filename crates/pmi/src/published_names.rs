//! The names that one job's ranks have published, as with MPI_Publish_name. The controller keeps
//! them.
//!
//! There is no clock here. The caller times a lookup that waits, and repeats it when a name has
//! been published.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Bytes, StepKey};
use slalom_protocol::{Lifetime, Member, Name, NameReply, NameRequest};

#[derive(Default)]
pub struct PublishedNames {
    /// By key, each with the step that published it.
    names: BTreeMap<Bytes, (StepKey, Name)>,
    size_bytes: usize,
}

impl PublishedNames {
    /// For a request, and for its reply.
    pub const MESSAGE_LIMIT_BYTES: usize = 4 << 20;
    /// For all the names of one job.
    pub const LIMIT_BYTES: usize = 64 << 20;

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    pub fn is_within_limit(request: &NameRequest) -> bool {
        let size_bytes: usize = match request {
            NameRequest::Publish { names, .. } => names.iter().map(Name::size_bytes).sum(),
            NameRequest::Lookup { keys, .. } | NameRequest::Unpublish { keys, .. } => {
                keys.iter().map(|key| size_of::<Bytes>() + key.len()).sum()
            }
        };
        size_bytes <= Self::MESSAGE_LIMIT_BYTES
    }

    /// Carries out a request of `step`. `runs` says whether a step is still running. `None` is for
    /// a lookup that must wait.
    pub fn serve(
        &mut self,
        step: StepKey,
        request: &NameRequest,
        runs: impl Fn(StepKey) -> bool,
    ) -> Option<NameReply> {
        if !Self::is_within_limit(request) {
            return Some(NameReply::OverLimit);
        }
        match request {
            NameRequest::Publish { names, replace } => {
                Some(self.publish(step, names, *replace, &runs))
            }
            NameRequest::Lookup { keys, wanted, .. } => self.look_up(keys, *wanted as usize, &runs),
            NameRequest::Unpublish { keys, by } => Some(self.unpublish(keys, by)),
        }
    }

    /// Returns whether it was there.
    fn remove(&mut self, key: &Bytes) -> bool {
        let Some((_, name)) = self.names.remove(key) else {
            return false;
        };
        self.size_bytes -= name.size_bytes();
        true
    }

    fn remove_where(&mut self, is_chosen: impl Fn(StepKey, &Name) -> bool) {
        self.names.retain(|_, (step, name)| !is_chosen(*step, name));
        self.size_bytes = self.names.values().map(|(_, name)| name.size_bytes()).sum();
    }

    /// A name that has outlived its step may be taken over, so that a server can be run again.
    fn publish(
        &mut self,
        step: StepKey,
        names: &[Name],
        replace: bool,
        runs: &impl Fn(StepKey) -> bool,
    ) -> NameReply {
        let is_taken = |name: &Name| {
            self.names
                .get(&name.key)
                .is_some_and(|(owner, _)| runs(*owner))
        };
        if !replace && names.iter().any(is_taken) {
            return NameReply::Taken;
        }
        let added_bytes: usize = names.iter().map(Name::size_bytes).sum();
        if self.size_bytes + added_bytes > Self::LIMIT_BYTES {
            self.remove_where(|owner, name| name.lifetime == Lifetime::Step && !runs(owner));
            if self.size_bytes + added_bytes > Self::LIMIT_BYTES {
                return NameReply::OverLimit;
            }
        }
        for name in names {
            self.remove(&name.key);
            self.size_bytes += name.size_bytes();
            self.names.insert(name.key.clone(), (step, name.clone()));
        }
        NameReply::Done
    }

    /// `None` if fewer than `wanted` of the keys are there yet.
    fn look_up(
        &mut self,
        keys: &[Bytes],
        wanted: usize,
        runs: &impl Fn(StepKey) -> bool,
    ) -> Option<NameReply> {
        let mut seen = BTreeSet::new();
        let present = keys
            .iter()
            .filter(|key| seen.insert(*key))
            .filter_map(|key| self.names.get(key));
        let live = present.filter(|(owner, name)| name.lifetime != Lifetime::Step || runs(*owner));
        let found: Vec<&Name> = live.map(|(_, name)| name).collect();
        if found.len() < wanted.min(seen.len()) {
            return None;
        }
        if found.iter().map(|name| name.size_bytes()).sum::<usize>() > Self::MESSAGE_LIMIT_BYTES {
            return Some(NameReply::OverLimit);
        }
        let found: Vec<Name> = found.into_iter().cloned().collect();
        for Name { key, .. } in &found {
            match self.names.get_mut(key).map(|(_, name)| &mut name.lifetime) {
                Some(Lifetime::Reads(0 | 1)) => drop(self.remove(key)),
                Some(Lifetime::Reads(left)) => *left -= 1,
                _ => {}
            }
        }
        Some(if found.is_empty() {
            NameReply::NotFound
        } else {
            NameReply::Found(found)
        })
    }

    /// With no keys, it removes all that `by` has published.
    fn unpublish(&mut self, keys: &[Bytes], by: &Member) -> NameReply {
        if keys.is_empty() {
            self.remove_where(|_, name| name.publisher == *by);
        }
        let mut were_all_found = true;
        for key in keys {
            were_all_found &= self.remove(key);
        }
        if were_all_found {
            NameReply::Done
        } else {
            NameReply::NotFound
        }
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::{Attempt, JobId, StepId};
    use slalom_protocol::TypedValue;

    use super::*;

    const STEP: StepKey = StepKey {
        attempt: Attempt {
            job: JobId(1),
            number: 0,
        },
        step: StepId::Numbered(0),
    };

    fn publish(key: &str, size_bytes: usize, lifetime: Lifetime) -> NameRequest {
        let value = TypedValue::Text(Bytes(vec![b'v'; size_bytes]));
        let name = Name {
            key: key.into(),
            value,
            publisher: Member::default(),
            lifetime,
        };
        NameRequest::Publish {
            names: vec![name],
            replace: false,
        }
    }

    /// How many were found, unless it must wait.
    fn look_up(
        published: &mut PublishedNames,
        keys: &[&str],
        wanted: u32,
        step_runs: bool,
    ) -> Option<usize> {
        let keys = keys.iter().map(|key| Bytes::from(*key)).collect();
        match published.serve(
            STEP,
            &NameRequest::Lookup {
                keys,
                wanted,
                timeout_seconds: None,
            },
            |_| step_runs,
        )? {
            NameReply::Found(names) => Some(names.len()),
            _ => Some(0),
        }
    }

    #[test]
    fn a_lookup_that_waits_uses_up_nothing_until_it_is_met() {
        let mut published = PublishedNames::default();
        published.serve(STEP, &publish("once", 1, Lifetime::Reads(1)), |_| true);
        assert_eq!(look_up(&mut published, &["once", "later"], 2, true), None);
        published.serve(STEP, &publish("later", 1, Lifetime::Step), |_| true);
        assert_eq!(
            look_up(&mut published, &["once", "later"], 2, true),
            Some(2)
        );
        assert_eq!(
            look_up(&mut published, &["once", "later"], 0, true),
            Some(1)
        );
        assert_eq!(
            look_up(&mut published, &["once", "later"], 0, false),
            Some(0)
        );
    }

    #[test]
    fn a_name_is_its_publishers_only_while_that_step_runs() {
        let mut published = PublishedNames::default();
        let request = publish("port", 1, Lifetime::Job);
        let replies =
            [true, true, false].map(|runs| published.serve(STEP, &request, |_| runs).unwrap());
        assert_eq!(
            replies,
            [NameReply::Done, NameReply::Taken, NameReply::Done]
        );
        assert_eq!(look_up(&mut published, &["port"], 0, false), Some(1));
    }

    #[test]
    fn what_is_over_a_limit_is_refused_and_room_comes_back() {
        let mut published = PublishedNames::default();
        let mut serve = |request| published.serve(STEP, &request, |_| true).unwrap();
        assert_eq!(
            serve(publish(
                "large",
                PublishedNames::MESSAGE_LIMIT_BYTES,
                Lifetime::Job
            )),
            NameReply::OverLimit
        );
        let taken = (0..99).take_while(|n| {
            serve(publish(&n.to_string(), 1 << 20, Lifetime::Job)) == NameReply::Done
        });
        assert_eq!(taken.count(), 63);
        assert_eq!(
            serve(NameRequest::Unpublish {
                keys: Vec::new(),
                by: Member::default()
            }),
            NameReply::Done
        );
        assert_eq!(published.size_bytes(), 0);
    }
}
