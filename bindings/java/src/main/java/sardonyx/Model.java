package sardonyx;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * An ONNX model. It never changes, and can be inspected and saved whether or not it can run.
 *
 * <p>After {@link #close}, every other method throws {@link IllegalStateException}.
 */
public final class Model implements AutoCloseable {
    private final Handle handle;

    private Model(long address) {
        handle = new Handle("model", address, Native::freeModel);
    }

    /**
     * Loads a model, and finds its external data in its folder.
     *
     * <p>A large file stays open, and its weights are read when they are needed. If the file has been written to by
     * then, that fails.
     *
     * @param path a file of the default file system
     * @return the model
     */
    public static Model load(Path path) {
        return load(path.toFile());
    }

    /**
     * Like {@link #load(Path)}.
     *
     * @param file the model's file
     * @return the model
     */
    public static Model load(File file) {
        return load(file.getPath());
    }

    /**
     * Like {@link #load(Path)}.
     *
     * @param path the path of the model's file
     * @return the model
     */
    public static Model load(String path) {
        return new Model(Native.loadFile(Objects.requireNonNull(path, "path")));
    }

    /**
     * Decodes a model that has no external data.
     *
     * @param bytes the contents of an {@code .onnx} file, which are copied
     * @return the model
     */
    public static Model load(byte[] bytes) {
        return new Model(Native.loadBytes(Objects.requireNonNull(bytes, "bytes")));
    }

    /**
     * Reads a model that has no external data, such as a resource of a jar.
     *
     * @param stream is read to its end, and left open
     * @return the model
     * @throws IOException if the stream throws it
     */
    public static Model load(InputStream stream) throws IOException {
        return load(stream.readAllBytes());
    }

    /** {@return the inputs that a run needs} */
    public List<Port> inputs() {
        return List.of(handle.use(Native::inputs));
    }

    /** {@return the declared outputs} */
    public List<Port> outputs() {
        return List.of(handle.use(Native::outputs));
    }

    /** {@return the dense initializers of the main graph, without reading their elements} */
    public List<Weight> weights() {
        return List.of(handle.use(Native::weights));
    }

    /**
     * Reads the elements of a weight.
     *
     * @param name that of one of the {@link #weights}
     * @return a copy of the weight
     */
    public Tensor weight(String name) {
        Objects.requireNonNull(name, "name");
        return handle.use(model -> Native.weight(model, name));
    }

    /** {@return the keys and values that the model's author attached to it} */
    public Map<String, String> metadata() {
        String[] pairs = handle.use(Native::metadata);
        Map<String, String> metadata = new LinkedHashMap<>();
        for (int i = 0; i < pairs.length; i += 2) {
            metadata.put(pairs[i], pairs[i + 1]);
        }
        return Collections.unmodifiableMap(metadata);
    }

    /** {@return the version of the default domain's opset, or 0 if the model does not import it} */
    public long opset() {
        return handle.use(Native::opset);
    }

    /**
     * Converts the model to another opset of the default domain.
     *
     * <p>An operator that the opset lacks is decomposed into older ones. The exception lists each node for which that
     * cannot be done, and names the lowest opset that would work.
     *
     * @param opset the version to convert to
     * @return a new model, which shares this one's weights and is closed separately
     */
    public Model convert(long opset) {
        return handle.use(model -> new Model(Native.convert(model, opset)));
    }

    /**
     * Saves the model, with external data if it is over 2 GB. The file is replaced whole or not at all.
     *
     * @param path a file of the default file system, which may be the one that the model came from
     */
    public void save(Path path) {
        String file = path.toFile().getPath();
        handle.use(model -> {
            Native.save(model, file);
            return null;
        });
    }

    /** {@return the contents of an {@code .onnx} file with the weights in it, which must be under 2 GB} */
    public byte[] toBytes() {
        return handle.use(Native::toBytes);
    }

    /** Frees the model, once the calls under way have returned. Its sessions stay usable. Closing twice is harmless. */
    @Override
    public void close() {
        handle.close();
    }

    Handle newSession(int threads) {
        return handle.use(model -> new Handle("session", Native.newSession(model, threads), Native::freeSession));
    }
}
