package penstock.spring.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.channel.PriorityChannel;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.PollableChannel;
import org.springframework.transaction.support.TransactionOperations;
import penstock.spring.harness.PenstockTestBase;

class PriorityTest extends PenstockTestBase {
    private final PenstockChannel channel = penstock.channel(name, QueueSettings.PRIORITY);

    private static Message<String> createPrioritizedMessage(Integer priority) {
        return MessageBuilder.withPayload(String.valueOf(priority))
                .setPriority(priority)
                .build();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void anyIntegerIsAPriorityAndNoPriorityComesLast(boolean transactional) {
        PollableChannel priorityChannel = new PriorityChannel(penstock.priorityChannelMessageStore(name), "q");
        TransactionOperations operations = transactional ? transaction : TransactionOperations.withoutTransaction();
        for (PollableChannel queue : List.of(channel, priorityChannel)) {
            operations.executeWithoutResult(
                    _ -> Stream.of(null, 10, Integer.MIN_VALUE, 0, 100, 9, -1, Integer.MAX_VALUE)
                            .map(PriorityTest::createPrioritizedMessage)
                            .forEach(queue::send));
            assertThat(receivePayloads(queue, 8))
                    .containsExactly("2147483647", "100", "10", "9", "0", "-1", "-2147483648", "null");
        }
    }

    @Test
    void aBlockedReceiverGetsANewPriorityWhoseKeysAreDeletedWhenUnused() {
        CompletableFuture<Object> received = runInOtherThread(() -> receivePayload(channel));
        await().until(PenstockTestBase::hasBlockedClient);
        channel.send(createPrioritizedMessage(77));
        assertThat(received.join()).isEqualTo("77");

        String prefix = "spring:channel:" + name;
        await().until(() -> channel.receive(100) == null
                && executeCommand("EXISTS", prefix + ":77", prefix + ":priorities")
                                .asLong()
                        == 0);
        channel.send(createPrioritizedMessage(77));
        assertThat(receivePayload(channel)).isEqualTo("77");
    }

    @Test
    void messagesThatAQueueWithTenLevelsStoredAreRead() {
        PenstockChannel clamped = penstock.channel(name, QueueSettings.FIFO.withPriorityLevels(10));
        Stream.of(null, 100).map(PriorityTest::createPrioritizedMessage).forEach(clamped::send);
        assertThat(receivePayloads(channel, 2)).containsExactly("100", "null");
    }
}
