//! What each fuzz target does with a file. Any error is a right answer; a panic, an abort or a hang is a finding.

mod data;
mod fields;
mod models;

pub use data::data;
pub use fields::mutate_field;
pub use models::{rewrite, run};
use sardonyx::Limit;

/// Keeps valid but huge requests from passing for hangs in an instrumented build.
fn lower_limits() {
    let limits = [
        (Limit::Memory, 32 << 20),
        (Limit::Folding, 1 << 16),
        (Limit::Unfolding, 1 << 10),
        (Limit::Unpacking, 1 << 20),
    ];
    limits.into_iter().for_each(|(limit, value)| limit.set(value).expect("it is in range"));
}

/// Makes three in four of a target's mutations those of [`mutate_field`].
#[macro_export]
macro_rules! mutate_fields_too {
    () => {
        libfuzzer_sys::fuzz_mutator!(|file: &mut [u8], len: usize, most: usize, seed: u32| {
            let mutated = (seed % 4 > 0).then(|| $crate::mutate_field(&file[..len], seed.into())).flatten();
            match mutated.filter(|mutated| mutated.len() <= most) {
                Some(mutated) => {
                    file[..mutated.len()].copy_from_slice(&mutated);
                    mutated.len()
                }
                None => libfuzzer_sys::fuzzer_mutate(file, len, most),
            }
        });
    };
}
