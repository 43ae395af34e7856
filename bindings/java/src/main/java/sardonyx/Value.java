package sardonyx;

import java.util.List;
import java.util.Map;

/**
 * Anything that a model takes or gives: a {@link Tensor}, a sequence, a map or an empty optional.
 *
 * <p>An optional that holds something is just that value.
 */
public abstract class Value {
    /** The empty optional. */
    public static final Value EMPTY = new Value() {
        @Override
        String describe() {
            return "an empty optional";
        }

        @Override
        public String toString() {
            return "empty";
        }
    };

    Value() { }

    /**
     * Makes a sequence.
     *
     * @param items values of one type
     * @return the sequence
     */
    public static Value sequence(List<? extends Value> items) {
        return new SequenceValue(List.copyOf(items).toArray(new Value[0]));
    }

    /**
     * Makes a map.
     *
     * @param keys a vector of strings or of int64
     * @param values a vector of the same length
     * @return the map
     */
    public static Value map(Tensor keys, Tensor values) {
        return new MapValue(keys, values);
    }

    /** {@return this value, which must be a tensor} */
    public Tensor asTensor() {
        throw isNot("a tensor");
    }

    /** {@return the items of this value, which must be a sequence} */
    public List<Value> asSequence() {
        throw isNot("a sequence");
    }

    /**
     * Copies the entries of this value, which must be a map, in their order.
     *
     * @param <K> the type of the keys
     * @param <V> the type of the values
     * @param keyType {@code String.class} or {@code Long.class}
     * @param valueType {@code Float.class}, {@code Double.class}, {@code Long.class} or {@code String.class}
     * @return the entries
     */
    public <K, V> Map<K, V> asMap(Class<K> keyType, Class<V> valueType) {
        throw isNot("a map");
    }

    /** Names the kind of value for a message, as in "a tensor". */
    abstract String describe();

    private SardonyxException isNot(String wanted) {
        return SardonyxException.input("the value is " + describe() + ", not " + wanted);
    }
}
