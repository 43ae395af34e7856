//! The scalar functions that kernels fall back on. MinGW's own lose every digit of a large angle, and many of a power.

#[cfg(all(windows, target_env = "gnu"))]
pub use libm::{cos, pow, sin, tan};

#[cfg(not(all(windows, target_env = "gnu")))]
pub use system::*;

#[cfg(not(all(windows, target_env = "gnu")))]
mod system {
    macro_rules! from_std {
        ($($name:ident($($argument:ident),*) = $method:ident;)*) => {$(
            #[inline]
            pub fn $name($($argument: f64),*) -> f64 {
                f64::$method($($argument),*)
            }
        )*};
    }

    from_std! { cos(x) = cos; sin(x) = sin; tan(x) = tan; pow(base, exponent) = powf; }
}
