package penstock.spring.codec;

import java.util.Map;
import org.springframework.messaging.Message;

/** Converts a message to the fields of an entry, and back. An implementation must be thread-safe. */
public interface MessageCodec {
    /** Returns at least one field, or throws if {@link #decode} would not return an equal message. */
    Map<String, byte[]> encode(Message<?> message);

    /**
     * Returns a new message with its {@code id} and {@code timestamp}, which {@link ExactHeaders} keeps. It ignores fields
     * that it does not know, such as those that a dead letter gains.
     */
    Message<?> decode(Map<String, byte[]> fields);
}
