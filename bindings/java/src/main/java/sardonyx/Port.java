package sardonyx;

import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * An input or an output, as the model declares it.
 *
 * @param name the name by which it is fed or fetched
 * @param type its whole type, such as {@code float32[batch, 3]} or {@code sequence<int64[?]>}
 * @param dtype the element type, if it is a tensor and that is known
 * @param shape the axes, if it is a tensor and their number is known
 */
public record Port(String name, String type, Optional<DType> dtype, Optional<List<Dim>> shape) {
    /** For the native code, where the code 0 and null sizes stand for unknown. */
    Port(String name, String type, int code, long[] sizes, String[] labels) {
        this(name, type, code == 0 ? Optional.empty() : Optional.of(DType.ofCode(code)),
                Optional.ofNullable(sizes).map(known -> dims(known, labels)));
    }

    private static List<Dim> dims(long[] sizes, String[] labels) {
        return IntStream.range(0, sizes.length).mapToObj(axis -> new Dim(sizes[axis], labels[axis])).toList();
    }

    /** {@return the name and the type, such as {@code input float32[batch, 3, 224, 224]}} */
    @Override
    public String toString() {
        return name + " " + type;
    }
}
