use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::prelude::*;

/// What can end a run early. It is looked at between steps, and in each turn of a loop.
#[derive(Clone, Debug, Default)]
pub struct Control {
    pub deadline: Option<Instant>,
    pub cancelled: Option<Arc<AtomicBool>>,
}

impl Control {
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.as_ref().is_some_and(|cancelled| cancelled.load(Ordering::Relaxed)) {
            Err(err!(Interrupted, "the run was cancelled"))
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(err!(Interrupted, "the run reached its time limit"))
        } else {
            Ok(())
        }
    }
}
