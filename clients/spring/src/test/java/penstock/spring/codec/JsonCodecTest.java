package penstock.spring.codec;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.annotation.JsonValue;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.codec.Payloads.Card;
import penstock.spring.codec.Payloads.Cash;
import penstock.spring.codec.Payloads.Envelope;
import penstock.spring.codec.Payloads.Order;
import penstock.spring.codec.Payloads.Purchase;
import tools.jackson.databind.PropertyNamingStrategies;
import tools.jackson.databind.json.JsonMapper;

/** The stored form of {@link JsonCodec}, and its treatment of Jackson's configuration. */
class JsonCodecTest {
    private final JsonCodec codec = new JsonCodec("penstock.spring.codec.*");

    static final class Login {
        public Object userId = 7L;

        @JsonIgnore
        public String password;
    }

    record Token(String name, @JsonIgnore String secret) {}

    record MaskedNumber(String digits) {
        @JsonValue
        String mask() {
            return "****";
        }
    }

    static final class Node {
        public Node next;
    }

    @SuppressWarnings("serial")
    static final class Page extends ArrayList<String> {
        int totalCount;
    }

    record Shipment(Object trackingCode, Optional<Path> label) {}

    @Test
    void jsonIsPlainAndTypesAreInASeparateField() {
        UUID id = UUID.randomUUID();
        Map<String, byte[]> fields = codec.encode(new GenericMessage<>(
                new Order("tea", new BigDecimal("1.10"), Map.of("kg", 1.5)),
                new ExactHeaders(Map.of("id", id, "timestamp", 5L, "count", 2L))));
        assertThat(fields.get("payload")).asString().isEqualTo("""
                {"item":"tea","price":1.10,"notes":{"kg":1.5}}""");
        assertThat(new JsonMapper().readValue(fields.get("headers"), Object.class))
                .isEqualTo(Map.of("id", id.toString(), "timestamp", 5, "count", 2));
        assertThat(fields.get("types")).asString().isEqualTo("""
                {"headers":{"count":"java.lang.Long"},"payload":"penstock.spring.codec.Payloads$Order"}""");
    }

    @Test
    void fieldAccessKeepsJacksonsPropertyNames() {
        assertThat(encodePayload(new Envelope<>(new Card("4111", 5))).get("payload"))
                .asString()
                .isEqualTo("""
                {"content":{"number":"4111","limit":5}}""");
        JsonMapper mapper = JsonMapper.builder()
                .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
                .build();
        JsonCodec snakeCase = new JsonCodec(mapper, "penstock.spring.codec.*");
        Shipment shipment = new Shipment(7L, Optional.of(Path.of("labels/7")));
        Map<String, byte[]> fields = snakeCase.encode(new GenericMessage<>(shipment));
        assertThat(fields.get("payload")).asString().isEqualTo("""
                {"tracking_code":7,"label":"labels/7"}""");
        assertThat(snakeCase.decode(fields).getPayload()).isEqualTo(shipment);
    }

    @Test
    void anIgnoredFieldIsNeverWritten() {
        Login login = new Login();
        login.password = "secret";
        assertThat(encodePayload(login).get("payload")).asString().isEqualTo("{\"userId\":7}");
    }

    @Test
    void anIgnoredFieldThatEqualsComparesIsRejected() {
        assertThatThrownBy(() -> encodePayload(new Token("a", "b"))).hasMessageContaining("payload.secret: ");
    }

    @Test
    void aLossyCustomSerializerIsRejectedAndNotBypassed() {
        assertThatThrownBy(() -> encodePayload(List.of(new MaskedNumber("4111"))))
                .hasMessageContaining("payload[0]: ")
                .hasMessageNotContaining("4111");
    }

    @Test
    void stateThatJsonCannotHoldIsRejected() {
        Node node = new Node();
        node.next = node;
        assertThatThrownBy(() -> encodePayload(node)).hasMessageContaining("payload.next: a cyclic reference");
        assertThatThrownBy(() -> encodePayload(Map.of("names", new TreeSet<>(String.CASE_INSENSITIVE_ORDER))))
                .hasMessageContaining("payload[names]: the comparator");
        Page page = new Page();
        assertThat(codec.decode(encodePayload(page)).getPayload()).isInstanceOf(Page.class);
        page.totalCount = 3;
        assertThatThrownBy(() -> encodePayload(page)).hasMessageContaining("payload.totalCount: ");
        assertThatThrownBy(() -> new JsonCodec().encode(new GenericMessage<>(page)))
                .hasMessageContaining("not a trusted type");
    }

    @Test
    void aNameWithAnUnpairedSurrogateIsRejected() {
        assertThatThrownBy(() -> encodePayload(Map.of("\ude00", 1))).hasMessageContaining("surrogate");
        assertThatThrownBy(() -> codec.encode(new GenericMessage<>("x", Map.of("\ude00", 1))))
                .hasMessageContaining("surrogate");
    }

    @Test
    void aHeaderAtJacksonsDepthLimitIsDecoded() {
        Node head = null;
        for (int depth = 0; depth < 500; depth++) {
            Node node = new Node();
            node.next = head;
            head = node;
        }
        Node copy = codec.decode(codec.encode(new GenericMessage<>("x", Map.of("list", head))))
                .getHeaders()
                .get("list", Node.class);
        assertThat(Stream.iterate(copy, Objects::nonNull, node -> node.next).count())
                .isEqualTo(500);
    }

    @Test
    void nestingIsLimited() {
        Object value = 1L;
        for (int depth = 0; depth < 90; depth++) {
            value = new TreeMap<>(Map.of(1, value));
        }
        Object nested = value;
        assertThatThrownBy(() -> encodePayload(nested)).hasMessageContaining("the nesting depth exceeds 90");
    }

    @Test
    void theTypesThatATrustedClassDeclaresAreTrustedOnlyInItsFields() {
        JsonCodec narrow = new JsonCodec(Purchase.class.getName(), Envelope.class.getName());
        Purchase purchase = new Purchase(new Card("4111", 5), List.of(new Cash(3)));
        assertThat(narrow.decode(narrow.encode(new GenericMessage<>(purchase))).getPayload())
                .isEqualTo(purchase);
        Envelope<Card> envelope = new Envelope<>(new Card("4111", 5));
        assertThatThrownBy(() -> narrow.encode(new GenericMessage<>(envelope)))
                .hasMessageContainingAll("payload.content: ", "Card is not a trusted type");
        assertThatThrownBy(() -> narrow.decode(encodePayload(envelope)))
                .hasMessageContaining("Card is not a trusted type");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "\"java.lang.StringBuilder\"",
                "{\"object\":[\"java.lang.StringBuilder\",null]}",
                "{\"container\":[\"java.lang.StringBuilder\",null]}",
                "{\"array\":[\"[Ljava.lang.StringBuilder;\",null]}",
                "{\"enum\":\"java.lang.StringBuilder\"}",
                "{\"throwable\":null}"
            })
    void noTypeTagInstantiatesAnUntrustedClass(String type) {
        Map<String, byte[]> fields = Map.of(
                "payload", "{\"class\":\"java.lang.StringBuilder\",\"fields\":{}}".getBytes(UTF_8),
                "types", ("{\"payload\":" + type + "}").getBytes(UTF_8));
        assertThatThrownBy(() -> codec.decode(fields)).hasMessageContainingAll("StringBuilder", "not a trusted type");
    }

    @Test
    void aStoredObjectIsReadAfterItsClassGainedAndLostAField() {
        Map<String, byte[]> fields = Map.of(
                "payload", "{\"removed\":{\"a\":1},\"number\":\"4111\"}".getBytes(UTF_8),
                "types",
                        "{\"payload\":{\"object\":[\"%s\",{\"removed\":\"com.example.Gone\"}]}}"
                                .formatted(Card.class.getName())
                                .getBytes(UTF_8));
        assertThat(codec.decode(fields).getPayload()).isEqualTo(new Card("4111", 0));
    }

    @Test
    void otherLanguagesNeedOnlyWriteAPayload() {
        assertThat(codec.decode(Map.of("payload", "{\"a\":[1,2.5]}".getBytes(UTF_8)))
                        .getPayload())
                .isEqualTo(Map.of("a", List.of(1, 2.5)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "null", "[1", "1 2", "{\"a\"}"})
    void malformedJsonIsAConversionError(String payload) {
        assertThatThrownBy(() -> codec.decode(Map.of("payload", payload.getBytes(UTF_8))))
                .isInstanceOf(MessageConversionException.class);
    }

    private Map<String, byte[]> encodePayload(Object payload) {
        return codec.encode(new GenericMessage<>(payload));
    }
}
