package penstock.spring.store;

import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.messaging.Message;
import org.springframework.util.Assert;
import penstock.spring.codec.MessageCodec;
import penstock.spring.wire.Reply;

/**
 * A message as a group stores it.
 *
 * @param fields the output of the codec
 * @param encodedGroupId the output of {@link GroupIds#encode}, or null
 * @param sequenceSize the header of that name when writing; 0 when read from the daemon
 */
record Member(UUID id, Map<String, byte[]> fields, byte[] encodedGroupId, int sequenceSize) {
    static final String GROUP_ID_FIELD = "spring-group";

    static Member encode(Message<?> message, Object groupId, MessageCodec codec) {
        return new Member(
                requireId(message),
                codec.encode(message),
                GroupIds.encode(groupId).orElse(null),
                StaticMessageHeaderAccessor.getSequenceSize(message));
    }

    static UUID requireId(Message<?> message) {
        UUID id = message.getHeaders().getId();
        Assert.notNull(id, "A message needs an id header to be stored");
        return id;
    }

    static List<Member> parseList(Reply messages) {
        return messages.asList().stream().map(Member::parse).toList();
    }

    Message<?> decode(MessageCodec codec) {
        return codec.decode(fields);
    }

    private static Member parse(Reply row) {
        Map<String, byte[]> fields = row.get(1).asFields();
        byte[] encodedGroupId = fields.remove(GROUP_ID_FIELD);
        return new Member(UUID.fromString(row.get(0).asString()), fields, encodedGroupId, 0);
    }
}
