use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::polynomial::{Atom, Term};
use super::{Dim, Symbol};

/// Shows a shape as `[batch, 3, 224]`.
pub struct ShowDims<'a, T>(pub &'a [T]);

impl<T: Display> Display for ShowDims<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.0.iter().format(", "))
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Symbol::Named(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => name.fmt(f),
            // A name may look like a formula itself.
            Symbol::Named(name) => write!(f, "({})", name.escape_debug()),
            Symbol::Anonymous(number) => write!(f, "?{number}"),
            Symbol::Signed(number) => write!(f, "?v{number}"),
        }
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let terms = match self {
            Dim::Known(value) => return value.fmt(f),
            Dim::Unknown => return f.write_str("?"),
            Dim::Symbolic(sum) => match self.as_symbol() {
                Some(Symbol::Named(name)) => return name.escape_debug().fmt(f),
                _ => &sum.terms,
            },
        };
        // The constant sorts first, but reads better last.
        let (constant, others) = terms.split_at(usize::from(terms[0].factors.is_empty()));
        for (place, term) in others.iter().chain(constant).enumerate() {
            f.write_str(match (place, term.coefficient < 0) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            })?;
            write_magnitude(term, f)?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

fn write_magnitude(term: &Term, f: &mut Formatter<'_>) -> fmt::Result {
    let mut separator = "";
    if term.coefficient.unsigned_abs() != 1 || term.factors.is_empty() {
        write!(f, "{}", term.coefficient.unsigned_abs())?;
        separator = "*";
    }
    for atom in &term.factors {
        f.write_str(std::mem::replace(&mut separator, "*"))?;
        match atom {
            Atom::Symbol(symbol) => symbol.fmt(f)?,
            Atom::Call(function, [a, b]) => {
                write!(f, "{}({}, {})", function.name(), a.0, b.0)?;
            }
        }
    }
    Ok(())
}
