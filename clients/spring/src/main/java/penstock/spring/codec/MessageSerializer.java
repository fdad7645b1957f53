package penstock.spring.codec;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.io.Serializable;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import org.springframework.integration.support.MutableMessageHeaders;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.support.ErrorMessage;

/** Writes one message by Java serialization, with its headers filtered and its untrusted exceptions replaced. */
final class MessageSerializer {
    private final TrustedTypes trustedTypes;
    private final HeaderFilter headerFilter;

    /** Each exception, mapped to itself or to its surrogate. */
    private final Map<Throwable, Throwable> exceptionReplacements = new IdentityHashMap<>(4);

    /** Set for the rest of the stream, which reports no end of an object. The verifier applies the exact scope. */
    private boolean hasSeenError;

    MessageSerializer(TrustedTypes trustedTypes, HeaderFilter headerFilter) {
        this.trustedTypes = trustedTypes;
        this.headerFilter = headerFilter;
    }

    byte[] serialize(Object value) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream(512);
        try (FilteringStream output = new FilteringStream(bytes)) {
            output.writeRoot(value);
        } catch (IOException e) {
            throw new UnstorableValueException("the value cannot be serialized: " + e, e);
        }
        return bytes.toByteArray();
    }

    byte[] serializeAndVerify(Object value) {
        boolean isInErrorMessage = hasSeenError;
        byte[] bytes = serialize(value);
        Object copy;
        try {
            copy = TrustedObjectInputStream.deserialize(bytes, trustedTypes);
        } catch (IOException | ClassNotFoundException | RuntimeException e) {
            throw ObjectPaths.locateFailure(
                    new UnstorableValueException("the value cannot be deserialized: " + e, e), value, e);
        }
        new RoundTripVerifier(headerFilter, trustedTypes, RoundTripVerifier.Rules.DEFAULT, isInErrorMessage)
                .verifyEqual(value, copy);
        return bytes;
    }

    private MessageHeaders filterHeaders(MessageHeaders headers) {
        Map<String, Object> values = new HashMap<>();
        headers.forEach((name, value) -> {
            if (headerFilter.shouldOmit(name, value)) {
                return;
            }
            // ObjectOutputStream does not offer a Class to replaceObject.
            Object replacement = SerializedText.replaceValue(value);
            try {

                if (hasSeenError && replacement == value && !RoundTripVerifier.isScalar(value)) {
                    serializeAndVerify(value);
                }
                // MessageHeaders omits a value that is not Serializable, which the verifier then reports.
                values.put(name, replacement);
            } catch (UnstorableValueException e) {
                headerFilter.omitOrReject(name, e, true);
            }
        });
        if (headers instanceof MutableMessageHeaders) {
            return new MutableMessageHeaders(values);
        }
        return ExactHeaders.copyOf(values);
    }

    /** The headers of a {@code MessageHeaderAccessor} would replace themselves by a copy with a new id and timestamp. */
    private static Message<?> replaceMessage(Message<?> message) {
        MessageKind kind = MessageKind.findKind(message);
        Class<?> headersClass = message.getHeaders().getClass();
        if (kind == null
                || kind == MessageKind.MUTABLE
                || headersClass == MessageHeaders.class
                || headersClass == ExactHeaders.class) {
            return message;
        }
        return kind.createMessage(
                message.getPayload(),
                ExactHeaders.copyOf(message.getHeaders()),
                MessageKind.getRelatedMessage(message));
    }

    private Throwable replaceException(Throwable throwable) {
        if (exceptionReplacements.putIfAbsent(throwable, throwable) == null
                && !(throwable instanceof SurrogateException)) {
            try {
                serializeAndVerify(throwable);
            } catch (UnstorableValueException _) {
                exceptionReplacements.put(throwable, SurrogateException.copyOf(throwable));
            }
        }
        return exceptionReplacements.get(throwable);
    }

    private final class FilteringStream extends ObjectOutputStream {
        /** The object whose class is about to be written, which is the one at fault if the write fails. */
        private Object currentObject;

        FilteringStream(OutputStream bytes) throws IOException {
            super(bytes);
            enableReplaceObject(true);
        }

        void writeRoot(Object root) {
            try {
                writeObject(root);
            } catch (UnstorableValueException e) {
                throw ObjectPaths.locateObject(e, root, value -> value == currentObject);
            } catch (IOException | RuntimeException e) {
                throw ObjectPaths.locateFailure(
                        new UnstorableValueException("the value cannot be serialized: " + e, e), root, e);
            }
        }

        @Override
        protected void annotateClass(Class<?> type) {
            if (!trustedTypes.isTrustedOrPlatformException(type)) {
                trustedTypes.requireTrusted(type);
            }
        }

        @Override
        protected void annotateProxyClass(Class<?> type) {
            throw new UnstorableValueException("a proxy is not a trusted type");
        }

        @Override
        protected Object replaceObject(Object object) {
            hasSeenError |= object instanceof Throwable || object instanceof ErrorMessage;
            currentObject = object;
            return switch (object) {
                case null -> null;
                case Message<?> message -> replaceMessage(message);
                case MessageHeaders headers -> filterHeaders(headers);
                case Throwable throwable -> replaceException(throwable);
                // An address has already replaced itself by a form that only deserialization can read.
                case InetAddress _ -> object;
                case Serializable _ -> SerializedText.replaceValue(object);
                default -> {
                    if (TextFormat.findFormat(object) == null) {
                        trustedTypes.requireTrusted(object.getClass());
                    }
                    yield SerializedText.replaceValue(object);
                }
            };
        }
    }
}
