package penstock.spring.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.acks.AckUtils;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.dsl.PollerSpec;
import org.springframework.messaging.Message;
import penstock.spring.harness.FailingHandler;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;

class BackOffTest extends PenstockTestBase {
    private static void requeue(Message<?> message) {
        AckUtils.requeue(StaticMessageHeaderAccessor.getAcknowledgmentCallback(message));
    }

    @Test
    void byDefaultTheDelayStartsAtOneSecondAndDoubles() {
        PenstockChannel channel = penstock.channel(name);
        channel.send(createMessage("x"));
        Message<?> message = channel.receive(0);
        for (long minDelayMillis : List.of(1000, 2000)) {
            long startMillis = System.currentTimeMillis();
            requeue(message);
            message = channel.receive(TIMEOUT_MILLIS);
            assertThat(message).isNotNull();
            // The daemon's clock has a resolution of a few milliseconds.
            assertThat(System.currentTimeMillis() - startMillis).isGreaterThanOrEqualTo(minDelayMillis - 10);
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aFailingHandlerUsesOneDeliveryOfEachMessageDuringTheBackOff(boolean transactional) {
        Duration hour = Duration.ofHours(1);
        PenstockChannel channel = penstock.channel(
                name, QueueSettings.FIFO.withBackOff(hour, hour).withDeadLetters(2, name + "-dead"));
        FailingHandler handler = new FailingHandler(20);
        PollerSpec poller = Flows.createPoller();
        if (transactional) {
            poller.transactional(penstock.transactionManager());
        }
        IntStream.rangeClosed(0, 20).forEach(number -> channel.send(createMessage(number)));
        startFlow(IntegrationFlow.from(channel)
                .handle(handler, endpoint -> endpoint.poller(poller))
                .get());
        assertThat(receivePayload(handler.getHandled())).isEqualTo(20);
        assertThat(handler.getAttempts()).hasSize(21).doesNotHaveDuplicates();
        assertThat(penstock.channel(name + "-dead").getQueueSize()).isZero();
    }

    @Test
    void withoutBackOffAFailedMessageStaysFirst() {
        PenstockChannel channel = penstock.channel(name, QueueSettings.FIFO.withoutBackOff());
        Stream.of(1, 2).forEach(number -> channel.send(createMessage(number)));
        requeue(channel.receive(0));
        assertThat(receivePayloads(channel, 2)).containsExactly(1, 2);
    }

    @Test
    void invalidBoundsAreRejected() {
        Duration second = Duration.ofSeconds(1);
        for (Duration min : List.of(Duration.ZERO, Duration.ofNanos(1), second.negated(), second.multipliedBy(2))) {
            assertThatThrownBy(() -> QueueSettings.FIFO.withBackOff(min, second))
                    .hasMessageContaining("min " + min);
        }
    }
}
