package sardonyx;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.function.ThrowingRunnable;

/** What the tests share. {@code bindings/models/make.py} shows what each model computes. */
final class Fixtures {
    static final Path ZOO_FOLDER = Path.of("../r/inst/extdata/iris");

    private Fixtures() { }

    static Path path(String model) {
        return Path.of("../models", model + ".onnx");
    }

    static Session session(String name) {
        try (Model model = Model.load(path(name))) {
            return new Session(model);
        }
    }

    /** What the model "dense" computes. */
    static float[] dense(float[] x) {
        float[] y = new float[x.length / 3 * 2];
        for (int row = 0; row < x.length / 3; row++) {
            y[2 * row] = x[3 * row] + 3 * x[3 * row + 1] + 5 * x[3 * row + 2] + 0.5f;
            y[2 * row + 1] = 2 * x[3 * row] + 4 * x[3 * row + 1] - 6 * x[3 * row + 2] - 1;
        }
        return y;
    }

    static float[] runDense(Session session, float[] x) {
        return session.run(Map.of("x", Tensor.of(x, x.length / 3, 3))).get("y").toFloatArray();
    }

    /** Passes a tensor through a model's input of an ONNX type. */
    static Tensor through(String type, Tensor tensor) {
        try (Model model = Model.load(path("identity")); Session session = new Session(model)) {
            Map<String, Tensor> inputs = new HashMap<>();
            model.inputs().forEach(port -> inputs.put(port.name(), Tensor.of(new int[0], 0).cast(port.dtype().get())));
            inputs.put("in_" + type, tensor);
            return session.run(inputs).get("out_" + type);
        }
    }

    static void assertFails(SardonyxException.Kind kind, String message, ThrowingRunnable call) {
        SardonyxException exception = assertThrows(SardonyxException.class, call);
        assertTrue(exception.getMessage(), exception.getMessage().contains(message));
        assertEquals(kind, exception.kind());
    }

    static void assertRefused(String message, ThrowingRunnable call) {
        assertFails(SardonyxException.Kind.INPUT, message, call);
    }
}
