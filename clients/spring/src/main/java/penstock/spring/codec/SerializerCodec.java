package penstock.spring.codec;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.serializer.Deserializer;
import org.springframework.core.serializer.Serializer;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.converter.MessageConversionException;

/**
 * Stores a message through Spring's {@link Serializer} and {@link Deserializer}, in the field {@code message}. The
 * headers {@code id} and {@code timestamp} have fields of their own, so a serializer need not preserve them.
 *
 * <p>Each message is deserialized once before it is stored, and rejected unless the result is equal. The deserializer alone
 * determines which classes are trusted.
 */
public final class SerializerCodec implements MessageCodec {
    private static final String FIELD = "message";
    private static final TrustedTypes NO_APPLICATION_TYPES = new TrustedTypes();

    private final Serializer<? super Message<?>> serializer;
    private final Deserializer<?> deserializer;
    private final HeaderFilter headerFilter;

    public SerializerCodec(Serializer<? super Message<?>> serializer, Deserializer<?> deserializer) {
        this(serializer, deserializer, new HeaderFilter());
    }

    private SerializerCodec(
            Serializer<? super Message<?>> serializer, Deserializer<?> deserializer, HeaderFilter headerFilter) {
        this.serializer = serializer;
        this.deserializer = deserializer;
        this.headerFilter = headerFilter;
    }

    /** Returns a codec that also omits the headers whose names match {@code patterns}, such as {@code kafka_*}. */
    public SerializerCodec withTransientHeaders(String... patterns) {
        return new SerializerCodec(serializer, deserializer, headerFilter.withTransientHeaders(patterns));
    }

    @Override
    public Map<String, byte[]> encode(Message<?> message) {
        return UnstorableValueException.encodeOrReject(message, () -> {
            Map<String, byte[]> fields = new LinkedHashMap<>();
            for (String name : List.of(MessageHeaders.ID, MessageHeaders.TIMESTAMP)) {
                Object value = message.getHeaders().get(name);
                if (value != null) {
                    fields.put(name, value.toString().getBytes(UTF_8));
                }
            }
            Message<?> copy;
            try {
                fields.put(FIELD, serializer.serializeToByteArray(filterHeaders(message)));
                copy = deserializeMessage(fields);
            } catch (IOException | RuntimeException e) {
                throw ObjectPaths.locateFailure(
                        new UnstorableValueException(
                                "the serializer or the deserializer failed: "
                                        + NestedExceptionUtils.getMostSpecificCause(e),
                                e),
                        message,
                        e);
            }
            new RoundTripVerifier(headerFilter, NO_APPLICATION_TYPES, RoundTripVerifier.Rules.DEFAULT, false)
                    .verifyEqual(message, copy);
            return fields;
        });
    }

    @Override
    public Message<?> decode(Map<String, byte[]> fields) {
        if (!fields.containsKey(FIELD)) {
            throw new MessageConversionException("The entry has no message field, only " + fields.keySet());
        }
        try {
            return deserializeMessage(fields);
        } catch (IOException | RuntimeException e) {
            throw new MessageConversionException("Cannot deserialize the entry: " + e, e);
        }
    }

    private Message<?> deserializeMessage(Map<String, byte[]> fields) throws IOException {
        Message<?> message = (Message<?>) deserializer.deserializeFromByteArray(fields.get(FIELD));
        restoreHeader(message, fields, MessageHeaders.ID, UUID::fromString);
        restoreHeader(message, fields, MessageHeaders.TIMESTAMP, Long::valueOf);
        return message;
    }

    private static void restoreHeader(
            Message<?> message, Map<String, byte[]> fields, String name, Function<String, Object> parser) {
        if (fields.containsKey(name)) {
            ExactHeaders.putHeader(message, name, parser.apply(new String(fields.get(name), UTF_8)));
        }
    }

    /** Returns {@code message} without its omitted headers, in Spring's own classes, which an allow-list expects. */
    private Message<?> filterHeaders(Message<?> message) {
        MessageKind kind = MessageKind.findKind(message);
        if (kind == null) {
            return message;
        }
        Map<String, Object> headers = new HashMap<>(message.getHeaders());
        headers.entrySet().removeIf(header -> headerFilter.shouldOmit(header.getKey(), header.getValue()));
        Message<?> related = MessageKind.getRelatedMessage(message);
        return kind.createMessage(
                message.getPayload(),
                ExactHeaders.copyToSpringClass(headers),
                related == null ? null : filterHeaders(related));
    }
}
