import java.awt.Graphics2D;
import java.awt.Image;
import java.awt.image.BufferedImage;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import sardonyx.Model;
import sardonyx.Session;
import sardonyx.Tensor;

/**
 * Names what a photo shows, with ResNet-50 or another ImageNet classifier that gives logits.
 *
 * <pre>
 * java -cp bindings/java/target/sardonyx-0.1.0.jar bindings/java/examples/ClassifyPhoto.java \
 *     resnet50.onnx cat.jpg classes.txt
 * </pre>
 */
public final class ClassifyPhoto {
    private static final int SIZE = 224;
    private static final int SHOWN = 5;
    /** The share of the photo's shorter side that the crop keeps. */
    private static final double CROP = 0.875;
    /** The statistics of ImageNet's red, green and blue. */
    private static final float[] MEAN = {0.485f, 0.456f, 0.406f};
    private static final float[] DEVIATION = {0.229f, 0.224f, 0.225f};

    private ClassifyPhoto() { }

    public static void main(String[] args) throws IOException {
        if (args.length != 3) {
            System.err.println("usage: ClassifyPhoto MODEL PHOTO LABELS, where LABELS has a class on each line");
            System.exit(2);
        }
        BufferedImage photo = ImageIO.read(new File(args[1]));
        if (photo == null) {
            throw new IOException(args[1] + " is not a picture that Java can read");
        }
        List<String> labels = Files.readAllLines(Path.of(args[2]));

        try (Model model = Model.load(Path.of(args[0])); Session session = new Session(model)) {
            String input = model.inputs().get(0).name();
            String output = model.outputs().get(0).name();
            Tensor pixels = Tensor.of(normalized(centerCrop(photo)), 1, 3, SIZE, SIZE);
            printLikeliest(session.run(Map.of(input, pixels), output).get(output).toFloatArray(), labels);
        }
    }

    private static BufferedImage centerCrop(BufferedImage photo) {
        int side = (int) Math.ceil(CROP * Math.min(photo.getWidth(), photo.getHeight()));
        Image square = photo.getSubimage((photo.getWidth() - side) / 2, (photo.getHeight() - side) / 2, side, side);
        BufferedImage crop = new BufferedImage(SIZE, SIZE, BufferedImage.TYPE_INT_RGB);
        Graphics2D graphics = crop.createGraphics();
        // Bilinear scaling would alias, since it reads only four pixels of a large photo for each that it writes.
        graphics.drawImage(square.getScaledInstance(SIZE, SIZE, Image.SCALE_AREA_AVERAGING), 0, 0, null);
        graphics.dispose();
        return crop;
    }

    /** Lays the pixels out channels-first (CHW). */
    private static float[] normalized(BufferedImage crop) {
        int[] rgb = crop.getRGB(0, 0, SIZE, SIZE, null, 0, SIZE);
        float[] pixels = new float[3 * rgb.length];
        for (int channel = 0; channel < 3; channel++) {
            for (int i = 0; i < rgb.length; i++) {
                int level = (rgb[i] >> (16 - 8 * channel)) & 0xff;
                pixels[channel * rgb.length + i] = (level / 255f - MEAN[channel]) / DEVIATION[channel];
            }
        }
        return pixels;
    }

    private static void printLikeliest(float[] logits, List<String> labels) {
        if (labels.size() != logits.length) {
            throw new IllegalArgumentException(labels.size() + " labels do not fit " + logits.length + " classes");
        }
        List<Integer> ranked = IntStream.range(0, logits.length).boxed()
                .sorted(Comparator.comparing(i -> -logits[i])).toList();
        float highest = logits[ranked.get(0)];
        double total = ranked.stream().mapToDouble(i -> Math.exp(logits[i] - highest)).sum();
        ranked.stream().limit(SHOWN).forEach(i -> System.out.printf(
                Locale.ROOT, "%5.1f%%  %s%n", 100 * Math.exp(logits[i] - highest) / total, labels.get(i)));
    }
}
