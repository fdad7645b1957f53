package penstock.spring.harness;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import org.springframework.core.env.MapPropertySource;

/** The real daemon on a directory of its own: the binary that PENSTOCK_BIN names, or a build of this tree. */
public final class Daemon implements AutoCloseable {
    private static final Pattern READY = Pattern.compile("ready.* address=127\\.0\\.0\\.1:(\\d+)");
    private static Daemon shared;

    private final Path directory = ChildProcess.createTempDirectory();
    private final String binary;
    private final List<?> flags;
    private ChildProcess process;
    private int port;

    public Daemon() {
        this("dev");
    }

    /** @param flags further command-line arguments of the daemon */
    public Daemon(List<?> flags) {
        this("dev", flags);
    }

    /** @param profile the Cargo profile to build */
    public Daemon(String profile) {
        this(profile, List.of());
    }

    private Daemon(String profile, List<?> flags) {
        this.flags = flags;
        binary = Optional.ofNullable(System.getenv("PENSTOCK_BIN")).orElseGet(() -> buildDaemon(profile));
        start();
    }

    /** Returns the daemon of all the tests that do not kill it. It exits with the JVM. */
    public static synchronized Daemon getShared() {
        if (shared == null) {
            shared = new Daemon();
        }
        return shared;
    }

    /** Starts the daemon, on the same port as before. */
    public void start() {
        List<Object> command =
                new ArrayList<>(List.of(binary, "--dir", directory, "--port", port, "--metrics-port", 0));
        command.addAll(flags);
        process = new ChildProcess(command.toArray());
        port = Integer.parseInt(process.awaitOutput(READY).group(1));
    }

    public int getPort() {
        return port;
    }

    public String getUri() {
        return "redis://127.0.0.1:" + port;
    }

    public MapPropertySource getPropertySource() {
        return new MapPropertySource("daemon", Map.of("penstock.uri", getUri()));
    }

    public void kill() {
        process.kill();
    }

    @Override
    public void close() {
        process.close();
    }

    private static String buildDaemon(String profile) {
        try (ChildProcess cargo = new ChildProcess(
                "cargo", "build", "--locked", "-p", "penstock", "--profile", profile, "--message-format=json")) {
            cargo.awaitSuccess();
            return cargo.awaitOutput(Pattern.compile("\"executable\":\"([^\"]+)\""))
                    .group(1);
        }
    }
}
