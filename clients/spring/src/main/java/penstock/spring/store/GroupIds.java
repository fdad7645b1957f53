package penstock.spring.store;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.function.Function;
import org.springframework.integration.util.UUIDConverter;

/** Converts a group id to the UUID that names the group on the daemon, and to a field from which it is restored. */
final class GroupIds {
    private static final Map<String, Function<String, Object>> PARSERS = Map.of(
            String.class.getName(), text -> text,
            Integer.class.getName(), Integer::valueOf,
            Long.class.getName(), Long::valueOf,
            Short.class.getName(), Short::valueOf,
            Byte.class.getName(), Byte::valueOf,
            Double.class.getName(), Double::valueOf,
            Float.class.getName(), Float::valueOf,
            Boolean.class.getName(), Boolean::valueOf,
            Character.class.getName(), text -> text.charAt(0));

    private GroupIds() {}

    static UUID toUuid(Object groupId) {
        return UUIDConverter.getUUID(Objects.requireNonNull(groupId, "groupId"));
    }

    /** Returns {@code TYPE:VALUE} for a string or a primitive wrapper, and nothing for any other id. */
    static Optional<byte[]> encode(Object groupId) {
        String type = groupId.getClass().getName();
        return PARSERS.containsKey(type) ? Optional.of((type + ":" + groupId).getBytes(UTF_8)) : Optional.empty();
    }

    /** Returns {@code group} itself unless {@code field} is the encoding of an id that converts to it. */
    static Object decode(byte[] field, UUID group) {
        String[] typeAndValue = new String(field, UTF_8).split(":", 2);
        Function<String, Object> parser = PARSERS.get(typeAndValue[0]);
        if (parser == null || typeAndValue.length < 2) {
            return group;
        }
        try {
            Object groupId = parser.apply(typeAndValue[1]);
            return toUuid(groupId).equals(group) ? groupId : group;
        } catch (NumberFormatException | IndexOutOfBoundsException _) {
            return group;
        }
    }
}
