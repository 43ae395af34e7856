use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, ErrorKind, Result, bail, err, memory};

/// A bound on what a model or a data file may ask for. Each holds for the whole process.
///
/// The defaults lie above what real models need. Lower them for files that you do not trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// How deep subgraphs and calls of functions may nest: 64, and at most 128.
    Nesting,
    /// How many nodes inlining and unrolling may produce, beyond 16 times the model's own: 2<sup>20</sup>.
    Unfolding,
    /// How many axes a tensor may have: 64.
    Rank,
    /// The most elements that constant folding may produce: 2<sup>28</sup>. A larger constant, or one that takes 16
    /// times as many steps to compute, is computed at run time.
    Folding,
    /// The bytes that an archive may unpack into, beyond 32 times its own size: 1 GiB.
    Unpacking,
    /// The pixels of a picture that is decoded or resized: 2<sup>27</sup>.
    Pixels,
    /// The bytes that all tensors may take at once: what the machine or the container has.
    Memory,
}

/// Nested graphs are processed recursively, and this depth fits the usual 2 MiB stack of a thread.
const DEEPEST_NESTING: usize = 128;

/// The value set for each [`Limit`]. Zero means the default.
static CHOSEN: [AtomicUsize; Limit::ALL.len()] = [const { AtomicUsize::new(0) }; _];

impl Limit {
    /// Every limit.
    pub const ALL: &[Self] = &[
        Self::Nesting,
        Self::Unfolding,
        Self::Rank,
        Self::Folding,
        Self::Unpacking,
        Self::Pixels,
        Self::Memory,
    ];

    /// The limit's name in the command and in Python, which `FromStr` also accepts.
    pub fn name(self) -> &'static str {
        ["nesting", "unfolding", "rank", "folding", "unpacking", "pixels", "memory"][self as usize]
    }

    /// The limit's current value.
    #[inline]
    pub fn get(self) -> usize {
        match (CHOSEN[self as usize].load(Ordering::Relaxed), self) {
            (chosen @ 1.., _) => chosen,
            (_, Self::Nesting | Self::Rank) => 64,
            (_, Self::Unfolding) => 1 << 20,
            (_, Self::Folding) => 1 << 28,
            (_, Self::Unpacking) => 1 << 30,
            (_, Self::Pixels) => 1 << 27,
            (_, Self::Memory) => memory::installed(),
        }
    }

    /// Sets the limit for all threads.
    pub fn set(self, value: usize) -> Result<()> {
        if value == 0 {
            bail!(Input, "the limit on {self} must be at least 1");
        }
        if self == Self::Nesting && value > DEEPEST_NESTING {
            bail!(Input, "the limit on {self} can be at most {DEEPEST_NESTING}");
        }
        CHOSEN[self as usize].store(value, Ordering::Relaxed);
        Ok(())
    }

    /// Restores the limit's default.
    pub fn reset(self) {
        CHOSEN[self as usize].store(0, Ordering::Relaxed);
    }

    /// The error that reports that `what` exceeds this limit.
    #[doc(hidden)]
    #[cold]
    pub fn exceeded(self, what: impl Display) -> Error {
        let kind = if self == Self::Memory { ErrorKind::OutOfMemory } else { ErrorKind::Unsupported };
        Error::new(kind, format!("{what}, which is past the limit on {self} of {}", self.get())).with_hint(
            format!(
                "to allow more, use --limit {self}=N, sardonyx.set_limits({self}=N) or Limit::{self:?}.set(N)"
            ),
        )
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|limit| limit.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|limit| limit.name()).collect();
            err!(Input, "there is no limit named {name:?}")
                .with_hint(format!("there are {}", names.join(", ")))
        })
    }
}

/// Fails if `rank` exceeds [`Limit::Rank`].
#[inline]
pub fn check_rank(rank: usize) -> Result<()> {
    if rank > Limit::Rank.get() {
        return Err(Limit::Rank.exceeded(format_args!("a tensor would have {rank} axes")));
    }
    Ok(())
}

/// Fails if a picture exceeds [`Limit::Pixels`], or if its 32 bytes of working memory for each pixel are unavailable.
pub fn check_pixels(width: usize, height: usize) -> Result<()> {
    let pixels = width.saturating_mul(height);
    if pixels > Limit::Pixels.get() {
        return Err(Limit::Pixels.exceeded(format_args!("a picture would have {width}x{height} pixels")));
    }
    memory::ensure_memory(pixels, 32)
}
