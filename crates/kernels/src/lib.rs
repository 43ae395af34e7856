//! CPU kernels, with SIMD and threads: GEMM, convolution, attention, reductions and element-wise math.
//!
//! Each kernel is written once, generic over a vector type, and compiled for every instruction
//! set. A [`Cpu`] says which of them to run and on how many threads. The order of a sum depends on the
//! shapes and the instruction set alone, so the same input gives the same bits on any number of threads.
//!
//! The functions here are safe. Slices that do not fit the stated sizes are a bug in the caller, and
//! panic before anything is read.
#![allow(unsafe_code)]

pub mod along_axis;
mod arithmetic;
pub mod attention;
pub mod cast;
pub mod conv;
pub mod copy;
pub mod forest;
pub mod gemm;
pub mod pointwise;
pub mod quantize;
pub mod reduce;
pub mod resample;
mod scalar;
mod scratch;
mod simd;
pub mod softmax;
pub mod strided;
#[cfg(test)]
mod testing;
mod threads;
pub mod zip;

pub use arithmetic::Arithmetic;
use sardonyx_tensor::Result;
pub use scratch::Scratch;
pub use simd::{Float, Isa, prefetch};
pub use threads::{Cancellation, Crew, StopCallback, Threads, check_cancelled};

/// Evaluates an expression of plain loops through [`Isa::vectorize`].
#[macro_export]
macro_rules! vectorized {
    ($isa:expr, $body:expr) => {
        $isa.vectorize(
            #[inline(always)]
            || $body,
        )
    };
}

/// The instruction set and the threads that a kernel may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub isa: Isa,
    pub threads: Threads,
    /// Strict rounding: disables algorithms and rewrites that round differently from the plain arithmetic.
    pub strict: bool,
}

impl Cpu {
    /// The instruction set in use, and up to `threads` threads. Zero means all.
    pub fn new(threads: usize) -> Result<Self> {
        Ok(Self { isa: Isa::current()?, threads: Threads::up_to(threads), strict: false })
    }

    #[must_use]
    pub fn serial(self) -> Self {
        Self { threads: Threads::ONE, ..self }
    }

    /// Runs `count` parallelisable jobs: one to a thread if they balance, or else in sequence with all threads each.
    pub fn divide(self, count: usize, job: impl Fn(usize, Cpu) -> Result<()> + Sync) -> Result<()> {
        if count >= self.threads.task_count() || count.is_multiple_of(self.threads.count()) {
            self.threads.try_for_each(count, |index| job(index, self.serial()))
        } else {
            (0..count).try_for_each(|index| job(index, self))
        }
    }

    /// Like [`divide`](Self::divide), with a job for each chunk of `output`.
    pub fn divide_chunks<T: Send>(
        self,
        output: &mut [T],
        len: usize,
        job: impl Fn(usize, Cpu, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (count, output) = (output.len().checked_div(len).unwrap_or(0), threads::Disjoint::new(output));
        self.divide(count, |index, cpu| {
            // SAFETY: the chunks do not overlap, and each is handed out once.
            job(index, cpu, unsafe { output.slice(index * len..(index + 1) * len) })
        })
    }

    /// Every instruction set that this machine has, on one thread and on all: what tests should cover.
    pub fn all_variants() -> impl Iterator<Item = Self> {
        Isa::available().flat_map(|isa| {
            [Threads::ONE, Threads::up_to(0)].map(|threads| Self { isa, threads, strict: false })
        })
    }
}
