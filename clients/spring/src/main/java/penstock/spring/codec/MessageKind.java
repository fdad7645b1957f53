package penstock.spring.codec;

import java.util.Map;
import org.springframework.integration.message.AdviceMessage;
import org.springframework.integration.support.MutableMessage;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;

/** Spring's message classes. The names of the constants are part of the JSON format. */
enum MessageKind {
    GENERIC(null),
    MUTABLE(null),
    ERROR("originalMessage"),
    ADVICE("inputMessage");

    private static final Map<Class<?>, MessageKind> BY_CLASS = Map.of(
            GenericMessage.class, GENERIC,
            MutableMessage.class, MUTABLE,
            ErrorMessage.class, ERROR,
            AdviceMessage.class, ADVICE);

    private final String relatedMessageName;

    MessageKind(String relatedMessageName) {
        this.relatedMessageName = relatedMessageName;
    }

    /** Returns null for any other class, a subclass included. */
    static MessageKind findKind(Message<?> message) {
        return BY_CLASS.get(message.getClass());
    }

    /** Returns the second message that {@code message} refers to, or null. */
    static Message<?> getRelatedMessage(Message<?> message) {
        return switch (message) {
            case ErrorMessage error -> error.getOriginalMessage();
            case AdviceMessage<?> advice -> advice.getInputMessage();
            default -> null;
        };
    }

    /** Returns the property name of the related message, or null if this kind has none. */
    String getRelatedMessageName() {
        return relatedMessageName;
    }

    /** Creates a message with exactly {@code headers}. */
    Message<?> createMessage(Object payload, MessageHeaders headers, Message<?> relatedMessage) {
        return switch (this) {
            case GENERIC -> new GenericMessage<>(payload, headers);
            case ERROR -> new ErrorMessage((Throwable) payload, headers, relatedMessage);
            case ADVICE -> new AdviceMessage<>(payload, headers, relatedMessage);
            case MUTABLE -> {
                Message<?> message = new MutableMessage<>(payload, headers);
                ExactHeaders.removeGeneratedHeaders(message.getHeaders(), headers);
                yield message;
            }
        };
    }
}
