//! Shape inference: the context that [`Op::infer`] reads its inputs from and writes its outputs to.

use std::cell::RefCell;

use sardonyx_tensor::{Error, ErrorKind, check_rank};
use smallvec::SmallVec;

use crate::prelude::*;

/// The longest integer tensor whose unknown elements are listed one by one.
const LONGEST_UNKNOWN: usize = 256;

pub type Ints = SmallVec<[i64; 8]>;

/// The assumption `.0 <= .1`, which the specialised plan relies on and must check at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Assumption(pub Dim, pub Dim);

/// The context of a shape rule.
///
/// Each output starts with the first input's type and no shape. Asking for something unknown returns
/// [`undetermined`], which ends the rule without failing and keeps what it has set. A rule therefore sets its
/// types first, and then just uses `?`. Data-dependent sizes are [`Dim::Unknown`].
pub struct Infer<'a> {
    inputs: &'a [Option<&'a Fact>],
    pub outputs: SmallVec<[Fact; 1]>,
    /// `None` if assumptions are not allowed.
    pub(crate) assumptions: Option<Vec<Assumption>>,
    /// See [`Program::trusts_reshapes`].
    pub trusts_reshapes: bool,
    /// The inputs whose elements the rule has read.
    pub(crate) contents_read: RefCell<SmallVec<[usize; 4]>>,
}

/// The error that ends a shape rule early because too little is known of an input.
pub fn undetermined() -> Error {
    Error::new(ErrorKind::Undetermined, "too little is known of an input")
}

pub fn missing_input(index: usize) -> Error {
    err!(Invalid, "it lacks input {index}")
}

/// A tensor's elements as integers.
pub fn ints_of(tensor: &Tensor) -> Result<Ints> {
    // Shape rules copy the elements into a few lists of `Dim`.
    ensure_memory(tensor.len(), 4 * size_of::<Dim>())?;
    Ok(tensor.cast(DType::I64)?.as_slice::<i64>()?.into())
}

impl<'a> Infer<'a> {
    pub fn new(inputs: &'a [Option<&'a Fact>], output_count: usize) -> Self {
        let dtype = inputs.first().copied().flatten().map_or(DType::F32, |fact| fact.dtype);
        let outputs = (0..output_count).map(|_| Fact::tensor(dtype, None)).collect();
        Self { inputs, outputs, assumptions: None, trusts_reshapes: false, contents_read: RefCell::default() }
    }

    /// Runs an op's shape rule. An undetermined result is not an error.
    pub(crate) fn apply(&mut self, op: &dyn Op) -> Result<()> {
        match op.infer(self) {
            Err(error) if error.kind() != ErrorKind::Undetermined => return Err(error),
            _ => {}
        }
        for shape in self.outputs.iter().filter_map(|fact| fact.shape.as_ref()) {
            check_rank(shape.len())?;
            let negative = shape.iter().any(|size| matches!(size, Dim::Known(..0)));
            ensure!(!negative, "its output would have the shape {}", ShowDims(shape));
        }
        Ok(())
    }

    /// The number of inputs, absent ones included.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn has(&self, input: usize) -> bool {
        matches!(self.inputs.get(input), Some(Some(_)))
    }

    pub fn fact(&self, input: usize) -> Result<&'a Fact> {
        self.inputs.get(input).copied().flatten().ok_or_else(|| missing_input(input))
    }

    pub fn dtype(&self, input: usize) -> Result<DType> {
        Ok(self.fact(input)?.dtype)
    }

    pub fn shape(&self, input: usize) -> Result<&'a [Dim]> {
        self.fact(input)?.shape.as_deref().ok_or_else(undetermined)
    }

    pub fn rank(&self, input: usize) -> Result<usize> {
        Ok(self.shape(input)?.len())
    }

    pub fn is_constant(&self, input: usize) -> bool {
        self.fact(input).is_ok_and(|fact| fact.weight().is_some())
    }

    /// The elements of a constant input. At run time, every input counts as constant.
    pub fn constant(&self, input: usize) -> Result<Tensor> {
        self.contents_read.borrow_mut().push(input);
        self.fact(input)?.weight().ok_or_else(undetermined)?.tensor()
    }

    /// An input's elements as integers, all of which must be known.
    pub fn ints(&self, input: usize) -> Result<Ints> {
        ints_of(&self.constant(input)?)
    }

    /// An input's elements as symbolic dimensions. If only their count is known, each is [`Dim::Unknown`].
    pub fn dims(&self, input: usize) -> Result<Dims> {
        let fact = self.fact(input)?;
        match (&fact.contents, fact.count()) {
            (Contents::Constant(_), _) => Ok(self.ints(input)?.into_iter().map(Dim::Known).collect()),
            (Contents::Sizes(sizes), _) => Ok(sizes[..].into()),
            (Contents::Unknown, Some(count @ ..=LONGEST_UNKNOWN)) => Ok(Dims::from_elem(Dim::Unknown, count)),
            (Contents::Unknown, _) => Err(undetermined()),
        }
    }

    /// The one element of an input, as a symbolic integer. The name is for messages.
    pub fn one_dim(&self, input: usize, name: &str) -> Result<Dim> {
        self.check_one_element(input, name)?;
        if self.fact(input)?.count().is_some() { Ok(self.dims(input)?[0].clone()) } else { Ok(Dim::Unknown) }
    }

    /// Fails if an input is there, and is known not to have exactly one element.
    pub fn check_one_element(&self, input: usize, name: &str) -> Result<()> {
        let count = self.fact(input).ok().and_then(Fact::count).unwrap_or(1);
        ensure!(count == 1, "{name} has {count} elements, not one");
        Ok(())
    }

    /// Whether `low <= high`. If neither answer can be proved, assumes so where assumptions are allowed.
    ///
    /// Assume only what holds in nearly every run: the other runs take the slower fallback plan.
    pub fn assume_at_most(&mut self, low: &Dim, high: &Dim) -> bool {
        match (low.at_most(high), &mut self.assumptions) {
            (Some(proved), _) => proved,
            (None, Some(assumptions)) if !low.is_unknown() && !high.is_unknown() => {
                assumptions.push(Assumption(low.clone(), high.clone()));
                true
            }
            (None, _) => false,
        }
    }

    /// What the rule has inferred for an output so far.
    pub fn output(&self, output: usize) -> &Fact {
        &self.outputs[output]
    }

    /// Whether an output has the same shape as an input, as far as can be proved.
    pub fn keeps_shape(&self, input: usize, output: usize) -> bool {
        let known = |shape: &&[Dim]| !shape.iter().any(Dim::is_unknown);
        self.shape(input)
            .ok()
            .filter(known)
            .is_some_and(|shape| Some(shape) == self.output(output).shape.as_deref())
    }

    /// Sets all that is known of an output at once.
    pub fn set_fact(&mut self, output: usize, fact: Fact) {
        self.outputs[output] = fact;
    }

    pub fn set_dtype(&mut self, output: usize, dtype: DType) {
        self.outputs[output].dtype = dtype;
    }

    /// Never fails. The `Result` lets a shape rule end with this call.
    pub fn set_shape(&mut self, output: usize, shape: impl Into<Dims>) -> Result<()> {
        self.outputs[output].shape = Some(shape.into());
        Ok(())
    }

    /// Sets a shape of which only the rank is known, for a rule to refine if it can.
    pub fn set_rank(&mut self, output: usize, rank: usize) {
        self.outputs[output].shape = Some(Dims::from_elem(Dim::Unknown, rank));
    }
}
