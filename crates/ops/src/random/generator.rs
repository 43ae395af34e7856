use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::process;
use std::sync::{Mutex, PoisonError};

use bytemuck::{cast, cast_slice_mut};
use rand_mt::Mt;
use sardonyx_kernels::Isa;

use crate::prelude::*;

/// A node's random number generator, whose state carries over from run to run.
/// The standard does not specify the numbers. With a seed, they match NumPy's `RandomState`, from
/// which the standard's own test data is made.
#[derive(Clone, Debug, PartialEq)]
pub struct Generator {
    stream: Shared<Mutex<Stream>>,
    /// The id of the process that created the generator, to detect a fork.
    process: u32,
}

pub struct Stream {
    bits: Mt,
    /// The second number of the last pair from the polar method, if it is still unused.
    spare_normal: Option<f64>,
}

thread_local! {
    /// The key for the next generator that has no seed of its own. If `None`, the system seeds that generator.
    static NEXT_KEY: Cell<Option<[u32; 3]>> = const { Cell::new(None) };
}

/// Runs `make`. Each unseeded generator that it creates gets a distinct stream derived from `seed`.
pub fn with_seed<T>(seed: Option<u64>, make: impl FnOnce() -> T) -> T {
    let outer = NEXT_KEY.replace(seed.map(|seed| [seed as u32, (seed >> 32) as u32, 0]));
    let made = make();
    NEXT_KEY.set(outer);
    made
}

impl Read for Generator {
    fn read(node: &mut NodeReader) -> Result<Self> {
        Ok(Self::new(node.float("seed")?.filter(|seed| !seed.is_nan()).map(|seed| seed as i64)))
    }
}

impl Generator {
    pub fn new(seed: Option<i64>) -> Self {
        let bits = match (seed, NEXT_KEY.get()) {
            (Some(seed), _) => Mt::new(seed as u32),
            (None, Some(key @ [low, high, count])) => {
                NEXT_KEY.set(Some([low, high, count.wrapping_add(1)]));
                Mt::new_with_key(key)
            }
            (None, None) => Mt::new_with_key([(); 4].map(|()| RandomState::new().hash_one(0) as u32)),
        };
        Self { stream: Shared::new(Mutex::new(Stream { bits, spare_normal: None })), process: process::id() }
    }

    pub fn with_stream<T>(&self, draw: impl FnOnce(&mut Stream) -> T) -> T {
        let mut stream = match self.stream.try_lock() {
            Ok(stream) => stream,
            // After a fork, the thread that holds the lock may be the parent's, and never let go of it.
            Err(_) if process::id() != self.process => return Self::new(None).with_stream(draw),
            Err(_) => self.stream.lock().unwrap_or_else(PoisonError::into_inner),
        };
        draw(&mut stream)
    }
}

impl Stream {
    /// Fills `samples` from `[0, 1)`, with 53 random bits each.
    pub fn uniform(&mut self, isa: Isa, samples: &mut [f64]) {
        self.bits.fill_bytes(cast_slice_mut(samples));
        vectorized!(
            isa,
            for sample in samples {
                let [high, low] = cast::<f64, [u32; 2]>(*sample).map(u32::from_le);
                *sample = (f64::from((high >> 5) as i32) * f64::from(1 << 26) + f64::from((low >> 6) as i32))
                    / (1u64 << 53) as f64;
            }
        );
    }

    /// Fills `samples` from the standard normal distribution, by the polar method.
    pub fn normal(&mut self, cpu: Cpu, mut samples: &mut [f64]) -> Result<()> {
        if !samples.is_empty()
            && let Some(spare) = self.spare_normal.take()
        {
            samples[0] = spare;
            samples = &mut samples[1..];
        }
        let (mut points, mut accepted) = (Scratch::<[f64; 2]>::new(samples.len().div_ceil(2))?, 0);
        while accepted < points.len() {
            self.uniform(cpu.isa, points[accepted..].as_flattened_mut());
            let (points, first) = (&mut points[..], accepted);
            for at in first..points.len() {
                let [x, y] = points[at].map(|draw| 2.0 * draw - 1.0);
                points[accepted] = [x, y];
                accepted += usize::from((x * x + y * y > 0.0) & (x * x + y * y < 1.0));
            }
        }
        cpu.threads.for_rows(&mut points, 1, 32, |_, points| {
            for point @ &mut [x, y] in points {
                let square = x * x + y * y;
                let factor = (-2.0 * square.ln() / square).sqrt();
                *point = [y * factor, x * factor];
            }
            Ok(())
        })?;
        let (used, spare) = points.as_flattened().split_at(samples.len());
        samples.copy_from_slice(used);
        self.spare_normal = spare.first().copied().or(self.spare_normal);
        Ok(())
    }
}
