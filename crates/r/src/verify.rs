//! Checks Model Zoo folders, and reads their test data.

use sardonyx::{TestData, Value, VerifyOptions};
use sardonyx_tensor::err;
use savvy::{NullSexp, Sexp, savvy};
use serde_json::Value as Json;

use crate::errors::{Result, or_condition};
use crate::interrupt::interruptible;
use crate::lists::{list, named_list, record, string};
use crate::outputs::{Int64, to_named_list};

#[savvy]
fn verify(path: &str, rtol: Option<f64>, atol: Option<f64>) -> savvy::Result<Sexp> {
    or_condition(|| {
        let options = rtol.into_iter().fold(VerifyOptions::new(), VerifyOptions::rtol);
        let options = atol.into_iter().fold(options, VerifyOptions::atol);
        let report = interruptible(|run| Ok(sardonyx::verify_with(path, &options.run(run))))?;
        let models = serde_json::to_value(&report.models).map_err(|error| err!(Format, "{error}"))?;
        let fields = record(&[
            ("passed", &|| Ok(report.passed().try_into()?)),
            ("models", &|| from_json(&models)),
            ("text", &|| string(&report.to_string())),
        ])?;
        Ok(fields.into())
    })
}

fn from_json(json: &Json) -> Result<Sexp> {
    Ok(match json {
        Json::Null => NullSexp.into(),
        Json::Bool(truth) => (*truth).try_into()?,
        Json::Number(number) => number.as_f64().unwrap_or(f64::NAN).try_into()?,
        Json::String(text) => string(text)?,
        Json::Array(items) => list(items.iter(), from_json)?,
        Json::Object(fields) => {
            named_list(fields.iter().map(|(name, field)| (name.as_str(), field)), |_, field| {
                from_json(field)
            })?
            .into()
        }
    })
}

#[savvy]
fn load_test_data(path: &str, integer64: bool) -> savvy::Result<Sexp> {
    let by_name = |noun, values: &[(String, Value)]| {
        to_named_list(noun, values.iter().map(|(name, value)| (name.as_str(), value)), Int64::new(integer64))
    };
    let convert = |name: &str, set: &TestData| {
        let (inputs, outputs) = (|| by_name("input", &set.inputs), || by_name("output", &set.outputs));
        Ok(record(&[("inputs", &inputs), ("outputs", &outputs)]).map_err(|error| error.at(name))?.into())
    };
    or_condition(|| {
        let sets = sardonyx::load_test_data(path)?;
        Ok(named_list(sets.iter().map(|set| (set.name.as_str(), set)), convert)?.into())
    })
}
