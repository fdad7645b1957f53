package penstock.spring.codec;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import java.lang.reflect.Array;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.integration.message.AdviceMessage;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessagingException;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.messaging.support.ErrorMessage;
import org.springframework.messaging.support.GenericMessage;
import penstock.spring.codec.Payloads.Envelope;
import penstock.spring.codec.Payloads.Order;

/** Seeded properties of the built-in codecs. The system property {@code seeds} sets the number of cases. */
class CodecPropertyTest {
    private static final String CODECS = "penstock.spring.codec.CodecTest#createCodecs";
    private static final int SEED_COUNT = Integer.getInteger("seeds", 300);

    @ParameterizedTest
    @MethodSource(CODECS)
    void generatedMessagesAreDecodedWithTheSameClassesAndValues(MessageCodec codec) {
        for (int seed = 0; seed < SEED_COUNT; seed++) {
            Message<?> message = new ValueGenerator(seed).generateMessage(3);
            assertThat(describeValue(codec.decode(codec.encode(message))))
                    .as("seed %d", seed)
                    .isEqualTo(describeValue(message));
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void anUnstorableValueIsRejectedWithItsPath(MessageCodec codec) {
        for (int seed = 0; seed < SEED_COUNT; seed++) {
            Random random = new Random(seed);
            ValueGenerator generator = new ValueGenerator(seed);
            Object value = Thread.currentThread();
            String path = "";
            for (int depth = random.nextInt(5); depth > 0; depth--) {
                Object sibling = generator.generateValue(1);
                Map.Entry<String, Object> parent = switch (random.nextInt(5)) {
                    case 0 -> Map.entry("[1]", List.of(sibling, value));
                    case 1 -> Map.entry("[0]", new Object[] {value, sibling});
                    case 2 -> Map.entry("[b]", new TreeMap<>(Map.of("a", sibling, "b", value)));
                    case 3 -> Map.entry(".notes[c]", new Order("tea", null, Map.of("c", value)));
                    default -> Map.entry(".payload", new GenericMessage<>(value, Map.of("d", sibling)));
                };
                path = parent.getKey() + path;
                value = parent.getValue();
            }
            boolean isInHeader = random.nextBoolean();
            Message<?> message =
                    isInHeader ? new GenericMessage<>("x", Map.of("h", value)) : new GenericMessage<>(value);
            assertThatThrownBy(() -> codec.encode(message), "seed %d", seed)
                    .isInstanceOf(MessageConversionException.class)
                    .hasMessageStartingWith("Cannot store " + (isInHeader ? "headers[h]" : "payload") + path + ": ");
        }
    }

    @ParameterizedTest
    @MethodSource(CODECS)
    void aCorruptEntryIsDecodedOrThrowsAConversionException(MessageCodec codec) {
        int rejectedCount = 0;
        for (int seed = 0; seed < SEED_COUNT; seed++) {
            Random random = new Random(seed);
            Map<String, byte[]> fields = codec.encode(new ValueGenerator(seed).generateMessage(2));
            byte[] field = List.copyOf(fields.values()).get(random.nextInt(fields.size()));
            for (int count = random.nextInt(1, 4); count > 0 && field.length > 0; count--) {
                field[random.nextInt(field.length)] = field[random.nextInt(field.length)];
            }
            Throwable failure = catchThrowable(() -> codec.decode(fields));
            if (failure != null) {
                assertThat(failure).as("seed %d", seed).isInstanceOf(MessageConversionException.class);
                rejectedCount++;
            }
        }
        assertThat(rejectedCount).isGreaterThan(SEED_COUNT / 4);
    }

    /** Returns the classes and values of an object graph as text. It shares no code with the codecs' own verification. */
    private static String describeValue(Object value) {
        if (value == null) {
            return "null";
        }
        return getPublicClassName(value) + "("
                + switch (value) {
                    case Message<?> message ->
                        describeValues(
                                new TreeMap<>(message.getHeaders()),
                                message.getPayload(),
                                message instanceof ErrorMessage error ? error.getOriginalMessage() : null,
                                message instanceof AdviceMessage<?> advice ? advice.getInputMessage() : null);
                    case Throwable failure ->
                        describeValues(
                                failure.getMessage(),
                                Arrays.hashCode(failure.getStackTrace()),
                                failure.getCause(),
                                failure instanceof MessagingException messaging ? messaging.getFailedMessage() : null);
                    case Envelope<?>(Object body) -> describeValue(body);
                    case Order order -> describeValues(order.item(), order.price(), order.notes());
                    case Map<?, ?> map ->
                        map.entrySet().stream()
                                .map(entry -> describeValues(entry.getKey(), entry.getValue()))
                                .sorted()
                                .collect(joining(", "));
                    case Set<?> set ->
                        set.stream()
                                .map(CodecPropertyTest::describeValue)
                                .sorted()
                                .collect(joining(", "));
                    case Collection<?> elements -> describeValues(elements.toArray());
                    case Date date -> date.getTime() + " " + date;
                    case Object array
                    when array.getClass().isArray() ->
                        describeValues(IntStream.range(0, Array.getLength(array))
                                .mapToObj(i -> Array.get(array, i))
                                .toArray());
                    default -> value.toString();
                }
                + ")";
    }

    private static String describeValues(Object... values) {
        return Stream.of(values).map(CodecPropertyTest::describeValue).collect(joining(", "));
    }

    /** A default or non-public collection is identified by its interface. */
    private static String getPublicClassName(Object value) {
        Class<?> type = value.getClass();
        boolean isInterchangeable = !Modifier.isPublic(type.getModifiers())
                || Set.of(ArrayList.class, HashSet.class, LinkedHashSet.class, HashMap.class, LinkedHashMap.class)
                        .contains(type);
        return switch (value) {
            case EnumSet<?> _ -> "EnumSet";
            case List<?> _ when isInterchangeable -> "List";
            case Set<?> _ when isInterchangeable -> "Set";
            case Map<?, ?> _ when isInterchangeable -> "Map";
            default -> type.getName();
        };
    }
}
