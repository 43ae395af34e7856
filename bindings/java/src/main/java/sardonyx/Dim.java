package sardonyx;

/**
 * One axis of a declared shape.
 *
 * @param size its size, or -1 if that may differ from run to run
 * @param name the label of a dynamic axis, such as {@code batch}, or else the empty string
 */
public record Dim(long size, String name) {
    /** {@return whether the size may differ from run to run} */
    public boolean isDynamic() {
        return size < 0;
    }

    /** {@return the size, the name, or a question mark} */
    @Override
    public String toString() {
        if (!isDynamic()) {
            return Long.toString(size);
        }
        return name.isEmpty() ? "?" : name;
    }
}
