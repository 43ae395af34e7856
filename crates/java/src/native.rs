//! The methods of `sardonyx.Native`. Each converts its arguments, makes one call, and converts the result.

use std::time::Duration;

use jni::objects::{JByteArray, JClass, JObjectArray, JString};
use jni::{Env, bind_java_type};
use sardonyx::{Model, RunOptions, Session, SessionOptions, VerifyOptions};
use sardonyx_tensor::err;

use crate::arrays::{new_bytes, new_objects, new_strings, read_objects, read_strings};
use crate::classes::{JPort, JReport, JTensor, JValue, JWeight};
use crate::errors::{Failure, Result, Throw};
use crate::handle::Handle;
use crate::ports::{new_ports, new_weight};
use crate::values::{dtype_of, new_tensor, new_value, read_tensor, read_value};

type ModelHandle = Handle<Model>;
type SessionHandle = Handle<Session>;
type Strings<'l> = JObjectArray<'l, JString<'l>>;
type Ports<'l> = JObjectArray<'l, JPort<'l>>;
type Values<'l> = JObjectArray<'l, JValue<'l>>;

bind_java_type! {
    Native => sardonyx.Native,
    type_map = {
        unsafe ModelHandle => long,
        unsafe SessionHandle => long,
        JPort => sardonyx.Port,
        JReport => sardonyx.Report,
        JTensor => sardonyx.Tensor,
        JValue => sardonyx.Value,
        JWeight => sardonyx.Weight,
    },
    native_methods_error_policy = Throw,
    native_methods {
        static extern fn load_file(path: JString) -> ModelHandle,
        static extern fn load_bytes(bytes: jbyte[]) -> ModelHandle,
        static extern fn free_model(model: ModelHandle),
        static extern fn inputs(model: ModelHandle) -> JPort[],
        static extern fn outputs(model: ModelHandle) -> JPort[],
        static extern fn weights(model: ModelHandle) -> JWeight[],
        static extern fn weight(model: ModelHandle, name: JString) -> JTensor,
        static extern fn metadata(model: ModelHandle) -> JString[],
        static extern fn opset(model: ModelHandle) -> jlong,
        static extern fn convert(model: ModelHandle, opset: jlong) -> ModelHandle,
        static extern fn save(model: ModelHandle, path: JString),
        static extern fn to_bytes(model: ModelHandle) -> jbyte[],
        static extern fn new_session(model: ModelHandle, threads: jint) -> SessionHandle,
        static extern fn free_session(session: SessionHandle),
        static extern fn warnings(session: SessionHandle) -> JString[],
        static extern fn run(
            session: SessionHandle, names: JString[], inputs: JValue[], outputs: JString[], timeout_nanos: jlong
        ) -> JValue[],
        static extern fn cast(tensor: JTensor, code: jint) -> JTensor,
        static extern fn verify(path: JString, has_tolerance: jboolean, rtol: jdouble, atol: jdouble) -> JReport,
    },
}

impl NativeNativeInterface for NativeAPI {
    type Error = Failure;

    fn load_file(env: &mut Env, _: JClass, path: JString) -> Result<ModelHandle> {
        Ok(Handle::new(Model::load(path.try_to_string(env)?)?))
    }

    fn load_bytes(env: &mut Env, _: JClass, bytes: JByteArray) -> Result<ModelHandle> {
        Ok(Handle::new(Model::from_bytes(env.convert_byte_array(bytes)?)?))
    }

    fn free_model(_: &mut Env, _: JClass, model: ModelHandle) -> Result<()> {
        model.free();
        Ok(())
    }

    fn inputs<'l>(env: &mut Env<'l>, _: JClass, model: ModelHandle) -> Result<Ports<'l>> {
        new_ports(env, model.inputs())
    }

    fn outputs<'l>(env: &mut Env<'l>, _: JClass, model: ModelHandle) -> Result<Ports<'l>> {
        new_ports(env, model.outputs())
    }

    fn weights<'l>(
        env: &mut Env<'l>,
        _: JClass,
        model: ModelHandle,
    ) -> Result<JObjectArray<'l, JWeight<'l>>> {
        new_objects::<JWeight, _>(env, model.weights(), new_weight)
    }

    fn weight<'l>(env: &mut Env<'l>, _: JClass, model: ModelHandle, name: JString) -> Result<JTensor<'l>> {
        let tensor = model.weight(&name.try_to_string(env)?)?.read()?;
        new_tensor(env, &tensor)
    }

    fn metadata<'l>(env: &mut Env<'l>, _: JClass, model: ModelHandle) -> Result<Strings<'l>> {
        new_strings(env, &model.metadata().flat_map(|(key, value)| [key, value]).collect::<Vec<_>>())
    }

    fn opset(_: &mut Env, _: JClass, model: ModelHandle) -> Result<i64> {
        Ok(model.opsets().iter().find(|(domain, _)| domain.is_empty()).map_or(0, |&(_, version)| version))
    }

    fn convert(_: &mut Env, _: JClass, model: ModelHandle, opset: i64) -> Result<ModelHandle> {
        Ok(Handle::new(model.convert(opset)?))
    }

    fn save(env: &mut Env, _: JClass, model: ModelHandle, path: JString) -> Result<()> {
        Ok(model.save(path.try_to_string(env)?)?)
    }

    fn to_bytes<'l>(env: &mut Env<'l>, _: JClass, model: ModelHandle) -> Result<JByteArray<'l>> {
        new_bytes(env, &model.to_bytes()?)
    }

    fn new_session(_: &mut Env, _: JClass, model: ModelHandle, threads: i32) -> Result<SessionHandle> {
        let options = SessionOptions::new().threads(threads.unsigned_abs() as usize);
        Ok(Handle::new(Session::with_options(&*model, &options)?))
    }

    fn free_session(_: &mut Env, _: JClass, session: SessionHandle) -> Result<()> {
        session.free();
        Ok(())
    }

    fn warnings<'l>(env: &mut Env<'l>, _: JClass, session: SessionHandle) -> Result<Strings<'l>> {
        new_strings(env, session.warnings())
    }

    fn run<'l>(
        env: &mut Env<'l>,
        _: JClass,
        session: SessionHandle,
        names: Strings<'l>,
        inputs: Values<'l>,
        outputs: Strings<'l>,
        timeout_nanos: i64,
    ) -> Result<Values<'l>> {
        let (names, outputs) = (read_strings(env, &names)?, read_strings(env, &outputs)?);
        let inputs = read_objects(env, &inputs, |env, index, input| {
            read_value(env, &input, 0).map_err(|failure| failure.at(format_args!("input {:?}", names[index])))
        })?;
        let options = match timeout_nanos {
            0 => RunOptions::new(),
            nanos => RunOptions::new().timeout(Duration::from_nanos(nanos.unsigned_abs())),
        };
        // The run borrows the inputs, so that this thread, which the JVM knows, releases their direct buffers.
        let results = session.run_for(&outputs, names.iter().zip(&inputs), &options)?;
        new_objects::<JValue, _>(env, results.iter(), |env, (name, value)| {
            new_value(env, value).map_err(|failure| failure.at(format_args!("output {name:?}")))
        })
    }

    fn cast<'l>(env: &mut Env<'l>, _: JClass, tensor: JTensor, code: i32) -> Result<JTensor<'l>> {
        let converted = read_tensor(env, &tensor)?.cast(dtype_of(code)?)?;
        new_tensor(env, &converted)
    }

    fn verify<'l>(
        env: &mut Env<'l>,
        _: JClass,
        path: JString,
        has_tolerance: bool,
        rtol: f64,
        atol: f64,
    ) -> Result<JReport<'l>> {
        let options = VerifyOptions::new();
        let options = if has_tolerance { options.rtol(rtol).atol(atol) } else { options };
        let report = sardonyx::verify_with(path.try_to_string(env)?, &options);
        let json = serde_json::to_string(&report).map_err(|error| err!(Format, "{error}"))?;
        let (text, json) = (env.new_string(report.to_string())?, env.new_string(json)?);
        Ok(JReport::new(env, report.passed(), text, json)?)
    }
}
