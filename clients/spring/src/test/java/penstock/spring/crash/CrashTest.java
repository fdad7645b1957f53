package penstock.spring.crash;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.PollableChannel;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.Penstock;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.ChildProcess;
import penstock.spring.harness.Daemon;
import penstock.spring.harness.PenstockTestBase;

class CrashTest extends PenstockTestBase {
    private static final int GROUP_COUNT = 40;
    private static final int PARTS_PER_GROUP = 5;

    private ChildProcess startWorker(Daemon daemon, Worker.Route route, int blockAtResult) {
        return ChildProcess.startJvm(Worker.class, daemon.getUri(), name, route, blockAtResult);
    }

    /** Each payload is a different number. A group's parts are adjacent, so that workers race for the group. */
    private static List<Message<Integer>> createParts() {
        return IntStream.range(0, GROUP_COUNT * PARTS_PER_GROUP)
                .mapToObj(n -> MessageBuilder.withPayload(n)
                        .pushSequenceDetails(n / PARTS_PER_GROUP, n % PARTS_PER_GROUP + 1, PARTS_PER_GROUP)
                        .build())
                .toList();
    }

    private static List<Object> flattenResults(List<Object> results) {
        return results.stream()
                .<Object>flatMap(result -> result instanceof List<?> list ? list.stream() : Stream.of(result))
                .toList();
    }

    private void assertEachArrivesOnce(Penstock client, int results) {
        PenstockChannel out = client.channel(name + "-out");
        assertThat(flattenResults(receivePayloads(out, results)))
                .containsExactlyInAnyOrderElementsOf(
                        createParts().stream().map(Message::getPayload).toList());
        assertThat(out.receive(200)).isNull();
        assertThat(client.messageStore(name).getMessageCountForAllMessageGroups())
                .isZero();
    }

    @ParameterizedTest
    @EnumSource(Worker.Route.class)
    void aJvmKilledInItsHandlerLosesNothing(Worker.Route route) {
        createParts().forEach(Worker.createInput(penstock, name, route)::send);
        try (ChildProcess killedWorker = startWorker(Daemon.getShared(), route, 10)) {
            killedWorker.awaitOutput(Pattern.compile("blocked"));
            killedWorker.kill();
        }
        try (ChildProcess restartedWorker = startWorker(Daemon.getShared(), route, 0)) {
            restartedWorker.awaitOutput(Pattern.compile("started"));
            assertEachArrivesOnce(
                    penstock, route == Worker.Route.AGGREGATOR ? GROUP_COUNT : GROUP_COUNT * PARTS_PER_GROUP);
        }
    }

    @Test
    void aDaemonKilledDuringAFlowLosesNothing() {
        try (Daemon daemon = new Daemon();
                Penstock client = new Penstock(daemon.getUri())) {
            PenstockChannel out = client.channel(name + "-out");
            PollableChannel in = Worker.createInput(client, name, Worker.Route.AGGREGATOR);
            try (ChildProcess worker = startWorker(daemon, Worker.Route.AGGREGATOR, 0)) {
                worker.awaitOutput(Pattern.compile("started"));
                // Each round ends inside a group, and is committed at once, so that the worker is busy at the kill.
                List<Message<Integer>> parts = createParts();
                for (int from = 0; from < parts.size(); from += 67) {
                    List<Message<Integer>> round = parts.subList(from, Math.min(parts.size(), from + 67));
                    new TransactionTemplate(client.transactionManager())
                            .executeWithoutResult(_ -> round.forEach(in::send));
                    int released = from / PARTS_PER_GROUP;
                    await().pollDelay(Duration.ZERO)
                            .pollInterval(Duration.ofMillis(1))
                            .until(() -> out.getQueueSize() > released);
                    daemon.kill();
                    assertThatThrownBy(out::getQueueSize).isInstanceOf(DataAccessResourceFailureException.class);
                    daemon.start();
                }
                assertEachArrivesOnce(client, GROUP_COUNT);
            }
        }
    }

    @Test
    void twoJvmsOnOneAggregatorReleaseEachGroupOnce() {
        try (ChildProcess one = startWorker(Daemon.getShared(), Worker.Route.AGGREGATOR, 0);
                ChildProcess other = startWorker(Daemon.getShared(), Worker.Route.AGGREGATOR, 0)) {
            Stream.of(one, other).forEach(jvm -> jvm.awaitOutput(Pattern.compile("started")));
            createParts().forEach(Worker.createInput(penstock, name, Worker.Route.AGGREGATOR)::send);
            assertEachArrivesOnce(penstock, GROUP_COUNT);
            // Counted outside the transaction too, where a rolled-back release would show.
            List<Long> releases = Stream.of(one, other)
                    .map(jvm ->
                            jvm.readOutput().lines().filter("releasing"::equals).count())
                    .toList();
            assertThat(releases).allMatch(count -> count > 0);
            assertThat(releases.get(0) + releases.get(1)).isEqualTo(GROUP_COUNT);
        }
    }
}
