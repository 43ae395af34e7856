import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import sardonyx.Model;
import sardonyx.Port;
import sardonyx.Session;
import sardonyx.SessionOptions;
import sardonyx.Tensor;

/**
 * Times a call from Java, from a float[] to a float[], and shows whether runs or sessions leak. The model has one input
 * of floats. The heap is fixed and touched at the start, so that resident memory shows native growth alone.
 *
 * <pre>
 * java -Xms64m -Xmx64m -XX:+AlwaysPreTouch -cp bindings/java/target/sardonyx-0.1.0.jar bench/calls/Calls.java MODEL
 * </pre>
 */
public final class Calls {
    private static final int RUNS = 100_000;
    private static final int SESSIONS = 1000;
    private static final int SLICES = 100;
    private static final SessionOptions ONE_THREAD = new SessionOptions().threads(1);

    private final Path path;
    private final String input;
    private final String output;
    private final long[] shape;
    private final float[] elements;

    private Calls(Path path) {
        this.path = path;
        try (Model model = Model.load(path)) {
            Port port = model.inputs().get(0);
            input = port.name();
            output = model.outputs().get(0).name();
            shape = port.shape().orElseThrow().stream().mapToLong(dim -> dim.isDynamic() ? 1 : dim.size()).toArray();
        }
        elements = new float[Math.toIntExact(Arrays.stream(shape).reduce(1, Math::multiplyExact))];
        Arrays.fill(elements, 0.5f);
    }

    public static void main(String[] args) throws IOException {
        Calls calls = new Calls(Path.of(args[0]));
        try (Model model = Model.load(calls.path); Session session = new Session(model, ONE_THREAD)) {
            measure("run", RUNS, () -> calls.run(session));
        }
        measure("session", SESSIONS, calls::openAndRun);
    }

    private void run(Session session) {
        session.run(Map.of(input, Tensor.of(elements, shape))).get(output).toFloatArray();
    }

    private void openAndRun() {
        try (Model model = Model.load(path); Session session = new Session(model, ONE_THREAD)) {
            run(session);
        }
    }

    /** Makes the calls twice: first for the JIT compiler, and then for the figures. */
    private static void measure(String name, int count, Runnable call) throws IOException {
        medianMicroseconds(count, call);
        double before = residentMebibytes();
        double time = medianMicroseconds(count, call);
        System.out.printf(Locale.ROOT, "%s: %d calls, %.2f us each, resident %.1f MiB before and %.1f MiB after%n",
                name, count, time, before, residentMebibytes());
    }

    private static double medianMicroseconds(int count, Runnable call) {
        double[] times = new double[SLICES];
        for (int slice = 0; slice < SLICES; slice++) {
            long start = System.nanoTime();
            for (int i = 0; i < count / SLICES; i++) {
                call.run();
            }
            times[slice] = (System.nanoTime() - start) / 1e3 / (count / SLICES);
        }
        Arrays.sort(times);
        return times[SLICES / 2];
    }

    private static double residentMebibytes() throws IOException {
        String status = Files.readString(Path.of("/proc/self/status"));
        return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1")) / 1024.0;
    }
}
