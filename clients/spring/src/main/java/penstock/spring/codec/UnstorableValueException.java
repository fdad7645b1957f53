package penstock.spring.codec;

import java.util.function.Supplier;
import org.springframework.messaging.Message;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.util.StringUtils;

/** A value that would not be decoded equal. Each enclosing value prepends its segment to the path as the stack unwinds. */
final class UnstorableValueException extends RuntimeException {
    private static final long serialVersionUID = 1L;
    private static final int MAX_PATH_LENGTH = 300;
    private static final int MAX_REASON_LENGTH = 1000;

    private String path = "";

    UnstorableValueException(String reason) {
        this(reason, null);
    }

    UnstorableValueException(String reason, Throwable cause) {
        super(reason, cause, false, false);
    }

    /** Runs {@code encoder}, and converts its failure into the exception that a sender receives. */
    static <T> T encodeOrReject(Message<?> message, Supplier<T> encoder) {
        try {
            return encoder.get();
        } catch (UnstorableValueException e) {
            throw new MessageConversionException(message, "Cannot store " + e.describe(), e.getCause());
        } catch (StackOverflowError _) {
            throw new MessageConversionException(
                    message, "Cannot store the message: it is cyclic or nested too deeply");
        }
    }

    /** @param segment {@code .field} or {@code [index]} */
    UnstorableValueException prependPath(String segment) {
        path = segment + path;
        return this;
    }

    /** Returns the path and the reason on one line. */
    String describe() {
        String location = path.isEmpty() ? "the message" : path.substring(path.startsWith(".") ? 1 : 0);
        return sanitizeText(location, MAX_PATH_LENGTH) + ": " + sanitizeText(getMessage(), MAX_REASON_LENGTH);
    }

    /** Truncates {@code text} and replaces its control characters, since names and keys come from the message. */
    static String sanitizeText(String text, int maxLength) {
        return StringUtils.truncate(text, maxLength).replaceAll("\\p{Cc}", "?");
    }
}
