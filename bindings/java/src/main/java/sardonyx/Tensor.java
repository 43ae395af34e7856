package sardonyx;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;

/**
 * An array of any rank and element type, in row-major order. It needs no closing.
 *
 * <p>A tensor never changes, unless it {@linkplain #wrap wraps} a buffer. Reading its elements gives their exact values
 * or fails: {@link #toIntArray} reads the uint8 200 as 200, and refuses int64. Only {@link #cast} rounds or wraps.
 */
public final class Tensor extends Value {
    // The native code reads these fields. The elements are in one of the last three, and the other two are null.
    private final int code;
    private final long[] shape;
    private final byte[] array;
    private final ByteBuffer buffer;
    private final String[] strings;

    private Tensor(int code, long[] shape, byte[] array, ByteBuffer buffer, String[] strings) {
        this.code = code;
        this.shape = shape;
        this.array = array;
        this.buffer = buffer;
        this.strings = strings;
    }

    /** Takes over the arrays. */
    Tensor(int code, long[] shape, byte[] array, String[] strings) {
        this(code, shape, array, null, strings);
    }

    /**
     * Copies an array into a tensor of float32.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(float[] elements, long... shape) {
        Tensor tensor = zeros(DType.FLOAT32, elements.length, shape);
        tensor.bytes().asFloatBuffer().put(elements);
        return tensor;
    }

    /**
     * Copies an array into a tensor of float64.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(double[] elements, long... shape) {
        Tensor tensor = zeros(DType.FLOAT64, elements.length, shape);
        tensor.bytes().asDoubleBuffer().put(elements);
        return tensor;
    }

    /**
     * Copies an array into a tensor of int32.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(int[] elements, long... shape) {
        Tensor tensor = zeros(DType.INT32, elements.length, shape);
        tensor.bytes().asIntBuffer().put(elements);
        return tensor;
    }

    /**
     * Copies an array into a tensor of int64.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(long[] elements, long... shape) {
        Tensor tensor = zeros(DType.INT64, elements.length, shape);
        tensor.bytes().asLongBuffer().put(elements);
        return tensor;
    }

    /**
     * Copies an array into a tensor of bool.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(boolean[] elements, long... shape) {
        Tensor tensor = zeros(DType.BOOL, elements.length, shape);
        for (int i = 0; i < elements.length; i++) {
            tensor.array[i] = (byte) (elements[i] ? 1 : 0);
        }
        return tensor;
    }

    /**
     * Copies an array into a tensor of strings.
     *
     * @param elements in row-major order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(String[] elements, long... shape) {
        String[] strings = List.of(elements).toArray(new String[0]);
        for (int i = 0; i < strings.length; i++) {
            if (strings[i].codePoints().anyMatch(point -> Character.getType(point) == Character.SURROGATE)) {
                throw SardonyxException.input("string " + i + " has half of a surrogate pair, which UTF-8 cannot hold");
            }
        }
        return new Tensor(DType.STRING.code(), checked(shape, strings.length), null, strings);
    }

    /**
     * Copies bytes into a tensor of any type but string, such as the uint8 pixels of a picture.
     *
     * @param dtype the element type
     * @param bytes the elements in row-major order, each in the machine's byte order
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor of(DType dtype, byte[] bytes, long... shape) {
        return new Tensor(dtype.code(), checked(shape, count(dtype, bytes.length)), bytes.clone(), null);
    }

    /**
     * Makes a tensor over a direct buffer, without a copy.
     *
     * <p>Each run reads what the buffer holds at that time, so one tensor serves many runs. Do not write to the buffer
     * during a run. Its position and limit are read now, and are not changed.
     *
     * @param dtype the element type, which is not string
     * @param buffer holds the elements from its position to its limit, and has {@link ByteOrder#nativeOrder()}
     * @param shape the size of each axis, or none for a scalar
     * @return the tensor
     */
    public static Tensor wrap(DType dtype, ByteBuffer buffer, long... shape) {
        if (!buffer.isDirect()) {
            throw SardonyxException.input("the buffer is not direct",
                    "use ByteBuffer.allocateDirect, or copy an array with Tensor.of");
        }
        if (dtype.size() > 1 && buffer.order() != ByteOrder.nativeOrder()) {
            throw SardonyxException.input(
                    "the buffer is " + buffer.order() + ", but this machine is " + ByteOrder.nativeOrder(),
                    "call order(ByteOrder.nativeOrder()) before you fill it");
        }
        ByteBuffer slice = buffer.slice();
        long[] sizes = checked(shape, count(dtype, slice.capacity()));
        // An empty buffer may have no address.
        return slice.hasRemaining()
                ? new Tensor(dtype.code(), sizes, null, slice, null)
                : new Tensor(dtype.code(), sizes, new byte[0], null);
    }

    /** {@return the element type} */
    public DType dtype() {
        return DType.ofCode(code);
    }

    /** {@return the size of each axis} */
    public long[] shape() {
        return shape.clone();
    }

    /** {@return the number of elements} */
    public int size() {
        if (strings != null) {
            return strings.length;
        }
        return (array != null ? array.length : buffer.capacity()) / dtype().size();
    }

    /**
     * Converts the elements as the operator Cast does: floats round to the nearest, integers wrap, and a float that
     * becomes an integer is truncated.
     *
     * @param dtype the new element type
     * @return a tensor of the same shape, which is this one if it has that type
     */
    public Tensor cast(DType dtype) {
        return dtype.code() == code ? this : Native.cast(this, dtype.code());
    }

    /** {@return the elements, which must be float32 or a narrower float} */
    public float[] toFloatArray() {
        require(dtype().isFloat() && dtype() != DType.FLOAT64, DType.FLOAT32);
        float[] elements = new float[size()];
        cast(DType.FLOAT32).bytes().asFloatBuffer().get(elements);
        return elements;
    }

    /** {@return the elements, which must be floats of any width} */
    public double[] toDoubleArray() {
        require(dtype().isFloat(), DType.FLOAT64);
        double[] elements = new double[size()];
        cast(DType.FLOAT64).bytes().asDoubleBuffer().get(elements);
        return elements;
    }

    /** {@return the elements, which must be int32 or a narrower integer, signed or not} */
    public int[] toIntArray() {
        require(dtype() == DType.INT32 || dtype().isInteger() && dtype().size() < Integer.BYTES, DType.INT32);
        int[] elements = new int[size()];
        cast(DType.INT32).bytes().asIntBuffer().get(elements);
        return elements;
    }

    /** {@return the elements, which must be integers of any width that are at most {@link Long#MAX_VALUE}} */
    public long[] toLongArray() {
        require(dtype().isInteger(), DType.INT64);
        long[] elements = new long[size()];
        cast(DType.INT64).bytes().asLongBuffer().get(elements);
        if (dtype() == DType.UINT64 && Arrays.stream(elements).anyMatch(element -> element < 0)) {
            throw SardonyxException.input("the tensor holds a uint64 that is too large for a long",
                    "cast(DType.INT64) keeps its bits, which the unsigned methods of Long can read");
        }
        return elements;
    }

    /** {@return the elements, which must be bool} */
    public boolean[] toBooleanArray() {
        require(dtype() == DType.BOOL, DType.BOOL);
        ByteBuffer bytes = bytes();
        boolean[] elements = new boolean[size()];
        for (int i = 0; i < elements.length; i++) {
            elements[i] = bytes.get(i) != 0;
        }
        return elements;
    }

    /** {@return the elements, which must be strings} */
    public String[] toStringArray() {
        require(dtype() == DType.STRING, DType.STRING);
        return strings.clone();
    }

    /** {@return a read-only view of the elements, which must not be strings, in the machine's byte order} */
    public ByteBuffer asByteBuffer() {
        if (strings != null) {
            throw SardonyxException.input("strings cannot be read as bytes", "use toStringArray");
        }
        return bytes().asReadOnlyBuffer().order(ByteOrder.nativeOrder());
    }

    @Override
    public Tensor asTensor() {
        return this;
    }

    /** {@return the type and shape, such as {@code float32[1, 1000]}} */
    @Override
    public String toString() {
        return dtype() + Arrays.toString(shape);
    }

    @Override
    String describe() {
        return "a tensor";
    }

    private ByteBuffer bytes() {
        return (array != null ? ByteBuffer.wrap(array) : buffer.duplicate()).order(ByteOrder.nativeOrder());
    }

    private void require(boolean isExact, DType wanted) {
        if (!isExact) {
            throw SardonyxException.input("the tensor holds " + dtype() + ", not " + wanted,
                    "to convert it, call cast(DType." + wanted.name() + ") first");
        }
    }

    private static Tensor zeros(DType dtype, int count, long[] shape) {
        if (count > Integer.MAX_VALUE / dtype.size()) {
            throw SardonyxException.input(count + " elements of " + dtype + " exceed the 2 GB of a Java array");
        }
        return new Tensor(dtype.code(), checked(shape, count), new byte[count * dtype.size()], null);
    }

    private static int count(DType dtype, int bytes) {
        if (dtype == DType.STRING) {
            throw SardonyxException.input("strings cannot be read from bytes", "give Tensor.of a String[]");
        }
        if (bytes % dtype.size() != 0) {
            throw SardonyxException.input(bytes + " bytes are no whole number of " + dtype + " elements");
        }
        return bytes / dtype.size();
    }

    /** Copies a shape, and checks that it has this many elements. */
    private static long[] checked(long[] shape, int count) {
        long[] sizes = shape.clone();
        // A double cannot wrap around, and is exact for every product that an int can equal.
        double needed = 1;
        for (long size : sizes) {
            if (size < 0) {
                throw SardonyxException.input("shape " + Arrays.toString(sizes) + " has a negative size");
            }
            needed *= size;
        }
        if (needed != count) {
            String message = "shape " + Arrays.toString(sizes) + " does not have " + count + " elements";
            throw sizes.length == 0
                    ? SardonyxException.input(message, "give the size of each axis after the elements")
                    : SardonyxException.input(message);
        }
        return sizes;
    }
}
