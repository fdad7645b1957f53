package penstock.spring.benchmark;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Function;
import java.util.function.IntToDoubleFunction;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.springframework.transaction.support.TransactionOperations;
import org.springframework.util.Assert;
import penstock.spring.harness.ChildProcess;
import penstock.spring.harness.Flows;
import penstock.spring.store.LargeGroup;

/**
 * Runs Spring's aggregator and queues on Penstock, PostgreSQL and Redis, and prints a table. It needs redis-server, initdb
 * and postgres on the PATH.
 *
 * <p>Its arguments choose rows, as ROW or ROW:SERVER+SERVER. The rows are aggregate, transactional, large, eager, queue,
 * queue-lock and million, and the servers are penstock, postgres and redis.
 */
public final class Benchmark {
    private static final List<String> ROWS =
            List.of("aggregate", "transactional", "large", "eager", "queue", "queue-lock", "million");
    private static final TransactionOperations NONE = TransactionOperations.withoutTransaction();

    /** Untimed runs of the same kind come first, for this long, so that the JIT has compiled each store. */
    private static final Duration WARM_UP = Duration.ofSeconds(10);

    private final Flows flows;
    private final List<Backend> backends;

    private Benchmark(Flows flows, List<Backend> backends) {
        this.flows = flows;
        this.backends = backends;
    }

    public static void main(String[] arguments) throws IOException {
        Logger.getLogger("").setLevel(Level.WARNING);
        System.out.println("| Workload | Server | Median, s | Range, s | Messages/s |\n|---|---|---|---|---|");
        try (Flows flows = new Flows()) {
            for (String argument : arguments.length == 0 ? ROWS : List.of(arguments)) {
                String[] parts = argument.split(":");
                Assert.isTrue(ROWS.contains(parts[0]), () -> "The rows are " + ROWS + ", not " + parts[0]);
                List<Backend> backends = new ArrayList<>();
                try {
                    for (String server : (parts.length > 1 ? parts[1] : "penstock+postgres+redis").split("\\+")) {
                        backends.add(startBackend(server));
                    }
                    new Benchmark(flows, backends).runRow(parts[0]);
                } finally {
                    backends.forEach(Backend::close);
                }
            }
        }
    }

    private static Backend startBackend(String server) throws IOException {
        return switch (server) {
            case "penstock" -> new PenstockBackend();
            case "postgres" -> new PostgresBackend();
            case "redis" -> new RedisBackend();
            default ->
                throw new IllegalArgumentException("The servers are penstock, postgres and redis, not " + server);
        };
    }

    /** @param seconds runs the workload with that many messages */
    private record Case(String workload, Backend backend, IntToDoubleFunction seconds) {}

    private void runRow(String row) {
        switch (row) {
            case "aggregate" ->
                measureCases(1000, 5, target -> Stream.of(createAggregationCase("Aggregate", target, true, NONE)));
            case "transactional" ->
                measureCases(
                        1000,
                        5,
                        target -> target.getTransactionOperations() == NONE
                                ? Stream.empty()
                                : Stream.of(createAggregationCase(
                                        "Aggregate, a transaction per message",
                                        target,
                                        true,
                                        target.getTransactionOperations())));
            case "large" ->
                measureCases(10_000, 1, target -> Stream.of(createAggregationCase("Aggregate", target, true, NONE)));
            case "eager" ->
                measureCases(
                        1000, 1, target -> Stream.of(createAggregationCase("Aggregate, eager", target, false, NONE)));
            case "queue" ->
                measureCases(
                        4000,
                        3,
                        target -> new TreeMap<>(target.createQueues(createUniqueName()))
                                .entrySet().stream()
                                        .map(queue -> new Case(
                                                "Queue, " + queue.getKey(),
                                                target,
                                                count -> Workloads.timeQueue(queue.getValue(), count))));
            case "queue-lock" -> streamPenstock().forEach(target -> QueueLockProfile.run(target.penstock));
            default -> streamPenstock().forEach(Benchmark::streamMillionMessages);
        }
    }

    private Case createAggregationCase(
            String workload, Backend backend, boolean lazy, TransactionOperations operations) {
        return new Case(
                workload,
                backend,
                size -> Workloads.timeAggregation(
                        flows, backend.createGroupStore(createUniqueName(), lazy), operations, size));
    }

    /** The cases are interleaved in each round, so that variations in disk latency affect them equally. */
    private void measureCases(int messages, int rounds, Function<Backend, Stream<Case>> casesOf) {
        List<Case> cases = backends.stream().flatMap(casesOf).toList();
        for (Case warmUpCase : cases) {
            for (long end = System.nanoTime() + WARM_UP.toNanos(); System.nanoTime() < end; ) {
                warmUpCase.seconds().applyAsDouble(Math.min(1000, messages));
            }
        }
        double[][] seconds = new double[cases.size()][rounds];
        for (int round = 0; round < rounds; round++) {
            for (int i = 0; i < cases.size(); i++) {
                seconds[i][round] = cases.get(i).seconds().applyAsDouble(messages);
            }
        }
        for (int i = 0; i < cases.size(); i++) {
            Arrays.sort(seconds[i]);
            double median = seconds[i][rounds / 2];
            String stats = "%.3f | %.3f-%.3f | %,.0f"
                    .formatted(median, seconds[i][0], seconds[i][rounds - 1], messages / median);
            System.out.printf(
                    "| %s: %,d | %s | %s |%n",
                    cases.get(i).workload(), messages, cases.get(i).backend().getName(), stats);
        }
    }

    private Stream<PenstockBackend> streamPenstock() {
        return backends.stream().filter(PenstockBackend.class::isInstance).map(PenstockBackend.class::cast);
    }

    private static void streamMillionMessages(PenstockBackend backend) {
        try (ChildProcess jvm = ChildProcess.startJvm(
                LargeGroup.class, backend.daemon.getUri(), createUniqueName(), 1_000_000, Workloads.PAYLOAD_CHARS)) {
            jvm.awaitSuccess();
            System.out.print(jvm.readOutput());
        }
    }

    private static String createUniqueName() {
        return UUID.randomUUID().toString();
    }
}
