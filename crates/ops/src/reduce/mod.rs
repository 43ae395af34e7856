//! Operators that combine the elements along some axes.

mod cumulative;
mod global_pool;
mod kernel;
mod log_cumulative;
mod reduction;

pub use cumulative::Cumulative;
pub use global_pool::GlobalPool;
pub(crate) use global_pool::axes_from;
pub use reduction::{Reduce, Reduction};

use crate::registry::{Entry, entry};

pub(crate) const OPERATORS: &[Entry] = &[
    entry::<Cumulative>("CumProd"),
    entry::<Cumulative>("CumSum"),
    entry::<GlobalPool>("GlobalAveragePool"),
    entry::<GlobalPool>("GlobalMaxPool"),
    entry::<log_cumulative::LogCumSumExp>("LogCumSumExp"),
    entry::<Reduce>("ReduceL1"),
    entry::<Reduce>("ReduceL2"),
    entry::<Reduce>("ReduceLogSum"),
    entry::<Reduce>("ReduceLogSumExp"),
    entry::<Reduce>("ReduceMax"),
    entry::<Reduce>("ReduceMean"),
    entry::<Reduce>("ReduceMin"),
    entry::<Reduce>("ReduceProd"),
    entry::<Reduce>("ReduceSum"),
    entry::<Reduce>("ReduceSumSquare"),
];
