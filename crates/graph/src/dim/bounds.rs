//! Comparison of symbolic dimensions by interval arithmetic.

use super::polynomial::{Atom, Function, normalise};
use super::{Dim, Symbol};

/// A closed interval. The limits of `i128` stand for infinity.
#[derive(Clone, Copy)]
struct Range {
    low: i128,
    high: i128,
}

const ANY: Range = Range { low: -i128::MAX, high: i128::MAX };

/// Proves inequalities between sizes.
#[derive(Clone, Copy)]
pub struct Prover {
    /// The least size that a named axis can have.
    pub least_named: i64,
    /// How many nested calls it looks into. The cost is exponential in this.
    pub depth: u32,
}

impl Prover {
    /// Assumes nothing, and is quick enough for every shape rule.
    pub const GENERAL: Self = Self { least_named: 0, depth: 2 };

    /// Whether `left <= right`, if that is the same for all values of the symbols.
    pub fn at_most(self, left: &Dim, right: &Dim) -> Option<bool> {
        // No `Dim` leaves the range of an `i64`, and subtracting these ends could overflow.
        if *right == Dim::Known(i64::MAX) || *left == Dim::Known(i64::MIN) {
            return Some(true);
        }
        let gap = right - left;
        if self.is_never_negative(&gap, self.depth) {
            Some(true)
        } else if self.is_never_negative(&(-&gap - 1), self.depth) {
            Some(false)
        } else {
            None
        }
    }

    /// Where ranges alone prove nothing, replaces up to `depth` calls with each of their operands.
    fn is_never_negative(self, dim: &Dim, depth: u32) -> bool {
        if self.range(dim).low >= 0 {
            return true;
        }
        let (Dim::Symbolic(sum), 1..) = (dim, depth) else { return false };
        sum.terms.iter().any(|term| {
            let [Atom::Call(function, [a, b])] = term.factors.as_slice() else { return false };
            let Some(rest) = normalise(vec![term.clone()]).map(|term| dim - term) else { return false };
            let holds_with =
                |value: &Dim| self.is_never_negative(&(&rest + value * term.coefficient), depth - 1);
            // A quotient by `k` lies between `(a - k + 1) / k` and `a / k`, and an integer over -1 is not negative.
            let holds_unrounded = |k: i64| {
                let dividend = &a.0 - if term.coefficient > 0 { k - 1 } else { 0 };
                self.is_never_negative(&(&rest * k + dividend * term.coefficient + (k - 1)), depth - 1)
            };
            match (function, term.coefficient > 0) {
                (Function::Max, true) | (Function::Min, false) => holds_with(&a.0) || holds_with(&b.0),
                (Function::Max | Function::Min | Function::Broadcast, _) => {
                    holds_with(&a.0) && holds_with(&b.0)
                }
                (Function::DivFloor, _) if b.0.known().is_some_and(|k| k > 0 && holds_unrounded(k)) => true,
                (Function::DivFloor, false) => {
                    self.range(&a.0).low >= 0 && self.range(&b.0).low >= 1 && holds_with(&a.0)
                }
                (Function::DivFloor, true) => false,
            }
        })
    }

    fn range(self, dim: &Dim) -> Range {
        match dim {
            Dim::Known(value) => Range::only(*value),
            Dim::Unknown => ANY,
            Dim::Symbolic(sum) => sum.terms.iter().fold(Range::only(0), |total, term| {
                total.plus(
                    term.factors
                        .iter()
                        .map(|atom| self.atom_range(atom))
                        .fold(Range::only(term.coefficient), Range::times),
                )
            }),
        }
    }

    fn atom_range(self, atom: &Atom) -> Range {
        let (function, [a, b]) = match atom {
            Atom::Call(function, operands) => (function, operands),
            Atom::Symbol(Symbol::Named(_)) => return Range { low: self.least_named.into(), ..ANY },
            Atom::Symbol(Symbol::Anonymous(_)) => return Range { low: 0, ..ANY },
            Atom::Symbol(Symbol::Signed(_)) => return ANY,
        };
        let (a, b) = (self.range(&a.0), self.range(&b.0));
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
