//! Comparison of symbolic sizes, by the range of values that they can take.

use super::Dim;
use super::polynomial::{Atom, Function, normalise};

/// Both ends are included. The limits of the type stand for infinity.
#[derive(Clone, Copy)]
struct Range {
    low: i128,
    high: i128,
}

const ANY: Range = Range { low: -i128::MAX, high: i128::MAX };

pub fn at_most(left: &Dim, right: &Dim) -> Option<bool> {
    // No `Dim` leaves the range of an `i64`, and subtracting these ends could overflow.
    if *right == Dim::Known(i64::MAX) || *left == Dim::Known(i64::MIN) {
        return Some(true);
    }
    let gap = right - left;
    if is_never_negative(&gap, 2) {
        Some(true)
    } else if is_never_negative(&(-&gap - 1), 2) {
        Some(false)
    } else {
        None
    }
}

/// Where ranges alone prove nothing, replaces up to `depth` calls with each of their operands.
fn is_never_negative(dim: &Dim, depth: u32) -> bool {
    if range(dim).low >= 0 {
        return true;
    }
    let (Dim::Symbolic(sum), 1..) = (dim, depth) else { return false };
    sum.terms.iter().any(|term| {
        let [Atom::Call(function, [a, b])] = term.factors.as_slice() else { return false };
        let Some(rest) = normalise(vec![term.clone()]).map(|term| dim - term) else { return false };
        let holds_with = |value: &Dim| is_never_negative(&(&rest + value * term.coefficient), depth - 1);
        match (function, term.coefficient > 0) {
            (Function::Max, true) | (Function::Min, false) => holds_with(&a.0) || holds_with(&b.0),
            (Function::Max | Function::Min | Function::Broadcast, _) => holds_with(&a.0) && holds_with(&b.0),
            (Function::DivFloor, false) => range(&a.0).low >= 0 && range(&b.0).low >= 1 && holds_with(&a.0),
            (Function::DivFloor, true) => false,
        }
    })
}

fn range(dim: &Dim) -> Range {
    match dim {
        Dim::Known(value) => Range::only(*value),
        Dim::Unknown => ANY,
        Dim::Symbolic(sum) => sum.terms.iter().fold(Range::only(0), |total, term| {
            total.plus(term.factors.iter().map(atom_range).fold(Range::only(term.coefficient), Range::times))
        }),
    }
}

fn atom_range(atom: &Atom) -> Range {
    let Atom::Call(function, [a, b]) = atom else {
        return Range { low: 0, high: ANY.high };
    };
    let (a, b) = (range(&a.0), range(&b.0));
    match function {
        Function::Min => Range { low: a.low.min(b.low), high: a.high.min(b.high) },
        Function::Max => Range { low: a.low.max(b.low), high: a.high.max(b.high) },
        Function::Broadcast => Range { low: a.low.min(b.low), high: a.high.max(b.high) },
        Function::DivFloor if b.low == b.high && b.low > 0 => {
            let divide = |end: i128| if end.abs() == ANY.high { end } else { end.div_euclid(b.low) };
            Range { low: divide(a.low), high: divide(a.high) }
        }
        Function::DivFloor if a.low >= 0 && b.low >= 0 => Range { low: 0, high: a.high },
        Function::DivFloor => ANY,
    }
}

impl Range {
    fn only(value: i64) -> Self {
        Range { low: value.into(), high: value.into() }
    }

    fn plus(self, other: Self) -> Self {
        let add = |a: i128, b: i128, infinity: i128| match a.checked_add(b) {
            Some(sum) if a != infinity && b != infinity => sum.max(ANY.low),
            _ => infinity,
        };
        Range { low: add(self.low, other.low, ANY.low), high: add(self.high, other.high, ANY.high) }
    }

    fn times(self, other: Self) -> Self {
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| a.saturating_mul(b)));
        let corners = corners.as_flattened().iter().map(|&corner| corner.max(ANY.low));
        Range { low: corners.clone().min().unwrap_or(ANY.low), high: corners.max().unwrap_or(ANY.high) }
    }
}
