package sardonyx;

/** The methods that {@code crates/java} implements. A model or a session is an address from a {@link Handle}. */
final class Native {
    static {
        NativeLibrary.load();
    }

    private Native() { }

    static native long loadFile(String path);

    static native long loadBytes(byte[] bytes);

    static native void freeModel(long model);

    static native Port[] inputs(long model);

    static native Port[] outputs(long model);

    static native Weight[] weights(long model);

    static native Tensor weight(long model, String name);

    /** Gives keys and values in turn. */
    static native String[] metadata(long model);

    static native long opset(long model);

    static native long convert(long model, long opset);

    static native void save(long model, String path);

    static native byte[] toBytes(long model);

    static native long newSession(long model, int threads);

    static native void freeSession(long session);

    static native String[] warnings(long session);

    /** Gives a value for each of the outputs. A timeout of 0 stands for none. */
    static native Value[] run(long session, String[] names, Value[] inputs, String[] outputs, long timeoutNanos);

    static native Tensor cast(Tensor tensor, int code);

    static native Report verify(String path, boolean hasTolerance, double rtol, double atol);
}
