package penstock.spring.codec;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URI;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Currency;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.beans.factory.support.StaticListableBeanFactory;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;
import org.springframework.integration.acks.AcknowledgmentCallback;
import org.springframework.integration.channel.DirectChannel;
import org.springframework.integration.channel.QueueChannel;
import org.springframework.integration.history.MessageHistory;
import org.springframework.integration.json.ObjectToJsonTransformer;
import org.springframework.integration.message.AdviceMessage;
import org.springframework.integration.routingslip.ExpressionEvaluatingRoutingSlipRouteStrategy;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.integration.support.MutableMessage;
import org.springframework.integration.transformer.support.RoutingSlipHeaderValueMessageProcessor;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.messaging.support.MessageHeaderAccessor;
import org.springframework.util.LinkedMultiValueMap;
import org.springframework.util.MimeType;
import penstock.spring.codec.Payloads.Account;
import penstock.spring.codec.Payloads.Card;
import penstock.spring.codec.Payloads.Cash;
import penstock.spring.codec.Payloads.Colour;
import penstock.spring.codec.Payloads.Envelope;
import penstock.spring.codec.Payloads.Order;
import penstock.spring.codec.Payloads.Purchase;

/** The behaviour that the two built-in codecs share. */
class CodecTest {
    private static final Order ORDER = new Order("tea", new BigDecimal("1.10"), new HashMap<>(Map.of("kg", 1.5)));

    static class Identified {
        long id;
    }

    @SuppressWarnings("serial")
    static final class Invoice extends Identified implements Serializable {}

    @SuppressWarnings("serial")
    static final class TenantMessage extends GenericMessage<String> {
        final String tenant;

        TenantMessage(String tenant) {
            super("x");
            this.tenant = tenant;
        }
    }

    static Stream<MessageCodec> createCodecs() {
        return Stream.of(new JsonCodec(Payloads.TRUSTED_TYPES), new JavaSerializationCodec(Payloads.TRUSTED_TYPES));
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void valuesKeepTheirTypesAsPayloadsAndHeaders(MessageCodec codec) {
        List<Object> values = List.of(
                "é\n\"\u0000😀",
                7,
                7L,
                (short) 7,
                (byte) 7,
                'x',
                1.5f,
                2.0,
                -0.0,
                Double.NaN,
                true,
                new BigDecimal("0.10000000000000000000000010"),
                BigInteger.TEN.pow(30),
                UUID.randomUUID(),
                Instant.ofEpochSecond(5, 123_456_789),
                ZonedDateTime.parse("2020-01-02T03:04:05+01:00[Europe/Paris]"),
                OffsetDateTime.parse("2020-01-02T03:04:05-07:00"),
                LocalDate.of(2020, 1, 2),
                Duration.ofMillis(1500),
                ZoneId.of("Asia/Tokyo"),
                new Date(1234),
                Locale.CANADA_FRENCH,
                URI.create("urn:a"),
                Colour.RED,
                ORDER,
                Currency.getInstance("EUR"),
                TimeUnit.SECONDS,
                Timestamp.from(Instant.ofEpochSecond(5, 123_456_789)),
                HttpStatus.OK,
                new Envelope<>(new Card("4111", 5)),
                new Order("tea", null, Map.of("tax", new BigDecimal("0.10"))),
                new Purchase(new Cash(1), List.of(new Card("4111", 5))),
                MimeType.valueOf("text/plain;charset=UTF-8"),
                List.of(),
                Arrays.asList(1, null, 2L, List.of(ORDER)),
                Set.of("a"),
                Map.of("map", 1L, "set", Map.of("message", "x")),
                Map.of(List.of("a", 1L), 0),
                List.of(new GenericMessage<>(1L, Map.of("n", 2L))));
        for (Object value : values) {
            Message<?> message = new GenericMessage<>(value, Map.of("value", value));
            assertThat(codec.decode(codec.encode(message))).isEqualTo(message);
        }
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void arraysSurvive(MessageCodec codec) {
        Message<?> message = new GenericMessage<>(new byte[] {0, -1}, Map.of("orders", new Order[] {ORDER}));
        Message<?> copy = codec.decode(codec.encode(message));
        assertThat(copy.getPayload()).isEqualTo(new byte[] {0, -1});
        assertThat(copy.getHeaders().get("orders")).isEqualTo(new Order[] {ORDER});
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void historyAndNestedSequencesSurvive(MessageCodec codec) {
        DirectChannel channel = new DirectChannel();
        channel.setComponentName("orders");
        Message<?> message = MessageHistory.write(
                MessageBuilder.withPayload("x")
                        .pushSequenceDetails(UUID.randomUUID(), 1, 2)
                        .pushSequenceDetails(9L, 3, 4)
                        .build(),
                channel);
        Message<?> copy = codec.decode(codec.encode(message));
        assertThat(copy).isEqualTo(message);
        assertThat(MessageHistory.read(MessageHistory.write(copy, channel))).hasToString("orders,orders");
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void aPrivateFieldWithoutAGetterKeepsItsValue(MessageCodec codec) {
        Message<?> copy = codec.decode(codec.encode(new GenericMessage<>(new Account("ann", 42))));
        assertThat(copy.getPayload()).hasToString("ann has 42");
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void equalValuesOfDifferentClassesKeepTheirClasses(MessageCodec codec) {
        List<Object> values = List.of(
                new TreeMap<>(Map.of("a", 1)),
                new LinkedMultiValueMap<>(Map.of("a", List.of(1))),
                MediaType.APPLICATION_JSON,
                new MutableMessage<>("x"),
                new AdviceMessage<>("x", new GenericMessage<>("input")));
        for (Object value : values) {
            Message<?> message = value instanceof Message<?> itself ? itself : new GenericMessage<>(value);
            Message<?> copy = codec.decode(codec.encode(message));
            assertThat(copy).isEqualTo(message).hasSameClassAs(message);
            assertThat(copy.getPayload()).hasSameClassAs(message.getPayload());
        }
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void aMessageWithoutATimestampGainsNone(MessageCodec codec) {
        Message<?> message = new GenericMessage<>("x", new MessageHeaderAccessor().getMessageHeaders());
        assertThat(codec.decode(codec.encode(message)).getHeaders())
                .containsOnlyKeys("id")
                .isEqualTo(message.getHeaders());
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void theTypeHeadersOfSpringsJsonTransformerSurvive(MessageCodec codec) {
        record Untrusted(int number) {}
        for (Object payload : List.of(
                new Untrusted(1),
                new ArrayList<>(List.of(ORDER)),
                new ArrayList<>(),
                new HashMap<>(Map.of("a", ORDER)))) {
            Message<?> message = new ObjectToJsonTransformer().transform(new GenericMessage<>(payload));
            Message<?> copy = codec.decode(codec.encode(message));
            assertThat(copy).isEqualTo(message);
            assertThat(copy.getHeaders()).containsEntry("json__TypeId__", payload.getClass());
        }
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void aRoutingSlipOfBeanNamesSurvivesAndAnExpressionIsRejected(MessageCodec codec) {
        StaticListableBeanFactory beans =
                new StaticListableBeanFactory(Map.of("a", new DirectChannel(), "b", new DirectChannel()));
        var processor = new RoutingSlipHeaderValueMessageProcessor("a", "b");
        processor.setBeanFactory(beans);
        Message<?> message = new GenericMessage<>("x", Map.of("routingSlip", processor.processMessage(null)));
        assertThat(codec.decode(codec.encode(message))).isEqualTo(message);

        Object slip = Map.of(List.of(new ExpressionEvaluatingRoutingSlipRouteStrategy("request.payload")), 0);
        assertThatThrownBy(() -> codec.encode(new GenericMessage<>("x", Map.of("routingSlip", slip))))
                .hasMessageContainingAll("headers[routingSlip]", "by its bean name");
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void aReplyChannelIsOmittedWithOneWarning(MessageCodec codec) {
        AcknowledgmentCallback callback = _ -> {};
        Message<?> inner = new GenericMessage<>(
                "x",
                Map.of(
                        "replyChannel",
                        new QueueChannel(),
                        "acknowledgmentCallback",
                        callback,
                        "errorChannel",
                        "errors"));
        Message<?> message = new GenericMessage<>(inner, inner.getHeaders());
        try (LogCapture log = new LogCapture(HeaderFilter.class)) {
            Message<?> copy = codec.decode(codec.encode(message));
            assertThat(copy.getHeaders()).containsOnlyKeys("id", "timestamp", "errorChannel");
            assertThat(((Message<?>) copy.getPayload()).getHeaders()).isEqualTo(copy.getHeaders());
            assertThat(log.getMessages()).singleElement().asString().contains("replyChannel", "headerChannelsToString");
        }
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void anUnstorableHeaderIsRejectedUnlessItIsTransient(MessageCodec codec) {
        Message<?> message = new GenericMessage<>("x", Map.of("kafka_\nconsumer", Thread.currentThread()));
        assertThatThrownBy(() -> codec.encode(message))
                .hasMessageStartingWith("Cannot store headers[kafka_?consumer]: ");
        MessageCodec lenient = codec instanceof JsonCodec json
                ? json.withTransientHeaders("kafka_*")
                : ((JavaSerializationCodec) codec).withTransientHeaders("kafka_*");
        assertThat(codec.decode(lenient.encode(message)).getHeaders()).containsOnlyKeys("id", "timestamp");
    }

    @ParameterizedTest
    @MethodSource("createCodecs")
    void untrustedTypesAreNeitherWrittenNorRead(MessageCodec trusting) {
        MessageCodec restricted = trusting instanceof JsonCodec ? new JsonCodec() : new JavaSerializationCodec();
        for (Object payload : List.of(ORDER, List.of(ORDER), new Order[] {ORDER})) {
            Message<?> message = new GenericMessage<>(payload);
            assertThatThrownBy(() -> restricted.encode(message)).hasMessageContainingAll("Order", "not a trusted type");
            assertThatThrownBy(() -> restricted.decode(trusting.encode(message)))
                    .hasMessageContainingAll("Order", "not a trusted type");
        }
    }

    @Test
    void trustingEverythingIsRefused() {
        assertThatThrownBy(() -> new JsonCodec("*")).hasMessageContaining("must start with its package");
    }

    @Test
    void javaSerializationRejectsTheStateOfASuperclassThatIsNotSerializable() {
        Invoice invoice = new Invoice();
        invoice.id = 7;
        assertThatThrownBy(() ->
                        new JavaSerializationCodec("penstock.spring.codec.*").encode(new GenericMessage<>(invoice)))
                .hasMessageContaining("payload.id: ");
    }

    @Test
    void aCustomMessageClassNeedsJavaSerialization() {
        Message<?> message = new TenantMessage("acme");
        assertThatThrownBy(() -> new JsonCodec("penstock.spring.codec.*").encode(message))
                .hasMessageContainingAll("TenantMessage", "JavaSerializationCodec");
        MessageCodec codec = new JavaSerializationCodec("penstock.spring.codec.*");
        assertThat(((TenantMessage) codec.decode(codec.encode(message))).tenant).isEqualTo("acme");
    }
}
