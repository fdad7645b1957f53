package penstock.spring.harness;

import static org.assertj.core.api.Assertions.assertThat;

import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterEach;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.acks.AckUtils;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.PollableChannel;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.Penstock;
import penstock.spring.channel.QueueSettings;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Reply;

/** Gives each test a client of the shared daemon, and a name that no other test uses. */
public abstract class PenstockTestBase {
    protected static final long TIMEOUT_MILLIS = 20_000;
    protected static final Duration SHORT_LEASE = Duration.ofMillis(900);
    protected static final QueueSettings SHORT_LEASE_SETTINGS = QueueSettings.FIFO.withLease(SHORT_LEASE);
    protected static final QueueSettings FAST_RETRIES =
            QueueSettings.FIFO.withBackOff(Duration.ofMillis(10), Duration.ofMillis(10));

    protected final String name = UUID.randomUUID().toString();
    protected final Penstock penstock = new Penstock(Daemon.getShared().getUri(), "penstock.spring.*");
    protected final TransactionTemplate transaction = new TransactionTemplate(penstock.transactionManager());

    private Flows flows;

    protected PenstockTestBase() {}

    static {
        Awaitility.setDefaultTimeout(Duration.ofMillis(TIMEOUT_MILLIS));
        Awaitility.setDefaultPollInterval(Duration.ofMillis(10));
    }

    @AfterEach
    void closeClient() {
        stopFlows();
        penstock.close();
    }

    protected void stopFlows() {
        if (flows != null) {
            flows.close();
        }
    }

    protected MessageChannel startFlow(IntegrationFlow flow) {
        if (flows == null) {
            flows = new Flows();
        }
        return flows.startFlow(flow);
    }

    protected <T> T getBean(Class<T> type) {
        return flows.getContext().getBean(type);
    }

    public static Message<Object> createMessage(Object payload) {
        return new GenericMessage<>(payload);
    }

    /** Message {@code number} of a sequence, with that number as its payload. */
    public static Message<Integer> createPart(Object group, int number, int sequenceSize) {
        return MessageBuilder.withPayload(number)
                .pushSequenceDetails(group, number, sequenceSize)
                .build();
    }

    protected static List<Object> getPayloads(Collection<Message<?>> messages) {
        return messages.stream().<Object>map(Message::getPayload).toList();
    }

    /** Waits for a message, acknowledges it if it can be, and returns its payload. */
    protected static Object receivePayload(PollableChannel channel) {
        Message<?> message = channel.receive(TIMEOUT_MILLIS);
        assertThat(message).as("the next message").isNotNull();
        AckUtils.accept(StaticMessageHeaderAccessor.getAcknowledgmentCallback(message));
        return message.getPayload();
    }

    protected static List<Object> receivePayloads(PollableChannel channel, int count) {
        return Stream.generate(() -> receivePayload(channel)).limit(count).toList();
    }

    protected static <T> CompletableFuture<T> runInOtherThread(Supplier<T> task) {
        return CompletableFuture.supplyAsync(task, new SimpleAsyncTaskExecutor());
    }

    /** Runs {@code task} in a transaction, and rolls it back. */
    protected void runAndRollBack(Runnable task) {
        transaction.executeWithoutResult(status -> {
            task.run();
            status.setRollbackOnly();
        });
    }

    /** Executes one command directly, bypassing the adapter. */
    protected static Reply executeCommand(String command, Object... arguments) {
        try (ConnectionManager connections =
                new ConnectionManager(RedisURI.create(Daemon.getShared().getUri()))) {
            return connections.execute(new Command(command, arguments));
        }
    }

    public static boolean hasBlockedClient() {
        return !executeCommand("INFO", "clients").asString().contains("blocked_clients:0");
    }
}
