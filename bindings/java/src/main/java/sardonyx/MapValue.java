package sardonyx;

import java.lang.reflect.Array;
import java.util.LinkedHashMap;
import java.util.Map;

/** A map from scalars to scalars, held as two vectors of one length. */
final class MapValue extends Value {
    private final Tensor keys;
    private final Tensor values;

    MapValue(Tensor keys, Tensor values) {
        if (keys.shape().length != 1 || values.shape().length != 1 || keys.size() != values.size()) {
            throw SardonyxException.input("a map needs two vectors of one length, not " + keys + " and " + values);
        }
        this.keys = keys;
        this.values = values;
    }

    @Override
    public <K, V> Map<K, V> asMap(Class<K> keyType, Class<V> valueType) {
        Object keyArray = toArray(keys, keyType);
        Object valueArray = toArray(values, valueType);
        Map<K, V> entries = new LinkedHashMap<>();
        for (int i = 0; i < keys.size(); i++) {
            K key = keyType.cast(Array.get(keyArray, i));
            if (entries.put(key, valueType.cast(Array.get(valueArray, i))) != null) {
                throw SardonyxException.input("the map has the key " + key + " twice");
            }
        }
        return entries;
    }

    private static Object toArray(Tensor tensor, Class<?> type) {
        if (type == String.class) {
            return tensor.toStringArray();
        } else if (type == Long.class) {
            return tensor.toLongArray();
        } else if (type == Float.class) {
            return tensor.toFloatArray();
        } else if (type == Double.class) {
            return tensor.toDoubleArray();
        }
        throw SardonyxException.input("a map holds no " + type.getName(), "ask for String, Long, Float or Double");
    }

    @Override
    String describe() {
        return "a map";
    }

    @Override
    public String toString() {
        return "map from " + keys + " to " + values;
    }
}
