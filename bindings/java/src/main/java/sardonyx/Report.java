package sardonyx;

/**
 * The outcome of {@link Sardonyx#verify}.
 *
 * @param passed whether every model has test data, and passed it all
 * @param text what {@code sardonyx verify} prints
 * @param json what {@code sardonyx verify --json} prints
 */
public record Report(boolean passed, String text, String json) {
    /** {@return the text} */
    @Override
    public String toString() {
        return text;
    }
}
