package penstock.spring.flow;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.support.GenericXmlApplicationContext;
import org.springframework.integration.aggregator.AggregatingMessageHandler;
import org.springframework.integration.aggregator.DefaultAggregatingMessageGroupProcessor;
import org.springframework.integration.annotation.Poller;
import org.springframework.integration.annotation.ServiceActivator;
import org.springframework.integration.annotation.Transformer;
import org.springframework.integration.channel.FixedSubscriberChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.config.EnableIntegration;
import org.springframework.integration.dsl.AggregatorSpec;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessagingException;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;
import penstock.spring.store.PenstockMessageStore;

/** Aggregators and resequencers whose release fails. */
class CorrelationTest extends PenstockTestBase {
    private final PenstockMessageStore store = penstock.messageStore(name);
    private final FailingHandler failsOnce = new FailingHandler(1);

    private MessageChannel runAggregator(Consumer<AggregatorSpec> options) {
        return startFlow(flow ->
                flow.aggregate(spec -> options.accept(spec.messageStore(store))).handle(failsOnce));
    }

    private void assertRetrySucceeds(MessageChannel input) {
        input.send(createPart("g", 1, 2));
        assertThatThrownBy(() -> input.send(createPart("g", 2, 2))).isInstanceOf(MessagingException.class);
        assertThat(getPayloads(store.getMessagesForGroup("g"))).containsExactly(1);
        input.send(createPart("g", 2, 2));
        assertThat(getPayloads(failsOnce.getHandled().clear())).containsExactly(List.of(1, 2));
        assertThat(store.getMessageCount()).isZero();
    }

    static Stream<Consumer<AggregatorSpec>> aggregatorOptions() {
        return Stream.of(
                _ -> {},
                spec -> spec.expireGroupsUponCompletion(true),
                spec -> spec.releaseLockBeforeSend(true),
                spec -> spec.groupConditionSupplier((_, condition) -> Objects.toString(condition, "") + "+")
                        .releaseStrategy(group -> group.getCondition().equals("++")));
    }

    @ParameterizedTest
    @MethodSource("aggregatorOptions")
    void aFailedReleaseLeavesTheGroupAsItWas(Consumer<AggregatorSpec> options) {
        assertRetrySucceeds(runAggregator(options));
    }

    @Test
    void anAddSeesWhatAnotherWriterDidToTheGroupSinceThePreviousAdd() {
        QueueChannel discarded = new QueueChannel();
        MessageChannel input = runAggregator(spec -> spec.discardChannel(discarded));
        List.of("grown", "removed", "completed").forEach(group -> input.send(createPart(group, 1, 9)));
        store.addMessageToGroup("grown", createPart("grown", 2, 9));
        store.removeMessageGroup("removed");
        store.completeGroup("completed");
        List.of("grown", "removed", "completed").forEach(group -> input.send(createPart(group, 3, 9)));
        assertThat(getPayloads(store.getMessagesForGroup("grown"))).containsExactly(1, 2, 3);
        assertThat(getPayloads(store.getMessagesForGroup("removed"))).containsExactly(3);
        assertThat(getPayloads(store.getMessagesForGroup("completed"))).containsExactly(1);
        assertThat(getPayloads(discarded.clear())).containsExactly(3);
    }

    @Test
    void aFailedReleaseThatATransactionCatchesLeavesTheGroupAsItWas() {
        MessageChannel input = runAggregator(spec -> spec.lockRegistry(penstock.lockRegistry(name)));
        transaction.executeWithoutResult(_ -> assertRetrySucceeds(input));
        assertThat(store.getMessageGroup("g").isComplete()).isTrue();
    }

    @ParameterizedTest
    @ValueSource(strings = {"aggregatorInput", "chainInput"})
    void anAggregatorInXmlIsGuarded(String inputName) {
        try (var context = new GenericXmlApplicationContext()) {
            context.getBeanFactory().registerSingleton("store", store);
            context.getBeanFactory().registerSingleton("handler", failsOnce);
            context.load("classpath:aggregators.xml");
            context.refresh();
            assertRetrySucceeds(context.getBean(inputName, MessageChannel.class));
        }
    }

    @Test
    void aFailedOutputProcessorLeavesNoEmptyGroup() {
        MessageChannel input = runAggregator(spec -> spec.outputProcessor(_ -> {
            throw new IllegalStateException("planned failure");
        }));
        assertThatThrownBy(() -> input.send(createPart("g", 1, 1))).hasRootCauseMessage("planned failure");
        assertThat(store.getMessageGroupCount()).isZero();
    }

    @Test
    void aResequencerKeepsARunWhoseReleaseFails() {
        MessageChannel input = startFlow(
                flow -> flow.resequence(spec -> spec.messageStore(store).releasePartialSequences(true))
                        .handle(failsOnce));
        input.send(createPart("g", 2, 3));
        assertThatThrownBy(() -> input.send(createPart("g", 1, 3))).hasRootCauseMessage("planned failure");
        Stream.of(1, 3).forEach(number -> input.send(createPart("g", number, 3)));
        assertThat(getPayloads(failsOnce.getHandled().clear())).containsExactly(1, 2, 3);
    }

    @Test
    void aRedeliveredMessageThatIsSplitAgainAggregatesToTheSameResult() {
        PenstockChannel queue = penstock.channel(name, FAST_RETRIES);
        startFlow(IntegrationFlow.from(queue)
                .splitWith(spec -> spec.poller(Flows.createPoller()))
                .aggregate(spec -> spec.messageStore(store))
                .handle(failsOnce)
                .get());
        queue.send(createMessage(List.of("a", "b", "c")));
        assertThat(receivePayload(failsOnce.getHandled())).isEqualTo(List.of("a", "b", "c"));
        await().until(() -> queue.getQueueSize() == 0);
        assertThat(store.getMessageCount()).isZero();
    }

    @Test
    void aSenderThatRetriesASplitMessageAggregatesToTheSameResult() {
        MessageChannel input = startFlow(
                flow -> flow.split().aggregate(spec -> spec.messageStore(store)).handle(failsOnce));
        Message<?> message = createMessage(List.of("a", "b", "c"));
        assertThatThrownBy(() -> input.send(message)).hasRootCauseMessage("planned failure");
        assertThat(store.getMessageGroupCount()).isZero();
        input.send(message);
        assertThat(getPayloads(failsOnce.getHandled().clear())).containsExactly(List.of("a", "b", "c"));
    }

    @Test
    void aFailureBeforeTheAggregatorLeavesTheEarlierPartsInTheirGroup() {
        MessageChannel input = startFlow(flow -> flow.split()
                .transform(Integer.class, divisor -> 1 / divisor)
                .aggregate(spec -> spec.messageStore(store)));
        assertThatThrownBy(() -> input.send(createMessage(List.of(1, 0))))
                .hasRootCauseInstanceOf(ArithmeticException.class);
        assertThat(store.getMessageCount()).isOne();
    }

    @Test
    void annotatedEndpointsAreGuarded() {
        QueueChannel queue =
                new QueueChannel(new MessageGroupQueue(penstock.channelMessageStore(name, FAST_RETRIES), "q"));
        try (var context = new AnnotationConfigApplicationContext()) {
            context.registerBean("queue", QueueChannel.class, () -> queue);
            context.registerBean(AnnotatedEndpoints.class, store, failsOnce);
            context.refresh();
            Stream.of(1, 2).forEach(number -> queue.send(createPart("g", number, 2)));
            assertThat(receivePayload(failsOnce.getHandled())).isEqualTo(List.of(1, 2));
        }
    }

    @Configuration(proxyBeanMethods = false)
    @EnableIntegration
    public record AnnotatedEndpoints(PenstockMessageStore store, FailingHandler handler) {
        @Transformer(inputChannel = "queue", outputChannel = "parts", poller = @Poller(fixedDelay = "1"))
        public Object copyPayload(Object payload) {
            return payload;
        }

        @Bean
        @ServiceActivator(inputChannel = "parts")
        AggregatingMessageHandler aggregator() {
            var aggregator = new AggregatingMessageHandler(new DefaultAggregatingMessageGroupProcessor(), store);
            aggregator.setOutputChannel(new FixedSubscriberChannel(handler));
            return aggregator;
        }
    }

    @Test
    void aGroupTimeoutWhoseReleaseFailsIsRetried() {
        runAggregator(spec -> spec.groupTimeout(10).sendPartialResultOnExpiry(true))
                .send(createPart("g", 1, 2));
        assertThat(receivePayload(failsOnce.getHandled())).isEqualTo(List.of(1));
        await().until(() -> store.getMessageGroupCount() == 0);
    }

    @Test
    void aGroupStillTimesOutAfterAFailedRelease() {
        AtomicLong timeoutMillis = new AtomicLong(Duration.ofHours(1).toMillis());
        MessageChannel input = runAggregator(
                spec -> spec.groupTimeout(_ -> timeoutMillis.get()).sendPartialResultOnExpiry(true));
        input.send(createPart("g", 1, 2));
        timeoutMillis.set(10);
        assertThatThrownBy(() -> input.send(createPart("g", 2, 2))).hasRootCauseMessage("planned failure");
        assertThat(receivePayload(failsOnce.getHandled())).isEqualTo(List.of(1));
    }

    @Test
    void aReaperOnAnotherStoreObjectKeepsAGroupThatFailsAndExpiresTheRest() {
        MessageChannel input = runAggregator(spec -> spec.sendPartialResultOnExpiry(true));
        input.send(createPart("first", 1, 3));
        input.send(createPart("second", 2, 3));
        PenstockMessageStore reaperStore = penstock.messageStore(name);
        assertThatThrownBy(() -> reaperStore.expireMessageGroups(0)).hasRootCauseMessage("planned failure");
        assertThat(reaperStore.expireMessageGroups(0)).isOne();
        assertThat(getPayloads(failsOnce.getHandled().clear())).containsExactly(List.of(2), List.of(1));
        assertThat(store.getMessageGroupCount()).isZero();
    }

    @Test
    void aReplacedAggregatorReceivesNoExpiredGroups() {
        runAggregator(spec -> spec.sendPartialResultOnExpiry(true)).send(createPart("g", 1, 2));
        QueueChannel discarded = new QueueChannel();
        startFlow(flow -> flow.aggregate(
                spec -> spec.messageStore(penstock.messageStore(name)).discardChannel(discarded)));
        store.expireMessageGroups(0);
        assertThat(getPayloads(discarded.clear())).containsExactly(1);
        assertThat(failsOnce.getAttempts()).isEmpty();
    }

    @Test
    void concurrentSendersReleaseEachMessageOnce() {
        QueueChannel output = new QueueChannel();
        MessageChannel input = startFlow(flow -> flow.aggregate(spec -> spec.messageStore(store)
                        .releaseExpression("size() >= 2")
                        .expireGroupsUponCompletion(true))
                .split()
                .channel(output));
        List<Integer> numbers = IntStream.rangeClosed(1, 40).boxed().toList();
        numbers.stream()
                .map(number -> runInOtherThread(() -> input.send(createPart("g", number, 0))))
                .toList()
                .forEach(CompletableFuture::join);
        assertThat(getPayloads(output.clear())).containsExactlyInAnyOrderElementsOf(numbers);
    }

    @Test
    void aStreamThatOutlivesItsGroupYieldsItsMessages() {
        QueueChannel output = new QueueChannel();
        MessageChannel input = startFlow(flow -> flow.aggregate(spec -> spec.messageStore(store)
                        .outputProcessor(MessageGroup::streamMessages)
                        .expireGroupsUponCompletion(true))
                .channel(output));
        Stream.of(1, 2).forEach(number -> input.send(createPart("g", number, 2)));
        assertThat(store.getMessageGroupCount()).isZero();
        assertThat(((Stream<?>) receivePayload(output)).<Object>map(element -> ((Message<?>) element).getPayload()))
                .containsExactly(1, 2);
    }
}
