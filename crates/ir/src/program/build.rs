//! Adding values and nodes to a program, with shape inference, constant folding and CSE on insertion.

use std::sync::Arc;

use sardonyx_graph::{Symbol, Weight};
use sardonyx_tensor::Shape;
use smallvec::{SmallVec, smallvec};

use super::{Node, NodeId, Origin, Slot, ValueId};
use crate::prelude::*;

pub(super) type ConstantKey = (DType, Shape, SmallVec<[u8; 32]>);

/// Equal constants up to this many bytes are interned, so that CSE can merge the nodes that use them.
const SMALL_CONSTANT: usize = 64;

/// A list of values, or of optional values.
pub trait IntoInputs: IntoIterator<Item: Into<Option<ValueId>>> {}
impl<I: IntoIterator<Item: Into<Option<ValueId>>>> IntoInputs for I {}

impl Program {
    pub fn add_input(&mut self, fact: Fact) -> ValueId {
        let value = self.add_value(fact, None);
        self.inputs.push(value);
        value
    }

    pub fn add_output(&mut self, value: ValueId) {
        self.values[value.0].uses += 1;
        self.outputs.push(value);
    }

    pub fn constant(&mut self, weight: impl Into<Weight>) -> ValueId {
        let weight = weight.into();
        let key = match &weight {
            Weight::Loaded(tensor)
                if tensor.dtype() != DType::String && tensor.bytes().len() <= SMALL_CONSTANT =>
            {
                (tensor.dtype(), tensor.shape().into(), tensor.bytes().into())
            }
            _ => return self.add_value(Fact::constant(weight), None),
        };
        if let Some(&known) = self.small_constants.get(&key) {
            return known;
        }
        let value = self.add_value(Fact::constant(weight), None);
        self.small_constants.insert(key, value);
        value
    }

    /// A constant of rank zero.
    pub fn scalar(&mut self, value: f64, dtype: DType) -> Result<ValueId> {
        Ok(self.constant(Tensor::scalar(value).cast(dtype)?))
    }

    /// A constant vector of `i64`.
    pub fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> ValueId {
        self.constant(Tensor::vector(values.into_iter().collect()))
    }

    /// Lowers an operator into the program, and returns its outputs.
    pub fn add_all(&mut self, op: impl Lower, inputs: impl IntoInputs) -> Result<Values> {
        Box::new(op).lower(self, &inputs.into_iter().collect())
    }

    /// Like [`add_all`](Self::add_all), but returns only the first output.
    pub fn add(&mut self, op: impl Lower, inputs: impl IntoInputs) -> Result<ValueId> {
        self.add_all(op, inputs)?.first().copied().ok_or_else(|| err!(Invalid, "it has no output"))
    }

    pub fn cast(&mut self, value: ValueId, dtype: DType) -> Result<ValueId> {
        if self.dtype(value) == dtype {
            return Ok(value);
        }
        Ok(self.add_node((self.cast)(dtype), Inputs::from_iter([value]))?[0])
    }

    /// Casts a float16 or bfloat16 value to float32. Any other value is returned unchanged.
    pub fn widen(&mut self, value: ValueId) -> Result<ValueId> {
        if self.dtype(value).is_half() { self.cast(value, DType::F32) } else { Ok(value) }
    }

    pub fn widen_all(&mut self, inputs: &Inputs) -> Result<Inputs> {
        inputs.0.iter().map(|input| input.map(|input| self.widen(input)).transpose()).collect()
    }

    pub fn add_node(&mut self, op: Arc<dyn Op>, mut inputs: Inputs) -> Result<Values> {
        while inputs.0.last() == Some(&None) {
            inputs.0.pop();
        }
        if let Some(twin) = self.find_common_subexpression(&*op, &inputs) {
            return Ok(twin.outputs.clone());
        }
        if let Some(outputs) = op.inline(self, &inputs)? {
            return Ok(outputs);
        }
        let facts = self.facts(&inputs);
        let mut cx = Infer::new(&facts, op.output_count());
        cx.assumptions = self.assumptions.as_ref().map(|_| Vec::new());
        cx.trusts_reshapes = self.trusts_reshapes;
        cx.apply(&*op)?;
        let widens = op.computes_in_f32() && facts.iter().flatten().any(|fact| fact.dtype.is_half());
        let changes_nothing = op.only_reshapes(&cx) && cx.keeps_shape(0, 0);
        let work = if widens || changes_nothing { 0 } else { self.fold(&op, &inputs, &mut cx)? };
        let (outputs, assumed) = (std::mem::take(&mut cx.outputs), cx.assumptions.take());
        drop(cx);
        drop(facts);

        if let (Some(all), Some(assumed)) = (&mut self.assumptions, assumed) {
            all.extend(assumed.into_iter().map(|assumption| (assumption, self.origin.clone())));
        }
        if changes_nothing {
            Ok(smallvec![inputs.get(0)?])
        } else if widens {
            let wide = self.widen_all(&inputs)?;
            let results = self.add_node(op, wide)?.into_iter().zip(outputs);
            results.map(|(wide, fact)| self.cast(wide, fact.dtype)).collect()
        } else if !outputs.is_empty() && outputs.iter().all(|fact| fact.weight().is_some()) {
            let constants: Values =
                outputs.iter().filter_map(|fact| Some(self.constant(fact.weight()?.clone()))).collect();
            self.deferred_work
                .extend(constants.iter().filter(|_| work > 0).map(|&constant| (constant, work)));
            if let [constant] = constants[..] {
                self.folded_sources.insert(constant, (op, inputs));
            }
            Ok(constants)
        } else {
            Ok(self.push_node(op, inputs, outputs))
        }
    }

    /// From now on, shape rules may assume what they cannot prove.
    pub fn allow_assumptions(&mut self) {
        self.assumptions.get_or_insert_default();
    }

    pub fn may_assume(&self) -> bool {
        self.assumptions.is_some()
    }

    /// Returns the assumptions so far and disallows new ones. The caller must see that they are checked.
    pub fn take_assumptions(&mut self) -> Vec<(Assumption, Origin)> {
        self.assumptions.take().unwrap_or_default()
    }

    fn push_node(&mut self, op: Arc<dyn Op>, inputs: Inputs, facts: SmallVec<[Fact; 1]>) -> Values {
        let id = NodeId(self.nodes.len());
        for input in inputs.present() {
            self.values[input.0].users.push(id);
            self.values[input.0].uses += 1;
        }
        let outputs: Values = facts.into_iter().map(|fact| self.add_value(fact, Some(id))).collect();
        self.nodes_by_inputs.entry(inputs.clone()).or_default().push(id);
        self.nodes.push(Some(Node { op, inputs, outputs: outputs.clone(), origin: self.origin.clone() }));
        outputs
    }

    /// Gives each unknown size a fresh symbol, so that later values can be proved to share it.
    fn add_value(&mut self, mut fact: Fact, producer: Option<NodeId>) -> ValueId {
        let value = ValueId(self.values.len());
        for (axis, size) in fact.shape.iter_mut().flatten().enumerate() {
            if size.is_unknown() {
                *size = Symbol::Anonymous(self.symbols.len() as u32).into();
            }
            size.visit_symbols(&mut |symbol| _ = self.symbols.entry(symbol.clone()).or_insert((value, axis)));
        }
        self.values.push(Slot { fact, producer, users: SmallVec::new(), uses: 0 });
        value
    }
}
