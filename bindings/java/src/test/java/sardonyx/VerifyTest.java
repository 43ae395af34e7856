package sardonyx;

import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;
import static sardonyx.Fixtures.ZOO_FOLDER;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

public class VerifyTest {
    @Rule
    public final TemporaryFolder folder = new TemporaryFolder();

    @Test
    public void aWrongElementFailsUnlessTheToleranceAllowsIt() throws IOException {
        Path set = folder.newFolder("test_data_set_0").toPath();
        Path copy = set.getParent();
        Files.copy(ZOO_FOLDER.resolve("model.onnx"), copy.resolve("model.onnx"));
        for (String name : List.of("input_0.pb", "output_0.pb", "output_1.pb")) {
            Files.copy(ZOO_FOLDER.resolve("test_data_set_0").resolve(name), set.resolve(name));
        }
        assertTrue(Sardonyx.verify(copy).passed());

        // The file ends with the last probability, which is 0.93.
        byte[] expected = Files.readAllBytes(set.resolve("output_1.pb"));
        ByteBuffer.wrap(expected).order(ByteOrder.LITTLE_ENDIAN).putFloat(expected.length - 4, 0.5f);
        Files.write(set.resolve("output_1.pb"), expected);

        Report report = Sardonyx.verify(copy);
        assertFalse(report.passed());
        assertTrue(report.text(), report.text().contains("\"probabilities\" differs in 1 of 9 elements"));
        assertTrue(report.json(), report.json().contains("\"index\":[2,2]"));
        assertTrue(Sardonyx.verify(copy, 0, 0.5).passed());
        assertFalse(Sardonyx.verify(copy, 0.5, 0).passed());
    }

    @Test
    public void aFolderWithoutModelsFails() {
        assertFalse(Sardonyx.verify(folder.getRoot().toPath()).passed());
    }
}
