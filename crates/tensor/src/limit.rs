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
    /// How many nodes a model's functions and loops may unfold into, beyond 16 times its own: 2<sup>20</sup>.
    Unfolding,
    /// How many axes a tensor may have: 64.
    Rank,
    /// The elements of a constant that is computed ahead of a run: 2<sup>28</sup>. A larger one, or one that
    /// takes 16 times as many steps, is left to the run.
    Folding,
    /// The bytes that an archive may unpack into, beyond 32 times its own: 1 GiB.
    Unpacking,
    /// The pixels of a picture that is decoded or resized: 2<sup>27</sup>.
    Pixels,
    /// The bytes that all tensors may take at once: what the machine or the container has.
    Memory,
}

/// Nesting is followed by recursion, and this much fits the 2 MiB of a thread's usual stack.
const DEEPEST_NESTING: usize = 128;

/// By [`Limit`]. Zero stands for the default.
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

    /// Its name in the command and in Python, which is also what it parses from.
    pub fn name(self) -> &'static str {
        ["nesting", "unfolding", "rank", "folding", "unpacking", "pixels", "memory"][self as usize]
    }

    /// Its value now.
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

    /// Changes it for all threads, from now on.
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

    /// Gives it its default again.
    pub fn reset(self) {
        CHOSEN[self as usize].store(0, Ordering::Relaxed);
    }

    /// The error for something that is past it.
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

/// Fails if a tensor may not have so many axes.
#[inline]
pub fn check_rank(rank: usize) -> Result<()> {
    if rank > Limit::Rank.get() {
        return Err(Limit::Rank.exceeded(format_args!("a tensor would have {rank} axes")));
    }
    Ok(())
}

/// Fails if a picture may not be so large, or if there is no room for the 32 bytes a pixel that working on it takes.
pub fn check_pixels(width: usize, height: usize) -> Result<()> {
    let pixels = width.saturating_mul(height);
    if pixels > Limit::Pixels.get() {
        return Err(Limit::Pixels.exceeded(format_args!("a picture would have {width}x{height} pixels")));
    }
    memory::ensure_memory(pixels, 32)
}
