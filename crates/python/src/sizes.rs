//! The algebra of symbolic sizes, for the exporters.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use sardonyx_graph::dim::{self, Atom, Function, Prover, Symbol};

/// A size that is not constant.
#[pyclass(frozen, eq, hash, from_py_object)]
#[derive(Clone, PartialEq, Hash)]
pub struct Dim(dim::Dim);

#[derive(FromPyObject, IntoPyObject)]
pub enum Size {
    Known(i64),
    Symbolic(Dim),
}

impl Size {
    fn of(dim: dim::Dim) -> Self {
        dim.known().map_or(Self::Symbolic(Dim(dim)), Self::Known)
    }

    fn dim(self) -> dim::Dim {
        match self {
            Self::Known(size) => size.into(),
            Self::Symbolic(size) => size.0,
        }
    }
}

/// `None` where the result is too complex to keep.
fn kept(dim: dim::Dim) -> Option<Size> {
    (!dim.is_unknown()).then(|| Size::of(dim))
}

#[pymethods]
impl Dim {
    #[staticmethod]
    fn named(name: &str) -> Self {
        Self(dim::Dim::named(name))
    }

    #[staticmethod]
    fn numbered(number: u32, is_signed: bool) -> Self {
        Self(if is_signed { Symbol::Signed(number) } else { Symbol::Anonymous(number) }.into())
    }

    #[staticmethod]
    fn add(a: Size, b: Size) -> Option<Size> {
        kept(a.dim() + b.dim())
    }

    #[staticmethod]
    fn mul(a: Size, b: Size) -> Option<Size> {
        kept(a.dim() * b.dim())
    }

    /// It takes the divisor not to be zero.
    #[staticmethod]
    fn floordiv(a: Size, b: Size) -> Option<Size> {
        let (a, b) = (a.dim(), b.dim());
        kept(a.div_exact(&b).unwrap_or_else(|| a.div_floor(&b)))
    }

    #[staticmethod]
    fn max(a: Size, b: Size) -> Option<Size> {
        kept(Function::Max.of(&a.dim(), &b.dim()))
    }

    /// Whether `a <= b` can be proved.
    #[staticmethod]
    fn is_at_most(a: Size, b: Size, least_named: i64) -> bool {
        Prover { least_named, depth: 5 }.at_most(&a.dim(), &b.dim()) == Some(true)
    }

    /// Each term's coefficient and factors. A factor is a symbol, or a function's name and its operands.
    fn terms(&self, py: Python) -> PyResult<Vec<(i64, Vec<Py<PyAny>>)>> {
        let factor = |atom: Atom| match atom {
            Atom::Symbol(symbol) => Self(symbol.into()).into_py_any(py),
            Atom::Call(function, [a, b]) => (function.name(), Size::of(a.0), Size::of(b.0)).into_py_any(py),
        };
        let term = |term: dim::Term| {
            Ok((term.coefficient, term.factors.into_iter().map(factor).collect::<PyResult<_>>()?))
        };
        self.0.terms().into_iter().map(term).collect()
    }

    fn symbols(&self) -> Vec<Self> {
        let mut all = Vec::new();
        self.0.visit_symbols(&mut |symbol| all.push(Self(symbol.clone().into())));
        all
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
