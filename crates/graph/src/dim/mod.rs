//! Symbolic dimensions: integer expressions over sizes that are known only at run time.
//!
//! A [`Dim`] is a polynomial, kept in a normal form so that equal sizes compare equal. Its variables
//! are symbols, which stand for axes or other integers, and the few functions that shape rules need. Every
//! simplification here holds for all values of the symbols. What would overflow, or grow past
//! [`MAX_WEIGHT`](polynomial::MAX_WEIGHT), becomes [`Dim::Unknown`].

mod bounds;
mod display;
mod polynomial;
#[cfg(test)]
mod tests;

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

pub use bounds::Prover;
pub use display::ShowDims;
use polynomial::Polynomial;
pub use polynomial::{Atom, Function, Term};
use smallvec::SmallVec;

/// A symbolic shape.
pub type Dims = SmallVec<[Dim; 4]>;

/// A size that is not known until a model runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    /// A dimension that the model names (`dim_param`).
    Named(Arc<str>),
    /// An unnamed dimension, identified by a number.
    Anonymous(u32),
    /// An integer of either sign, which a traced function computes.
    Signed(u32),
}

/// The size of an axis, or an element of a tensor that holds sizes.
///
/// `==` is structural: true means equal (unless unknown), and false proves nothing.
/// [`equals`](Self::equals) gives a proof either way.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Dim {
    Known(i64),
    Symbolic(Arc<Polynomial>),
    /// Any expression with an unknown operand is unknown too.
    Unknown,
}

impl Dim {
    pub const ZERO: Dim = Dim::Known(0);
    pub const ONE: Dim = Dim::Known(1);

    pub fn named(name: &str) -> Self {
        Symbol::Named(name.into()).into()
    }

    #[inline]
    pub fn known(&self) -> Option<i64> {
        match self {
            Dim::Known(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, if it is known and not negative.
    #[inline]
    pub fn size(&self) -> Option<usize> {
        self.known()?.try_into().ok()
    }

    #[inline]
    pub fn is_unknown(&self) -> bool {
        matches!(self, Dim::Unknown)
    }

    /// The terms of which it is the sum. There are none if it is zero or unknown.
    pub fn terms(&self) -> Vec<Term> {
        polynomial::terms(self).unwrap_or_default()
    }

    /// The symbol that it is, with no arithmetic around it.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        let Dim::Symbolic(sum) = self else { return None };
        let [term] = &sum.terms[..] else { return None };
        match (term.coefficient, &term.factors[..]) {
            (1, [Atom::Symbol(symbol)]) => Some(symbol),
            _ => None,
        }
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Dim>) -> Dim {
        factors.into_iter().fold(Dim::ONE, |product, factor| product * factor)
    }

    /// Whether the two dimensions are equal. `None` unless the answer is proved for all values of the symbols.
    #[inline]
    pub fn equals(&self, other: &Dim) -> Option<bool> {
        if let (Dim::Known(ours), Dim::Known(theirs)) = (self, other) {
            return Some(ours == theirs);
        }
        match (self.at_most(other), other.at_most(self)) {
            (Some(true), Some(true)) => Some(true),
            (Some(false), _) | (_, Some(false)) => Some(false),
            _ => None,
        }
    }

    /// Whether `self <= other`. `None` unless the answer is proved for all values of the symbols.
    #[inline]
    pub fn at_most(&self, other: &Dim) -> Option<bool> {
        match (self, other) {
            (Dim::Known(ours), Dim::Known(theirs)) => Some(ours <= theirs),
            (Dim::Unknown, _) | (_, Dim::Unknown) => None,
            _ => Prover::GENERAL.at_most(self, other),
        }
    }

    pub fn is_negative(&self) -> Option<bool> {
        self.at_most(&Dim::Known(-1))
    }

    #[must_use]
    pub fn min(&self, other: &Dim) -> Dim {
        match self.ordered(other) {
            Some((smaller, _)) => smaller.clone(),
            None => Function::Min.of(self, other),
        }
    }

    #[must_use]
    pub fn max(&self, other: &Dim) -> Dim {
        match self.ordered(other) {
            Some((_, larger)) => larger.clone(),
            None => Function::Max.of(self, other),
        }
    }

    fn ordered<'a>(&'a self, other: &'a Dim) -> Option<(&'a Dim, &'a Dim)> {
        [(self, other), (other, self)].into_iter().find(|(low, high)| low.at_most(high) == Some(true))
    }

    /// The quotient rounded down. Division by zero is unknown.
    #[must_use]
    pub fn div_floor(&self, divisor: &Dim) -> Dim {
        match (self, divisor) {
            (_, Dim::Known(0)) => Dim::Unknown,
            (Dim::Known(a), Dim::Known(b)) => match a.checked_div(*b) {
                Some(quotient) => Dim::Known(quotient - i64::from(a % b != 0 && (*a < 0) != (*b < 0))),
                None => Dim::Unknown,
            },
            (Dim::Symbolic(sum), &Dim::Known(divisor @ 1..)) => {
                let (whole, rest) = sum.split_multiples(divisor);
                match rest {
                    Dim::Symbolic(_) => {
                        let common = Dim::Known(
                            rest.terms().iter().fold(divisor, |common, term| gcd(common, term.coefficient)),
                        );
                        let reduced = |dim: &Dim| dim.div_exact(&common).unwrap_or(Dim::Unknown);
                        whole + Function::DivFloor.of(&reduced(&rest), &reduced(&Dim::Known(divisor)))
                    }
                    _ => whole + rest.div_floor(&Dim::Known(divisor)),
                }
            }
            _ => Function::DivFloor.of(self, divisor),
        }
    }

    /// The quotient rounded up, for a positive divisor.
    #[must_use]
    pub fn div_ceil(&self, divisor: i64) -> Dim {
        match self {
            Dim::Known(value) if divisor > 0 => {
                Dim::Known(value.div_euclid(divisor) + i64::from(value.rem_euclid(divisor) != 0))
            }
            _ => (self + divisor.saturating_sub(1)).div_floor(&Dim::Known(divisor)),
        }
    }

    /// The exact quotient `self / divisor`, if it is a polynomial.
    pub fn div_exact(&self, divisor: &Dim) -> Option<Dim> {
        match (self, divisor) {
            (Dim::Known(a), Dim::Known(b)) => (a.checked_rem(*b)? == 0).then(|| Dim::Known(a / b)),
            _ => polynomial::div_exact(self, divisor),
        }
    }

    /// The result of broadcasting two dimensions, assuming that they are compatible. `None` if they never are.
    #[inline]
    pub fn broadcast(&self, other: &Dim) -> Option<Dim> {
        match (self, other) {
            (Dim::Known(1), size) | (size, Dim::Known(1)) => Some(size.clone()),
            (Dim::Known(a), Dim::Known(b)) => (a == b).then(|| self.clone()),
            (size @ Dim::Known(_), _) | (_, size @ Dim::Known(_)) => Some(size.clone()),
            _ if self == other || polynomial::absorbs(self, other) => Some(self.clone()),
            _ if polynomial::absorbs(other, self) => Some(other.clone()),
            _ => Some(Function::Broadcast.of(self, other)),
        }
    }

    /// Evaluates the expression from its symbols' values. `None` if a value is missing, or on overflow.
    #[inline]
    pub fn evaluate(&self, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        match self {
            Dim::Known(value) => Some(*value),
            Dim::Symbolic(sum) => sum.evaluate(value_of),
            Dim::Unknown => None,
        }
    }

    /// Calls `visit` on each use of a symbol.
    pub fn visit_symbols(&self, visit: &mut dyn FnMut(&Symbol)) {
        if let Dim::Symbolic(sum) = self {
            for atom in sum.atoms() {
                match atom {
                    Atom::Symbol(symbol) => visit(symbol),
                    Atom::Call(_, operands) => operands.iter().for_each(|dim| dim.0.visit_symbols(visit)),
                }
            }
        }
    }
}

/// `positive` must be over zero.
fn gcd(positive: i64, other: i64) -> i64 {
    match other.rem_euclid(positive) {
        0 => positive,
        rest => gcd(rest, positive),
    }
}

impl From<i64> for Dim {
    #[inline]
    fn from(value: i64) -> Self {
        Dim::Known(value)
    }
}

impl From<usize> for Dim {
    #[inline]
    fn from(size: usize) -> Self {
        size.try_into().map_or(Dim::Unknown, Dim::Known)
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

macro_rules! operator {
    ($Trait:ident, $method:ident, $checked:ident) => {
        impl $Trait<&Dim> for &Dim {
            type Output = Dim;
            #[inline]
            fn $method(self, other: &Dim) -> Dim {
                match (self, other) {
                    (Dim::Known(a), Dim::Known(b)) => a.$checked(*b).map_or(Dim::Unknown, Dim::Known),
                    _ => polynomial::$method(self, other).unwrap_or(Dim::Unknown),
                }
            }
        }
        operator!($Trait, $method: &Dim, Dim, other => &other);
        operator!($Trait, $method: Dim, Dim, other => &other);
        operator!($Trait, $method: Dim, &Dim, other => other);
        operator!($Trait, $method: &Dim, i64, other => &Dim::Known(other));
        operator!($Trait, $method: Dim, i64, other => &Dim::Known(other));
    };
    ($Trait:ident, $method:ident: $Left:ty, $Right:ty, $other:ident => $borrowed:expr) => {
        impl $Trait<$Right> for $Left {
            type Output = Dim;
            #[inline]
            fn $method(self, $other: $Right) -> Dim {
                <&Dim as $Trait<&Dim>>::$method(&self, $borrowed)
            }
        }
    };
}

operator!(Add, add, checked_add);
operator!(Sub, sub, checked_sub);
operator!(Mul, mul, checked_mul);

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        Dim::ZERO - self
    }
}
