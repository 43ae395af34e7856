package sardonyx;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A model that is ready to run: optimised, with its weights packed for this processor.
 *
 * <p>Build one and share it: any number of threads may run it at once, each with inputs of its own shapes. After
 * {@link #close}, every other method throws {@link IllegalStateException}.
 */
public final class Session implements AutoCloseable {
    private final String[] outputNames;
    private final long timeoutNanos;
    private final Handle handle;

    /**
     * Prepares a model to run on all cores. If it has operators that are not supported, the exception lists them all.
     *
     * @param model may be closed afterwards
     */
    public Session(Model model) {
        this(model, new SessionOptions());
    }

    /**
     * Like {@link #Session(Model)}, with limits on threads and time.
     *
     * @param model may be closed afterwards
     * @param options the limits
     */
    public Session(Model model, SessionOptions options) {
        outputNames = model.outputs().stream().map(Port::name).toArray(String[]::new);
        timeoutNanos = options.timeoutNanos;
        handle = model.newSession(options.threads);
    }

    /**
     * Runs the model for outputs that are tensors. Names, types and shapes are checked first, and nothing is converted.
     *
     * @param inputs by name
     * @param outputs the names of the outputs to compute, or none for all
     * @return the outputs by name, in order
     */
    public Map<String, Tensor> run(Map<String, ? extends Value> inputs, String... outputs) {
        Map<String, Tensor> tensors = new LinkedHashMap<>();
        runValues(inputs, outputs).forEach((name, value) -> {
            if (!(value instanceof Tensor)) {
                throw SardonyxException.input("output \"" + name + "\" is " + value.describe() + ", not a tensor",
                        "use runValues, or name the outputs that you want");
            }
            tensors.put(name, (Tensor) value);
        });
        return tensors;
    }

    /**
     * Like {@link #run}, for outputs of any kind, such as a classifier's sequence of maps.
     *
     * @param inputs by name
     * @param outputs the names of the outputs to compute, or none for all
     * @return the outputs by name, in order
     */
    public Map<String, Value> runValues(Map<String, ? extends Value> inputs, String... outputs) {
        // A snapshot, so that names and values stay paired even if another thread changes the map.
        Map.Entry<?, ?>[] entries = inputs.entrySet().toArray(new Map.Entry<?, ?>[0]);
        String[] names = new String[entries.length];
        Value[] values = new Value[entries.length];
        for (int i = 0; i < entries.length; i++) {
            String name = (String) Objects.requireNonNull(entries[i].getKey(), "an input's name is null");
            names[i] = name;
            values[i] = (Value) Objects.requireNonNull(entries[i].getValue(), () -> "input \"" + name + "\" is null");
        }
        String[] wanted = outputs.length == 0 ? outputNames : List.of(outputs).toArray(new String[0]);

        Value[] results = handle.use(session -> Native.run(session, names, values, wanted, timeoutNanos));
        Map<String, Value> byName = new LinkedHashMap<>();
        for (int i = 0; i < wanted.length; i++) {
            byName.put(wanted[i], results[i]);
        }
        return byName;
    }

    /** {@return warnings to show to the user, such as that the model's opset is newer than this release knows} */
    public List<String> warnings() {
        return List.of(handle.use(Native::warnings));
    }

    /** Refuses new runs, and frees the session once those under way have finished. Closing twice is harmless. */
    @Override
    public void close() {
        handle.close();
    }
}
