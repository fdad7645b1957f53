package penstock.spring.codec;

import java.lang.reflect.Method;
import java.util.Map;
import java.util.UUID;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.util.ReflectionUtils;

/** Headers that keep the {@code id} and {@code timestamp} that they are given, where Spring's would generate new ones. */
public final class ExactHeaders extends MessageHeaders {
    private static final long serialVersionUID = 1L;
    private static final Method GET_RAW_HEADERS = ReflectionUtils.findMethod(MessageHeaders.class, "getRawHeaders");

    static {
        ReflectionUtils.makeAccessible(GET_RAW_HEADERS);
    }

    /** Generates an {@code id} or a {@code timestamp} only if {@code headers} has none. */
    public ExactHeaders(Map<String, Object> headers) {
        super(headers, (UUID) headers.get(ID), (Long) headers.get(TIMESTAMP));
    }

    /**
     * Sets a header in place, which preserves the class and all other state of the message.
     *
     * @param decodedMessage a result of {@link MessageCodec#decode} that no other code has a reference to yet
     */
    public static void putHeader(Message<?> decodedMessage, String name, Object value) {
        getBackingMap(decodedMessage.getHeaders()).put(name, value);
    }

    /** Copies {@code headers} without generating a missing {@code id} or {@code timestamp}. */
    static ExactHeaders copyOf(Map<String, Object> headers) {
        ExactHeaders copy = new ExactHeaders(headers);
        removeGeneratedHeaders(copy, headers);
        return copy;
    }

    /** Like {@link #copyOf}, but the class of the result is {@link MessageHeaders} itself. */
    static MessageHeaders copyToSpringClass(Map<String, Object> headers) {
        MessageHeaders copy = new MessageHeaders(null);
        Map<String, Object> backingMap = getBackingMap(copy);
        backingMap.clear();
        backingMap.putAll(headers);
        return copy;
    }

    /** Removes the {@code id} and {@code timestamp} that the constructor of {@code copy} added to {@code source}. */
    static void removeGeneratedHeaders(MessageHeaders copy, Map<String, Object> source) {
        if (copy.size() != source.size()) {
            getBackingMap(copy).keySet().retainAll(source.keySet());
        }
    }

    @SuppressWarnings("unchecked")
    private static Map<String, Object> getBackingMap(MessageHeaders headers) {
        Map<String, Object> map = headers instanceof ExactHeaders exact
                ? exact.getRawHeaders()
                : (Map<String, Object>) ReflectionUtils.invokeMethod(GET_RAW_HEADERS, headers);
        // Headers that omitted a value during their serialization are backed by other headers.
        return map instanceof MessageHeaders inner ? getBackingMap(inner) : map;
    }
}
