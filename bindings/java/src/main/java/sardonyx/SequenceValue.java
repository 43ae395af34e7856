package sardonyx;

import java.util.Arrays;
import java.util.List;

/** A list of values of one type. */
final class SequenceValue extends Value {
    private final Value[] items;

    SequenceValue(Value[] items) {
        this.items = items;
    }

    @Override
    public List<Value> asSequence() {
        return List.of(items);
    }

    @Override
    String describe() {
        return "a sequence";
    }

    @Override
    public String toString() {
        return Arrays.toString(items);
    }
}
