//! Einsum, lowered to transposes and one batched MatMul for each operand after the first.

use super::MatMul;
use crate::prelude::*;

pub(crate) const OPERATORS: &[Operator] = &[composite("Einsum", einsum).with_properties(Properties::REDUCES)];

/// An axis label: a letter, or an axis under the ellipsis, numbered from the ellipsis's end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Hidden(std::cmp::Reverse<usize>),
    Letter(char),
}

/// The subscripts of one operand, or of the output.
struct Pattern {
    letters: Vec<Label>,
    /// The number of letters before the ellipsis.
    ellipsis: Option<usize>,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self> {
        let (before, after) =
            text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
        let letters = before.chars().chain(after.unwrap_or_default().chars());
        let is_valid = letters.clone().all(|letter| letter.is_ascii_alphabetic());
        ensure!(
            is_valid,
            "its equation has the term {text:?}, which is not letters and at most one ellipsis"
        );
        Ok(Self { letters: letters.map(Label::Letter).collect(), ellipsis: after.map(|_| before.len()) })
    }

    fn labels(&self, hidden: usize) -> Vec<Label> {
        let mut labels = self.letters.clone();
        if let Some(at) = self.ellipsis {
            labels.splice(at..at, (0..hidden).rev().map(|axis| Label::Hidden(std::cmp::Reverse(axis))));
        }
        labels
    }
}

fn einsum(node: &mut NodeReader) -> Result<Lowering> {
    let equation = node.required("equation", NodeReader::string)?.replace(' ', "");
    let (left, right) =
        equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let patterns = left.split(',').map(Pattern::parse).collect::<Result<Vec<_>>>()?;
    let (terms, given) = (patterns.len(), node.input_count());
    ensure!(terms == given, "its equation has {terms} terms for {given} inputs");
    let count = |letter: char| left.matches(letter).count();
    let output = match right {
        Some(right) => {
            for letter in right.chars().filter(char::is_ascii_alphabetic) {
                ensure!(count(letter) > 0, "its equation gives the axis {letter}, which no input has");
                ensure!(right.matches(letter).count() == 1, "its equation gives the axis {letter} twice");
            }
            Pattern::parse(right)?
        }
        None => {
            let lone = ('A'..='Z').chain('a'..='z').filter(|&letter| count(letter) == 1);
            Pattern { letters: lone.map(Label::Letter).collect(), ellipsis: Some(0) }
        }
    };
    lowering(move |to, inputs| {
        let (dtype, mut operands, mut most_hidden) = (to.dtype(inputs.get(0)?), Vec::new(), 0);
        for (index, pattern) in patterns.iter().enumerate() {
            let x = inputs.get(index)?;
            let x = if dtype.is_integer() { to.cast(x, DType::I64)? } else { to.widen(x)? };
            let hidden = if pattern.ellipsis.is_some() {
                to.rank(x)?.saturating_sub(pattern.letters.len())
            } else {
                0
            };
            let labels = pattern.labels(hidden);
            let value = to.add(Require::Shape("an input", vec![None; labels.len()]), [x])?;
            operands.push(Labelled { value, labels }.diagonals(to)?);
            most_hidden = most_hidden.max(hidden);
        }
        let output = output.labels(most_hidden);
        let mut result = operands.remove(0);
        while !operands.is_empty() {
            let next = operands.remove(0);
            let needed: Vec<Label> =
                operands.iter().flat_map(|later| &later.labels).chain(&output).copied().collect();
            result = contract(to, result, next, &needed)?;
        }
        let result = result.summed(to, |label| output.contains(label))?.arranged(to, output)?;
        to.cast(result.value, dtype)
    })
}

struct Labelled {
    value: ValueId,
    labels: Vec<Label>,
}

impl Labelled {
    fn axis(&self, label: &Label) -> usize {
        self.labels.iter().take_while(|other| *other != label).count()
    }

    fn those(&self, is_wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(is_wanted).collect()
    }

    fn sizes(&self, to: &mut Program, labels: &[Label]) -> Result<ValueId> {
        let (shape, axes) =
            (to.shape_of(self.value)?, to.ints(labels.iter().map(|label| self.axis(label) as i64)));
        to.gather(shape, axes, 0)
    }

    fn count(&self, to: &mut Program, labels: &[Label]) -> Result<ValueId> {
        let sizes = self.sizes(to, labels)?;
        to.reduce(Reduction::Prod, sizes, [0])
    }

    fn arranged(self, to: &mut Program, labels: Vec<Label>) -> Result<Self> {
        let order: Vec<usize> = labels.iter().map(|label| self.axis(label)).collect();
        Ok(Self { value: to.permute(self.value, &order)?, labels })
    }

    /// Sums over the axes whose labels fail `stays`.
    fn summed(self, to: &mut Program, stays: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Ints =
            self.those(|label| !stays(label)).iter().map(|label| self.axis(label) as i64).collect();
        if axes.is_empty() {
            return Ok(self);
        }
        let sums = to.reduce(Reduction::Sum, self.value, axes.clone())?;
        Ok(Self { value: to.squeeze(sums, axes)?, labels: self.those(stays) })
    }

    /// Takes the diagonal of any two axes that have the same label, as in `ii->i`.
    fn diagonals(mut self, to: &mut Program) -> Result<Self> {
        while let Some(second) = (0..self.labels.len()).find(|&axis| self.axis(&self.labels[axis]) != axis) {
            let pair = [self.axis(&self.labels[second]), second];
            let order: Vec<usize> =
                (0..self.labels.len()).filter(|axis| !pair.contains(axis)).chain(pair).collect();
            let (moved, size) = (to.permute(self.value, &order)?, to.size_of(self.value, second as i64)?);
            let steps = to.arange(size)?;
            let moved = to.add(Require::OnePer("an axis with a repeated letter", -2), [moved, steps])?;
            let (shape, area, stride) = (to.shape_of(moved)?, to.times(size, size)?, to.plus(size, 1)?);
            let (outer, places) = (to.slice(shape, 0, 0, -2)?, to.times(steps, stride)?);
            let flat = to.reshape(moved, [outer, area])?;
            self.value = to.gather(flat, places, -1)?;
            self.labels = order[..order.len() - 1].iter().map(|&axis| self.labels[axis]).collect();
        }
        Ok(self)
    }
}

/// Multiplies two operands, and sums over all the axes that are not `needed` later.
fn contract(to: &mut Program, a: Labelled, b: Labelled, needed: &[Label]) -> Result<Labelled> {
    let a = a.summed(to, |label| needed.contains(label) || b.labels.contains(label))?;
    let b = b.summed(to, |label| needed.contains(label) || a.labels.contains(label))?;
    let stack = a.those(|label| b.labels.contains(label) && needed.contains(label));
    let inner = a.those(|label| !needed.contains(label));
    let (rows, columns) =
        (a.those(|label| !b.labels.contains(label)), b.those(|label| !a.labels.contains(label)));
    let mut a = a.arranged(to, [&stack[..], &rows, &inner].concat())?;
    let mut b = b.arranged(to, [&stack[..], &inner, &columns].concat())?;

    // MatMul broadcasts only its batch axes, so contracted axes of size 1 are expanded explicitly.
    let sizes = b.sizes(to, &inner)?;
    a.value = to.expand(a.value, [sizes])?;
    let sizes = a.sizes(to, &inner)?;
    b.value =
        to.expand(b.value, [sizes.into()].into_iter().chain(columns.iter().map(|_| Term::Integer(1))))?;

    let left = [a.sizes(to, &stack)?, a.count(to, &rows)?, a.count(to, &inner)?];
    let right = [b.sizes(to, &stack)?, b.count(to, &inner)?, b.count(to, &columns)?];
    let (left, right) = (to.reshape(a.value, left)?, to.reshape(b.value, right)?);
    let product = if inner.is_empty() { to.times(left, right)? } else { to.add(MatMul, [left, right])? };
    let shape = to.shape_of(product)?;
    let shape = [to.slice(shape, 0, 0, -2)?, a.sizes(to, &rows)?, b.sizes(to, &columns)?];
    Ok(Labelled { value: to.reshape(product, shape)?, labels: [stack, rows, columns].concat() })
}
