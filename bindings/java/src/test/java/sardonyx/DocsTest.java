package sardonyx;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static sardonyx.Fixtures.session;

import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import javax.imageio.ImageIO;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Runs the example, and the code of docs/java.md. A test of the docs checks that each block stands here. */
public class DocsTest {
    private static final Path CHANNEL_MEANS = Fixtures.path("channel_means");

    @Rule
    public final TemporaryFolder temporary = new TemporaryFolder();

    @Test
    public void run() {
        Path file = CHANNEL_MEANS;
        float[] pixels = new float[3 * 224 * 224];
        pixels[224 * 224] = 224 * 224;
        float[] scores;

        try (Model model = Model.load(file); Session session = new Session(model)) {
            Map<String, Tensor> results = session.run(Map.of("input", Tensor.of(pixels, 1, 3, 224, 224)));
            scores = results.get("output").toFloatArray();
        }

        assertArrayEquals(new float[] {0, 1, 0}, scores, 1e-6f);
    }

    @Test
    public void reuseABuffer() {
        float[] pixels = new float[3 * 224 * 224];
        pixels[0] = 224 * 224;
        try (Session session = session("channel_means")) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(3 * 224 * 224 * Float.BYTES).order(ByteOrder.nativeOrder());
            Map<String, Tensor> inputs = Map.of("input", Tensor.wrap(DType.FLOAT32, buffer, 1, 3, 224, 224));

            buffer.asFloatBuffer().put(pixels);
            Tensor scores = session.run(inputs).get("output");

            assertArrayEquals(new float[] {1, 0, 0}, scores.toFloatArray(), 1e-6f);
        }
    }

    @Test
    public void readAClassifiersMaps() {
        try (Session session = session("iris_maps")) {
            Tensor flowers = Tensor.of(new float[] {5.0f, 3.5f, 1.5f, 0.25f}, 1, 4);
            List<Value> rows = session.runValues(Map.of("X", flowers)).get("output_probability").asSequence();
            Map<String, Float> probabilities = rows.get(0).asMap(String.class, Float.class);

            // From scikit-learn's predict_proba.
            assertEquals(0.9788037, probabilities.get("setosa"), 1e-5);
        }
    }

    @Test
    public void verify() {
        Path folder = Fixtures.ZOO_FOLDER;

        Report report = Sardonyx.verify(folder);
        if (!report.passed()) {
            throw new IllegalStateException(report.text());
        }
    }

    @Test
    public void theExampleClassifiesAPhoto() throws IOException, InterruptedException {
        // Orange, between blue margins that the crop must leave out.
        BufferedImage photo = new BufferedImage(600, 300, BufferedImage.TYPE_INT_RGB);
        for (int i = 0; i < 600 * 300; i++) {
            photo.setRGB(i % 600, i / 600, Math.abs(i % 600 - 300) < 150 ? 0xff8000 : 0x0000ff);
        }
        Path picture = temporary.newFile("photo.png").toPath();
        ImageIO.write(photo, "png", picture.toFile());
        Path labels = Files.write(temporary.newFile().toPath(), List.of("red", "green", "blue"));

        String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
        String classPath = System.getProperty("java.class.path");
        Process example = new ProcessBuilder(java, "-cp", classPath, "examples/ClassifyPhoto.java",
                CHANNEL_MEANS.toString(), picture.toString(), labels.toString()).redirectErrorStream(true).start();
        String printed = new String(example.getInputStream().readAllBytes(), StandardCharsets.UTF_8);

        // The softmax of the normalised colour, which is (2.249, 0.205, -1.804).
        assertEquals(List.of(" 87.2%  red", " 11.3%  green", "  1.5%  blue"), printed.lines().toList());
        assertEquals(0, example.waitFor());
    }
}
