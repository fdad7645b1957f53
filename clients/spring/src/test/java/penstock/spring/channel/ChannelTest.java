package penstock.spring.channel;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.support.GenericXmlApplicationContext;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.acks.AckUtils;
import org.springframework.integration.channel.PriorityChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.dsl.HeaderEnricherSpec;
import org.springframework.integration.dsl.IntegrationFlow;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessageHandler;
import org.springframework.messaging.PollableChannel;
import org.springframework.messaging.support.ExecutorChannelInterceptor;
import org.springframework.util.Assert;
import penstock.spring.Penstock;
import penstock.spring.codec.JavaSerializationCodec;
import penstock.spring.harness.Daemon;
import penstock.spring.harness.Flows;
import penstock.spring.harness.PenstockTestBase;
import penstock.spring.wire.Reply;

class ChannelTest extends PenstockTestBase {
    private final PenstockChannel channel = penstock.channel(name, SHORT_LEASE_SETTINGS);
    private final QueueChannel out = new QueueChannel();

    private void startConsumer(PollableChannel from, MessageHandler handler) {
        startFlow(IntegrationFlow.from(from)
                .handle(handler, endpoint -> endpoint.poller(Flows.createPoller()))
                .get());
    }

    private static Message<?> createPrioritizedMessage(String payload, Integer priority) {
        return MessageBuilder.withPayload(payload).setPriority(priority).build();
    }

    @Test
    void aBlockedReceiverDoesNotBlockItsSender() {
        assertThat(channel.receive(20)).isNull();
        CompletableFuture<Message<?>> received = runInOtherThread(channel::receive);
        await().until(PenstockTestBase::hasBlockedClient);
        Message<?> sent = createMessage("x");
        channel.send(sent);
        assertThat(received.join().getHeaders()).containsAllEntriesOf(sent.getHeaders());
    }

    @Test
    void anInterruptEndsAReceive() {
        Thread.currentThread().interrupt();
        assertThat(channel.receive()).isNull();
        assertThat(Thread.interrupted()).isTrue();
    }

    @Test
    void aMessageStaysUntilItsHandlerSucceeds() {
        List<Integer> sizes = new CopyOnWriteArrayList<>();
        PenstockChannel longLeaseChannel = penstock.channel(name, QueueSettings.FIFO.withoutBackOff());
        longLeaseChannel.setInterceptors(List.of(new ExecutorChannelInterceptor() {
            @Override
            public Message<?> beforeHandle(Message<?> message, MessageChannel from, MessageHandler handler) {
                return createMessage("replaced");
            }
        }));
        startConsumer(longLeaseChannel, _ -> {
            sizes.add(longLeaseChannel.getQueueSize());
            Assert.state(sizes.size() == 3, "not yet");
        });
        longLeaseChannel.send(createMessage("x"));
        await().until(() -> longLeaseChannel.getQueueSize() == 0);
        assertThat(sizes).containsExactly(1, 1, 1);
    }

    @Test
    void anUnsettledMessageIsRedeliveredAfterItsLease() {
        channel.send(createMessage("x"));
        assertThat(channel.receive(0)).isNotNull();
        assertThat(receivePayload(channel)).isEqualTo("x");
        assertThat(channel.getQueueSize()).isZero();
    }

    @Test
    void aSlowHandlerKeepsItsLease() {
        startConsumer(channel, _ -> out.send(createMessage(channel.receive(3 * SHORT_LEASE.toMillis()) == null)));
        channel.send(createMessage("x"));
        assertThat(receivePayload(out)).as("no other receiver got it").isEqualTo(true);
    }

    @Test
    void aHandlerMayAcknowledgeLater() {
        PenstockChannel longLeaseChannel = penstock.channel(name);
        startConsumer(longLeaseChannel, message -> {
            StaticMessageHeaderAccessor.getAcknowledgmentCallback(message).noAutoAck();
            out.send(message);
        });
        Stream.of(1, 2).forEach(number -> longLeaseChannel.send(createMessage(number)));
        await().until(() -> out.getQueueSize() == 2);
        assertThat(longLeaseChannel.getQueueSize()).isEqualTo(2);
        assertThat(receivePayloads(out, 2)).containsExactly(1, 2);
        assertThat(longLeaseChannel.getQueueSize()).isZero();
    }

    @Test
    void aMessageThatKeepsFailingBecomesADeadLetter() {
        PenstockChannel limited =
                penstock.channel(name, QueueSettings.FIFO.withoutBackOff().withDeadLetters(3, name + "-dead"));
        startConsumer(limited, message -> {
            out.send(createMessage(message.getPayload()));
            Assert.state(!message.getPayload().equals("poison"), "no");
        });
        Stream.of("poison", "fine").forEach(payload -> limited.send(createMessage(payload)));
        assertThat(receivePayload(penstock.channel(name + "-dead"))).isEqualTo("poison");
        assertThat(receivePayloads(out, 4)).containsExactly("poison", "poison", "poison", "fine");
    }

    @Test
    void aRejectedMessageIsADeadLetterOrDeleted() {
        for (var settings : List.of(SHORT_LEASE_SETTINGS, SHORT_LEASE_SETTINGS.withDeadLetters(9, name + "-dead"))) {
            PenstockChannel queue = penstock.channel(name, settings);
            queue.send(createMessage(settings.maxDeliveries()));
            AckUtils.autoNack(StaticMessageHeaderAccessor.getAcknowledgmentCallback(queue.receive(0)));
            await().until(() -> queue.getQueueSize() == 0);
        }
        assertThat(receivePayload(penstock.channel(name + "-dead"))).isEqualTo(9);
    }

    @Test
    void anUnreadableEntryIsNeitherLostNorBlocksTheQueue() {
        PenstockChannel longLeaseChannel = penstock.channel(name);
        executeCommand("XADD", "spring:channel:" + name + ":0", "1-1", "payload", "{");
        longLeaseChannel.send(createMessage("fine"));
        assertThatThrownBy(() -> longLeaseChannel.receive(0)).hasMessageContaining("entry 1-1");
        assertThat(receivePayload(longLeaseChannel)).isEqualTo("fine");
        assertThat(longLeaseChannel.getQueueSize()).isOne();
    }

    @Test
    void aQueueStillWorksAfterItsKeyIsDeleted() {
        assertThat(channel.receive(0)).isNull();
        executeCommand("DEL", "spring:channel:" + name + ":0");
        channel.send(createMessage("x"));
        assertThat(receivePayload(channel)).isEqualTo("x");
    }

    @Test
    void higherPrioritiesComeFirstAndTheRestAreClampedToTheLevels() {
        List<PollableChannel> channels = List.of(
                penstock.channel(name, QueueSettings.FIFO.withPriorityLevels(10)),
                new PriorityChannel(
                        penstock.channelMessageStore(name, QueueSettings.FIFO.withPriorityLevels(10)), "q"));
        for (PollableChannel queue : channels) {
            Stream.of(
                            createPrioritizedMessage("e", null),
                            createPrioritizedMessage("c", 5),
                            createPrioritizedMessage("a", 9),
                            createPrioritizedMessage("f", -3),
                            createPrioritizedMessage("d", 5),
                            createPrioritizedMessage("b", 99))
                    .forEach(queue::send);
            assertThat(receivePayloads(queue, 6)).containsExactly("a", "b", "c", "d", "e", "f");
        }
    }

    @Test
    void aGatewayGetsItsReplyThroughAPersistentQueue() {
        MessageChannel in = startFlow(flow -> flow.enrichHeaders(HeaderEnricherSpec::headerChannelsToString)
                .channel(channel)
                .transformWith(spec -> spec.expression("payload.toUpperCase()").poller(Flows.createPoller())));
        startFlow(IntegrationFlow.from(UpperCaseGateway.class).channel(in).get());
        assertThat(getBean(UpperCaseGateway.class).toUpperCase("hello")).isEqualTo("HELLO");
    }

    interface UpperCaseGateway {
        String toUpperCase(String text);
    }

    @Test
    void aQueueChannelsPollIsUndoneByARollback() {
        PenstockChannelMessageStore store = penstock.channelMessageStore(name, QueueSettings.FIFO.withoutBackOff());
        MessageGroupQueue messages = new MessageGroupQueue(store, "q");
        QueueChannel queue = new QueueChannel(messages);
        Stream.of(1, 2, 3).forEach(number -> queue.send(createMessage(number)));
        runAndRollBack(() -> assertThat(receivePayload(queue)).isEqualTo(1));
        assertThat(messages.peek().getPayload()).isEqualTo(1);
        assertThat(transaction.<Object>execute(_ -> receivePayload(queue))).isEqualTo(1);
        assertThat(getPayloads(messages)).containsExactly(2, 3);
        store.removeMessageGroup("q");
        assertThat(queue.getQueueSize()).isZero();
    }

    @Test
    void xmlConfigurationsUseTheStores() {
        try (var context = new GenericXmlApplicationContext()) {
            context.getEnvironment()
                    .getPropertySources()
                    .addFirst(Daemon.getShared().getPropertySource());
            context.load("classpath:channels.xml");
            context.refresh();
            Stream.of(createPrioritizedMessage("low", 1), createPrioritizedMessage("high", 2))
                    .forEach(context.getBean("requests", MessageChannel.class)::send);
            PollableChannel ranked = context.getBean("ranked", PollableChannel.class);
            await().until(() -> ((QueueChannel) ranked).getQueueSize() == 2);
            assertThat(executeCommand("XLEN", "spring:queue:xml:ranks:ranked:2").asLong())
                    .isOne();
            assertThat(receivePayloads(ranked, 2)).containsExactly("high", "low");
        }
    }

    @Test
    void contradictorySettingsAreRejected() {
        assertThatThrownBy(() -> SHORT_LEASE_SETTINGS.withPriorityLevels(0)).hasMessageContaining("priority levels");
        assertThatThrownBy(() -> SHORT_LEASE_SETTINGS.withLease(Duration.ZERO)).hasMessageContaining("lease");
        assertThatThrownBy(() -> SHORT_LEASE_SETTINGS.withDeadLetters(0, "dead"))
                .hasMessageContaining("Dead letters");
        assertThatThrownBy(() -> penstock.channel("a", SHORT_LEASE_SETTINGS.withDeadLetters(1, "a")))
                .hasMessageContaining("its own dead letters");
    }

    @Test
    void aChannelStoreCountsTheQueuesOfItsRegionOnly() {
        PenstockChannelMessageStore store = penstock.channelMessageStore(name + "*");
        Stream.of("a", "a", "a:0", "drained").forEach(queue -> store.addMessageToGroup(queue, createMessage(1)));
        store.pollMessageFromGroup("drained");
        penstock.channelMessageStore(name + "2").addMessageToGroup("b", createMessage(1));
        assertThat(store.getMessageGroupCount()).isEqualTo(2);
        assertThat(store.getMessageCountForAllMessageGroups()).isEqualTo(3);
    }

    @Test
    void aQueueListenerIsCalledOncePerQueue() {
        List<String> sizes = new ArrayList<>();
        channel.send(createMessage(1));
        penstock.addQueueListener((queue, size) -> sizes.add(queue + "=" + size.getAsInt()));
        penstock.channel(name);
        penstock.channelMessageStore(name).queue("q");
        assertThat(sizes).containsExactly("channel:" + name + "=1", "queue:" + name + ":q=0");
    }

    @Test
    void channelsWithDifferentCodecsShareATransaction() {
        Penstock serializing = penstock.withCodec(new JavaSerializationCodec());
        PenstockChannel other = serializing.channel(name + "-java");
        serializing.close();
        Runnable sendToBoth = () -> Stream.of(channel, other).forEach(queue -> queue.send(createMessage("x")));
        runAndRollBack(sendToBoth);
        transaction.executeWithoutResult(_ -> sendToBoth.run());
        assertThat(List.of(channel.getQueueSize(), other.getQueueSize())).containsExactly(1, 1);
        Reply entry = executeCommand("XRANGE", "spring:channel:" + name + "-java:0", "-", "+")
                .get(0);
        assertThat(entry.get(1).asFields())
                .containsOnlyKeys(
                        new JavaSerializationCodec().encode(createMessage("x")).keySet());
        assertThat(receivePayload(other)).isEqualTo("x");
    }
}
