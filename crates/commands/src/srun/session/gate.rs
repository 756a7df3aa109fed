//! Holds back a step's nodes until all have come, where any of them might refuse its binding.
//!
//! Only a node knows whether a map or a mask fits its share. One that refuses never connects, and the others, which
//! have not been welcomed, start nothing.

use crate::srun::hosts::Arrival;

pub struct Gate {
    /// `None` once the step has been called off before the last of them came.
    awaited: Option<usize>,
    held: Vec<Arrival>,
}

impl Gate {
    pub fn awaiting(hosts: usize) -> Self {
        Self {
            awaited: Some(hosts),
            held: Vec::new(),
        }
    }

    /// Gives those that may go on now.
    pub fn pass(&mut self, arrival: Arrival) -> Vec<Arrival> {
        let Some(awaited) = &mut self.awaited else {
            return Vec::new();
        };
        *awaited = awaited.saturating_sub(1);
        self.held.push(arrival);
        if *awaited == 0 {
            std::mem::take(&mut self.held)
        } else {
            Vec::new()
        }
    }

    /// A node that is hung up on ends its part.
    pub fn close(&mut self) {
        self.awaited.take_if(|awaited| *awaited > 0);
        self.held.clear();
    }
}
