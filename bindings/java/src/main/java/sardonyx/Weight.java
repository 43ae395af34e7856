package sardonyx;

import java.util.Arrays;
import java.util.List;

/**
 * An initializer of a model. {@link Model#weight} reads its elements.
 *
 * @param name its name in the graph
 * @param dtype the element type
 * @param shape the size of each axis
 */
public record Weight(String name, DType dtype, List<Long> shape) {
    /** For the native code. */
    Weight(String name, int code, long[] shape) {
        this(name, DType.ofCode(code), Arrays.stream(shape).boxed().toList());
    }

    /** {@return the name and the type, such as {@code fc.weight float32[1000, 2048]}} */
    @Override
    public String toString() {
        return name + " " + dtype + shape;
    }
}
