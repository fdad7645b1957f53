package penstock.spring.flow;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.channel.FixedSubscriberChannel;
import org.springframework.integration.dsl.DelayerEndpointSpec;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.MessagingException;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.Penstock;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.FaultTestBase;
import penstock.spring.harness.Flows;
import penstock.spring.store.PenstockMessageStore;
import penstock.spring.wire.UnreachableException;

class DelayerTest extends FaultTestBase {
    private static final String GROUP_ID = "delayed";

    private final PenstockMessageStore store = penstock.messageStore(name);
    private final FailingHandler neverFails = new FailingHandler(0);

    private IntegrationFlow createDelayer(
            Penstock client, MessageHandler handler, Consumer<DelayerEndpointSpec> options) {
        return flow -> flow.delay(spec -> options.accept(spec.messageGroupId(GROUP_ID)
                        .messageStore(client.messageStore(name))
                        .defaultDelay(10)
                        .retryDelay(10)))
                .handle(handler);
    }

    private void awaitEmptyStore() {
        await().until(() -> store.messageGroupSize(GROUP_ID) == 0);
    }

    /** Stores messages through a delayer that is stopped before they are due. */
    private List<Object> storeDelayedMessages(int count) {
        List<Object> numbers =
                IntStream.range(0, count).<Object>mapToObj(n -> n).toList();
        try (Flows flows = new Flows()) {
            MessageChannel input =
                    flows.startFlow(createDelayer(penstock, neverFails, spec -> spec.defaultDelay(3_600_000)));
            numbers.forEach(number -> input.send(createMessage(number)));
        }
        return numbers;
    }

    @Test
    void aFailedReleaseIsRetriedWithoutATransaction() {
        FailingHandler handler = new FailingHandler(7);
        startFlow(createDelayer(penstock, handler, _ -> {})).send(createMessage("x"));
        assertThat(receivePayload(handler.getHandled())).isEqualTo("x");
        awaitEmptyStore();
        assertThat(handler.getAttempts()).hasSize(8);
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aMessageIsRemovedOnceTheErrorChannelHasAcceptedItsFailure(boolean transactional) {
        FailingHandler handler = new FailingHandler(Integer.MAX_VALUE);
        FailingHandler errorHandler = new FailingHandler(1);
        startFlow(createDelayer(penstock, handler, spec -> {
                    spec.delayedMessageErrorChannel(new FixedSubscriberChannel(errorHandler));
                    if (transactional) {
                        spec.transactionalRelease(penstock.transactionManager());
                    }
                }))
                .send(createMessage("x"));
        assertThat(receivePayload(errorHandler.getHandled())).isInstanceOf(MessagingException.class);
        awaitEmptyStore();
        assertThat(handler.getAttempts()).containsExactly("x", "x");
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void twoApplicationsReleaseEachMessageOnce(boolean transactional) {
        List<Object> numbers = storeDelayedMessages(20);
        CountDownLatch bothStarted = new CountDownLatch(1);
        MessageHandler handler = message -> {
            // Holds the first release open until the second application has loaded the same messages.
            await().until(() -> bothStarted.getCount() == 0);
            neverFails.handleMessage(message);
        };
        List<Flows> applications = Stream.of(penstock, proxied)
                .map(client -> new Flows(createDelayer(client, handler, spec -> {
                    if (transactional) {
                        spec.transactionalRelease(client.transactionManager());
                    }
                })))
                .toList();
        bothStarted.countDown();
        awaitEmptyStore();
        applications.forEach(Flows::close);
        assertThat(neverFails.getAttempts()).containsExactlyInAnyOrderElementsOf(numbers);
    }

    @Test
    void onlyOneOfTwoTransactionsRemovesAMessage() {
        Message<?> message = createMessage("x");
        store.addMessageToGroup(GROUP_ID, message);
        Supplier<Boolean> remove = () ->
                store.removeMessageFromGroupById(GROUP_ID, message.getHeaders().getId());
        CompletableFuture<Boolean> secondResult = transaction.execute(_ -> {
            assertThat(remove.get()).isTrue();
            CompletableFuture<Boolean> result = runInOtherThread(() -> transaction.execute(_ -> remove.get()));
            await().until(() -> result.isDone() || hasBlockedClient());
            return result;
        });
        assertThat(secondResult.join()).isFalse();
    }

    @Test
    void aDelayThatFallsDueDuringAnOutageIsReleasedAfterIt() {
        ThreadPoolTaskScheduler scheduler = new ThreadPoolTaskScheduler();
        scheduler.initialize();
        try {
            CompletableFuture<Void> outageBegun = new CompletableFuture<>();
            scheduler.execute(outageBegun::join);
            startFlow(createDelayer(proxied, neverFails, spec -> spec.taskScheduler(scheduler)))
                    .send(createMessage("x"));
            proxy.beginOutage();
            outageBegun.complete(null);
            awaitFailedReconnects();
            proxy.endOutage();
            assertThat(receivePayload(neverFails.getHandled())).isEqualTo("x");
        } finally {
            scheduler.shutdown();
        }
    }

    @Test
    void aDelayerThatStartsDuringAnOutageReleasesStoredMessagesAfterIt() {
        List<Object> numbers = storeDelayedMessages(2);
        proxy.beginOutage();
        try (var _ = new Flows(createDelayer(proxied, neverFails, _ -> {}))) {
            proxy.endOutage();
            assertThat(receivePayloads(neverFails.getHandled(), 2)).containsExactlyInAnyOrderElementsOf(numbers);
        }
    }

    @Test
    void anOutageAfterTheSendDoesNotRepeatIt() {
        MessageHandler handler = message -> {
            proxy.beginOutage();
            neverFails.handleMessage(message);
        };
        startFlow(createDelayer(proxied, handler, _ -> {})).send(createMessage("x"));
        awaitFailedReconnects();
        proxy.endOutage();
        awaitEmptyStore();
        assertThat(neverFails.getAttempts()).containsExactly("x");
    }

    @Test
    void anAddWhoseReplyIsLostLeavesNoMessageWithoutATimer() {
        MessageChannel input = startFlow(createDelayer(proxied, neverFails, _ -> {}));
        proxy.dropNextReplyContaining("added");
        assertThatThrownBy(() -> input.send(createMessage("undone"))).hasCauseInstanceOf(UnreachableException.class);
        awaitEmptyStore();

        proxy.dropNextReplyContaining("added");
        assertThatThrownBy(() -> new TransactionTemplate(proxied.transactionManager())
                        .executeWithoutResult(_ -> input.send(createMessage("committed"))))
                .isInstanceOf(UnreachableException.class);
        awaitEmptyStore();
        assertThat(neverFails.getAttempts()).containsExactly("committed");
    }
}
