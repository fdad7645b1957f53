package penstock.spring.benchmark;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.acks.AckUtils;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.PollableChannel;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.transaction.support.TransactionOperations;
import penstock.spring.harness.Flows;

/** The timed work. Each workload checks its result, and returns its seconds. */
final class Workloads {
    static final int PAYLOAD_CHARS = 100;

    private static final String PAYLOAD = "x".repeat(PAYLOAD_CHARS);
    private static final int THREADS = 8;

    private Workloads() {}

    /** One thread sends one group through Spring's aggregator. The time includes the release and the clean-up. */
    static double timeAggregation(Flows flows, MessageGroupStore store, TransactionOperations operations, int size) {
        QueueChannel out = new QueueChannel();
        MessageChannel in = flows.startFlow(flow -> flow.aggregate(spec -> spec.messageStore(store)
                        .releaseExpression("size() == " + size)
                        .expireGroupsUponCompletion(true))
                .channel(out));
        long start = System.nanoTime();
        for (int i = 0; i < size; i++) {
            Message<?> message = MessageBuilder.withPayload(PAYLOAD)
                    .setCorrelationId("group")
                    .build();
            operations.executeWithoutResult(_ -> in.send(message));
        }
        double seconds = (System.nanoTime() - start) / 1e9;
        assertThat((List<?>) out.receive(0).getPayload()).hasSize(size);
        return seconds;
    }

    /** Eight threads send, one message at a time, while eight receive and acknowledge. */
    static double timeQueue(PollableChannel channel, int count) {
        Set<UUID> received = ConcurrentHashMap.newKeySet();
        AtomicInteger unsent = new AtomicInteger(count);
        CompletableFuture<Long> end = new CompletableFuture<>();
        Runnable sender = () -> {
            while (unsent.getAndDecrement() > 0) {
                channel.send(new GenericMessage<>(PAYLOAD));
            }
        };
        Runnable receiver = () -> {
            while (!end.isDone()) {
                Message<?> message = channel.receive(100);
                if (message != null) {
                    AckUtils.accept(StaticMessageHeaderAccessor.getAcknowledgmentCallback(message));
                    received.add(message.getHeaders().getId());
                    if (received.size() == count) {
                        end.complete(System.nanoTime());
                    }
                }
            }
        };
        long start = System.nanoTime();
        List<CompletableFuture<Void>> threads = Stream.of(receiver, sender)
                .flatMap(work -> Collections.nCopies(THREADS, work).stream())
                .map(work -> CompletableFuture.runAsync(work, new SimpleAsyncTaskExecutor()))
                .toList();
        long nanos = end.orTimeout(5, TimeUnit.MINUTES).join() - start;
        threads.forEach(CompletableFuture::join);
        return nanos / 1e9;
    }
}
