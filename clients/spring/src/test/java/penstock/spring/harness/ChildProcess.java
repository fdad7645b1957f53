package penstock.spring.harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.springframework.util.FileSystemUtils;

/** A process that this JVM started, and that does not outlive it. Its output goes to a file. */
public final class ChildProcess implements AutoCloseable {
    private static final Deque<ChildProcess> PROCESSES = new ConcurrentLinkedDeque<>();
    private static final Queue<Path> TEMP_DIRECTORIES = new ConcurrentLinkedQueue<>();

    static {
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            PROCESSES.forEach(ChildProcess::close);
            TEMP_DIRECTORIES.forEach(directory -> FileSystemUtils.deleteRecursively(directory.toFile()));
        }));
    }

    private final Path log = createTempDirectory().resolve("log");
    private final Process process;

    public ChildProcess(Object... command) {
        try {
            process = new ProcessBuilder(Stream.of(command).map(String::valueOf).toList())
                    .redirectErrorStream(true)
                    .redirectOutput(log.toFile())
                    .start();
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        PROCESSES.push(this);
    }

    /** Starts a JVM with the flags and class path of this one, and a heap of 128 MiB. */
    public static ChildProcess startJvm(Class<?> main, Object... arguments) {
        List<Object> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java"));
        command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
        Collections.addAll(command, "-Xmx128m", "-cp", System.getProperty("java.class.path"), main.getName());
        Collections.addAll(command, arguments);
        return new ChildProcess(command.toArray());
    }

    /** Creates an empty directory, which is deleted when the JVM exits. */
    public static Path createTempDirectory() {
        try {
            Path directory = Files.createTempDirectory("penstock-spring-");
            TEMP_DIRECTORIES.add(directory);
            return directory;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public MatchResult awaitOutput(Pattern pattern) {
        await().atMost(Duration.ofSeconds(90))
                .pollInterval(Duration.ofMillis(20))
                .until(() -> !process.isAlive() || pattern.matcher(readOutput()).find());
        return pattern.matcher(readOutput())
                .results()
                .findFirst()
                .orElseThrow(() ->
                        new AssertionError("The process exited without printing " + pattern + ":\n" + readOutput()));
    }

    public void awaitSuccess() {
        assertThat(process.onExit().join().exitValue()).as(this::readOutput).isZero();
    }

    public String readOutput() {
        try {
            return new String(Files.readAllBytes(log), UTF_8);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Sends SIGKILL. */
    public void kill() {
        process.destroyForcibly().onExit().join();
    }

    /** Sends SIGTERM, and SIGKILL after 10 s. */
    @Override
    public void close() {
        process.destroy();
        process.onExit().completeOnTimeout(process, 10, TimeUnit.SECONDS).join();
        kill();
    }
}
