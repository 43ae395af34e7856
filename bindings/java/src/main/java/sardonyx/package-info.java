/**
 * Loads, inspects, converts, verifies and runs ONNX models on a CPU.
 *
 * <pre>{@code
 * try (Model model = Model.load(Path.of("resnet50.onnx")); Session session = new Session(model)) {
 *     Map<String, Tensor> results = session.run(Map.of("input", Tensor.of(pixels, 1, 3, 224, 224)));
 *     float[] scores = results.get("output").toFloatArray();
 * }
 * }</pre>
 *
 * <p>A {@link sardonyx.Model} is the contents of a file, and a {@link sardonyx.Session} is a model made ready to
 * run. Both hold native memory, so close them. A {@link sardonyx.Tensor} is an ordinary Java object.
 *
 * <p>Every class may be used from any number of threads. A failure is a {@link sardonyx.SardonyxException}, and a
 * null argument is a {@link java.lang.NullPointerException}.
 */
package sardonyx;
