//! What Parquet's stored values mean: unsigned integers, decimals, dates and text.

use chrono::{DateTime, NaiveTime, TimeDelta};
use itertools::Itertools;
use parquet::basic::{ConvertedType as Old, LogicalType, TimeUnit};
use parquet::schema::types::Type;
use sardonyx_tensor::f16;

use super::column::Values;
use crate::Scalar;
use crate::json::Json;

const NANOSECONDS: i128 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Plain,
    Unsigned,
    Half,
    Uuid,
    /// With the number of digits after the point.
    Decimal(usize),
    Date,
    /// With the nanoseconds in a unit.
    Time(i128),
    /// With the nanoseconds in a unit, and whether it is in UTC.
    Timestamp(i128, bool),
}

impl Meaning {
    pub fn of(leaf: &Type) -> Self {
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1_000_000,
            TimeUnit::MICROS => 1_000,
            TimeUnit::NANOS => 1,
        };
        match (leaf.get_basic_info().logical_type_ref(), leaf.get_basic_info().converted_type()) {
            (Some(LogicalType::Float16), _) => Self::Half,
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Time(time)), _) => Self::Time(nanoseconds(&time.unit)),
            (Some(LogicalType::Timestamp(time)), _) => {
                Self::Timestamp(nanoseconds(&time.unit), time.is_adjusted_to_u_t_c)
            }
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::DECIMAL) => Self::Decimal(leaf.get_scale().clamp(0, 256) as usize),
            (_, Old::DATE) => Self::Date,
            (_, Old::TIME_MILLIS) => Self::Time(1_000_000),
            (_, Old::TIME_MICROS) => Self::Time(1_000),
            (_, Old::TIMESTAMP_MILLIS) => Self::Timestamp(1_000_000, true),
            (_, Old::TIMESTAMP_MICROS) => Self::Timestamp(1_000, true),
            _ => Self::Plain,
        }
    }

    /// The value, unless it has to be spelled out.
    #[inline]
    pub fn scalar(self, values: &Values, index: usize) -> Option<Scalar<'_>> {
        Some(match (values, self) {
            (Values::Float(values), _) => Scalar::Float(values[index].into()),
            (Values::Double(values), _) => Scalar::Float(values[index]),
            (Values::Bool(values), _) => Scalar::Bool(values[index]),
            (Values::Int32(values), Self::Plain) => Scalar::Int(values[index].into()),
            (Values::Int64(values), Self::Plain) => Scalar::Int(values[index].into()),
            (Values::Int32(values), Self::Unsigned) => Scalar::Int(values[index].cast_unsigned().into()),
            (Values::Int64(values), Self::Unsigned) => Scalar::Int(values[index].cast_unsigned().into()),
            (Values::Fixed(values), Self::Half) => {
                Scalar::Float(f16::from_le_bytes(values[index].data().try_into().ok()?).into())
            }
            (Values::Bytes(values), Self::Plain) => Scalar::Text(values[index].as_utf8().ok()?),
            _ => return None,
        })
    }

    /// A decimal is its exact digits, a time is in ISO 8601, and other bytes are hexadecimal.
    pub fn json(self, values: &Values, index: usize) -> Json {
        let of_bytes = |bytes: &[u8]| match (self, bytes) {
            (Self::Decimal(_), [first, rest @ ..]) if rest.len() < 16 => self.spell(
                rest.iter()
                    .fold(first.cast_signed().into(), |value: i128, &byte| value << 8 | i128::from(byte)),
            ),
            _ => {
                let dash = |at| if self == Self::Uuid && [4, 6, 8, 10].contains(&at) { "-" } else { "" };
                let prefix = if self == Self::Uuid { "" } else { "0x" };
                format!(
                    "{prefix}{}",
                    bytes
                        .iter()
                        .enumerate()
                        .format_with("", |(at, byte), f| f(&format_args!("{}{byte:02x}", dash(at))))
                )
            }
        };
        match (self.scalar(values, index), values) {
            (Some(Scalar::Bool(truth)), _) => Json::Bool(truth),
            (Some(Scalar::Int(value)), _) => Json::Int(value),
            (Some(Scalar::Float(value)), _) => Json::Float(value),
            (Some(Scalar::Text(text)), _) => Json::Text(text.into()),
            (_, Values::Int32(values)) => Json::Text(self.spell(values[index].into())),
            (_, Values::Int64(values)) => Json::Text(self.spell(values[index].into())),
            (_, Values::Int96(values)) => {
                let (seconds, time) = (values[index].to_seconds(), values[index].data());
                let fraction = (i128::from(time[1]) << 32 | i128::from(time[0])) % NANOSECONDS;
                Json::Text(Self::Timestamp(1, false).spell(i128::from(seconds) * NANOSECONDS + fraction))
            }
            (_, Values::Bytes(values)) => Json::Text(of_bytes(values[index].data())),
            (_, Values::Fixed(values)) => Json::Text(of_bytes(values[index].data())),
            _ => Json::Null,
        }
    }

    fn spell(self, value: i128) -> String {
        let moment = |nanoseconds: i128| {
            DateTime::from_timestamp(
                nanoseconds.div_euclid(NANOSECONDS).try_into().ok()?,
                nanoseconds.rem_euclid(NANOSECONDS) as u32,
            )
        };
        let spelled = match self {
            Self::Decimal(scale @ 1..) => {
                let digits = format!("{:01$}", value.unsigned_abs(), scale + 1);
                let (whole, fraction) = digits.split_at(digits.len() - scale);
                Some(format!("{}{whole}.{fraction}", if value < 0 { "-" } else { "" }))
            }
            Self::Date => moment(value * 86_400 * NANOSECONDS).map(|day| day.date_naive().to_string()),
            Self::Time(unit) => (value * unit)
                .try_into()
                .ok()
                .map(|since| (NaiveTime::MIN + TimeDelta::nanoseconds(since)).to_string()),
            Self::Timestamp(unit, is_utc) => moment(value * unit)
                .map(|time| format!("{:?}{}", time.naive_utc(), if is_utc { "Z" } else { "" })),
            _ => None,
        };
        spelled.unwrap_or_else(|| value.to_string())
    }
}
