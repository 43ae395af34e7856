package sardonyx;

/** A failure. Its message says what is wrong, where, and what to do. The wording is not part of the stable API. */
public final class SardonyxException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** What went wrong, broadly enough for a program to act on. */
    public enum Kind {
        /** A file could not be opened, read or written. */
        IO,
        /** A file is damaged, or is not what it was taken for. */
        FORMAT,
        /** The model breaks the ONNX specification, or a node cannot work on the values that it got. */
        INVALID,
        /** The model is valid, but needs something that sardonyx does not have. */
        UNSUPPORTED,
        /** What the caller passed does not fit the model or the method. */
        INPUT,
        /** More memory was needed than the system would give. */
        OUT_OF_MEMORY,
        /** The run reached its time limit. */
        INTERRUPTED,
        /** A bug in sardonyx. */
        INTERNAL
    }

    /** What went wrong. */
    private final Kind kind;

    SardonyxException(Kind kind, String message) {
        super(message);
        this.kind = kind;
    }

    /** For the native code, which gives the kind by name. */
    SardonyxException(String kind, String message) {
        this(Kind.valueOf(kind), message);
    }

    static SardonyxException input(String message) {
        return new SardonyxException(Kind.INPUT, message);
    }

    static SardonyxException input(String message, String hint) {
        return input(message + "\n  hint: " + hint);
    }

    /** {@return what went wrong} */
    public Kind kind() {
        return kind;
    }
}
