//! The limit on what an archive unpacks into.

use sardonyx_tensor::{Limit, Result};

/// Real data compresses by less than this ratio, unless it is nearly all zeros.
const USUAL_RATIO: u64 = 32;

/// The bytes charged for each member on top of its size. Creating a file takes about as long as writing this many.
const MEMBER_COST: u64 = 32 << 10;

/// How many more bytes an archive may unpack into.
pub(crate) struct Allowance(u64);

impl Allowance {
    pub fn for_archive_of(len: u64) -> Self {
        Self(len.saturating_mul(USUAL_RATIO).saturating_add(Limit::Unpacking.get() as u64))
    }

    pub fn bytes(&self) -> u64 {
        self.0
    }

    /// Charges the size that a member states, before any of it is unpacked.
    pub fn spend_on_member(&mut self, size: u64) -> Result<()> {
        self.0 = self.0.checked_sub(size.saturating_add(MEMBER_COST)).ok_or_else(Self::exceeded)?;
        Ok(())
    }

    pub fn exceeded() -> sardonyx_tensor::Error {
        Limit::Unpacking.exceeded("it unpacks into too many bytes")
    }
}
