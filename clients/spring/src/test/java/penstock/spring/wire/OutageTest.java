package penstock.spring.wire;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.lettuce.core.RedisURI;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import penstock.spring.codec.LogCapture;
import penstock.spring.harness.Daemon;

class OutageTest {
    private static final Duration TIMEOUT = Duration.ofSeconds(60);

    @Test
    void anOutageIsLoggedOnceAndItsEndRunsTheListeners() {
        try (Daemon daemon = new Daemon();
                LogCapture log = new LogCapture(ConnectionManager.class);
                ConnectionManager connections = new ConnectionManager(RedisURI.create(daemon.getUri()))) {
            AtomicInteger recoveryCount = new AtomicInteger();
            connections.addRecoveryListener(recoveryCount::incrementAndGet);
            connections.ping();
            daemon.kill();
            assertThatThrownBy(connections::ping).isInstanceOf(UnreachableException.class);
            for (int attempt = 0; attempt < 2; attempt++) {
                connections.submitAndForget(new Command("PING"));
                assertThatThrownBy(connections::ping)
                        .isInstanceOf(UnreachableException.class)
                        .hasMessageContainingAll(daemon.getUri(), "Connection refused");
            }
            daemon.start();
            await().atMost(TIMEOUT).until(() -> recoveryCount.get() == 1);
            assertThat(log.getMessages())
                    .filteredOn(line -> line.contains(daemon.getUri()))
                    .satisfiesExactly(
                            line -> assertThat(line).contains("Retrying with back-off"),
                            line -> assertThat(line).contains("after an outage"));
        }
    }

    @Test
    void theFirstCallAfterARestartSucceeds() {
        try (Daemon daemon = new Daemon();
                ConnectionManager connections = new ConnectionManager(RedisURI.create(daemon.getUri()))) {
            daemon.kill();
            for (int attempt = 0; attempt < 5; attempt++) {
                assertThatThrownBy(connections::ping).isInstanceOf(UnreachableException.class);
            }
            daemon.start();
            assertThat(connections.execute(new Command("PING")).asString()).isEqualTo("PONG");
        }
    }

    @Test
    void connectionAttemptsBackOff() throws IOException {
        try (ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
                ConnectionManager connections =
                        new ConnectionManager(RedisURI.create("redis://127.0.0.1:" + listener.getLocalPort()))) {
            Thread.ofVirtual().start(() -> closeEachConnection(listener));
            assertThatThrownBy(connections::ping).isInstanceOf(UnreachableException.class);
            long startNanos = System.nanoTime();
            for (int attempt = 0; attempt < 5; attempt++) {
                assertThatThrownBy(connections::ping).isInstanceOf(UnreachableException.class);
            }
            // A lower bound holds on any machine: 75% of 40 + 80 + 160 + 320 ms.
            assertThat(Duration.ofNanos(System.nanoTime() - startNanos)).isGreaterThan(Duration.ofMillis(450));
        }
    }

    @Test
    void aServerThatNeverRepliesIsNamedAsATimeout() throws IOException {
        try (ServerSocket listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
                ConnectionManager connections = new ConnectionManager(
                        RedisURI.create("redis://127.0.0.1:" + listener.getLocalPort() + "?timeout=200ms"))) {
            assertThatThrownBy(connections::ping)
                    .isInstanceOf(UnreachableException.class)
                    .hasMessageContaining("timed out");
        }
    }

    private static void closeEachConnection(ServerSocket listener) {
        try {
            while (true) {
                listener.accept().close();
            }
        } catch (IOException _) {
            // The test has closed the listener.
        }
    }
}
