package sardonyx;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the native library out of the jar. */
final class NativeLibrary {
    /** The system property that names a library to load in place of the jar's. */
    private static final String PROPERTY = "sardonyx.library";

    private NativeLibrary() { }

    static void load() {
        String chosen = System.getProperty(PROPERTY);
        if (chosen != null) {
            System.load(new File(chosen).getAbsolutePath());
            return;
        }
        String name = System.mapLibraryName("sardonyx_java");
        String resource = "native/" + System.getProperty("os.arch") + "/" + name;
        try (InputStream library = NativeLibrary.class.getResourceAsStream(resource)) {
            if (library == null) {
                throw new UnsatisfiedLinkError("this jar of sardonyx has no " + resource
                        + "\n  hint: build the jar on a machine of this kind");
            }
            loadCopy(library, name);
        } catch (IOException cause) {
            UnsatisfiedLinkError error = new UnsatisfiedLinkError("cannot unpack " + name + ": " + cause
                    + "\n  hint: unpack it from the jar yourself, and give its path with -D" + PROPERTY);
            error.initCause(cause);
            throw error;
        }
    }

    /** Each copy has a new folder that only this user can write, so class loaders and processes never share one. */
    private static void loadCopy(InputStream library, String name) throws IOException {
        Path folder = Files.createTempDirectory("sardonyx").toAbsolutePath();
        Path file = folder.resolve(name);
        try {
            Files.copy(library, file);
            System.load(file.toString());
        } finally {
            // Unix keeps a loaded library alive without its file. Windows refuses to delete it.
            if (!file.toFile().delete() | !folder.toFile().delete()) {
                folder.toFile().deleteOnExit();
                file.toFile().deleteOnExit();
            }
        }
    }
}
