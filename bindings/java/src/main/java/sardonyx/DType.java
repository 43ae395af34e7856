package sardonyx;

import java.util.Locale;

/** The type of a tensor's elements: all those of ONNX, in the order of their codes in {@code TensorProto.DataType}. */
public enum DType {
    /** A {@code float}. */
    FLOAT32(4),
    /** An unsigned 8-bit integer. */
    UINT8(1),
    /** A {@code byte}. */
    INT8(1),
    /** An unsigned 16-bit integer. */
    UINT16(2),
    /** A {@code short}. */
    INT16(2),
    /** An {@code int}. */
    INT32(4),
    /** A {@code long}. */
    INT64(8),
    /** A {@code String}. */
    STRING(0),
    /** A {@code boolean}. */
    BOOL(1),
    /** An IEEE 754 half. */
    FLOAT16(2),
    /** A {@code double}. */
    FLOAT64(8),
    /** An unsigned 32-bit integer. */
    UINT32(4),
    /** An unsigned 64-bit integer. */
    UINT64(8),
    /** Two floats, the real part first. */
    COMPLEX64(8),
    /** Two doubles, the real part first. */
    COMPLEX128(16),
    /** The upper half of a {@code float}. */
    BFLOAT16(2),
    /** An 8-bit float with 4 exponent bits and no infinity. */
    FLOAT8_E4M3FN(1),
    /** An 8-bit float with 4 exponent bits, no infinity and no negative zero. */
    FLOAT8_E4M3FNUZ(1),
    /** An 8-bit float with 5 exponent bits. */
    FLOAT8_E5M2(1),
    /** An 8-bit float with 5 exponent bits, no infinity and no negative zero. */
    FLOAT8_E5M2FNUZ(1),
    /** An unsigned 4-bit integer. */
    UINT4(1),
    /** A signed 4-bit integer. */
    INT4(1),
    /** A 4-bit float. */
    FLOAT4_E2M1FN(1),
    /** An 8-bit power of two. */
    FLOAT8_E8M0FNU(1),
    /** An unsigned 2-bit integer. */
    UINT2(1),
    /** A signed 2-bit integer. */
    INT2(1),
    /** A 6-bit float with 2 exponent bits. */
    FLOAT6_E2M3FN(1),
    /** A 6-bit float with 3 exponent bits. */
    FLOAT6_E3M2FN(1);

    private static final DType[] ALL = values();

    private final int size;

    DType(int size) {
        this.size = size;
    }

    static DType ofCode(int code) {
        return ALL[code - 1];
    }

    int code() {
        return ordinal() + 1;
    }

    /**
     * {@return the bytes of one element in memory, or 0 for strings}
     * A type narrower than a byte keeps its bits at the low end of one.
     */
    public int size() {
        return size;
    }

    boolean isFloat() {
        return name().contains("FLOAT");
    }

    boolean isInteger() {
        return name().contains("INT");
    }

    /** {@return the name that messages use, such as {@code float32}} */
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
