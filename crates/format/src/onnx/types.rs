//! Reads and writes `TypeProto`.

use sardonyx_graph::{Axis, AxisSize, TensorType, Type, TypeKind};
use sardonyx_tensor::{DType, Result, bail, err};

use super::schema::{container_type, dimension, map_type, opaque_type, shape, tensor_type, ty};
use crate::wire::{Reader, Writer};

/// `None` for the code that stands for no type.
pub(super) fn element_type(code: i64) -> Result<Option<DType>> {
    match DType::from_code(code) {
        None if code != 0 => Err(err!(Unsupported, "element type number {code} is unknown")
            .with_hint("the file is damaged, or needs a newer version of sardonyx")),
        dtype => Ok(dtype),
    }
}

pub(super) fn read_type(reader: &mut Reader) -> Result<Type> {
    let mut result = Type::from(TypeKind::Unspecified);
    while let Some(field) = reader.field()? {
        result.kind = match field.number {
            ty::TENSOR => TypeKind::Tensor(reader.message(field, read_tensor_type)?),
            ty::SPARSE_TENSOR => TypeKind::SparseTensor(reader.message(field, read_tensor_type)?),
            ty::SEQUENCE => TypeKind::Sequence(reader.message(field, read_item_type)?),
            ty::OPTIONAL => TypeKind::Optional(reader.message(field, read_item_type)?),
            ty::MAP => reader.message(field, read_map_type)?,
            ty::OPAQUE => reader.message(field, read_opaque_type)?,
            ty::DENOTATION => {
                result.denotation = reader.string(field)?;
                continue;
            }
            number => bail!(Unsupported, "kind of type number {number} is unknown"),
        };
    }
    Ok(result)
}

fn read_tensor_type(reader: &mut Reader) -> Result<TensorType> {
    let mut tensor = TensorType::default();
    while let Some(field) = reader.field()? {
        match field.number {
            tensor_type::ELEM_TYPE => tensor.dtype = element_type(reader.int(field)?)?,
            tensor_type::SHAPE => tensor.shape = Some(reader.message(field, read_shape)?),
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(tensor)
}

fn read_shape(reader: &mut Reader) -> Result<Vec<Axis>> {
    let mut axes = Vec::new();
    while let Some(field) = reader.field()? {
        match field.number {
            shape::DIM => axes.push(reader.message(field, read_axis)?),
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(axes)
}

fn read_axis(reader: &mut Reader) -> Result<Axis> {
    let mut axis = Axis::from(AxisSize::Unknown);
    while let Some(field) = reader.field()? {
        match field.number {
            dimension::VALUE => axis.size = AxisSize::Value(reader.int(field)?),
            dimension::PARAM => axis.size = AxisSize::Named(reader.string(field)?),
            dimension::DENOTATION => axis.denotation = reader.string(field)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(axis)
}

fn read_item_type(reader: &mut Reader) -> Result<Box<Type>> {
    let mut item = TypeKind::Unspecified.into();
    while let Some(field) = reader.field()? {
        match field.number {
            container_type::ELEM_TYPE => item = reader.message(field, read_type)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(Box::new(item))
}

fn read_map_type(reader: &mut Reader) -> Result<TypeKind> {
    let (mut key, mut value) = (None, TypeKind::Unspecified.into());
    while let Some(field) = reader.field()? {
        match field.number {
            map_type::KEY_TYPE => key = element_type(reader.int(field)?)?,
            map_type::VALUE_TYPE => value = reader.message(field, read_type)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(TypeKind::Map { key, value: Box::new(value) })
}

fn read_opaque_type(reader: &mut Reader) -> Result<TypeKind> {
    let (mut domain, mut name) = Default::default();
    while let Some(field) = reader.field()? {
        match field.number {
            opaque_type::DOMAIN => domain = reader.string(field)?,
            opaque_type::NAME => name = reader.string(field)?,
            _ => _ = reader.skip(field)?,
        }
    }
    Ok(TypeKind::Opaque { domain, name })
}

pub(super) fn write_type(writer: &mut Writer, declared: &Type) {
    let item_type = |writer: &mut Writer, item| {
        writer.message(container_type::ELEM_TYPE, |writer| write_type(writer, item));
    };
    match &declared.kind {
        TypeKind::Tensor(tensor) => writer.message(ty::TENSOR, |w| write_tensor_type(w, tensor)),
        TypeKind::SparseTensor(tensor) => writer.message(ty::SPARSE_TENSOR, |w| write_tensor_type(w, tensor)),
        TypeKind::Sequence(item) => writer.message(ty::SEQUENCE, |w| item_type(w, item)),
        TypeKind::Optional(item) => writer.message(ty::OPTIONAL, |w| item_type(w, item)),
        TypeKind::Map { key, value } => writer.message(ty::MAP, |writer| {
            writer.int(map_type::KEY_TYPE, key.map_or(0, DType::code).into());
            writer.message(map_type::VALUE_TYPE, |writer| write_type(writer, value));
        }),
        TypeKind::Opaque { domain, name } => writer.message(ty::OPAQUE, |writer| {
            writer.text(opaque_type::DOMAIN, domain);
            writer.text(opaque_type::NAME, name);
        }),
        _ => {}
    }
    writer.text(ty::DENOTATION, &declared.denotation);
}

fn write_tensor_type(writer: &mut Writer, tensor: &TensorType) {
    writer.int(tensor_type::ELEM_TYPE, tensor.dtype.map_or(0, DType::code).into());
    if let Some(axes) = &tensor.shape {
        writer.message(tensor_type::SHAPE, |writer| {
            axes.iter().for_each(|axis| writer.message(shape::DIM, |writer| write_axis(writer, axis)));
        });
    }
}

fn write_axis(writer: &mut Writer, axis: &Axis) {
    match &axis.size {
        AxisSize::Value(size) => writer.int(dimension::VALUE, *size),
        AxisSize::Named(name) => writer.bytes(dimension::PARAM, name),
        AxisSize::Unknown => {}
    }
    writer.text(dimension::DENOTATION, &axis.denotation);
}
