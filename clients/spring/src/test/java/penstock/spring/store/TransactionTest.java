package penstock.spring.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.dao.OptimisticLockingFailureException;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.transaction.PseudoTransactionManager;
import org.springframework.messaging.Message;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import penstock.spring.channel.PenstockChannel;
import penstock.spring.harness.PenstockTestBase;
import penstock.spring.wire.RefusedException;

class TransactionTest extends PenstockTestBase {
    private final PenstockMessageStore store = penstock.messageStore(name);
    private final PenstockChannel channel = penstock.channel(name);

    /** The same random operations run on two stores: at once on one, and in transactions on the other. */
    @Test
    void aTransactionReadsAsIfItsWritesWereStored() {
        PenstockMessageStore model = penstock.messageStore(name + "-model");
        List<Message<Object>> messages =
                IntStream.range(0, 5).mapToObj(PenstockTestBase::createMessage).toList();
        Random random = new Random(8);
        for (int round = 0; round < 40; round++) {
            List<Function<PenstockMessageStore, Object>> steps = Stream.generate(
                            () -> createRandomStep(random, messages.get(random.nextInt(messages.size()))))
                    .limit(1 + random.nextInt(8))
                    .toList();
            Function<PenstockMessageStore, List<Object>> run = target -> steps.stream()
                    .<Object>map(step -> Arrays.asList(step.apply(target), readState(target)))
                    .toList();
            List<Object> expected = run.apply(model);
            List<Object> before = readState(store);
            runAndRollBack(() -> run.apply(store));
            assertThat(readState(store)).isEqualTo(before);
            assertThat(transaction.<List<Object>>execute(_ -> run.apply(store))).isEqualTo(expected);
            assertThat(readState(store)).isEqualTo(readState(model));
        }
    }

    private static Function<PenstockMessageStore, Object> createRandomStep(Random random, Message<Object> message) {
        UUID id = message.getHeaders().getId();
        int number = random.nextInt(3);
        return switch (random.nextInt(14)) {
            case 0 -> target -> target.removeMessageFromGroupById("g", id);
            case 1 -> target -> target.pollMessageFromGroup("g");
            case 2 -> target -> target.getMessageFromGroup("g", id);
            case 3 -> target -> target.addMessage(message);
            case 4 -> target -> target.removeMessage(id);
            case 5 -> target -> target.getMessage(id);
            case 6 -> toVoidStep(target -> target.removeMessageGroup("g"));
            case 7 -> toVoidStep(target -> target.completeGroup("g"));
            case 8 -> toVoidStep(target -> target.setGroupCondition("g", number == 0 ? null : "c" + number));
            case 9 -> toVoidStep(target -> target.setLastReleasedSequenceNumberForGroup("g", number));
            default -> target -> target.addMessageToGroup("g", message).size();
        };
    }

    private static Function<PenstockMessageStore, Object> toVoidStep(Consumer<PenstockMessageStore> action) {
        return target -> {
            action.accept(target);
            return null;
        };
    }

    private static List<Object> readState(PenstockMessageStore store) {
        MessageGroup group = store.getMessageGroup("g");
        return Arrays.asList(
                group.size(),
                getPayloads(group.getMessages()),
                group.isComplete(),
                group.getCondition(),
                group.getLastReleasedMessageSequenceNumber(),
                store.getGroupMetadata("g") == null,
                store.getMessageCount(),
                store.getMessageGroupCount(),
                store.iterator().hasNext());
    }

    @Test
    void aGroupThatChangedSinceItWasReadFailsTheCommit() {
        assertThatThrownBy(() -> transaction.executeWithoutResult(_ -> {
                    store.getMessageGroup("g");
                    store.addMessageToGroup("g", createMessage("loser"));
                    channel.send(createMessage("result"));
                    runInOtherThread(() -> store.addMessageToGroup("g", createMessage("winner")))
                            .join();
                }))
                .isInstanceOf(OptimisticLockingFailureException.class);
        assertThat(getPayloads(store.getMessagesForGroup("g"))).containsExactly("winner");
        assertThat(channel.getQueueSize()).isZero();
    }

    @Test
    void unconditionalAddsLikeTheDelayersDoNotConflict() {
        transaction.executeWithoutResult(_ -> {
            store.addMessageToGroup("g", createMessage(1));
            assertThat(runInOtherThread(() -> store.addMessageToGroup("g", createMessage(2))
                                    .size())
                            .join())
                    .isOne();
        });
        assertThat(getPayloads(store.getMessagesForGroup("g"))).containsExactly(2, 1);
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void onlyAnInnerTransactionOfItsOwnSurvivesTheOuterRollback(boolean foreign) {
        PlatformTransactionManager manager = foreign ? new PseudoTransactionManager() : penstock.transactionManager();
        TransactionTemplate inner = new TransactionTemplate(manager);
        inner.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
        new TransactionTemplate(manager).executeWithoutResult(status -> {
            channel.send(createMessage("before"));
            inner.executeWithoutResult(_ -> channel.send(createMessage("inner")));
            channel.send(createMessage("after"));
            status.setRollbackOnly();
        });
        assertThat(channel.getQueueSize()).isOne();
        assertThat(receivePayload(channel)).isEqualTo("inner");
    }

    @Test
    void aFailedParticipantRollsBackTheTransaction() {
        assertThatThrownBy(() ->
                        transaction.executeWithoutResult(_ -> runAndRollBack(() -> channel.send(createMessage(1)))))
                .isInstanceOf(UnexpectedRollbackException.class);
        assertThat(channel.getQueueSize()).isZero();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void writesFromAfterCommitAreNotLost(boolean foreign) {
        TransactionTemplate outer = foreign ? new TransactionTemplate(new PseudoTransactionManager()) : transaction;
        outer.executeWithoutResult(_ ->
                TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                    @Override
                    public void afterCommit() {
                        channel.send(createMessage("plain"));
                        transaction.executeWithoutResult(_ -> channel.send(createMessage("in a transaction")));
                    }
                }));
        assertThat(receivePayloads(channel, 2)).containsExactlyInAnyOrder("plain", "in a transaction");
        assertThat(TransactionSynchronizationManager.getResourceMap()).isEmpty();
    }

    @Test
    void expirySeesTheTransactionsOwnWrites() {
        store.setTimeoutOnIdle(true);
        store.registerMessageGroupExpiryCallback((from, group) -> from.removeMessageGroup(group.getGroupId()));
        Stream.of("stored", "removed").forEach(groupId -> store.addMessageToGroup(groupId, createMessage(1)));
        transaction.executeWithoutResult(_ -> {
            store.addMessageToGroup("added", createMessage(1));
            store.removeMessageGroup("removed");
            assertThat(store).extracting(MessageGroup::getGroupId).containsExactly("stored", "added");
            assertThat(store.expireMessageGroups(3_600_000)).isZero();
            assertThat(store.expireMessageGroups(0)).isEqualTo(2);
        });
        assertThat(store.getMessageGroupCount()).isZero();
    }

    @Test
    void aCommitThatMeetsAKeyOfTheWrongTypeWritesNothingAndKeepsItsInput() {
        PenstockChannel input = penstock.channel(name + "-in", FAST_RETRIES);
        input.send(createMessage("x"));
        executeCommand("MG.SET", "spring:channel:" + name + ":0", "g", "COMPLETE");
        assertThatThrownBy(() -> transaction.executeWithoutResult(_ -> {
                    store.addMessageToGroup("g", createMessage(1));
                    channel.send(input.receive(0));
                }))
                .hasMessageContainingAll("WRONGTYPE", name);
        assertThat(store.getMessageCount()).isZero();
        assertThat(receivePayload(input)).isEqualTo("x");
    }

    @Test
    void aCommitWhoseSendIsRejectedForAnotherReasonKeepsItsInput() {
        PenstockChannel input = penstock.channel(name + "-in", FAST_RETRIES);
        input.send(createMessage("x"));
        String maxId = Long.toUnsignedString(-1) + "-" + Long.toUnsignedString(-1);
        executeCommand("XADD", "spring:channel:" + name + ":0", maxId, "payload", "1");
        assertThatThrownBy(() -> transaction.executeWithoutResult(_ -> channel.send(input.receive(0))))
                .isInstanceOf(RefusedException.class);
        assertThat(input.getQueueSize()).isOne();
        assertThat(receivePayload(input)).isEqualTo("x");
    }
}
