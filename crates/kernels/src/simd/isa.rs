//! Run-time CPU feature detection and the choice of instruction set (ISA).

use std::sync::OnceLock;

use sardonyx_tensor::{Result, err};

use super::{Lanes, Vector};

const VARIABLE: &str = "SARDONYX_ISA";

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Portable,
    #[cfg(target_arch = "aarch64")]
    Neon,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// An instruction that sums four products of bytes, and never saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ByteDot {
    /// Whether both sides are signed, as in NEON's `sdot`. The first of VNNI's is unsigned.
    pub is_signed: bool,
}

impl Isa {
    /// The instruction sets that this processor has, from the slowest to the fastest.
    pub fn available() -> impl Iterator<Item = Isa> {
        #[cfg(target_arch = "x86_64")]
        let levels = {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let avx2 = has!("avx2", "fma", "f16c");
            let avx512 = avx2 && has!("avx512f", "avx512bw", "avx512dq", "avx512vl");
            [avx2.then_some(Level::Avx2), avx512.then_some(Level::Avx512)]
        };
        #[cfg(target_arch = "aarch64")]
        let levels = [std::arch::is_aarch64_feature_detected!("neon").then_some(Level::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let levels = [None];
        std::iter::once(Level::Portable).chain(levels.into_iter().flatten()).map(Isa)
    }

    /// The fastest instruction set, unless `SARDONYX_ISA` names another. The variable is read once.
    pub fn current() -> Result<Isa> {
        static CURRENT: OnceLock<Result<Isa>> = OnceLock::new();
        CURRENT
            .get_or_init(|| Self::named(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy()))
            .clone()
    }

    fn named(name: &str) -> Result<Isa> {
        let matching =
            Self::available().filter(|isa| name.is_empty() || name.eq_ignore_ascii_case(isa.name()));
        matching.last().ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Isa::name).collect();
            err!(Input, "{VARIABLE} is {name:?}, which is not an instruction set of this processor")
                .with_hint(format!("unset it, or set it to one of: {}", names.join(", ")))
        })
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "portable",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    pub(crate) fn byte_dot(self) -> Option<ByteDot> {
        let has_it = match self.0 {
            Level::Portable => false,
            #[cfg(target_arch = "aarch64")]
            Level::Neon => std::arch::is_aarch64_feature_detected!("dotprod"),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => is_x86_feature_detected!("avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => is_x86_feature_detected!("avx512vnni"),
        };
        has_it.then_some(ByteDot { is_signed: cfg!(target_arch = "aarch64") })
    }

    /// Whether pairs of bfloat16 are multiplied as such. Portable code emulates that, so any machine can test it.
    pub fn has_bf16_dot(self) -> bool {
        match self.0 {
            Level::Portable => true,
            #[cfg(target_arch = "aarch64")]
            Level::Neon => std::arch::is_aarch64_feature_detected!("bf16"),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => false,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => is_x86_feature_detected!("avx512bf16"),
        }
    }

    /// Runs plain loops that the compiler vectorises, for any element type. `body` and all that it calls in those
    /// loops must be inlined. AVX-512 takes AVX2's code, since such loops are bound by memory.
    #[inline(always)]
    pub fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.0 != Level::Portable {
            return super::avx2::Avx2::outlined(body);
        }
        super::portable::Portable::outlined(body)
    }

    pub(crate) fn lanes(self) -> usize {
        self.vector_sizes().0
    }

    /// The columns in a GEMM tile, which is also the width of a packed panel (NR in BLIS).
    pub(crate) fn tile_width(self) -> usize {
        self.vector_sizes().0 * self.vector_sizes().1
    }

    fn vector_sizes(self) -> (usize, usize) {
        fn of<V: Vector>() -> (usize, usize) {
            (V::LANES, V::TILE_VECTORS)
        }
        match self.0 {
            Level::Portable => of::<super::portable::Portable>(),
            #[cfg(target_arch = "aarch64")]
            Level::Neon => of::<super::neon::Neon>(),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => of::<super::avx2::Avx2>(),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => of::<super::avx512::Avx512>(),
        }
    }

    #[inline(always)]
    pub(crate) fn level(self) -> Level {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_present_levels_can_be_chosen() {
        // A run under emulation names the instruction set that it is for.
        Isa::current().unwrap();
        assert_eq!(Isa::named("").ok(), Isa::available().last());
        assert_eq!(Isa::named("Portable").unwrap().name(), "portable");
        assert!(Isa::named("mmx").unwrap_err().hint().unwrap().contains("portable"));
    }
}
