package sardonyx;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertSame;
import static org.junit.Assert.assertThrows;
import static sardonyx.Fixtures.assertFails;
import static sardonyx.Fixtures.assertRefused;
import static sardonyx.Fixtures.dense;
import static sardonyx.Fixtures.path;
import static sardonyx.Fixtures.runDense;
import static sardonyx.Fixtures.session;

import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;

public class SessionTest {
    private static final Tensor ROW = Tensor.of(new float[] {1, 2, -3}, 1, 3);

    @Test
    public void runsABatchOfAnySize() {
        try (Session session = session("dense")) {
            for (int rows : new int[] {1, 7, 0, 300}) {
                float[] x = new float[3 * rows];
                for (int i = 0; i < x.length; i++) {
                    x[i] = i % 11 - 5;
                }
                assertArrayEquals(dense(x), runDense(session, x), 0);
            }
        }
    }

    @Test
    public void givesTheOutputsThatAreNamed() {
        try (Session session = session("dense")) {
            assertEquals(List.of("y", "best"), List.copyOf(session.run(Map.of("x", ROW)).keySet()));
            Map<String, Tensor> results = session.run(Map.of("x", ROW), "best", "y");
            assertEquals("{best=int64[1], y=float32[1, 2]}", results.toString());
            assertArrayEquals(new long[] {1}, results.get("best").toLongArray());
            assertEquals(List.of(), session.warnings());
        }
    }

    @Test
    public void checksItsInputs() {
        try (Session session = session("dense")) {
            assertRefused("did you mean \"x\"?", () -> session.run(Map.of("X", ROW)));
            assertRefused("is missing", () -> session.run(Map.of()));
            assertRefused("no output named \"z\"", () -> session.run(Map.of("x", ROW), "z"));
            assertRefused("takes float32", () -> session.run(Map.of("x", ROW.cast(DType.FLOAT64))));
            assertRefused("has shape [3]", () -> session.run(Map.of("x", Tensor.of(new float[3], 3))));
            assertThrows(NullPointerException.class, () -> session.run(Collections.singletonMap("x", null)));
            assertThrows(NullPointerException.class, () -> session.run(Map.of("x", ROW), (String) null));
        }
    }

    @Test
    public void passesStringsAsUtf8() {
        // The JVM's modified UTF-8 differs from the standard in NUL and in characters beyond the first plane.
        try (Session session = session("greet")) {
            Tensor names = Tensor.of(new String[] {"𝄞", "a\0b", "", "José"}, 4);
            String[] expected = {"¡Hola 😀 𝄞", "¡Hola 😀 a\0b", "¡Hola 😀 ", "¡Hola 😀 José"};
            assertArrayEquals(expected, session.run(Map.of("name", names)).get("greeting").toStringArray());
        }
    }

    @Test
    public void givesAClassifiersMaps() {
        try (Session session = session("iris_maps")) {
            Map<String, Tensor> inputs = Map.of("X", Tensor.of(new float[] {6, 2.75f, 4.25f, 1.25f}, 1, 4));
            Value row = session.runValues(inputs).get("output_probability").asSequence().get(0);
            Map<String, Float> probabilities = row.asMap(String.class, Float.class);
            assertEquals(List.of("setosa", "versicolor", "virginica"), List.copyOf(probabilities.keySet()));
            // From scikit-learn's predict_proba.
            assertEquals(0.9399727, probabilities.get("versicolor"), 1e-5);
            assertRefused("holds string", () -> row.asMap(Long.class, Float.class));
            assertRefused("is a map, not a tensor", row::asTensor);
            assertRefused("use runValues", () -> session.run(inputs));
        }
    }

    @Test
    public void takesSequencesMapsAndOptionals() {
        Tensor pair = Tensor.of(new float[] {1, 2}, 2);
        Map<String, Value> inputs = new HashMap<>(Map.of(
                "parts", Value.sequence(List.of(pair, Tensor.of(new float[] {3}, 1))),
                "features", Value.map(Tensor.of(new String[] {"b", "a"}, 2), pair),
                "maybe", Value.EMPTY));
        try (Session session = session("containers")) {
            Map<String, Value> results = session.runValues(inputs);
            assertArrayEquals(new float[] {1, 2, 3}, results.get("joined").asTensor().toFloatArray(), 0);
            assertArrayEquals(new float[] {2, 1}, results.get("vector").asTensor().toFloatArray(), 0);
            assertArrayEquals(new boolean[] {false}, results.get("given").asTensor().toBooleanArray());
            assertEquals("[float32[2], float32[1]]", results.get("same").toString());
            assertSame(Value.EMPTY, results.get("none"));

            inputs.put("maybe", pair);
            assertArrayEquals(new boolean[] {true}, session.run(inputs, "given").get("given").toBooleanArray());

            for (int depth = 0; depth < 100_000; depth++) {
                inputs.put("parts", Value.sequence(List.of(inputs.get("parts"))));
            }
            assertRefused("input \"parts\": its sequences are nested", () -> session.runValues(inputs));
        }
    }

    @Test
    public void survivesAPanic() {
        try (Model model = Model.load(path("dense"))) {
            // No public method can do this: the error about a bad input looks for a name that is not there.
            Value[] unnamed = {Tensor.of(new float[0], 0, Long.MAX_VALUE)};
            String[] none = {};
            Handle handle = model.newSession(1);
            ThrowingRunnable run = () -> handle.use(session -> Native.run(session, none, unnamed, none, 0));
            assertFails(SardonyxException.Kind.INTERNAL, "a bug in sardonyx: index out of bounds", run);
            handle.close();
            assertEquals(21, model.opset());
        }
    }

    @Test(timeout = 60_000)
    public void stopsAtItsTimeout() {
        SessionOptions options = new SessionOptions().threads(1).timeout(Duration.ofMillis(50));
        try (Model model = Model.load(path("count")); Session session = new Session(model, options)) {
            Map<String, Tensor> endless = Map.of("steps", Tensor.of(new long[] {Long.MAX_VALUE}));
            assertFails(SardonyxException.Kind.INTERRUPTED, "time", () -> session.run(endless));
        }
        assertRefused("positive", () -> options.timeout(Duration.ZERO));
        assertRefused("threads", () -> options.threads(-1));
    }
}
