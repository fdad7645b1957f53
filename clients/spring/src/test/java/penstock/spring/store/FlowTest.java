package penstock.spring.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.AggregatorSpec;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.store.MessageGroupStoreReaper;
import org.springframework.integration.transaction.PseudoTransactionManager;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.transaction.support.TransactionOperations;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.Assert;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;

/** Spring's own components on the store. */
class FlowTest extends PenstockTestBase {
    private final PenstockMessageStore store = penstock.messageStore(name);
    private final QueueChannel out = new QueueChannel();
    private final QueueChannel discarded = new QueueChannel();

    private MessageChannel startAggregator(Consumer<AggregatorSpec> options) {
        return startFlow(flow -> flow.aggregate(
                        spec -> options.accept(spec.messageStore(store).discardChannel(discarded)))
                .channel(out));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void anAggregatorReleasesOnceAndDiscardsLateMessages(boolean lazy) {
        store.setLazyLoadMessageGroups(lazy);
        MessageChannel in = startAggregator(_ -> {});
        Message<?> repeated = createPart("g", 1, 3);
        Stream.of(repeated, createPart("g", 3, 3), repeated, createPart("g", 2, 3), repeated)
                .forEach(in::send);
        assertThat(receivePayload(out)).isEqualTo(List.of(1, 3, 2));
        assertThat(discarded.clear()).containsExactly(repeated);
        assertThat(store.getMessageCountForAllMessageGroups()).isZero();
    }

    @Test
    void aSplitAndAggregateInOneTransactionLeavesNothing() {
        MessageChannel in = startFlow(flow -> flow.split()
                .aggregate(spec -> spec.messageStore(store).expireGroupsUponCompletion(true))
                .channel(out));
        transaction.executeWithoutResult(_ -> in.send(createMessage(List.of("a", "b", "c"))));
        assertThat(receivePayload(out)).isEqualTo(List.of("a", "b", "c"));
        assertThat(store.getMessageGroupCount()).isZero();
    }

    @Test
    void aConditionReleasesTheGroup() {
        MessageChannel in = startAggregator(spec -> spec.groupConditionSupplier(
                        (message, condition) -> message.getPayload().equals(3) ? "3" : condition)
                .releaseStrategy(group -> String.valueOf(group.size()).equals(group.getCondition())));
        Stream.of(1, 3).forEach(number -> in.send(createPart("g", number, 0)));
        assertThat(out.getQueueSize()).isZero();
        in.send(createPart("g", 2, 0));
        assertThat(receivePayload(out)).isEqualTo(List.of(1, 3, 2));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aGroupTimesOutThoughItsCommitCameLaterThanItsAdd(boolean lazy) {
        store.setLazyLoadMessageGroups(lazy);
        MessageChannel in = startAggregator(spec -> spec.groupTimeout(1000).sendPartialResultOnExpiry(true));
        for (int number : List.of(1, 2)) {
            transaction.executeWithoutResult(_ -> {
                in.send(createPart("g", number, 3));
                long added = System.currentTimeMillis();
                await().until(() -> System.currentTimeMillis() > added);
            });
        }
        assertThat(receivePayload(out)).isEqualTo(List.of(1, 2));
    }

    @Test
    void theReaperExpiresUnfinishedGroupsAndMarkers() {
        MessageChannel in = startAggregator(_ -> {});
        in.send(createPart("done", 1, 1));
        in.send(createPart("stuck", 2, 2));
        MessageGroupStoreReaper reaper = new MessageGroupStoreReaper(store);
        reaper.setTimeout(0);
        reaper.start();
        reaper.run();
        assertThat(getPayloads(discarded.clear())).containsExactly(2);
        assertThat(store.getMessageGroupCount()).isZero();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aResequencerReleasesEachRun(boolean transactional) {
        MessageChannel in = startFlow(
                flow -> flow.resequence(spec -> spec.messageStore(store).releasePartialSequences(true))
                        .channel(out));
        TransactionOperations operations = transactional ? transaction : TransactionOperations.withoutTransaction();
        IntConsumer send = number -> operations.executeWithoutResult(_ -> in.send(createPart("g", number, 5)));
        IntStream.of(2, 5, 1).forEach(send);
        assertThat(getPayloads(out.clear())).containsExactly(1, 2);
        IntStream.of(4, 3).forEach(send);
        assertThat(getPayloads(out.clear())).containsExactly(3, 4, 5);
    }

    @Test
    void aFailureAfterTheAggregatorLosesNothing() {
        PenstockChannel in = penstock.channel(name);
        AtomicInteger attempts = new AtomicInteger();
        startFlow(IntegrationFlow.from(in)
                .aggregate(spec -> spec.messageStore(store)
                        .poller(Flows.createPoller().transactional(penstock.transactionManager())))
                .handle(message -> {
                    Assert.state(attempts.incrementAndGet() > 2, "not yet");
                    out.send(message);
                })
                .get());
        Stream.of(1, 2).forEach(number -> in.send(createPart("g", number, 2)));
        assertThat(receivePayload(out)).isEqualTo(List.of(1, 2));
        await().until(() -> in.getQueueSize() == 0);
        assertThat(attempts).hasValue(3);
    }

    @Test
    void aDelayerKeepsItsMessageUntilTheReleaseSucceeds() {
        List<Integer> storedAtAttempt = new CopyOnWriteArrayList<>();
        MessageChannel in = startFlow(flow -> flow.delay(spec -> spec.messageGroupId("delayed")
                        .messageStore(store)
                        .defaultDelay(50)
                        .retryDelay(10)
                        .transactionalRelease(penstock.transactionManager()))
                .handle(message -> {
                    storedAtAttempt.add(runInOtherThread(store::getMessageCountForAllMessageGroups)
                            .join());
                    Assert.state(storedAtAttempt.size() > 1, "not yet");
                    out.send(message);
                }));
        Message<?> message = createPart(UUID.randomUUID(), 1, 2);
        new TransactionTemplate(new PseudoTransactionManager()).executeWithoutResult(_ -> in.send(message));
        assertThat(out.receive(TIMEOUT_MILLIS)).isEqualTo(message);
        assertThat(storedAtAttempt).containsExactly(1, 1);
        await().until(() -> store.messageGroupSize("delayed") == 0);
    }

    @Test
    void aClaimCheckIsRedeemedOnce() {
        startFlow(flow -> flow.claimCheckIn(store).channel(out)).send(createMessage("luggage"));
        Message<?> claimCheck = out.receive(0);
        assertThat(claimCheck.getPayload()).isInstanceOf(UUID.class);
        MessageChannel checkOutInput =
                startFlow(flow -> flow.claimCheckOut(store, true).channel(out));
        checkOutInput.send(claimCheck);
        assertThat(receivePayload(out)).isEqualTo("luggage");
        assertThatThrownBy(() -> checkOutInput.send(claimCheck)).hasStackTraceContaining("unable to locate");
    }
}
