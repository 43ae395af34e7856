package sardonyx;

import java.nio.file.Path;

/** The operations that work on files. */
public final class Sardonyx {
    private Sardonyx() { }

    /**
     * Runs every model at a path on its test data, and compares the outputs with the stored ones.
     *
     * <p>The tolerances come from a {@code data.json} beside the model, or else are 1e-3 and 1e-7. Whatever goes
     * wrong, from a missing file to a wrong element, is a failure in the report and not an exception.
     *
     * @param path an {@code .onnx} file, a Model Zoo folder or {@code .tar.gz} archive, or a folder of those
     * @return what passed and what failed
     */
    public static Report verify(Path path) {
        return Native.verify(path.toFile().getPath(), false, 0, 0);
    }

    /**
     * Like {@link #verify(Path)}, where an element passes if {@code |got - expected| <= atol + rtol * |expected|}.
     *
     * @param path where the models are
     * @param rtol the relative tolerance
     * @param atol the absolute tolerance
     * @return what passed and what failed
     */
    public static Report verify(Path path, double rtol, double atol) {
        return Native.verify(path.toFile().getPath(), true, rtol, atol);
    }
}
