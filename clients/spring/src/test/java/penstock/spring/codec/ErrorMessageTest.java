package penstock.spring.codec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.net.URI;
import java.sql.SQLException;
import java.sql.SQLIntegrityConstraintViolationException;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.dao.DuplicateKeyException;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandlingException;
import org.springframework.messaging.MessagingException;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.codec.Payloads.Card;
import penstock.spring.codec.Payloads.OutOfStockException;

/** An error message keeps its failed message, whatever the exception. */
class ErrorMessageTest {
    private static final String CODECS = "penstock.spring.codec.CodecTest#createCodecs";

    private final Message<?> failedMessage = new GenericMessage<>(new Card("4111", 5), Map.of("attempt", 2L));

    @SuppressWarnings("serial")
    private static final class UntrustedException extends IOException {
        UntrustedException(Throwable cause) {
            super("untrusted", cause);
        }
    }

    @SuppressWarnings("serial")
    private static final class UntrustedMessagingException extends MessagingException {
        UntrustedMessagingException(Message<?> failedMessage) {
            super(failedMessage, "untrusted");
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void commonCausesKeepTheirClassMessageAndStackTrace(MessageCodec codec) {
        List<Throwable> causes = List.of(
                new IllegalStateException(),
                new StackOverflowError(),
                new AssertionError("no"),
                new TimeoutException("late"),
                new CompletionException(new UncheckedIOException(new ConnectException("refused"))),
                new DuplicateKeyException("duplicate", new SQLException("unique")),
                catchThrowable(() -> Integer.parseInt("x")));
        for (Throwable cause : causes) {
            Throwable copy = copyCause(codec, cause);
            for (Throwable expected = cause; expected != null; expected = expected.getCause(), copy = copy.getCause()) {
                assertThat(copy).hasSameClassAs(expected).hasMessage(expected.getMessage());
                assertThat(copy.getStackTrace()).isEqualTo(expected.getStackTrace());
            }
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void exceptionsKeepTheirFields(MessageCodec codec) {
        SQLException cause =
                new SQLIntegrityConstraintViolationException("unique", "23505", 7, new OutOfStockException(9, null));
        cause.setNextException(new SQLException("next"));
        cause.addSuppressed(new IOException("close"));
        SQLException copy = (SQLIntegrityConstraintViolationException) copyCause(codec, cause);
        assertThat(copy.getSQLState()).isEqualTo("23505");
        assertThat(copy.getErrorCode()).isEqualTo(7);
        assertThat(copy.getNextException().getMessage()).isEqualTo("next");
        assertThat(copy.getSuppressed()).singleElement().hasToString("java.io.IOException: close");
        assertThat(((OutOfStockException) copy.getCause()).itemId).isEqualTo(9);
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void anUntrustedExceptionBecomesASurrogate(MessageCodec codec) {
        Throwable cause = new UntrustedException(new SQLException("root"));
        // The second copy shows that a surrogate can be stored again.
        SurrogateException copy = (SurrogateException) copyCause(codec, copyCause(codec, cause));
        assertThat(copy.getOriginalClassName()).isEqualTo(UntrustedException.class.getName());
        assertThat(copy).hasMessage("untrusted").hasCauseExactlyInstanceOf(SQLException.class);
        assertThat(copy.getStackTrace()).isEqualTo(cause.getStackTrace());
        MessagingException messaging =
                (MessagingException) copyCause(codec, new UntrustedMessagingException(failedMessage));
        assertThat(messaging.getFailedMessage()).isEqualTo(failedMessage);
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void exceptionsThatAreHardToRestoreKeepTheirMessage(MessageCodec codec) {
        Throwable cyclic = new IllegalStateException("cyclic");
        cyclic.addSuppressed(new IOException("close", cyclic));
        List<Throwable> causes = List.of(
                cyclic,
                new UncheckedIOException(new UntrustedException(null)),
                catchThrowable(() -> new URI(" ")),
                catchThrowable(() -> LocalDate.parse("x")),
                catchThrowable(() -> System.getProperty("absent").length()));
        for (Throwable cause : causes) {
            assertThat(copyCause(codec, cause).getMessage()).isEqualTo(cause.getMessage());
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void anUnstorableHeaderOfTheFailedMessageIsOmittedWithAWarning(MessageCodec codec) {
        Message<?> failed = new GenericMessage<>(
                "x", Map.of("consumer", Thread.currentThread(), "replyChannel", new QueueChannel(), "kept", 1));
        try (LogCapture log = new LogCapture(HeaderFilter.class)) {
            Message<?> error = new ErrorMessage(new MessageHandlingException(failed), failed);
            ErrorMessage copy = (ErrorMessage) codec.decode(codec.encode(error));
            assertThat(copy.getPayload()).isInstanceOf(MessageHandlingException.class);
            assertThat(copy.getOriginalMessage().getHeaders()).containsOnlyKeys("id", "timestamp", "kept");
            assertThat(log.getMessages()).hasSize(2).anyMatch(line -> line.contains("consumer"));
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void anUnstorablePayloadOfTheFailedMessageIsRejected(MessageCodec codec) {
        Message<?> error = new ErrorMessage(new MessageHandlingException(new GenericMessage<>(Thread.currentThread())));
        assertThatThrownBy(() -> codec.encode(error)).hasMessageContaining("payload.failedMessage.payload: ");
    }

    private Throwable copyCause(MessageCodec codec, Throwable cause) {
        Message<?> error =
                new ErrorMessage(new MessageHandlingException(failedMessage, "failed", cause), failedMessage);
        ErrorMessage copy = (ErrorMessage) codec.decode(codec.encode(error));
        assertThat(copy.getHeaders()).isEqualTo(error.getHeaders());
        assertThat(copy.getOriginalMessage()).isEqualTo(failedMessage);
        assertThat(((MessageHandlingException) copy.getPayload()).getFailedMessage())
                .isEqualTo(failedMessage);
        return copy.getPayload().getCause();
    }
}
