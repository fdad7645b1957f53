package penstock.spring.codec;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.net.URI;
import java.time.Duration;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.history.MessageHistory;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHandlingException;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.MimeType;
import penstock.spring.codec.Payloads.Colour;
import penstock.spring.codec.Payloads.Order;
import tools.jackson.core.type.TypeReference;
import tools.jackson.databind.json.JsonMapper;

/** Decodes released-entries.json, which holds the fields that the codecs of commit 890abaf wrote. Never regenerate it. */
class ReleasedFormatTest {
    static final Order ORDER = new Order("tea", new BigDecimal("1.10"), Map.of("kg", 1.5));

    static final Map<String, Object> VALUES = Map.ofEntries(
            Map.entry("text", "é\n😀"),
            Map.entry("numbers", Arrays.<Object>asList(1, 2L, (short) 3, (byte) 4, 1.5f, 2.5, Double.NaN, 'x', null)),
            Map.entry(
                    "time",
                    List.of(
                            ZonedDateTime.parse("2020-01-02T03:04:05+01:00[Europe/Paris]"),
                            Duration.ofMillis(5),
                            ZoneId.of("Asia/Tokyo"),
                            new Date(7))),
            Map.entry(
                    "values",
                    List.of(new UUID(3, 4), Locale.CANADA_FRENCH, URI.create("urn:a"), new File("/tmp/a"), Colour.RED)),
            Map.entry("order", ORDER),
            Map.entry("mime", MimeType.valueOf("text/plain;charset=UTF-8")),
            Map.entry("set", Set.of(1L)),
            Map.entry("map", Map.of("map", 1L)),
            Map.entry("routingSlip", Map.of(List.of("a", "b"), 1)),
            Map.entry("nested", List.of(createMessage(1L))));

    static Message<?> createMessage(Object value) {
        return new GenericMessage<>(
                value, new ExactHeaders(Map.of("id", new UUID(1, 2), "timestamp", 5L, "value", value)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"json", "java"})
    void valuesAreDecodedEqual(String format) throws IOException {
        for (var value : VALUES.entrySet()) {
            assertThat(decodeEntry(format, value.getKey())).isEqualTo(createMessage(value.getValue()));
        }
        assertThat(decodeEntry(format, "bytes").getPayload()).isEqualTo(new byte[] {0, -1});
        assertThat(decodeEntry(format, "array").getPayload()).isEqualTo(new Order[] {ORDER});
    }

    @ParameterizedTest
    @ValueSource(strings = {"json", "java"})
    void historyAndDelayedMessagesAreDecoded(String format) throws IOException {
        assertThat(MessageHistory.read(decodeEntry(format, "history"))).hasToString("orders");
        var delayed = (DelayHandler.DelayedMessageWrapper)
                decodeEntry(format, "delayed").getPayload();
        assertThat(delayed.getRequestDate()).isEqualTo(9);
        assertThat(delayed.getOriginal()).isEqualTo(createMessage(ORDER));
    }

    @Test
    void aSerializedErrorMessageIsDecoded() throws IOException {
        ErrorMessage error = (ErrorMessage) decodeEntry("java", "error");
        assertThat(error.getPayload())
                .isInstanceOf(MessageHandlingException.class)
                .hasRootCauseMessage("no");
        assertThat(error.getOriginalMessage()).isEqualTo(createMessage(ORDER));
    }

    private static Message<?> decodeEntry(String format, String name) throws IOException {
        MessageCodec codec = format.equals("json")
                ? new JsonCodec(Payloads.TRUSTED_TYPES)
                : new JavaSerializationCodec(Payloads.TRUSTED_TYPES);
        try (InputStream input = ReleasedFormatTest.class.getResourceAsStream("/released-entries.json")) {
            Map<String, Map<String, byte[]>> entries = JsonMapper.shared().readValue(input, new TypeReference<>() {});
            return codec.decode(entries.get(format + " " + name));
        }
    }
}
