package penstock.spring.codec;

import java.io.IOException;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.messaging.Message;
import org.springframework.messaging.converter.MessageConversionException;

/**
 * Stores a message by Java serialization, in the field {@code java}. A message that would not be decoded equal
 * is rejected.
 *
 * <p>Only classes on the allow-list are read or written. Their superclasses must be on it too.
 */
public final class JavaSerializationCodec implements MessageCodec {
    private static final String FIELD = "java";

    /** The classes in the serial form of messages, collections and exceptions. Interfaces occur as array types. */
    private static final String[] STRUCTURAL_TYPES = {
        "java.lang.Number",
        "java.io.Serializable",
        "java.lang.Comparable",
        "java.lang.Record",
        "java.util.List",
        "java.util.Map",
        "java.lang.Enum",
        "java.lang.StackTraceElement",
        "java.util.ArrayList",
        "java.util.Arrays$ArrayList",
        "java.util.HashMap",
        "java.util.LinkedHashMap",
        "java.util.HashSet",
        "java.util.LinkedHashSet",
        "java.util.CollSer",
        "java.util.Collections$*",
        "org.springframework.util.MimeType",
        "org.springframework.util.LinkedCaseInsensitiveMap*",
        "org.springframework.messaging.Messag*",
        "org.springframework.messaging.support.*Message",
        "org.springframework.integration.support.MutableMessage*",
        "org.springframework.integration.history.MessageHistory*",
        "org.springframework.integration.handler.DelayHandler$DelayedMessageWrapper",
        "java.lang.String$CaseInsensitiveComparator",
        "java.util.EnumSet$SerializationProxy",
        "java.util.concurrent.ConcurrentHashMap$*",
        "java.util.concurrent.locks.Reentrant*Lock*",
        "java.util.concurrent.locks.Abstract*Synchronizer",
        "java.sql.Timestamp",
        "java.sql.Date",
        "java.sql.Time",
        "java.net.Inet*Address",
        "org.springframework.util.MultiValueMapAdapter",
        "org.springframework.util.UnmodifiableMultiValueMap",
        "org.springframework.integration.message.AdviceMessage",
        ExactHeaders.class.getName(),
        SurrogateException.class.getName(),
        SerializedText.class.getName()
    };

    private final TrustedTypes trustedTypes;
    private final HeaderFilter headerFilter;

    /** @param allowedTypes class names in which {@code *} matches any text, such as {@code com.example.*} */
    public JavaSerializationCodec(String... allowedTypes) {
        this(
                new TrustedTypes(Stream.of(STRUCTURAL_TYPES, Containers.getBuiltInClassNames(), allowedTypes)
                        .flatMap(Stream::of)
                        .toArray(String[]::new)),
                new HeaderFilter());
    }

    private JavaSerializationCodec(TrustedTypes trustedTypes, HeaderFilter headerFilter) {
        this.trustedTypes = trustedTypes;
        this.headerFilter = headerFilter;
    }

    /** Returns a codec that also omits the headers whose names match {@code patterns}, such as {@code kafka_*}. */
    public JavaSerializationCodec withTransientHeaders(String... patterns) {
        return new JavaSerializationCodec(trustedTypes, headerFilter.withTransientHeaders(patterns));
    }

    @Override
    public Map<String, byte[]> encode(Message<?> message) {
        return UnstorableValueException.encodeOrReject(message, () -> {
            MessageSerializer serializer = new MessageSerializer(trustedTypes, headerFilter);
            return Map.of(
                    FIELD,
                    isAlwaysExact(message) ? serializer.serialize(message) : serializer.serializeAndVerify(message));
        });
    }

    @Override
    public Message<?> decode(Map<String, byte[]> fields) {
        byte[] bytes = fields.get(FIELD);
        if (bytes == null) {
            throw new MessageConversionException("The entry has no java field, only " + fields.keySet());
        }
        try {
            return (Message<?>) TrustedObjectInputStream.deserialize(bytes, trustedTypes);
        } catch (MessageConversionException e) {
            throw e;
        } catch (IOException | ClassNotFoundException | RuntimeException e) {
            throw new MessageConversionException("The entry is not a serialized message: " + e, e);
        }
    }

    private static boolean isAlwaysExact(Message<?> message) {
        return MessageKind.findKind(message) == MessageKind.GENERIC
                && (message.getPayload() instanceof byte[] || RoundTripVerifier.isScalar(message.getPayload()))
                && message.getHeaders().values().stream().allMatch(RoundTripVerifier::isScalar);
    }
}
