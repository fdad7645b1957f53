package penstock.spring.stock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.connection.stream.Consumer;
import org.springframework.data.redis.connection.stream.ReadOffset;
import org.springframework.data.redis.connection.stream.StreamOffset;
import org.springframework.data.redis.core.StreamOperations;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.stream.StreamMessageListenerContainer;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.channel.DirectChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.redis.dsl.Redis;
import org.springframework.integration.redis.inbound.ReactiveRedisStreamMessageProducer;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import penstock.spring.harness.Daemon;
import penstock.spring.harness.PenstockTestBase;

/** Spring's own Redis stream support, with none of this adapter in between. */
class StockAdaptersTest extends PenstockTestBase {
    private final LettuceConnectionFactory connections =
            new LettuceConnectionFactory("127.0.0.1", Daemon.getShared().getPort());
    private final QueueChannel out = new QueueChannel();
    private StreamOperations<String, String, String> streams;

    @BeforeEach
    void connect() {
        connections.start();
        streams = new StringRedisTemplate(connections).opsForStream();
    }

    @AfterEach
    void disconnect() {
        stopFlows();
        connections.destroy();
    }

    @Test
    void theStreamChannelAdaptersSendReceiveAndAcknowledge() {
        var inbound = new ReactiveRedisStreamMessageProducer(connections, name);
        inbound.setConsumerGroup("group");
        inbound.setConsumerName("consumer");
        inbound.setCreateConsumerGroup(true);
        inbound.setAutoAck(false);
        inbound.setTargetType(String.class);
        startFlow(IntegrationFlow.from(inbound).channel(out).get());
        await().ignoreExceptions().until(() -> !streams.groups(name).isEmpty());
        MessageChannel in = startFlow(IntegrationFlow.from(new DirectChannel())
                .handleReactive(Redis.streamOutboundChannelAdapter(connections, name)));
        Stream.of("a", "b").forEach(payload -> in.send(createMessage(payload)));

        List<Message<?>> received = List.of(out.receive(TIMEOUT_MILLIS), out.receive(TIMEOUT_MILLIS));
        assertThat(getPayloads(received)).containsExactlyInAnyOrder("a", "b");
        assertThat(streams.pending(name, "group").getTotalPendingMessages()).isEqualTo(2);
        received.forEach(message ->
                StaticMessageHeaderAccessor.getAcknowledgment(message).acknowledge());
        await().until(() -> streams.pending(name, "group").getTotalPendingMessages() == 0);
    }

    @Test
    void theListenerContainerConsumesAsAGroup() {
        streams.createGroup(name, "group");
        var container = StreamMessageListenerContainer.create(connections);
        container.receive(
                Consumer.from("group", "consumer"), StreamOffset.create(name, ReadOffset.lastConsumed()), entry -> {
                    streams.acknowledge("group", entry);
                    out.send(createMessage(entry.getValue()));
                });
        container.start();
        try {
            Stream.of("1", "2").forEach(number -> streams.add(name, Map.of("n", number)));
            assertThat(receivePayloads(out, 2)).containsExactly(Map.of("n", "1"), Map.of("n", "2"));
            assertThat(streams.groups(name).get(0).pendingCount()).isZero();
        } finally {
            container.stop();
        }
    }
}
