//! A pattern matcher for declaring fusions.
//!
//! A pattern is a tree of ops whose leaves are names. It is matched backwards from the value that its root computes.
//! A name matches any value, and binds it; a name that occurs twice must match the same value both times. So
//! `op::<MatMul>((op::<Transpose>(("x",)), "x"))` matches the product of a value's transpose with that value.

use std::ops::Index;

use smallvec::SmallVec;

use crate::prelude::*;

/// The values that one match binds to the pattern's names.
#[derive(Clone, Debug, Default)]
pub struct Match(SmallVec<[(&'static str, ValueId); 6]>);

impl Match {
    /// The value of a name that only some alternatives of the pattern bind.
    pub fn get(&self, name: &str) -> Option<ValueId> {
        self.0.iter().find(|(bound, _)| *bound == name).map(|&(_, value)| value)
    }
}

/// Panics on a name that the pattern does not bind, which is a mistake in the rule, whatever the model.
impl Index<&str> for Match {
    type Output = ValueId;

    fn index(&self, name: &str) -> &ValueId {
        &self.0.iter().find(|(bound, _)| *bound == name).expect("the pattern binds this name").1
    }
}

pub trait Pattern: Copy {
    /// Every way in which `value` matches, given what `bound` holds already. Preferred alternatives come first.
    fn extend(self, program: &Program, value: ValueId, bound: &Match) -> Vec<Match>;

    /// Every way in which `value` matches.
    fn matches(self, program: &Program, value: ValueId) -> impl Iterator<Item = Match> {
        self.extend(program, value, &Match::default()).into_iter()
    }

    /// The first way in which `value` matches.
    fn find(self, program: &Program, value: ValueId) -> Option<Match> {
        self.matches(program, value).next()
    }

    /// Matches only where the value also meets a condition.
    fn when(self, condition: impl Fn(&Program, ValueId) -> bool + Copy) -> impl Pattern {
        from_fn(move |program, value, bound| {
            let mut found = self.extend(program, value, bound);
            if !found.is_empty() && !condition(program, value) {
                found.clear();
            }
            found
        })
    }

    /// Matches only a value with one use, so that fusing it away leaves no other user without it.
    fn single_use(self) -> impl Pattern {
        self.when(|program, value| program.uses(value) == 1)
    }

    /// Also binds the matched value to a name.
    fn named(self, name: &'static str) -> impl Pattern {
        from_fn(move |program, value, bound| then(self.extend(program, value, bound), name, program, value))
    }

    /// Matches this pattern or, less preferred, the other.
    fn or(self, other: impl Pattern) -> impl Pattern {
        from_fn(move |program, value, bound| {
            let mut found = self.extend(program, value, bound);
            found.extend(other.extend(program, value, bound));
            found
        })
    }
}

impl Pattern for &'static str {
    fn extend(self, _: &Program, value: ValueId, bound: &Match) -> Vec<Match> {
        match bound.get(self) {
            Some(earlier) if earlier != value => Vec::new(),
            Some(_) => vec![bound.clone()],
            None => vec![Match(bound.0.iter().copied().chain([(self, value)]).collect())],
        }
    }
}

#[derive(Clone, Copy)]
struct FromFn<F>(F);

impl<F: Fn(&Program, ValueId, &Match) -> Vec<Match> + Copy> Pattern for FromFn<F> {
    fn extend(self, program: &Program, value: ValueId, bound: &Match) -> Vec<Match> {
        self.0(program, value, bound)
    }
}

fn from_fn(extend: impl Fn(&Program, ValueId, &Match) -> Vec<Match> + Copy) -> impl Pattern {
    FromFn(extend)
}

fn then(partial: Vec<Match>, next: impl Pattern, program: &Program, value: ValueId) -> Vec<Match> {
    partial.iter().flat_map(|bound| next.extend(program, value, bound)).collect()
}

/// A tuple of patterns for the first inputs of an op. Further inputs are not looked at.
pub trait InputPatterns: Copy {
    fn extend(self, program: &Program, inputs: &Inputs, bound: &Match) -> Option<Vec<Match>>;
}

macro_rules! input_patterns {
    ($($pattern:ident $index:tt),+) => {
        impl<$($pattern: Pattern),+> InputPatterns for ($($pattern,)+) {
            fn extend(self, program: &Program, inputs: &Inputs, bound: &Match) -> Option<Vec<Match>> {
                let found = vec![bound.clone()];
                $(let found = then(found, self.$index, program, inputs.optional($index)?);)+
                Some(found)
            }
        }
    };
}

input_patterns!(A 0);
input_patterns!(A 0, B 1);
input_patterns!(A 0, B 1, C 2);

/// Matches the output of a `T` that `accepts` is true of.
pub fn op_if<T: Op>(accepts: impl Fn(&T) -> bool + Copy, inputs: impl InputPatterns) -> impl Pattern {
    from_fn(move |program, value, bound| {
        let producer = program.produced_by::<T>(value).filter(|(op, _)| accepts(op));
        producer.and_then(|(_, operands)| inputs.extend(program, operands, bound)).unwrap_or_default()
    })
}

/// Matches the output of any `T`.
pub fn op<T: Op>(inputs: impl InputPatterns) -> impl Pattern {
    op_if::<T>(|_| true, inputs)
}

/// Matches a constant with one element of this value.
pub fn scalar(number: f64) -> impl Pattern {
    from_fn(move |program, value, bound| {
        Vec::from_iter((program.fact(value).scalar() == Some(number)).then(|| bound.clone()))
    })
}
