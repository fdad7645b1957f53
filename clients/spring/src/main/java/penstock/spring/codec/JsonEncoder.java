package penstock.spring.codec;

import static penstock.spring.codec.JsonTypes.createTag;
import static penstock.spring.codec.JsonTypes.putType;

import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.support.ErrorMessage;
import tools.jackson.core.JacksonException;
import tools.jackson.core.StreamReadConstraints;

/**
 * Encodes one message as JSON, and verifies that each value is decoded equal.
 *
 * <p>Jackson converts the application's objects first. If the decoded value differs, a second pass writes the affected
 * objects field by field. If that differs too, the value is rejected.
 */
final class JsonEncoder {
    /** The type tree has up to five levels for each level of a value, and Jackson's default limit is 500. */
    private static final int MAX_DEPTH = 90;

    private final JsonMapping mapping;
    private final HeaderFilter headerFilter;
    private final StreamReadConstraints readLimits;

    /** The values that enclose the current one. */
    private final Set<Object> ancestors = Collections.newSetFromMap(new IdentityHashMap<>(4));

    private boolean isInErrorMessage;

    /** The {@code timestamp} header, which is written without a type. */
    record Timestamp(long epochMillis) {}

    /** @param parts the headers, the payload and any related message, by name */
    record EncodedMessage(Map<String, EncodedValue> parts, Map<String, Object> type) {}

    JsonEncoder(JsonMapping mapping, HeaderFilter headerFilter) {
        this.mapping = mapping;
        this.headerFilter = headerFilter;
        readLimits = mapping.getMapper().tokenStreamFactory().streamReadConstraints();
    }

    /** @param encodedPayload null, or the payload if the caller has encoded it */
    EncodedMessage encodeMessage(Message<?> message, EncodedValue encodedPayload, TrustedTypes trustedTypes) {
        MessageKind kind = MessageKind.findKind(message);
        if (kind == null) {
            throw new UnstorableValueException("JsonCodec does not support the message class "
                    + message.getClass().getName() + ". Use JavaSerializationCodec or SerializerCodec");
        }
        boolean wasInErrorMessage = isInErrorMessage;
        isInErrorMessage |= message instanceof ErrorMessage;
        Map<String, EncodedValue> parts = new LinkedHashMap<>();
        try {
            parts.put(
                    JsonTypes.HEADERS,
                    encodePart(JsonTypes.HEADERS, () -> encodeHeaders(message.getHeaders(), trustedTypes)));
            parts.put(
                    JsonTypes.PAYLOAD,
                    encodedPayload != null
                            ? encodedPayload
                            : encodePart(JsonTypes.PAYLOAD, () -> encodeValue(message.getPayload(), trustedTypes)));
            Message<?> related = MessageKind.getRelatedMessage(message);
            if (related != null) {
                String name = kind.getRelatedMessageName();
                parts.put(name, encodePart(name, () -> encodeNestedMessage(related, trustedTypes)));
            }
        } finally {
            isInErrorMessage = wasInErrorMessage;
        }
        Map<String, Object> type = new LinkedHashMap<>();
        parts.forEach((name, part) -> putType(type, name, part.type()));
        putType(type, JsonTypes.KIND, kind == MessageKind.GENERIC ? null : kind.name());
        putType(type, JsonTypes.ABSENT, findAbsentHeaders(message.getHeaders()));
        return new EncodedMessage(parts, type);
    }

    EncodedValue encodeNestedMessage(Message<?> message, TrustedTypes trustedTypes) {
        enterValue(message);
        try {
            EncodedMessage encoded = encodeMessage(message, null, trustedTypes);
            byte[] json =
                    createWriter(trustedTypes).encodeProperties(encoded.parts()).json();
            return new EncodedValue(json, createTag(JsonTypes.MESSAGE, encoded.type()));
        } finally {
            exitValue(message);
        }
    }

    /** Encodes an exception so that it is decoded as its own class if possible, and as a surrogate otherwise. */
    EncodedValue encodeThrowable(Throwable throwable, TrustedTypes trustedTypes) {
        boolean wasInErrorMessage = isInErrorMessage;
        enterValue(throwable);
        isInErrorMessage = true;
        try {
            Map<String, Object> properties = Throwables.getBasicProperties(throwable);
            // A reference that closes a cycle is omitted.
            if (throwable.getCause() != null && !ancestors.contains(throwable.getCause())) {
                properties.put(
                        Throwables.CAUSE,
                        encodePart(Throwables.CAUSE, () -> encodeThrowable(throwable.getCause(), trustedTypes)));
            }
            List<EncodedValue> suppressed = new ArrayList<>();
            for (Throwable other : throwable.getSuppressed()) {
                if (!ancestors.contains(other)) {
                    suppressed.add(encodePart(Throwables.SUPPRESSED, () -> encodeThrowable(other, trustedTypes)));
                }
            }
            properties.put(Throwables.SUPPRESSED, suppressed);
            EncodedValue encoded = tryEncodeAsOwnClass(throwable, new LinkedHashMap<>(properties), trustedTypes);
            if (encoded != null) {
                return encoded;
            }
            Message<?> failedMessage = SurrogateException.findFailedMessage(throwable);
            properties.put(
                    Throwables.FAILED_MESSAGE,
                    encodePart(Throwables.FAILED_MESSAGE, () -> encodeValue(failedMessage, trustedTypes)));
            return encodeThrowableProperties(properties, trustedTypes);
        } finally {
            exitValue(throwable);
            isInErrorMessage = wasInErrorMessage;
        }
    }

    /** Encodes one object with Jackson alone. */
    EncodedValue encodeWithMapper(Object value, Class<?> type, TrustedTypes trustedTypes) {
        try {
            EncodedValue encoded = new EncodedValue(mapping.getMapper().writeValueAsBytes(value), type.getName());
            return verifyRoundTrip(value, encoded, trustedTypes);
        } catch (JacksonException e) {
            throw describeFailure("encoded", e);
        }
    }

    void enterValue(Object value) {
        if (ancestors.size() >= MAX_DEPTH) {
            throw new UnstorableValueException("the nesting depth exceeds " + MAX_DEPTH);
        }
        if (!ancestors.add(value)) {
            throw new UnstorableValueException(
                    "a cyclic reference to the enclosing " + value.getClass().getName());
        }
    }

    void exitValue(Object value) {
        ancestors.remove(value);
    }

    private EncodedValue encodeValue(Object value, TrustedTypes trustedTypes) {
        JsonWriter writer = createWriter(trustedTypes);
        EncodedValue encoded;
        try {
            encoded = writer.encodeValue(value);
        } catch (JacksonException _) {
            return encodeWithFieldAccess(value, trustedTypes);
        }
        // A nested message or exception has been verified part by part.
        if (isAlwaysExact(value) || value instanceof Message || value instanceof Throwable) {
            return encoded;
        }
        try {
            return verifyRoundTrip(value, encoded, trustedTypes);
        } catch (UnstorableValueException e) {
            if (!writer.hasUsedMapper()) {
                throw e;
            }
            return encodeWithFieldAccess(value, trustedTypes);
        }
    }

    private EncodedValue encodeWithFieldAccess(Object value, TrustedTypes trustedTypes) {
        try {
            EncodedValue encoded = new JsonWriter(this, mapping, trustedTypes, true).encodeValue(value);
            return verifyRoundTrip(value, encoded, trustedTypes);
        } catch (JacksonException e) {
            throw describeFailure("encoded", e);
        }
    }

    private EncodedValue encodeHeaders(MessageHeaders headers, TrustedTypes trustedTypes) {
        Map<String, Object> values = new LinkedHashMap<>();
        headers.forEach((name, value) -> {
            try {
                if (name.equals(MessageHeaders.ID)) {
                    values.put(name, requireType(UUID.class, value).toString());
                } else if (name.equals(MessageHeaders.TIMESTAMP)) {
                    values.put(name, new Timestamp(requireType(Long.class, value)));
                } else if (!headerFilter.shouldOmit(name, value)) {
                    if (!isAlwaysExactName(name)) {
                        encodeValue(Map.of(name, 0), trustedTypes);
                    }
                    values.put(name, isAlwaysExact(value) ? value : encodeValue(value, trustedTypes));
                }
            } catch (UnstorableValueException e) {
                headerFilter.omitOrReject(name, e, isInErrorMessage);
            }
        });
        return createWriter(trustedTypes).encodeProperties(values);
    }

    /** Returns null if the exception's class is not trusted, or the decoded exception would differ. */
    private EncodedValue tryEncodeAsOwnClass(
            Throwable throwable, Map<String, Object> properties, TrustedTypes trustedTypes) {
        if (!trustedTypes.isTrustedOrPlatformException(throwable.getClass())
                || !Throwables.isRestorable(throwable.getClass())) {
            return null;
        }
        try {
            Map<String, Object> fieldValues = Throwables.getFieldValues(throwable);
            fieldValues.replaceAll((_, value) -> encodeValue(value, trustedTypes));
            properties.put(Throwables.FIELDS, fieldValues);
            return verifyRoundTrip(throwable, encodeThrowableProperties(properties, trustedTypes), trustedTypes);
        } catch (UnstorableValueException _) {
            return null;
        }
    }

    private EncodedValue encodeThrowableProperties(Map<String, Object> properties, TrustedTypes trustedTypes) {
        EncodedValue encoded = createWriter(trustedTypes).encodeValue(properties);
        return new EncodedValue(encoded.json(), createTag(JsonTypes.THROWABLE, encoded.type()));
    }

    private EncodedValue verifyRoundTrip(Object value, EncodedValue encoded, TrustedTypes trustedTypes) {
        try {
            Object copy = new JsonReader(mapping, trustedTypes).decodeValue(encoded.json(), encoded.type());
            new RoundTripVerifier(headerFilter, trustedTypes, mapping, isInErrorMessage).verifyEqual(value, copy);
            return encoded;
        } catch (UnstorableValueException e) {
            throw e;
        } catch (RuntimeException e) {
            throw describeFailure("decoded", e);
        }
    }

    private JsonWriter createWriter(TrustedTypes trustedTypes) {
        return new JsonWriter(this, mapping, trustedTypes, false);
    }

    private static EncodedValue encodePart(String name, Supplier<EncodedValue> encoder) {
        try {
            return encoder.get();
        } catch (UnstorableValueException e) {
            throw e.prependPath("." + name);
        }
    }

    private boolean isAlwaysExact(Object value) {
        return value instanceof String text
                ? text.length() <= readLimits.getMaxStringLength()
                : RoundTripVerifier.isScalar(value);
    }

    /** Jackson limits a name in bytes, of which a character has up to 3, and cannot read an unpaired surrogate in one. */
    private boolean isAlwaysExactName(String name) {
        for (int i = 0; i < name.length(); i++) {
            if (Character.isSurrogate(name.charAt(i))) {
                return false;
            }
        }
        return name.length() <= readLimits.getMaxNameLength() / 3;
    }

    private static List<String> findAbsentHeaders(MessageHeaders headers) {
        if (headers.containsKey(MessageHeaders.ID) && headers.containsKey(MessageHeaders.TIMESTAMP)) {
            return null;
        }
        return Stream.of(MessageHeaders.ID, MessageHeaders.TIMESTAMP)
                .filter(name -> !headers.containsKey(name))
                .toList();
    }

    private static <T> T requireType(Class<T> type, Object value) {
        if (!type.isInstance(value)) {
            throw new UnstorableValueException("the value must be a " + type.getName());
        }
        return type.cast(value);
    }

    private static UnstorableValueException describeFailure(String operation, RuntimeException failure) {
        String detail = failure instanceof JacksonException jackson
                ? jackson.getOriginalMessage()
                : NestedExceptionUtils.getMostSpecificCause(failure).toString();
        UnstorableValueException result =
                new UnstorableValueException("the value cannot be " + operation + ": " + detail, failure);
        if (failure instanceof JacksonException jackson) {
            for (JacksonException.Reference reference : jackson.getPath().reversed()) {
                String name = reference.getPropertyName();
                result.prependPath(name != null ? "." + name : "[" + reference.getIndex() + "]");
            }
        }
        return result;
    }
}
