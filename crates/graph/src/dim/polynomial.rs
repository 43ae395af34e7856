//! The normal form of a symbolic [`Dim`].

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Dim, Symbol};

/// The most terms and atoms in one expression, which bounds the cost and recursion depth of every operation.
pub const MAX_WEIGHT: usize = 48;

/// A non-constant sum of terms. The terms are sorted by their factors, and none is zero.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Polynomial {
    pub(super) terms: Vec<Term>,
    weight: usize,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    /// Sorted, and empty in the constant term.
    pub factors: Vec<Atom>,
    pub coefficient: i64,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Symbol(Symbol),
    Call(Function, [Operand; 2]),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Function {
    DivFloor,
    Min,
    Max,
    /// The second operand if the first is 1, and otherwise the first.
    Broadcast,
}

/// A `Dim` with a structural order. `Dim` itself is not `Ord`, so that `<` is not mistaken for comparing sizes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operand(pub Dim);

impl Ord for Operand {
    fn cmp(&self, other: &Self) -> Ordering {
        fn key(dim: &Dim) -> (Option<i64>, Option<&Polynomial>) {
            (dim.known(), if let Dim::Symbolic(sum) = dim { Some(sum) } else { None })
        }
        key(&self.0).cmp(&key(&other.0))
    }
}

impl PartialOrd for Operand {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Function {
    pub fn name(self) -> &'static str {
        match self {
            Self::DivFloor => "floordiv",
            Self::Min => "min",
            Self::Max => "max",
            Self::Broadcast => "broadcast",
        }
    }

    /// The call, with no attempt to simplify it.
    pub fn of(self, first: &Dim, second: &Dim) -> Dim {
        if first.is_unknown() || second.is_unknown() {
            return Dim::Unknown;
        }
        let mut operands = [Operand(first.clone()), Operand(second.clone())];
        if self != Function::DivFloor {
            operands.sort();
        }
        Atom::Call(self, operands).into()
    }

    fn apply(self, first: i64, second: i64) -> Option<i64> {
        match self {
            Function::DivFloor => Dim::Known(first).div_floor(&Dim::Known(second)).known(),
            Function::Min => Some(first.min(second)),
            Function::Max => Some(first.max(second)),
            Function::Broadcast => Dim::Known(first).broadcast(&Dim::Known(second))?.known(),
        }
    }
}

impl Atom {
    fn weight(&self) -> usize {
        let weight = |operand: &Operand| if let Dim::Symbolic(sum) = &operand.0 { sum.weight } else { 0 };
        match self {
            Atom::Symbol(_) => 1,
            Atom::Call(_, operands) => 1 + operands.iter().map(weight).sum::<usize>(),
        }
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        normalise(vec![Term { factors: vec![atom], coefficient: 1 }]).unwrap_or(Dim::Unknown)
    }
}

impl Polynomial {
    pub(super) fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms.iter().flat_map(|term| &term.factors)
    }

    pub(super) fn evaluate(&self, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Option<i64> {
        self.terms.iter().try_fold(0i64, |sum, term| {
            let product = term.factors.iter().try_fold(term.coefficient, |product, atom| {
                product.checked_mul(match atom {
                    Atom::Symbol(symbol) => value_of(symbol)?,
                    Atom::Call(function, [a, b]) => {
                        function.apply(a.0.evaluate(value_of)?, b.0.evaluate(value_of)?)?
                    }
                })
            });
            sum.checked_add(product?)
        })
    }

    /// `(whole, rest)` such that `self == whole * divisor + rest`, for a positive divisor.
    pub(super) fn split_multiples(&self, divisor: i64) -> (Dim, Dim) {
        let (mut whole, mut rest) = (self.terms.clone(), self.terms.clone());
        for (whole, rest) in whole.iter_mut().zip(&mut rest) {
            let splits = whole.factors.is_empty() || whole.coefficient % divisor == 0;
            whole.coefficient = if splits { whole.coefficient.div_euclid(divisor) } else { 0 };
            if splits {
                rest.coefficient = rest.coefficient.rem_euclid(divisor);
            }
        }
        (normalise(whole).unwrap_or(Dim::Unknown), normalise(rest).unwrap_or(Dim::Unknown))
    }
}

pub fn terms(dim: &Dim) -> Option<Vec<Term>> {
    match dim {
        Dim::Known(0) => Some(Vec::new()),
        Dim::Known(value) => Some(vec![Term { factors: Vec::new(), coefficient: *value }]),
        Dim::Symbolic(sum) => Some(sum.terms.clone()),
        Dim::Unknown => None,
    }
}

pub fn normalise(mut unsorted: Vec<Term>) -> Option<Dim> {
    unsorted.sort();
    let mut terms: Vec<Term> = Vec::with_capacity(unsorted.len());
    for term in unsorted {
        match terms.last_mut() {
            Some(last) if last.factors == term.factors => {
                last.coefficient = last.coefficient.checked_add(term.coefficient)?;
            }
            _ => terms.push(term),
        }
    }
    terms.retain(|term| term.coefficient != 0);
    let weight = terms.len() + terms.iter().flat_map(|term| &term.factors).map(Atom::weight).sum::<usize>();
    match terms.as_slice() {
        [] => Some(Dim::ZERO),
        [constant] if constant.factors.is_empty() => Some(Dim::Known(constant.coefficient)),
        _ => (weight <= MAX_WEIGHT).then(|| Dim::Symbolic(Arc::new(Polynomial { terms, weight }))),
    }
}

pub fn add(left: &Dim, right: &Dim) -> Option<Dim> {
    normalise([terms(left)?, terms(right)?].concat())
}

pub fn sub(left: &Dim, right: &Dim) -> Option<Dim> {
    let mut all = terms(left)?;
    for term in terms(right)? {
        all.push(Term { coefficient: term.coefficient.checked_neg()?, ..term });
    }
    normalise(all)
}

pub fn mul(left: &Dim, right: &Dim) -> Option<Dim> {
    if let (Dim::Known(1), other) | (other, Dim::Known(1)) = (left, right) {
        return Some(other.clone());
    }
    let (left, right) = (terms(left)?, terms(right)?);
    let mut products = Vec::with_capacity(left.len() * right.len());
    for a in &left {
        for b in &right {
            let mut factors = [a.factors.as_slice(), &b.factors].concat();
            factors.sort();
            products.push(Term { factors, coefficient: a.coefficient.checked_mul(b.coefficient)? });
        }
    }
    normalise(products)
}

/// Polynomial long division. `None` if there is a remainder.
pub fn div_exact(dividend: &Dim, divisor: &Dim) -> Option<Dim> {
    // Terms are ordered by degree and then by factors, an order that multiplication preserves.
    let leading = |terms: Vec<Term>| {
        terms.into_iter().max_by(|a, b| (a.factors.len(), &a.factors).cmp(&(b.factors.len(), &b.factors)))
    };
    let head = leading(terms(divisor)?)?;
    let (mut quotient, mut remainder) = (Dim::ZERO, dividend.clone());
    for _ in 0..MAX_WEIGHT {
        let Some(mut term) = leading(terms(&remainder)?) else {
            return (!quotient.is_unknown()).then_some(quotient);
        };
        for factor in &head.factors {
            term.factors.remove(term.factors.iter().position(|atom| atom == factor)?);
        }
        term.coefficient = Dim::Known(term.coefficient).div_exact(&Dim::Known(head.coefficient))?.known()?;
        let step = normalise(vec![term])?;
        remainder = remainder - &step * divisor;
        quotient = quotient + step;
    }
    None
}

/// The function and operands of a `Dim` that is a single call.
fn as_call(dim: &Dim) -> Option<(Function, &[Operand; 2])> {
    let Dim::Symbolic(sum) = dim else { return None };
    let [Term { factors, coefficient: 1 }] = sum.terms.as_slice() else { return None };
    let [Atom::Call(function, operands)] = factors.as_slice() else { return None };
    Some((*function, operands))
}

/// Whether broadcasting `size` with `other` gives `size` wherever it succeeds.
pub fn absorbs(size: &Dim, other: &Dim) -> bool {
    let includes_other = matches!(as_call(size), Some((Function::Broadcast, operands))
        if operands.iter().any(|operand| operand.0 == *other || absorbs(&operand.0, other)));
    // The usual case is a table of position embeddings, sliced to the sequence length.
    let is_cut_to_size = matches!(as_call(other), Some((Function::Min, [cut, limit]))
        if cut.0 == *size && limit.0.known().is_some_and(|limit| limit >= 1));
    includes_other || is_cut_to_size
}
