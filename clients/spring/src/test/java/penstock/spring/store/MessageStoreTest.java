package penstock.spring.store;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.lettuce.core.RedisURI;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.dao.ConcurrencyFailureException;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.store.MessageGroupFactory;
import org.springframework.integration.store.MessageGroupMetadata;
import org.springframework.integration.store.SimpleMessageGroupFactory;
import org.springframework.integration.util.UUIDConverter;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.Penstock;
import penstock.spring.codec.JavaSerializationCodec;
import penstock.spring.codec.MessageCodec;
import penstock.spring.harness.ChildProcess;
import penstock.spring.harness.Daemon;
import penstock.spring.harness.PenstockTestBase;

class MessageStoreTest extends PenstockTestBase {
    private final PenstockMessageStore store = penstock.messageStore(name);

    @Test
    void aSecondAddKeepsTheFirstCopy() {
        Message<Object> first = createMessage("first");
        UUID id = first.getHeaders().getId();
        store.addMessage(first);
        assertThat(store.addMessage(new GenericMessage<>("second", first.getHeaders())))
                .isEqualTo(first);
        assertThat(store.getMessageCount()).isOne();
        assertThat(store.getMessageMetadata(id).getTimestamp())
                .isGreaterThanOrEqualTo(first.getHeaders().getTimestamp());
        assertThat(store.removeMessage(id)).isEqualTo(first);
        assertThat(store.removeMessage(id)).isNull();
        assertThat(store.getMessageMetadata(id)).isNull();
    }

    @Test
    void regionsAndGroupsShareNothing() {
        Message<?> message = createMessage("x");
        store.addMessageToGroup("a", message);
        store.addMessageToGroup(List.of("any", "object"), message);
        store.removeMessageGroup("a");
        assertThat(store.getOneMessageFromGroup(List.of("any", "object"))).isEqualTo(message);
        assertThat(store.getMessageCount()).isOne();
        assertThat(penstock.messageStore(name + "2").getMessageGroupCount()).isZero();
        assertThatThrownBy(() -> penstock.messageStore("a:b")).hasMessageContaining("colon");
    }

    @Test
    void aGroupKeepsItsStateAndIsTheCallersOwnCopy() {
        MessageGroup fresh = store.addMessageToGroup("g", createPart("g", 1, 3));
        assertThat(fresh.getLastModified()).isEqualTo(fresh.getTimestamp());
        assertThat(fresh.getSequenceSize()).isEqualTo(3);
        store.setGroupCondition("g", "open");
        store.setLastReleasedSequenceNumberForGroup("g", 4);
        store.completeGroup("g");
        store.getMessageGroup("g").clear();

        MessageGroupMetadata metadata = store.getGroupMetadata("g");
        assertThat(metadata.size()).isOne();
        assertThat(metadata.getCondition()).isEqualTo("open");
        assertThat(metadata.getLastReleasedMessageSequenceNumber()).isEqualTo(4);
        assertThat(metadata.isComplete()).isTrue();
        assertThat(fresh.getCondition()).isNull();
        store.setGroupCondition("g", null);
        assertThat(store.getMessageGroup("g").getCondition()).isNull();
        assertThat(store.getGroupMetadata("absent")).isNull();
    }

    @Test
    void lazyGroupsDecodeOnlyOnDemand() {
        AtomicInteger decoded = new AtomicInteger();
        MessageCodec counting = new MessageCodec() {
            private final MessageCodec inner = new JavaSerializationCodec();

            @Override
            public Map<String, byte[]> encode(Message<?> message) {
                return inner.encode(message);
            }

            @Override
            public Message<?> decode(Map<String, byte[]> fields) {
                decoded.incrementAndGet();
                return inner.decode(fields);
            }
        };
        try (Penstock custom = new Penstock(RedisURI.create(Daemon.getShared().getUri()), counting)) {
            PenstockMessageStore counted = custom.messageStore(name);
            counted.addMessagesToGroup("g", createPart("g", 1, 3), createPart("g", 2, 3), createPart("g", 3, 3));
            MessageGroup group = counted.getMessageGroup("g");
            assertThat(group.size()).isEqualTo(group.getSequenceSize()).isEqualTo(3);
            assertThat(decoded).hasValue(0);
            assertThat(group.getOne().getPayload()).isEqualTo(1);
            assertThat(decoded).hasValue(1);

            counted.removeMessagesFromGroup("g", group.getMessages());
            assertThat(counted.messageGroupSize("g")).isZero();
            assertThat(getPayloads(group.getMessages())).containsExactly(1, 2, 3);
            assertThat(decoded).hasValue(4);
        }
    }

    @ParameterizedTest
    @EnumSource(SimpleMessageGroupFactory.GroupType.class)
    void eagerGroupsComeFromTheFactory(SimpleMessageGroupFactory.GroupType type) {
        MessageGroupFactory factory = new SimpleMessageGroupFactory(type);
        store.setLazyLoadMessageGroups(false);
        store.setMessageGroupFactory(factory);
        Message<?> one = createMessage(1);
        store.addMessageToGroup("g", one);
        MessageGroup group = store.addMessageToGroup("g", createMessage(2));
        assertThat(getPayloads(group.getMessages())).containsExactly(1, 2);

        MessageGroup model = factory.create(store, "g");
        group.add(one);
        model.add(one);
        assertThat(group).hasSameClassAs(model);
        assertThat(group.size()).isEqualTo(model.size());
    }

    @Test
    void streamsAndRemovalsCrossPages() {
        List<Message<?>> messages = IntStream.range(0, 2500)
                .<Message<?>>mapToObj(PenstockTestBase::createMessage)
                .toList();
        store.addMessagesToGroup("g", messages.toArray(Message<?>[]::new));
        try (Stream<Message<?>> stream = store.streamMessagesForGroup("g")) {
            assertThat(stream.toList()).isEqualTo(messages);
        }
        store.removeMessagesFromGroup("g", messages.subList(1, 2499));
        assertThat(getPayloads(store.getMessagesForGroup("g"))).containsExactly(0, 2499);
        assertThat(store.getMessageCountForAllMessageGroups()).isEqualTo(2);
    }

    @Test
    void aGroupLargerThanTheHeapStreams() {
        try (ChildProcess jvm =
                ChildProcess.startJvm(LargeGroup.class, Daemon.getShared().getUri(), name, 2_000, 100_000)) {
            jvm.awaitSuccess();
        }
    }

    @Test
    void expiryUsesCreationOrByIdleTime() throws InterruptedException {
        List<Object> expired = new ArrayList<>();
        store.registerMessageGroupExpiryCallback(
                (_, group) -> expired.add(group.getOne().getPayload()));
        store.addMessageToGroup("busy", createMessage("busy"));
        store.addMessageToGroup("idle", createMessage("idle"));
        Thread.sleep(1500);
        store.addMessageToGroup("busy", createMessage("more"));
        store.addMessageToGroup("young", createMessage("young"));

        assertThat(store.expireMessageGroups(1400)).isEqualTo(2);
        store.setTimeoutOnIdle(true);
        assertThat(store.expireMessageGroups(1400)).isOne();
        assertThat(store.expireMessageGroups(Long.MAX_VALUE)).isZero();
        assertThat(expired).containsExactly("busy", "idle", "idle");
    }

    @Test
    void expiryEndsThoughItsCallbackUpdatesEachGroup() {
        transaction.executeWithoutResult(_ -> IntStream.range(0, 1100).forEach(store::completeGroup));
        store.setTimeoutOnIdle(true);
        Set<Object> seen = new HashSet<>();
        store.registerMessageGroupExpiryCallback((from, group) -> {
            seen.add(group.getGroupId());
            from.setLastReleasedSequenceNumberForGroup(group.getGroupId(), 1);
        });
        await().until(() -> store.expireMessageGroups(0) > 0);
        assertThat(seen).hasSize(1100);
        assertThat(store).hasSize(1100);
    }

    @Test
    void aKeyOfAnotherTypeIsNamedInTheError() {
        executeCommand("XADD", "spring:groups:" + name, "*", "a", "b");
        assertThatThrownBy(() -> store.addMessageToGroup("g", createMessage(1))).hasMessageContaining("WRONGTYPE");
        assertThatThrownBy(() -> transaction.executeWithoutResult(_ -> store.completeGroup("g")))
                .hasMessageContaining("WRONGTYPE");
        assertThat(store.addMessage(createMessage(2)).getPayload()).isEqualTo(2);
    }

    @Test
    void aMemberOfAGroupIsFoundAndCountedButNotRemovedAsAClaimCheck() {
        Message<?> member = createMessage("member");
        UUID id = member.getHeaders().getId();
        store.addMessageToGroup("other", createMessage("other"));
        store.addMessageToGroup("g", member);
        store.addMessage(createMessage("claim check"));
        assertThat(store.removeMessage(id)).isNull();
        assertThat(store.getMessage(id)).isEqualTo(member);
        assertThat(store.getMessageMetadata(id).getMessageId()).isEqualTo(id);
        assertThat(store.getMessageCount()).isEqualTo(3);
        assertThat(store.getMessage(UUID.randomUUID())).isNull();
    }

    @Test
    void aClaimCheckThatCannotBeDecodedIsNotRemoved() {
        UUID id = UUID.randomUUID();
        executeCommand("MG.ADD", "spring:messages:" + name, id, id, "FIELDS", "payload", "{");
        assertThatThrownBy(() -> store.removeMessage(id)).isInstanceOf(RuntimeException.class);
        assertThat(store.getMessageCount()).isOne();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void theIteratorAndExpiryReportTheOriginalGroupId(boolean lazy) {
        store.setLazyLoadMessageGroups(lazy);
        List<Object> groupIds = List.of("order:7", "", 7, 8L, true, UUID.randomUUID(), name);
        groupIds.forEach(groupId -> store.addMessageToGroup(groupId, createMessage(1)));
        List<Object> expiredIds = new ArrayList<>();
        store.registerMessageGroupExpiryCallback((_, group) -> expiredIds.add(group.getGroupId()));
        store.expireMessageGroups(0);
        assertThat(expiredIds).isEqualTo(groupIds);
        assertThat(store).extracting(MessageGroup::getGroupId).isEqualTo(groupIds);
    }

    @Test
    void aMemberWithoutAGroupIdFieldIsReadAndItsGroupReportsTheUuid() {
        UUID group = UUIDConverter.getUUID("g");
        executeCommand("MG.ADD", "spring:groups:" + name, group, UUID.randomUUID(), "FIELDS", "payload", "1");
        assertThat(store).extracting(MessageGroup::getGroupId).containsExactly(group);
        assertThat(store.getOneMessageFromGroup("g").getPayload()).isEqualTo(1);
    }

    @Test
    void readingAGroupThatWasRemovedThrowsRatherThanYieldsTooFew() {
        store.addMessagesToGroup(
                "g",
                IntStream.range(0, 1001)
                        .mapToObj(PenstockTestBase::createMessage)
                        .toArray(Message<?>[]::new));
        MessageGroup group = store.getMessageGroup("g");
        List<Stream<Message<?>>> openStreams = List.of(group.streamMessages(), store.streamMessagesForGroup("g"));
        store.removeMessageGroup("g");
        for (Stream<Message<?>> stream : openStreams) {
            assertThatThrownBy(stream::toList).hasMessageContaining("1000 of its 1001");
        }
        assertThatThrownBy(() -> group.streamMessages().toList()).hasMessageContaining("0 of its 1001");
        assertThatThrownBy(() -> group.getMessages().iterator()).isInstanceOf(ConcurrencyFailureException.class);
        assertThat(store.streamMessagesForGroup("g")).isEmpty();
    }
}
