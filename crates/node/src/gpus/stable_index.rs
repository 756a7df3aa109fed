//! Keeps each card under the index that it first had, until the host reboots.
//!
//! A job's allocation names its GPUs by index. So the list is kept in the spool, where the next
//! agent finds it.

use std::path::Path;
use std::{fs, io};

use slalom_model::IndexSet;
use slalom_protocol::frame;

use super::{Card, HostGpus};

const FILE: &str = "gpus";

impl Card {
    fn is_partition(&self) -> bool {
        self.parent_uuid.is_some() || self.partition > 0
    }

    /// Whether both are the same GPU. One that has no UUID is known by its address on the bus, or
    /// else by its files.
    fn is_same_as(&self, other: &Self) -> bool {
        match (&self.device.uuid, &other.device.uuid) {
            (Some(uuid), Some(other_uuid)) => uuid == other_uuid,
            _ if self.address.is_empty() => self.device.files == other.device.files,
            _ => (&self.address, self.partition) == (&other.address, other.partition),
        }
    }
}

impl HostGpus {
    /// Gives the cards the indexes that they have in `known`, and adds those of `known` that were
    /// not found.
    pub fn keep_indexes(&mut self, known: &[Card]) {
        let mut unmatched = known.to_vec();
        let mut newcomers = Vec::new();
        for mut card in std::mem::take(&mut self.cards) {
            match unmatched.iter().position(|old| old.is_same_as(&card)) {
                Some(position) => {
                    card.device.index = unmatched.remove(position).device.index;
                    self.cards.push(card);
                }
                None => newcomers.push(card),
            }
        }
        // A card that was replaced or partitioned anew is not waited for.
        let has_address_of =
            |cards: &[Card], old: &Card| cards.iter().any(|card| card.address == old.address);
        unmatched.retain(|old| !has_address_of(&newcomers, old));
        unmatched.retain(|old| !(old.is_partition() && has_address_of(&self.cards, old)));
        for mut card in unmatched {
            card.device.is_missing = true;
            self.fault
                .get_or_insert_with(|| format!("{} is no longer found", card.device.title()));
            self.cards.push(card);
        }
        for mut card in newcomers {
            let taken: IndexSet = self.devices().map(|device| device.index).collect();
            if taken.contains(card.device.index) {
                card.device.index = (0..)
                    .find(|index| !taken.contains(*index))
                    .unwrap_or_default();
            }
            self.cards.push(card);
        }
        self.cards.sort_by_key(|card| card.device.index);
        // A missing card may come back, and shift the numbers under a running job.
        if self.fault.is_some() {
            self.distrust_numbers();
        }
    }

    /// The cards that an earlier agent knew in this boot.
    pub fn load(spool: &Path, boot_id: &str) -> Vec<Card> {
        let saved = fs::read(spool.join(FILE))
            .and_then(|bytes| frame::from_bytes::<(String, Vec<Card>)>(&bytes));
        match saved {
            Ok((saved_boot_id, cards)) if saved_boot_id == boot_id => cards,
            _ => Vec::new(),
        }
    }

    pub fn save(&self, spool: &Path, boot_id: &str) -> io::Result<()> {
        if self.cards == Self::load(spool, boot_id) {
            return Ok(());
        }
        let draft = spool.join(FILE).with_extension("new");
        fs::write(&draft, frame::to_bytes(&(boot_id, &self.cards)))?;
        fs::rename(draft, spool.join(FILE))
    }
}
