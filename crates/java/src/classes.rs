//! The members of the Java classes that Rust uses. The `jni` crate checks each against its class, on first use.

use jni::bind_java_type;

bind_java_type! { pub JValue => sardonyx.Value, fields { static empty { sig = JValue, name = "EMPTY" } } }

bind_java_type! {
    pub JTensor => sardonyx.Tensor,
    type_map = { JValue => sardonyx.Value },
    is_instance_of = { JValue },
    constructors { fn new(code: jint, shape: jlong[], array: jbyte[], strings: JString[]) },
    fields { code: jint, shape: jlong[], array: jbyte[], buffer: JByteBuffer, strings: JString[] },
}

bind_java_type! {
    pub JSequenceValue => sardonyx.SequenceValue,
    type_map = { JValue => sardonyx.Value },
    is_instance_of = { JValue },
    constructors { fn new(items: JValue[]) },
    fields { items: JValue[] },
}

bind_java_type! {
    pub JMapValue => sardonyx.MapValue,
    type_map = { JValue => sardonyx.Value, JTensor => sardonyx.Tensor },
    is_instance_of = { JValue },
    constructors { fn new(keys: JTensor, values: JTensor) },
    fields { keys: JTensor, values: JTensor },
}

bind_java_type! {
    pub JPort => sardonyx.Port,
    constructors { fn new(name: JString, ty: JString, code: jint, sizes: jlong[], labels: JString[]) },
}

bind_java_type! {
    pub JWeight => sardonyx.Weight,
    constructors { fn new(name: JString, code: jint, shape: jlong[]) },
}

bind_java_type! {
    pub JReport => sardonyx.Report,
    constructors { fn new(passed: jboolean, text: JString, json: JString) },
}

bind_java_type! {
    pub JSardonyxException => sardonyx.SardonyxException,
    is_instance_of = { JThrowable },
    constructors { fn new(kind: JString, message: JString) },
}
