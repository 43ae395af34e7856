//! Checks a caller's inputs and puts them in the engine's order. Every run goes through this, so it must be fast.

use sardonyx_tensor::{Error, Result, Value, bail, err};
use smallvec::SmallVec;

use crate::input_check::check;
use crate::{IntoValue, Port, TypeKind, names};

/// The required inputs in order, and the optional ones that were given, with their positions.
type Bound = (Vec<Value>, Vec<(usize, Value)>);

pub struct Signature {
    /// The required inputs, then the optional ones.
    ports: Vec<Port>,
    required_count: usize,
    /// Positions in `ports`, sorted by name.
    by_name: Vec<usize>,
    squeezes_scalars: bool,
}

impl Signature {
    pub fn new(mut ports: Vec<Port>, optional: Vec<Port>, squeezes_scalars: bool) -> Self {
        let required_count = ports.len();
        ports.extend(optional);
        let mut by_name: Vec<usize> = (0..ports.len()).collect();
        by_name.sort_by_key(|&position| ports[position].name());
        Self { ports, required_count, by_name, squeezes_scalars }
    }

    pub fn required(&self) -> &[Port] {
        &self.ports[..self.required_count]
    }

    pub fn optional(&self) -> &[Port] {
        &self.ports[self.required_count..]
    }

    pub fn bind(&self, inputs: impl IntoIterator<Item = (impl AsRef<str>, impl IntoValue)>) -> Result<Bound> {
        let (mut required, mut overrides) = (vec![Value::None; self.required_count], Vec::new());
        let mut given: SmallVec<[bool; 256]> = SmallVec::new();
        given.resize(self.ports.len(), false);
        for (order, (name, value)) in inputs.into_iter().enumerate() {
            let (name, mut value) = (name.as_ref(), value.into_value()?);
            let position = self.position(name, order)?;
            if std::mem::replace(&mut given[position], true) {
                bail!(Input, "input {name:?} is given twice");
            }
            if let Value::Tensor(tensor) = &mut value
                && (self.squeezes_scalars && tensor.len() == 1)
                && self.ports[position].ty().0.shape().is_some_and(<[_]>::is_empty)
            {
                *tensor = tensor.reshape(&[])?;
            }
            check(&self.ports[position], &value)?;
            match position.checked_sub(self.required_count) {
                None => required[position] = value,
                Some(position) => overrides.push((position, value)),
            }
        }
        if given[..self.required_count].contains(&false) {
            self.check_left_out(&given)?;
        }
        Ok((required, overrides))
    }

    /// Callers mostly give the inputs in the model's order, which is tried first.
    fn position(&self, name: &str, order: usize) -> Result<usize> {
        if self.ports.get(order).is_some_and(|port| port.name() == name) {
            return Ok(order);
        }
        match self.by_name.binary_search_by_key(&name, |&position| self.ports[position].name()) {
            Ok(found) => Ok(self.by_name[found]),
            Err(_) => Err(names::unknown_input(name, self.required(), self.optional())),
        }
    }

    fn check_left_out(&self, given: &[bool]) -> Result<()> {
        let left_out = self.required().iter().zip(given).filter(|(_, given)| !**given).map(|(port, _)| port);
        let missing: Vec<_> = left_out.filter(|port| port.ty().kind() != TypeKind::Optional).collect();
        let quoted: Vec<_> = missing.iter().map(|port| format!("{:?}", port.name())).collect();
        let error: Error = match &quoted[..] {
            [] => return Ok(()),
            [name] => err!(Input, "the model's input {name} is missing"),
            several => err!(Input, "the model's inputs {} are missing", names::list(several)),
        };
        Err(error.with_detail(names::its("inputs", self.required())))
    }
}
