//! `OrtKernelInfo`: what a kernel may ask about its node.

use std::collections::{HashMap, HashSet};
use std::ffi::c_char;
use std::sync::Arc;

use sardonyx::{AttributeType, DType, Model, Node, Operands, Type};

use crate::abi::{ArrayMut, Code, Lent, New, Out};
use crate::allocator::{self, Allocator, HeapAllocator};
use crate::logger::Logger;
use crate::memory_info;
use crate::pairs::Pairs;
use crate::status::{Result, status};
use crate::types::TypeInfo;
use crate::value::Value;

/// What the nodes of one operator need to know of the model and the session.
pub struct Surroundings {
    constants: HashMap<String, Arc<Value>>,
    declared: HashMap<String, Type>,
    entries: Pairs,
    pub logger: Arc<Logger>,
}

impl Surroundings {
    pub fn new<'a>(
        model: &Model,
        nodes: impl Iterator<Item = Node<'a>>,
        entries: Pairs,
        logger: Arc<Logger>,
    ) -> Result<Self> {
        let mut names: HashSet<&str> = nodes.flat_map(|node| node.inputs().chain(node.outputs())).collect();
        let graph = &model.ir().graph;
        let typed =
            graph.outputs.iter().chain(&graph.value_infos).filter(|value| names.contains(&*value.name));
        let declared =
            typed.filter_map(|value| Some((value.name.clone(), Type(value.ty.clone()?)))).collect();
        // Before IR version 4, every weight had to be listed as an input.
        names.retain(|name| {
            model.ir_version() < 4 || model.optional_inputs().iter().all(|port| port.name() != *name)
        });
        let weights = model.weights().filter(|weight| names.contains(weight.name()));
        let weights = weights.map(|weight| (weight.name(), weight.read().map(Some)));
        let nodes = model.nodes().filter(|node| node.0.is("Constant"));
        let nodes = nodes.filter_map(|node| Some((*names.get(node.0.output(0)?)?, node.attribute("value"))));
        let mut constants = HashMap::new();
        for (name, tensor) in weights.chain(nodes) {
            if let Some(tensor) = tensor? {
                constants.insert(name.into(), Value::new(tensor.into())?.into());
            }
        }
        Ok(Self { constants, declared, entries, logger })
    }

    pub fn declared_type(&self, name: &str) -> Option<DType> {
        self.declared.get(name)?.dtype()
    }
}

pub struct Info {
    pub node: sardonyx_graph::Node,
    since_version: i64,
    inputs: Vec<Option<Type>>,
    pub outputs: Vec<DType>,
    pub around: Arc<Surroundings>,
}

handle!(Info, OrtKernelInfo);

impl Info {
    pub fn new(
        node: sardonyx_graph::Node,
        since_version: i64,
        inputs: &Operands<Type>,
        outputs: Vec<DType>,
        around: Arc<Surroundings>,
    ) -> Self {
        Self {
            node,
            since_version,
            inputs: inputs.iter().map(Option::<&Type>::cloned).collect(),
            outputs,
            around,
        }
    }

    fn attribute<T: AttributeType>(&self, name: &str) -> Result<T> {
        Node(&self.node).attribute(name)?.ok_or_else(|| status!(FAIL, "the node has no attribute {name:?}"))
    }
}

pub fn nth<T>(items: &[T], index: usize) -> Result<&T> {
    items.get(index).ok_or_else(|| {
        status!(INVALID_ARGUMENT, "the index {index} is out of range: the node has {}", items.len())
    })
}

fn input_type(info: &Info, index: usize, out: New<TypeInfo>) -> Result<()> {
    let ty = nth(&info.inputs, index)?
        .as_ref()
        .ok_or_else(|| status!(INVALID_ARGUMENT, "the node leaves out input {index}"))?;
    out.give(ty.into());
    Ok(())
}

fn output_type(info: &Info, index: usize, out: New<TypeInfo>) -> Result<()> {
    let declared = info.around.declared.get(nth(&info.node.outputs, index)?);
    out.give(declared.unwrap_or(&Type::unranked(info.outputs[index])).into());
    Ok(())
}

fn constant_input(info: &Info, index: usize, is_constant: Out<i32>, out: Lent<Value>) -> Result<()> {
    let value = info.around.constants.get(nth(&info.node.inputs, index)?);
    is_constant.set(value.is_some().into());
    out.set(value.map(|value| &**value));
    Ok(())
}

fn tensor_attribute(info: &Info, name: &str, _: Allocator, out: New<Value>) -> Result<()> {
    Value::new(info.attribute::<sardonyx::Tensor>(name)?.into()).map(|value| out.share(value))
}

fn strings_attribute(
    info: &Info,
    name: &str,
    allocator: Allocator,
    out: Out<*mut *mut c_char>,
    count: Out<usize>,
) -> Result<()> {
    let strings: Vec<Vec<u8>> = info.attribute(name)?;
    count.set(strings.len());
    allocator.strings(strings).map(|strings| out.set(strings))
}

type Text = ArrayMut<c_char>;
type Size = Out<usize>;

exports![
    KernelInfoGetAttribute_float =
        |info: &Info, name: &str, out: Out<f32>| info.attribute(name).map(|value| out.set(value)),
    KernelInfoGetAttribute_int64 =
        |info: &Info, name: &str, out: Out<i64>| info.attribute(name).map(|value| out.set(value)),
    KernelInfoGetAttribute_string = |info: &Info, name: &str, out: Text, size: Size| out
        .fill_or_measure_text(&size, &info.attribute::<Vec<u8>>(name)?),
    KernelInfoGetAttribute_tensor = tensor_attribute,
    KernelInfoGetAttributeArray_float = |info: &Info, name: &str, out: ArrayMut<f32>, size: Size| out
        .fill_or_measure(&size, info.attribute::<Vec<f32>>(name)?.into_iter()),
    KernelInfoGetAttributeArray_int64 = |info: &Info, name: &str, out: ArrayMut<i64>, size: Size| out
        .fill_or_measure(&size, info.attribute::<Vec<i64>>(name)?.into_iter()),
    KernelInfoGetAttributeArray_string = strings_attribute,
    KernelInfo_GetInputCount = |info: &Info, out: Size| out.set(info.node.inputs.len()),
    KernelInfo_GetOutputCount = |info: &Info, out: Size| out.set(info.outputs.len()),
    KernelInfo_GetInputName = |info: &Info, at: usize, out: Text, size: Size| out
        .fill_or_measure_text(&size, nth(&info.node.inputs, at)?.as_bytes()),
    KernelInfo_GetOutputName = |info: &Info, at: usize, out: Text, size: Size| out
        .fill_or_measure_text(&size, nth(&info.node.outputs, at)?.as_bytes()),
    KernelInfo_GetInputTypeInfo = input_type,
    KernelInfo_GetOutputTypeInfo = output_type,
    KernelInfoGetConstantInput_tensor = constant_input,
    KernelInfo_GetNodeName =
        |info: &Info, out: Text, size: Size| out.fill_or_measure_text(&size, info.node.name.as_bytes()),
    KernelInfo_GetOperatorDomain =
        |info: &Info, out: Text, size: Size| out.fill_or_measure_text(&size, info.node.domain.as_bytes()),
    KernelInfo_GetOperatorType =
        |info: &Info, out: Text, size: Size| out.fill_or_measure_text(&size, info.node.op_type.as_bytes()),
    KernelInfo_GetOperatorSinceVersion = |info: &Info, out: Out<i32>| out.set(info.since_version as i32),
    KernelInfo_GetConfigEntries = |info: &Info, out: New<Pairs>| out.give(info.around.entries.clone()),
    KernelInfo_GetLogger = |info: &Info, out: Lent<Logger>| out.set(&*info.around.logger),
    KernelInfoGetAllocator =
        |_: &Info, _: Code, out: New<HeapAllocator>| allocator::create(&memory_info::CPU, out),
    CopyKernelInfo = |info: Arc<Info>, out: New<Info>| out.share(info),
    ReleaseKernelInfo = drop::<Option<Arc<Info>>>,
];
