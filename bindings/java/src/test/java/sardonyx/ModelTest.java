package sardonyx;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static sardonyx.Fixtures.assertFails;
import static sardonyx.Fixtures.assertRefused;
import static sardonyx.Fixtures.dense;
import static sardonyx.Fixtures.path;
import static sardonyx.Fixtures.runDense;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;
import sardonyx.SardonyxException.Kind;

public class ModelTest {
    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();

    private static void assertIsDense(Model loaded) {
        float[] x = {1, 2, 3, -4, 5, 0.5f};
        try (Model model = loaded; Session session = new Session(model)) {
            assertArrayEquals(dense(x), runDense(session, x), 0);
        }
    }

    @Test
    public void loadsFromAFileBytesOrAStream() throws IOException {
        assertIsDense(Model.load(path("dense")));
        assertIsDense(Model.load(path("dense").toFile()));
        assertIsDense(Model.load(Files.readAllBytes(path("dense"))));
        try (InputStream stream = Files.newInputStream(path("dense"))) {
            assertIsDense(Model.load(stream));
        }
    }

    @Test
    public void reportsAMissingOrDamagedFile() throws IOException {
        byte[] truncated = Arrays.copyOf(Files.readAllBytes(path("dense")), 100);
        assertFails(Kind.FORMAT, "", () -> Model.load(truncated));
        assertFails(Kind.IO, "absent.onnx", () -> Model.load(path("absent")));
        assertThrows(NullPointerException.class, () -> Model.load((byte[]) null));
    }

    @Test
    public void listsItsInterface() {
        try (Model model = Model.load(path("dense"))) {
            Optional<List<Dim>> shape = Optional.of(List.of(new Dim(-1, "batch"), new Dim(3, "")));
            Port input = new Port("x", "float32[batch, 3]", Optional.of(DType.FLOAT32), shape);
            assertEquals(List.of(input), model.inputs());
            assertEquals("[y float32[batch, 2], best int64[batch]]", model.outputs().toString());
            assertEquals(Map.of("purpose", "test"), model.metadata());
        }
    }

    @Test
    public void tellsAScalarFromAnUnknownShape() {
        try (Model scalars = Model.load(path("count")); Model containers = Model.load(path("containers"))) {
            assertEquals(Optional.of(List.of()), scalars.inputs().get(0).shape());
            assertEquals(Optional.empty(), containers.inputs().get(0).shape());
            assertEquals(Optional.empty(), containers.inputs().get(0).dtype());
        }
    }

    @Test
    public void listsAndReadsItsWeights() {
        try (Model model = Model.load(path("dense"))) {
            assertEquals("[w float32[3, 2], b float32[2]]", model.weights().toString());
            assertArrayEquals(new float[] {1, 2, 3, 4, 5, -6}, model.weight("w").toFloatArray(), 0);
            assertRefused("did you mean \"w\"?", () -> model.weight("W"));
        }
    }

    @Test
    public void convertsAndSaves() {
        Path file = folder.getRoot().toPath().resolve("old.onnx");
        try (Model model = Model.load(path("dense")); Model old = model.convert(11)) {
            old.save(file);
            assertEquals(21, model.opset());
            assertIsDense(Model.load(old.toBytes()));
            assertThrows(SardonyxException.class, () -> model.convert(-1));
            assertFails(Kind.IO, "old.onnx", () -> model.save(file.resolve("under-a-file.onnx")));
        }
        Model saved = Model.load(file);
        assertEquals(11, saved.opset());
        assertIsDense(saved);
    }

    @Test
    public void canBeInspectedIfItCannotRun() {
        try (Model model = Model.load(path("unsupported"))) {
            assertEquals("x", model.inputs().get(0).name());
            assertFails(Kind.UNSUPPORTED, "Shift", () -> new Session(model));
        }
    }

    @Test
    public void refusesUseAfterClose() {
        Model model = Model.load(path("dense"));
        model.close();
        model.close();
        assertThrows(IllegalStateException.class, model::inputs);
        assertThrows(IllegalStateException.class, () -> model.convert(11));
        assertThrows(IllegalStateException.class, () -> new Session(model));
    }
}
