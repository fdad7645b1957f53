package penstock.spring.flow;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.acks.AckUtils;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.PollerSpec;
import org.springframework.integration.dsl.Pollers;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.channel.QueueSettings;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.FaultTestBase;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;
import penstock.spring.store.PenstockMessageStore;
import penstock.spring.wire.Reply;
import penstock.spring.wire.UnreachableException;

/** A lost connection, with a lease and a back-off that are longer than any test waits. */
class ConnectionLossTest extends FaultTestBase {
    private static final Duration HOUR = Duration.ofHours(1);
    private static final QueueSettings SLOW_RETRIES =
            QueueSettings.FIFO.withLease(HOUR).withBackOff(HOUR, HOUR);

    private final PenstockChannel queue = proxied.channel(name, SLOW_RETRIES);
    private final PenstockChannel directQueue = penstock.channel(name, SLOW_RETRIES);
    private final FailingHandler handler = new FailingHandler(0);

    private void send(String... payloads) {
        Stream.of(payloads).forEach(payload -> directQueue.send(createMessage(payload)));
    }

    private void assertHandledOnceInOrder(String... payloads) {
        await().until(() -> directQueue.getQueueSize() == 0);
        assertThat(proxy.hasPendingDrop()).isFalse();
        assertThat(handler.getAttempts()).containsExactly((Object[]) payloads);
    }

    private void runPoller(PollerSpec poller) {
        startFlow(IntegrationFlow.from(queue)
                .handle(handler, endpoint -> endpoint.poller(poller))
                .get());
    }

    @Test
    void aDeliveryWhoseReplyIsLostKeepsItsPositionAndOthersStayUnsettled() {
        send("first", "second", "third");
        Message<?> unsettled = queue.receive(0);
        proxy.dropNextReplyContaining("second");
        assertThatThrownBy(() -> queue.receive(0)).isInstanceOf(UnreachableException.class);
        assertThat(receivePayloads(queue, 2)).containsExactly("second", "third");
        assertThat(queue.receive(0)).isNull();
        assertThat(unsettled.getPayload()).isEqualTo("first");
        AckUtils.accept(StaticMessageHeaderAccessor.getAcknowledgmentCallback(unsettled));
        assertThat(queue.getQueueSize()).isZero();
    }

    @Test
    void aBlockedPollerWhoseReplyIsLostKeepsTheOrder() {
        runPoller(Flows.createPoller().receiveTimeout(TIMEOUT_MILLIS));
        await().until(PenstockTestBase::hasBlockedClient);
        proxy.dropNextReplyContaining("first");
        send("first", "second");
        assertHandledOnceInOrder("first", "second");
    }

    @Test
    void aDeliveryToAnAbandonedBlockedReadIsReleased() {
        CompletableFuture<Message<?>> abandoned = runInOtherThread(() -> queue.receive(TIMEOUT_MILLIS));
        String streamKey = "spring:channel:" + name + ":0";
        await().until(PenstockTestBase::hasBlockedClient);
        proxy.beginOutage();
        proxy.endOutage();
        assertThatThrownBy(abandoned::join).hasCauseInstanceOf(UnreachableException.class);
        // Waits for the first recovery, which finds nothing pending. The first call may still meet the dropped
        // connection.
        await().ignoreException(UnreachableException.class).until(() -> queue.getQueueSize() == 0);

        // Reads under the abandoned consumer's name, as a daemon that has not noticed the disconnect would.
        send("late");
        Reply consumer =
                executeCommand("XINFO", "CONSUMERS", streamKey, "spring").get(0);
        String consumerName = consumer.asMap().get("name").asString();
        assertThat(executeCommand("XREADGROUP", "GROUP", "spring", consumerName, "STREAMS", streamKey, ">")
                        .isNull())
                .isFalse();
        assertThat(receivePayload(directQueue)).isEqualTo("late");
    }

    @Test
    void aLostAcknowledgmentIsSentAgain() {
        send("first");
        proxy.dropNextRequestContaining("XACKDEL");
        runPoller(Flows.createPoller());
        assertHandledOnceInOrder("first");
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aHandlerWhoseSendMeetsALostConnectionKeepsTheOrder(boolean transactional) {
        send("first", "second");
        PollerSpec poller = Flows.createPoller();
        if (transactional) {
            poller.transactional(proxied.transactionManager());
        }
        proxy.dropNextRequestContaining("XADD");
        startFlow(IntegrationFlow.from(queue)
                .bridge(endpoint -> endpoint.poller(poller))
                .channel(proxied.channel(name + "-out"))
                .get());
        PenstockChannel output = penstock.channel(name + "-out");
        assertThat(receivePayloads(output, 2)).containsExactly("first", "second");
        assertThat(proxy.hasPendingDrop()).isFalse();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aConsumerOutlastsAnOutageAndReportsNoError(boolean reactive) {
        proxy.beginOutage();
        FailingHandler errorHandler = new FailingHandler(0);
        startFlow(IntegrationFlow.from("errorChannel").handle(errorHandler).get());
        startFlow(IntegrationFlow.from(queue)
                .handle(handler, endpoint -> {
                    if (reactive) {
                        endpoint.reactive();
                    } else {
                        endpoint.poller(Pollers.fixedDelay(1));
                    }
                })
                .get());
        send("first", "second");
        awaitFailedReconnects();
        proxy.endOutage();
        assertHandledOnceInOrder("first", "second");
        assertThat(errorHandler.getAttempts()).isEmpty();
    }

    @Test
    void anOutageAfterAReleaseNeitherFailsNorRepeatsIt() {
        MessageChannel input = startFlow(flow -> flow.aggregate(spec -> spec.messageStore(proxied.messageStore(name))
                        .lockRegistry(proxied.lockRegistry(name, HOUR))
                        .expireGroupsUponCompletion(true))
                .handle(message -> {
                    proxy.beginOutage();
                    handler.handleMessage(message);
                }));
        input.send(createPart("g", 1, 1));
        proxy.endOutage();
        input.send(createPart("g", 2, 2));
        assertThat(handler.getAttempts()).containsExactly(List.of(1));
        assertThat(getPayloads(penstock.messageStore(name).getMessagesForGroup("g")))
                .containsExactly(2);
    }

    @Test
    void anAggregatorsAddWhoseReplyIsLostIsUndone() {
        MessageChannel input = startFlow(flow -> flow.aggregate(spec -> spec.messageStore(proxied.messageStore(name)))
                .handle(handler));
        proxy.dropNextReplyContaining("added");
        assertThatThrownBy(() -> input.send(createPart("g", 1, 2))).hasCauseInstanceOf(UnreachableException.class);
        Stream.of(1, 2).forEach(number -> input.send(createPart("g", number, 2)));
        assertThat(handler.getAttempts()).containsExactly(List.of(1, 2));
    }

    @Test
    void anAggregatorThatStartsDuringAnOutageExpiresOldGroupsAfterIt() {
        PenstockMessageStore store = penstock.messageStore(name);
        long created = store.addMessageToGroup("g", createPart("g", 1, 2)).getTimestamp();
        await().until(() -> System.currentTimeMillis() > created + 1);
        proxy.beginOutage();
        startFlow(flow -> flow.aggregate(spec -> spec.messageStore(proxied.messageStore(name))
                        .expireTimeout(1)
                        .sendPartialResultOnExpiry(true))
                .handle(handler));
        proxy.endOutage();
        assertThat(receivePayload(handler.getHandled())).isEqualTo(List.of(1));
    }

    @Test
    void aLockWhoseGrantIsLostIsReleased() throws InterruptedException {
        proxy.dropNextReplyContaining("version");
        assertThatThrownBy(proxied.lockRegistry(name, HOUR).obtain("a")::lock).isInstanceOf(UnreachableException.class);
        assertThat(penstock.lockRegistry(name).obtain("a").tryLock(TIMEOUT_MILLIS, TimeUnit.MILLISECONDS))
                .isTrue();
    }
}
