package penstock.spring.flow;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.channel.PriorityChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.endpoint.PollingConsumer;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.PollableChannel;
import org.springframework.messaging.support.ChannelInterceptor;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;
import penstock.spring.store.PenstockMessageStore;
import reactor.core.publisher.Mono;

/** Polling and reactive consumers, without a transaction unless the test adds one. */
class ConsumerTest extends PenstockTestBase {
    private final FailingHandler failsOnce = new FailingHandler(1);

    enum QueueKind {
        PENSTOCK_CHANNEL,
        CHANNEL_STORE,
        LOCK_FREE_QUEUE,
        PRIORITY_STORE,
        MESSAGE_STORE
    }

    private PollableChannel createQueue(QueueKind kind) {
        return switch (kind) {
            case PENSTOCK_CHANNEL -> penstock.channel(name, FAST_RETRIES);
            case CHANNEL_STORE ->
                new QueueChannel(new MessageGroupQueue(penstock.channelMessageStore(name, FAST_RETRIES), "q"));
            case LOCK_FREE_QUEUE ->
                new QueueChannel(
                        penstock.channelMessageStore(name, FAST_RETRIES).queue("q"));
            case PRIORITY_STORE ->
                new PriorityChannel(penstock.channelMessageStore(name, FAST_RETRIES.withPriorityLevels(3)), "q");
            case MESSAGE_STORE -> new QueueChannel(new MessageGroupQueue(penstock.messageStore(name), "q"));
        };
    }

    private static void awaitEmpty(PollableChannel queue) {
        await().until(() -> (queue instanceof PenstockChannel channel
                        ? channel.getQueueSize()
                        : ((QueueChannel) queue).getQueueSize())
                == 0);
    }

    private void assertRetriedOnce(PollableChannel queue) {
        queue.send(createMessage("x"));
        assertThat(receivePayload(failsOnce.getHandled())).isEqualTo("x");
        awaitEmpty(queue);
        assertThat(failsOnce.getAttempts()).containsExactly("x", "x");
    }

    @ParameterizedTest
    @EnumSource
    void aPollerRetriesAMessageWhoseHandlerThrows(QueueKind kind) {
        PollableChannel queue = createQueue(kind);
        startFlow(IntegrationFlow.from(queue)
                .handle(failsOnce, endpoint -> endpoint.poller(Flows.createPoller()))
                .get());
        assertRetriedOnce(queue);
    }

    @ParameterizedTest
    @EnumSource
    void aReactiveConsumerRetriesAMessageWhoseHandlerThrows(QueueKind kind) {
        PollableChannel queue = createQueue(kind);
        startFlow(IntegrationFlow.from(queue)
                .handle(failsOnce, endpoint -> endpoint.reactive())
                .get());
        assertRetriedOnce(queue);
    }

    @Test
    void aReactiveHandlerThatFailsAsynchronouslyIsRetried() {
        PollableChannel queue = createQueue(QueueKind.PENSTOCK_CHANNEL);
        startFlow(IntegrationFlow.from(queue)
                .handleReactive(message -> Mono.delay(Duration.ofMillis(10))
                        .doOnNext(_ -> failsOnce.handleMessage(message))
                        .then()));
        assertRetriedOnce(queue);
    }

    @Test
    void anOperatorThatDropsTheHeadersStillSettlesItsMessage() {
        PollableChannel queue = createQueue(QueueKind.PENSTOCK_CHANNEL);
        startFlow(IntegrationFlow.from(queue)
                .handle(
                        failsOnce,
                        endpoint -> endpoint.reactive(flux -> flux.map(input -> createMessage(input.getPayload()))))
                .get());
        assertRetriedOnce(queue);
    }

    @Test
    void anOperatorThatThrowsRetriesItsMessageAndOneThatFiltersDeletesIt() {
        PollableChannel queue = createQueue(QueueKind.PENSTOCK_CHANNEL);
        QueueChannel output = new QueueChannel();
        startFlow(IntegrationFlow.from(queue)
                .bridge(endpoint -> endpoint.reactive(flux ->
                        flux.filter(input -> input.getPayload().equals("x")).doOnNext(failsOnce::handleMessage)))
                .channel(output)
                .get());
        queue.send(createMessage("filtered"));
        assertRetriedOnce(queue);
        assertThat(getPayloads(output.clear())).containsExactly("x");
    }

    @Test
    void aStoppedReactiveConsumerReturnsItsPrefetchedMessagesOnce() {
        PenstockChannel queue = penstock.channel(name);
        AtomicInteger prefetchedCount = new AtomicInteger();
        startFlow(IntegrationFlow.from(queue)
                .handle(
                        failsOnce,
                        endpoint -> endpoint.reactive(flux -> flux.doOnNext(_ -> prefetchedCount.incrementAndGet())
                                .delaySequence(Duration.ofHours(1))))
                .get());
        Stream.of(1, 2, 3).forEach(number -> queue.send(createMessage(number)));
        await().until(() -> prefetchedCount.get() == 3);
        stopFlows();
        assertThat(receivePayloads(queue, 3)).containsExactlyInAnyOrder(1, 2, 3);
        assertThat(queue.getQueueSize()).isZero();
    }

    @Test
    void aReceivedMessageThatIsSentBackReplacesItsEntry() {
        PenstockChannel queue = penstock.channel(name);
        queue.send(createMessage("x"));
        queue.send(queue.receive(0));
        assertThat(queue.getQueueSize()).isOne();
        assertThat(receivePayload(queue)).isEqualTo("x");
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void anInterceptorCanFilterReplaceOrFailAMessage(boolean polled) {
        PenstockChannel queue = penstock.channel(name, FAST_RETRIES);
        queue.addInterceptor(new ChannelInterceptor() {
            @Override
            public Message<?> postReceive(Message<?> received, MessageChannel channel) {
                failsOnce.handleMessage(received);
                return received.getPayload().equals("filtered") ? null : createMessage("replaced");
            }
        });
        Stream.of("x", "filtered").forEach(payload -> queue.send(createMessage(payload)));
        QueueChannel output = new QueueChannel();
        if (polled) {
            startFlow(IntegrationFlow.from(queue)
                    .bridge(endpoint -> endpoint.poller(Flows.createPoller()))
                    .channel(output)
                    .get());
        } else {
            assertThatThrownBy(() -> queue.receive(0)).hasMessage("planned failure");
            Stream.generate(() -> queue.receive(TIMEOUT_MILLIS))
                    .limit(2)
                    .filter(Objects::nonNull)
                    .forEach(output::send);
        }
        assertThat(receivePayload(output)).isEqualTo("replaced");
        awaitEmpty(queue);
        assertThat(failsOnce.getAttempts()).containsExactlyInAnyOrder("x", "x", "filtered");
    }

    @Test
    void aPollingConsumerThatIsNotABeanRetriesToo() {
        PenstockChannel queue = penstock.channel(name, FAST_RETRIES);
        try (Flows flows = new Flows()) {
            PollingConsumer consumer = new PollingConsumer(queue, failsOnce);
            consumer.setBeanFactory(flows.getContext());
            consumer.setErrorHandler(_ -> {});
            consumer.afterPropertiesSet();
            consumer.start();
            assertRetriedOnce(queue);
            consumer.stop();
        }
    }

    @ParameterizedTest
    @EnumSource
    void aReceiveOutsideAnEndpointTakesEachMessageOnceAndInOrder(QueueKind kind) {
        PollableChannel queue = createQueue(kind);
        Stream.of(1, 2).forEach(number -> queue.send(createMessage(number)));
        assertThat(receivePayloads(queue, 2)).containsExactly(1, 2);
        awaitEmpty(queue);
    }

    @Test
    void aTransactionalPollOfAMessageStoreConflictsWithNoSenderOrOtherPoller() {
        QueueChannel queue = (QueueChannel) createQueue(QueueKind.MESSAGE_STORE);
        Stream.of(1, 2).forEach(number -> queue.send(createMessage(number)));
        transaction.executeWithoutResult(_ -> {
            assertThat(receivePayload(queue)).isEqualTo(1);
            runInOtherThread(() -> queue.send(createMessage(3))).join();
            assertThat(runInOtherThread(() -> transaction.execute(_ -> receivePayload(queue)))
                            .join())
                    .isEqualTo(2);
        });
        runAndRollBack(() -> assertThat(receivePayload(queue)).isEqualTo(3));
        assertThat(getPayloads(queue.clear())).containsExactly(3);
    }

    @Test
    void anUndecodableMemberOfAMessageStoreStaysStoredAndDoesNotBlockItsQueue() {
        PenstockMessageStore store = penstock.messageStore(name);
        UUID id = UUID.randomUUID();
        executeCommand("MG.ADD", "spring:groups:" + name, id, id, "FIELDS", "payload", "{");
        store.addMessageToGroup(id, createMessage("x"));
        assertThatThrownBy(() -> store.pollMessageFromGroup(id)).hasMessageContaining(id.toString());
        assertThat(store.pollMessageFromGroup(id).getPayload()).isEqualTo("x");
        assertThat(store.messageGroupSize(id)).isOne();
    }

    @Test
    void aClaimCheckSurvivesAFailureAfterItsRedemption() {
        PollableChannel queue = createQueue(QueueKind.PENSTOCK_CHANNEL);
        PenstockMessageStore store = penstock.messageStore(name);
        startFlow(IntegrationFlow.from(queue)
                .claimCheckOut(store, true, endpoint -> endpoint.poller(Flows.createPoller()))
                .handle(failsOnce)
                .get());
        queue.send(
                createMessage(store.addMessage(createMessage("x")).getHeaders().getId()));
        assertThat(receivePayload(failsOnce.getHandled())).isEqualTo("x");
        assertThat(store.getMessageCount()).isZero();
    }
}
