package sardonyx;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static sardonyx.Fixtures.assertFails;
import static sardonyx.Fixtures.assertRefused;
import static sardonyx.Fixtures.dense;
import static sardonyx.Fixtures.session;
import static sardonyx.Fixtures.through;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Map;
import org.junit.Test;

public class TensorTest {
    private static ByteBuffer direct(int bytes) {
        return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
    }

    @Test
    public void arraysOfEachTypePassThroughAModel() {
        float[] floats = {Float.MIN_VALUE, -0f, Float.NaN};
        double[] doubles = {Math.PI, Double.NEGATIVE_INFINITY};
        int[] ints = {Integer.MIN_VALUE, 1};
        long[] longs = {Long.MAX_VALUE, -1};
        boolean[] truths = {true, false};
        assertArrayEquals(floats, through("float", Tensor.of(floats, 3)).toFloatArray(), 0);
        assertArrayEquals(doubles, through("double", Tensor.of(doubles, 2, 1)).toDoubleArray(), 0);
        assertArrayEquals(ints, through("int32", Tensor.of(ints, 2)).toIntArray());
        assertArrayEquals(longs, through("int64", Tensor.of(longs, 2)).toLongArray());
        assertArrayEquals(truths, through("bool", Tensor.of(truths, 2)).toBooleanArray());
        assertArrayEquals(new long[0], through("float", Tensor.of(new float[1])).shape());
    }

    @Test
    public void manyStringsNeedFewLocalReferences() {
        String[] strings = new String[5000];
        Arrays.setAll(strings, Integer::toString);
        assertArrayEquals(strings, through("string", Tensor.of(strings, 50, 100)).toStringArray());
    }

    @Test
    public void unsignedIntegersKeepTheirValues() {
        byte[] ones = {-1, -1, -1, -1, -1, -1, -1, -1};
        assertEquals(255, through("uint8", Tensor.of(DType.UINT8, ones, 8)).toIntArray()[0]);
        assertEquals(-1, through("int8", Tensor.of(DType.INT8, ones, 8)).toIntArray()[0]);
        assertEquals(65_535, through("uint16", Tensor.of(DType.UINT16, ones, 4)).toIntArray()[0]);
        assertEquals(0xffff_ffffL, through("uint32", Tensor.of(DType.UINT32, ones, 2)).toLongArray()[0]);
        assertRefused("holds uint32", Tensor.of(DType.UINT32, ones, 2)::toIntArray);

        Tensor largest = Tensor.of(DType.UINT64, ones, 1);
        assertRefused("too large for a long", largest::toLongArray);
        assertArrayEquals(new long[] {-1}, largest.cast(DType.INT64).toLongArray());
        assertArrayEquals(new String[] {Long.toUnsignedString(-1)}, largest.cast(DType.STRING).toStringArray());
    }

    @Test
    public void onlyCastRounds() {
        Tensor half = through("float16", Tensor.of(new float[] {1, 2049}, 2).cast(DType.FLOAT16));
        assertEquals(0x3c00, half.asByteBuffer().getShort());
        assertArrayEquals(new float[] {1, 2048}, half.toFloatArray(), 0);
        assertRefused("holds float64", Tensor.of(new double[1])::toFloatArray);
        assertRefused("holds int64", Tensor.of(new long[1])::toIntArray);
        assertRefused("holds float32", Tensor.of(new float[1])::toLongArray);
    }

    @Test
    public void everyByteButZeroIsTrue() {
        Tensor truths = Tensor.of(DType.BOOL, new byte[] {0, 2, -1}, 3);
        assertArrayEquals(new int[] {0, 1, 1}, truths.cast(DType.INT32).toIntArray());
    }

    @Test
    public void eachTypeHasTheCodeOfItsName() {
        try (Session session = session("greet")) {
            for (DType dtype : DType.values()) {
                if (dtype != DType.STRING) {
                    Tensor tensor = Tensor.of(dtype, new byte[dtype.size()], 1);
                    assertRefused("element type " + dtype + ",", () -> session.run(Map.of("name", tensor)));
                }
            }
        }
    }

    @Test
    public void anArrayIsCopied() {
        int[] elements = {1};
        long[] shape = {1};
        Tensor tensor = Tensor.of(elements, shape);
        elements[0] = 2;
        shape[0] = 2;
        tensor.shape()[0] = 3;
        assertArrayEquals(new int[] {1}, through("int32", tensor).toIntArray());
    }

    @Test
    public void aDirectBufferIsReadFromItsPositionAtEachRun() {
        try (Session session = session("dense")) {
            for (int position : new int[] {0, 8, 3}) {
                ByteBuffer buffer = direct(64).position(position).limit(position + 12);
                Map<String, Tensor> inputs = Map.of("x", Tensor.wrap(DType.FLOAT32, buffer, 1, 3));
                for (float[] x : new float[][] {{1, 2, 3}, {4, 5, 7}}) {
                    buffer.asFloatBuffer().put(x);
                    assertArrayEquals(dense(x), session.run(inputs).get("y").toFloatArray(), 0);
                    assertArrayEquals(x, inputs.get("x").toFloatArray(), 0);
                }
                assertEquals(position, buffer.position());
            }
        }
        assertEquals(0, through("float", Tensor.wrap(DType.FLOAT32, direct(0), 0)).size());
    }

    @Test
    public void anOutputDoesNotShareItsInputsBuffer() {
        ByteBuffer buffer = direct(4).putInt(0, 1);
        Tensor output = through("int32", Tensor.wrap(DType.INT32, buffer, 1));
        buffer.putInt(0, 2);
        assertArrayEquals(new int[] {1}, output.toIntArray());
    }

    @Test
    public void aBufferThatWouldBeMisreadIsRefused() {
        boolean isBig = ByteOrder.nativeOrder() == ByteOrder.BIG_ENDIAN;
        ByteOrder other = isBig ? ByteOrder.LITTLE_ENDIAN : ByteOrder.BIG_ENDIAN;
        assertRefused("nativeOrder", () -> Tensor.wrap(DType.FLOAT32, direct(4).order(other), 1));
        assertRefused("not direct", () -> Tensor.wrap(DType.UINT8, ByteBuffer.allocate(1), 1));
        assertRefused("does not have 0 elements", () -> Tensor.wrap(DType.FLOAT32, direct(4).putFloat(1), 1));
        assertRefused("no whole number", () -> Tensor.wrap(DType.FLOAT32, direct(5), 1));
        assertRefused("strings", () -> Tensor.wrap(DType.STRING, direct(1), 1));
    }

    @Test
    public void aShapeMustFit() {
        assertRefused("[2, 2] does not have 3 elements", () -> Tensor.of(new float[3], 2, 2));
        assertRefused("give the size of each axis", () -> Tensor.of(new float[3]));
        assertRefused("negative", () -> Tensor.of(new float[1], -1, -1));
        assertRefused("does not have 0 elements", () -> Tensor.of(new float[0], 1L << 32, 1L << 32));
        Tensor vast = Tensor.of(new float[0], 0, Long.MAX_VALUE);
        assertFails(SardonyxException.Kind.OUT_OF_MEMORY, "too large", () -> through("float", vast));
    }

    @Test
    public void halfOfASurrogatePairIsRefused() {
        assertRefused("string 1", () -> Tensor.of(new String[] {"😀", "😀".substring(1)}, 2));
    }
}
